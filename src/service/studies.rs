//! Submitting, following, cancelling and deleting studies. `driver` moves them along.

use std::sync::Arc;
use std::time::Duration;

use fitwell_engine::Request;
use futures_util::Stream;
use serde_json::Value;
use uuid::Uuid;

use super::core::Core;
use super::jobs::Jobs;
use super::signals::CANCEL_WAIT;
use crate::domain::{
    Cursor, Idempotency, Job, Kind, Page, Problem, Result, Status, Study, StudyFilter, document,
};
use crate::store::NewStudy;
use crate::study::{Setup, StudySpec, in_job};

pub enum StudyEvent {
    /// The job that was the `n_ended`th of the study to end.
    Job {
        n_ended: u32,
        job: Box<Job>,
    },
    End(Box<Study>),
}

#[derive(Clone)]
pub struct Studies {
    pub(super) core: Arc<Core>,
    pub(super) jobs: Jobs,
}

impl Studies {
    pub async fn submit(&self, body: Value, idempotency: Option<Idempotency>) -> Result<Study> {
        if let Some(earlier) = self.core.store.study_made_under(idempotency.as_ref()).await? {
            return Ok(earlier);
        }
        let submit = async {
            let spec = StudySpec::parse(body)?;
            let request = Request::parse(spec.job.clone()).map_err(|error| in_job(error.into()))?;
            let sources = self.jobs.datasets.sources(&request.datasets()).await.map_err(in_job)?;
            let budget = self.core.budget.clone();
            let (setup, plan) = self
                .core
                .compute(sources.splitting_bytes(), move |_| {
                    Setup::new(spec, &|body| {
                        let plan = fitwell_engine::plan(&Request::parse(body)?, &sources)?;
                        budget.check_job(&plan.memory).map(|()| plan)
                    })
                })
                .await?;
            let new = NewStudy {
                plan: &plan,
                spec: document(&setup.spec())?,
                setup: document(&setup)?,
                n_jobs: setup.n_jobs(),
                time_limit_s: setup.time_limit_s(),
                idempotency: idempotency.as_ref(),
            };
            self.core.store.insert_study(new, self.core.settings.max_queued_jobs).await
        };
        let (study, is_new) = submit.await.map_err(|problem| problem.titled("Invalid study"))?;
        if is_new {
            self.start_driver(study.id);
        }
        Ok(study)
    }

    /// The study as soon as it has ended, or as it is after `wait`.
    pub async fn get(&self, id: Uuid, wait: Duration) -> Result<Study> {
        self.core
            .signals
            .wait_for(id, wait, || self.core.store.study(id), |study| study.status)
            .await
    }

    pub async fn list(
        &self,
        filter: &StudyFilter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page<Study, Cursor>> {
        self.core.store.studies(filter, after, limit).await
    }

    /// Each job that ends after the first `after`, then the ended study. It breaks off if the study
    /// is deleted or the service stops.
    pub async fn events(
        &self,
        id: Uuid,
        after: u32,
    ) -> Result<impl Stream<Item = Result<StudyEvent>> + use<>> {
        self.core.store.study(id).await?;
        let studies = self.clone();
        let read = move |after| studies.clone().ended_jobs(id, after);
        let number = |event: &StudyEvent| match event {
            StudyEvent::Job { n_ended, .. } => Some(*n_ended),
            StudyEvent::End(_) => None,
        };
        Ok(self.core.signals.follow(id, after, read, number))
    }

    async fn ended_jobs(self, id: Uuid, after: u32) -> Result<Vec<StudyEvent>> {
        // Read first: once it has ended, so have all its jobs.
        let study = self.core.store.study(id).await?;
        let jobs = self.core.store.ended_jobs_of(id, after).await?;
        if jobs.is_empty() && study.status.has_ended() {
            return Ok(vec![StudyEvent::End(Box::new(study))]);
        }
        let event = |(n_ended, job)| StudyEvent::Job { n_ended, job: Box::new(job) };
        Ok((after.saturating_add(1)..=u32::MAX).zip(jobs).map(event).collect())
    }

    pub async fn cancel(&self, id: Uuid) -> Result<Study> {
        let (status, jobs) = self.core.store.cancel_study(id).await?;
        if matches!(status, Status::Succeeded | Status::Failed) {
            let detail = format!("the study has already {}", status.as_str());
            return Err(Problem::new(Kind::Conflict, "study_finished", detail));
        }
        for (job, status) in jobs.into_iter().filter(|(_, status)| status.has_ended()) {
            self.core.signals.job_ended(job, status);
        }
        self.core.signals.job_cancelled.notify_one();
        self.core.signals.watchers.notify(id);
        self.get(id, CANCEL_WAIT).await
    }

    pub async fn delete(&self, id: Uuid) -> Result<()> {
        self.core
            .store
            .delete_study(id)
            .await?
            .into_iter()
            .for_each(|job| self.jobs.job_deleted(job));
        self.core.signals.watchers.notify(id);
        Ok(())
    }
}
