//! A column of a format that knows its own types.

use std::borrow::Cow;

use crate::cell::date::{self, DateFormat};
use crate::cell::duration;
use crate::cell::number::{NumberFormat, write_unambiguously};
use crate::grid::names::{DeclaredKind, Name};
use crate::grid::{Column, Typed};
use crate::options::Settings;
use crate::table::{LARGEST_EXACT, Notation};
use crate::{ColumnType, Error, Limits};

pub enum Value<'a> {
    Missing,
    Float(f64),
    Integer(i128),
    /// Unix seconds.
    Moment(f64),
    /// Seconds.
    Duration(f64),
    Text(Cow<'a, str>),
}

impl Value<'_> {
    pub fn truth(truth: bool) -> Self {
        Self::Text(Cow::Borrowed(if truth { "true" } else { "false" }))
    }
}

/// Takes its kind from its first value; all the values of one column are of one kind.
pub struct Native<'a> {
    column: Column,
    /// Whether its numbers become text: it has text or long integers, or a model has a notation for them.
    is_text: bool,
    is_labels: bool,
    is_trained: bool,
    limits: &'a Limits,
}

impl<'a> Native<'a> {
    pub fn new(name: &Name, settings: &Settings<'a>) -> Self {
        let trained = settings.trained(&name.text);
        let is_labels = trained.map_or(name.declared.kind == DeclaredKind::Categories, |reading| {
            matches!(reading.kind, ColumnType::Category | ColumnType::Text)
        });
        let has_notation =
            trained.is_some_and(|one| one.kind != ColumnType::Number || one.unit().is_some());
        Self {
            column: Column::default(),
            is_text: is_labels || has_notation,
            is_labels,
            is_trained: trained.is_some(),
            limits: settings.limits,
        }
    }

    pub fn len(&self) -> usize {
        self.column.len()
    }

    pub fn push(&mut self, value: Value) -> Result<(), Error> {
        match value {
            Value::Missing => self.column.push(""),
            Value::Float(number) if number.is_nan() => self.column.push(""),
            Value::Float(number) if self.is_labels && !self.is_trained => {
                self.column.push(&number.to_string())
            }
            Value::Float(number) => self.push_number(number),
            Value::Integer(number) if (number as f64).abs() < LARGEST_EXACT => {
                self.push_number(number as f64)
            }
            Value::Integer(number) => self.push_text(&number.to_string())?,
            Value::Moment(seconds) if self.is_labels => self.column.push(&date::render(seconds)),
            Value::Moment(seconds) => {
                self.push_typed(seconds, || Notation::Date(DateFormat::Plain))
            }
            Value::Duration(seconds) if self.is_trained || self.is_labels => {
                self.column.push(&duration::render(seconds))
            }
            Value::Duration(seconds) => {
                self.push_typed(seconds, || Notation::Number(NumberFormat::of_durations()))
            }
            Value::Text(text) => self.push_text(&text)?,
        }
        if self.len().is_multiple_of(64) {
            self.limits.check_table(self.column.bytes() as u64)
        } else {
            Ok(())
        }
    }

    fn push_number(&mut self, number: f64) {
        if !self.is_text {
            return self.push_typed(number, || Notation::Number(NumberFormat::default()));
        }
        let mut text = String::new();
        write_unambiguously(&mut text, number);
        self.column.push(&text);
    }

    fn push_typed(&mut self, value: f64, notation: fn() -> Notation) {
        if let Column::Text(missing) = &self.column {
            self.column =
                Column::Typed(Typed::new(notation(), vec![f64::NAN; missing.codes.len()]));
        }
        if let Column::Typed(typed) = &mut self.column {
            typed.push_value(value);
        }
    }

    fn push_text(&mut self, text: &str) -> Result<(), Error> {
        self.limits.check_cell(text.len(), || format!("row {}", self.len() + 1))?;
        self.is_text = true;
        // The first long integer: the short ones before it become text too.
        if let Column::Typed(typed) = &mut self.column {
            let earlier = std::mem::take(&mut typed.values);
            self.column = Column::default();
            earlier.into_iter().for_each(|number| self.push_number(number));
        }
        self.column.push(text);
        Ok(())
    }

    pub fn finish(self) -> Column {
        self.column
    }
}
