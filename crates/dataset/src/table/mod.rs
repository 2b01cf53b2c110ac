//! Typed columns, held in memory or read on demand from a stored file.

mod cells;
mod checked;
mod convert;
mod identifier;
mod kind;
mod pixels;
mod profile;
mod reading;
mod scaled;
mod stored;
mod strings;

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use cells::label_numbers;
pub(crate) use cells::{Cells, expand, recode};
pub use cells::{Labels, Values};
pub(crate) use identifier::{is_code_name, is_id_name};
pub use identifier::{is_key_name, is_measure_name};
pub(crate) use kind::LARGEST_EXACT;
pub use kind::{ColumnType, MISSING};
pub(crate) use pixels::{Backdrop, fitted};
pub use pixels::{FILE_COLUMN, IMAGE_COLUMN, LABEL_COLUMN, PixelFormat, SPLIT_COLUMN, Span, png};
pub use profile::ColumnProfile;
pub use reading::Reading;
pub(crate) use reading::{MOST_SPELLINGS, Notation};
use serde_json::Value;
use stored::{Header, Layout, Stored};
pub(crate) use strings::Strings;

use crate::cell::date;
use crate::cell::label::{position_in, truth};
use crate::{Error, Warning};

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
        let (Header { rows, profiles, readings, .. }, stored) = stored::open(path)?;
        Ok(Table { rows, profiles, readings, body: Body::Stored(stored) })
    }

    pub fn save(&self, to: &mut dyn Write) -> Result<(), Error> {
        self.write(to).map(drop)
    }

    /// Returns the digest.
    fn write(&self, to: &mut dyn Write) -> Result<u128, Error> {
        let layouts = match &self.body {
            Body::Memory(columns) => {
                columns.iter().map(|cells| Layout::of(cells, self.rows)).collect()
            }
            Body::Stored(stored) => stored.layouts(),
        };
        let (profiles, readings) = (self.profiles.clone(), self.readings.clone());
        let header = Header { rows: self.rows, profiles, readings, layouts };
        stored::save(header, |column| self.cells(column), to)
    }

    /// The same each time that a file is read.
    pub fn digest(&self) -> Result<String, Error> {
        let digest = match &self.body {
            Body::Stored(stored) => stored.digest(),
            Body::Memory(_) => self.write(&mut std::io::sink())?,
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
