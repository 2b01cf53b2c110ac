//! The files that rows name. Each is written once, under a name of our making, and never changed.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tempfile::NamedTempFile;
use uuid::Uuid;

use super::Directory;
use super::writeback::Writeback;
use crate::domain::Result;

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

    /// A file for a request's body. It goes when it is dropped, or else in the next sweep.
    pub fn scratch(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::with_prefix_in("upload-", self.directory.files())
    }

    /// Blocks until the file and its name are on the disk.
    pub fn create(
        &self,
        extension: &str,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<NewFile> {
        let name = format!("{}.{extension}", Uuid::now_v7());
        let file = File::create_new(self.path(&name))?;
        let created = NewFile { path: Some(self.path(&name)), name };
        std::thread::scope(|scope| -> Result<()> {
            let mut writer =
                BufWriter::with_capacity(WRITE_BUFFER_BYTES, Writeback::new(scope, &file));
            fill(&mut writer)?;
            Ok(writer.flush()?)
        })?;
        file.sync_all()?;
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

    /// Removes files whose rows are gone: now, or once a backup that may need them has ended.
    pub(super) async fn remove(self: Arc<Self>, names: Vec<String>) {
        if names.is_empty() || self.try_remove(&names).await {
            return;
        }
        tokio::spawn(async move {
            while !self.try_remove(&names).await {
                tokio::time::sleep(BACKUP_POLL).await;
            }
        });
    }

    /// False if it must wait for a backup. A failure is logged, and left to the next sweep.
    async fn try_remove(self: &Arc<Self>, names: &[String]) -> bool {
        let names = names.iter().map(OsString::from).collect();
        self.blocking(|files| Ok(files.remove_unless_backing_up(names)?)).await.unwrap_or(true)
    }

    fn remove_unless_backing_up(&self, names: Vec<OsString>) -> io::Result<bool> {
        let lock = self.directory.open_backup_lock()?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock_shared() {
            return Ok(false);
        }
        for name in names {
            fs::remove_file(self.directory.files().join(name))?;
        }
        Ok(true)
    }

    pub(super) fn sweep(&self, named: &HashSet<String>) -> io::Result<()> {
        let mut orphans = self.names()?;
        orphans.retain(|name| !name.to_str().is_some_and(|name| named.contains(name)));
        let n_files = orphans.len();
        if n_files > 0 && self.remove_unless_backing_up(orphans)? {
            tracing::info!(n_files, "swept files that no row names");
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
