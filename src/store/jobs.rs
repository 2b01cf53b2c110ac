//! Jobs as clients use them: submit, read, list, cancel and delete. Runs use `queue`.

use fitwell_engine::Plan;
use sqlx::sqlite::SqliteRow;
use sqlx::{QueryBuilder, Row, Sqlite, SqliteExecutor};
use uuid::Uuid;

use super::seal::{optional_parsed, parsed, sealed_json};
use super::{Durability, Store, Write, same_request, variant};
use crate::domain::{
    Cursor, Document, Hurdle, Idempotency, Job, JobFilter, Kind, Page, Phase, Problem, Progress,
    Result, Sort, Status, now,
};

/// All that [`job`] reads. Of the diagnosis, which is large, that is only the verdict.
macro_rules! job_columns {
    () => {
        "seq, id, status, phase, epoch, epochs, eta_s, memory_bytes, split_id, test_id, fingerprint,
         study, created_at, started_at, finished_at, spec, warnings, result, error,
         diagnosis ->> 'verdict' AS verdict"
    };
}

pub struct NewJob<'a> {
    pub plan: &'a Plan,
    pub idempotency: Option<&'a Idempotency>,
    pub study: Option<Uuid>,
    pub hurdles: &'a [Hurdle],
}

impl Store {
    pub async fn insert_job(&self, new: NewJob<'_>, max_queued: u64) -> Result<Job> {
        let mut write = self.write(Durability::Synced).await?;
        if let Some(earlier) = made_under(write.sql(), new.idempotency).await? {
            return Ok(earlier);
        }
        write.check_queue(max_queued).await?;
        let job = write.insert_job(new).await?;
        write.commit().await?;
        Ok(job)
    }

    pub async fn job_made_under(&self, key: Option<&Idempotency>) -> Result<Option<Job>> {
        made_under(&self.readers, key).await
    }

    pub async fn job(&self, id: Uuid) -> Result<Job> {
        let query = sqlx::query(concat!("SELECT ", job_columns!(), " FROM jobs WHERE id = ?"));
        let read = async { job(&found(query.bind(id).fetch_optional(&self.readers).await?, id)?) };
        self.recent_jobs.get_or_read(&self.commits, id, read).await
    }

    pub async fn diagnosis(&self, id: Uuid) -> Result<(Status, Option<Document>)> {
        let query = sqlx::query("SELECT status, diagnosis FROM jobs WHERE id = ?").bind(id);
        let row = found(query.fetch_optional(&self.readers).await?, id)?;
        Ok((variant(&row, "status")?, optional_parsed(&row, "diagnosis")?))
    }

    pub async fn jobs(
        &self,
        filter: &JobFilter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page<Job, Cursor>> {
        let rows = listing(filter, after, limit + 1)?.build().fetch_all(&self.readers).await?;
        let item = |row: &SqliteRow| {
            Ok((Cursor { seq: row.try_get("seq")?, score: row.try_get("score")? }, job(row)?))
        };
        Ok(Page::of(rows.iter().map(item).collect::<Result<_>>()?, limit))
    }

    /// A study's jobs in the order in which they ended, after the first `skip`.
    pub async fn ended_jobs_of(&self, study: Uuid, skip: u32) -> Result<Vec<Job>> {
        let query = sqlx::query(concat!(
            "SELECT ",
            job_columns!(),
            " FROM jobs WHERE seq IN (SELECT seq FROM jobs WHERE study = ? AND finished_at NOTNULL
                                      ORDER BY finished_at, seq LIMIT 100 OFFSET ?)
              ORDER BY finished_at, seq"
        ));
        query.bind(study).bind(skip).fetch_all(&self.readers).await?.iter().map(job).collect()
    }

    pub async fn job_counts(&self) -> Result<Vec<(Status, i64)>> {
        let rows = sqlx::query("SELECT * FROM job_counts").fetch_all(&self.readers).await?;
        rows.iter().map(|row| Ok((variant(row, "status")?, row.try_get("n_jobs")?))).collect()
    }

    /// Ends a job that has trained nothing, and asks any other to stop with its weights so far.
    /// Returns the status that the job had before, and has now.
    pub async fn cancel_job(&self, id: Uuid) -> Result<(Status, Status)> {
        let mut write = self.write(Durability::Synced).await?;
        let statuses = write.cancel_job(id).await?;
        write.commit().await?;
        Ok(statuses)
    }

