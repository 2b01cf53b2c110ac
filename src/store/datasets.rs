//! The rows that describe datasets.

use std::path::PathBuf;

use fitwell_dataset::ColumnProfile;
use fitwell_engine::DatasetIds;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteExecutor};
use uuid::Uuid;

use super::files::NewFile;
use super::seal::{parsed, sealed};
use super::{Durability, Store, Write, same_request};
use crate::domain::{
    Cursor, Dataset, Document, IMAGES, Idempotency, Kind, Page, Problem, Result, now,
};

pub struct NewDataset {
    pub name: Option<String>,
    pub kind: &'static str,
    pub file: NewFile,
    pub rows: u64,
    pub format: Document,
    pub warnings: Document,
    pub columns: Document,
}

impl Store {
    pub async fn insert_dataset(
        &self,
        new: NewDataset,
        idempotency: Option<&Idempotency>,
    ) -> Result<Dataset> {
        let mut write = self.write(Durability::Synced).await?;
        if let Some(earlier) = made_under(write.sql(), idempotency).await? {
            return Ok(earlier);
        }
        let row = sqlx::query(
            "INSERT INTO datasets (id, name, kind, file, n_rows, idempotency_key, fingerprint,
                                   created_at, format, warnings, columns)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *",
        )
        .bind(Uuid::now_v7())
        .bind(new.name)
        .bind(new.kind)
        .bind(new.file.name())
        .bind(new.rows as i64)
        .bind(idempotency.map(|idempotency| &idempotency.key))
        .bind(idempotency.map(|idempotency| &idempotency.fingerprint))
        .bind(now())
        .bind(sealed(new.format.get()))
        .bind(sealed(new.warnings.get()))
        .bind(sealed(new.columns.get()))
        .fetch_one(write.sql())
        .await?;
        write.added.push(new.file);
        write.commit().await?;
        dataset(&row)
    }

    pub async fn dataset_made_under(&self, key: Option<&Idempotency>) -> Result<Option<Dataset>> {
        made_under(&self.readers, key).await
    }

    pub async fn dataset(&self, id: Uuid) -> Result<Dataset> {
        let query = sqlx::query("SELECT * FROM datasets WHERE id = ?").bind(id);
        let row = query.fetch_optional(&self.readers).await?;
        dataset(&row.ok_or_else(|| Problem::not_found("dataset", id))?)
    }

    pub async fn dataset_path(&self, id: Uuid) -> Result<Option<PathBuf>> {
        let query = sqlx::query_scalar("SELECT file FROM datasets WHERE id = ?").bind(id);
        let file: Option<String> = query.fetch_optional(&self.readers).await?;
        Ok(file.map(|file| self.files.path(&file)))
    }

    pub async fn datasets(
        &self,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Page<Dataset, Cursor>> {
        let rows = sqlx::query("SELECT * FROM datasets WHERE seq < ? ORDER BY seq DESC LIMIT ?")
            .bind(after.map_or(i64::MAX, |after| after.seq))
            .bind(limit as i64 + 1)
            .fetch_all(&self.readers)
            .await?;
        let item =
            |row: &SqliteRow| Ok((Cursor { seq: row.try_get("seq")?, score: None }, dataset(row)?));
        Ok(Page::of(rows.iter().map(item).collect::<Result<_>>()?, limit))
    }

    pub async fn delete_dataset(&self, id: Uuid) -> Result<()> {
        self.deleting(|mut write| async move {
            let user: Option<(String, Uuid)> = sqlx::query_as(
                "SELECT 'study', id FROM studies WHERE status IN ('queued', 'running')
                 AND ?1 IN (dataset, validation_dataset, test_dataset)
                 UNION ALL SELECT 'job', id FROM jobs WHERE status IN ('queued', 'running')
                 AND ?1 IN (+dataset, validation_dataset, test_dataset) LIMIT 1",
            )
            .bind(id)
            .fetch_optional(write.sql())
            .await?;
            if let Some((kind, user)) = user {
                let detail =
                    format!("{kind} {user} still needs this dataset; wait for it or cancel it");
                return Err(Problem::new(Kind::Conflict, "dataset_in_use", detail));
            }
            let delete = sqlx::query_scalar("DELETE FROM datasets WHERE id = ? RETURNING file");
            let file = delete.bind(id).fetch_optional(write.sql()).await?;
            write.removed.push(file.ok_or_else(|| Problem::not_found("dataset", id))?);
            write.delete_artifacts(id, None).await?;
            write.commit().await
        })
        .await
    }
}

impl Write {
    /// One may have been deleted since a job was checked against it.
    pub(super) async fn check_datasets(&mut self, datasets: &DatasetIds) -> Result<()> {
        for id in [Some(datasets.main), datasets.validation, datasets.test].into_iter().flatten() {
            if !self.has_dataset(id).await? {
                return Err(Problem::unknown_dataset(datasets, id));
            }
        }
        Ok(())
    }

    pub(super) async fn has_dataset(&mut self, id: Uuid) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM datasets WHERE id = ?").bind(id);
        Ok(query.fetch_optional(self.sql()).await?.is_some())
    }
}

async fn made_under(
    sql: impl SqliteExecutor<'_>,
    idempotency: Option<&Idempotency>,
) -> Result<Option<Dataset>> {
    let Some(idempotency) = idempotency else { return Ok(None) };
    let query = sqlx::query("SELECT * FROM datasets WHERE idempotency_key = ?");
    let row = query.bind(&idempotency.key).fetch_optional(sql).await?;
    same_request(row, idempotency)?.as_ref().map(dataset).transpose()
}

fn dataset(row: &SqliteRow) -> Result<Dataset> {
    let (kind, columns): (String, Document) = (row.try_get("kind")?, parsed(row, "columns")?);
    let profiles: Vec<ColumnProfile> =
        if kind == IMAGES { serde_json::from_str(columns.get())? } else { Vec::new() };
    Ok(Dataset {
        shape: profiles.iter().find_map(|profile| profile.shape),
        classes: profiles.into_iter().find_map(|profile| profile.classes),
        id: row.try_get("id")?,
        name: row.try_get("name")?,
        kind,
        rows: row.try_get("n_rows")?,
        warnings: parsed(row, "warnings")?,
        columns,
        format: parsed(row, "format")?,
        created_at: row.try_get("created_at")?,
    })
}
