//! Makes strict JSON of what programs and people write: Python's `NaN` and `Infinity`, spare
//! commas, `//` comments and code fences. Lines keep their numbers.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, Read};

use crate::Limits;
use crate::grid::{Repair, Repairs};

/// What the reader of the JSON wants to know while the parser holds the stream.
#[derive(Default)]
pub struct Progress {
    /// Line ends that the parser has passed.
    pub lines_passed: Cell<u64>,
    pub repairs: RefCell<Repairs>,
}

impl Progress {
    pub fn line(&self) -> u64 {
        self.lines_passed.get() + 1
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Between,
    Text,
    Escape,
    Comment,
}

pub struct Strict<'a, R> {
    source: R,
    filter: Filter<'a>,
    served: usize,
}

struct Filter<'a> {
    output: Vec<u8>,
    state: State,
    /// A number or a bare word that is not yet complete.
    word: Vec<u8>,
    /// A comma is held back until what follows shows whether it is spare.
    holds_comma: bool,
    depth: usize,
    text_bytes: usize,
    line: u64,
    previous: u8,
    progress: &'a Progress,
    limits: &'a Limits,
}

impl<'a, R: BufRead> Strict<'a, R> {
    pub fn new(source: R, progress: &'a Progress, limits: &'a Limits) -> Self {
        let filter = Filter {
            output: Vec::new(),
            state: State::Between,
            word: Vec::new(),
            holds_comma: false,
            depth: 0,
            text_bytes: 0,
            line: 1,
            previous: 0,
            progress,
            limits,
        };
        Self { source, filter, served: 0 }
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        let filter = &mut self.filter;
        filter.output.clear();
        self.served = 0;
        while filter.output.is_empty() {
            let block = self.source.fill_buf()?;
            let length = block.len();
            if length == 0 {
                filter.end_word();
                break;
            }
            for &byte in block {
                filter.push(byte);
                filter.limits.check_cell(filter.text_bytes + filter.word.len(), || {
                    format!("line {}", filter.line)
                })?;
            }
            self.source.consume(length);
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Strict<'_, R> {
    /// One byte at a time, which is how serde_json asks.
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.served == self.filter.output.len() {
            self.refill()?;
        }
        let (Some(&byte), Some(slot)) = (self.filter.output.get(self.served), buffer.first_mut())
        else {
            return Ok(0);
        };
        *slot = byte;
        self.served += 1;
        if byte == b'\n' {
            self.filter.progress.lines_passed.update(|lines| lines + 1);
        }
        Ok(1)
    }
}

impl Filter<'_> {
    #[inline]
    fn push(&mut self, byte: u8) {
        let previous = std::mem::replace(&mut self.previous, byte);
        match (self.state, byte) {
            (State::Text, b'"') => {
                (self.state, self.text_bytes) = (State::Between, 0);
                self.output.push(byte);
            }
            (State::Text | State::Escape, _) => {
                self.state = if (self.state, byte) == (State::Text, b'\\') {
                    State::Escape
                } else {
                    State::Text
                };
                self.text_bytes += usize::from(self.state == State::Text);
                self.output.push(byte);
            }
            (_, b'\n') if previous == b'\r' => {}
            (_, b'\n' | b'\r') => {
                self.end_word();
                (self.state, self.line) = (State::Between, self.line + 1);
                self.output.push(b'\n');
            }
            (State::Comment, _) => {}
            (State::Between, _) => self.push_between(byte),
        }
    }

    fn push_between(&mut self, byte: u8) {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.') {
            return self.word.push(byte);
        }
        self.end_word();
        match byte {
            b' ' | b'\t' => {}
            b'/' | b'`' => {
                self.state = State::Comment;
                return self.note_repair();
            }
            b',' if self.depth == 0 => return self.note_repair(),
            b',' => {
                self.release_comma();
                self.holds_comma = true;
                return;
            }
            b'}' | b']' => {
                if std::mem::take(&mut self.holds_comma) {
                    self.note_repair();
                }
                self.depth = self.depth.saturating_sub(1);
            }
            _ => {
                self.release_comma();
                self.depth += usize::from(matches!(byte, b'{' | b'['));
                if byte == b'"' {
                    self.state = State::Text;
                }
            }
        }
        self.output.push(byte);
    }

    fn end_word(&mut self) {
        if self.word.is_empty() {
            return;
        }
        self.release_comma();
        // An integer too long for 64 bits keeps its digits as a string.
        let is_long = self.word.len() > 18 && self.word.iter().all(u8::is_ascii_digit);
        match self.word.as_slice() {
            b"NaN" => self.output.extend(b"null"),
            word if is_long || matches!(word, b"Infinity" | b"-Infinity") => {
                self.output.extend([b"\"", word, b"\""].concat())
            }
            word => self.output.extend(word),
        }
        self.word.clear();
    }

    fn release_comma(&mut self) {
        if std::mem::take(&mut self.holds_comma) {
            self.output.push(b',');
        }
    }

    fn note_repair(&self) {
        self.progress.repairs.borrow_mut().add(Repair::LooseJson, self.line);
    }
}
