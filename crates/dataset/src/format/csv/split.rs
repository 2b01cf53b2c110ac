//! Text to records of cells, without copying.
//!
//! The `csv` crate cannot do this job: it knows no runs of spaces, takes a quote after a space for
//! text, and lets an unclosed quote swallow the rest of the file without a word.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter};

use crate::cell::label::is_blank;
use crate::delimiter::Delimiter;
use crate::{Error, Limits};

/// How far the end of a cell with misplaced quotes is looked for.
const LOOSE_QUOTE_BYTES: usize = 4096;

#[derive(Clone, Default)]
pub struct Record<'a> {
    pub cells: Vec<Cow<'a, str>>,
    /// The line that it starts on, and how many line breaks its cells hold.
    pub line: u64,
    pub inner_lines: u64,
    /// Where it lies in the text, line end included.
    pub start: usize,
    pub end: usize,
    pub has_quotes: bool,
    pub has_stray_quote: bool,
    /// The line of a quote that nothing on that line closes, and nothing after it closes properly.
    pub unclosed_quote: Option<u64>,
    /// That quote may yet be closed in text that is still to come.
    pub is_cut_off: bool,
}

impl Record<'_> {
    #[inline]
    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| is_blank(cell))
    }

    /// The cells that are not blank, trimmed, with their positions.
    pub fn filled(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> + Clone {
        self.cells.iter().map(|cell| cell.trim()).enumerate().filter(|(_, cell)| !is_blank(cell))
    }

    /// The number of cells up to the last that is filled.
    pub fn extent(&self) -> usize {
        self.filled().next_back().map_or(0, |(at, _)| at + 1)
    }

    pub fn cell(&self, at: usize) -> &str {
        self.cells.get(at).map_or("", |cell| cell.trim())
    }

    /// Takes commas and semicolons off the end of the last cell. True if there were any.
    pub fn drop_leftovers(&mut self) -> bool {
        let Some(Cow::Borrowed(last)) = self.cells.last_mut() else { return false };
        let length = last.len();
        *last = last.trim_end_matches([',', ';']);
        last.len() < length
    }

    pub fn is_comment(&self) -> bool {
        ["#", "//", "```", "%"].iter().any(|mark| self.cell(0).starts_with(mark))
    }

    /// `place` is the word for a line of this file.
    pub fn check_lengths(&self, limits: &Limits, place: &str) -> Result<(), Error> {
        let longest = self.cells.iter().map(|cell| cell.len()).max().unwrap_or(0);
        limits.check_cell(longest, || format!("{place} {}", self.line))
    }

    pub fn check_quotes(&self) -> Result<(), Error> {
        let Some(line) = self.unclosed_quote else { return Ok(()) };
        let detail = format!("the quote that opens a cell on line {line} is never closed");
        Err(Error::invalid("unclosed_quote", detail))
    }
}

pub struct Splitter<'a> {
    text: &'a str,
    pub at: usize,
    line: u64,
    delimiter: Delimiter,
    /// The bytes that end an unquoted cell.
    stops: [bool; 256],
    /// Cells past this many are dropped, so that a refusal costs no memory.
    most_cells: usize,
}

impl<'a> Splitter<'a> {
    pub fn new(text: &'a str, first_line: u64, delimiter: Delimiter, most_columns: usize) -> Self {
        let mut stops = [false; 256];
        let delimiters = match &delimiter {
            Delimiter::Byte(byte) => std::slice::from_ref(byte),
            Delimiter::Spaces => b" \t",
            Delimiter::None => b"",
        };
        delimiters.iter().chain(b"\r\n").for_each(|&byte| stops[usize::from(byte)] = true);
        Self {
            text,
            at: 0,
            line: first_line,
            delimiter,
            stops,
            most_cells: most_columns.saturating_add(1),
        }
    }

    /// Reads the next record into `record`, whose memory is reused. False at the end of the text.
    pub fn read(&mut self, record: &mut Record<'a>) -> bool {
        let bytes = self.text.as_bytes();
        if self.at == bytes.len() {
            return false;
        }
        let mut cells = std::mem::take(&mut record.cells);
        cells.clear();
        *record = Record { cells, line: self.line, start: self.at, ..Record::default() };
        if let Delimiter::Byte(delimiter) = self.delimiter {
            self.plain_cells(delimiter, &mut record.cells);
        }
        let by_spaces = self.delimiter == Delimiter::Spaces;
        loop {
            let first = self.skip_padding(self.at);
            if by_spaces {
                self.at = first;
                if matches!(bytes.get(first), None | Some(b'\r' | b'\n')) {
                    break;
                }
            }
            let quoted =
                if bytes.get(first) == Some(&b'"') { self.quoted(first + 1, record) } else { None };
            let cell = quoted.unwrap_or_else(|| Cow::Borrowed(self.unquoted()));
            if record.cells.len() < self.most_cells {
                record.cells.push(cell);
            }
            match bytes.get(self.at) {
                None | Some(b'\r' | b'\n') => break,
                Some(_) => self.at += 1,
            }
        }
        self.at += if bytes[self.at..].starts_with(b"\r\n") {
            2
        } else {
            usize::from(self.at < bytes.len())
        };
        self.line += 1 + record.inner_lines;
        record.end = self.at;
        true
    }

