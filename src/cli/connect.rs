//! Finds the API for a command: at `--server`, at the server that owns the data directory, or else in
//! this process.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use tracing_appender::non_blocking::WorkerGuard;

use super::logging::Logging;
use super::options::{DataDir, Resources};
use super::text;
use crate::client::Client;
use crate::http::{self, Access};
use crate::instance::Instance;
use crate::service::Scope;

const LOCK_POLL: Duration = Duration::from_millis(100);
/// The body may be a pipe from a slow program.
const IN_PROCESS_TIMEOUT: Duration = Duration::from_secs(86_400);

#[derive(Args)]
#[command(next_help_heading = "Where to run")]
pub struct Destination {
    /// A running service, at an http or https URL [default: the one that is serving the data
    /// directory, or else none: the work is done in this process]
    #[arg(long, env = "FITWELL_SERVER", value_name = "URL")]
    server: Option<String>,

    /// The token for --server
    #[arg(long, env = "FITWELL_TOKEN", hide_env_values = true)]
    token: Option<String>,

    #[command(flatten)]
    data: DataDir,

    #[command(flatten)]
    resources: Resources,
}

struct Connection {
    client: Client,
    in_process: Option<(Instance, WorkerGuard)>,
}

impl Destination {
    /// Lends `work` a client, and then frees the data directory if this process had to take it.
    pub async fn with_client<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let Connection { client, in_process } = self.connect().await?;
        let done = work(&client).await;
        let stopped = match &in_process {
            Some((instance, _logs)) => instance.stop(std::future::ready(())).await,
            None => Ok(()),
        };
        let done = done?;
        stopped?;
        Ok(done)
    }

    /// For a command about earlier jobs, which should not make a data directory only to find it empty.
    pub fn existing(&self) -> Result<&Self> {
        let directory = self.data.directory();
        ensure!(
            self.server().is_some() || directory.exists(),
            "there is no data directory at {directory}; name one with --data-dir, or a --server"
        );
        Ok(self)
    }

    /// A variable that is set to nothing names no server.
    fn server(&self) -> Option<&str> {
        self.server.as_deref().filter(|url| !url.is_empty())
    }

    async fn connect(&self) -> Result<Connection> {
        if let Some(url) = self.server() {
            let client = Client::remote(url, self.token.clone())?;
            // A wrong token or address shows more clearly here than half-way through an upload.
            client.get("/v1/jobs?limit=1").await?;
            return Ok(Connection { client, in_process: None });
        }
        let directory = self.data.directory();
        let mut n_polls = 0;
        let ownership = loop {
            if let Some(ownership) = self.data.try_own()? {
                break ownership;
            }
            if let Some(owner) = directory.owner() {
                let client = Client::remote(&owner.url, Some(owner.key))?;
                return Ok(Connection { client, in_process: None });
            }
            n_polls += 1;
            if n_polls == 10 {
                text::tell(&format!("waiting for another fitwell command to free {directory}"));
            }
            tokio::time::sleep(LOCK_POLL).await;
        };

        ensure!(
            self.resources.workers > 0,
            "with no server to train, --workers must be at least 1"
        );
        let logs = Logging::FAULTS.start();
        let options =
            http::Options { access: Access::default(), client_timeout: IN_PROCESS_TIMEOUT };
        let instance =
            Instance::start(ownership, self.resources.config(Scope::NewJobs, options)?).await?;
        let client = Client::in_process(instance.router.clone());
        Ok(Connection { client, in_process: Some((instance, logs)) })
    }
}
