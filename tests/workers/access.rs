//! Tokens, versions, NATS credentials and TLS: what is let in works, and a refusal says why.

use crate::rig::secrets::{Authority, operator};
use crate::rig::*;

/// Trains a job through NATS with the most verbose logs, and returns those with an answer or two.
fn train_through(nats: &str, flags: &[&str]) -> String {
    let flags = [flags, &["--log-level=trace"]].concat();
    let mut server = Server::with(&[&flags[..], &["--workers=0", "--nats", nats]].concat());
    let mut worker = worker(&url(&server), nats, "one", &flags);
    server.train(&quick_job(&server.upload(PENGUINS)));
    let answers = server.get("/v1/workers").text + &server.get("/metrics").text;
    worker.terminate();
    server.terminate();
    answers + &server.log() + &worker.log()
}

fn serve(nats: &str, flags: &[&str]) -> Process {
    Process::start(|scratch| {
        let mut command = fitwell(scratch);
        command
            .args(["serve", "--bind=127.0.0.1:0", "--log-level=trace", "--nats", nats])
            .args(flags);
        command
    })
}

/// Both commands exit with this cause. Returns what they printed.
#[track_caller]
fn refused(nats: &str, flags: &[&str], cause: &str) -> String {
    let server = Server::start();
    serve(nats, flags).fails_with(cause)
        + &worker(&url(&server), nats, "w", flags).fails_with(cause)
}

#[test]
fn a_worker_needs_the_services_token() {
    let nats = Nats::start("");
    let server = Server::with(&["--workers=0", "--token=sesame", "--nats", &nats.url()]);
    for flags in [&[][..], &["--token=barley"]] {
        worker(&url(&server), &nats.url(), "w", flags).fails_with("refuses this worker's token");
    }

    let _worker = worker(&url(&server), &nats.url(), "w", &["--token=sesame"]);
    let token = [("authorization", "Bearer sesame")];
    let dataset = server.send("POST", "/v1/datasets", &token, PENGUINS).expect(201);
    let job = server.send("POST", "/v1/jobs", &token, quick_job(id(&dataset)).to_string());
    let job = server.send("GET", &path(&job.expect(202), "?wait=60"), &token, "").ok();
    assert_eq!(job["status"], "succeeded");
}

#[test]
fn a_worker_of_another_release_is_refused() {
    let cluster = Cluster::start(&[]);
    let header = concat!("fitwell-version: ", env!("CARGO_PKG_VERSION"));
    let other = format!("fitwell-version: 9{}", &VERSION[1..]).leak();
    let relay = Relay::start(&cluster.address, None, Some((header, other)));
    let cause = format!("the service is fitwell {VERSION} but the worker is 9{}", &VERSION[1..]);
    worker(&relay.url, &cluster.nats.url(), "old", &[]).fails_with(&cause);
    assert_eq!(cluster.listed("old"), None);
}

#[test]
fn a_worker_is_told_when_its_service_has_no_nats() {
    let (nats, server) = (Nats::start(""), Server::start());
    worker(&url(&server), &nats.url(), "w", &[]).fails_with("started without `--nats`");
    worker(&url(&server), "", "w", &[]).fails_with("a worker needs --nats");
}

#[test]
fn a_nats_that_cannot_hold_the_queue_is_refused_at_the_start() {
    let without_jetstream = Nats::bare("");
    serve(&without_jetstream.url(), &[]).fails_with("with JetStream on");
    let nats = Nats::start("");
    nats.create_stream("fitwell");
    serve(&nats.url(), &[]).fails_with("choose another --nats-stream");
}

