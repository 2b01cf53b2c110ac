//! A file that a command sends to the API.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::http::{Request, Response, header};
use bytes::Bytes;
use clap::Args;
use futures_util::TryStreamExt;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::progress::{Output, State};
use crate::client::{self, Client};
use crate::domain::size;

const CHUNK_BYTES: usize = 256 << 10;
/// Most files are through before this, and need no progress.
const PROGRESS_DELAY: Duration = Duration::from_secs(1);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct ReadOptions {
    /// How to read the file, where that cannot be told: delimiter=tab, decimal=comma, header=false,
    /// header_line=3, encoding=latin1, date_format=dmy, time_zone=Asia/Tokyo, missing_codes=none,
    /// label_column=NAME or sheet=NAME
    #[arg(long, value_name = "OPTION=VALUE", requires = "file")]
    read: Vec<String>,
}

pub struct Input {
    file: File,
    name: String,
    options: Vec<(String, String)>,
}

impl ReadOptions {
    /// Call it before connecting. A pipe is read to its end here, because the command that fills it
    /// may need the data directory first.
    pub async fn open(&self, path: &Path) -> Result<Input> {
        let options = self.read.iter().map(|option| option.split_once('=').unwrap_or((option, "")));
        let options = options.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let name = path.file_name().filter(|&name| name != "-");
        let name = name.map_or("standard input".into(), |name| name.to_string_lossy()).into_owned();
        let file = read_with(path, |mut file| {
            if !file.metadata()?.is_file() {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut file, &mut copy)?;
                copy.rewind()?;
                return Ok(copy);
            }
            Ok(file)
        });
        Ok(Input { file: file.await?, name, options })
    }
}

/// Opens a file, or standard input for `-`, on a thread where waiting does not hold up Ctrl-C.
pub async fn read_with<T: Send + 'static>(
    path: &Path,
    read: fn(File) -> io::Result<T>,
) -> Result<T> {
    let owned = path.to_owned();
    let opened = tokio::task::spawn_blocking(move || match owned == Path::new("-") {
        true => read(io::stdin().as_fd().try_clone_to_owned()?.into()),
        false => read(File::open(owned)?),
    });
    opened.await?.with_context(|| format!("cannot read {}", path.display()))
}

impl Input {
    /// The new dataset.
    pub async fn upload(self, client: &Client, output: Output) -> Result<Value> {
        let query = vec![("name", self.name.clone())];
        let answer = self.post(client, "/v1/datasets", query, "application/json", output).await?;
        client::json(answer.into_body())
    }

    pub async fn post(
        mut self,
        client: &Client,
        route: &str,
        query: Vec<(&str, String)>,
        accept: &str,
        output: Output,
    ) -> Result<Response<Bytes>> {
        let options = self.options.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let path = client::with_query(route, query.into_iter().chain(options));
        let total = self.file.metadata()?.len().saturating_sub(self.file.stream_position()?);
        let sent = Arc::new(AtomicU64::new(0));
        let counter = sent.clone();
        let file = tokio::fs::File::from_std(self.file).take(total);
        let chunks = ReaderStream::with_capacity(file, CHUNK_BYTES).inspect_ok(move |chunk| {
            counter.fetch_add(chunk.len() as u64, Ordering::Relaxed);
        });
        let request = (Request::post(path).header(header::ACCEPT, accept))
            .header(header::CONTENT_LENGTH, total)
            .body(Body::from_stream(chunks))?;
        tokio::select! {
            answer = client.send(request) => answer,
            never = show_progress(&sent, total, output) => never,
        }
    }
}

async fn show_progress<T>(sent: &AtomicU64, total: u64, output: Output) -> T {
    let mut progress = output.progress();
    tokio::time::sleep(PROGRESS_DELAY).await;
    loop {
        let done = sent.load(Ordering::Relaxed);
        let eta_s = progress.elapsed().as_secs_f64() * (total - done) as f64 / done as f64;
        progress.show(State {
            phase: if done < total { "sending" } else { "reading" },
            done,
            total: Some(total),
            count: format!("{} of {}", size(done), size(total)),
            eta_s: (done < total).then_some(eta_s),
            detail: None,
        });
        tokio::time::sleep(PROGRESS_INTERVAL).await;
    }
}
