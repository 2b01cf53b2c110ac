//! What the API does, apart from HTTP: datasets, jobs, studies, models, and the memory that they share.

mod answer;
mod batching;
mod coordinator;
mod curves;
mod datasets;
mod driver;
mod fit;
mod following;
mod jobs;
mod judging;
mod memory;
mod models;
mod plots;
mod remote;
mod roster;
mod studies;
mod telemetry;
mod upload;
mod watch;

use std::sync::Arc;
use std::time::Duration;

pub use answer::Answer;
pub use curves::Curves;
use fitwell_dataset::Limits;
use fitwell_engine::{Interrupt, Model};
pub use jobs::{Event, Resolved};
pub use memory::{Budget, machine_memory_bytes};
pub use models::{EvaluateRequest, Evaluated, PredictRequest, Predicted};
pub use remote::RemoteRun;
use roster::Roster;
pub use roster::Staff;
pub use studies::StudyEvent;
pub use telemetry::Telemetry;
use tokio::sync::{Mutex, Notify, RwLock};
use tokio_util::sync::CancellationToken;
pub use upload::{Spool, Upload};
use uuid::Uuid;

use crate::cache::Cache;
use crate::domain::{Problem, Result};
pub use crate::store::Download;
use crate::store::{Ownership, Store};
use watch::Watchers;

const READINESS_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Settings {
    /// For jobs, requests and caches together.
    pub memory_bytes: u64,
    pub max_upload_bytes: u64,
    pub max_queued_jobs: u64,
    /// Its `table_bytes` and `room` are not used: the memory budget takes their place.
    pub limits: Limits,
}

/// Which of the queue's jobs are handed out.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    AllJobs,
    /// Only those submitted from now on: a command runs its own jobs, not a stopped server's.
    NewJobs,
}

pub struct Service {
    store: Store,
    settings: Settings,
    budget: Budget,
    models: Cache<Uuid, Model>,
    /// Held while a model loads, so that a burst of requests does not load it once each.
    loading_model: Mutex<()>,
    batcher: batching::Batcher,
    watchers: Watchers,
    /// Only a hint that a claim may now succeed: the database is the queue.
    queue_changed: Arc<Notify>,
    claims_after_seq: i64,
    /// The same hint, for whoever publishes jobs to remote workers.
    job_added: Notify,
    /// And for whoever ends the jobs that are cancelled between two runs.
    job_cancelled: Notify,
    roster: Roster,
    /// Shared from a remote claim's commit until the roster has heard of it.
    claiming: RwLock<()>,
    /// Held while a table is hashed.
    hashing: Mutex<()>,
    telemetry: Telemetry,
    stopping: CancellationToken,
    /// Last, so that it is released only after the database.
    _ownership: Ownership,
}

impl Service {
    /// Opens the data directory, and carries on its unfinished studies.
    pub async fn open(
        ownership: Ownership,
        settings: Settings,
        scope: Scope,
        staff: Staff,
    ) -> anyhow::Result<Arc<Self>> {
        let store = Store::open(&ownership).await?;
        let (claims_after_seq, studies) = match scope {
            Scope::AllJobs => (0, store.unfinished_studies().await?),
            Scope::NewJobs => (store.last_job_seq().await?, Vec::new()),
        };
        let remote_runs = store.remote_leases().await?;
        // No remote worker can call this service, so none can finish what it has.
        if matches!(scope, Scope::AllJobs) && staff.queue.is_none() && !remote_runs.is_empty() {
            store.release(&remote_runs).await?;
        }
        let queue_changed = Arc::new(Notify::new());
        let budget = Budget::new(settings.memory_bytes, queue_changed.clone());
        let service = Arc::new(Self {
            store,
            settings,
            models: Cache::new(budget.cache_bytes(), Model::bytes),
            loading_model: Mutex::new(()),
            batcher: batching::Batcher::default(),
            budget,
            watchers: Watchers::default(),
            queue_changed,
            claims_after_seq,
            job_added: Notify::new(),
            job_cancelled: Notify::new(),
            roster: Roster::new(staff, &remote_runs),
            claiming: RwLock::new(()),
            hashing: Mutex::new(()),
            telemetry: Telemetry::default(),
            stopping: CancellationToken::new(),
            _ownership: ownership,
        });
        studies.into_iter().for_each(|study| service.start_driver(study));
        Ok(service)
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn telemetry(&self) -> &Telemetry {
        &self.telemetry
    }

    /// Every metric, in the OpenMetrics text format.
    pub async fn render_telemetry(&self) -> Result<String> {
        self.telemetry.remote_workers.set(self.roster.n_remote() as i64);
        self.telemetry.render(&self.store.job_counts().await?, self.budget.reserved_bytes())
    }

    /// Fails unless a job could be accepted now.
    pub async fn check_ready(&self) -> Result<()> {
        if self.stopping.is_cancelled() {
            return Err(Problem::stopping());
        }
        let checked = tokio::time::timeout(READINESS_TIMEOUT, self.store.check()).await;
        let checked = checked.unwrap_or_else(|late| Err(Problem::storage_unavailable(late)));
        checked.map_err(|problem| Problem::new(503, &problem.code, problem.detail))
    }

    /// Runs `work` off the async threads, once the memory that it needs is free. It is interrupted if
    /// its request is dropped or the service stops, and holds the memory until it has really ended.
    async fn compute<T: Send + 'static>(
        &self,
        bytes: u64,
        work: impl FnOnce(Interrupt) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let memory = self.budget.reserve_for_request(bytes).await?;
        let unwanted = self.stopping.child_token();
        let _when_dropped = unwanted.clone().drop_guard();
        blocking(move || {
            let _memory = memory;
            work(&|| unwanted.is_cancelled())
        })
        .await
    }

    /// Ends every wait and event stream, so that their connections can close.
    pub fn begin_stopping(&self) {
        self.stopping.cancel();
    }

    /// Call it once the pool has stopped: the jobs that it was running go back to the queue.
    pub async fn close(&self) -> Result<()> {
        let released = self.store.release_running().await;
        self.store.close().await;
        released
    }
}

/// Runs work that would hold up the async threads. A panic in it fails only its request.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await?
}
