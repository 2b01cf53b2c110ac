//! An answer that may be large. It is written out before it is sent, and past a small size to the
//! disk, so that a client who takes it slowly holds no memory.

use std::io::{self, BufWriter, Seek, Write};

use serde::Serialize;
use tempfile::{SpooledData, SpooledTempFile};

use super::core::Core;
use crate::domain::Result;
use crate::store::Download;

const MAX_BYTES_IN_MEMORY: usize = 1 << 20;
const BUFFER_BYTES: usize = 64 << 10;

pub struct Answer(BufWriter<SpooledTempFile>);

/// Writes a page of a list, a few items at a time.
pub struct PageWriter {
    answer: Answer,
    is_empty: bool,
}

impl Core {
    pub fn answer(&self) -> Answer {
        Answer(BufWriter::with_capacity(
            BUFFER_BYTES,
            self.store.files().spool(MAX_BYTES_IN_MEMORY),
        ))
    }
}

impl Answer {
    pub fn writer(&mut self) -> &mut impl Write {
        &mut self.0
    }

    pub fn finish(self) -> Result<Download> {
        Ok(match self.0.into_inner().map_err(io::IntoInnerError::into_error)?.into_inner() {
            SpooledData::InMemory(bytes) => Download::Bytes(bytes.into_inner()),
            SpooledData::OnDisk(mut file) => file.rewind().map(|()| Download::File(file))?,
        })
    }

    pub fn json(mut self, value: &impl Serialize) -> Result<Download> {
        self.write_json(value)?;
        self.finish()
    }

    pub fn page(mut self) -> Result<PageWriter> {
        self.0.write_all(br#"{"items":["#)?;
        Ok(PageWriter { answer: self, is_empty: true })
    }

    fn write_json(&mut self, value: &impl Serialize) -> io::Result<()> {
        Ok(serde_json::to_writer(&mut self.0, value)?)
    }
}

impl PageWriter {
    pub fn push(&mut self, item: &impl Serialize) -> Result<()> {
        if !std::mem::take(&mut self.is_empty) {
            self.answer.0.write_all(b",")?;
        }
        Ok(self.answer.write_json(item)?)
    }

    pub fn finish(self, next: Option<impl Serialize>) -> Result<Download> {
        let mut answer = self.answer;
        answer.0.write_all(br#"],"next":"#)?;
        answer.write_json(&next)?;
        answer.0.write_all(b"}")?;
        answer.finish()
    }
}
