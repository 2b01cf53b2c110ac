//! Typed columns, held in memory or read on demand from a stored file.

mod checked;
mod convert;
mod identifier;
mod pixels;
mod profile;
mod reading;
mod scaled;
mod stored;
mod strings;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub(crate) use identifier::{is_code_name, is_id_name};
pub use identifier::{is_key_name, is_measure_name};
pub(crate) use pixels::{Backdrop, fitted};
pub use pixels::{FILE_COLUMN, IMAGE_COLUMN, LABEL_COLUMN, PixelFormat, SPLIT_COLUMN, Span, png};
pub use profile::ColumnProfile;
pub use reading::Reading;
pub(crate) use reading::{MOST_SPELLINGS, Notation};
use stored::Stored;
pub(crate) use strings::Strings;

use crate::cell::date;
use crate::cell::label::{position_in, truth};
use crate::{Error, Warning};

/// The code of a missing label.
pub const MISSING: u32 = u32::MAX;

/// Whole numbers up to this one are exact in an `f64`.
pub(crate) const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    Number,
    Category,
    Datetime,
    /// Free text or an identifier.
    Text,
    Empty,
    /// The pixels of an image set.
    Image,
}

/// A column as codes into its distinct values, which are in no particular order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    pub levels: Vec<String>,
    /// One per row: an index into `levels`, or [`MISSING`].
    pub codes: Vec<u32>,
}

impl Labels {
    pub const MISSING: u32 = MISSING;

    /// The label of a row, unless it is missing.
    pub fn get(&self, row: usize) -> Option<&str> {
        self.levels.get(self.codes[row] as usize).map(String::as_str)
    }
}

/// Collects one label per row; an empty one is missing.
impl<S: AsRef<str>> FromIterator<S> for Labels {
    fn from_iter<I: IntoIterator<Item = S>>(labels: I) -> Self {
        let mut known = HashMap::from([(String::new(), MISSING)]);
        let mut all = Self::default();
        for label in labels {
            let code = *known.entry(label.as_ref().to_owned()).or_insert_with_key(|label| {
                all.levels.push(label.clone());
                all.levels.len() as u32 - 1
            });
            all.codes.push(code);
        }
        all
    }
}

/// A column to build a table from. NaN is a missing number, and datetimes are Unix seconds.
#[derive(Clone, Debug)]
pub enum Values {
    Number(Vec<f64>),
    Datetime(Vec<f64>),
    Category(Labels),
    Text(Labels),
    Empty,
}

impl Values {
    pub(crate) fn into_column(self, name: String) -> (Reading, Cells) {
        let finite = |values: Vec<f64>| {
            let values = values.into_iter().map(|x| if x.is_finite() { x } else { f64::NAN });
            Cells::Numbers(values.collect())
        };
        let coded =
            |Labels { levels, codes }| Cells::Coded { levels: levels.iter().collect(), codes };
        let (kind, cells) = match self {
            Self::Number(values) => (ColumnType::Number, finite(values)),
            Self::Datetime(values) => (ColumnType::Datetime, finite(values)),
            Self::Category(labels) => (ColumnType::Category, coded(labels)),
            Self::Text(labels) => (ColumnType::Text, coded(labels)),
            Self::Empty => (ColumnType::Empty, Cells::Empty),
        };
        (Reading::new(name, kind), cells)
    }
}

/// How a column is held. A number column is `Coded` where its spelling matters ("007", "1.0").
#[derive(Clone, Debug)]
pub(crate) enum Cells {
    Numbers(Vec<f64>),
    Coded {
        levels: Strings,
        codes: Vec<u32>,
    },
    /// One image after another.
    Pixels(Vec<u8>),
    Empty,
}

impl Cells {
    fn numbers(&self, reading: &Reading, rows: usize) -> Cow<'_, [f64]> {
        match self {
            Self::Numbers(values) => Cow::Borrowed(values),
            Self::Coded { levels, codes } => {
                let values: Vec<f64> = levels.iter().map(|level| reading.value(level)).collect();
                Cow::Owned(expand(&values, codes))
            }
            Self::Empty | Self::Pixels(_) => Cow::Owned(vec![f64::NAN; rows]),
        }
    }

    fn json(&self, row: usize, reading: &Reading) -> Value {
        match self {
            Self::Numbers(values) if values[row].is_nan() => Value::Null,
            Self::Numbers(values) if reading.kind == ColumnType::Datetime => {
                date::render(values[row]).into()
            }
            Self::Numbers(values) => json_number(values[row]),
            Self::Coded { codes, .. } if codes[row] == MISSING => Value::Null,
            Self::Coded { levels, codes } => {
                let label = levels.get(codes[row] as usize);
                match reading.kind {
                    // Through an integer, a long one keeps all its digits.
                    ColumnType::Number => (label.parse::<i64>().map(Value::from))
                        .or_else(|_| label.parse::<u64>().map(Value::from))
                        .unwrap_or_else(|_| json_number(reading.value(label))),
                    _ => label.into(),
                }
            }
            Self::Pixels(pixels) => reading.pixel_format().map_or(Value::Null, |format| {
                let file = png(format.shape, &pixels[row * format.bytes()..][..format.bytes()]);
                format!("data:image/png;base64,{}", BASE64_STANDARD.encode(file)).into()
            }),
            Self::Empty => Value::Null,
        }
    }
}

