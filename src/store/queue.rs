//! Jobs as runs use them: claim, report, finish, and what becomes of them after a crash.
//!
//! Every job that the local pool was running in a crash is a suspect. Suspects are claimed first, and nothing else
//! is claimed until the one on trial has advanced, so the next crash shows whose fault it was.

use fitwell_engine::StoppedBy;
use sqlx::{Row, SqliteExecutor};
use uuid::Uuid;

use super::artifacts::{CHECKPOINT, KEPT, MODEL, RECORD};
use super::files::CACHE;
use super::seal::{parsed, sealed};
use super::{Durability, Store, Write};
use crate::domain::wire::invalid_report;
use crate::domain::{
    Claim, Directive, Ending, Kind, Lease, Outcome, Problem, Report, Result, Status, now,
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
    /// The job is no longer a suspect, or is queued again, so a claim may now succeed.
    pub cleared: bool,
    pub study: Option<Uuid>,
}

impl Recorded {
    const LAPSED: Self =
        Self { directive: Directive::Abandon, n_new_epochs: 0, cleared: false, study: None };
}

/// A running job whose lease is good.
pub(super) struct Leased {
    seq: i64,
    epoch: u32,
    epochs: u32,
    checkpoint_epoch: u32,
    pub is_suspect: bool,
    directive: Directive,
    pub study: Option<Uuid>,
}

/// What is held against a job that goes back to the queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Suspicion {
    None,
    Suspected,
    /// It was a suspect already, and nothing else can have been the cause.
    Blamed,
}

pub(super) enum Cause {
    ServiceDied,
    WorkerLost,
}

impl Store {
    /// The job at the head of the queue, if it fits. Later ones wait, so a large job is not starved.
    pub async fn claim(&self, vacancy: Vacancy) -> Result<Option<Claim>> {
        let mut write = self.write(Durability::Unsynced).await?;
        let seq = sqlx::query_scalar(
            "SELECT seq FROM jobs
             WHERE seq = (SELECT seq FROM jobs INDEXED BY jobs_in_queue
                          WHERE status = 'queued' AND seq > ? ORDER BY suspect DESC, seq LIMIT 1)
               AND (memory_bytes <= ? OR memory_bytes > ?)
               AND NOT EXISTS (SELECT 1 FROM jobs INDEXED BY jobs_by_worker
                               WHERE status = 'running' AND worker ISNULL AND suspect > 0)",
        )
        .bind(vacancy.after_seq)
        .bind(vacancy.free_bytes as i64)
        .bind(vacancy.max_bytes as i64)
        .fetch_optional(write.sql())
        .await?;
        let claim = match seq {
            Some(seq) => Some(write.begin_run(seq, None).await?),
            None => None,
        };
        write.commit().await?;
        Ok(claim)
    }

    /// A job that was cancelled between two runs, wherever it is in the queue.
    pub async fn claim_cancelled(&self) -> Result<Option<Claim>> {
        let mut write = self.write(Durability::Unsynced).await?;
        let query = "SELECT seq FROM jobs INDEXED BY jobs_cancelled_in_queue
                     WHERE status = 'queued' AND cancel_requested LIMIT 1";
        let Some(seq) = sqlx::query_scalar(query).fetch_optional(write.sql()).await? else {
            return Ok(None);
        };
        let claim = write.begin_run(seq, None).await?;
        write.commit().await?;
        Ok(Some(claim))
    }

    /// Ends a cancelled job whose weights cannot be had.
    pub async fn give_up(&self, lease: Lease) -> Result<()> {
        let mut write = self.write(Durability::Synced).await?;
        if leased(write.sql(), lease).await?.is_some() {
            write.end_job(lease.job, Status::Cancelled, [None; 3]).await?;
        }
        write.commit().await
    }

