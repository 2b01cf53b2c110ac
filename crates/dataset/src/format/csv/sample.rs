//! The first records of a file: what their columns hold, and so which of them are no rows.

use foldhash::{HashMap, HashSet};

use super::split::Record;
use crate::cell::date::{self, DateFormat};
use crate::cell::duration;
use crate::cell::label::{is_blank, tidy};
use crate::cell::missing::{is_failed_calculation, is_missing_value};
use crate::cell::number::{self, Decimal};

/// The records that the kinds of the columns are taken from.
const BODY_RECORDS: usize = 40;
/// From so many rows, with no label that only one of them has, a column's labels are all known.
const LEAST_LABELLED_ROWS: usize = 8;

/// What a cell looks like by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Missing,
    Number,
    Date,
    Word,
}

impl Kind {
    pub fn of(cell: &str) -> Self {
        let cell = tidy(cell);
        let is_date = |format| date::parse(&cell, format).is_some();
        if number::parse_either(&cell, Decimal::Point).is_some() {
            Self::Number
        } else if is_missing_value(&cell) || is_failed_calculation(&cell) || is_blank(&cell) {
            Self::Missing
        } else if cell.contains(|c: char| c.is_ascii_digit())
            && [DateFormat::DayFirst, DateFormat::MonthFirst].iter().any(is_date)
        {
            Self::Date
        } else if cell.contains("PT") && duration::parse(&cell).is_some() {
            Self::Number
        } else {
            Self::Word
        }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Number | Self::Date)
    }
}

/// The commonest of some widths; of equally common ones, the widest.
pub fn commonest(widths: impl Iterator<Item = usize>) -> Option<usize> {
    let mut counts: HashMap<usize, usize> = HashMap::default();
    widths.for_each(|width| *counts.entry(width).or_default() += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map(|(width, _)| width)
}

pub struct Sample<'a> {
    records: &'a [Record<'a>],
    /// Records that are surely rows, if the file has any.
    body: Vec<&'a Record<'a>>,
    pub kinds: Vec<Kind>,
    width: usize,
    /// How many cells a row usually fills.
    usual_filled: usize,
}

