//! The queue as remote workers use it: they claim a job by its id, and may be lost while they hold it.
//!
//! A job whose worker was lost is a suspect. A worker with a suspect takes nothing else, and one that
//! has just begun a job takes no suspect, so the next loss shows whose fault it was.

use std::path::PathBuf;

use sqlx::Row;
use uuid::Uuid;

use super::queue::{Cause, Suspicion, leased};
use super::seal::parsed;
use super::{Durability, Store, variant};
use crate::domain::{Claim, Document, Lease, Problem, Result, RunningJob, Standing, Status};

/// What a run may send depends on its job.
pub struct LeasedJob {
    pub spec: Document,
    pub memory_bytes: u64,
    pub study: Option<Uuid>,
}

impl Store {
    pub async fn standing(&self, job: Uuid) -> Result<Standing> {
        let query = "SELECT status, worker, attempt, memory_bytes FROM jobs WHERE id = ?";
        let Some(row) = sqlx::query(query).bind(job).fetch_optional(&self.readers).await? else {
            return Ok(Standing::Gone);
        };
        Ok(match (variant(&row, "status")?, row.try_get("worker")?) {
            (Status::Queued, _) => Standing::Queued { memory_bytes: row.try_get("memory_bytes")? },
            (Status::Running, worker @ Some(_)) => {
                Standing::Remote(Lease { job, attempt: row.try_get("attempt")?, worker })
            }
            _ => Standing::Gone,
        })
    }

    /// `None` unless the job is queued, and may start beside what the worker is running.
    pub async fn claim_by_id(&self, job: Uuid, worker: Uuid) -> Result<Option<Claim>> {
        let mut write = self.write(Durability::Unsynced).await?;
        let seq = sqlx::query_scalar(
            "SELECT seq FROM jobs AS wanted WHERE id = ? AND status = 'queued' AND NOT EXISTS (
                 SELECT 1 FROM jobs INDEXED BY jobs_by_worker WHERE status = 'running' AND worker = ?
                 AND (suspect > 0 OR epoch = 0 AND wanted.suspect > 0))",
        );
        let seq = seq.bind(job).bind(worker).fetch_optional(write.sql()).await?;
        let Some(seq) = seq else { return Ok(None) };
        let claim = write.begin_run(seq, Some(worker)).await?;
        write.commit().await?;
        Ok(Some(claim))
    }

    /// `None` if the lease has lapsed.
    pub async fn leased_job(&self, lease: Lease) -> Result<Option<LeasedJob>> {
        let row = sqlx::query(
            "SELECT spec, memory_bytes, study FROM jobs
             WHERE id = ? AND attempt = ? AND worker IS ? AND status = 'running'",
        );
        let row = row.bind(lease.job).bind(lease.attempt).bind(lease.worker);
        let Some(row) = row.fetch_optional(&self.readers).await? else { return Ok(None) };
        Ok(Some(LeasedJob {
            spec: parsed(&row, "spec")?,
            memory_bytes: row.try_get("memory_bytes")?,
            study: row.try_get("study")?,
        }))
    }

    /// Requeues or fails a job whose worker fell silent. Returns its status now, and its study,
    /// unless the lease had already lapsed.
    pub async fn lose(&self, lease: Lease) -> Result<Option<(Status, Option<Uuid>)>> {
        let mut write = self.write(Durability::Synced).await?;
        let Some(job) = leased(write.sql(), lease).await? else { return Ok(None) };
        let status = if job.is_suspect {
            write.blame(lease.job, Cause::WorkerLost).await?
        } else {
            write.requeue(lease.job, Suspicion::Suspected).await?;
            Status::Queued
        };
        write.commit().await?;
        Ok(Some((status, job.study)))
    }

    /// Puts these jobs back in the queue, under no suspicion.
    pub async fn release(&self, leases: &[Lease]) -> Result<()> {
        let mut write = self.write(Durability::Synced).await?;
        for &lease in leases {
            if leased(write.sql(), lease).await?.is_some() {
                write.requeue(lease.job, Suspicion::None).await?;
            }
        }
        write.commit().await
    }

    /// Of every pool, the oldest first.
    pub async fn running(&self) -> Result<Vec<(Lease, RunningJob)>> {
        let rows = sqlx::query_as(
            "SELECT id, attempt, worker, name, epoch, epochs FROM jobs
             WHERE status = 'running' ORDER BY seq",
        );
        let run = |(job, attempt, worker, name, epoch, epochs)| {
            (Lease { job, attempt, worker }, RunningJob { job_id: job, name, epoch, epochs })
        };
        Ok(rows.fetch_all(&self.readers).await?.into_iter().map(run).collect())
    }

    pub async fn remote_leases(&self) -> Result<Vec<Lease>> {
        let leases = self.running().await?.into_iter().map(|(lease, _)| lease);
        Ok(leases.filter(|lease| lease.worker.is_some()).collect())
    }

    /// The `seq` and id of queued jobs, in order.
    pub async fn queued_after(&self, seq: i64, limit: u32) -> Result<Vec<(i64, Uuid)>> {
        let query = sqlx::query_as(
            "SELECT seq, id FROM jobs WHERE status = 'queued' AND seq > ? ORDER BY seq LIMIT ?",
        );
        Ok(query.bind(seq).bind(limit).fetch_all(&self.readers).await?)
    }

    /// A dataset's file, and its hash if that is known yet.
    pub async fn table_file(&self, dataset: Uuid) -> Result<(PathBuf, Option<String>)> {
        let query = sqlx::query_as("SELECT file, file_hash FROM datasets WHERE id = ?");
        let row = query.bind(dataset).fetch_optional(&self.readers).await?;
        let (file, hash): (String, _) =
            row.ok_or_else(|| Problem::not_found("dataset", dataset))?;
        Ok((self.files.path(&file), hash))
    }

    /// Those of `hashes` that no dataset's file is known to have.
    pub async fn unknown_tables(&self, hashes: &[String]) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT value FROM json_each(?)
             WHERE NOT EXISTS (SELECT 1 FROM datasets WHERE file_hash = value)",
        );
        Ok(query.bind(serde_json::to_string(hashes)?).fetch_all(&self.readers).await?)
    }

    pub async fn keep_table_hash(&self, dataset: Uuid, hash: &str) -> Result<()> {
        let mut write = self.write(Durability::Unsynced).await?;
        let update = sqlx::query("UPDATE datasets SET file_hash = ? WHERE id = ?");
        update.bind(hash).bind(dataset).execute(write.sql()).await?;
        write.commit().await
    }
}
