//! SQLite keeps no checksums, so each JSON document is stored with its own.
//!
//! It is spelled in the four characters that JSON takes for blanks, after the document. So the text is
//! still JSON to SQL's functions and indexes, and to anybody who opens the database.

use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use xxhash_rust::xxh3::xxh3_64;

use crate::domain::{Problem, Result};

const BLANKS: [char; 4] = [' ', '\t', '\n', '\r'];
const SEAL_CHARS: usize = 16;

fn seal_of(json: &str) -> impl Iterator<Item = char> + use<> {
    let hash = xxh3_64(json.as_bytes());
    (0..SEAL_CHARS).map(move |digit| BLANKS[(hash >> (2 * digit)) as usize % BLANKS.len()])
}

pub fn sealed(json: &str) -> String {
    let mut text = String::with_capacity(json.len() + SEAL_CHARS);
    text.push_str(json);
    text.extend(seal_of(json));
    text
}

pub fn sealed_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(sealed(&serde_json::to_string(value)?))
}

/// The text in a column, without its seal. What schema 1 stored has none.
pub fn unsealed<'r>(row: &'r SqliteRow, column: &str) -> Result<Option<&'r str>> {
    let Some(text) = row.try_get::<Option<&str>, _>(column)? else { return Ok(None) };
    let json = text.trim_end_matches(BLANKS);
    let seal = &text[json.len()..];
    let is_intact =
        if seal.is_empty() { json.ends_with(['}', ']']) } else { seal.chars().eq(seal_of(json)) };
    if is_intact { Ok(Some(json)) } else { Err(damaged(column)) }
}

pub fn optional_parsed<T: DeserializeOwned>(row: &SqliteRow, column: &str) -> Result<Option<T>> {
    Ok(unsealed(row, column)?.map(serde_json::from_str).transpose()?)
}

pub fn parsed<T: DeserializeOwned>(row: &SqliteRow, column: &str) -> Result<T> {
    optional_parsed(row, column)?.ok_or_else(|| damaged(column))
}

fn damaged(column: &str) -> Problem {
    Problem::damaged(format_args!("the stored `{column}` is damaged"))
}