    pub async fn delete_job(&self, id: Uuid) -> Result<()> {
        self.deleting(|mut write| async move {
            let query = sqlx::query_scalar(
                "SELECT study FROM jobs JOIN studies ON studies.id = study
                 WHERE jobs.id = ? AND studies.finished_at ISNULL",
            );
            if let Some::<Uuid>(study) = query.bind(id).fetch_optional(write.sql()).await? {
                let detail =
                    format!("study {study} still needs this job; wait for it or cancel it");
                return Err(Problem::new(Kind::Conflict, "job_in_use", detail));
            }
            let delete = sqlx::query("DELETE FROM jobs WHERE id = ? RETURNING 1").bind(id);
            found(delete.fetch_optional(write.sql()).await?, id)?;
            write.delete_artifacts(id, None).await?;
            write.commit().await
        })
        .await
    }

    /// Counts one more scoring of these rows, and returns the total.
    pub async fn count_look(&self, test_id: &str) -> Result<u64> {
        let mut write = self.write(Durability::Synced).await?;
        let n_looks = sqlx::query_scalar(
            "INSERT INTO looks VALUES (?, 1)
             ON CONFLICT DO UPDATE SET n_looks = n_looks + 1 RETURNING n_looks",
        )
        .bind(test_id)
        .fetch_one(write.sql())
        .await?;
        write.commit().await?;
        Ok(n_looks)
    }
}

impl Write {
    pub(super) async fn check_queue(&mut self, max_queued: u64) -> Result<()> {
        let count = sqlx::query_scalar("SELECT n_jobs FROM job_counts WHERE status = 'queued'");
        let n_queued: u64 = count.fetch_one(self.sql()).await?;
        if n_queued >= max_queued {
            let detail = format!("the queue is at its limit of {max_queued} jobs; try again later");
            return Err(Problem::new(Kind::TooMany, "queue_full", detail));
        }
        Ok(())
    }

    pub(super) async fn cancel_job(&mut self, id: Uuid) -> Result<(Status, Status)> {
        let query = sqlx::query("SELECT status, phase, epoch FROM jobs WHERE id = ?").bind(id);
        let row = found(query.fetch_optional(self.sql()).await?, id)?;
        let before: Status = variant(&row, "status")?;
        let is_waiting = matches!(variant(&row, "phase")?, Phase::Queued | Phase::Preparing);
        let after = if is_waiting && row.try_get::<u32, _>("epoch")? == 0 {
            self.end_job(id, Status::Cancelled, [None; 3]).await?;
            Status::Cancelled
        } else {
            let request =
                "UPDATE jobs SET cancel_requested = 1 WHERE id = ? AND finished_at ISNULL";
            sqlx::query(request).bind(id).execute(self.sql()).await?;
            before
        };
        Ok((before, after))
    }

    pub(super) async fn insert_job(&mut self, new: NewJob<'_>) -> Result<Job> {
        let NewJob { plan, idempotency, study, hurdles } = new;
        let datasets = plan.spec.datasets();
        self.check_datasets(&datasets).await?;
        let row = sqlx::query(concat!(
            "INSERT INTO jobs (id, memory_bytes, epochs, dataset, validation_dataset, test_dataset,
                               name, split_id, test_id, idempotency_key, fingerprint, created_at,
                               spec, warnings, study, hurdles)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING ",
            job_columns!()
        ))
        .bind(Uuid::now_v7())
        .bind(i64::try_from(plan.memory.total()).unwrap_or(i64::MAX))
        .bind(plan.spec.optimizer.epochs)
        .bind(datasets.main)
        .bind(datasets.validation)
        .bind(datasets.test)
        .bind(&plan.spec.name)
        .bind(&plan.split_id)
        .bind(&plan.test_id)
        .bind(idempotency.map(|idempotency| &idempotency.key))
        .bind(idempotency.map(|idempotency| &idempotency.fingerprint))
        .bind(now())
        .bind(sealed_json(&plan.spec)?)
        .bind(sealed_json(&plan.warnings)?)
        .bind(study)
        .bind(sealed_json(&hurdles)?)
        .fetch_one(self.sql())
        .await?;
        if !plan.spec.tags.is_empty() {
            sqlx::query("INSERT INTO job_tags SELECT DISTINCT value, ? FROM json_each(?)")
                .bind(row.try_get::<i64, _>("seq")?)
                .bind(serde_json::to_string(&plan.spec.tags)?)
                .execute(self.sql())
                .await?;
        }
        job(&row)
    }
}

