//! JSON Lines, an array of objects, or an object that holds such an array, as `{"rows": […]}` does.
//! The text is streamed: no tree of it is built.

pub mod clean;
mod lines;
mod loose;
mod records;
mod values;

use std::io::{self, BufReader};

use loose::{Progress, Strict};
use records::Records;
use serde::de::DeserializeSeed;
use values::{Found, Reader, Role, not_rows};

use super::text::TextInput;
use crate::error::listed;
use crate::grid::Grid;
use crate::options::Settings;
use crate::{Error, Format, Parsed, Warning, infer};

/// Whether text starts as JSON does, rather than as a header such as `[id],[name]`.
pub fn is_json(start: &str) -> bool {
    let lines = start.split(['\n', '\r']).map(str::trim_start);
    let lines = lines
        .skip_while(|line| line.is_empty() || line.starts_with("//") || line.starts_with("```"));
    let start: Vec<u8> = lines.flat_map(str::bytes).filter(|&byte| byte != b' ').take(64).collect();
    match start.as_slice() {
        [b'{' | b'['] | [b'{', b'"' | b'}' | b'/', ..] | [b'[', b'{' | b'[' | b']' | b'/', ..] => {
            true
        }
        [b'{', rest @ ..] => {
            rest.iter().find(|byte| b":,}".contains(byte)).is_none_or(|&byte| byte == b':')
        }
        [b'[', b'0'..=b'9' | b'"', rest @ ..] => {
            rest.iter().find(|byte| b",]".contains(byte)) == Some(&b',')
        }
        _ => false,
    }
}

pub fn read(text: &TextInput, settings: &Settings) -> Result<Parsed, Error> {
    let grid = infer::scan_until_sure(|keep_as_text| {
        if let Some(grid) = lines::scan(text, settings, keep_as_text) {
            return Ok(grid);
        }
        // Whether a first object holds the rows or is one shows only at its end.
        match scan(text, Role::Wrapper, Records::new(settings, keep_as_text), settings)? {
            Some(grid) => Ok(grid),
            None => scan(text, Role::Row, Records::new(settings, keep_as_text), settings)?
                .ok_or_else(not_rows),
        }
    })?;
    infer::finish(grid, settings, Format::of("json"))
}

/// Reads with the first value in the given role. `None` if that was `Wrapper`, but it is a row.
fn scan(
    text: &TextInput,
    first: Role,
    records: Records,
    settings: &Settings,
) -> Result<Option<Grid>, Error> {
    let progress = Progress::default();
    let stream = Strict::new(BufReader::new(text.reader()?), &progress, settings.limits);
    let mut parser = serde_json::Deserializer::from_reader(stream);
    let mut reader = Reader::new(records, &progress);
    let mut role = first;
    loop {
        let first_line = progress.line();
        if let Err(cause) = reader.value(role).deserialize(&mut parser) {
            return Err(reader.failure.unwrap_or_else(|| match cause.is_io() {
                true => io::Error::from(cause).into(),
                false if cause.is_eof() => Error::invalid(
                    "invalid_json",
                    format!(
                        "the file is cut short, inside the JSON that starts on line {first_line}"
                    ),
                ),
                false => Error::invalid(
                    "invalid_json",
                    format!("the JSON that starts on line {first_line} is broken: {cause}"),
                ),
            }));
        }
        // `end` only peeks, and fails if another value follows.
        let is_last = match parser.end() {
            Err(cause) if cause.is_io() => return Err(io::Error::from(cause).into()),
            end => end.is_ok(),
        };
        let Found { is_object, has_rows, has_cell, has_empty_list, .. } = reader.found;
        match role {
            Role::Wrapper if is_last && has_empty_list && !has_cell => break,
            Role::Wrapper if is_object && is_last && !has_rows && !has_cell => {
                return Err(not_rows());
            }
            Role::Wrapper if is_object && !(is_last && has_rows) => return Ok(None),
            _ if is_last => break,
            Role::Wrapper => role = Role::Rows,
            _ => {}
        }
    }
    let mut grid = reader.records.finish()?;
    grid.repairs = progress.repairs.take();
    let ignored = reader.found.other_keys;
    if let count @ 1.. = ignored.len() {
        let detail = format!("Only the rows were read, and not {}.", listed(ignored, count));
        grid.warnings.push(Warning::new("ignored_keys", detail));
    }
    Ok(Some(grid))
}