#[test]
fn a_password_or_token_in_the_url_is_sent_and_never_shown() {
    let cases = [
        (r#"user: "ada", password: "hunter/2@""#, "ada:hunter%2F2%40"),
        (r#"token: "hunter2""#, "hunter2"),
    ];
    for (authorization, secret) in cases {
        let mut nats = Nats::start(&format!("authorization {{ {authorization} }}"));
        let with_secret = |secret| format!("nats://{secret}@127.0.0.1:{}", nats.port);
        let (right, wrong) = (with_secret(secret), with_secret("ada:hunter3"));
        let mut shown = train_through(&right, &[]);
        shown += &refused(&wrong, &[], "authorization violation");
        shown += &refused(&nats.url(), &[], "authorization violation");

        nats.kill();
        let waiting = serve(&right, &[]);
        waiting.wait_for_log("publishing jobs to NATS fails");
        shown += &waiting.log();
        assert!(shown.contains("connected successfully") && shown.contains("cannot reach NATS"));
        assert_eq!(shown.lines().find(|line| line.contains("hunter")), None);
    }
}

#[test]
fn a_malformed_url_is_refused_without_being_quoted() {
    let nats = Nats::start("");
    let port = nats.port;
    for url in [
        format!("nats://ada:hunter/2@127.0.0.1:{port}"),
        format!("nats://127.0.0.1:{port}/hunter@127.0.0.1:{port}"),
        format!("http://ada:hunter@127.0.0.1:{port}"),
    ] {
        assert!(!refused(&url, &[], "--nats: expected nats://HOST:PORT").contains("hunter"));
    }
    let server = format!("http://ada:hunter@127.0.0.1:{port}");
    assert!(!worker(&server, &nats.url(), "w", &[]).fails_with("--server").contains("hunter"));

    let mut help = fitwell("unused".as_ref());
    help.args(["worker", "--help"]).env("FITWELL_NATS", "nats://hunter@127.0.0.1");
    let help = String::from_utf8(help.output().unwrap().stdout).unwrap();
    assert!(help.contains("FITWELL_NATS") && !help.contains("hunter"), "{help}");
}

#[test]
fn a_credentials_file_opens_a_nats_in_operator_mode() {
    let ((config, ours), (_, foreign)) = (operator(), operator());
    let (nats, scratch) = (Nats::start(&config), tempfile::tempdir().unwrap());
    let file = scratch.path().join("user.creds");
    let flags = ["--nats-credentials", file.to_str().unwrap()];
    refused(&nats.url(), &flags, "cannot read");
    std::fs::write(&file, foreign).unwrap();
    refused(&nats.url(), &flags, "authorization violation");

    std::fs::write(&file, &ours).unwrap();
    let seed = ours.lines().find(|line| line.starts_with("SU")).unwrap();
    assert!(!train_through(&nats.url(), &flags).contains(seed));
}

#[test]
fn tls_to_nats_checks_both_sides_and_never_falls_back_to_plain_text() {
    let (ours, foreign) = (Authority::new(), Authority::new());
    let [ca, cert, key] = ["ca.pem", "server.pem", "server.key"].map(|name| ours.file(name));
    let nats = Nats::start(&format!(
        "tls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true, timeout: 30 }}"
    ));
    let url = nats.url().replace("nats:", "tls:");
    let (cert, key, foreign_ca) =
        (ours.file("client.pem"), ours.file("client.key"), foreign.file("ca.pem"));
    let flags = |ca| ["--nats-ca", ca, "--nats-cert", &cert, "--nats-key", &key];

    train_through(&url, &flags(&ca));
    refused(&url, &flags(&foreign_ca), "invalid peer certificate");
    refused(&url, &flags(&ca)[..2], "cannot connect to NATS");
    refused(&url, &flags("missing.pem"), "cannot read missing.pem");

    let plain = Nats::start("");
    refused(&plain.url().replace("nats:", "tls:"), &[], "does not offer it");
    refused(&plain.url(), &flags(&ca)[..2], "does not offer it");
}

#[test]
fn a_worker_reaches_its_service_over_https_only_if_it_trusts_the_certificate() {
    let (cluster, ours, foreign) = (Cluster::start(&[]), Authority::new(), Authority::new());
    let relay = Relay::start(&cluster.address, Some(ours.server_config()), None);
    let trusting = |authority: &Authority, name| {
        Process::start(|scratch| {
            let mut command = worker_command(scratch, &relay.url, &cluster.nats.url(), name, &[]);
            command.env("SSL_CERT_FILE", authority.file("ca.pem"));
            command
        })
    };
    trusting(&foreign, "wary").wait_for_log("invalid peer certificate");
    assert_eq!(cluster.listed("wary"), None);

    let _worker = trusting(&ours, "trusting");
    cluster.train(&quick_job(&cluster.upload(PENGUINS)));
}

/// As in a slim container image.
#[test]
fn plain_http_needs_no_certificates_on_the_machine() {
    let cluster = Cluster::start(&[]);
    let worker = Process::start(|scratch| {
        let mut command = worker_command(scratch, &url(&cluster), &cluster.nats.url(), "w", &[]);
        command.env("SSL_CERT_FILE", "/dev/null");
        command
    });
    worker.wait_for_log("\"ready\"");
}
