//! Cuts a stream of text into chunks of whole records, which can be read side by side.

use std::io::{self, Read};

use memchr::{memchr, memrchr2};

use super::split::{Record, Splitter, count_lines};
use crate::delimiter::Delimiter;
use crate::format::text::LINE_BYTES;
use crate::{Error, Limits};

/// The first chunk is read as text and settles the layout, so it is small; but it has this many
/// lines, however wide they are.
const FIRST_CHUNK_BYTES: usize = 1 << 17;
const FIRST_CHUNK_LINES: u64 = 64;
const CHUNK_BYTES: usize = 1 << 19;
/// The last chunk has at least this much, so that the footnotes are all in it.
const TAIL_BYTES: usize = 1 << 16;

pub struct Chunk {
    pub text: String,
    pub first_line: u64,
    pub lines: u64,
    pub is_last: bool,
}

pub struct Chunks<'a, R> {
    reader: R,
    pending: Vec<u8>,
    is_drained: bool,
    is_finished: bool,
    line: u64,
    target_bytes: usize,
    pub delimiter: Delimiter,
    limits: &'a Limits,
}

impl<'a, R: Read> Chunks<'a, R> {
    /// `reader` gives valid UTF-8.
    pub fn new(reader: R, limits: &'a Limits) -> io::Result<Self> {
        let (pending, target_bytes, delimiter) = (Vec::new(), FIRST_CHUNK_BYTES, Delimiter::None);
        let mut chunks = Self {
            reader,
            pending,
            is_drained: false,
            is_finished: false,
            line: 1,
            target_bytes,
            delimiter,
            limits,
        };
        chunks.fill()?;
        while !chunks.is_drained
            && count_lines(chunks.front()) < FIRST_CHUNK_LINES
            && chunks.target_bytes < LINE_BYTES
        {
            chunks.target_bytes *= 2;
            chunks.fill()?;
        }
        Ok(chunks)
    }

    /// The whole lines that the next chunk will be cut from, or all there is if none is whole.
    pub fn preview(&self) -> &str {
        let front = if self.is_drained { &self.pending } else { self.front() };
        let end = memrchr2(b'\n', b'\r', front).filter(|_| !self.is_drained);
        valid_start(&front[..end.unwrap_or(front.len())])
    }

    /// Drops first lines that are no part of the table, but keeps their places in the numbering.
    pub fn skip_lines(&mut self, bytes: usize) {
        self.line += count_lines(&self.pending[..bytes]);
        self.pending.drain(..bytes);
    }

    fn front(&self) -> &[u8] {
        &self.pending[..self.pending.len().min(self.target_bytes)]
    }

    fn fill(&mut self) -> io::Result<()> {
        let wanted = (self.target_bytes + TAIL_BYTES).saturating_sub(self.pending.len());
        if self.line > 1 {
            self.pending.reserve_exact(wanted);
        }
        self.is_drained =
            self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.pending)? < wanted;
        Ok(())
    }

    fn cut(&mut self) -> Result<Chunk, Error> {
        let end = loop {
            self.fill()?;
            if self.is_drained {
                break self.pending.len();
            }
            let is_overlong =
                self.target_bytes >= LINE_BYTES.max(self.limits.cell_bytes.saturating_mul(2));
            match self.last_record_end(is_overlong) {
                0 if is_overlong => return Err(self.refuse_record()),
                0 => self.target_bytes *= 2,
                end => break end,
            }
        };
        let rest = self.pending.split_off(end);
        let text = String::from_utf8(std::mem::replace(&mut self.pending, rest))
            .map_err(io::Error::other)?;
        let chunk = Chunk {
            first_line: self.line,
            lines: count_lines(text.as_bytes()),
            is_last: self.is_drained,
            text,
        };
        self.line += chunk.lines;
        self.target_bytes = CHUNK_BYTES;
        Ok(chunk)
    }

    /// Where the last whole record in the front of the pending text ends, or 0.
    fn last_record_end(&self, gives_up_on_quotes: bool) -> usize {
        let Some(last) = memrchr2(b'\n', b'\r', self.front()) else { return 0 };
        let bytes =
            &self.pending[..last + if self.pending[last..].starts_with(b"\r\n") { 2 } else { 1 }];
        if gives_up_on_quotes || memchr(b'"', bytes).is_none() {
            return bytes.len();
        }
        // Only a record with a quote can span lines, so only those are split here.
        let mut splitter = Splitter::new(valid_start(bytes), 0, self.delimiter, 0);
        let mut record = Record::default();
        while let Some(offset) = memchr(b'"', &bytes[splitter.at..]) {
            let before = &bytes[splitter.at..splitter.at + offset];
            splitter.at += memrchr2(b'\n', b'\r', before).map_or(0, |line_end| line_end + 1);
            if !splitter.read(&mut record) || record.is_cut_off {
                return record.start;
            }
        }
        bytes.len()
    }

    fn refuse_record(&self) -> Error {
        let mut splitter = Splitter::new(
            valid_start(self.front()),
            self.line,
            self.delimiter,
            self.limits.columns,
        );
        let record = splitter.next().unwrap_or_default();
        let checked = record
            .check_lengths(self.limits, "line")
            .and(self.limits.check_columns(record.cells.len()));
        checked.err().unwrap_or_else(|| Error::line_too_long(self.line, self.target_bytes))
    }
}

impl<R: Read> Iterator for Chunks<'_, R> {
    type Item = Result<Chunk, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = (!self.is_finished).then(|| self.cut())?;
        self.is_finished = chunk.as_ref().map_or(true, |chunk| chunk.is_last);
        Some(chunk)
    }
}

/// The text up to a character that a cut has split.
fn valid_start(bytes: &[u8]) -> &str {
    str::from_utf8(bytes)
        .or_else(|error| str::from_utf8(&bytes[..error.valid_up_to()]))
        .unwrap_or_default()
}
