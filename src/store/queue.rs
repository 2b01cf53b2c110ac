//! Jobs as runs use them: claim, report, finish, and what becomes of them after a crash.
//!
//! Every job that was running in a crash is a suspect. Suspects are claimed first, and nothing else
//! is claimed until the one on trial has advanced, so the next crash shows whose fault it was.

use fitwell_engine::StoppedBy;
use sqlx::{Row, SqliteExecutor};
use uuid::Uuid;

use super::artifacts::{CHECKPOINT, MODEL, RECORD};
use super::{Durability, Store, Write, document};
use crate::domain::{
    Claim, Directive, Ending, Lease, Outcome, Problem, Report, Result, Status, now,
};

/// Reruns, each alone and with no progress, that a job may end in a crash before it fails. A crash
/// cannot be told from an outside `kill -9`, so this leaves room for bad luck.
const MAX_CRASHES: u32 = 4;

/// What a free worker can take on.
pub struct Vacancy {
    /// Jobs up to this `seq` are somebody else's to run.
    pub after_seq: i64,
    pub free_bytes: u64,
    /// A job that needs more than this can never run. It is claimed at once, to be failed.
    pub max_bytes: u64,
}

/// What a report or an outcome came to.
pub struct Recorded {
    pub directive: Directive,
    pub n_new_epochs: usize,
    /// The job is no longer a suspect, so others may be claimed again.
    pub cleared: bool,
    pub study: Option<Uuid>,
}

impl Recorded {
    const LAPSED: Self =
        Self { directive: Directive::Abandon, n_new_epochs: 0, cleared: false, study: None };
}

/// A running job whose lease is good.
struct Leased {
    seq: i64,
    epoch: u32,
    checkpoint_epoch: u32,
    is_suspect: bool,
    directive: Directive,
    study: Option<Uuid>,
}

impl Store {
    /// The job at the head of the queue, if it fits. Later ones wait, so a large job is not starved.
    pub async fn claim(&self, vacancy: Vacancy) -> Result<Option<Claim>> {
        let mut write = self.write(Durability::Unsynced).await?;
        let row = sqlx::query(
            "UPDATE jobs SET status = 'running', phase = 'preparing', attempt = attempt + 1,
                             started_at = coalesce(started_at, ?)
             WHERE seq = (SELECT seq FROM jobs INDEXED BY jobs_in_queue
                          WHERE status = 'queued' AND seq > ? ORDER BY suspect DESC, seq LIMIT 1)
               AND (memory_bytes <= ? OR memory_bytes > ?)
               AND NOT EXISTS (SELECT 1 FROM jobs WHERE status = 'running' AND suspect > 0)
             RETURNING id, attempt, spec, memory_bytes, epoch, checkpoint_epoch, cancel_requested,
                       study, hurdles",
        )
        .bind(now())
        .bind(vacancy.after_seq)
        .bind(vacancy.free_bytes as i64)
        .bind(vacancy.max_bytes as i64)
        .fetch_optional(write.sql())
        .await?;
        let study: Option<Uuid> = row.as_ref().map_or(Ok(None), |row| row.try_get("study"))?;
        if let Some(study) = study {
            let start = "UPDATE studies SET status = 'running', started_at = ?
                         WHERE id = ? AND status = 'queued'";
            sqlx::query(start).bind(now()).bind(study).execute(write.sql()).await?;
        }
        write.commit().await?;
        let Some(row) = row else { return Ok(None) };
        Ok(Some(Claim {
            lease: Lease { job: row.try_get("id")?, attempt: row.try_get("attempt")? },
            spec: document(&row, "spec")?,
            memory_bytes: row.try_get("memory_bytes")?,
            reported_epoch: row.try_get("epoch")?,
            checkpoint_epoch: row.try_get("checkpoint_epoch")?,
            cancel_requested: row.try_get("cancel_requested")?,
            study,
            hurdles: serde_json::from_str(row.try_get("hurdles")?)?,
        }))
    }

