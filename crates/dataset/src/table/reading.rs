//! How a column was read, so that a later file can be read the same way.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{ColumnType, PixelFormat};
use crate::cell::date::{self, DateFormat};
use crate::cell::label;
use crate::cell::number::{self, Decimal, NumberFormat};
use crate::error::quoted;

/// A reading remembers the spellings of a column that has no more labels than this.
pub const MOST_SPELLINGS: usize = 5000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub name: String,
    /// What the column is used as. Changing it does not change how cells are understood.
    pub kind: ColumnType,
    pub(crate) notation: Notation,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) spellings: Vec<String>,
    /// Every missing cell said `NA`, which another file may know as a code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) gaps_were_na: bool,
}

/// How the cells of a column are written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notation {
    Words,
    Number(NumberFormat),
    Date(DateFormat),
    Pixels(PixelFormat),
}

impl Reading {
    /// The reading of a column in plain notation: decimal points and ISO dates.
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        let notation = match kind {
            ColumnType::Number => Notation::Number(NumberFormat::default()),
            ColumnType::Datetime => Notation::Date(DateFormat::Plain),
            _ => Notation::Words,
        };
        Self { name: name.into(), kind, notation, spellings: Vec::new(), gaps_were_na: false }
    }

    /// Has the cells read as they are written. Its labels still tell a last row from a total.
    pub fn make_text(&mut self) {
        (self.kind, self.notation) = (ColumnType::Text, Notation::Words);
    }

    /// Of a column of images.
    pub fn pixel_format(&self) -> Option<PixelFormat> {
        if let Notation::Pixels(format) = self.notation { Some(format) } else { None }
    }

    /// Why the numbers of a column that was read as `other`, with no knowledge of this reading,
    /// may mean something else than these.
    pub(super) fn conflict_with(&self, other: &Reading) -> Option<String> {
        let (Notation::Number(own), Notation::Number(other)) = (&self.notation, &other.notation)
        else {
            return None;
        };
        let has_units = !own.unit.is_empty() && !other.unit.is_empty();
        let cause = if other.is_assumed && own.decimal == Some(Decimal::Comma) {
            "could have either decimal mark here, and had a comma in training; upload the file with `decimal` set".to_owned()
        } else if has_units && !number::is_same_unit(&own.unit, &other.unit) {
            format!(
                "is in {} here, but was in {} in training",
                quoted(&other.unit),
                quoted(&own.unit)
            )
        } else if own.has_percentages() && other.has_fractions() {
            "has fractions such as 0.8 here, but had percentages such as 80% in training".to_owned()
        } else if own.has_fractions() && other.has_percentages() {
            "has percentages such as 80% here, but had fractions such as 0.8 in training".to_owned()
        } else {
            return None;
        };
        Some(format!("column {} {cause}", quoted(&self.name)))
    }

    /// Whether `NA` is one of its labels. `None` if it has too many to remember.
    pub(crate) fn has_na(&self) -> Option<bool> {
        (!self.spellings.is_empty()).then(|| self.spellings.iter().any(|label| label == "NA"))
    }

    /// The number that a label stands for, or NaN.
    pub(crate) fn value(&self, label: &str) -> f64 {
        let decimal = match &self.notation {
            Notation::Number(format) => format.decimal.unwrap_or(Decimal::Point),
            _ => Decimal::Point,
        };
        let number = number::parse_either(number::unbounded(label), decimal);
        let number = number.map(|number| number.value);
        number.or_else(|| date::parse(label, &DateFormat::Plain)).unwrap_or(f64::NAN)
    }

    /// Labels of a column that was read as `source`, each in this reading's spelling of it.
    pub(crate) fn respell(&self, labels: &[String], source: &Reading) -> Vec<String> {
        let is_numeric = matches!(self.notation, Notation::Number(_));
        let key = |label: &str, reading: &Reading| match reading.value(label) {
            value if is_numeric && value.abs() < super::LARGEST_EXACT => (value + 0.0).to_string(),
            _ => label::fold(label),
        };
        let known: HashSet<&str> = self.spellings.iter().map(String::as_str).collect();
        let has_nothing_to_do = known.is_empty() && !is_numeric;
        if has_nothing_to_do || labels.iter().all(|label| known.contains(label.as_str())) {
            return labels.to_vec();
        }
        // `None` where two spellings share a key, as `Aa` and `aa` do.
        let mut by_key: HashMap<String, Option<&String>> = HashMap::default();
        for spelling in &self.spellings {
            by_key
                .entry(key(spelling, self))
                .and_modify(|one| *one = None)
                .or_insert(Some(spelling));
        }
        let respell = |label: &String| {
            let key = key(label, source);
            match by_key.get(&key) {
                Some(Some(spelling)) => (*spelling).clone(),
                // A number column that remembers no spellings has them in the shortest form.
                None if known.is_empty() && !number::is_code(label) => key,
                _ => label.clone(),
            }
        };
        labels.iter().map(respell).collect()
    }
}
