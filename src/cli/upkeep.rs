//! `fitwell backup`, `fitwell token` and `fitwell health`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::options::DataDir;
use crate::client::Client;

#[derive(Args)]
pub struct Backup {
    /// A new or empty directory. To restore, serve it or copy it into place
    destination: PathBuf,

    #[command(flatten)]
    data: DataDir,
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let source = self.data.directory();
        crate::store::backup(&source, &self.destination).await?;
        println!("copied {source} to {}", self.destination.display());
        Ok(())
    }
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