    /// Takes cells for as long as each ends in the delimiter and holds no quote. Finding their ends
    /// a block at a time, it does not mispredict at each one as a loop over bytes does.
    #[inline]
    fn plain_cells(&mut self, delimiter: u8, cells: &mut Vec<Cow<'a, str>>) {
        let (text, mut start, mut at) = (self.text, self.at, self.at);
        'blocks: while let Some(block) = text.as_bytes()[at..].first_chunk()
            && cells.len() + 64 < self.most_cells
        {
            let mut marks = special_bytes(block, delimiter);
            while marks != 0 {
                let end = at + marks.trailing_zeros() as usize;
                if text.as_bytes()[end] != delimiter {
                    break 'blocks;
                }
                cells.push(Cow::Borrowed(&text[start..end]));
                start = end + 1;
                marks &= marks - 1;
            }
            at += 64;
        }
        self.at = start;
    }

    #[inline]
    fn skip_padding(&self, mut at: usize) -> usize {
        let bytes = self.text.as_bytes();
        while bytes.get(at) == Some(&b' ')
            || (self.delimiter == Delimiter::Spaces && bytes.get(at) == Some(&b'\t'))
        {
            at += 1;
        }
        at
    }

    #[inline]
    fn unquoted(&mut self) -> &'a str {
        let rest = &self.text.as_bytes()[self.at..];
        let length =
            rest.iter().position(|&byte| self.stops[usize::from(byte)]).unwrap_or(rest.len());
        self.at += length;
        &self.text[self.at - length..self.at]
    }

    /// Where the cell ends, if the quote at this position closes one.
    fn closes(&self, quote: usize) -> Option<usize> {
        let end = if self.delimiter == Delimiter::Spaces {
            quote + 1
        } else {
            self.skip_padding(quote + 1)
        };
        self.text
            .as_bytes()
            .get(end)
            .is_none_or(|&byte| self.stops[usize::from(byte)])
            .then_some(end)
    }

    /// A cell in quotes as RFC 4180 has it. `None` if it must be read as plain text instead.
    fn quoted(&mut self, start: usize, record: &mut Record<'a>) -> Option<Cow<'a, str>> {
        let bytes = self.text.as_bytes();
        record.has_quotes = true;
        let (mut at, mut has_doubled) = (start, false);
        let quote = loop {
            match memchr(b'"', &bytes[at..]).map(|offset| at + offset) {
                Some(quote) if bytes.get(quote + 1) == Some(&b'"') => {
                    (at, has_doubled) = (quote + 2, true)
                }
                quote => break quote,
            }
        };
        let Some((quote, end)) = quote.and_then(|quote| Some((quote, self.closes(quote)?))) else {
            record.is_cut_off |= quote.is_none();
            return self.loosely_quoted(start, record);
        };
        let cell = &self.text[start..quote];
        self.at = end;
        if cell.bytes().any(|byte| byte == b'\n' || byte == b'\r') {
            record.inner_lines += count_lines(cell.as_bytes());
        }
        Some(if has_doubled { Cow::Owned(cell.replace("\"\"", "\"")) } else { Cow::Borrowed(cell) })
    }

    /// A cell whose inner quotes are not doubled. It ends on its own line, so no row is swallowed.
    #[cold]
    fn loosely_quoted(&mut self, start: usize, record: &mut Record<'a>) -> Option<Cow<'a, str>> {
        let bytes = self.text.as_bytes();
        record.has_stray_quote = true;
        let line = bytes[start..]
            .iter()
            .take(LOOSE_QUOTE_BYTES)
            .take_while(|byte| !matches!(byte, b'\r' | b'\n'));
        let mut has_partner = false;
        for quote in
            memchr_iter(b'"', &bytes[start..start + line.count()]).map(|offset| start + offset)
        {
            let opens_next_cell =
                self.delimiter != Delimiter::Spaces && self.stops[usize::from(bytes[quote - 1])];
            if opens_next_cell {
                break;
            }
            if let Some(end) = self.closes(quote).filter(|_| bytes[quote - 1] != b'\\') {
                self.at = end;
                return Some(Cow::Owned(self.text[start..quote].replace("\\\"", "\"")));
            }
            has_partner = true;
        }
        // Tab-separated files are often written with no quoting at all.
        if !has_partner && self.delimiter != Delimiter::Byte(b'\t') {
            record.unclosed_quote.get_or_insert(record.line + record.inner_lines);
        }
        None
    }
}

impl<'a> Iterator for Splitter<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        let mut record = Record::default();
        self.read(&mut record).then_some(record)
    }
}

/// A bit for each delimiter, quote or line end in the block.
#[inline]
fn special_bytes(block: &[u8; 64], delimiter: u8) -> u64 {
    let flags = block.map(|byte| {
        u8::from((byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r'))
    });
    // The product gathers the low bits of eight bytes in its top byte.
    let gather =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |marks, eight| marks << 8 | gather(eight))
}

/// Line ends of any kind: LF, CRLF or CR.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}
