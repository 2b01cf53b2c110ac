//! `fitwell worker`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::RangedU64ValueParser;

use super::logging::Logging;
use super::nats::{Nats, given};
use super::options::{bytes, memory_or_default, seconds};
use crate::domain::{MAX_SLOTS, host_name};
use crate::run::cores;
use crate::worker::{self, Config};

#[derive(Args)]
pub struct Worker {
    /// The service to train for, such as http://10.0.0.5:8080
    #[arg(long, env = "FITWELL_SERVER", value_name = "URL")]
    server: String,

    /// The service's token
    #[arg(long, env = "FITWELL_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// What the service lists it as [default: the host's name]
    #[arg(long, env = "FITWELL_NAME")]
    name: Option<String>,

    /// Jobs that may train at once
    #[arg(long, env = "FITWELL_WORKERS", default_value_t = cores(), value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_SLOTS as u64))]
    workers: usize,

    /// Memory for jobs [default: 80% of the container's or the machine's]
    #[arg(long, env = "FITWELL_MEMORY", value_parser = bytes, value_name = "SIZE")]
    memory: Option<u64>,

    /// Datasets are cached in its folder `cache`, which is made if need be
    #[arg(long, env = "FITWELL_DATA_DIR", default_value = "./fitwell-data", value_name = "PATH")]
    data_dir: PathBuf,

    /// The most that the cached datasets may take
    #[arg(long, env = "FITWELL_CACHE_SIZE", default_value = "10GiB", value_name = "SIZE")]
    #[arg(value_parser = bytes)]
    cache_size: u64,

    /// The least time between a job's checkpoints
    #[arg(long, env = "FITWELL_CHECKPOINT_INTERVAL", default_value = "10", value_name = "SECONDS")]
    #[arg(value_parser = seconds)]
    checkpoint_interval: Duration,

    #[command(flatten)]
    nats: Nats,

    #[command(flatten)]
    logging: Logging,
}

impl Worker {
    pub async fn run(self) -> Result<()> {
        let _logs = self.logging.start();
        let stop_signal = super::stop_signal()?;
        super::serve::raise_open_file_limit();
        let config = Config {
            server: self.server,
            token: given(&self.token).map(str::to_owned),
            name: given(&self.name).map_or_else(host_name, str::to_owned),
            slots: self.workers,
            memory_bytes: memory_or_default(self.memory)?,
            checkpoint_interval: self.checkpoint_interval,
            cache: self.data_dir.join("cache"),
            cache_bytes: self.cache_size,
        };
        let jetstream = self.nats.connect(&format!("fitwell worker {}", config.name)).await?;
        let jetstream = jetstream.context("a worker needs --nats, the same as its service has")?;
        worker::run(config, jetstream, stop_signal).await
    }
}
