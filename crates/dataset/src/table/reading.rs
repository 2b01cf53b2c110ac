//! How a column was read, so that a later file can be read the same way.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{ColumnType, PixelFormat};
use crate::cell::date::{self, DateFormat};
use crate::cell::number::{self, Decimal, NumberFormat};
use crate::cell::zone::Zone;
use crate::cell::{duration, label};

/// A reading remembers the spellings of a column that has no more labels than this.
pub const MOST_SPELLINGS: usize = 5000;
/// Of the rules by which cells become values. A reading that has none is from 0.1.0.
const REVISION: u8 = 1;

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
    /// The lowest and highest of its numbers or dates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) range: Option<[f64; 2]>,
    /// Numbers that stand for a missing value, such as −999.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_codes: Vec<f64>,
    /// `None` if its times are a clock's, in no known zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) zone: Option<Zone>,
    /// If it is one item of a column of lists, their length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) list_len: Option<usize>,
    /// The header had a second row, such as one of units.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) had_subheading: bool,
    /// The file says that it only names the rows.
    #[serde(skip)]
    pub(crate) is_index: bool,
    #[serde(default)]
    revision: u8,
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
        Self::written(name, kind, notation)
    }

    pub(crate) fn written(name: impl Into<String>, kind: ColumnType, notation: Notation) -> Self {
        Self {
            name: name.into(),
            kind,
            notation,
            spellings: Vec::new(),
            gaps_were_na: false,
            range: None,
            missing_codes: Vec::new(),
            zone: None,
            list_len: None,
            had_subheading: false,
            is_index: false,
            revision: REVISION,
        }
    }

    /// Whether 0.1.0 read it. What is stored keeps its meaning, so a file to predict is then read by
    /// that release's rules wherever they gave other values.
    pub(crate) fn is_of_first_release(&self) -> bool {
        self.revision == 0
    }

    pub(crate) fn number_format(&self) -> Option<&NumberFormat> {
        if let Notation::Number(format) = &self.notation { Some(format) } else { None }
    }

    /// What its numbers count, such as `kg`, or `s` for durations.
    pub fn unit(&self) -> Option<&str> {
        self.number_format().map(|format| format.unit.as_str()).filter(|unit| !unit.is_empty())
    }

    /// The zone in which a time that has none is taken, if there is one.
    pub fn time_zone(&self) -> Option<String> {
        self.zone.as_ref()?.name()
    }

    /// One of its numbers or dates, for a message.
    pub fn spell(&self, value: f64) -> String {
        if self.kind == ColumnType::Datetime { date::render(value) } else { value.to_string() }
    }

    /// Has the cells read as they are written. Its labels still tell a last row from a total.
    pub fn make_text(&mut self) {
        (self.kind, self.notation) = (ColumnType::Text, Notation::Words);
    }

    /// Of a column of images.
    pub fn pixel_format(&self) -> Option<PixelFormat> {
        if let Notation::Pixels(format) = self.notation { Some(format) } else { None }
    }

    /// Whether `NA` is one of its labels. `None` if it has too many to remember.
    pub(crate) fn has_na(&self) -> Option<bool> {
        (!self.spellings.is_empty()).then(|| self.spellings.iter().any(|label| label == "NA"))
    }

    /// The number that a label stands for, or NaN.
    pub(crate) fn value(&self, label: &str) -> f64 {
        let format = self.number_format();
        let decimal = format.and_then(|format| format.decimal).unwrap_or(Decimal::Point);
        let bare = number::unbounded(label);
        // With no unit to convert to, a number stands as it is written.
        let converted = format.filter(|format| duration::seconds_in(&format.unit).is_some());
        let number = converted
            .map_or_else(|| number::parse_either(bare, decimal), |format| format.read(bare));
        let number = number.map(|number| number.value);
        number.or_else(|| date::parse(label, &DateFormat::Plain)).unwrap_or(f64::NAN)
    }

    /// Labels of a column that was read as `source`, each in this reading's spelling of it, or empty
    /// if it is one of its codes for a missing value.
    pub(crate) fn respell(&self, labels: &[String], source: &Reading) -> Vec<String> {
        let is_numeric = self.number_format().is_some();
        let known: HashSet<&str> = self.spellings.iter().map(String::as_str).collect();
        let has_nothing_to_do = known.is_empty() && !is_numeric;
        if has_nothing_to_do || labels.iter().all(|label| known.contains(label.as_str())) {
            return labels.to_vec();
        }
        let truths: Option<HashSet<bool>> = known.iter().map(|one| label::truth(one)).collect();
        let is_boolean = known.len() == 2 && truths.is_some_and(|truths| truths.len() == 2);
        let key = |label: &str, reading: &Reading| match (label::truth(label), reading.value(label))
        {
            (Some(truth), _) if is_boolean => truth.to_string(),
            (_, value) if is_numeric && value.abs() < super::LARGEST_EXACT => {
                (value + 0.0).to_string()
            }
            _ => label::fold(label),
        };
        let by_key = self.spellings_by(|spelling| key(spelling, self));
        let by_digits = self.spellings_by(|spelling| whole_number(spelling).to_owned());
        let respell = |label: &String| {
            let key = key(label, source);
            // A spreadsheet drops the zeros of `007`, and pandas writes 7 as `7.0`. Neither adds any.
            let as_number =
                || by_digits.get(whole_number(label)).filter(|_| !number::is_code(label));
            match by_key.get(&key).or_else(as_number) {
                Some(Some(spelling)) => (*spelling).clone(),
                _ if self.missing_codes.contains(&source.value(label)) => String::new(),
                // A number column that remembers no spellings has them in the shortest form.
                None if known.is_empty() && !number::is_code(label) => key,
                _ => label.clone(),
            }
        };
        labels.iter().map(respell).collect()
    }

    /// `None` where two spellings share a key, as `Aa` and `aa` do.
    fn spellings_by(&self, key: impl Fn(&str) -> String) -> HashMap<String, Option<&String>> {
        let mut by_key = HashMap::default();
        for spelling in &self.spellings {
            by_key.entry(key(spelling)).and_modify(|one| *one = None).or_insert(Some(spelling));
        }
        by_key
    }
}

/// A whole number without its leading zeros and its `.0`; any other label as it is.
fn whole_number(label: &str) -> &str {
    let digits = label.strip_suffix(".0").unwrap_or(label);
    let is_whole = digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_whole { digits.trim_start_matches('0') } else { label }
}