/// Every order ends in `seq`, so a page begins exactly after its cursor, by an index where one fits.
fn listing(
    filter: &JobFilter,
    after: Option<Cursor>,
    limit: usize,
) -> Result<QueryBuilder<Sqlite>> {
    let score = match filter.sort {
        Sort::Score { side, metric, descending } => {
            // For `validation.loss` this must stay the very expression of the index `jobs_by_loss`.
            let sign = if descending { "-" } else { "" };
            Some(format!("coalesce({sign}1.0 * json_extract(result, '$.{side}.{metric}'), 9e999)"))
        }
        Sort::Newest | Sort::Oldest => None,
    };
    let mut sql = QueryBuilder::new(concat!("SELECT ", job_columns!()));
    sql.push(format_args!(", {} AS score FROM ", score.as_deref().unwrap_or("NULL")));
    // Naming the tag's own column lets SQLite read the order from the tags' key.
    let seq = if filter.tag.is_some() { "job" } else { "seq" };
    match &filter.tag {
        Some(tag) => sql.push("job_tags JOIN jobs ON seq = job WHERE tag = ").push_bind(tag),
        None => sql.push("jobs WHERE TRUE"),
    };
    // SQLite cannot know that most jobs have succeeded and that few have any other status. A unary
    // plus keeps it from using a column's index.
    let has_better_index = score.is_some()
        || filter.dataset.is_some()
        || filter.study.is_some()
        || filter.name.is_some()
        || filter.tag.is_some();
    let (status_hint, dataset_hint) = match filter.status {
        Some(Status::Succeeded) if has_better_index => ("+", ""),
        Some(_) => ("", "+"),
        None => ("", ""),
    };
    if let Some(status) = filter.status {
        sql.push(format_args!(" AND {status_hint}status = ")).push_bind(status.as_str());
    }
    if let Some(dataset) = filter.dataset {
        sql.push(format_args!(" AND {dataset_hint}dataset = ")).push_bind(dataset);
    }
    if let Some(study) = filter.study {
        sql.push(" AND study = ").push_bind(study);
    }
    if let Some(name) = &filter.name {
        sql.push(" AND name = ").push_bind(name);
    }

    let (beyond, direction) =
        if filter.sort == Sort::Newest { ("<", "DESC") } else { (">", "ASC") };
    match (after, &score) {
        (None, _) => {}
        (Some(Cursor { seq: last, score: None }), None) => {
            sql.push(format_args!(" AND {seq} {beyond} ")).push_bind(last);
        }
        (Some(Cursor { seq: last, score: Some(last_score) }), Some(score)) => {
            sql.push(format_args!(" AND {score} >= ")).push_bind(last_score);
            sql.push(format_args!(" AND ({score} > ")).push_bind(last_score);
            sql.push(" OR seq > ").push_bind(last).push(")");
        }
        _ => return Err(Problem::invalid_parameter("after", "it comes from another `sort`")),
    }
    let first = if score.is_some() { "score, " } else { "" };
    sql.push(format_args!(" ORDER BY {first}{seq} {direction} LIMIT ")).push_bind(limit as i64);
    Ok(sql)
}

async fn made_under(
    sql: impl SqliteExecutor<'_>,
    idempotency: Option<&Idempotency>,
) -> Result<Option<Job>> {
    let Some(idempotency) = idempotency else { return Ok(None) };
    let query = concat!("SELECT ", job_columns!(), " FROM jobs WHERE idempotency_key = ?");
    let row = sqlx::query(query).bind(&idempotency.key).fetch_optional(sql).await?;
    same_request(row, idempotency)?.as_ref().map(job).transpose()
}

pub(super) fn found(row: Option<SqliteRow>, id: Uuid) -> Result<SqliteRow> {
    row.ok_or_else(|| Problem::not_found("job", id))
}

fn job(row: &SqliteRow) -> Result<Job> {
    Ok(Job {
        id: row.try_get("id")?,
        status: variant(row, "status")?,
        study: row.try_get("study")?,
        spec: parsed(row, "spec")?,
        split_id: row.try_get("split_id")?,
        warnings: parsed(row, "warnings")?,
        progress: Progress {
            phase: variant(row, "phase")?,
            epoch: row.try_get("epoch")?,
            epochs: row.try_get("epochs")?,
            eta_s: row.try_get("eta_s")?,
        },
        result: optional_parsed(row, "result")?,
        verdict: row.try_get("verdict")?,
        error: optional_parsed(row, "error")?,
        created_at: row.try_get("created_at")?,
        started_at: row.try_get("started_at")?,
        finished_at: row.try_get("finished_at")?,
        test_id: row.try_get("test_id")?,
        memory_bytes: row.try_get("memory_bytes")?,
    })
}
