//! The files that rows name. Each is written once, under a name of our making, and never changed.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tempfile::{NamedTempFile, SpooledTempFile};
use uuid::Uuid;

use super::directory::{DELETED, Directory, make_private};
use super::writeback::Writeback;
use crate::domain::Result;

/// The extension of a checkpoint's or a probe's file, which can be made again.
pub(super) const CACHE: &str = "cache";
const SCRATCH_PREFIX: &str = "upload-";
/// Space that is held back so that a deletion can be committed on a full disk.
const RESERVE_BYTES: usize = 1 << 20;
const READINESS_BYTES: usize = 64 << 10;
const WRITE_BUFFER_BYTES: usize = 256 << 10;
const BACKUP_POLL: Duration = Duration::from_millis(500);

pub struct Files {
    directory: Directory,
}

/// A synced file that no row names yet. Dropping it removes it.
pub struct NewFile {
    name: String,
    path: Option<PathBuf>,
}

impl Files {
    pub(super) fn open(directory: &Directory) -> io::Result<Self> {
        // Made now, because a full disk might refuse it just when a file is to be removed.
        directory.open_backup_lock()?;
        Ok(Self { directory: directory.clone() })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.files().join(name)
    }

    pub(super) fn directory(&self) -> &Directory {
        &self.directory
    }

    /// Holds up to `max_bytes` in memory, and more in a file that has no name.
    pub fn spool(&self, max_bytes: usize) -> SpooledTempFile {
        SpooledTempFile::new_in(max_bytes, self.directory.files())
    }

    /// A file that is being written. It goes when it is dropped, or else in the next sweep.
    pub fn scratch(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::with_prefix_in(SCRATCH_PREFIX, self.directory.files())
    }

    /// Blocks until the file and its name are on the disk.
    pub fn create(
        &self,
        extension: &str,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<NewFile> {
        let scratch = self.scratch()?;
        std::thread::scope(|scope| -> Result<()> {
            let file = Writeback::new(scope, scratch.as_file());
            let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
            fill(&mut writer)?;
            Ok(writer.flush()?)
        })?;
        scratch.as_file().sync_all()?;
        let name = format!("{}.{extension}", Uuid::now_v7());
        scratch.persist(self.path(&name)).map_err(io::Error::from)?;
        let created = NewFile { path: Some(self.path(&name)), name };
        File::open(self.directory.files())?.sync_all()?;
        Ok(created)
    }

    pub(super) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let files = self.clone();
        tokio::task::spawn_blocking(move || work(&files)).await?
    }

    /// Removes files whose rows are gone: now, or once a backup that may need them has ended. They are
    /// marked first, so that a sweep can finish this. A failure is logged, and left to that.
    pub(super) async fn remove(self: Arc<Self>, names: Vec<String>) {
        if names.is_empty() {
            return;
        }
        let marked = self.blocking(move |files| {
            let mark = |name: &String| {
                let marked = files.directory.deleted_file(name);
                fs::rename(files.path(name), &marked).ok().map(|()| marked)
            };
            Ok(names.iter().filter_map(mark).collect::<Vec<_>>())
        });
        let paths = marked.await.unwrap_or_default();
        if self.try_remove(paths.clone()).await {
            return;
        }
        tokio::spawn(async move {
            while !self.try_remove(paths.clone()).await {
                tokio::time::sleep(BACKUP_POLL).await;
            }
        });
    }

    /// False if it must wait for a backup.
    async fn try_remove(self: &Arc<Self>, paths: Vec<PathBuf>) -> bool {
        let remove = move |files: &Self| {
            let Some(_no_backup) = files.unless_backing_up()? else { return Ok(false) };
            paths.iter().try_for_each(fs::remove_file)?;
            Ok(true)
        };
        self.blocking(remove).await.unwrap_or(true)
    }

    /// While the file is held, no backup starts.
    fn unless_backing_up(&self) -> io::Result<Option<File>> {
        let lock = self.directory.open_backup_lock()?;
        Ok((!matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))).then_some(lock))
    }

    /// Makes `files/` hold what is `named`. The database may be a copy of another time, so its word
    /// destroys nothing: only a file whose own name says so is removed, and any other is set aside.
    pub(super) fn sweep(&self, named: &HashSet<String>) -> io::Result<()> {
        let orphans = self.directory.orphans();
        for name in named.iter().filter(|name| !self.path(name).exists()) {
            for aside in [orphans.join(name), self.directory.deleted_file(name)] {
                if fs::rename(aside, self.path(name)).is_ok() {
                    tracing::info!(file = name, "took back a file that was set aside");
                }
            }
        }
        let Some(_no_backup) = self.unless_backing_up()? else { return Ok(()) };
        for name in self.names()? {
            let (path, text) = (self.directory.files().join(&name), name.to_string_lossy());
            if named.contains(&*text) {
                continue;
            }
            let is_spare = path.extension().is_some_and(|end| end == CACHE || end == DELETED);
            if is_spare || text.starts_with(SCRATCH_PREFIX) {
                fs::remove_file(path)?;
            } else {
                tracing::warn!(file = %text, "moving a file that no row names to orphans/");
                let moved =
                    make_private(&orphans).and_then(|()| fs::rename(path, orphans.join(&name)));
                // A full disk must not keep the service from starting.
                moved.unwrap_or_else(|error| tracing::warn!(%error, "it stays where it is"));
            }
        }
        Ok(())
    }

    pub(super) fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.directory.files())? {
            let entry = entry?;
            if !entry.file_type()?.is_dir() {
                names.push(entry.file_name());
            }
        }
        Ok(names)
    }

    pub(super) fn check_room(&self) -> Result<()> {
        Ok(tempfile::tempfile_in(self.directory.files())?.write_all(&[0; READINESS_BYTES])?)
    }

    /// Does what it can: on a full disk, the next deletion tries again.
    pub(super) fn set_reserve_aside(&self) {
        let path = self.directory.reserve();
        let is_whole = fs::metadata(&path).is_ok_and(|file| file.len() == RESERVE_BYTES as u64);
        if !is_whole && let Err(error) = fs::write(&path, vec![0; RESERVE_BYTES]) {
            tracing::warn!(%error, "cannot set space aside for deleting on a full disk");
        }
    }

    pub(super) fn release_reserve(&self) -> Result<()> {
        Ok(fs::write(self.directory.reserve(), [])?)
    }
}

impl NewFile {
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn keep(mut self) {
        self.path = None;
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.path.as_ref().map(fs::remove_file) {
            tracing::warn!(%error, file = self.name, "cannot remove an unused file");
        }
    }
}
