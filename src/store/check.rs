//! Looks for damage in a data directory, whether or not a server is using it.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use fitwell_dataset::Table;
use futures_util::TryStreamExt;
use sqlx::{Column, ConnectOptions, Connection, Row, SqliteConnection};
use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::artifacts::{Artifact, MODEL, RECORD};
use super::seal::unsealed;
use super::{Directory, connect_options};
use crate::domain::{Problem, Result};

/// Each kind of owner, with the query for its id and its documents.
const DOCUMENTS: [(&str, &str); 5] = [
    ("dataset", "SELECT id, format, warnings, columns FROM datasets"),
    ("job", "SELECT id, spec, warnings, hurdles, result, error, diagnosis FROM jobs"),
    ("job", "SELECT id, items AS metrics FROM metrics JOIN jobs ON seq = job"),
    ("study", "SELECT id, spec, warnings, setup, result, error FROM studies"),
    ("study", "SELECT study, proposal, refusal FROM proposals"),
];
/// A server's checks of its database are this many times their own cost apart.
const CHECK_SPACING: u32 = 200;
const CHECK_WAIT: Duration = Duration::from_secs(1);

/// A data directory that is open for reading. None of its files is removed meanwhile.
pub(super) struct Reader {
    pub directory: Directory,
    pub sql: SqliteConnection,
    /// `None` where nothing can be written, and so no server runs.
    _backup_lock: Option<File>,
}

/// One sentence for each thing that is damaged. Checkpoints and probes are caches, and do not count.
pub async fn check(directory: &Directory) -> anyhow::Result<Vec<String>> {
    let mut reader = Reader::open(directory).await?;
    let damage = reader.damage().await;
    reader.sql.close().await?;
    damage
}

impl Reader {
    pub async fn open(directory: &Directory) -> anyhow::Result<Self> {
        ensure!(directory.database().exists(), "{directory} is not a fitwell data directory");
        ensure!(
            !directory.has_foreign_log(),
            "{directory} holds the log of another database; `fitwell serve` sets that aside"
        );
        let lock = directory.open_backup_lock().ok();
        let lock = spawn_blocking(|| lock.map(|lock| lock.lock().map(|()| lock)).transpose());
        let _backup_lock = lock.await??;
        let sql = connect_options(&directory.database()).read_only(true).connect().await?;
        Ok(Self { directory: directory.clone(), sql, _backup_lock })
    }

    pub async fn damage(&mut self) -> anyhow::Result<Vec<String>> {
        if let Some(fault) = database_fault(&mut self.sql).await? {
            return Ok(vec![format!("the database is damaged: {fault}")]);
        }
        let mut damage = Vec::new();
        for (kind, query) in DOCUMENTS {
            let mut rows = sqlx::query(query).fetch(&mut self.sql);
            while let Some(row) = rows.try_next().await? {
                let id: Uuid = row.try_get(0)?;
                let names = row.columns()[1..].iter().map(Column::name);
                let damaged = names.filter(|name| unsealed(&row, name).is_err());
                damage.extend(damaged.map(|name| format!("{kind} {id}: its `{name}` is damaged")));
            }
        }
        let tables = sqlx::query_as("SELECT id, file FROM datasets").fetch_all(&mut self.sql);
        let tables: Vec<(Uuid, String)> = tables.await?;
        for (id, file) in tables {
            let directory = self.directory.clone();
            let read = |path: &_| {
                Table::open(path).and_then(|table| table.check()).map_err(io::Error::other)
            };
            if let Err(error) = spawn_blocking(move || directory.find_file(&file, read)).await? {
                damage.push(format!("dataset {id}: its table cannot be read: {error}"));
            }
        }
        let artifacts = sqlx::query("SELECT * FROM artifacts WHERE name IN (?, ?)");
        let mut rows = artifacts.bind(MODEL).bind(RECORD).fetch(&mut self.sql);
        while let Some(row) = rows.try_next().await? {
            let (id, name): (Uuid, &str) = (row.try_get("owner")?, row.try_get("name")?);
            let (artifact, directory) = (Artifact::of(&row)?, self.directory.clone());
            if let Err(error) = spawn_blocking(move || artifact.open(&directory)).await? {
                damage.push(format!("job {id}: its {name} cannot be read: {error}"));
            }
        }
        damage.dedup();
        Ok(damage)
    }
}

/// The first thing that SQLite finds wrong with its pages or its indexes.
pub(super) async fn database_fault(sql: &mut SqliteConnection) -> Result<Option<String>> {
    let found = sqlx::query_scalar::<_, String>("PRAGMA integrity_check(1)").fetch_one(sql).await;
    match found.map_err(Problem::from) {
        Ok(report) => Ok((report != "ok").then(|| report.replace('\n', " "))),
        Err(problem) if problem.is_transient() => Err(problem),
        Err(_) => Ok(Some("SQLite cannot read it".to_owned())),
    }
}

/// What a server knows of its database's health. A damaged page shows only when it is read, so the whole
/// is read now and then.
pub(super) struct Soundness {
    database: PathBuf,
    /// Locked while a check runs.
    next_check: Arc<tokio::sync::Mutex<Instant>>,
    verdict: Arc<parking_lot::Mutex<Result<()>>>,
}

impl Soundness {
    pub fn of(directory: &Directory) -> Self {
        let (next_check, verdict) = (Arc::new(Instant::now().into()), Arc::new(Ok(()).into()));
        Self { database: directory.database(), next_check, verdict }
    }

    /// As of the last check. One that is due is started, and awaited if it is quick.
    pub async fn verdict(&self) -> Result<()> {
        let (started, verdict) = (Instant::now(), self.verdict.clone());
        let next_check = self.next_check.clone().try_lock_owned().ok();
        if let Some(mut next_check) = next_check.filter(|next| **next <= started) {
            // A new connection has no page in its cache.
            let options = connect_options(&self.database).read_only(true);
            let check = tokio::spawn(async move {
                let fault = async { database_fault(&mut options.connect().await?).await }.await;
                let damaged =
                    |fault| Err(Problem::damaged(format_args!("the database is damaged: {fault}")));
                *verdict.lock() = fault.and_then(|fault| fault.map_or(Ok(()), damaged));
                *next_check = started + started.elapsed() * CHECK_SPACING;
            });
            tokio::time::timeout(CHECK_WAIT, check).await.ok();
        }
        self.verdict.lock().clone()
    }
}