/// Each row's value, from the value of each level.
pub(crate) fn expand(values: &[f64], codes: &[u32]) -> Vec<f64> {
    codes.iter().map(|&code| values.get(code as usize).copied().unwrap_or(f64::NAN)).collect()
}

/// Gives each row the new code of its level.
pub(crate) fn recode(codes: &mut [u32], new_codes: &[u32]) {
    for code in codes {
        *code = new_codes.get(*code as usize).copied().unwrap_or(MISSING);
    }
}

fn json_number(value: f64) -> Value {
    let is_whole = value.fract() == 0.0 && value.abs() <= LARGEST_EXACT;
    if is_whole { (value as i64).into() } else { value.into() }
}

#[derive(Debug)]
pub struct Table {
    rows: usize,
    profiles: Vec<ColumnProfile>,
    readings: Vec<Reading>,
    body: Body,
}

#[derive(Debug)]
enum Body {
    Memory(Vec<Cells>),
    Stored(Stored),
}

impl Table {
    /// # Panics
    /// If the columns differ in length.
    pub fn from_columns(columns: Vec<(String, Values)>) -> Table {
        let mut lengths = columns.iter().filter_map(|(_, values)| match values {
            Values::Number(values) | Values::Datetime(values) => Some(values.len()),
            Values::Category(labels) | Values::Text(labels) => Some(labels.codes.len()),
            Values::Empty => None,
        });
        let rows = lengths.next().unwrap_or(0);
        assert!(lengths.all(|length| length == rows), "columns differ in length");

        Self::new(
            rows,
            columns.into_iter().map(|(name, values)| values.into_column(name)).collect(),
        )
    }

    pub(crate) fn new(rows: usize, columns: Vec<(Reading, Cells)>) -> Table {
        let has_header = columns.iter().any(|(reading, _)| position_in(&reading.name).is_none());
        let profile = |(reading, cells): &(Reading, Cells)| {
            let is_nameless = has_header && position_in(&reading.name) == Some(1);
            ColumnProfile::of(reading, if is_nameless { "" } else { &reading.name }, cells, rows)
        };
        let mut profiles: Vec<_> = columns.iter().map(profile).collect();
        if let [(_, Cells::Pixels(_)), (_, Cells::Coded { levels, .. }), ..] = &columns[..] {
            profiles[1].classes.insert(levels.iter().map(str::to_owned).collect()).sort();
        }
        let (mut readings, cells): (Vec<Reading>, _) = columns.into_iter().unzip();
        readings
            .iter_mut()
            .zip(&profiles)
            .for_each(|(reading, profile)| note_range(reading, profile));
        Table { rows, profiles, readings, body: Body::Memory(cells) }
    }

    /// Makes these values of a number column missing. The table must not be a stored one.
    pub(crate) fn take_for_missing(&mut self, column: usize, missing_codes: Vec<f64>) {
        let Body::Memory(columns) = &mut self.body else { return };
        let (cells, reading) = (&mut columns[column], &mut self.readings[column]);
        match cells {
            Cells::Numbers(values) => {
                values.iter_mut().filter(|x| missing_codes.contains(x)).for_each(|x| *x = f64::NAN);
            }
            Cells::Coded { levels, codes } => {
                let is_code = |level: &str| missing_codes.contains(&reading.value(level));
                let kept: Labels =
                    levels.iter().map(|one| if is_code(one) { "" } else { one }).collect();
                recode(codes, &kept.codes);
                *levels = kept.levels.iter().collect();
                reading.spellings.retain(|spelling| kept.levels.contains(spelling));
            }
            Cells::Pixels(_) | Cells::Empty => {}
        }
        reading.missing_codes = missing_codes;
        self.profiles[column] = ColumnProfile::of(reading, &reading.name, cells, self.rows);
        note_range(reading, &self.profiles[column]);
    }

