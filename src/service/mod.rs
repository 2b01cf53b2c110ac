//! What the API does, apart from HTTP. Each resource is a type of its own, over one [`Core`].

mod answer;
mod batching;
mod core;
mod curves;
mod datasets;
mod driver;
mod fit;
mod jobs;
mod judging;
mod memory;
mod models;
mod plots;
mod roster;
mod runs;
mod signals;
mod studies;
mod telemetry;
mod upload;
mod watch;
mod workers;

use std::sync::Arc;
use std::time::Duration;

pub use answer::Answer;
pub use curves::Curves;
use datasets::Datasets;
use jobs::Jobs;
pub use jobs::{Event, Resolved};
pub use memory::{Budget, machine_memory_bytes};
use models::Models;
pub use models::{EvaluateRequest, Evaluated, PredictRequest, Predicted};
use roster::Roster;
pub use roster::Staff;
use runs::Runs;
use signals::Signals;
use studies::Studies;
pub use studies::StudyEvent;
pub use telemetry::Telemetry;
pub use upload::{Spool, Upload};
pub use workers::RemoteRun;
use workers::Workers;

use self::core::Core;
pub use self::core::Settings;
use crate::domain::{Kind, Problem, Result};
pub use crate::store::Download;
use crate::store::{Ownership, Store};

const READINESS_TIMEOUT: Duration = Duration::from_secs(3);

/// Which of the queue's jobs are handed out.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    AllJobs,
    /// Only those submitted from now on: a command runs its own jobs, not a stopped server's.
    NewJobs,
}

pub struct Service {
    pub core: Arc<Core>,
    pub datasets: Datasets,
    pub models: Arc<Models>,
    pub jobs: Jobs,
    pub studies: Studies,
    /// What a pool of workers calls.
    pub runs: Arc<Runs>,
    pub workers: Workers,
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
        let (claims_after_seq, unfinished) = match scope {
            Scope::AllJobs => (0, store.unfinished_studies().await?),
            Scope::NewJobs => (store.last_job_seq().await?, Vec::new()),
        };
        let remote_runs = store.remote_leases().await?;
        // No remote worker can call this service, so none can finish what it has.
        if matches!(scope, Scope::AllJobs) && staff.queue.is_none() && !remote_runs.is_empty() {
            store.release(&remote_runs).await?;
        }
        let signals = Signals::default();
        let budget = Budget::new(settings.memory_bytes, signals.queue_changed.clone());
        let core = Arc::new(Core { store, settings, budget, signals, _ownership: ownership });
        let datasets = Datasets { core: core.clone() };
        let models = Arc::new(Models::new(datasets.clone()));
        let jobs = Jobs { core: core.clone(), datasets: datasets.clone(), models: models.clone() };
        let studies = Studies { core: core.clone(), jobs: jobs.clone() };
        let runs =
            Arc::new(Runs { core: core.clone(), datasets: datasets.clone(), claims_after_seq });
        let workers = Workers::new(runs.clone(), Roster::new(staff, &remote_runs));
        unfinished.into_iter().for_each(|study| studies.start_driver(study));
        Ok(Arc::new(Self { core, datasets, models, jobs, studies, runs, workers }))
    }

    pub fn telemetry(&self) -> &Telemetry {
        &self.core.signals.telemetry
    }

    /// Every metric, in the OpenMetrics text format.
    pub async fn render_telemetry(&self) -> Result<String> {
        self.telemetry().remote_workers.set(self.workers.roster.n_remote() as i64);
        self.telemetry()
            .render(&self.core.store.job_counts().await?, self.core.budget.reserved_bytes())
    }

    /// Fails unless a job could be accepted now.
    pub async fn check_ready(&self) -> Result<()> {
        if self.core.signals.stopping.is_cancelled() {
            return Err(Problem::stopping());
        }
        let checked = tokio::time::timeout(READINESS_TIMEOUT, self.core.store.check()).await;
        let checked = checked.unwrap_or_else(|late| Err(Problem::storage_unavailable(late)));
        checked.map_err(|problem| Problem::new(Kind::Unavailable, &problem.code, problem.detail))
    }

    /// Ends every wait and event stream, so that their connections can close.
    pub fn begin_stopping(&self) {
        self.core.signals.stopping.cancel();
    }

    /// Call it once the pool has stopped: the jobs that it was running go back to the queue.
    pub async fn close(&self) -> Result<()> {
        let released = self.core.store.release_running().await;
        self.core.store.close().await;
        released
    }
}
