//! The data directory: SQLite, and the files that its rows name. All SQL is in this module.
//!
//! A file is written and synced before a row names it, and removed after the row is gone. So a crash
//! can leave a file that nothing names, which the next start sweeps, but never a row without its file.

mod artifacts;
mod backup;
mod check;
mod datasets;
mod directory;
mod files;
mod jobs;
mod members;
mod metrics;
mod queue;
mod recent;
mod remote;
mod schema;
mod seal;
mod studies;
mod writeback;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use artifacts::Download;
pub use backup::{backup, restore};
pub use check::check;
pub use datasets::NewDataset;
pub use directory::{Directory, Owner, Ownership};
pub use files::Files;
pub use jobs::NewJob;
pub use members::Conclusion;
pub use queue::{Recorded, Vacancy};
pub use remote::LeasedJob;
use serde::de::{DeserializeOwned, IntoDeserializer};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteRow};
use sqlx::{ConnectOptions, Row, Sqlite, SqliteConnection, SqlitePool, Transaction};
pub use studies::NewStudy;
use uuid::Uuid;

use crate::domain::{Document, Idempotency, Job, Kind, Page, Problem, Result};
use check::Soundness;
use files::NewFile;
use recent::{Commits, Recent};

const N_READERS: u32 = 4;
/// One large transaction would otherwise leave the write-ahead log at its size for good.
const MAX_IDLE_LOG_BYTES: &str = "16777216";
const LOG_POLL: Duration = Duration::from_millis(500);

pub struct Store {
    /// One connection, so writers queue here in order and never meet "database is locked".
    writer: SqlitePool,
    readers: SqlitePool,
    files: Arc<Files>,
    commits: Arc<Commits>,
    soundness: Soundness,
    recent_jobs: Recent<Uuid, Job>,
    /// By job, cursor and limit.
    recent_metrics: Recent<(Uuid, u32, usize), Page<Document, u32>>,
}

/// What a commit must survive.
#[derive(Clone, Copy)]
enum Durability {
    /// A power cut. For everything that a client is told has been done.
    Synced,
    /// A killed process. For what a rerun would write again; the next synced commit covers it too.
    Unsynced,
    /// As `Synced`, where the disk has no room to log the pages that a deletion would overwrite.
    Cramped,
}

impl Store {
    /// Creates or migrates the database, sweeps the files that no row names, and requeues what a
    /// crash cut off.
    pub async fn open(ownership: &Ownership) -> anyhow::Result<Self> {
        let directory = ownership.directory();
        let files = Arc::new(Files::open(directory)?);
        // Starting takes a little room, and must work on a full disk for anything to be deleted.
        files.release_reserve()?;
        anyhow::ensure!(
            directory.database().exists() || !directory.incomplete().path().exists(),
            "{directory} holds a backup or a restore that was cut off; run that again"
        );
        if directory.has_foreign_log() {
            tracing::warn!("moving the log of another database to orphans/");
            directory::make_private(&directory.orphans())?;
            let name = format!("{}.wal", Uuid::now_v7());
            std::fs::rename(directory.log(), directory.orphans().join(name))?;
        }
        directory.create_database()?;
        let options = connect_options(&directory.database())
            .journal_mode(SqliteJournalMode::Wal)
            // On macOS a plain sync leaves the data in the drive's cache.
            .pragma("fullfsync", "ON")
            .pragma("secure_delete", "ON")
            .pragma("journal_size_limit", MAX_IDLE_LOG_BYTES);
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
        // The writer stays open: closing the last connection would drop the log and its space.
        let writer = pool(1).idle_timeout(None).max_lifetime(None).connect_with(options).await?;
        schema::migrate(&writer, directory, &files).await?;
        files.sweep(&artifacts::named_files(&mut *writer.acquire().await?).await?)?;

        let reading = connect_options(&directory.database()).read_only(true);
        let store = Self {
            writer,
            readers: pool(N_READERS).connect_with(reading).await?,
            files,
            commits: Arc::default(),
            soundness: Soundness::of(directory),
            recent_jobs: Recent::new(),
            recent_metrics: Recent::new(),
        };
        store.recover().await?;
        // A crash may have come between a deletion and this.
        empty_log(&store.writer).await;
        store.files.set_reserve_aside();
        Ok(store)
    }

    pub async fn close(&self) {
        // The writer goes last, to fold the log into the database.
        self.readers.close().await;
        self.writer.close().await;
        self.files.directory().leave_a_log().ok();
    }

    pub fn files(&self) -> &Arc<Files> {
        &self.files
    }

    /// Fails unless the database is sound, a write could begin, and the disk has room for one.
    pub async fn check(&self) -> Result<()> {
        self.soundness.verdict().await?;
        self.write(Durability::Unsynced).await?.commit().await?;
        self.files.blocking(Files::check_room).await
    }

