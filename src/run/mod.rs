//! Runs jobs. It knows the two inner crates and a [`Coordinator`], and nothing of HTTP or SQL, so
//! the same code can serve a pool in another process.

mod attempt;
mod link;
mod outage;
mod sources;
mod training;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
pub use fitwell_engine::cores;
use fitwell_engine::{Data, Sources, Spec};
pub use outage::Outage;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::cache::Cache;
use crate::domain::{Claim, Directive, Lease, Outcome, Report, Result};
pub use sources::open_sources;

/// How long runs get to reach the end of an epoch and checkpoint. Docker kills after ten seconds.
pub const STOP_GRACE: Duration = Duration::from_secs(6);

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Whoever keeps the jobs. A call that fails with a transient error is made again.
pub trait Coordinator: Send + Sync + 'static {
    /// Whatever must be held for as long as a job runs, such as its memory.
    type Hold: Send + 'static;

    /// Waits until there is a job to run.
    fn claim(&self) -> impl Future<Output = Result<(Claim, Self::Hold)>> + Send;

    /// Waits for a job that was cancelled between two runs. It only has to catch up with its curves and
    /// store its weights, so it does not wait for a worker.
    fn claim_cancelled(&self) -> impl Future<Output = Result<(Claim, Self::Hold)>> + Send {
        std::future::pending()
    }

    fn fetch(&self, claim: &Claim, spec: &Spec) -> impl Future<Output = Result<Inputs>> + Send;

    /// Made regularly, with or without news: its answer is how a cancel arrives.
    fn report(
        &self,
        lease: Lease,
        report: &Report,
    ) -> impl Future<Output = Result<Directive>> + Send;

    fn fetch_probe(
        &self,
        lease: Lease,
        spec: &Spec,
    ) -> impl Future<Output = Result<Probing>> + Send;

    fn upload_probe(
        &self,
        lease: Lease,
        spec: &Spec,
        probe: &Bytes,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Does nothing if the lease has lapsed.
    fn finish(&self, lease: Lease, outcome: &Outcome) -> impl Future<Output = Result<()>> + Send;
}

pub struct Inputs {
    pub sources: Sources,
    pub checkpoint: Option<Vec<u8>>,
}

/// Where a job's probe is to come from.
pub enum Probing {
    Stored(Vec<u8>),
    /// This run is to train it.
    Wanted,
    /// Another job of the study is training it. This one neither waits nor trains it too: it ends
    /// without a reference, and gets that when the study ends.
    Elsewhere,
}

#[derive(Clone, Debug)]
pub struct PoolOptions {
    /// Jobs that may run at once.
    pub workers: usize,
    /// Shared among the jobs that are running.
    pub cores: usize,
    /// How stale live metrics may be, and how long a cancel may take to arrive.
    pub report_interval: Duration,
    /// The least time between a job's checkpoints.
    pub checkpoint_interval: Duration,
    /// For encoded data that no running job is using.
    pub cache_bytes: u64,
}

pub struct Pool {
    shared: Arc<Shared>,
    tasks: TaskTracker,
}

/// What the runs of one pool have in common.
struct Shared {
    options: PoolOptions,
    data: Cache<String, Data>,
    n_running: AtomicUsize,
    stopping: CancellationToken,
}

impl Pool {
    pub fn start<C: Coordinator>(coordinator: Arc<C>, options: PoolOptions) -> Self {
        let shared = Arc::new(Shared {
            data: Cache::new(options.cache_bytes, Data::bytes),
            options,
            n_running: AtomicUsize::new(0),
            stopping: CancellationToken::new(),
        });
        let tasks = TaskTracker::new();
        for lane in [Lane::Workers, Lane::Cancelled] {
            let dispatching = dispatch(coordinator.clone(), lane, shared.clone(), tasks.clone());
            tasks.spawn(shared.stopping.clone().run_until_cancelled_owned(dispatching));
        }
        Self { shared, tasks }
    }

    /// Asks every run to checkpoint after its epoch and leave, and waits up to `grace` for that.
    pub async fn stop(&self, grace: Duration) {
        self.shared.stopping.cancel();
        self.tasks.close();
        if tokio::time::timeout(grace, self.tasks.wait()).await.is_err() {
            tracing::warn!("leaving runs inside an epoch; they resume from an earlier checkpoint");
        }
    }
}

impl Shared {
    /// A job's share of the cores just now. It changes the speed, never the results.
    fn threads(&self, spec: &Spec) -> usize {
        let share = self.options.cores / self.n_running.load(Ordering::Relaxed).max(1);
        share.min(spec.max_threads().unwrap_or(usize::MAX)).max(1)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Workers,
    /// One more, for [`Coordinator::claim_cancelled`].
    Cancelled,
}

/// Claims a job whenever a worker is free.
async fn dispatch<C: Coordinator>(
    coordinator: Arc<C>,
    lane: Lane,
    shared: Arc<Shared>,
    tasks: TaskTracker,
) {
    let n_workers = if lane == Lane::Workers { shared.options.workers } else { 1 };
    let workers = Arc::new(Semaphore::new(n_workers));
    while let Ok(worker) = workers.clone().acquire_owned().await {
        let claimed = match lane {
            Lane::Workers => coordinator.claim().await,
            Lane::Cancelled => coordinator.claim_cancelled().await,
        };
        let Ok((claim, hold)) = claimed else {
            tokio::time::sleep(RETRY_DELAY).await;
            continue;
        };
        let span =
            tracing::info_span!("run", job = %claim.lease.job, attempt = claim.lease.attempt);
        let (coordinator, shared) = (coordinator.clone(), shared.clone());
        shared.n_running.fetch_add(1, Ordering::Relaxed);
        let run = async move {
            attempt::run(&*coordinator, &shared, claim).await;
            shared.n_running.fetch_sub(1, Ordering::Relaxed);
            shared.data.trim();
            drop((hold, worker));
        };
        tasks.spawn(run.instrument(span));
    }
}

/// Makes a call until it succeeds or fails for good. So a full disk pauses a job, and loses nothing.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    loop {
        match call().await {
            Err(problem) if problem.is_transient() => tokio::time::sleep(RETRY_DELAY).await,
            result => return result,
        }
    }
}
