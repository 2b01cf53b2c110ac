//! A worker's cache of stored tables: files named by their hash, of which the least recently used go
//! first. A run holds its table open, so removing a file never harms one, and several workers may
//! share a directory.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fitwell_dataset::Table;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;
use uuid::Uuid;
use xxhash_rust::xxh3::Xxh3Default;

use super::api::Api;
use crate::domain::{Digest, Kind, Problem, Result, size};

/// Also of a download under way, so that one which a crash cut off is evicted like any other file.
const SUFFIX: &str = ".table";
const DAMAGED: &str = "damaged_dataset";
const WRITE_BUFFER_BYTES: usize = 1 << 20;
/// A download that has not grown for this long has no worker.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
/// So many hashes fit in a heartbeat.
const MAX_LISTED: usize = 20_000;

pub struct Tables {
    shelf: Shelf,
    /// By hash: whether this process has checked the file. Runs that want one table queue on it.
    is_checked: Mutex<HashMap<u128, Arc<tokio::sync::Mutex<bool>>>>,
}

#[derive(Clone)]
struct Shelf {
    directory: Arc<Path>,
    max_bytes: u64,
}

impl Tables {
    pub fn open(directory: &Path, max_bytes: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        tempfile::tempfile_in(directory)?;
        let shelf = Shelf { directory: directory.into(), max_bytes };
        shelf.make_room(0)?;
        Ok(Self { shelf, is_checked: Mutex::default() })
    }

    pub async fn get(&self, api: &Api, dataset: Uuid) -> Result<Arc<Table>> {
        let digest: Digest = api.json(api.get(&format!("digest?dataset={dataset}"))).await?;
        // As a number, it cannot name a path outside the directory.
        let hash = u128::from_str_radix(&digest.hash, 16).map_err(Problem::internal)?;
        let path = self.shelf.path(hash);
        let turn = self.is_checked.lock().entry(hash).or_default().clone();
        let mut is_checked = turn.lock().await;

        let (cached, expected) = (path.clone(), (!*is_checked).then(|| digest.clone()));
        let table = match spawn_blocking(move || reuse(&cached, expected)).await? {
            Some(table) => table,
            None => match self.download(api, dataset, &digest, path.clone()).await {
                // Once may be the network. Twice is the service's own file.
                Err(problem) if problem.code == DAMAGED => {
                    self.download(api, dataset, &digest, path).await?
                }
                downloaded => downloaded?,
            },
        };
        *is_checked = true;
        Ok(Arc::new(table))
    }

    /// Of the tables that it holds. It also removes what is left of downloads that a crash cut off.
    pub async fn hashes(&self) -> Vec<String> {
        let shelf = self.shelf.clone();
        let list = move || {
            let hash_of = |(modified, _, path): (SystemTime, u64, PathBuf)| {
                let hash = path
                    .file_stem()?
                    .to_str()
                    .filter(|stem| u128::from_str_radix(stem, 16).is_ok());
                if hash.is_none() && modified.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
                    fs::remove_file(&path).ok();
                }
                hash.map(str::to_owned)
            };
            shelf
                .files()
                .unwrap_or_default()
                .into_iter()
                .filter_map(hash_of)
                .take(MAX_LISTED)
                .collect()
        };
        spawn_blocking(list).await.unwrap_or_default()
    }

    /// It does not wait for the files to go.
    pub fn remove(&self, hashes: &[String]) {
        for hash in hashes.iter().filter_map(|hash| u128::from_str_radix(hash, 16).ok()) {
            let path = self.shelf.path(hash);
            spawn_blocking(|| fs::remove_file(path));
        }
    }

    async fn download(
        &self,
        api: &Api,
        dataset: Uuid,
        digest: &Digest,
        path: PathBuf,
    ) -> Result<Table> {
        let unwritable = |error: io::Error| {
            let directory = self.shelf.directory.display();
            api.give_up(format!(
                "cannot keep a table of {} in {directory}: {error}",
                size(digest.bytes)
            ))
        };
        let (shelf, n_bytes) = (self.shelf.clone(), digest.bytes);
        let scratch = spawn_blocking(move || {
            shelf.make_room(n_bytes)?;
            tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&shelf.directory)
        });
        let (file, scratch) = scratch.await?.map_err(unwritable)?.into_parts();
        let mut file =
            tokio::io::BufWriter::with_capacity(WRITE_BUFFER_BYTES, tokio::fs::File::from(file));

        let mut response = api.send(api.get(&format!("table?dataset={dataset}"))).await?;
        let (mut hash, mut n_received) = (Xxh3Default::new(), 0);
        while n_received <= n_bytes
            && let Some(chunk) = response.chunk().await.map_err(|error| api.broken(error))?
        {
            hash.update(&chunk);
            n_received += chunk.len() as u64;
            file.write_all(&chunk).await.map_err(unwritable)?;
        }
        // There is no sync: after a power cut, the next process checks the hash.
        file.flush().await.map_err(unwritable)?;
        if Digest::new(&hash, n_received) != *digest {
            let detail =
                format!("the table of dataset {dataset} no longer has its hash; upload it again");
            return Err(Problem::new(Kind::Internal, DAMAGED, detail));
        }
        tracing::info!(%dataset, n_bytes, "downloaded a table");

        let shelf = self.shelf.clone();
        let table = spawn_blocking(move || {
            let table = Table::open(&scratch);
            if n_bytes > shelf.max_bytes {
                tracing::warn!(%dataset, "it is over --cache-size, so each job downloads it again");
            } else if scratch.persist(path).is_ok() {
                // Other downloads may have counted on the same room.
                shelf.make_room(0).ok();
            }
            table
        });
        // Another download may have evicted this one before it was opened.
        table.await?.map_err(|error| match error.kind {
            fitwell_dataset::ErrorKind::Io(io::ErrorKind::NotFound) => api.trouble(error.detail),
            _ => error.into(),
        })
    }
}

/// `None` if the file is missing or damaged.
fn reuse(path: &Path, expected: Option<Digest>) -> Option<Table> {
    let file = File::open(path).ok()?;
    file.set_modified(SystemTime::now()).ok();
    if expected.is_some() && Digest::of(file).ok() != expected {
        tracing::warn!(path = %path.display(), "a cached table is damaged");
        return None;
    }
    Table::open(path).ok()
}

impl Shelf {
    fn path(&self, hash: u128) -> PathBuf {
        self.directory.join(format!("{hash:032x}{SUFFIX}"))
    }

    /// When each was last used, its size and its path, the oldest first.
    fn files(&self) -> io::Result<Vec<(SystemTime, u64, PathBuf)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().ends_with(SUFFIX)
                && let Ok(file) = entry.metadata()
            {
                files.push((file.modified()?, file.len(), entry.path()));
            }
        }
        files.sort();
        Ok(files)
    }

    /// Removes the oldest files until `n_bytes` more would fit. For what never could, it removes none.
    fn make_room(&self, n_bytes: u64) -> io::Result<()> {
        let Some(mut room) = self.max_bytes.checked_sub(n_bytes) else { return Ok(()) };
        for (_, n_bytes, path) in self.files()?.into_iter().rev() {
            match room.checked_sub(n_bytes) {
                Some(left) => room = left,
                // Another worker may have removed it first.
                None => drop(fs::remove_file(path)),
            }
        }
        Ok(())
    }
}
