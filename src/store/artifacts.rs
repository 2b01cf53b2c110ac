//! Models, checkpoints, records and probes: bytes that belong to a job or to a dataset.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek};

use bytes::Bytes;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection, SqlitePool};
use uuid::Uuid;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::files::{CACHE, NewFile};
use super::{Directory, Durability, Files, Store, Write};
use crate::domain::{Problem, Result};

pub(super) const MODEL: &str = "model";
pub(super) const CHECKPOINT: &str = "checkpoint";
pub(super) const RECORD: &str = "record";
/// The extension of a model's or a record's file.
pub(super) const KEPT: &str = "bin";

/// Up to this size, writing the bytes through SQLite costs less than a file's two syncs.
const MAX_INLINE_BYTES: usize = 512 << 10;
const HASHED_AT_ONCE: usize = 256 << 10;

/// Bytes that are ready for a row to name.
pub(super) struct Staged {
    content: Content,
    checksum: i64,
}

enum Content {
    Inline(Bytes),
    File(NewFile),
}

/// An artifact's row. It has a file or bytes.
pub(super) struct Artifact {
    file: Option<String>,
    bytes: Vec<u8>,
    /// `None` until the directory is migrated.
    checksum: Option<i64>,
}

impl Artifact {
    pub(super) fn of(row: &SqliteRow) -> sqlx::Result<Self> {
        let bytes = row.try_get::<Option<_>, _>("bytes")?.unwrap_or_default();
        Ok(Self {
            file: row.try_get("file")?,
            bytes,
            checksum: row.try_get("checksum").unwrap_or(None),
        })
    }

    /// Its content if that is intact, in memory only if it is in the row.
    pub(super) fn open(self, directory: &Directory) -> io::Result<Download> {
        let expected = self.checksum;
        let (download, checksum) = self.open_and_sum(directory)?;
        let is_intact = expected.is_none_or(|expected| expected == checksum);
        is_intact.then_some(download).ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidData, "it no longer has its checksum")
        })
    }

    fn open_and_sum(self, directory: &Directory) -> io::Result<(Download, i64)> {
        let Some(name) = &self.file else {
            let checksum = xxh3_64(&self.bytes) as i64;
            return Ok((Download::Bytes(self.bytes), checksum));
        };
        let (mut file, mut hash) = (directory.open_file(name)?, Xxh3Default::new());
        io::copy(&mut io::BufReader::with_capacity(HASHED_AT_ONCE, &file), &mut hash)?;
        file.rewind()?;
        Ok((Download::File(file), hash.digest() as i64))
    }
}

/// Bytes that can be sent on, without holding them all in memory if they are many.
pub enum Download {
    Bytes(Vec<u8>),
    /// At its start.
    File(File),
}

impl Download {
    fn into_bytes(self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::File(mut file) => file.read_to_end(&mut bytes).map(|_| bytes),
        }
    }
}

impl Store {
    pub async fn model(&self, job: Uuid) -> Result<Option<Vec<u8>>> {
        self.artifact(job, MODEL, Download::into_bytes).await
    }

    /// 0 if there is none, or its file cannot be read.
    pub async fn model_bytes(&self, job: Uuid) -> Result<u64> {
        let query = sqlx::query_as(
            "SELECT file, length(bytes) FROM artifacts WHERE owner = ? AND name = ?",
        );
        let row = query.bind(job).bind(MODEL).fetch_optional(&self.readers).await?;
        let (file, inline): (Option<String>, Option<u64>) = row.unwrap_or_default();
        let of_file = file.and_then(|file| self.files.path(&file).metadata().ok());
        Ok(of_file.map(|file| file.len()).or(inline).unwrap_or(0))
    }

    pub async fn checkpoint(&self, job: Uuid) -> Result<Option<Vec<u8>>> {
        unless_damaged(self.artifact(job, CHECKPOINT, Download::into_bytes).await)
    }

    /// Empty if there is none.
    pub async fn open_checkpoint(&self, job: Uuid) -> Result<Download> {
        let found = unless_damaged(self.artifact(job, CHECKPOINT, Ok).await)?;
        Ok(found.unwrap_or(Download::Bytes(Vec::new())))
    }