    /// Whether the run may train this probe: no other running job of its study is doing so.
    pub async fn take_probe_turn(&self, lease: Lease, key: &str) -> Result<bool> {
        let mut write = self.write(Durability::Unsynced).await?;
        let update = sqlx::query(
            "UPDATE jobs AS own SET probing = ?1 WHERE id = ?2 AND attempt = ?3 AND NOT EXISTS (
                 SELECT 1 FROM jobs WHERE study = own.study AND status = 'running'
                 AND probing = ?1 AND id <> ?2)",
        );
        let updated = update.bind(key).bind(lease.job).bind(lease.attempt).execute(write.sql());
        let has_turn = updated.await?.rows_affected() > 0;
        write.commit().await?;
        Ok(has_turn)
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
            Some(checkpoint) => {
                (Some(self.stage(&checkpoint.bytes, CACHE).await?), Durability::Synced)
            }
            None => (None, Durability::Unsynced),
        };
        let mut write = self.write(durability).await?;
        let Some(job) = leased(write.sql(), lease).await? else { return Ok(Recorded::LAPSED) };
        if job.has_gap_before(report) {
            return write.start_again(lease).await;
        }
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
            Ending::Succeeded { model, result, diagnosis, .. } => (
                Some(self.stage(model, KEPT).await?),
                [Some(result.get()), Some(diagnosis.get()), None],
            ),
            Ending::Cancelled { model, result } => {
                (Some(self.stage(model, KEPT).await?), [Some(result.get()), None, None])
            }
            Ending::Failed(problem) => {
                error = serde_json::to_string(problem)?;
                (None, [None, None, Some(error.as_str())])
            }
        };
        let record = match &outcome.ending {
            Ending::Succeeded { record: Some(record), .. } => Some(self.stage(record, KEPT).await?),
            _ => None,
        };
        let mut write = self.write(Durability::Synced).await?;
        let Some(job) = leased(write.sql(), lease).await? else { return Ok(Recorded::LAPSED) };
        let recorded = match (job.has_gap_before(&outcome.last_report), &outcome.ending) {
            (false, _) => write.record(&job, &outcome.last_report).await?,
            // The report that went missing may be the very cause, and would be again.
            (true, Ending::Failed(_)) => write.record(&job, &Report::default()).await?,
            (true, _) => return write.start_again(lease).await,
        };
        write.end_job(lease.job, outcome.ending.status(), documents).await?;
        for (name, staged) in [(MODEL, model), (RECORD, record)] {
            if let Some(staged) = staged {
                write.add_artifact(lease.job, name, staged).await?;
            }
        }
        write.commit().await?;
        Ok(recorded)
    }

    /// At a clean stop: the local pool's jobs go back to the queue, under no suspicion.
    pub async fn release_running(&self) -> Result<()> {
        let mut write = self.write(Durability::Synced).await?;
        for (job, _) in write.running_locally().await? {
            write.requeue(job, Suspicion::None).await?;
        }
        write.commit().await
    }

    /// At a start: whatever the local pool is still marked as running was cut off by a crash.
    pub(super) async fn recover(&self) -> Result<()> {
        let mut write = self.write(Durability::Synced).await?;
        let running = write.running_locally().await?;
        if running.is_empty() {
            return Ok(());
        }
        tracing::warn!(n_jobs = running.len(), "recovering jobs that a crash cut off");
        if let [(job, true)] = running[..] {
            write.blame(job, Cause::ServiceDied).await?;
        } else {
            for (job, _) in running {
                write.requeue(job, Suspicion::Suspected).await?;
            }
        }
        write.commit().await
    }
}

impl Leased {
    /// Metrics are committed without a sync, so a remote run can outlive some in a power cut.
    fn has_gap_before(&self, report: &Report) -> bool {
        let first = report.epochs.first().map(|first| first.number.saturating_sub(1));
        first.or(report.checkpoint.as_ref().map(|checkpoint| checkpoint.epoch)) > Some(self.epoch)
    }
}

impl Write {
    pub(super) async fn begin_run(&mut self, seq: i64, worker: Option<Uuid>) -> Result<Claim> {
        let row = sqlx::query(
            "UPDATE jobs SET status = 'running', phase = 'preparing', attempt = attempt + 1,
                             worker = ?, probing = NULL, started_at = coalesce(started_at, ?)
             WHERE seq = ?
             RETURNING id, attempt, spec, memory_bytes, epoch, checkpoint_epoch, cancel_requested,
                       study, hurdles",
        );
        let row = row.bind(worker).bind(now()).bind(seq).fetch_one(self.sql()).await?;
        let study: Option<Uuid> = row.try_get("study")?;
        if let Some(study) = study {
            let start = "UPDATE studies SET status = 'running', started_at = ?
                         WHERE id = ? AND status = 'queued'";
            sqlx::query(start).bind(now()).bind(study).execute(self.sql()).await?;
        }
        // A run fails a job that has no settings, where an error here would hold up the whole queue.
        let settings = parsed(&row, "spec").and_then(|spec| Ok((spec, parsed(&row, "hurdles")?)));
        let (spec, hurdles) = settings.unwrap_or_default();
        Ok(Claim {
            lease: Lease { job: row.try_get("id")?, attempt: row.try_get("attempt")?, worker },
            spec,
            memory_bytes: row.try_get("memory_bytes")?,
            reported_epoch: row.try_get("epoch")?,
            checkpoint_epoch: row.try_get("checkpoint_epoch")?,
            cancel_requested: row.try_get("cancel_requested")?,
            study,
            hurdles,
        })
    }

