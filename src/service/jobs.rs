//! Submitting, following, cancelling and deleting jobs.

use std::sync::Arc;
use std::time::Duration;

use fitwell_dataset::Warning;
use fitwell_engine::{Plan, Request, Spec};
use futures_util::Stream;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::core::Core;
use super::datasets::Datasets;
use super::models::{Models, lacking};
use super::signals::CANCEL_WAIT;
use crate::domain::{
    Cursor, Document, Idempotency, Job, JobFilter, Kind, Page, Problem, Result, Status,
};
use crate::store::NewJob;

const EVENTS_PER_READ: usize = 1000;

/// What a job would be, had it been submitted.
#[derive(Serialize, ToSchema)]
pub struct Resolved {
    spec: Spec,
    split_id: String,
    warnings: Vec<Warning>,
}

pub enum Event {
    Epoch { epoch: u32, metrics: Document },
    End(Box<Job>),
}

#[derive(Clone)]
pub struct Jobs {
    pub(super) core: Arc<Core>,
    pub(super) datasets: Datasets,
    pub(super) models: Arc<Models>,
}

impl Jobs {
    pub async fn submit(&self, body: Value, idempotency: Option<Idempotency>) -> Result<Job> {
        // Before the checks: a repeat gets its job even if the dataset has gone since.
        if let Some(earlier) = self.core.store.job_made_under(idempotency.as_ref()).await? {
            return Ok(earlier);
        }
        let submit = async {
            let new = NewJob {
                plan: &self.plan(body).await?,
                idempotency: idempotency.as_ref(),
                study: None,
                hurdles: &[],
            };
            self.core.store.insert_job(new, self.core.settings.max_queued_jobs).await
        };
        let job = submit.await.map_err(invalid_job)?;
        self.core.signals.job_queued();
        Ok(job)
    }

    pub async fn dry_run(&self, body: Value) -> Result<Resolved> {
        let Plan { spec, split_id, warnings, .. } = self.plan(body).await.map_err(invalid_job)?;
        Ok(Resolved { spec, split_id, warnings })
    }

    /// Makes every check that can be made before training.
    pub(super) async fn plan(&self, body: Value) -> Result<Plan> {
        let request = Request::parse(body)?;
        let sources = self.datasets.sources(&request.datasets()).await?;
        let bytes = sources.splitting_bytes();
        let plan = self
            .core
            .compute(bytes, move |_| Ok(fitwell_engine::plan(&request, &sources)?))
            .await?;
        self.core.budget.check_job(&plan.memory)?;
        Ok(plan)
    }

    /// The job as soon as it has ended, or as it is after `wait`.
    pub async fn get(&self, id: Uuid, wait: Duration) -> Result<Job> {
        self.core.signals.wait_for(id, wait, || self.core.store.job(id), |job| job.status).await
    }

    pub async fn list(
        &self,
        filter: &JobFilter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page<Job, Cursor>> {
        self.core.store.jobs(filter, after, limit).await
    }

    pub async fn metrics(&self, id: Uuid, after: u32, limit: usize) -> Result<Page<Document, u32>> {
        let page = self.core.store.metrics(id, after, limit).await?;
        if page.items.is_empty() {
            self.core.store.job(id).await?;
        }
        Ok(page)
    }

    /// Each epoch after `after`, then the ended job. It breaks off if the job is deleted or the
    /// service stops.
    pub async fn events(
        &self,
        id: Uuid,
        after: u32,
    ) -> Result<impl Stream<Item = Result<Event>> + use<>> {
        self.core.store.job(id).await?;
        let jobs = self.clone();
        let read = move |after| jobs.clone().job_events(id, after);
        let number = |event: &Event| match event {
            Event::Epoch { epoch, .. } => Some(*epoch),
            Event::End(_) => None,
        };
        Ok(self.core.signals.follow(id, after, read, number))
    }

    async fn job_events(self, id: Uuid, after: u32) -> Result<Vec<Event>> {
        let job = self.core.store.job(id).await?;
        if job.progress.epoch > after {
            let items = self.core.store.metrics(id, after, EVENTS_PER_READ).await?.items;
            let event = |(epoch, metrics)| Event::Epoch { epoch, metrics };
            return Ok((after + 1..).zip(items).map(event).collect());
        }
        Ok(job.status.has_ended().then(|| Event::End(Box::new(job))).into_iter().collect())
    }

    pub async fn diagnosis(&self, id: Uuid) -> Result<Document> {
        let (status, diagnosis) = self.core.store.diagnosis(id).await?;
        diagnosis.ok_or_else(|| lacking("diagnosis", status))
    }

    pub async fn cancel(&self, id: Uuid) -> Result<Job> {
        match self.core.store.cancel_job(id).await? {
            (status @ (Status::Succeeded | Status::Failed), _) => {
                let detail = format!("the job has already {}", status.as_str());
                return Err(Problem::new(Kind::Conflict, "job_finished", detail));
            }
            (Status::Queued | Status::Running, Status::Cancelled) => {
                self.core.signals.job_ended(id, Status::Cancelled)
            }
            _ => self.core.signals.job_cancelled.notify_one(),
        }
        let job = self.get(id, CANCEL_WAIT).await?;
        self.core.signals.wake_study(job.study);
        Ok(job)
    }

    /// A run that is under way finds its lease gone at its next report.
    pub async fn delete(&self, id: Uuid) -> Result<()> {
        self.core.store.delete_job(id).await?;
        self.job_deleted(id);
        Ok(())
    }

    pub(super) fn job_deleted(&self, id: Uuid) {
        self.models.forget(id);
        self.core.signals.watchers.notify(id);
        self.core.signals.queue_changed.notify_one();
    }
}

fn invalid_job(problem: Problem) -> Problem {
    problem.titled("Invalid job")
}
