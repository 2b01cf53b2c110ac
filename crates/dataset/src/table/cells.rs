//! The cells of one column.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::prelude::*;
use serde_json::Value;

use super::{ColumnType, LARGEST_EXACT, MISSING, Reading, Strings, png};
use crate::cell::date;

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
    pub(super) fn numbers(&self, reading: &Reading, rows: usize) -> Cow<'_, [f64]> {
        match self {
            Self::Numbers(values) => Cow::Borrowed(values),
            Self::Coded { levels, codes } => {
                let values: Vec<f64> = levels.iter().map(|level| reading.value(level)).collect();
                Cow::Owned(expand(&values, codes))
            }
            Self::Empty | Self::Pixels(_) => Cow::Owned(vec![f64::NAN; rows]),
        }
    }

    pub(super) fn json(&self, row: usize, reading: &Reading) -> Value {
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

pub(super) fn label_numbers(values: &[f64], spell: fn(f64) -> String) -> Labels {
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
