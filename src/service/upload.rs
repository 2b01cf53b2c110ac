//! A file that arrives in a request: held in memory while it is small, and streamed to disk after.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use fitwell_dataset::{Limits, Parsed, ReadOptions};
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Service, blocking};
use crate::domain::{Problem, Result, size};
use crate::store::Files;

const BUFFER_BYTES: usize = 1 << 20;
/// Reading a plain file of numbers takes about this many times its size.
const MEMORY_PER_BYTE: u64 = 4;
/// By this much the allowance grows for a file that needs more, such as a compressed one.
const GROWTH: u64 = 8;
/// What the smallest files may use without a reservation. Few need a hundredth of it.
const MIN_ALLOWANCE_BYTES: u64 = 32 << 20;
/// The reader's code for passing `Limits::table_bytes`.
const TABLE_TOO_LARGE: &str = "table_too_large";

pub struct Spool {
    files: Arc<Files>,
    max_bytes: u64,
    n_bytes: u64,
    hash: Xxh3Default,
    buffer: Vec<u8>,
    file: Option<(tokio::fs::File, TempPath)>,
}

/// Dropping its last clone removes its file.
#[derive(Clone)]
pub struct Upload {
    n_bytes: u64,
    hash: u128,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Memory(Arc<Vec<u8>>),
    File(Arc<TempPath>),
}

impl Service {
    pub fn spool(&self) -> Spool {
        Spool {
            files: self.store.files().clone(),
            max_bytes: self.settings.max_upload_bytes,
            n_bytes: 0,
            hash: Xxh3Default::new(),
            buffer: Vec::new(),
            file: None,
        }
    }

    /// Reads a file, and calls `then` with it off the async threads. That may take `bytes_per_row` more.
    ///
    /// How much memory a file takes shows only in reading it. So it is read within what was reserved,
    /// and again within more if that was too little, up to all that a request may have.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        upload: Upload,
        options: ReadOptions,
        bytes_per_row: u64,
        then: impl FnOnce(Parsed) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let max_bytes = self.budget.max_request_bytes();
        let estimate = upload.n_bytes.saturating_mul(MEMORY_PER_BYTE);
        // Being generous while memory is free saves reading twice.
        let generous = estimate.saturating_mul(GROWTH).min(self.budget.free_request_bytes() / 2);
        let (mut wanted, mut input) = (estimate.max(generous), (upload, options, then));
        loop {
            let _memory = self.budget.reserve_for_request(wanted.min(max_bytes)).await?;
            let allowance = wanted.max(MIN_ALLOWANCE_BYTES).min(max_bytes);
            // Typing a column copies it.
            let limits = Limits { table_bytes: allowance / 2, ..self.settings.limits.clone() };
            let attempt = blocking(move || {
                let (upload, options, then) = input;
                match upload.read(&options, &limits, bytes_per_row) {
                    Err(problem) if problem.code == TABLE_TOO_LARGE && allowance < max_bytes => {
                        Ok(Continue((upload, options, then)))
                    }
                    parsed => upload.discard_during(|| then(parsed?)).map(Break),
                }
            });
            match attempt.await? {
                Break(done) => return Ok(done),
                Continue(returned) => {
                    (wanted, input) = (allowance.saturating_mul(GROWTH), returned)
                }
            }
        }
    }
}

impl Spool {
    pub fn check_size(&self, n_bytes: u64) -> Result<()> {
        if n_bytes <= self.max_bytes {
            return Ok(());
        }
        let detail = format!(
            "the file is over this service's limit of {}, which its `--max-upload` sets",
            size(self.max_bytes)
        );
        Err(Problem::new(413, "upload_too_large", detail))
    }

    pub async fn push(&mut self, chunk: &[u8]) -> Result<()> {
        self.n_bytes += chunk.len() as u64;
        self.check_size(self.n_bytes)?;
        self.hash.update(chunk);
        self.buffer.extend_from_slice(chunk);
        if self.buffer.len() < BUFFER_BYTES {
            return Ok(());
        }
        let (file, _) = match &mut self.file {
            Some(file) => file,
            none => {
                let (file, path) = self.files.scratch()?.into_parts();
                none.insert((file.into(), path))
            }
        };
        file.write_all(&self.buffer).await?;
        self.buffer.clear();
        Ok(())
    }

    pub async fn finish(self) -> Result<Upload> {
        let content = match self.file {
            None => Content::Memory(self.buffer.into()),
            Some((mut file, path)) => {
                file.write_all(&self.buffer).await?;
                file.flush().await?;
                Content::File(path.into())
            }
        };
        Ok(Upload { n_bytes: self.n_bytes, hash: self.hash.digest128(), content })
    }
}

impl Upload {
    pub fn hash(&self) -> u128 {
        self.hash
    }

    /// Unless it was too large to keep in memory.
    pub(super) fn bytes(&self) -> Option<&[u8]> {
        if let Content::Memory(bytes) = &self.content { Some(bytes) } else { None }
    }

    /// Removing a large file takes a while, which `work` need not wait for.
    fn discard_during<T>(self, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            if let Content::File(path) = self.content {
                scope.spawn(|| drop(path));
            }
            work()
        })
    }

    fn read(&self, options: &ReadOptions, limits: &Limits, bytes_per_row: u64) -> Result<Parsed> {
        let parsed = match &self.content {
            Content::Memory(bytes) => fitwell_dataset::read_bytes(bytes, options, limits)?,
            Content::File(path) => fitwell_dataset::read_file(path, options, limits)?,
        };
        let n_rows = parsed.table.rows();
        // The half of the allowance that typing the columns took is free again.
        match n_rows as u64 * bytes_per_row {
            needed if needed > limits.table_bytes => {
                let (needed, limit) = (size(needed), size(limits.table_bytes));
                let detail = format!(
                    "the answer for {n_rows} rows needs about {needed} of memory, and the limit is \
                     {limit}; send fewer rows at a time"
                );
                Err(Problem::new(413, TABLE_TOO_LARGE, detail))
            }
            _ => Ok(parsed),
        }
    }
}