impl<'a> Sample<'a> {
    pub fn new(records: &'a [Record<'a>], filled: &[usize], width: usize) -> Self {
        let mut rows: Vec<&Record> = filled.iter().map(|&at| &records[at]).collect();
        let fills = rows
            .iter()
            .filter(|record| record.cells.len() == width)
            .map(|record| record.filled().count());
        let usual_filled = commonest(fills.filter(|&count| count > 1)).unwrap_or(1);
        rows.retain(|record| record.filled().count() * 2 > usual_filled.min(width));
        let body: Vec<&Record> = rows.iter().copied().skip(1).rev().take(BODY_RECORDS).collect();
        let kind = |column| {
            let kinds: Vec<Kind> =
                body.iter().map(|record| Kind::of(record.cell(column))).collect();
            let count = |kind| kinds.iter().filter(|&&other| other == kind).count();
            let usual =
                [Kind::Word, Kind::Date, Kind::Number].into_iter().max_by_key(|&kind| count(kind));
            usual.filter(|&kind| count(kind) > 0).unwrap_or(Kind::Missing)
        };
        Self { records, kinds: (0..width).map(kind).collect(), body, width, usual_filled }
    }

    /// Whether a record is too full to be a title.
    pub fn spans_table(&self, record: &Record) -> bool {
        let filled = record.filled().count();
        let is_detail = filled <= 2 && record.cell(0).ends_with(':');
        let is_remark = record.is_comment()
            && (record.cells.len() < self.width || record.cell(0).starts_with("```"));
        // pandas gives its index no name.
        let lacks_only_first = record.cells.len() == self.width
            && filled + 1 == self.width
            && record.cell(0).is_empty();
        let is_long_enough =
            record.cells.len() + 1 >= self.width || record.cells.len() >= self.usual_filled;
        let is_full = filled * 2 > self.usual_filled.min(self.width) && is_long_enough;
        (is_full || lacks_only_first) && !is_detail && !is_remark
    }

    /// Drops details that stand above a narrow table, which an empty row and a header follow.
    pub fn after_preamble<'c>(&self, candidates: &'c [usize]) -> &'c [usize] {
        let first = &self.records[candidates[0]];
        let starts_table = |&position: &usize| {
            let (at, record) = (candidates[position], &self.records[candidates[position]]);
            let is_fuller = candidates[..position]
                .iter()
                .all(|&above| self.records[above].filled().count() < record.filled().count());
            let is_set_off = self.records[at - 1].is_blank() && record.cells != first.cells;
            (is_set_off || (is_fuller && position > 1))
                && self.is_heading(record)
                && record.filled().count() >= self.usual_filled
        };
        &candidates
            [(1..candidates.len().min(30).saturating_sub(1)).find(starts_table).unwrap_or(0)..]
    }

    /// Of the record's cells in columns of numbers or dates: those of that kind, and the others.
    fn against_kinds<'r>(&self, record: &'r Record) -> (Vec<(usize, &'r str)>, Vec<&'r str>) {
        let (mut alike, mut unlike) = (Vec::new(), Vec::new());
        for (column, &kind) in self.kinds.iter().enumerate().filter(|(_, kind)| kind.is_value()) {
            match Kind::of(record.cell(column)) {
                Kind::Missing => {}
                own if own == kind => alike.push((column, record.cell(column))),
                _ => unlike.push(record.cell(column)),
            }
        }
        (alike, unlike)
    }

    pub fn fits(&self, record: &Record) -> bool {
        let (alike, unlike) = self.against_kinds(record);
        !alike.is_empty() && unlike.is_empty()
    }

    /// Whether it could be a row whose values are all missing.
    pub fn has_only_labels(&self, record: &Record) -> bool {
        record.cells.len() == self.width && self.against_kinds(record).1.is_empty()
    }

    /// Whether it has words where the rows have values, at least as often as not.
    pub fn contrasts(&self, record: &Record) -> bool {
        let (alike, unlike) = self.against_kinds(record);
        !unlike.is_empty() && unlike.len() >= alike.len()
    }

    /// Whether it has words, and no values, where the rows have values.
    pub fn is_heading(&self, record: &Record) -> bool {
        let (alike, unlike) = self.against_kinds(record);
        alike.is_empty() && !unlike.is_empty() && self.recurring(record) == 0
    }

    /// Whether a record below the names gives units, or rules them off. A row whose every number
    /// is a word, such as `absent`, must not pass for one.
    pub fn is_units(&self, record: &Record) -> bool {
        let is_rule = record.filled().all(|(_, cell)| cell.chars().all(|c| "-=:+ ".contains(c)));
        let is_unit =
            |cell: &str| number::is_unit(cell) || cell.contains(['(', '[', '/', '°', '%']);
        let (_, unlike) = self.against_kinds(record);
        let has_no_labels = record.filled().all(|(column, cell)| {
            self.kinds.get(column) != Some(&Kind::Word) || is_missing_value(cell)
        });
        let are_units = unlike.iter().filter(|cell| is_unit(cell)).count() * 2 >= unlike.len();
        is_rule || (self.is_heading(record) && (are_units || (has_no_labels && self.width > 1)))
    }

    /// Whether a record holds nothing but units, such as `kg`, `[m/s]` or `V`.
    pub fn has_bare_units(&self, record: &Record) -> bool {
        const SYMBOLS: &[&str] = &[
            "A", "C", "F", "J", "K", "N", "V", "W", "mA", "mV", "Pa", "bar", "deg", "degC", "rad",
        ];
        let is_unit = |cell: &&&str| {
            let is_compound =
                cell.len() <= 8 && cell.contains(['/', '°', '%']) && !cell.contains([' ', '(']);
            number::is_unit(cell)
                || SYMBOLS.contains(cell)
                || cell.starts_with(['(', '['])
                || is_compound
        };
        let (_, unlike) = self.against_kinds(record);
        2 * unlike.iter().filter(is_unit).count() >= unlike.len()
    }

    /// Whether a record has two things that no row below it has, and nothing that one does. One alone
    /// could be a row's: `Bob,absent`.
    pub fn is_surely_heading(&self, record: &Record) -> bool {
        // It may come again where the whole header does.
        let above =
            self.records.iter().rfind(|other| other.line < record.line).map(|above| &above.cells);
        let is_repeat = |pair: &[Record]| {
            pair[1].cells == record.cells
                && above.is_some_and(|above| *above == pair[0].cells && *above != record.cells)
        };
        let below = || {
            self.records
                .windows(2)
                .filter(|pair| pair[1].line > record.line && !is_repeat(pair))
                .map(|pair| &pair[1])
        };
        let (_, unlike) = self.against_kinds(record);
        let is_new_word = |(column, cell)| {
            Kind::of(cell) == Kind::Word && below().all(|other| other.cell(column) != cell)
        };
        if !record.filled().all(is_new_word) {
            return false;
        }
        let new_labels =
            record.filled().filter(|&(column, _)| self.all_labels(column, record.line).is_some());
        let lacks_key = record.cell(0).is_empty()
            && !self.body.is_empty()
            && below().all(|other| other.is_blank() || !other.cell(0).is_empty());
        unlike.iter().collect::<HashSet<_>>().len()
            + new_labels.take(2).count()
            + usize::from(lacks_key)
            >= 2
    }

    /// The labels of a column of words, if the rows below a line show that it has no others.
    pub fn all_labels(&self, column: usize, line: u64) -> Option<HashSet<&str>> {
        let mut counts: HashMap<&str, usize> = HashMap::default();
        let rows = self.body.iter().filter(|row| row.line > line && !row.cell(column).is_empty());
        rows.for_each(|row| *counts.entry(row.cell(column)).or_default() += 1);
        let is_whole = self.kinds.get(column) == Some(&Kind::Word)
            && counts.values().sum::<usize>() >= LEAST_LABELLED_ROWS
            && counts.values().all(|&count| count > 1);
        is_whole.then(|| counts.into_keys().collect())
    }

    /// In how many columns of words the record's cell turns up again, other than in a copy of it.
    fn recurring(&self, record: &Record) -> usize {
        let others: Vec<&Record> = self
            .records
            .iter()
            .filter(|other| other.line > record.line && other.cells != record.cells)
            .collect();
        let recurs = |&(column, cell): &(usize, &str)| {
            self.kinds.get(column) == Some(&Kind::Word)
                && others.iter().any(|other| other.cell(column) == cell)
        };
        record.filled().filter(recurs).count()
    }

    pub fn is_header(&self, at: usize) -> bool {
        let record = &self.records[at];
        if self.body.is_empty() {
            return record.filled().all(|(_, cell)| !Kind::of(cell).is_value());
        }
        let (alike, unlike) = self.against_kinds(record);
        let recurring = self.recurring(record);
        if alike.is_empty() {
            return !unlike.is_empty() || recurring * 2 < record.filled().count() || recurring == 0;
        }
        self.contrasts(record)
            || (recurring == 0 && self.are_numbers_names(record, &alike, !unlike.is_empty()))
    }

    /// Whether numbers above columns of numbers name them: years, `0, 1, 2`, wavelengths.
    fn are_numbers_names(&self, record: &Record, cells: &[(usize, &str)], has_words: bool) -> bool {
        let numbers_of = |record: &Record| -> Option<Vec<f64>> {
            let number = |&(column, _): &(usize, &str)| {
                number::parse_either(record.cell(column), Decimal::Point).map(|number| number.value)
            };
            cells.iter().map(number).collect()
        };
        let Some(numbers) = numbers_of(record) else { return false };
        let is_year = |&number: &f64| number.fract() == 0.0 && (1800.0..=2100.0).contains(&number);
        let are_years = |numbers: &[f64]| numbers.iter().all(is_year);
        let is_sequence = |numbers: &[f64]| {
            let step = numbers.get(1).map_or(0.0, |second| second - numbers[0]);
            step != 0.0 && numbers.windows(2).all(|pair| (pair[1] - pair[0] - step).abs() < 1e-6)
        };
        let rows: Vec<Vec<f64>> = self.body.iter().filter_map(|row| numbers_of(row)).collect();
        let is_unusual =
            |test: &dyn Fn(&[f64]) -> bool| test(&numbers) && !rows.iter().any(|row| test(row));
        let is_plain = cells.iter().all(|(_, cell)| cell.bytes().all(|byte| byte.is_ascii_digit()));
        let has_fraction = |&(column, _): &(usize, &str)| {
            self.body.iter().any(|row| row.cell(column).contains(['.', ',']))
        };
        let is_far_out =
            |(at, &number): (usize, &f64)| rows.iter().all(|row| (row[at] - number).abs() > 200.0);
        // Small whole numbers line up by chance, so a short run needs more to set it apart.
        let stands_out = record.cell(0).is_empty()
            || (is_plain && cells.len() > 1 && cells.iter().all(has_fraction));
        let counts_from =
            |start: f64| (0..).zip(&numbers).all(|(at, &number)| number == start + f64::from(at));
        let counts_columns =
            is_plain && (counts_from(0.0) || (counts_from(1.0) && numbers.len() > 1));
        let is_long_run =
            numbers.len() >= 6 || (numbers.len() >= 3 && counts_from(0.0) && self.body.len() >= 5);
        let has_years = is_plain
            && is_unusual(&are_years)
            && (numbers.len() > 1 || stands_out || numbers.iter().enumerate().all(is_far_out));
        (has_words && (is_plain || numbers.is_sorted()))
            || has_years
            || (counts_columns && stands_out)
            || (is_long_run && is_unusual(&is_sequence))
    }
}
