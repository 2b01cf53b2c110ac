//! Studies as clients use them: submit, read, list, cancel and delete. Their driver uses `members`.

use fitwell_engine::Plan;
use serde_json::json;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteExecutor};
use uuid::Uuid;

use super::seal::{optional_parsed, parsed, sealed, sealed_json};
use super::{Durability, Store, Write, same_request, variant};
use crate::domain::{
    Cursor, Document, Idempotency, Kind, Page, Phase, Problem, Result, Status, Study, StudyFilter,
    StudyProgress, now,
};

/// Each keeps a task and up to two queued jobs.
const MAX_UNFINISHED: u64 = 1000;

/// All that [`study`] reads. A proposal that has no job was refused or deleted, and so has ended.
macro_rules! select_studies {
    ($rest:literal) => {
        concat!(
            "SELECT seq, id, kind, status, cancel_requested, n_jobs, time_limit_s, fingerprint,
                    created_at, started_at, finished_at, spec, warnings, result, error,
                    (SELECT count(*) FROM proposals WHERE study = studies.id) AS n_proposed,
                    (SELECT count(*) FROM jobs INDEXED BY jobs_by_study
                     WHERE study = studies.id AND status IN ('queued', 'running')) AS n_open
             FROM studies ",
            $rest
        )
    };
}

pub struct NewStudy<'a> {
    /// Of the study's job.
    pub plan: &'a Plan,
    pub spec: Document,
    pub setup: Document,
    pub n_jobs: Option<u32>,
    pub time_limit_s: Option<f64>,
    pub idempotency: Option<&'a Idempotency>,
}

impl Store {
    /// Also returns whether it is new, rather than what an earlier request under its key made.
    pub async fn insert_study(&self, new: NewStudy<'_>, max_queued: u64) -> Result<(Study, bool)> {
        let mut write = self.write(Durability::Synced).await?;
        if let Some(earlier) = made_under(write.sql(), new.idempotency).await? {
            return Ok((earlier, false));
        }
        write.check_queue(max_queued).await?;
        let count = "SELECT count(*) FROM studies WHERE status IN ('queued', 'running')";
        if sqlx::query_scalar::<_, u64>(count).fetch_one(write.sql()).await? >= MAX_UNFINISHED {
            let detail = format!("{MAX_UNFINISHED} studies are unfinished; try again later");
            return Err(Problem::new(Kind::TooMany, "queue_full", detail));
        }
        let (id, datasets) = (Uuid::now_v7(), new.plan.spec.datasets());
        write.check_datasets(&datasets).await?;
        sqlx::query(
            "INSERT INTO studies (id, kind, n_jobs, time_limit_s, dataset, validation_dataset,
                                  test_dataset, idempotency_key, fingerprint, created_at, spec,
                                  warnings, setup)
             VALUES (?1, ?10 ->> 'kind', ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
        )
        .bind(id)
        .bind(new.n_jobs)
        .bind(new.time_limit_s)
        .bind(datasets.main)
        .bind(datasets.validation)
        .bind(datasets.test)
        .bind(new.idempotency.map(|idempotency| &idempotency.key))
        .bind(new.idempotency.map(|idempotency| &idempotency.fingerprint))
        .bind(now())
        .bind(sealed(new.spec.get()))
        .bind(sealed_json(&new.plan.warnings)?)
        .bind(sealed(new.setup.get()))
        .execute(write.sql())
        .await?;
        let study = read(write.sql(), id).await?;
        write.commit().await?;
        Ok((study, true))
    }

    pub async fn study_made_under(&self, key: Option<&Idempotency>) -> Result<Option<Study>> {
        made_under(&self.readers, key).await
    }

    pub async fn study(&self, id: Uuid) -> Result<Study> {
        read(&self.readers, id).await
    }

