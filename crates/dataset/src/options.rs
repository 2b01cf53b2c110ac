//! What the caller says about a file, and what was detected.

use std::path::Path;
use std::sync::Arc;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::cell::date::DateFormat;
use crate::cell::number::Decimal;
use crate::cell::zone::Zone;
use crate::delimiter::Delimiter;
use crate::error::quoted;
use crate::{Error, Reading};

/// Overrides of what would be detected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReadOptions {
    /// One character, or `comma`, `semicolon`, `tab`, `pipe` or `space` (runs of spaces).
    pub delimiter: Option<String>,
    /// The decimal mark: `.` or `,` (also `point` or `comma`).
    pub decimal: Option<String>,
    /// Whether the table's first row holds the names of the columns.
    pub header: Option<bool>,
    /// The line, or a sheet's row, that holds the names, from 1. All above it is skipped.
    #[param(minimum = 1)]
    pub header_line: Option<u64>,
    /// A WHATWG label, such as `utf-8`, `windows-1252` or `utf-16le`.
    pub encoding: Option<String>,
    /// `dmy`, `mdy`, `ymd`, or a strftime pattern such as `%d/%m/%Y`.
    pub date_format: Option<String>,
    /// The zone of times that name none, such as `Europe/Berlin` or `+09:00`.
    pub time_zone: Option<String>,
    /// Numbers that stand for a missing value, joined by commas; or `none`, to keep all as they are.
    pub missing_codes: Option<String>,
    /// In a zip of images with a table, the column that has their labels.
    pub label_column: Option<String>,
    /// A workbook's sheet, by name or by position from 1; or the file to read in a zip.
    pub sheet: Option<String>,
    /// For predictions: these columns are read as they were in training, with no guessing.
    #[serde(skip)]
    #[param(ignore)]
    pub expected: Vec<Reading>,
}

/// Memory that is handed out as a table grows.
pub trait Room: std::fmt::Debug + Send + Sync {
    /// Whether the table may take this many bytes in all.
    fn allows(&self, table_bytes: u64) -> bool;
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
    /// Bytes that the typed columns may take in memory while the file is read.
    pub table_bytes: u64,
    /// Is asked before they grow. If it says no, that counts as passing `table_bytes`.
    pub room: Option<Arc<dyn Room>>,
    /// The images in one set.
    pub images: usize,
    /// The pixels of one image file, and of all the files of a set, before they are resized.
    pub image_pixels: u64,
    pub set_pixels: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            decompressed_bytes: 8 << 30,
            columns: 50_000,
            cell_bytes: 1 << 20,
            categories: 10_000_000,
            table_bytes: 8 << 30,
            room: None,
            images: 2_000_000,
            image_pixels: 120_000_000,
            set_pixels: 50_000_000_000,
        }
    }
}

impl Limits {
    pub(crate) fn check_decompressed(&self, bytes: u64) -> Result<(), Error> {
        let limit = self.decompressed_bytes;
        refuse_if(bytes > limit, "decompressed_too_large", || {
            format!("the file decompresses to more than the limit of {limit} bytes")
        })
    }

    pub(crate) fn check_columns(&self, columns: usize) -> Result<(), Error> {
        refuse_if(columns > self.columns, "too_many_columns", || {
            format!("the table has more than the limit of {} columns", self.columns)
        })
    }

    pub(crate) fn check_cell(&self, bytes: usize, place: impl Fn() -> String) -> Result<(), Error> {
        let limit = self.cell_bytes;
        refuse_if(bytes > limit, "cell_too_long", || {
            format!("{} has a cell longer than the limit of {limit} bytes", place())
        })
    }

    pub(crate) fn check_categories(&self, column: &str, distinct: usize) -> Result<(), Error> {
        refuse_if(distinct > self.categories, "too_many_categories", || {
            let (column, limit) = (quoted(column), self.categories);
            format!("column {column} has {distinct} distinct categories; the limit is {limit}")
        })
    }

    pub(crate) fn check_images(&self, images: usize) -> Result<(), Error> {
        refuse_if(images > self.images, "too_many_images", || {
            format!("there are {images} images; the limit is {}", self.images)
        })
    }

    /// No picture needs a file much larger than its pixels are unpacked.
    pub(crate) fn check_image_file(&self, name: &str, bytes: u64) -> Result<(), Error> {
        let limit = 4 * self.image_pixels;
        refuse_if(bytes > limit, "decompressed_too_large", || {
            format!("{name} is larger than the limit of {limit} bytes for one image")
        })
    }

    pub(crate) fn check_pixels(&self, name: &str, own: u64, so_far: u64) -> Result<(), Error> {
        refuse_if(own > self.image_pixels, "too_many_pixels", || {
            format!("{name} has {own} pixels; the limit is {}", self.image_pixels)
        })?;
        refuse_if(so_far > self.set_pixels, "too_many_pixels", || {
            let limit = self.set_pixels;
            format!("the images have more than the limit of {limit} pixels in all; scale them down")
        })
    }

