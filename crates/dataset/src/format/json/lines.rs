//! Large JSON Lines files, read on every core.
//!
//! This is only a short cut, for strict JSON whose first rows show all its keys. At anything else it
//! gives up, and the general reader starts again.

use std::io::{BufRead, BufReader, Read};

use memchr::memchr_iter;
use serde::de::DeserializeSeed;

use super::loose::Progress;
use super::records::Records;
use super::values::{Reader, Role};
use crate::Error;
use crate::format::parallel;
use crate::format::text::TextInput;
use crate::grid::Grid;
use crate::options::Settings;

const CHUNK_BYTES: u64 = 1 << 19;

/// Whole lines.
struct Chunk {
    text: Vec<u8>,
    lines_before: u64,
    lines: usize,
}

pub fn scan(text: &TextInput, settings: &Settings, keep_as_text: &[usize]) -> Option<Grid> {
    if text.input.len() < 2 * CHUNK_BYTES {
        return None;
    }
    let longest_line = settings.limits.cell_bytes;
    let mut chunks = chunks(BufReader::new(text.reader().ok()?), longest_line);
    let first = Records::new(settings, keep_as_text);
    let mut first = read(&chunks.next()?.ok()?, first, longest_line)?;
    // One object alone may hold the rows rather than be one.
    if first.grid.rows < 2 {
        return None;
    }
    first.type_columns();
    let grid = std::mem::replace(&mut first.grid, Grid::new(Vec::new(), "line"));
    let rest = parallel::read_rest(grid, chunks, settings.limits, |chunk, pattern| {
        let capacity = chunk.lines.min(chunk.text.len() / pattern.columns.len().max(1));
        let part = read(&chunk, first.sibling(pattern.sibling(capacity)), longest_line);
        let part = part.and_then(|part| part.into_rows_like(&first));
        part.ok_or_else(|| Error::invalid("invalid_json", "the rows are not all alike"))
    });
    first.grid = rest.ok()?;
    first.finish().ok()
}

fn chunks(
    mut reader: impl BufRead + Send,
    longest_line: usize,
) -> impl Iterator<Item = Result<Chunk, Error>> + Send {
    let mut lines_so_far = 0;
    let mut next = move || {
        let mut text = Vec::with_capacity(CHUNK_BYTES as usize + 4096);
        reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut text)?;
        reader.by_ref().take(longest_line as u64 + 1).read_until(b'\n', &mut text)?;
        let (lines_before, lines) = (lines_so_far, memchr_iter(b'\n', &text).count());
        lines_so_far += lines as u64;
        Ok((!text.is_empty()).then_some(Chunk { text, lines_before, lines }))
    };
    std::iter::from_fn(move || next().transpose())
}

fn read<'a>(chunk: &Chunk, records: Records<'a>, longest_line: usize) -> Option<Records<'a>> {
    let progress = Progress::default();
    let mut reader = Reader::new(records, &progress);
    for (passed, line) in (chunk.lines_before..).zip(str::from_utf8(&chunk.text).ok()?.lines()) {
        if line.len() > longest_line {
            return None;
        }
        if !line.is_empty() {
            progress.lines_passed.set(passed);
            let mut parser = serde_json::Deserializer::from_str(line);
            reader.value(Role::Row).deserialize(&mut parser).and_then(|()| parser.end()).ok()?;
        }
    }
    Some(reader.records).filter(|records| !records.has_rounded)
}
