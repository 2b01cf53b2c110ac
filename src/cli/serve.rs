//! `fitwell serve`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use axum::http::{HeaderValue, Uri};
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::logging::Logging;
use super::nats::{HEADING, Nats, given};
use super::options::{DataDir, Resources, seconds};
use crate::domain::Queue;
use crate::http::{self, Access};
use crate::instance::Instance;
use crate::service::Scope;
use crate::store::{Owner, Ownership};

/// A killed server, or a health check, can hold the lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Serve {
    /// The address to listen on; any but a loopback one needs a token
    #[arg(long, env = "FITWELL_BIND", default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    bind: String,

    #[command(flatten)]
    data: DataDir,

    /// The bearer token that /v1 requires [default: none on loopback, and otherwise one that is made
    /// and kept in the data directory]
    #[arg(long, env = "FITWELL_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Another site whose pages may call the API, such as https://example.org
    #[arg(long, env = "FITWELL_ALLOW_ORIGIN", value_delimiter = ',', value_name = "ORIGIN")]
    #[arg(value_parser = origin)]
    allow_origin: Vec<HeaderValue>,

    /// How long a client may stall before it is dropped
    #[arg(long, env = "FITWELL_CLIENT_TIMEOUT", default_value = "30", value_name = "SECONDS")]
    #[arg(value_parser = seconds)]
    client_timeout: Duration,

    #[command(flatten)]
    resources: Resources,

    #[command(flatten)]
    nats: Nats,

    /// The JetStream stream. Services that share a NATS account need one each
    #[arg(long, env = "FITWELL_NATS_STREAM", default_value = "fitwell", value_name = "NAME")]
    #[arg(value_parser = stream_name, help_heading = HEADING)]
    nats_stream: String,

    /// How long a remote worker may be silent before its jobs go to another
    #[arg(long, env = "FITWELL_ACK_WAIT", default_value = "30", value_name = "SECONDS")]
    #[arg(value_parser = ack_wait, help_heading = HEADING)]
    ack_wait: Duration,

    #[command(flatten)]
    logging: Logging,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let _logs = self.logging.start();
        let stop_signal = super::stop_signal()?;
        raise_open_file_limit();
        let jetstream = self.nats.connect("fitwell serve").await?;
        let ownership = self.own().await?;
        let listener = TcpListener::bind(&self.bind).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", self.bind))?;
        let address = listener.local_addr()?;

        let owner = Owner { pid: std::process::id(), url: local_url(address), key: secret()? };
        let token = self.token(address, &ownership)?;
        let tokens = token.map(|token| vec![token, owner.key.clone()]).unwrap_or_default();
        let access = Access { tokens, origins: self.allow_origin };
        let options = http::Options { access, client_timeout: self.client_timeout };
        let config = self.resources.config(Scope::AllJobs, options)?;
        let (workers, memory_bytes) = (config.workers, config.settings.memory_bytes);
        // Callers that come before the start is done wait in the listener's backlog.
        ownership.announce(&owner)?;
        let queue =
            Queue { stream: self.nats_stream, ack_wait_ms: self.ack_wait.as_millis() as u64 };
        let queue = jetstream.is_some().then_some(queue);
        let instance = Instance::start_with(ownership, config, queue).await?;
        let stop = CancellationToken::new();
        if let Some(jetstream) = jetstream {
            match crate::nats::feed(instance.service.clone(), jetstream).await {
                Ok(feed) => drop(tokio::spawn(stop.clone().run_until_cancelled_owned(feed))),
                Err(error) => {
                    instance.stop(std::future::ready(())).await?;
                    return Err(error);
                }
            }
        }

        tracing::info!(%address, workers, memory_bytes, version = env!("CARGO_PKG_VERSION"), "ready");
        // A closed standard output is no reason not to serve.
        writeln!(io::stdout(), "fitwell is listening on http://{address}").ok();
        let router = instance.router.clone();
        let requests =
            tokio::spawn(http::serve(listener, router, self.client_timeout, stop.clone()));

        stop_signal.await;
        tracing::info!("stopping");
        stop.cancel();
        Ok(instance.stop(requests).await?)
    }

    async fn own(&self) -> Result<Ownership> {
        let started = Instant::now();
        while started.elapsed() < LOCK_PATIENCE {
            if let Some(ownership) = self.data.try_own()? {
                return Ok(ownership);
            }
            tokio::time::sleep(LOCK_PATIENCE / 50).await;
        }
        let directory = self.data.directory();
        let who = match directory.owner() {
            Some(Owner { pid, url, .. }) => format!("the fitwell server at {url} (process {pid})"),
            None => "another fitwell process".to_owned(),
        };
        bail!("{directory} is already in use by {who}; stop that, or choose another --data-dir")
    }

    fn token(&self, address: SocketAddr, ownership: &Ownership) -> Result<Option<String>> {
        if let Some(token) = given(&self.token) {
            let can_be_sent = token.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
            ensure!(can_be_sent, "the token must be printable ASCII, to be sent in a header");
            return Ok(Some(token.to_owned()));
        }
        if address.ip().to_canonical().is_loopback() {
            return Ok(None);
        }
        if let Some(kept) = ownership.directory().token()? {
            writeln!(io::stdout(), "A token is required; `fitwell token` shows it.").ok();
            return Ok(Some(kept));
        }
        let token = secret()?;
        ownership.keep_token(&token).context("cannot keep the token in the data directory")?;
        let advice = "Send it as a bearer token; `fitwell token` shows it again.";
        writeln!(io::stdout(), "{address} is not loopback, so a token was made: {token}\n{advice}")
            .ok();
        Ok(Some(token))
    }
}

/// 256 random bits, in hexadecimal.
fn secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("no source of randomness: {error}"))?;
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}

/// Where a process on this machine reaches a listener.
fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        let v4 = Ipv4Addr::LOCALHOST.into();
        address.set_ip(if address.is_ipv4() { v4 } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}

/// Spells an origin as a browser sends it.
fn origin(text: &str) -> Result<HeaderValue, &'static str> {
    let text = text.trim().trim_end_matches('/').to_ascii_lowercase();
    let is_origin = (text.parse::<Uri>())
        .is_ok_and(|uri| uri.scheme().is_some() && uri.path() == "/" && !text.contains('*'));
    let origin = HeaderValue::try_from(text).ok().filter(|_| is_origin);
    origin.ok_or("expected a scheme and a host, such as https://example.org")
}

fn stream_name(text: &str) -> Result<String, &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let is_name = (1..=64).contains(&text.len()) && text.bytes().all(is_allowed);
    is_name.then(|| text.to_owned()).ok_or("expected 1 to 64 letters, digits, `-` and `_`")
}

/// Under a second, a busy machine's pauses would pass for a lost worker.
fn ack_wait(text: &str) -> Result<Duration, &'static str> {
    let wait = seconds(text).ok().filter(|wait| wait.as_secs() >= 1);
    wait.ok_or("expected a number of seconds, from 1 to 86400")
}

/// The usual soft limit, 1024, is one that waiting clients alone could reach.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}
