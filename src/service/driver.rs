//! Moves a study along. Whenever one of its jobs starts or ends, its task reads the database, asks
//! `study` what follows, and writes that back. It holds no worker, and knows nothing that the
//! database does not, so after any kind of stop a new task carries on.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use fitwell_engine::Record;
use futures_util::FutureExt;
use tracing::Instrument;
use uuid::Uuid;

use super::studies::Studies;
use crate::domain::{Document, Kind, Member, Problem, Proposal, Result, Status, document};
use crate::run::persist;
use crate::store::Conclusion;
use crate::study::Setup;

impl Studies {
    pub(super) fn start_driver(&self, id: Uuid) {
        let studies = self.clone();
        let drive = async move {
            let driven = AssertUnwindSafe(persist(|| studies.drive(id))).catch_unwind().await;
            match driven.unwrap_or_else(|_| Err(Problem::internal("a study panicked"))) {
                // It was deleted.
                Ok(()) | Err(Problem { kind: Kind::NotFound, .. }) => {}
                Err(problem) => {
                    let conclusion =
                        Conclusion { result: None, error: Some(problem), diagnoses: Vec::new() };
                    persist(|| studies.core.store.conclude_study(id, &conclusion)).await.ok();
                }
            }
            studies.core.signals.watchers.notify(id);
        };
        let drive = drive.instrument(tracing::info_span!(parent: None, "study", study = %id));
        tokio::spawn(self.core.signals.stopping.clone().run_until_cancelled_owned(drive));
    }

    async fn drive(&self, id: Uuid) -> Result<()> {
        let mut watch = self.core.signals.watchers.watch(id);
        let setup: Setup = serde_json::from_str(self.core.store.study_setup(id).await?.get())?;
        let (mut members, mut has_called_time) = (Vec::new(), false);
        loop {
            let study = self.core.store.study(id).await?;
            let left_s = setup.time_limit_s().zip(study.elapsed_s()).map(|(all, used)| all - used);
            if !has_called_time && left_s.is_some_and(|left_s| left_s <= 0.0) {
                self.core
                    .store
                    .call_time(id)
                    .await?
                    .into_iter()
                    .for_each(|job| self.jobs.job_deleted(job));
                has_called_time = true;
            }
            self.refresh(id, &setup, &mut members).await?;
            let may_go_on = !study.cancel_requested && !has_called_time;
            if let Some(proposal) = may_go_on.then(|| setup.next(&members)).flatten() {
                self.propose(id, members.len() as u32, proposal).await?;
            } else if members.iter().all(|member| member.status.has_ended()) {
                return self.conclude(id, setup, members).await;
            } else if let Some(left_s) = left_s.filter(|_| !has_called_time) {
                tokio::time::timeout(Duration::from_secs_f64(left_s), watch.changed()).await.ok();
            } else {
                watch.changed().await;
            }
        }
    }

    /// A job that has ended never changes, so it is read only once.
    async fn refresh(&self, id: Uuid, setup: &Setup, members: &mut Vec<Member>) -> Result<()> {
        members.retain(|member| member.status.has_ended());
        let known: Vec<u32> = members.iter().map(|member| member.ordinal).collect();
        for mut member in self.core.store.members(id, &known).await? {
            if setup.needs_curves() && member.status == Status::Succeeded {
                member.curve = self.record(&member).await?.held_out_curve();
            }
            members.push(member);
        }
        members.sort_by_key(|member| member.ordinal);
        Ok(())
    }

    async fn propose(&self, id: Uuid, ordinal: u32, proposal: Proposal) -> Result<()> {
        let planned = match self.jobs.plan(proposal.body.clone()).await {
            Err(problem) if problem.kind != Kind::Invalid => return Err(problem),
            planned => planned.map_err(|problem| problem.titled("Invalid job")),
        };
        self.core.store.propose(id, ordinal, &proposal, &planned).await?;
        self.core.signals.job_queued();
        Ok(())
    }

    async fn conclude(&self, id: Uuid, setup: Setup, mut members: Vec<Member>) -> Result<()> {
        let diagnoses = self.judge_again(&setup, &mut members).await?;
        let error = failure(&members);
        let result = self.study_result(setup, members);
        let conclusion = Conclusion { result: Some(result.await?), error, diagnoses };
        self.core.store.conclude_study(id, &conclusion).await?;
        tracing::info!("study ended");
        Ok(())
    }

    /// What the study's jobs so far come to.
    pub(super) async fn study_result(
        &self,
        setup: Setup,
        members: Vec<Member>,
    ) -> Result<Document> {
        let (studies, runtime) = (self.clone(), tokio::runtime::Handle::current());
        self.core
            .compute(setup.result_bytes(&members), move |_| {
                document(
                    &setup.result(&members, &|member| runtime.block_on(studies.record(member)))?,
                )
            })
            .await
    }

    /// Of a job that succeeded. It is missing only if the study has just been deleted.
    pub(super) async fn record(&self, member: &Member) -> Result<Record> {
        let job = member.job_id().unwrap_or_default();
        let bytes =
            self.core.store.record(job).await?.ok_or_else(|| Problem::not_found("job", job))?;
        Ok(Record::from_bytes(&bytes)?)
    }
}

/// A study fails only if none of its jobs succeeded, and then for the first one's reason.
fn failure(members: &[Member]) -> Option<Problem> {
    if members.iter().any(|member| member.status == Status::Succeeded) {
        return None;
    }
    let cause = members.iter().find_map(|member| member.error.clone());
    let cause = cause
        .unwrap_or_else(|| Problem::new(Kind::Invalid, "jobs_cancelled", "each was cancelled"));
    let detail = format!("no job of the study succeeded: {}", cause.detail);
    Some(Problem { detail, ..cause }.titled("Study failed"))
}
