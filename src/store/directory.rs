//! The layout of a data directory, the lock that gives it one owner, and its token.

use std::fmt::{self, Display};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The extension of a file whose row is gone.
pub(super) const DELETED: &str = "deleted";
/// Where a database's header says that it uses a write-ahead log, by the value 2.
/// See <https://sqlite.org/fileformat.html#file_format_version_numbers>.
const WRITE_VERSION_AT: u64 = 18;

#[derive(Clone, Debug)]
pub struct Directory(PathBuf);

/// How to reach the server that owns a directory. Only its user can read this.
#[derive(Clone, Serialize, Deserialize)]
pub struct Owner {
    pub pid: u32,
    pub url: String,
    /// Accepted as a token for as long as that process lives, so the real one need not be on disk.
    pub key: String,
}

/// Proof of being a directory's only user. The kernel releases it however the process ends.
pub struct Ownership {
    directory: Directory,
    lock: File,
}

impl Directory {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn exists(&self) -> bool {
        self.files().is_dir()
    }

    /// Creates the directory if need be. `None` if another process owns it.
    pub fn try_own(&self) -> io::Result<Option<Ownership>> {
        self.create()?;
        let lock = open_private(&self.lock())?;
        match lock.try_lock() {
            Ok(()) => lock.set_len(0)?,
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(Some(Ownership { directory: self.clone(), lock }))
    }

    /// The server that owns the directory, if one does and it is listening.
    pub fn owner(&self) -> Option<Owner> {
        let lock = File::open(self.lock()).ok()?;
        // A killed server leaves its address behind, which may be somebody else's by now.
        let is_owned = matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        serde_json::from_reader(io::BufReader::new(lock)).ok().filter(|_| is_owned)
    }

    /// The token that a server made for itself, if one ever had to.
    pub fn token(&self) -> io::Result<Option<String>> {
        match fs::read_to_string(self.0.join("token")) {
            Ok(text) => Ok(Some(text.trim().to_owned()).filter(|token| !token.is_empty())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn create(&self) -> io::Result<()> {
        make_private(&self.files())
    }

    /// Made here because SQLite would let every user read it. Its log takes the same mode.
    pub(super) fn create_database(&self) -> io::Result<()> {
        open_private(&self.database()).map(drop)
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn database(&self) -> PathBuf {
        self.0.join("fitwell.db")
    }

    pub(super) fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    pub(super) fn log(&self) -> PathBuf {
        self.0.join("fitwell.db-wal")
    }

    /// Whether a backup's database, which has never had a log, lies beside the log of another one.
    /// SQLite would replay that into it. No connection may be open: closing the file drops its locks.
    pub(super) fn has_foreign_log(&self) -> bool {
        let mut version = [0];
        let read = File::open(self.database())
            .and_then(|file| file.read_exact_at(&mut version, WRITE_VERSION_AT));
        read.is_ok() && version == [1] && self.log().metadata().is_ok_and(|log| log.len() > 0)
    }

    /// So that copying this directory over another replaces that one's log too.
    pub(super) fn leave_a_log(&self) -> io::Result<()> {
        open_private(&self.log()).map(drop)
    }

    /// One of `files/`, even if it was deleted a moment ago and waits for a backup to end.
    pub(super) fn find_file<T>(
        &self,
        name: &str,
        open: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        open(&self.files().join(name))
            .or_else(|error| open(&self.deleted_file(name)).map_err(|_| error))
    }

    pub(super) fn open_file(&self, name: &str) -> io::Result<File> {
        self.find_file(name, |path| File::open(path))
    }

    pub(super) fn deleted_file(&self, name: &str) -> PathBuf {
        self.files().join(format!("{name}.{DELETED}"))
    }

    /// Files that the database did not name when the service started.
    pub fn orphans(&self) -> PathBuf {
        self.0.join("orphans")
    }

    /// Where a backup or a restore is put together.
    pub(super) fn incomplete(&self) -> Self {
        Self(self.0.join("incomplete"))
    }

    pub(super) fn reserve(&self) -> PathBuf {
        self.0.join("reserve")
    }

    /// A backup holds this exclusively, and no file is removed meanwhile.
    pub(super) fn open_backup_lock(&self) -> io::Result<File> {
        open_private(&self.0.join("backup.lock"))
    }

    fn lock(&self) -> PathBuf {
        self.0.join("fitwell.lock")
    }
}

impl Display for Directory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(formatter)
    }
}

impl Ownership {
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub fn announce(&self, owner: &Owner) -> io::Result<()> {
        self.lock.write_all_at(&serde_json::to_vec(owner)?, 0)
    }

    pub fn keep_token(&self, token: &str) -> io::Result<()> {
        // A temporary file has mode 0600, and renaming it means that no crash leaves half a token.
        let mut file = tempfile::NamedTempFile::new_in(self.directory.files())?;
        writeln!(file, "{token}")?;
        file.as_file().sync_all()?;
        file.persist(self.directory.0.join("token"))?;
        File::open(&self.directory.0)?.sync_all()
    }
}

pub(super) fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}
