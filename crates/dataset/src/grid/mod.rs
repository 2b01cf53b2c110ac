//! The cells of a file, gathered by column. Every format fills one of these.

mod column;
mod dictionary;
pub mod lists;
pub mod names;

use std::collections::BTreeMap;

pub use column::{Column, Examples, Text, Typed};
pub use dictionary::Dictionary;
use names::Name;

use crate::error::{EXAMPLES, counted, listed};
use crate::{Error, Limits, Warning};

pub struct Grid {
    pub names: Vec<Name>,
    pub columns: Vec<Column>,
    pub rows: usize,
    pub places: Places,
    pub repairs: Repairs,
    pub warnings: Vec<Warning>,
    pub custom: Custom,
}

/// What the file's format suggests about a number such as `1.234` or `1,234`.
#[derive(Clone, Copy, PartialEq)]
pub enum Custom {
    /// Commas divide the cells, so the decimal mark is the point unless cells show otherwise.
    DecimalPoint,
    /// Semicolons divide them, as they do wherever the decimal mark is often a comma.
    Either,
    Unknown,
}

impl Grid {
    /// `place` is the word for where a row is in the file: "line" or "row".
    pub fn new(names: Vec<Name>, place: &'static str) -> Self {
        Self {
            columns: vec![Column::default(); names.len()],
            names,
            rows: 0,
            places: Places { word: place, jumps: Vec::new() },
            repairs: Repairs::default(),
            warnings: Vec::new(),
            custom: Custom::Unknown,
        }
    }

    /// An empty grid, without names, for later rows of the same file.
    pub fn sibling(&self, capacity: usize) -> Self {
        let columns = self.columns.iter().map(|column| column.sibling(capacity)).collect();
        Self { columns, ..Self::new(Vec::new(), self.places.word) }
    }

    /// Counts a row whose cells have been pushed, and that starts at this place in the file.
    #[inline]
    pub fn end_row(&mut self, place: u64) {
        self.places.note(self.rows, place);
        self.rows += 1;
    }

    pub fn append(&mut self, sibling: Self) {
        for (column, more) in self.columns.iter_mut().zip(sibling.columns) {
            column.append(more);
        }
        for (row, place) in sibling.places.jumps {
            self.places.note(self.rows + row, place);
        }
        for (repair, (count, places)) in sibling.repairs.0 {
            self.repairs.add_all(repair, count, &places);
        }
        self.rows += sibling.rows;
    }

    /// Takes these rows out again, and reports why.
    pub fn skip_rows(&mut self, rows: &[usize], why: Repair) {
        let mut is_kept = vec![true; self.rows];
        for &row in rows {
            is_kept[row] = false;
            self.repairs.add(why, self.places.place(row));
        }
        self.columns.iter_mut().for_each(|column| column.retain(&is_kept));
        let emptied = Places { word: self.places.word, jumps: Vec::new() };
        let places = std::mem::replace(&mut self.places, emptied);
        self.rows = 0;
        (0..is_kept.len())
            .filter(|&row| is_kept[row])
            .for_each(|row| self.end_row(places.place(row)));
    }

    pub fn check_size(&self, limits: &Limits) -> Result<(), Error> {
        // A column that lags behind will be padded, so it counts in full.
        let bytes = self.columns.iter().map(|column| column.bytes().max(4 * self.rows) as u64);
        limits.check_table(bytes.sum::<u64>() + size_of_val(self.places.jumps.as_slice()) as u64)
    }
}

/// Where each row is in the file.
pub struct Places {
    pub word: &'static str,
    /// The rows that do not directly follow the one before, with their places.
    jumps: Vec<(usize, u64)>,
}

impl Places {
    #[inline]
    fn note(&mut self, row: usize, place: u64) {
        if self.jumps.last().is_none_or(|&(first, start)| start + (row - first) as u64 != place) {
            self.jumps.push((row, place));
        }
    }

    /// "line 12", or "line 1, row 12" where a line of JSON holds several rows.
    pub fn of(&self, row: usize) -> String {
        let place = self.place(row);
        let neighbours = row.checked_sub(1).into_iter().chain([row + 1]);
        match neighbours.map(|row| self.place(row)).any(|other| other == place) {
            true => format!("{} {place}, row {}", self.word, row + 1),
            false => format!("{} {place}", self.word),
        }
    }

    fn place(&self, row: usize) -> u64 {
        let before = &self.jumps[..self.jumps.partition_point(|&(first, _)| first <= row)];
        let (first, start) = before.last().copied().unwrap_or((0, 1));
        start + (row - first) as u64
    }
}

/// Something that was done to a whole row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repair {
    Title,
    SecondHeader,
    JoinedHeader,
    Empty,
    RepeatedHeader,
    Note,
    Short,
    StrayQuote,
    SwallowedRows,
    LooseJson,
    Total,
    Footer,
    /// Of a file to predict, in which no row is skipped.
    Answered,
}

impl Repair {
    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Title => ("title_rows", "above the table skipped"),
            Self::SecondHeader => ("second_header", "of units or further headings skipped"),
            Self::JoinedHeader => {
                ("joined_header", "of headings joined with its neighbour to name the columns")
            }
            Self::Empty => ("empty_rows", "skipped as empty"),
            Self::RepeatedHeader => ("repeated_header", "skipped as a repeat of the header"),
            Self::Note => ("note_rows", "skipped as a comment or heading between the rows"),
            Self::Short => ("short_rows", "with too few cells filled up with missing values"),
            Self::StrayQuote => ("stray_quotes", "with a misplaced quote read with it as text"),
            Self::SwallowedRows => {
                ("suspect_quotes", "with a quoted cell that seems to hold whole rows")
            }
            Self::LooseJson => ("loose_json", "read despite a comment or a spare comma"),
            Self::Total => ("total_row", "of totals skipped"),
            Self::Footer => ("footer_rows", "below the table skipped"),
            Self::Answered => {
                ("doubtful_rows", "answered although like a note, a heading or a total")
            }
        }
    }
}

/// How often each repair was made, and the first few places.
#[derive(Default)]
pub struct Repairs(BTreeMap<Repair, (usize, Vec<u64>)>);

impl Repairs {
    pub fn add(&mut self, repair: Repair, place: u64) {
        self.add_all(repair, 1, &[place]);
    }

    fn add_all(&mut self, repair: Repair, count: usize, places: &[u64]) {
        let (total, first) = self.0.entry(repair).or_default();
        *total += count;
        first.extend(places);
        first.sort_unstable();
        first.truncate(EXAMPLES);
    }

    pub fn warnings(&self, word: &str) -> impl Iterator<Item = Warning> {
        self.0.iter().map(move |(repair, (count, places))| {
            let (code, what) = repair.describe();
            let places = listed(places.iter().map(|place| format!("{word} {place}")), *count);
            Warning::new(code, format!("{} {what}: {places}.", counted(*count, "row")))
        })
    }
}
