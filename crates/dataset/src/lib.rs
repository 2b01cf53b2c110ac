//! Bytes to typed columns, and their profile. No learning, HTTP or SQL.

mod cell;
mod error;
mod options;
mod table;

use std::path::Path;

pub use cell::number::Decimal;
pub use error::{Error, ErrorKind, Warning};
pub use options::{Format, Limits, ReadOptions};
pub use table::{ColumnProfile, ColumnType, Labels, MISSING, Reading, Table, Values};

/// A file as it was understood.
#[derive(Debug)]
pub struct Parsed {
    pub table: Table,
    /// Everything that was skipped or repaired.
    pub warnings: Vec<Warning>,
    pub format: Format,
}

/// Reads a table from a file of any supported format, which is told from its bytes.
pub fn read_file(path: &Path, options: &ReadOptions, limits: &Limits) -> Result<Parsed, Error> {
    read_bytes(&std::fs::read(path)?, options, limits)
}

/// Like [`read_file`], for bytes that are already in memory.
pub fn read_bytes(
    _bytes: &[u8],
    _options: &ReadOptions,
    _limits: &Limits,
) -> Result<Parsed, Error> {
    Err(Error::invalid("unsupported_format", "this build reads no file format"))
}
