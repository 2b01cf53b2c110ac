//! The flags that several commands share. Each is also an environment variable.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use fitwell_dataset::Limits;

use crate::http;
use crate::instance::Config;
use crate::run::cores;
use crate::service::{Scope, Settings, machine_memory_bytes};
use crate::store::{Directory, Ownership};

/// The rest is for what no estimate covers: the program, SQLite's caches and the allocator's slack.
const DEFAULT_MEMORY_PERCENT: u64 = 80;

#[derive(Args)]
pub struct DataDir {
    /// Where datasets, jobs and models are kept; it is made if need be
    #[arg(long, env = "FITWELL_DATA_DIR", default_value = "./fitwell-data", value_name = "PATH")]
    data_dir: PathBuf,
}

impl DataDir {
    pub fn directory(&self) -> Directory {
        Directory::new(&self.data_dir)
    }

    /// `None` if another process has it.
    pub fn try_own(&self) -> anyhow::Result<Option<Ownership>> {
        let directory = self.directory();
        directory.try_own().with_context(|| format!("cannot use {directory} as the data directory"))
    }
}

/// What a service in this process may use and will accept.
#[derive(Args)]
#[command(next_help_heading = "Resources and limits")]
pub struct Resources {
    /// Jobs that may train at once
    #[arg(long, env = "FITWELL_WORKERS", default_value_t = cores(), value_name = "N")]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(..=4096))]
    pub workers: usize,

    /// Memory for jobs, requests and caches [default: 80% of the container's or the machine's]
    #[arg(long, env = "FITWELL_MEMORY", value_parser = bytes, value_name = "SIZE")]
    memory: Option<u64>,

    /// Queued jobs past which a new one is refused
    #[arg(long, env = "FITWELL_MAX_QUEUED", default_value_t = 100_000, value_name = "N")]
    max_queued: u64,

    /// The largest file to upload or to predict for
    #[arg(long, env = "FITWELL_MAX_UPLOAD", default_value = "4GiB", value_name = "SIZE")]
    #[arg(value_parser = bytes)]
    max_upload: u64,

    /// The most that a compressed file may unpack to
    #[arg(long, env = "FITWELL_MAX_DECOMPRESSED", value_parser = bytes, value_name = "SIZE")]
    #[arg(default_value_t = Limits::default().decompressed_bytes)]
    max_decompressed: u64,

    /// The most columns in a table
    #[arg(long, env = "FITWELL_MAX_COLUMNS", value_name = "N")]
    #[arg(default_value_t = Limits::default().columns)]
    max_columns: usize,

    /// The longest cell
    #[arg(long, env = "FITWELL_MAX_CELL", value_parser = bytes, value_name = "SIZE")]
    #[arg(default_value_t = Limits::default().cell_bytes as u64)]
    max_cell: u64,

    /// The most distinct values in a category column
    #[arg(long, env = "FITWELL_MAX_CATEGORIES", value_name = "N")]
    #[arg(default_value_t = Limits::default().categories)]
    max_categories: usize,

    /// The least time between a job's checkpoints
    #[arg(long, env = "FITWELL_CHECKPOINT_INTERVAL", default_value = "2", value_name = "SECONDS")]
    #[arg(value_parser = seconds)]
    checkpoint_interval: Duration,
}

impl Resources {
    pub fn config(&self, scope: Scope, http: http::Options) -> anyhow::Result<Config> {
        let settings = Settings {
            memory_bytes: memory_or_default(self.memory)?,
            max_upload_bytes: self.max_upload,
            max_queued_jobs: self.max_queued,
            limits: Limits {
                decompressed_bytes: self.max_decompressed,
                columns: self.max_columns,
                cell_bytes: usize::try_from(self.max_cell).unwrap_or(usize::MAX),
                categories: self.max_categories,
                ..Limits::default()
            },
        };
        let (workers, checkpoint_interval) = (self.workers, self.checkpoint_interval);
        Ok(Config { settings, scope, http, workers, checkpoint_interval })
    }
}

pub fn memory_or_default(given: Option<u64>) -> anyhow::Result<u64> {
    let default = || Some(machine_memory_bytes()? / 100 * DEFAULT_MEMORY_PERCENT);
    given.or_else(default).context("cannot tell how much memory there is; set --memory")
}

pub fn bytes(text: &str) -> Result<u64, String> {
    parse_size::parse_size(text).map_err(|_| "expected a size, such as 500MB or 4GiB".to_owned())
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds @ 0.001..=86_400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds, from 0.001 to 86400".to_owned()),
    }
}
