//! A file that arrives in a request: held in memory while it is small, and streamed to disk after.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fitwell_dataset::{Limits, Parsed, ReadOptions, Room};
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;
use xxhash_rust::xxh3::Xxh3Default;

use super::core::{Core, blocking};
use super::memory::Reservation;
use crate::domain::{Kind, Problem, Result, size};
use crate::store::Files;

const BUFFER_BYTES: usize = 1 << 20;
/// Reading takes about this many times the size of the typed columns, since typing one copies it.
const MEMORY_PER_TABLE_BYTE: f64 = 5.0 / 3.0;
/// And the pieces of the file that are being parsed take this many times its size, up to a limit.
const BUFFERS_PER_FILE_BYTE: u64 = 6;
const MAX_BUFFERS_BYTES: u64 = 16 << 20;

/// The memory of a file that is being read, which grows with its table.
#[derive(Debug)]
struct Allowance {
    memory: Reservation,
    buffers_bytes: u64,
    /// The most that was asked for and not free.
    denied_bytes: AtomicU64,
}

impl Allowance {
    fn grow_to(&self, bytes: u64) -> bool {
        let has_grown = self.memory.grow_to(bytes);
        if !has_grown {
            self.denied_bytes.fetch_max(bytes, Ordering::Relaxed);
        }
        has_grown
    }
}

impl Room for Allowance {
    fn allows(&self, table_bytes: u64) -> bool {
        self.grow_to(self.buffers_bytes + (MEMORY_PER_TABLE_BYTE * table_bytes as f64) as u64)
    }
}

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

impl Core {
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

    /// Reads a file, and calls `then` with it off the async threads. That may take `more_bytes` for so
    /// many rows.
    ///
    /// How much memory a file takes shows only in reading it, so the reservation grows meanwhile. If that
    /// much is not free, it gives all back, waits for more, and starts again.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        upload: Upload,
        options: ReadOptions,
        more_bytes: impl Fn(usize) -> u64 + Send + 'static,
        then: impl FnOnce(Parsed) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let max_bytes = self.budget.max_request_bytes();
        let buffers_bytes =
            (BUFFERS_PER_FILE_BYTE * upload.n_bytes).min(MAX_BUFFERS_BYTES).min(max_bytes / 2);
        let table_bytes = ((max_bytes - buffers_bytes) as f64 / MEMORY_PER_TABLE_BYTE) as u64;
        let (mut wanted, mut input) = (buffers_bytes, (upload, options, more_bytes, then));
        loop {
            let memory = self.budget.reserve_for_request(wanted).await?;
            let allowance = Arc::new(Allowance { memory, buffers_bytes, denied_bytes: 0.into() });
            let limits = Limits {
                table_bytes,
                room: Some(allowance.clone()),
                ..self.settings.limits.clone()
            };
            let attempt = blocking(move || {
                let (upload, options, more_bytes, then) = input;
                let parsed = upload.read(&options, &limits).and_then(|parsed| {
                    let n_rows = parsed.table.rows();
                    let needed = parsed.table.held_bytes() as u64 + more_bytes(n_rows);
                    let has_room = needed <= max_bytes && allowance.grow_to(needed);
                    if has_room {
                        Ok(parsed)
                    } else {
                        Err(answer_too_large(n_rows, needed, max_bytes))
                    }
                });
                let (held, denied) =
                    (allowance.memory.bytes(), allowance.denied_bytes.load(Ordering::Relaxed));
                if parsed.is_err() && denied > held {
                    let wanted = denied.max(2 * held).min(max_bytes);
                    return Ok(Continue((wanted, (upload, options, more_bytes, then))));
                }
                upload.discard_during(|| then(parsed?)).map(Break)
            });
            match attempt.await? {
                Break(done) => return Ok(done),
                Continue(next) => (wanted, input) = next,
            }
        }
    }
}

fn answer_too_large(n_rows: usize, needed: u64, limit: u64) -> Problem {
    let (needed, limit) = (size(needed), size(limit));
    let detail = format!(
        "the answer for {n_rows} rows needs about {needed} of memory, and the limit is {limit}; send fewer rows at a time"
    );
    Problem::new(Kind::TooLarge, "table_too_large", detail)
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
        Err(Problem::new(Kind::TooLarge, "upload_too_large", detail))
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

    fn read(&self, options: &ReadOptions, limits: &Limits) -> Result<Parsed> {
        Ok(match &self.content {
            Content::Memory(bytes) => fitwell_dataset::read_bytes(bytes, options, limits)?,
            Content::File(path) => fitwell_dataset::read_file(path, options, limits)?,
        })
    }
}