    pub async fn studies(
        &self,
        filter: &StudyFilter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page<Study, Cursor>> {
        let rows = sqlx::query(select_studies!(
            "WHERE seq < ? AND status = coalesce(?, status) AND kind = coalesce(?, kind)
               AND dataset = coalesce(?, dataset) ORDER BY seq DESC LIMIT ?"
        ))
        .bind(after.map_or(i64::MAX, |after| after.seq))
        .bind(filter.status.map(Status::as_str))
        .bind(json!(filter.kind).as_str().map(str::to_owned))
        .bind(filter.dataset)
        .bind(limit as i64 + 1)
        .fetch_all(&self.readers)
        .await?;
        let item =
            |row: &SqliteRow| Ok((Cursor { seq: row.try_get("seq")?, score: None }, study(row)?));
        Ok(Page::of(rows.iter().map(item).collect::<Result<_>>()?, limit))
    }

    /// Cancels its jobs, and leaves it to its driver to end it once they have. Returns the status
    /// that the study had, and each of these jobs with its status now.
    pub async fn cancel_study(&self, id: Uuid) -> Result<(Status, Vec<(Uuid, Status)>)> {
        let mut write = self.write(Durability::Synced).await?;
        let status = read(write.sql(), id).await?.status;
        sqlx::query("UPDATE studies SET cancel_requested = 1 WHERE id = ? AND finished_at ISNULL")
            .bind(id)
            .execute(write.sql())
            .await?;
        let open = sqlx::query_scalar("SELECT id FROM jobs WHERE study = ? AND finished_at ISNULL");
        let mut jobs = Vec::new();
        for job in open.bind(id).fetch_all(write.sql()).await? {
            jobs.push((job, write.cancel_job(job).await?.1));
        }
        write.commit().await?;
        Ok((status, jobs))
    }

    /// Returns its jobs, which go with it.
    pub async fn delete_study(&self, id: Uuid) -> Result<Vec<Uuid>> {
        self.deleting(|mut write| async move {
            let delete = sqlx::query("DELETE FROM studies WHERE id = ? RETURNING 1").bind(id);
            delete.fetch_optional(write.sql()).await?.ok_or_else(|| not_found(id))?;
            let jobs = write.delete_jobs_of(id).await?;
            write.commit().await?;
            Ok(jobs)
        })
        .await
    }
}

impl Write {
    async fn delete_jobs_of(&mut self, study: Uuid) -> Result<Vec<Uuid>> {
        let delete = sqlx::query_scalar("DELETE FROM jobs WHERE study = ? RETURNING id");
        let jobs: Vec<Uuid> = delete.bind(study).fetch_all(self.sql()).await?;
        for &job in &jobs {
            self.delete_artifacts(job, None).await?;
        }
        Ok(jobs)
    }
}

async fn read(sql: impl SqliteExecutor<'_>, id: Uuid) -> Result<Study> {
    let row = sqlx::query(select_studies!("WHERE id = ?")).bind(id).fetch_optional(sql).await?;
    study(&row.ok_or_else(|| not_found(id))?)
}

async fn made_under(
    sql: impl SqliteExecutor<'_>,
    idempotency: Option<&Idempotency>,
) -> Result<Option<Study>> {
    let Some(idempotency) = idempotency else { return Ok(None) };
    let query = sqlx::query(select_studies!("WHERE idempotency_key = ?")).bind(&idempotency.key);
    same_request(query.fetch_optional(sql).await?, idempotency)?.as_ref().map(study).transpose()
}

pub(super) fn not_found(id: Uuid) -> Problem {
    Problem::not_found("study", id)
}

fn study(row: &SqliteRow) -> Result<Study> {
    let status: Status = variant(row, "status")?;
    let n_proposed: u32 = row.try_get("n_proposed")?;
    let jobs_ended = n_proposed.saturating_sub(row.try_get("n_open")?);
    let planned = row.try_get::<Option<u32>, _>("n_jobs")?.map(|n_jobs| n_jobs.max(n_proposed));
    let (phase, jobs, eta_s) = match status {
        Status::Queued => (Phase::Queued, planned, None),
        Status::Running => (Phase::Training, planned, None),
        _ => (Phase::Done, Some(n_proposed), Some(0.0)),
    };
    let mut study = Study {
        id: row.try_get("id")?,
        kind: variant(row, "kind")?,
        status,
        spec: parsed(row, "spec")?,
        warnings: parsed(row, "warnings")?,
        progress: StudyProgress { phase, jobs_ended, jobs, eta_s },
        result: optional_parsed(row, "result")?,
        error: optional_parsed(row, "error")?,
        created_at: row.try_get("created_at")?,
        started_at: row.try_get("started_at")?,
        finished_at: row.try_get("finished_at")?,
        cancel_requested: row.try_get("cancel_requested")?,
    };
    if let (Status::Running, Some(elapsed_s)) = (status, study.elapsed_s()) {
        let by_pace = (planned.filter(|_| jobs_ended > 0))
            .map(|jobs| elapsed_s * f64::from(jobs - jobs_ended) / f64::from(jobs_ended));
        let limit_s: Option<f64> = row.try_get("time_limit_s")?;
        let by_clock = limit_s.map(|limit_s| (limit_s - elapsed_s).max(0.0));
        study.progress.eta_s = by_pace.into_iter().chain(by_clock).reduce(f64::min);
    }
    Ok(study)
}
