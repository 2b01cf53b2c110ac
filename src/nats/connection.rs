//! Connecting to NATS, with credentials and TLS.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context as _, Result, anyhow, ensure};
use async_nats::connection::State;
use async_nats::jetstream::Context;
use async_nats::{ConnectError, ConnectErrorKind, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

/// A server's URL, taken apart so that what is shown, and what the library logs, holds no secret.
pub struct Address {
    server: ServerAddr,
    /// A user, or with no password a token.
    user: Option<String>,
    password: Option<String>,
}

/// Files, all of them optional.
pub struct Secrets {
    pub credentials: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub certificate_and_key: Option<(PathBuf, PathBuf)>,
}

impl FromStr for Address {
    type Err = anyhow::Error;

    /// No error quotes the text.
    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            anyhow!(
                "expected nats://HOST:PORT or tls://HOST:PORT, with any USER:PASSWORD@ or TOKEN@ \
                 before the host percent-encoded"
            )
        };
        let given: ServerAddr = text.parse().map_err(|_| malformed())?;
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let (user, password) = (given.username().map(decode), given.password().map(decode));
        let is_plain = !given.is_websocket() && !given.host().is_empty();
        let mut url = given.into_inner();
        // A bare `/`, `?` or `#` in a secret would make its beginning the host.
        let has_more = url.path().len() > 1 || url.query().is_some() || url.fragment().is_some();
        ensure!(is_plain && !has_more, malformed());
        url.set_username("").and(url.set_password(None)).map_err(|()| malformed())?;
        Ok(Self { server: ServerAddr::from_url(url)?, user, password })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.server.as_url_str())
    }
}

/// Fails if the server refuses us, or we it. One that is down is waited for in the background, as
/// it is whenever the connection breaks later.
pub async fn connect(address: &Address, secrets: &Secrets, name: &str) -> Result<Context> {
    let options = || options(address, secrets, name);
    let client = match options().await?.connect(&address.server).await {
        Err(error) if is_down(&error) => {
            tracing::warn!(%address, %error, "cannot reach NATS; trying again until it answers");
            options().await?.retry_on_initial_connect().connect(&address.server).await
        }
        connected => connected,
    };
    // The library's errors already spell out their sources.
    let client = client.map_err(|error| anyhow!("cannot connect to NATS at {address}: {error}"))?;
    Ok(async_nats::jetstream::new(client))
}

/// While the connection is down, the library queues a request until it times out.
pub fn require_connected(jetstream: &Context) -> Result<()> {
    ensure!(jetstream.client().connection_state() == State::Connected, "NATS is not connected");
    Ok(())
}

async fn options(address: &Address, secrets: &Secrets, name: &str) -> Result<ConnectOptions> {
    let mut options = ConnectOptions::new().name(name);
    // The library parses these in a URL, but does not send them.
    options = match (address.user.clone(), address.password.clone()) {
        (user, Some(password)) => options.user_and_password(user.unwrap_or_default(), password),
        (Some(token), None) => options.token(token),
        (None, None) => options,
    };
    let unreadable = |path: &PathBuf| format!("cannot read {}", path.display());
    if let Some(path) = &secrets.credentials {
        options = options.credentials_file(path).await.with_context(|| unreadable(path))?;
    }
    // The library opens these only at a handshake, and does not say which one it missed.
    let pair = secrets.certificate_and_key.iter().flat_map(|(first, second)| [first, second]);
    for path in secrets.ca.iter().chain(pair) {
        std::fs::File::open(path).with_context(|| unreadable(path))?;
    }
    // Either of these also makes it refuse a server that offers no TLS.
    if let Some(path) = &secrets.ca {
        options = options.add_root_certificates(path.clone());
    }
    if let Some((certificate, key)) = secrets.certificate_and_key.clone() {
        options = options.add_client_certificate(certificate, key);
    }
    Ok(options)
}

fn is_down(error: &ConnectError) -> bool {
    use std::io::ErrorKind::*;
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    matches!(error.kind(), ConnectErrorKind::Dns | ConnectErrorKind::TimedOut)
        || matches!(
            cause.map(std::io::Error::kind),
            Some(ConnectionRefused | HostUnreachable | NetworkUnreachable | AddrNotAvailable)
        )
}
