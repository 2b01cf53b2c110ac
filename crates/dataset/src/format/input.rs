//! The bytes of a file, in memory or on disk, which any number of readers can go through.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use crate::Error;
use crate::options::Settings;

/// Unpacked or converted data up to this size stays in memory.
pub const MOST_BYTES_IN_MEMORY: usize = 16 << 20;

/// A cursor; a clone has its own position.
#[derive(Clone)]
pub struct Input {
    storage: Storage,
    len: u64,
    position: u64,
}

#[derive(Clone)]
enum Storage {
    Memory(Bytes),
    Disk(Arc<Mutex<File>>),
}

impl From<Vec<u8>> for Input {
    fn from(bytes: Vec<u8>) -> Self {
        Self { len: bytes.len() as u64, storage: Storage::Memory(bytes.into()), position: 0 }
    }
}

impl Input {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of_file(File::open(path)?)
    }

    fn of_file(file: File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        Ok(Self { storage: Storage::Disk(Arc::new(Mutex::new(file))), len, position: 0 })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    /// Up to `count` bytes from a position.
    pub fn bytes(&self, position: u64, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len.saturating_sub(position).min(count as u64) as usize];
        self.at(position).read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.storage {
            _ if self.position >= self.len => 0,
            Storage::Memory(bytes) => (&bytes[self.position as usize..]).read(buffer)?,
            Storage::Disk(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(self.position))?;
                file.read(buffer)?
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Input {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Collects unpacked or converted bytes: in memory at first, then in a file that has no name, so
/// that nothing is left behind however reading ends.
pub struct Spool<'a> {
    settings: &'a Settings<'a>,
    memory: Vec<u8>,
    file: Option<BufWriter<File>>,
    written: u64,
}

impl<'a> Spool<'a> {
    pub fn new(settings: &'a Settings<'a>) -> Self {
        Self { settings, memory: Vec::new(), file: None, written: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.written += bytes.len() as u64;
        self.settings.limits.check_decompressed(self.written)?;
        if self.file.is_none() && self.written > MOST_BYTES_IN_MEMORY as u64 {
            let beside =
                self.settings.scratch.and_then(|folder| tempfile::tempfile_in(folder).ok());
            let file =
                self.file.insert(BufWriter::new(beside.map_or_else(tempfile::tempfile, Ok)?));
            file.write_all(&std::mem::take(&mut self.memory))?;
        }
        match &mut self.file {
            Some(file) => file.write_all(bytes)?,
            None => self.memory.extend_from_slice(bytes),
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<Input> {
        match self.file {
            Some(file) => Input::of_file(file.into_inner()?),
            None => Ok(self.memory.into()),
        }
    }
}
