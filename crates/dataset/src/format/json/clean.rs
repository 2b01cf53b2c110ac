//! A short cut for what a program sends to `predict`: a few `{"rows": […]}` with nothing odd in them.
//!
//! Working out what a file means costs several times as much as predicting for one row. This takes
//! only rows that the general reader would read in the same way and without a warning, and leaves
//! all others to it.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use crate::cell::date;
use crate::cell::label::{is_blank, tidy};
use crate::cell::missing::is_always_missing;
use crate::table::Notation;
use crate::{ColumnType, Limits, Reading};

#[derive(Debug, PartialEq)]
pub enum Cell<'a> {
    Missing,
    /// A date is Unix seconds.
    Number(f64),
    /// As written. Unless training had exactly this label, the general reader must decide.
    Label(Cow<'a, str>),
}

/// For each row, one cell for each of `expected`.
pub fn read_clean_rows<'a>(
    bytes: &'a [u8],
    expected: &[&Reading],
    limits: &Limits,
) -> Option<Vec<Vec<Cell<'a>>>> {
    // serde would read a struct from an array too. A body this short can pass neither limit.
    if !bytes.starts_with(b"{") || bytes.len() > limits.cell_bytes.min(limits.columns) {
        return None;
    }
    let Body { rows } = serde_json::from_str(str::from_utf8(bytes).ok()?).ok()?;
    let read = |Row(mut members): Row<'a>| {
        members.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        if members.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return None;
        }
        let mut cells = Vec::with_capacity(expected.len());
        for reading in expected {
            let at = members.binary_search_by(|(key, _)| (**key).cmp(&reading.name)).ok()?;
            cells.push(cell(members[at].1.take()?, reading)?);
        }
        // Another key is ignored, unless tidying it could make it a feature's.
        let is_tidy = |key: &str| !is_blank(key) && tidy(key) == key && !key.contains("  ");
        let is_harmless = |key: &str| is_tidy(key) && !key.contains(char::is_control);
        members.iter().all(|(key, left)| left.is_none() || is_harmless(key)).then_some(cells)
    };
    rows.into_iter().map(read).collect::<Option<Vec<_>>>().filter(|rows| !rows.is_empty())
}

fn cell<'a>(value: Scalar<'a>, reading: &Reading) -> Option<Cell<'a>> {
    Some(match (reading.kind, &reading.notation, value) {
        (_, _, Scalar::Null) => Cell::Missing,
        (ColumnType::Number, Notation::Number(format), value) if format.unit.is_empty() => {
            let number = match value {
                Scalar::Integer(number) => number as f64,
                Scalar::Float(number) => number,
                _ => return None,
            };
            if reading.missing_codes.contains(&number) {
                Cell::Missing
            } else {
                Cell::Number(number)
            }
        }
        (ColumnType::Datetime, Notation::Date(format), Scalar::Text(text)) => {
            let time = date::read(&tidy(&text), format).filter(|time| !time.has_short_year)?;
            Cell::Number(match (&reading.zone, time.offset_s) {
                (Some(zone), None) => zone.rules()?.moment(time.clock_time),
                (Some(_), Some(_)) | (None, None | Some(0)) => time.moment(),
                (None, Some(_)) => return None,
            })
        }
        (ColumnType::Category, Notation::Words | Notation::Number(_), Scalar::Integer(number)) => {
            Cell::Label(number.to_string().into())
        }
        (ColumnType::Category, Notation::Words, Scalar::Text(text))
            if !is_always_missing(&text) && !text.contains(char::REPLACEMENT_CHARACTER) =>
        {
            Cell::Label(text)
        }
        _ => return None,
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body<'a> {
    #[serde(borrow)]
    rows: Vec<Row<'a>>,
}

/// A member's value is taken out of it when it is used.
struct Row<'a>(Vec<(Cow<'a, str>, Option<Scalar<'a>>)>);

/// Borrows from the body unless it has an escape.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

enum Scalar<'a> {
    Null,
    Integer(i128),
    Float(f64),
    Text(Cow<'a, str>),
}

impl<'de: 'a, 'a> Deserialize<'de> for Row<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = Row<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Row<'de>, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((Key(key), value)) = object.next_entry()? {
            members.push((key, Some(value)));
        }
        Ok(Row(members))
    }
}

impl<'de> Deserialize<'de> for Scalar<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor)
    }
}

struct ScalarVisitor;

impl<'de> Visitor<'de> for ScalarVisitor {
    type Value = Scalar<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("one value")
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Scalar::Null)
    }

    fn visit_bool<E: Error>(self, truth: bool) -> Result<Self::Value, E> {
        self.visit_borrowed_str(if truth { "true" } else { "false" })
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Scalar::Integer(number.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Scalar::Integer(number.into()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Scalar::Float(number))
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(text.into()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(text.to_owned().into()))
    }
}