    async fn write(&self, durability: Durability) -> Result<Write> {
        macro_rules! begin {
            ($synchronous:literal, $overwrite:literal) => {
                concat!(
                    "PRAGMA busy_timeout = 5000; PRAGMA synchronous = ",
                    $synchronous,
                    "; PRAGMA secure_delete = ",
                    $overwrite,
                    "; BEGIN IMMEDIATE"
                )
            };
        }
        let begin = match durability {
            Durability::Synced => begin!("FULL", "ON"),
            Durability::Unsynced => begin!("NORMAL", "ON"),
            Durability::Cramped => begin!("FULL", "FAST"),
        };
        let transaction = self.writer.begin_with(begin).await?;
        let (files, commits) = (self.files.clone(), self.commits.clone());
        Ok(Write { transaction, files, commits, added: vec![], removed: vec![] })
    }

    /// Runs a deletion, and leaves no trace of what it deleted. On a full disk it needs a little room
    /// before it can free any.
    async fn deleting<T, F: Future<Output = Result<T>>>(
        &self,
        delete: impl Fn(Write) -> F,
    ) -> Result<T> {
        let attempt = |durability| {
            let delete = &delete;
            async move { delete(self.write(durability).await?).await }
        };
        let mut result = attempt(Durability::Synced).await;
        for durability in [Durability::Synced, Durability::Cramped] {
            if result.as_ref().is_err_and(Problem::is_disk_full) {
                self.files.blocking(Files::release_reserve).await?;
                result = attempt(durability).await;
            }
        }
        if result.is_ok() && !empty_log(&self.writer).await {
            let writer = self.writer.clone();
            tokio::spawn(async move {
                while !empty_log(&writer).await {
                    tokio::time::sleep(LOG_POLL).await;
                }
            });
        }
        let files = self.files.clone();
        tokio::task::spawn_blocking(move || files.set_reserve_aside()).await?;
        result
    }
}

/// The log holds earlier versions of pages. False if a long read, such as a backup, still needs them.
async fn empty_log(writer: &SqlitePool) -> bool {
    let empty = async {
        let mut sql = writer.acquire().await?;
        sqlx::raw_sql("PRAGMA busy_timeout = 50").execute(&mut *sql).await?;
        sqlx::query_scalar::<_, bool>("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut *sql).await
    };
    !empty.await.unwrap_or(false)
}

/// A write transaction, with the files that come and go with it. Dropping it undoes both.
struct Write {
    transaction: Transaction<'static, Sqlite>,
    files: Arc<Files>,
    commits: Arc<Commits>,
    added: Vec<NewFile>,
    removed: Vec<String>,
}

impl Write {
    fn sql(&mut self) -> &mut SqliteConnection {
        &mut self.transaction
    }

    async fn commit(self) -> Result<()> {
        let committing = self.commits.begin();
        let result = self.transaction.commit().await.map_err(Problem::from);
        drop(committing);
        // After any other failure the commit may still be in the log, so the sweep decides.
        if !result.as_ref().is_err_and(Problem::is_disk_full) {
            self.added.into_iter().for_each(NewFile::keep);
        }
        result?;
        self.files.remove(self.removed).await;
        Ok(())
    }
}

fn connect_options(database: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(database).disable_statement_logging()
}

/// The row that an earlier request made under this key, provided that it was the same request.
fn same_request(row: Option<SqliteRow>, idempotency: &Idempotency) -> Result<Option<SqliteRow>> {
    match row {
        Some(row) if row.try_get::<&str, _>("fingerprint")? != idempotency.fingerprint => {
            let detail = "this `Idempotency-Key` was already used for a different request";
            Err(Problem::new(Kind::Invalid, "idempotency_key_reused", detail).at("Idempotency-Key"))
        }
        row => Ok(row),
    }
}

/// Reads an enum that is stored under its JSON name.
fn variant<T: DeserializeOwned>(row: &SqliteRow, column: &str) -> Result<T> {
    let name: &str = row.try_get(column)?;
    T::deserialize(name.into_deserializer()).map_err(|error: serde_json::Error| error.into())
}

impl From<sqlx::Error> for Problem {
    fn from(error: sqlx::Error) -> Self {
        // See <https://sqlite.org/rescode.html>. The low byte of an extended code is the primary one.
        const BUSY: i32 = 5;
        const IOERR: i32 = 10;
        const CORRUPT: i32 = 11;
        const FULL: i32 = 13;
        const CANTOPEN: i32 = 14;
        const NOTADB: i32 = 26;
        const IOERR_SHMSIZE: i32 = 4874;

        let code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
        match (code, &error) {
            (Some(FULL | IOERR_SHMSIZE), _) => Self::disk_full(error),
            (Some(code), _) if matches!(code & 0xff, BUSY | IOERR | CANTOPEN) => {
                Self::storage_unavailable(error)
            }
            (Some(code), _) if matches!(code & 0xff, CORRUPT | NOTADB) => {
                Self::damaged("the database is damaged")
            }
            (_, sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed) => {
                Self::storage_unavailable(error)
            }
            _ => Self::internal(error),
        }
    }
}