    pub(crate) fn has_room(&self, bytes: u64) -> bool {
        bytes <= self.table_bytes && self.room.as_ref().is_none_or(|room| room.allows(bytes))
    }

    pub(crate) fn check_table(&self, bytes: u64) -> Result<(), Error> {
        refuse_if(!self.has_room(bytes), "table_too_large", || {
            format!("the table needs more than the limit of {} bytes of memory", self.table_bytes)
        })
    }
}

fn refuse_if(over: bool, code: &'static str, detail: impl Fn() -> String) -> Result<(), Error> {
    if over { Err(Error::too_large(code, detail())) } else { Ok(()) }
}

/// The options once they are checked, with the limits.
#[derive(Clone)]
pub(crate) struct Settings<'a> {
    pub delimiter: Option<Delimiter>,
    pub decimal: Option<Decimal>,
    pub header: Option<bool>,
    pub header_line: Option<u64>,
    pub encoding: Option<&'static Encoding>,
    pub date_format: Option<DateFormat>,
    pub time_zone: Option<Zone>,
    pub missing_codes: Option<Vec<f64>>,
    pub label_column: Option<&'a str>,
    pub sheet: Option<&'a str>,
    /// If the text is a workbook's sheet, the cells of its widest row.
    pub sheet_width: Option<usize>,
    /// The rows of that sheet, in order, whose formulas sum up other rows.
    pub total_rows: &'a [u64],
    pub expected: &'a [Reading],
    pub limits: &'a Limits,
    /// Where temporary files go, if not in the system's directory.
    pub scratch: Option<&'a Path>,
}

impl<'a> Settings<'a> {
    pub fn is_sheet(&self) -> bool {
        self.sheet_width.is_some()
    }

    /// Whether the rows are to be predicted, by the `expected` columns of a model.
    pub fn is_predicting(&self) -> bool {
        !self.expected.is_empty()
    }

    pub fn trained(&self, name: &str) -> Option<&'a Reading> {
        self.expected.iter().find(|reading| reading.name == name)
    }

    pub fn new(
        options: &'a ReadOptions,
        limits: &'a Limits,
        scratch: Option<&'a Path>,
    ) -> Result<Self, Error> {
        let delimiters = "one ASCII character, or comma, semicolon, tab, pipe or space";
        let encodings = "a name such as utf-8, windows-1252 or utf-16le";
        let date_formats = "dmy, mdy, ymd, or a pattern with a year such as %d/%m/%Y";
        let encoding = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
        let zones = "a name such as Europe/Berlin or UTC, or an offset such as +09:00";
        let codes = |list: &str| match list {
            "none" => Some(Vec::new()),
            _ => list.split(',').map(|code| code.trim().parse().ok()).collect(),
        };
        if options.header_line.is_some_and(|line| line == 0 || options.header == Some(false)) {
            let detail = "`header_line` counts from 1, and cannot go with `header=false`";
            return Err(Error::invalid("invalid_option", detail).on("header_line"));
        }
        Ok(Self {
            delimiter: check("delimiter", &options.delimiter, delimiters, Delimiter::named)?,
            decimal: check("decimal", &options.decimal, "`.` or `,`", Decimal::named)?,
            header: options.header.or(options.header_line.map(|_| true)),
            header_line: options.header_line,
            encoding: check("encoding", &options.encoding, encodings, encoding)?,
            date_format: check(
                "date_format",
                &options.date_format,
                date_formats,
                DateFormat::named,
            )?,
            time_zone: check("time_zone", &options.time_zone, zones, Zone::named)?,
            missing_codes: check(
                "missing_codes",
                &options.missing_codes,
                "`none`, or numbers joined by commas",
                codes,
            )?,
            label_column: options.label_column.as_deref(),
            sheet: options.sheet.as_deref(),
            sheet_width: None,
            total_rows: &[],
            expected: &options.expected,
            limits,
            scratch,
        })
    }
}

fn check<T>(
    field: &str,
    given: &Option<String>,
    allowed: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let refuse = |given| {
        let detail = format!("`{field}` must be {allowed}, but is {}", quoted(given));
        Error::invalid("invalid_option", detail).on(field)
    };
    given.as_deref().map(|given| parse(given).ok_or_else(|| refuse(given))).transpose()
}

/// What kind of file it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Format {
    /// `csv`, `json`, `xlsx`, `xls`, `ods`, `parquet`, `npz`, `arff`, `libsvm` or `images`.
    pub kind: String,
    /// `gzip`, `zstd`, `bzip2` or `zip`.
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

impl Format {
    pub(crate) fn of(kind: &str) -> Self {
        Self { kind: kind.to_owned(), ..Self::default() }
    }
}