    /// Opens what [`Table::save`] wrote, reading only its header. The file stays open, so the table
    /// outlives its name.
    pub fn open(path: &Path) -> Result<Table, Error> {
        stored::open(path)
    }

    pub fn save(&self, to: &mut dyn Write) -> Result<(), Error> {
        stored::save(self, to).map(drop)
    }

    /// The same each time that a file is read.
    pub fn digest(&self) -> Result<String, Error> {
        let digest = match &self.body {
            Body::Stored(stored) => stored.digest(),
            Body::Memory(_) => stored::save(self, &mut std::io::sink())?,
        };
        Ok(format!("{digest:032x}"))
    }

    /// Reads all of a stored table, and fails if any of it is damaged. Any other read checks its own part.
    pub fn check(&self) -> Result<(), Error> {
        self.stored().map_or(Ok(()), Stored::check)
    }

    /// The size of a stored table's file.
    pub fn stored_bytes(&self) -> u64 {
        self.stored().map_or(0, Stored::bytes)
    }

    /// About the memory that a stored table takes while it is read one column at a time.
    pub fn reading_bytes(&self) -> usize {
        self.stored().map_or(0, Stored::column_bytes) + self.header_bytes()
    }

    /// About the memory that its columns' profiles and readings take.
    pub fn header_bytes(&self) -> usize {
        const BYTES_PER_COLUMN: usize = 1500;
        BYTES_PER_COLUMN * self.profiles.len()
    }

    /// The memory that the cells of a table that is not stored take.
    pub fn held_bytes(&self) -> usize {
        let Body::Memory(columns) = &self.body else { return 0 };
        let of = |cells: &Cells| match cells {
            Cells::Numbers(values) => size_of_val(&values[..]),
            Cells::Coded { levels, codes } => {
                size_of_val(&codes[..]) + size_of_val(&levels.ends[..]) + levels.text.len()
            }
            Cells::Pixels(pixels) => pixels.len(),
            Cells::Empty => 0,
        };
        columns.iter().map(of).sum()
    }

    fn stored(&self) -> Option<&Stored> {
        if let Body::Stored(stored) = &self.body { Some(stored) } else { None }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> &[ColumnProfile] {
        &self.profiles
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.profiles.iter().position(|profile| profile.name == name)
    }

    pub fn reading(&self, column: usize) -> Reading {
        self.readings[column].clone()
    }

    /// Why this column's numbers cannot stand in for those of `trained`, if they cannot.
    pub fn conflict(&self, column: usize, trained: &Reading) -> Option<String> {
        trained.conflict_with(&self.readings[column])
    }

    /// Any column as finite numbers, with NaN for what is missing or is no number. Datetimes are
    /// Unix seconds.
    pub fn numbers(&self, column: usize) -> Result<Cow<'_, [f64]>, Error> {
        let reading = &self.readings[column];
        Ok(match self.cells(column)? {
            Cow::Borrowed(cells) => cells.numbers(reading, self.rows),
            Cow::Owned(Cells::Numbers(values)) => Cow::Owned(values),
            Cow::Owned(cells) => Cow::Owned(cells.numbers(reading, self.rows).into_owned()),
        })
    }