    pub async fn record(&self, job: Uuid) -> Result<Option<Vec<u8>>> {
        self.artifact(job, RECORD, Download::into_bytes).await
    }

    pub async fn probe(&self, dataset: Uuid, key: &str) -> Result<Option<Vec<u8>>> {
        unless_damaged(self.artifact(dataset, &probe_name(key), Download::into_bytes).await)
    }

    /// A probe lives as long as its dataset.
    pub async fn put_probe(&self, dataset: Uuid, key: &str, bytes: &Bytes) -> Result<()> {
        let staged = self.stage(bytes, CACHE).await?;
        let mut write = self.write(Durability::Unsynced).await?;
        if write.has_dataset(dataset).await? {
            write.put_artifact(dataset, &probe_name(key), staged).await?;
        }
        write.commit().await
    }

    /// Call it before the transaction begins, so that a large write holds up nobody.
    pub(super) async fn stage(&self, bytes: &Bytes, extension: &'static str) -> Result<Staged> {
        let bytes = bytes.clone();
        let staged = |bytes: &[u8], content| Staged { content, checksum: xxh3_64(bytes) as i64 };
        if bytes.len() <= MAX_INLINE_BYTES {
            return Ok(staged(&bytes, Content::Inline(bytes.clone())));
        }
        let write = move |files: &Files| {
            let file = files.create(extension, |file| Ok(file.write_all(&bytes)?))?;
            Ok(staged(&bytes, Content::File(file)))
        };
        self.files.blocking(write).await
    }

    async fn locate(&self, owner: Uuid, name: &str) -> Result<Option<Artifact>> {
        let query = sqlx::query("SELECT * FROM artifacts WHERE owner = ? AND name = ?");
        let row = query.bind(owner).bind(name).fetch_optional(&self.readers).await?;
        Ok(row.as_ref().map(Artifact::of).transpose()?)
    }

    async fn artifact<T: Send + 'static>(
        &self,
        owner: Uuid,
        name: &str,
        take: fn(Download) -> io::Result<T>,
    ) -> Result<Option<T>> {
        let Some(artifact) = self.locate(owner, name).await? else { return Ok(None) };
        let read = move |files: &Files| Ok(artifact.open(files.directory()).and_then(take));
        match self.files.blocking(read).await? {
            Ok(content) => Ok(Some(content)),
            // Its owner was deleted since the row was read.
            Err(_) if self.locate(owner, name).await?.is_none() => Ok(None),
            Err(error) => Err(Problem::unreadable(format_args!("the {name} of {owner}"), error)),
        }
    }
}

/// A cache that is damaged can be made again.
fn unless_damaged<T>(found: Result<Option<T>>) -> Result<Option<T>> {
    found.or_else(|problem| if problem.is_damage() { Ok(None) } else { Err(problem) })
}

/// For the artifacts of schema 1. One whose file cannot be read gets none.
pub(super) async fn add_checksums(writer: &SqlitePool, files: &Files) -> sqlx::Result<()> {
    let mut sql = writer.begin().await?;
    let unsummed = sqlx::query_scalar("SELECT rowid FROM artifacts WHERE checksum ISNULL");
    let rowids: Vec<i64> = unsummed.fetch_all(&mut *sql).await?;
    for rowid in rowids {
        let row = sqlx::query("SELECT * FROM artifacts WHERE rowid = ?").bind(rowid);
        let summed =
            Artifact::of(&row.fetch_one(&mut *sql).await?)?.open_and_sum(files.directory());
        let update = sqlx::query("UPDATE artifacts SET checksum = ? WHERE rowid = ?");
        update
            .bind(summed.ok().map(|(_, checksum)| checksum))
            .bind(rowid)
            .execute(&mut *sql)
            .await?;
    }
    sql.commit().await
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
        let (file, bytes) = match &staged.content {
            Content::Inline(bytes) => (None, Some(&bytes[..])),
            Content::File(file) => (Some(file.name()), None),
        };
        sqlx::query("INSERT INTO artifacts VALUES (?, ?, ?, ?, ?)")
            .bind(owner)
            .bind(name)
            .bind(file)
            .bind(bytes)
            .bind(staged.checksum)
            .execute(self.sql())
            .await?;
        if let Content::File(file) = staged.content {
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
