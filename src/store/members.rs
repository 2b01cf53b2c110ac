//! Studies as their driver uses them: read the jobs so far, add one, and end the study.

use fitwell_engine::Plan;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use uuid::Uuid;

use super::seal::{optional_parsed, parsed, sealed, sealed_json};
use super::studies::not_found;
use super::{Durability, NewJob, Store, variant};
use crate::domain::{Document, Member, MemberJob, Problem, Proposal, Result, Status, now};

/// The last word of a study.
pub struct Conclusion {
    pub result: Option<Document>,
    pub error: Option<Problem>,
    /// New diagnoses for those of its jobs that another one has outdone.
    pub diagnoses: Vec<(Uuid, Document)>,
}

impl Store {
    pub async fn unfinished_studies(&self) -> Result<Vec<Uuid>> {
        let query = "SELECT id FROM studies WHERE status IN ('queued', 'running') ORDER BY seq";
        Ok(sqlx::query_scalar(query).fetch_all(&self.readers).await?)
    }

    pub async fn study_setup(&self, id: Uuid) -> Result<Document> {
        let query = sqlx::query("SELECT setup FROM studies WHERE id = ?").bind(id);
        parsed(&query.fetch_optional(&self.readers).await?.ok_or_else(|| not_found(id))?, "setup")
    }

    /// All but those whose ordinals are `known`.
    pub async fn members(&self, study: Uuid, known: &[u32]) -> Result<Vec<Member>> {
        let rows = sqlx::query(
            "SELECT ordinal, proposal, id, coalesce(status, 'failed') AS status, spec, split_id,
                    result, diagnosis, coalesce(error, refusal) AS error
             FROM proposals LEFT JOIN jobs ON id = job
             WHERE proposals.study = ? AND ordinal NOT IN (SELECT value FROM json_each(?))",
        )
        .bind(study)
        .bind(serde_json::to_string(known)?)
        .fetch_all(&self.readers)
        .await?;
        rows.iter().map(member).collect()
    }

    /// Queues the job, or notes why it was refused. Does nothing once the study is cancelled or gone.
    pub async fn propose(
        &self,
        study: Uuid,
        ordinal: u32,
        proposal: &Proposal,
        planned: &Result<Plan>,
    ) -> Result<()> {
        // If this is lost to a power cut, it is proposed again.
        let mut write = self.write(Durability::Unsynced).await?;
        let wanted = sqlx::query("SELECT 1 FROM studies WHERE id = ? AND NOT cancel_requested");
        if wanted.bind(study).fetch_optional(write.sql()).await?.is_none() {
            return Ok(());
        }
        let (job, refusal) = match planned {
            Ok(plan) => {
                let (study, hurdles) = (Some(study), &proposal.hurdles[..]);
                let job = write.insert_job(NewJob { plan, idempotency: None, study, hurdles });
                (Some(job.await?.id), None)
            }
            Err(problem) => (None, Some(sealed_json(problem)?)),
        };
        sqlx::query(
            "INSERT INTO proposals (study, ordinal, job, refusal, proposal) VALUES (?, ?, ?, ?, ?)",
        )
        .bind(study)
        .bind(ordinal)
        .bind(job)
        .bind(refusal)
        .bind(sealed_json(proposal)?)
        .execute(write.sql())
        .await?;
        write.commit().await
    }

    /// Takes back the jobs that never began, and asks the others to end with their weights so far.
    /// Returns those taken back.
    pub async fn call_time(&self, study: Uuid) -> Result<Vec<Uuid>> {
        let mut write = self.write(Durability::Synced).await?;
        for statement in [
            "UPDATE jobs SET out_of_time = 1 WHERE study = ?1 AND finished_at ISNULL",
            "DELETE FROM proposals WHERE study = ?1
             AND job IN (SELECT id FROM jobs WHERE study = ?1 AND out_of_time AND attempt = 0)",
        ] {
            sqlx::query(statement).bind(study).execute(write.sql()).await?;
        }
        let delete =
            "DELETE FROM jobs WHERE study = ? AND out_of_time AND attempt = 0 RETURNING id";
        let withdrawn = sqlx::query_scalar(delete).bind(study).fetch_all(write.sql()).await?;
        write.commit().await?;
        Ok(withdrawn)
    }

    /// One commit of the new diagnoses, the result and the status.
    pub async fn conclude_study(&self, id: Uuid, conclusion: &Conclusion) -> Result<()> {
        let mut write = self.write(Durability::Synced).await?;
        for (job, diagnosis) in &conclusion.diagnoses {
            let update = sqlx::query("UPDATE jobs SET diagnosis = ? WHERE id = ?");
            update.bind(sealed(diagnosis.get())).bind(job).execute(write.sql()).await?;
        }
        let status = if conclusion.error.is_some() { Status::Failed } else { Status::Succeeded };
        sqlx::query(
            "UPDATE studies SET status = iif(cancel_requested, 'cancelled', ?), finished_at = ?,
                                result = ?, error = iif(cancel_requested, NULL, ?)
             WHERE id = ? AND finished_at ISNULL",
        )
        .bind(status.as_str())
        .bind(now())
        .bind(conclusion.result.as_ref().map(|result| sealed(result.get())))
        .bind(conclusion.error.as_ref().map(sealed_json).transpose()?)
        .bind(id)
        .execute(write.sql())
        .await?;
        write.commit().await
    }
}

fn member(row: &SqliteRow) -> Result<Member> {
    let job = |id| {
        Ok::<_, Problem>(MemberJob {
            id,
            spec: parsed(row, "spec")?,
            split_id: row.try_get("split_id")?,
        })
    };
    Ok(Member {
        ordinal: row.try_get("ordinal")?,
        proposal: parsed(row, "proposal")?,
        job: row.try_get::<Option<Uuid>, _>("id")?.map(job).transpose()?,
        status: variant(row, "status")?,
        result: optional_parsed(row, "result")?,
        diagnosis: optional_parsed(row, "diagnosis")?,
        error: optional_parsed(row, "error")?,
        curve: Vec::new(),
    })
}