    /// Like [`Table::numbers`], but as the file that `trained` came from would have them: in its unit
    /// of time and its zone, without its codes for a missing value, and with `true` as 1.
    pub fn numbers_as(
        &self,
        column: usize,
        trained: &Reading,
        warnings: &mut Vec<Warning>,
    ) -> Result<Cow<'_, [f64]>, Error> {
        let (mut values, own) = (self.numbers(column)?, &self.readings[column]);
        let is_flag = trained.number_format().is_some_and(|format| format.has_fractions());
        if is_flag && own.notation == Notation::Words {
            let Labels { levels, codes } = self.labels(column)?.into_owned();
            let value = |level: &String| truth(level).map_or_else(|| own.value(level), f64::from);
            values = expand(&levels.iter().map(value).collect::<Vec<_>>(), &codes).into();
        }
        if let Some(convert) = trained.conversion_from(own, warnings) {
            values.to_mut().iter_mut().filter(|x| !x.is_nan()).for_each(|x| *x = convert(*x));
        }
        Ok(values)
    }

    /// Any column as labels, spelled as in the file. Datetimes are spelled in ISO 8601, and a number
    /// column of many values in its shortest form.
    pub fn labels(&self, column: usize) -> Result<Cow<'_, Labels>, Error> {
        let is_datetime = self.readings[column].kind == ColumnType::Datetime;
        Ok(Cow::Owned(match self.cells(column)?.as_ref() {
            Cells::Coded { levels, codes } => {
                Labels { levels: levels.iter().map(str::to_owned).collect(), codes: codes.clone() }
            }
            Cells::Numbers(values) if is_datetime => label_numbers(values, date::render),
            Cells::Numbers(values) => label_numbers(values, |value| value.to_string()),
            Cells::Empty | Cells::Pixels(_) => {
                Labels { levels: Vec::new(), codes: vec![MISSING; self.rows] }
            }
        }))
    }

    /// Like [`Table::labels`], but spelled as in the file that `reading` came from: `1` here is
    /// `1.0` if it was so there, and `true` is `True`.
    pub fn labels_as(&self, column: usize, reading: &Reading) -> Result<Labels, Error> {
        let Labels { levels, mut codes } = self.labels(column)?.into_owned();
        let source = &self.readings[column];
        let mut spellings = reading.respell(&levels, source);
        match reading.has_na() {
            Some(true) if source.gaps_were_na => {
                codes.iter_mut().for_each(|code| *code = levels.len().min(*code as usize) as u32);
                spellings.push("NA".to_owned());
            }
            Some(false) => spellings.iter_mut().filter(|one| *one == "NA").for_each(String::clear),
            _ => {}
        }
        let respelled: Labels = spellings.into_iter().collect();
        recode(&mut codes, &respelled.codes);
        Ok(Labels { levels: respelled.levels, codes })
    }

    /// What the bytes of its images mean, if it is an image set. They are then its first column.
    pub fn pixel_format(&self) -> Option<PixelFormat> {
        self.readings.first()?.pixel_format()
    }

    /// Writes the image in `row` of an image set to `to`, in `format`, which has 1 or 3 channels.
    ///
    /// # Panics
    /// If it is no image set.
    pub fn copy_image(&self, row: usize, format: &PixelFormat, to: &mut [u8]) -> Result<(), Error> {
        let (cells, first) = self.slice(0, row..row + 1)?;
        let (Cells::Pixels(pixels), Some(own)) = (&*cells, self.pixel_format()) else {
            panic!("the table has no images")
        };
        to.copy_from_slice(&own.convert(&pixels[first * own.bytes()..][..own.bytes()], format));
        Ok(())
    }

    /// The rows in the range that exist, each with one value per column.
    pub fn row_values(&self, rows: Range<usize>) -> Result<Vec<Vec<Value>>, Error> {
        let rows = rows.start.min(rows.end).min(self.rows)..rows.end.min(self.rows);
        let mut values = vec![Vec::new(); rows.len()];
        for (column, reading) in self.readings.iter().enumerate() {
            let (cells, first) = self.slice(column, rows.clone())?;
            for (offset, row) in values.iter_mut().enumerate() {
                row.push(cells.json(first + offset, reading));
            }
        }
        Ok(values)
    }

    /// Cells that include `rows`, and where among them those start.
    fn slice(&self, column: usize, rows: Range<usize>) -> Result<(Cow<'_, Cells>, usize), Error> {
        Ok(match &self.body {
            Body::Memory(columns) => (Cow::Borrowed(&columns[column]), rows.start),
            Body::Stored(stored) => (Cow::Owned(stored.slice(column, rows)?), 0),
        })
    }

    fn cells(&self, column: usize) -> Result<Cow<'_, Cells>, Error> {
        match &self.body {
            Body::Memory(columns) => Ok(Cow::Borrowed(&columns[column])),
            Body::Stored(stored) => stored.column(column).map(Cow::Owned),
        }
    }
}

fn note_range(reading: &mut Reading, profile: &ColumnProfile) {
    reading.range = profile.min.zip(profile.max).map(Into::into);
    if let Notation::Number(format) = &mut reading.notation {
        format.is_within_one = profile.min >= Some(-1.0) && profile.max <= Some(1.0);
    }
}

fn label_numbers(values: &[f64], spell: fn(f64) -> String) -> Labels {
    let mut levels = Vec::new();
    let mut known = HashMap::new();
    let mut code = |value: f64| {
        *known.entry(value.to_bits()).or_insert_with(|| {
            levels.push(spell(value));
            levels.len() as u32 - 1
        })
    };
    // Adding 0 turns -0 into 0, which is the same label.
    let codes = values.iter().map(|&x| if x.is_nan() { MISSING } else { code(x + 0.0) }).collect();
    Labels { levels, codes }
}