    async fn record(&mut self, job: &Leased, report: &Report) -> Result<Recorded> {
        let new = &report.epochs[report.epochs.partition_point(|item| item.number <= job.epoch)..];
        let epoch = new.last().map_or(job.epoch, |last| last.number);
        let checkpoint_epoch = report.checkpoint.as_ref().map(|checkpoint| checkpoint.epoch);
        if epoch > job.epochs || checkpoint_epoch > Some(epoch) {
            return Err(invalid_report("it is of an epoch that the job cannot have reached"));
        }
        self.append_metrics(job.seq, new).await?;
        let has_advanced = !new.is_empty() || checkpoint_epoch > Some(job.checkpoint_epoch);
        sqlx::query(
            "UPDATE jobs SET phase = coalesce(?1, phase), epoch = ?2,
                             checkpoint_epoch = coalesce(?3, checkpoint_epoch),
                             eta_s = coalesce(?4, eta_s),
                             suspect = iif(?5, 0, suspect), crashes = iif(?5, 0, crashes)
             WHERE seq = ?6",
        )
        .bind(report.phase.map(|phase| phase.as_str()))
        .bind(epoch)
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
        .bind(result.map(sealed))
        .bind(diagnosis.map(sealed))
        .bind(error.map(sealed))
        .bind(id)
        .execute(self.sql())
        .await?;
        self.delete_artifacts(id, Some(CHECKPOINT)).await
    }

    /// Each job, and whether it is a suspect.
    async fn running_locally(&mut self) -> Result<Vec<(Uuid, bool)>> {
        let query = "SELECT id, suspect > 0 FROM jobs WHERE status = 'running' AND worker ISNULL";
        Ok(sqlx::query_as(query).fetch_all(self.sql()).await?)
    }

    /// Ends the lease, so that the job's next run reports the missing epochs.
    async fn start_again(mut self, lease: Lease) -> Result<Recorded> {
        tracing::warn!(job = %lease.job, "requeueing a job whose last metrics were lost");
        self.requeue(lease.job, Suspicion::None).await?;
        self.commit().await?;
        Ok(Recorded { cleared: true, ..Recorded::LAPSED })
    }

    /// Counts a crash against a suspect, and fails it if that was one too many. Returns its status.
    pub(super) async fn blame(&mut self, job: Uuid, cause: Cause) -> Result<Status> {
        if self.requeue(job, Suspicion::Blamed).await? < MAX_CRASHES {
            return Ok(Status::Queued);
        }
        tracing::error!(%job, "failing a job that keeps ending in a crash");
        let story = match cause {
            Cause::ServiceDied => {
                format!("the service died {MAX_CRASHES} times in a row while it ran only this job")
            }
            Cause::WorkerLost => {
                format!("a worker was lost {MAX_CRASHES} times in a row while it reran this job")
            }
        };
        let detail = format!(
            "{story}, which made no progress; the usual cause is too little memory, so try a \
             smaller `model.hidden` or `optimizer.batch_size`"
        );
        let error = serde_json::to_string(&Problem::new(Kind::Internal, "crashed", detail))?;
        self.end_job(job, Status::Failed, [None, None, Some(&error)]).await?;
        Ok(Status::Failed)
    }

    /// Returns the crashes that the job has been blamed for.
    pub(super) async fn requeue(&mut self, job: Uuid, suspicion: Suspicion) -> Result<u32> {
        let update = sqlx::query_scalar(
            "UPDATE jobs SET status = 'queued', phase = 'queued', eta_s = NULL,
                             suspect = suspect + ?, crashes = crashes + ?
             WHERE id = ? RETURNING crashes",
        );
        let update = update.bind(suspicion != Suspicion::None).bind(suspicion == Suspicion::Blamed);
        Ok(update.bind(job).fetch_one(self.sql()).await?)
    }
}

pub(super) async fn leased(sql: impl SqliteExecutor<'_>, lease: Lease) -> Result<Option<Leased>> {
    let row = sqlx::query_as(
        "SELECT seq, epoch, epochs, checkpoint_epoch, suspect > 0, cancel_requested, out_of_time, study
         FROM jobs WHERE id = ? AND attempt = ? AND worker IS ? AND status = 'running'",
    );
    let row =
        row.bind(lease.job).bind(lease.attempt).bind(lease.worker).fetch_optional(sql).await?;
    Ok(row.map(|(seq, epoch, epochs, checkpoint_epoch, is_suspect, cancel, out_of_time, study)| {
        let directive = match (cancel, out_of_time) {
            (true, _) => Directive::Stop(StoppedBy::Cancelled),
            (false, true) => Directive::Stop(StoppedBy::TimeLimit),
            (false, false) => Directive::Continue,
        };
        Leased { seq, epoch, epochs, checkpoint_epoch, is_suspect, directive, study }
    }))
}
