//! A consistent copy of a data directory, taken whether or not a server is using it.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use sqlx::{ConnectOptions, Connection};

use super::{Directory, artifacts, connect_options};

/// Makes `destination` a data directory. It appears whole or not at all.
pub async fn backup(source: &Directory, destination: &Path) -> anyhow::Result<()> {
    ensure!(source.database().exists(), "{source} is not a fitwell data directory");
    let is_taken =
        destination.read_dir().map_or(destination.exists(), |mut in_it| in_it.any(|_| true));
    ensure!(!is_taken, "{} already exists; name a new or empty directory", destination.display());

    let destination = std::path::absolute(destination)?;
    let parent = destination.parent().context("the backup cannot be the root directory")?;
    fs::create_dir_all(parent)?;
    let partial = (tempfile::Builder::new().prefix(".fitwell-backup-"))
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(parent)?;
    let copy = Directory::new(partial.path());
    copy.create()?;

    // Taken before the snapshot, so that every file that the snapshot names stays until it is copied.
    let lock = source.open_backup_lock()?;
    lock.lock()?;
    let mut original = connect_options(&source.database()).read_only(true).connect().await?;
    let snapshot = copy.database();
    let snapshot_name = snapshot.to_str().context("the backup's path must be valid UTF-8")?;
    sqlx::query("VACUUM INTO ?").bind(snapshot_name).execute(&mut original).await?;
    original.close().await?;

    let mut copied = connect_options(&snapshot).read_only(true).connect().await?;
    for name in artifacts::named_files(&mut copied).await? {
        let to = copy.files().join(&name);
        fs::copy(source.files().join(&name), &to).with_context(|| format!("copying {name}"))?;
        File::open(to)?.sync_all()?;
    }
    copied.close().await?;
    drop(lock);

    for path in [&snapshot, &copy.files(), copy.path()] {
        File::open(path)?.sync_all()?;
    }
    fs::rename(partial.path(), &destination)?;
    Ok(File::open(parent)?.sync_all()?)
}
