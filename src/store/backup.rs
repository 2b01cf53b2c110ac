//! Consistent copies of a data directory: out of it, whether or not a server is using it, and back.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use sqlx::Connection;
use tokio::task::spawn_blocking;

use super::check::{Reader, database_fault};
use super::directory::make_private;
use super::{Directory, Ownership, artifacts};

/// What a new file system holds.
const LOST_AND_FOUND: &str = "lost+found";

/// Makes `destination` a data directory, unless `source` is damaged.
pub async fn backup(source: &Directory, destination: &Path) -> anyhow::Result<()> {
    let destination = Directory::new(destination);
    let ignored =
        [destination.incomplete().path().to_owned(), destination.path().join(LOST_AND_FOUND)];
    let is_taken = destination.path().read_dir().map_or(destination.path().exists(), |in_it| {
        in_it.flatten().any(|entry| !ignored.contains(&entry.path()))
    });
    ensure!(!is_taken, "{destination} already exists; name a new or empty directory");
    Ok(Snapshot::of(source, &destination).await?.put_in_place()?)
}

/// Makes the owned directory a copy of `backup`. What it held is moved into the directory that is
/// returned, if it held anything.
pub async fn restore(backup: &Directory, ownership: &Ownership) -> anyhow::Result<Option<PathBuf>> {
    let directory = ownership.directory();
    let copy = Snapshot::of(backup, directory).await?;
    let has_data = directory.database().exists() || directory.files().read_dir()?.next().is_some();
    let time = jiff::Timestamp::now().strftime("%Y-%m-%dT%H%M%S%.3fZ");
    let replaced = has_data.then(|| directory.path().join(format!("replaced-{time}")));
    if let Some(replaced) = &replaced {
        make_private(replaced)?;
        // The database goes first and comes last, so that no moment has it beside other files.
        move_all(parts(directory), replaced)?;
    }
    copy.put_in_place()?;
    Ok(replaced)
}

/// A copy inside its destination, which may be a mount point. Dropping it removes it.
struct Snapshot {
    incomplete: Directory,
    destination: Directory,
    /// Whether the destination was made for it.
    is_new: bool,
    _ownership: Ownership,
}

impl Snapshot {
    async fn of(source: &Directory, destination: &Directory) -> anyhow::Result<Self> {
        let mut original = Reader::open(source).await?;
        // Copying builds the indexes afresh, and could hide that rows are lost.
        let fault = database_fault(&mut original.sql).await?;
        refuse(
            source,
            Vec::from_iter(fault.map(|fault| format!("the database is damaged: {fault}"))),
        )?;

        let copy = Self::begin(destination)?;
        let (directory, database) = (&copy.incomplete, copy.incomplete.database());
        directory.create_database()?;
        let name = database.to_str().context("the path of the copy must be valid UTF-8")?;
        sqlx::query("VACUUM INTO ?").bind(name).execute(&mut original.sql).await?;

        let mut copied = Reader::open(directory).await?;
        for name in artifacts::named_files(&mut copied.sql).await? {
            let (source, to) = (source.clone(), directory.files().join(&name));
            let copy_file = move || match source.open_file(&name) {
                // The check says whose it was.
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                from => {
                    let mut to = File::create_new(to)?;
                    io::copy(&mut from?, &mut to).and_then(|_| to.sync_all())
                }
            };
            spawn_blocking(copy_file).await?.context("cannot copy a file")?;
        }
        original.sql.close().await?;
        let damage = copied.damage().await?;
        copied.sql.close().await?;
        refuse(source, damage)?;

        directory.leave_a_log()?;
        for path in [database, directory.files()] {
            File::open(path)?.sync_all()?;
        }
        Ok(copy)
    }

    fn begin(destination: &Directory) -> anyhow::Result<Self> {
        let (incomplete, is_new) = (destination.incomplete(), !destination.path().exists());
        let ownership =
            incomplete.try_own().with_context(|| format!("cannot write to {destination}"))?;
        let _ownership =
            ownership.with_context(|| format!("another copy to {destination} is under way"))?;
        // What a copy that was killed has left.
        for part in parts(&incomplete) {
            fs::remove_file(&part).or_else(|_| fs::remove_dir_all(&part)).ok();
        }
        incomplete.create()?;
        Ok(Self { incomplete, destination: destination.clone(), is_new, _ownership })
    }

    fn put_in_place(self) -> io::Result<()> {
        move_all(parts(&self.incomplete).into_iter().rev(), self.destination.path())?;
        if self.is_new {
            File::open(self.destination.path().join(".."))?.sync_all()?;
        }
        Ok(())
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        fs::remove_dir_all(self.incomplete.path()).ok();
        if self.is_new {
            // This fails once the copy is in it.
            fs::remove_dir(self.destination.path()).ok();
        }
    }
}

/// All that makes up a directory's data, the database first.
fn parts(directory: &Directory) -> [PathBuf; 4] {
    let journal = directory.database().with_extension("db-journal");
    [directory.database(), directory.log(), journal, directory.files()]
}

/// Moves those of `paths` that exist into a directory, in an order that outlasts a power cut.
fn move_all(paths: impl IntoIterator<Item = PathBuf>, into: &Path) -> io::Result<()> {
    for path in paths.into_iter().filter(|path| path.exists()) {
        fs::rename(&path, into.join(path.file_name().unwrap_or_default()))?;
        File::open(into)?.sync_all()?;
    }
    Ok(())
}

fn refuse(source: &Directory, damage: Vec<String>) -> anyhow::Result<()> {
    ensure!(
        damage.is_empty(),
        "nothing was copied, because {source} is damaged:\n{}",
        damage.join("\n")
    );
    Ok(())
}
