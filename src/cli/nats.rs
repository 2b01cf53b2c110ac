//! The flags that say how to reach NATS, for `serve` and `worker` alike.

use std::path::PathBuf;

use anyhow::{Context, Result};
use async_nats::jetstream;
use clap::Args;

use crate::nats::{self, Secrets};

pub const HEADING: &str = "Several machines";

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct Nats {
    /// The NATS server that hands jobs to remote workers: nats://HOST:PORT or tls://HOST:PORT, with
    /// USER:PASSWORD@ or TOKEN@ before the host if it needs them
    // Parsed later, because clap would quote a value that it refuses.
    #[arg(long, env = "FITWELL_NATS", hide_env_values = true, value_name = "URL")]
    nats: Option<String>,

    /// A .creds file, with a user's JWT and seed
    #[arg(long, env = "FITWELL_NATS_CREDENTIALS", value_name = "FILE")]
    nats_credentials: Option<PathBuf>,

    /// The authority that signed the NATS server's certificate, in PEM [default: the system's]
    #[arg(long, env = "FITWELL_NATS_CA", value_name = "FILE")]
    nats_ca: Option<PathBuf>,

    /// A client certificate, in PEM
    #[arg(long, env = "FITWELL_NATS_CERT", requires = "nats_key", value_name = "FILE")]
    nats_cert: Option<PathBuf>,

    /// The client certificate's key, in PEM
    #[arg(long, env = "FITWELL_NATS_KEY", requires = "nats_cert", value_name = "FILE")]
    nats_key: Option<PathBuf>,
}

impl Nats {
    /// `None` if no server is named. NATS shows `name` in its list of connections.
    pub async fn connect(&self, name: &str) -> Result<Option<jetstream::Context>> {
        let Some(url) = given(&self.nats) else { return Ok(None) };
        let secrets = Secrets {
            credentials: self.nats_credentials.clone(),
            ca: self.nats_ca.clone(),
            certificate_and_key: self.nats_cert.clone().zip(self.nats_key.clone()),
        };
        nats::connect(&url.parse().context("--nats")?, &secrets, name).await.map(Some)
    }
}

/// Compose passes an unset variable as an empty one.
pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}
