//! Models, checkpoints, records and probes: bytes that belong to a job or to a dataset.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use bytes::Bytes;
use sqlx::SqliteConnection;
use tokio::io::AsyncRead;
use uuid::Uuid;

use super::files::NewFile;
use super::{Durability, Store, Write};
use crate::domain::Result;

pub(super) const MODEL: &str = "model";
pub(super) const CHECKPOINT: &str = "checkpoint";
pub(super) const RECORD: &str = "record";

/// Up to this size, writing the bytes through SQLite costs less than a file's two syncs.
const MAX_INLINE_BYTES: usize = 512 << 10;

/// Bytes that are ready for a row to name.
pub(super) enum Staged {
    Inline(Bytes),
    File(NewFile),
}

/// Bytes that can be sent on without holding them all in memory.
pub struct Download {
    pub n_bytes: u64,
    pub content: Box<dyn AsyncRead + Send + Unpin>,
}

impl Download {
    pub async fn of_file(path: &Path) -> io::Result<Self> {
        let file = tokio::fs::File::open(path).await?;
        Ok(Self { n_bytes: file.metadata().await?.len(), content: Box::new(file) })
    }
}

impl Store {
    pub async fn model(&self, job: Uuid) -> Result<Option<Vec<u8>>> {
        self.artifact(job, MODEL).await
    }

    pub async fn checkpoint(&self, job: Uuid) -> Result<Option<Vec<u8>>> {
        self.artifact(job, CHECKPOINT).await
    }

    /// Empty if there is none.
    pub async fn open_checkpoint(&self, job: Uuid) -> Result<Download> {
        let (file, bytes) = self.locate(job, CHECKPOINT).await?;
        if let Some(file) = file {
            return Ok(Download::of_file(&self.files.path(&file)).await?);
        }
        let bytes = bytes.unwrap_or_default();
        Ok(Download { n_bytes: bytes.len() as u64, content: Box::new(io::Cursor::new(bytes)) })
    }

    pub async fn record(&self, job: Uuid) -> Result<Option<Vec<u8>>> {
        self.artifact(job, RECORD).await
    }

    pub async fn probe(&self, dataset: Uuid, key: &str) -> Result<Option<Vec<u8>>> {
        self.artifact(dataset, &probe_name(key)).await
    }

    /// A probe lives as long as its dataset.
    pub async fn put_probe(&self, dataset: Uuid, key: &str, bytes: &Bytes) -> Result<()> {
        let staged = self.stage(bytes).await?;
        let mut write = self.write(Durability::Unsynced).await?;
        if write.has_dataset(dataset).await? {
            write.put_artifact(dataset, &probe_name(key), staged).await?;
        }
        write.commit().await
    }

    /// Call it before the transaction begins, so that a large write holds up nobody.
    pub(super) async fn stage(&self, bytes: &Bytes) -> Result<Staged> {
        let bytes = bytes.clone();
        if bytes.len() <= MAX_INLINE_BYTES {
            return Ok(Staged::Inline(bytes));
        }
        let write = move |file: &mut dyn io::Write| Ok(file.write_all(&bytes)?);
        self.files.blocking(|files| files.create("bin", write)).await.map(Staged::File)
    }

    /// The name of its file, or else its bytes. Neither if there is no such artifact.
    async fn locate(&self, owner: Uuid, name: &str) -> Result<(Option<String>, Option<Vec<u8>>)> {
        let row = sqlx::query_as("SELECT file, bytes FROM artifacts WHERE owner = ? AND name = ?")
            .bind(owner)
            .bind(name)
            .fetch_optional(&self.readers)
            .await?;
        Ok(row.unwrap_or_default())
    }

    async fn artifact(&self, owner: Uuid, name: &str) -> Result<Option<Vec<u8>>> {
        let (file, bytes) = self.locate(owner, name).await?;
        let Some(file) = file else { return Ok(bytes) };
        match tokio::fs::read(self.files.path(&file)).await {
            // Its owner was deleted since the row was read.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => Ok(Some(read?)),
        }
    }
}

impl Write {
    pub(super) async fn put_artifact(
        &mut self,
        owner: Uuid,
        name: &str,
        staged: Staged,
    ) -> Result<()> {
        self.delete_artifacts(owner, Some(name)).await?;
        self.add_artifact(owner, name, staged).await
    }

    pub(super) async fn add_artifact(
        &mut self,
        owner: Uuid,
        name: &str,
        staged: Staged,
    ) -> Result<()> {
        let (file, bytes) = match &staged {
            Staged::Inline(bytes) => (None, Some(&bytes[..])),
            Staged::File(file) => (Some(file.name()), None),
        };
        sqlx::query("INSERT INTO artifacts (owner, name, file, bytes) VALUES (?, ?, ?, ?)")
            .bind(owner)
            .bind(name)
            .bind(file)
            .bind(bytes)
            .execute(self.sql())
            .await?;
        if let Staged::File(file) = staged {
            self.added.push(file);
        }
        Ok(())
    }

    /// With no name, all of the owner's.
    pub(super) async fn delete_artifacts(&mut self, owner: Uuid, name: Option<&str>) -> Result<()> {
        let files: Vec<Option<String>> = sqlx::query_scalar(
            "DELETE FROM artifacts WHERE owner = ? AND name = coalesce(?, name) RETURNING file",
        )
        .bind(owner)
        .bind(name)
        .fetch_all(self.sql())
        .await?;
        self.removed.extend(files.into_iter().flatten());
        Ok(())
    }
}

pub(super) async fn named_files(sql: &mut SqliteConnection) -> sqlx::Result<HashSet<String>> {
    let query = "SELECT file FROM datasets UNION ALL SELECT file FROM artifacts WHERE file NOTNULL";
    Ok(sqlx::query_scalar(query).fetch_all(sql).await?.into_iter().collect())
}

fn probe_name(key: &str) -> String {
    format!("probe {key}")
}