    pub async fn last_job_seq(&self) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM jobs");
        Ok(query.fetch_one(&self.readers).await?)
    }

    /// A checkpoint commits together with the metrics up to its epoch.
    pub async fn report(&self, lease: Lease, report: &Report) -> Result<Recorded> {
        if report.is_empty() {
            let Some(job) = leased(&self.readers, lease).await? else {
                return Ok(Recorded::LAPSED);
            };
            return Ok(Recorded { directive: job.directive, ..Recorded::LAPSED });
        }
        let (checkpoint, durability) = match &report.checkpoint {
            // The commit must outlast a power cut, because the previous checkpoint goes after it.
            Some(checkpoint) => (Some(self.stage(&checkpoint.bytes).await?), Durability::Synced),
            None => (None, Durability::Unsynced),
        };
        let mut write = self.write(durability).await?;
        let Some(job) = leased(write.sql(), lease).await? else { return Ok(Recorded::LAPSED) };
        let recorded = write.record(&job, report).await?;
        if let Some(checkpoint) = checkpoint {
            write.put_artifact(lease.job, CHECKPOINT, checkpoint).await?;
        }
        write.commit().await?;
        Ok(recorded)
    }

    /// One commit of the last metrics, the model, the result, the diagnosis and the status.
    pub async fn finish(&self, lease: Lease, outcome: &Outcome) -> Result<Recorded> {
        let error;
        let (model, documents) = match &outcome.ending {
            Ending::Succeeded { model, result, diagnosis, .. } => {
                (Some(self.stage(model).await?), [Some(result.get()), Some(diagnosis.get()), None])
            }
            Ending::Cancelled { model, result } => {
                (Some(self.stage(model).await?), [Some(result.get()), None, None])
            }
            Ending::Failed(problem) => {
                error = serde_json::to_string(problem)?;
                (None, [None, None, Some(error.as_str())])
            }
        };
        let record = match &outcome.ending {
            Ending::Succeeded { record: Some(record), .. } => Some(self.stage(record).await?),
            _ => None,
        };
        let mut write = self.write(Durability::Synced).await?;
        let Some(job) = leased(write.sql(), lease).await? else { return Ok(Recorded::LAPSED) };
        let recorded = write.record(&job, &outcome.last_report).await?;
        write.end_job(lease.job, outcome.ending.status(), documents).await?;
        for (name, staged) in [(MODEL, model), (RECORD, record)] {
            if let Some(staged) = staged {
                write.add_artifact(lease.job, name, staged).await?;
            }
        }
        write.commit().await?;
        Ok(recorded)
    }

    /// At a clean stop: running jobs go back to the queue, under no suspicion.
    pub async fn release_running(&self) -> Result<()> {
        let mut write = self.write(Durability::Synced).await?;
        write.requeue_running(false, false).await?;
        write.commit().await
    }

    /// At a start: whatever is still marked as running was cut off by a crash.
    pub(super) async fn recover(&self) -> Result<()> {
        let mut write = self.write(Durability::Synced).await?;
        let query =
            sqlx::query_as("SELECT id, suspect, crashes FROM jobs WHERE status = 'running'");
        let running: Vec<(Uuid, u32, u32)> = query.fetch_all(write.sql()).await?;
        match running[..] {
            [] => return Ok(()),
            [(id, 1.., crashes)] if crashes + 1 >= MAX_CRASHES => {
                tracing::error!(job = %id, "failing a job that keeps crashing the service");
                let detail = format!(
                    "the service died {MAX_CRASHES} times in a row while it ran only this job, which \
                     made no progress; the usual cause is too little memory, so try a smaller \
                     `model.hidden` or `optimizer.batch_size`"
                );
                let error = serde_json::to_string(&Problem::new(500, "crashed", detail))?;
                write.end_job(id, Status::Failed, [None, None, Some(&error)]).await?;
            }
            _ => {
                tracing::warn!(n_jobs = running.len(), "requeueing jobs that a crash cut off");
                write.requeue_running(true, matches!(running[..], [(_, 1.., _)])).await?;
            }
        }
        write.commit().await
    }
}

impl Write {
    async fn record(&mut self, job: &Leased, report: &Report) -> Result<Recorded> {
        let new = &report.epochs[report.epochs.partition_point(|item| item.epoch <= job.epoch)..];
        self.append_metrics(job.seq, new).await?;
        let checkpoint_epoch = report.checkpoint.as_ref().map(|checkpoint| checkpoint.epoch);
        let has_advanced = !new.is_empty() || checkpoint_epoch > Some(job.checkpoint_epoch);
        sqlx::query(
            "UPDATE jobs SET phase = coalesce(?1, phase), epoch = coalesce(?2, epoch),
                             checkpoint_epoch = coalesce(?3, checkpoint_epoch),
                             eta_s = coalesce(?4, eta_s),
                             suspect = iif(?5, 0, suspect), crashes = iif(?5, 0, crashes)
             WHERE seq = ?6",
        )
        .bind(report.phase.map(|phase| phase.as_str()))
        .bind(new.last().map(|item| item.epoch))
        .bind(checkpoint_epoch)
        .bind(report.eta_s)
        .bind(has_advanced)
        .bind(job.seq)
        .execute(self.sql())
        .await?;
        let cleared = job.is_suspect && has_advanced;
        Ok(Recorded {
            directive: job.directive,
            n_new_epochs: new.len(),
            cleared,
            study: job.study,
        })
    }

    /// The one way for a job to end.
    pub(super) async fn end_job(
        &mut self,
        id: Uuid,
        status: Status,
        [result, diagnosis, error]: [Option<&str>; 3],
    ) -> Result<()> {
        sqlx::query(
            "UPDATE jobs SET status = ?, phase = 'done', eta_s = 0, finished_at = ?,
                             result = ?, diagnosis = ?, error = ?
             WHERE id = ?",
        )
        .bind(status.as_str())
        .bind(now())
        .bind(result)
        .bind(diagnosis)
        .bind(error)
        .bind(id)
        .execute(self.sql())
        .await?;
        self.delete_artifacts(id, Some(CHECKPOINT)).await
    }

    async fn requeue_running(&mut self, as_suspects: bool, to_blame: bool) -> Result<()> {
        sqlx::query(
            "UPDATE jobs SET status = 'queued', phase = 'queued', eta_s = NULL,
                             suspect = suspect + ?, crashes = crashes + ?
             WHERE status = 'running'",
        )
        .bind(as_suspects)
        .bind(to_blame)
        .execute(self.sql())
        .await?;
        Ok(())
    }
}

async fn leased(sql: impl SqliteExecutor<'_>, lease: Lease) -> Result<Option<Leased>> {
    let row = sqlx::query_as(
        "SELECT seq, epoch, checkpoint_epoch, suspect > 0, cancel_requested, out_of_time, study
         FROM jobs WHERE id = ? AND attempt = ? AND status = 'running'",
    )
    .bind(lease.job)
    .bind(lease.attempt)
    .fetch_optional(sql)
    .await?;
    Ok(row.map(|(seq, epoch, checkpoint_epoch, is_suspect, cancel, out_of_time, study)| {
        let directive = match (cancel, out_of_time) {
            (true, _) => Directive::Stop(StoppedBy::Cancelled),
            (false, true) => Directive::Stop(StoppedBy::TimeLimit),
            (false, false) => Directive::Continue,
        };
        Leased { seq, epoch, checkpoint_epoch, is_suspect, directive, study }
    }))
}
