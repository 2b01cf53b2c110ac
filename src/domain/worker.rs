//! Workers as the API shows them, and what a remote one and the service say to each other.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;
use xxhash_rust::xxh3::Xxh3Default;

use super::Claim;

/// A worker and its service must be of one release, to read each other's formats and agree on numbers.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Each request of a worker carries its [`VERSION`] here.
pub const VERSION_HEADER: &str = "fitwell-version";
/// The most jobs that one process runs at once.
pub const MAX_SLOTS: usize = 4096;

/// A process that trains: the service's own pool, or a `fitwell worker`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Worker {
    /// New at each start of the process.
    pub id: Uuid,
    /// Its host's name, unless it was given another.
    pub name: String,
    /// False for the service's own pool.
    pub remote: bool,
    /// Jobs that it may run at once.
    pub slots: usize,
    pub version: &'static str,
    #[schema(format = DateTime)]
    pub last_seen_at: String,
    pub running: Vec<RunningJob>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RunningJob {
    pub job_id: Uuid,
    #[schema(required)]
    pub name: Option<String>,
    pub epoch: u32,
    pub epochs: u32,
}

/// Who a worker is, and what it holds.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Heartbeat {
    #[schema(min_length = 1, max_length = 255)]
    pub name: String,
    #[schema(minimum = 1, maximum = 4096)]
    pub slots: usize,
    /// What its jobs may need together.
    pub memory_bytes: u64,
    pub runs: Vec<Run>,
    /// The hashes of the tables in its cache.
    #[serde(default)]
    pub tables: Vec<String>,
}

/// The answer to a heartbeat.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Orders {
    #[serde(flatten)]
    pub queue: Queue,
    /// Those of its tables whose datasets are gone. It is to remove them.
    pub deleted_tables: Vec<String>,
}

/// One attempt at a job.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Run {
    pub job: Uuid,
    pub attempt: u32,
}

/// Where a service's jobs are handed out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    /// The name of the JetStream stream.
    pub stream: String,
    /// JetStream delivers a job again after this long without a word from its worker.
    pub ack_wait_ms: u64,
}

impl Queue {
    pub fn ack_wait(&self) -> Duration {
        Duration::from_millis(self.ack_wait_ms)
    }

    /// The pace of all that recurs. Two beats in a row may be missed within `ack_wait`.
    pub fn beat(&self) -> Duration {
        self.ack_wait() / 3
    }

    /// After a beat that failed.
    pub fn retry_delay(&self) -> Duration {
        (self.beat() / 2).min(Duration::from_secs(1))
    }
}

/// A worker has been delivered a job's id, and asks to run it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Bid {
    pub job: Uuid,
    pub free_bytes: u64,
    /// What it would have free with nothing running.
    pub max_bytes: u64,
}

/// The answer to a [`Bid`]: the job, or what is to become of its message.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Award {
    Granted(Claim),
    /// It has ended, was deleted, or runs in the service's own pool. The message is spent.
    Gone,
    /// It is for another worker, such as the one that is running it. The message is put off.
    Elsewhere,
    /// It waits, but cannot start beside what this worker is running. The message goes back at once.
    NotNow,
}

/// Names the content of a stored table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Digest {
    /// XXH3-128, in hexadecimal.
    pub hash: String,
    pub bytes: u64,
}

impl Digest {
    pub fn new(hash: &Xxh3Default, bytes: u64) -> Self {
        Self { hash: format!("{:032x}", hash.digest128()), bytes }
    }

    pub fn of(content: impl Read) -> io::Result<Self> {
        let mut content = BufReader::with_capacity(1 << 18, content);
        let (mut hash, mut n_bytes) = (Xxh3Default::new(), 0);
        while let block @ [_, ..] = content.fill_buf()? {
            hash.update(block);
            let length = block.len();
            content.consume(length);
            n_bytes += length as u64;
        }
        Ok(Self::new(&hash, n_bytes))
    }
}

pub fn host_name() -> String {
    sysinfo::System::host_name().unwrap_or_else(|_| "unnamed".to_owned())
}
