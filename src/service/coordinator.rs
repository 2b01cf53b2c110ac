//! The service's side of a run.

use bytes::Bytes;
use fitwell_engine::Spec;
use uuid::Uuid;

use super::Service;
use super::memory::Reservation;
use crate::domain::{Claim, Directive, Ending, Lease, Outcome, Report, Result};
use crate::run::{Coordinator, Inputs};
use crate::store::Vacancy;

impl Coordinator for Service {
    /// `None` for a job that is over the budget, which `fetch` then fails.
    type Hold = Option<Reservation>;

    async fn claim(&self) -> Result<(Claim, Self::Hold)> {
        loop {
            let vacancy = Vacancy {
                after_seq: self.claims_after_seq,
                free_bytes: self.budget.free_job_bytes(),
                max_bytes: self.budget.max_job_bytes(),
            };
            if let Some(claim) = self.store.claim(vacancy).await? {
                self.watchers.notify(claim.lease.job);
                self.wake_study(claim.study);
                let memory = self.budget.reserve_for_job(claim.memory_bytes).await.ok();
                return Ok((claim, memory));
            }
            self.queue_changed.notified().await;
        }
    }

    async fn fetch(&self, claim: &Claim, spec: &Spec) -> Result<Inputs> {
        // The budget may have shrunk in a restart since the job was accepted.
        self.budget.check_job(claim.memory_bytes)?;
        let checkpoint = match claim.checkpoint_epoch {
            0 => None,
            _ => self.store.checkpoint(claim.lease.job).await?,
        };
        Ok(Inputs { sources: self.sources(&spec.datasets()).await?, checkpoint })
    }

    async fn report(&self, lease: Lease, report: &Report) -> Result<Directive> {
        let recorded = self.store.report(lease, report).await?;
        self.telemetry.epochs_trained(report, recorded.n_new_epochs);
        if !report.is_empty() {
            self.watchers.notify(lease.job);
        }
        if recorded.cleared {
            self.queue_changed.notify_one();
        }
        Ok(recorded.directive)
    }

    async fn fetch_probe(&self, dataset: Uuid, key: &str) -> Result<Option<Vec<u8>>> {
        self.store.probe(dataset, key).await
    }

    async fn upload_probe(&self, dataset: Uuid, key: &str, probe: &Bytes) -> Result<()> {
        self.store.put_probe(dataset, key, probe).await
    }

    async fn finish(&self, lease: Lease, outcome: &Outcome) -> Result<()> {
        let recorded = self.store.finish(lease, outcome).await?;
        if !matches!(recorded.directive, Directive::Abandon) {
            if let Ending::Failed(problem) = &outcome.ending {
                tracing::warn!(code = problem.code, detail = problem.detail, "job failed");
            }
            self.telemetry.epochs_trained(&outcome.last_report, recorded.n_new_epochs);
            self.job_ended(lease.job, outcome.ending.status());
            self.wake_study(recorded.study);
        }
        Ok(())
    }
}
