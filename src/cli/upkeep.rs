//! `fitwell backup`, `restore`, `check`, `token` and `health`.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use super::options::DataDir;
use super::stop_signal;
use crate::client::Client;
use crate::store::{self, Directory};

#[derive(Args)]
pub struct Backup {
    /// A new or empty directory
    destination: PathBuf,

    #[command(flatten)]
    data: DataDir,
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let source = self.data.directory();
        unless_stopped(store::backup(&source, &self.destination)).await?;
        println!("copied {source} to {}", self.destination.display());
        Ok(())
    }
}

#[derive(Args)]
pub struct Restore {
    /// A directory that `fitwell backup` made
    backup: PathBuf,

    #[command(flatten)]
    data: DataDir,
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let (backup, directory) = (Directory::new(self.backup), self.data.directory());
        let ownership = directory.try_own().with_context(|| format!("cannot use {directory}"))?;
        let ownership =
            ownership.with_context(|| format!("{directory} is in use; stop its server first"))?;
        let replaced = unless_stopped(store::restore(&backup, &ownership)).await?;
        println!("restored {directory} from {backup}");
        if let Some(replaced) = replaced {
            println!("what it held is in {}; delete that when you are sure", replaced.display());
        }
        Ok(())
    }
}

/// At a signal, `copy` is dropped, and so removes what it has made.
async fn unless_stopped<T>(copy: impl Future<Output = Result<T>>) -> Result<T> {
    let stop = stop_signal()?;
    tokio::select! {
        result = copy => result,
        () = stop => Err(anyhow!("interrupted, so nothing was copied")),
    }
}

pub async fn check(data: &DataDir) -> Result<()> {
    let directory = data.directory();
    let damage = store::check(&directory).await?;
    damage.iter().for_each(|finding| println!("{finding}"));
    let orphans = directory.orphans();
    if orphans.read_dir().is_ok_and(|mut in_it| in_it.next().is_some()) {
        println!(
            "{} holds files that nothing names; delete them if you miss nothing",
            orphans.display()
        );
    }
    ensure!(
        damage.is_empty(),
        "{directory} is damaged; restore a backup, or delete what is listed"
    );
    println!("{directory} is sound");
    Ok(())
}

pub fn show_token(data: &DataDir) -> Result<()> {
    let directory = data.directory();
    let token = directory.token().with_context(|| format!("cannot read {directory}"))?;
    let token = token.with_context(|| {
        format!(
            "{directory} holds no token: one is made only for a server that listens beyond \
             loopback and is given none"
        )
    })?;
    println!("{token}");
    Ok(())
}

pub async fn check_health(data: &DataDir) -> Result<()> {
    let directory = data.directory();
    let owner =
        directory.owner().with_context(|| format!("no server is running on {directory}"))?;
    Client::remote(&owner.url, None)?.get("/readyz").await?;
    println!("ready");
    Ok(())
}
