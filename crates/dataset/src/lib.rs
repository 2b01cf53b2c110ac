//! Bytes to typed columns or images, and their profile. No learning, HTTP or SQL.
//!
//! `format` finds the rows in a file and pushes their cells into a `grid`; `infer` decides what
//! each column is, with the help of `cell`, and makes the `table`.

mod cell;
mod delimiter;
mod error;
mod format;
mod grid;
mod infer;
mod options;
mod parsed;
mod table;

use std::path::Path;

pub use cell::label::{side_named, words};
pub use cell::missing::ALWAYS_MISSING;
pub use error::{Error, ErrorKind, Warning, counted, listed, quoted};
use format::Input;
pub use format::{Cell, read_clean_rows};
use options::Settings;
pub use options::{Format, Limits, ReadOptions, Room};
pub use parsed::Parsed;
pub use table::{ColumnProfile, ColumnType, Labels, MISSING, Reading, Table, Values};
pub use table::{FILE_COLUMN, IMAGE_COLUMN, LABEL_COLUMN, PixelFormat, SPLIT_COLUMN, Span, png};
pub use table::{is_key_name, is_measure_name};

/// Reads a table from a file of any supported format, which is told from its bytes. A large
/// compressed file is unpacked into a nameless temporary file beside it.
pub fn read_file(path: &Path, options: &ReadOptions, limits: &Limits) -> Result<Parsed, Error> {
    let settings = Settings::new(options, limits, path.parent())?;
    format::read(&Input::open(path)?, &settings)
}

/// Like [`read_file`], for bytes that are already in memory.
pub fn read_bytes(bytes: &[u8], options: &ReadOptions, limits: &Limits) -> Result<Parsed, Error> {
    format::read(&Input::from(bytes.to_vec()), &Settings::new(options, limits, None)?)
}
