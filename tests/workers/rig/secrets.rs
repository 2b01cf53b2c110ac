//! Certificates and NATS credentials, made afresh for each test.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::TempDir;

use super::{Value, json};

/// `ca.pem`, and `server.pem` and `client.pem` for 127.0.0.1 that it has signed, each with a `.key`.
pub struct Authority(TempDir);

impl Authority {
    pub fn new() -> Self {
        let authority = Self(TempDir::new().unwrap());
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
                      -addext subjectAltName=IP:127.0.0.1";
        for (name, more) in [("ca", ""), ("server", signed), ("client", signed)] {
            let arguments = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
                 -subj /CN={name} -out {name}.pem -keyout {name}.key {more}"
            );
            let mut openssl = Command::new("openssl");
            openssl.args(arguments.split_whitespace()).current_dir(authority.0.path());
            let output = openssl.output().expect("openssl");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        authority
    }

    pub fn file(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub fn server_config(&self) -> rustls::ServerConfig {
        let certificate = CertificateDer::from_pem_file(self.file("server.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.file("server.key")).unwrap();
        #[expect(deprecated, reason = "it takes the one provider that is compiled in")]
        let builder = rustls::ServerConfig::builder().with_no_client_auth();
        builder.with_single_cert(vec![certificate], key).unwrap()
    }
}

/// A server's configuration in operator mode, and the `.creds` text of a user that it accepts.
pub fn operator() -> (String, String) {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    // In these claims a limit that is left out is 0, and -1 is none.
    let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": -1});
    let config = format!(
        "operator: \"{}\"\nsystem_account: {system_id}\nresolver: MEMORY\n\
         resolver_preload: {{ {system_id}: \"{}\", {}: \"{}\" }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        jwt(&operator, &system, json!({"type": "account"})),
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "limits": limits})),
        system_id = system.public_key(),
    );
    let credentials = format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        jwt(&account, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1})),
        user.seed().unwrap(),
    );
    (config, credentials)
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = json!(2);
    let parts = [
        json!({"typ": "JWT", "alg": "ed25519-nkey"}),
        json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats}),
    ];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}
