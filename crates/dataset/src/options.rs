//! What the caller says about a file, and what was detected.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Reading;

/// Overrides of what would be detected.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReadOptions {
    /// One character, or `comma`, `semicolon`, `tab`, `pipe` or `space` (runs of spaces).
    pub delimiter: Option<String>,
    /// The decimal mark: `.` or `,` (also `point` or `comma`).
    pub decimal: Option<String>,
    /// Whether the table's first row holds the names of the columns.
    pub header: Option<bool>,
    /// A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
    pub encoding: Option<String>,
    /// `dmy`, `mdy`, `ymd`, or a strftime pattern such as `%d/%m/%Y`.
    pub date_format: Option<String>,
    /// A workbook's sheet, by name or by position from 1; or the file to read in a zip.
    pub sheet: Option<String>,
    /// For predictions: these columns are read as they were in training, with no guessing.
    #[serde(skip)]
    #[param(ignore)]
    pub expected: Vec<Reading>,
}

/// Sizes past which a file is refused.
#[derive(Clone, Debug)]
pub struct Limits {
    /// Bytes that a compressed file may unpack to.
    pub decompressed_bytes: u64,
    pub columns: usize,
    pub cell_bytes: usize,
    /// Distinct values of one category column.
    pub categories: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            decompressed_bytes: 8 << 30,
            columns: 50_000,
            cell_bytes: 1 << 20,
            categories: 10_000_000,
        }
    }
}

/// What kind of file it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Format {
    /// `csv`, `json`, `xlsx`, `parquet` or `npz`.
    pub kind: String,
    /// `gzip` or `zip`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compression: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
}
