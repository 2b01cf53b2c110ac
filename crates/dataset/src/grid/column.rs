//! One column while it is being read.
//!
//! A column starts as text. Once the first rows show it to hold numbers or dates it is typed, and
//! later cells are converted as they come. That is only a shortcut: if a later cell casts doubt on
//! it, the file is read again with that column left as text, and all its rows decide.

use super::Dictionary;
use crate::cell::number::{self, Decimal};
use crate::cell::zone::Offsets;
use crate::cell::{date, duration, label, missing, short};
use crate::error::EXAMPLES;
use crate::table::{LARGEST_EXACT, MISSING, Notation, recode};

#[derive(Clone)]
pub enum Column {
    Text(Text),
    Typed(Typed),
}

#[derive(Clone, Default)]
pub struct Text {
    pub dictionary: Dictionary,
    pub codes: Vec<u32>,
}

#[derive(Clone)]
pub struct Typed {
    pub notation: Notation,
    pub values: Vec<f64>,
    /// Cells that are neither values nor missing.
    pub strays: Examples,
    /// The distinct values that the first rows had.
    pub distinct_at_least: usize,
    pub offsets: Offsets,
    /// A cell would be a value in some other notation, or only the whole column tells what it is.
    pub is_contradicted: bool,
    /// The decimal mark, or a byte that UTF-8 never has while there is none; `None` for dates.
    short_mark: Option<u8>,
}

/// A count of cells, with the row and text of the first few.
#[derive(Clone, Default)]
pub struct Examples {
    pub count: usize,
    pub first: Vec<(usize, String)>,
}

impl Examples {
    pub fn add(&mut self, row: usize, text: &str) {
        self.count += 1;
        if self.first.len() < EXAMPLES {
            self.first.push((row, text.to_owned()));
        }
    }
}

impl Default for Column {
    fn default() -> Self {
        Self::Text(Text::default())
    }
}

impl Column {
    pub fn len(&self) -> usize {
        match self {
            Self::Text(text) => text.codes.len(),
            Self::Typed(typed) => typed.values.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.dictionary.bytes() + size_of_val(text.codes.as_slice()),
            Self::Typed(typed) => size_of_val(typed.values.as_slice()),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, cell: &str) {
        match self {
            Self::Text(text) if cell.is_empty() => text.codes.push(MISSING),
            Self::Text(text) => text.codes.push(text.dictionary.code(cell)),
            Self::Typed(typed) => {
                let value = if let Some(mark) = typed.short_mark
                    && let Some(value) = short::parse(cell, mark)
                {
                    value
                } else {
                    typed.convert(cell)
                };
                typed.values.push(value);
            }
        }
    }

    /// Keeps the rows that `is_kept` marks.
    pub fn retain(&mut self, is_kept: &[bool]) {
        let mut marks = is_kept.iter();
        match self {
            Self::Text(text) => text.codes.retain(|_| marks.next() == Some(&true)),
            Self::Typed(typed) => {
                typed.values.retain(|_| marks.next() == Some(&true));
                for (row, _) in &mut typed.strays.first {
                    *row = is_kept[..*row].iter().filter(|&&is_kept| is_kept).count();
                }
            }
        }
    }

    /// Adds missing cells, to have this many rows.
    pub fn pad(&mut self, rows: usize) {
        match self {
            Self::Text(text) => text.codes.resize(rows, MISSING),
            Self::Typed(typed) => typed.values.resize(rows, f64::NAN),
        }
    }

    /// Sets room aside if there is any: growing step by step copies, and touches twice the memory.
    pub fn reserve(&mut self, rows: usize) {
        _ = match self {
            Self::Text(text) => text.codes.try_reserve_exact(rows),
            Self::Typed(typed) => typed.values.try_reserve_exact(rows),
        };
    }

    /// An empty column that reads cells as this one does.
    pub fn sibling(&self, capacity: usize) -> Self {
        match self {
            Self::Text(_) => {
                Self::Text(Text { codes: Vec::with_capacity(capacity), ..Text::default() })
            }
            Self::Typed(typed) => {
                Self::Typed(Typed::new(typed.notation.clone(), Vec::with_capacity(capacity)))
            }
        }
    }

    pub fn append(&mut self, sibling: Self) {
        match (self, sibling) {
            (Self::Text(text), Self::Text(mut more)) => {
                let levels = more.dictionary.levels.iter();
                let codes: Vec<u32> = levels.map(|level| text.dictionary.code(level)).collect();
                recode(&mut more.codes, &codes);
                text.codes.extend(more.codes);
            }
            (Self::Typed(typed), Self::Typed(more)) => {
                let count = typed.strays.count + more.strays.count;
                for (row, text) in &more.strays.first {
                    typed.strays.add(typed.values.len() + row, text);
                }
                typed.strays.count = count;
                typed.is_contradicted |= more.is_contradicted;
                typed.offsets.append(more.offsets);
                typed.values.extend(more.values);
            }
            _ => unreachable!("siblings are of one kind"),
        }
    }
}

impl Typed {
    pub fn new(notation: Notation, values: Vec<f64>) -> Self {
        let short_mark = match &notation {
            Notation::Number(format) => {
                Some(format.decimal.map_or(0xff, |decimal| decimal.mark() as u8))
            }
            _ => None,
        };
        Self {
            notation,
            values,
            strays: Examples::default(),
            distinct_at_least: 0,
            offsets: Offsets::default(),
            is_contradicted: false,
            short_mark,
        }
    }

    /// Adds a value that its format held as a number or a date.
    pub fn push_value(&mut self, value: f64) {
        if value.is_infinite() {
            self.strays.add(self.values.len(), &value.to_string());
        }
        self.values.push(if value.is_finite() { value } else { f64::NAN });
    }

    #[inline(never)]
    fn convert(&mut self, cell: &str) -> f64 {
        let cell = cell.trim_ascii();
        if cell.is_empty() || self.is_contradicted {
            return f64::NAN;
        }
        if let Some(value) = self.parse(cell) {
            return value;
        }
        let cell = label::tidy(cell);
        if missing::is_missing_value(&cell) {
            return f64::NAN;
        }
        self.parse(&cell).unwrap_or_else(|| {
            self.strays.add(self.values.len(), &cell);
            let is_of_the_column = duration::parse(&cell).is_some()
                || label::truth(&cell).is_some()
                || label::names_a_total(&cell);
            self.is_contradicted = is_of_the_column
                || match self.notation {
                    Notation::Number(_) => {
                        number::parse_either(number::unbounded(&cell), Decimal::Point).is_some()
                    }
                    _ => [date::DateFormat::DayFirst, date::DateFormat::MonthFirst]
                        .iter()
                        .any(|format| date::parse(&cell, format).is_some()),
                };
            f64::NAN
        })
    }

    fn parse(&mut self, cell: &str) -> Option<f64> {
        match &self.notation {
            Notation::Number(format) if format.decimal.is_none() && cell.contains(['.', ',']) => {
                None
            }
            Notation::Number(format) => {
                let number = number::parse(cell, format.decimal.unwrap_or(Decimal::Point))?;
                let loses_digits = number.value.abs() >= LARGEST_EXACT && number::is_code(cell);
                let has_usual_unit = number.unit.is_empty() || number.unit == format.unit;
                (has_usual_unit && !loses_digits).then_some(number.value)
            }
            Notation::Date(format) => {
                let time = date::read(cell, format).filter(|time| !time.has_short_year)?;
                self.offsets.note(time);
                Some(time.moment())
            }
            Notation::Words | Notation::Pixels(_) => None,
        }
    }
}
