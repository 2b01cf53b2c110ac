//! A column of lists of numbers, all of one length, becomes a column for each item: `vector.0`,
//! `vector.1` and so on.

use super::names::{Declared, DeclaredKind, Name, NameOrigin};
use super::{Column, Dictionary, Grid, Text, Typed};
use crate::cell::missing::is_always_missing;
use crate::cell::number::NumberFormat;
use crate::error::{listed, quoted};
use crate::options::Settings;
use crate::table::{MISSING, Notation, recode};
use crate::{Error, Warning};

/// The lists of one column, by item.
pub struct Lists<'a> {
    name: &'a str,
    items: Vec<Vec<f64>>,
    rows: usize,
    settings: &'a Settings<'a>,
}

impl<'a> Lists<'a> {
    pub fn new(name: &'a str, settings: &'a Settings<'a>) -> Self {
        Self { name, items: Vec::new(), rows: 0, settings }
    }

    /// An empty list is missing. False if it has another length than those before.
    pub fn push(&mut self, list: &[f64]) -> Result<bool, Error> {
        let width = self.items.len().max(list.len());
        self.settings.limits.check_columns(width)?;
        self.settings.limits.check_table(8 * width as u64 * (self.rows as u64 + 1))?;
        if self.items.is_empty() {
            self.items = vec![vec![f64::NAN; if width > 0 { self.rows } else { 0 }]; width];
        }
        for (at, item) in self.items.iter_mut().enumerate() {
            item.push(list.get(at).copied().filter(|value| value.is_finite()).unwrap_or(f64::NAN));
        }
        self.rows += 1;
        Ok(list.is_empty() || list.len() == self.items.len())
    }

    /// Where every list is missing, a model's length stands in.
    pub fn into_columns(mut self) -> Vec<(Name, Column)> {
        if let (Some(length), []) = (trained_length(self.name, self.settings), &self.items[..]) {
            self.items = vec![vec![f64::NAN; self.rows]; length];
        }
        let declared = Declared { list_len: Some(self.items.len()), ..Declared::default() };
        let column = |(at, values)| {
            let name = Name::new(format!("{}.{at}", self.name), NameOrigin::Given);
            let typed = Typed::new(Notation::Number(NumberFormat::default()), values);
            (Name { declared: declared.clone(), ..name }, Column::Typed(typed))
        };
        self.items.into_iter().enumerate().map(column).collect()
    }
}

fn trained_length(name: &str, settings: &Settings) -> Option<usize> {
    let mut items = settings.expected.iter().filter(|reading| reading.list_len.is_some());
    items.find(|item| item.name.rsplit_once('.').is_some_and(|(list, _)| list == name))?.list_len
}

pub fn left_out(names: &[String]) -> Option<Warning> {
    let all = listed(names.iter().map(|name| quoted(name)), names.len());
    let detail = format!("{all}: only lists of numbers that all have one length are read.");
    (!names.is_empty()).then(|| Warning::new("nested_values", detail))
}

/// Spreads out each column whose cells are such lists, as JSON, NumPy or PostgreSQL write them.
pub fn spread(grid: &mut Grid, settings: &Settings) -> Result<(), Error> {
    let (mut at, mut unread) = (0, Vec::new());
    while at < grid.columns.len() {
        let (name, mut width) = (&grid.names[at], 1);
        if let Column::Text(text) = &mut grid.columns[at] {
            let mut items = read(name, text, settings)?;
            let prefix = format!("{}.", name.text);
            if !items.is_empty() && grid.names.iter().any(|other| other.text.starts_with(&prefix)) {
                items.clear();
            }
            if !items.is_empty() {
                let (names, columns): (Vec<_>, Vec<_>) = items.into_iter().unzip();
                width = names.len();
                grid.names.splice(at..=at, names);
                grid.columns.splice(at..=at, columns);
                settings.limits.check_columns(grid.names.len())?;
                grid.check_size(settings.limits)?;
            } else if name.declared.kind == DeclaredKind::Lists {
                drop_lists(text);
                unread.push(name.text.clone());
            }
        }
        at += width;
    }
    grid.warnings.extend(left_out(&unread));
    Ok(())
}

/// Empty unless every cell is a list like the others, or missing.
fn read(name: &Name, text: &Text, settings: &Settings) -> Result<Vec<(Name, Column)>, Error> {
    let levels = &text.dictionary.levels;
    let is_list =
        |level: &str| level.trim_start().starts_with(['[', '{']) || is_always_missing(level);
    // A model that took the text for labels goes on doing so.
    if name.declared.kind == DeclaredKind::Categories
        || !levels.iter().all(is_list)
        || settings.trained(&name.text).is_some()
    {
        return Ok(Vec::new());
    }
    let (mut lists, mut list) = (Lists::new(&name.text, settings), Vec::new());
    for &code in &text.codes {
        let cell = if code == MISSING { "" } else { levels.get(code as usize) };
        if parse(cell.trim(), &mut list).is_none() || !lists.push(&list)? {
            return Ok(Vec::new());
        }
    }
    Ok(lists.into_columns())
}

fn parse(cell: &str, list: &mut Vec<f64>) -> Option<()> {
    list.clear();
    if is_always_missing(cell) {
        return Some(());
    }
    let items = cell.strip_prefix(['[', '{'])?.strip_suffix([']', '}'])?;
    for item in items.split([',', ' ', '\n']).filter(|item| !item.is_empty()) {
        let is_missing = || is_always_missing(item) || item == "None";
        list.push(fast_float2::parse(item).ok().or_else(|| is_missing().then_some(f64::NAN))?);
    }
    Some(())
}

fn drop_lists(text: &mut Text) {
    let mut kept = Dictionary::default();
    let code = |level: &str| if level.starts_with('[') { MISSING } else { kept.code(level) };
    let new_codes: Vec<u32> = text.dictionary.levels.iter().map(code).collect();
    recode(&mut text.codes, &new_codes);
    text.dictionary = kept;
}
