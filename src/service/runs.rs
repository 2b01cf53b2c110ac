//! The service's side of a run.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fitwell_engine::Spec;
use tokio::time::timeout;

use super::core::Core;
use super::datasets::Datasets;
use super::memory::Reservation;
use crate::domain::wire::invalid_report;
use crate::domain::{Claim, Directive, Ending, Lease, Outcome, Problem, Report, Result, Status};
use crate::run::{Coordinator, Inputs, Probing, persist};
use crate::store::Vacancy;

/// A job whose tables cannot be opened for this long fails, and so frees its worker.
const MAX_OPENING_WAIT: Duration = Duration::from_secs(60);
/// A cancelled job ends without its weights if the memory to make them is not free within this.
const MAX_CLOSING_WAIT: Duration = Duration::from_secs(3);

pub struct Runs {
    pub(super) core: Arc<Core>,
    pub(super) datasets: Datasets,
    pub(super) claims_after_seq: i64,
}

impl Coordinator for Runs {
    /// `None` for a job that is over the budget, which `fetch` then fails.
    type Hold = Option<Reservation>;

    async fn claim(&self) -> Result<(Claim, Self::Hold)> {
        loop {
            let vacancy = Vacancy {
                after_seq: self.claims_after_seq,
                free_bytes: self.core.budget.free_job_bytes(),
                max_bytes: self.core.budget.max_job_bytes(),
            };
            if let Some(claim) = self.core.store.claim(vacancy).await? {
                self.core.signals.job_began(&claim);
                let memory = self.core.budget.reserve_for_job(claim.memory_bytes).await;
                return Ok((claim, memory));
            }
            self.core.signals.queue_changed.notified().await;
        }
    }

    async fn claim_cancelled(&self) -> Result<(Claim, Self::Hold)> {
        loop {
            let Some(claim) = self.core.store.claim_cancelled().await? else {
                self.core.signals.job_cancelled.notified().await;
                continue;
            };
            let memory =
                timeout(MAX_CLOSING_WAIT, self.core.budget.reserve_for_job(claim.memory_bytes));
            if let Ok(memory @ Some(_)) = memory.await {
                return Ok((claim, memory));
            }
            persist(|| self.core.store.give_up(claim.lease)).await?;
            self.core.signals.job_ended(claim.lease.job, Status::Cancelled);
            self.core.signals.wake_study(claim.study);
        }
    }

    async fn fetch(&self, claim: &Claim, spec: &Spec) -> Result<Inputs> {
        // The budget may have shrunk in a restart since the job was accepted.
        if claim.memory_bytes > self.core.budget.max_job_bytes() {
            return Err(self
                .core
                .budget
                .job_too_large(claim.memory_bytes, "post it again for advice"));
        }
        let datasets = spec.datasets();
        let sources = timeout(MAX_OPENING_WAIT, persist(|| self.datasets.sources(&datasets))).await;
        let sources = sources.map_err(|_| Problem::damaged("the job's table cannot be read"))??;
        let checkpoint = match claim.checkpoint_epoch {
            0 => None,
            _ => self.core.store.checkpoint(claim.lease.job).await?,
        };
        Ok(Inputs { sources, checkpoint })
    }

    async fn report(&self, lease: Lease, report: &Report) -> Result<Directive> {
        let recorded = self.core.store.report(lease, report).await?;
        self.core.signals.telemetry.epochs_trained(report, recorded.n_new_epochs);
        if !report.is_empty() {
            self.core.signals.watchers.notify(lease.job);
        }
        if recorded.cleared {
            self.core.signals.queue_changed.notify_one();
        }
        Ok(recorded.directive)
    }

    async fn fetch_probe(&self, lease: Lease, spec: &Spec) -> Result<Probing> {
        let key = probe_key(spec)?;
        let stored = async || self.core.store.probe(spec.dataset, &key).await;
        if let Some(probe) = stored().await? {
            return Ok(Probing::Stored(probe));
        }
        if !self.core.store.take_probe_turn(lease, &key).await? {
            return Ok(Probing::Elsewhere);
        }
        // The turn may be free because its holder has just stored the probe and ended.
        Ok(stored().await?.map_or(Probing::Wanted, Probing::Stored))
    }

    async fn upload_probe(&self, _: Lease, spec: &Spec, probe: &Bytes) -> Result<()> {
        self.core.store.put_probe(spec.dataset, &probe_key(spec)?, probe).await
    }

    async fn finish(&self, lease: Lease, outcome: &Outcome) -> Result<()> {
        self.end_run(lease, outcome).await.map(drop)
    }
}

impl Runs {
    /// `Abandon` if the lease has lapsed, and nothing was stored.
    pub(super) async fn end_run(&self, lease: Lease, outcome: &Outcome) -> Result<Directive> {
        let recorded = self.core.store.finish(lease, outcome).await?;
        if matches!(recorded.directive, Directive::Abandon) {
            self.core.signals.queue_changed.notify_one();
            return Ok(Directive::Abandon);
        }
        if let Ending::Failed(problem) = &outcome.ending {
            tracing::warn!(code = problem.code, detail = problem.detail, "job failed");
        }
        self.core.signals.telemetry.epochs_trained(&outcome.last_report, recorded.n_new_epochs);
        self.core.signals.job_ended(lease.job, outcome.ending.status());
        self.core.signals.wake_study(recorded.study);
        Ok(Directive::Continue)
    }
}

fn probe_key(spec: &Spec) -> Result<String> {
    spec.probe_key().ok_or_else(|| invalid_report("this job has no probe"))
}
