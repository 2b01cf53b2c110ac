//! Puts the values of JSON objects into a grid, a column for each key.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use crate::cell::number::write_unambiguously;
use crate::error::{counted, quoted};
use crate::grid::names::{DeclaredKind, name_columns};
use crate::grid::{Column, Grid};
use crate::options::Settings;
use crate::table::{LARGEST_EXACT, Notation};
use crate::{Error, Warning, infer};

/// After this many rows, columns of numbers and dates stop being kept as text.
const ROWS_BEFORE_TYPING: usize = 2048;

pub struct Records<'a> {
    pub grid: Grid,
    /// The key being read; inside nested objects, the keys joined by points.
    pub path: String,
    /// A number was so large that serde may have rounded away digits of an identifier.
    pub has_rounded: bool,
    is_typed: bool,
    paths: Vec<String>,
    positions: HashMap<String, usize>,
    /// Keys mostly come in one order, so the column after the last one is tried first.
    next: usize,
    /// The columns that have a list.
    lists: BTreeSet<usize>,
    /// By column, how many rows lack its key, and the first of them.
    absences: BTreeMap<usize, (usize, usize)>,
    scratch: String,
    settings: &'a Settings<'a>,
    keep_as_text: &'a [usize],
}

impl<'a> Records<'a> {
    pub fn new(settings: &'a Settings<'a>, keep_as_text: &'a [usize]) -> Self {
        Self {
            grid: Grid::new(Vec::new(), "line"),
            path: String::new(),
            has_rounded: false,
            is_typed: false,
            paths: Vec::new(),
            positions: HashMap::default(),
            next: 0,
            lists: BTreeSet::new(),
            absences: BTreeMap::new(),
            scratch: String::new(),
            settings,
            keep_as_text,
        }
    }

    /// For later rows of the same file, which go into `grid`.
    pub fn sibling(&self, grid: Grid) -> Self {
        let (paths, positions) = (self.paths.clone(), self.positions.clone());
        Self { grid, paths, positions, is_typed: true, ..Self::new(self.settings, &[]) }
    }

    /// The grid of a sibling of `first`, unless there is more to tell of its rows than their values.
    pub fn into_rows_like(mut self, first: &Self) -> Option<Grid> {
        (0..self.paths.len()).for_each(|at| self.pad(at));
        let has_no_news = self.paths.len() == first.paths.len()
            && self.lists.is_subset(&first.lists)
            && (self.absences.is_empty() || self.settings.expected.is_empty());
        has_no_news.then_some(self.grid)
    }

    /// The longest list that is read.
    pub fn most_items(&self) -> usize {
        self.settings.limits.columns
    }

    pub fn push_text(&mut self, text: &str, line: u64) -> Result<(), Error> {
        let at = self.column(line)?;
        self.grid.columns[at].push(text);
        Ok(())
    }

    /// `spelling` is how the value is written, should its column still be text.
    pub fn push_number(
        &mut self,
        value: f64,
        spelling: std::fmt::Arguments,
        line: u64,
    ) -> Result<(), Error> {
        let at = self.column(line)?;
        match &mut self.grid.columns[at] {
            Column::Typed(typed)
                if matches!(typed.notation, Notation::Number(_)) && value.abs() < LARGEST_EXACT =>
            {
                typed.push_value(value);
            }
            column => {
                self.has_rounded |= value > u64::MAX as f64 / 2.0;
                self.scratch.clear();
                write_unambiguously(&mut self.scratch, spelling);
                column.push(&self.scratch);
            }
        }
        Ok(())
    }

    /// `text` is the list in brackets.
    pub fn push_list(&mut self, text: &str, line: u64) -> Result<(), Error> {
        self.settings.limits.check_cell(text.len(), || format!("line {line}"))?;
        let at = self.column(line)?;
        self.lists.insert(at);
        self.grid.columns[at].push(text);
        Ok(())
    }

    /// The column of the current key, filled up to the current row.
    fn column(&mut self, line: u64) -> Result<usize, Error> {
        let known = match self.paths.get(self.next) {
            Some(path) if *path == self.path => Some(self.next),
            _ => self.positions.get(&self.path).copied(),
        };
        let at = known.unwrap_or(self.paths.len());
        if known.is_none() {
            let limits = self.settings.limits;
            limits.check_columns(at + 1)?;
            limits.check_table(4 * (at as u64 + 1) * self.grid.rows as u64)?;
            self.positions.insert(self.path.clone(), at);
            self.paths.push(self.path.clone());
            self.grid.columns.push(Column::default());
        }
        if self.grid.columns[at].len() > self.grid.rows {
            let detail =
                format!("an object on line {line} has the key {} twice", quoted(&self.path));
            return Err(Error::invalid("invalid_json", detail));
        }
        self.pad(at);
        self.next = at + 1;
        Ok(at)
    }

    #[inline]
    fn pad(&mut self, at: usize) {
        let (filled, rows) = (self.grid.columns[at].len(), self.grid.rows);
        if filled < rows {
            self.absences.entry(at).or_insert((0, filled)).0 += rows - filled;
            self.grid.columns[at].pad(rows);
        }
    }

    pub fn end_row(&mut self, line: u64) -> Result<(), Error> {
        self.grid.end_row(line);
        self.next = 0;
        if self.grid.rows.is_multiple_of(256) || !self.lists.is_empty() {
            self.grid.check_size(self.settings.limits)?;
        }
        if self.grid.rows == ROWS_BEFORE_TYPING {
            self.type_columns();
        }
        Ok(())
    }

    pub fn type_columns(&mut self) {
        self.square_off();
        if !std::mem::replace(&mut self.is_typed, true) {
            infer::type_early(&mut self.grid, self.settings, self.keep_as_text);
        }
    }

    fn square_off(&mut self) {
        self.grid.names = name_columns(&self.paths, self.settings.expected);
        (0..self.paths.len()).for_each(|at| self.pad(at));
    }

    pub fn finish(mut self) -> Result<Grid, Error> {
        self.grid.check_size(self.settings.limits)?;
        self.square_off();
        self.lists.iter().for_each(|&at| self.grid.names[at].declared.kind = DeclaredKind::Lists);
        let features: HashSet<&str> = self.settings.expected.iter().map(|one| &*one.name).collect();
        for (at, (count, first)) in self.absences {
            if let Some(name) = features.get(&*self.grid.names[at].text) {
                let detail = format!(
                    "The key {} is absent from {}, first on {}, and was read as missing. `null` says so outright.",
                    quoted(name),
                    counted(count, "row"),
                    self.grid.places.of(first)
                );
                self.grid.warnings.push(Warning::new("absent_keys", detail));
            }
        }
        Ok(self.grid)
    }
}
