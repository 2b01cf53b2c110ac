//! Finds where the table starts, and whether its first row holds names.

use foldhash::{HashMap, HashSet};

use super::split::Record;
use crate::cell::date::{self, DateFormat};
use crate::cell::label::{fold, is_blank, position_in, tidy};
use crate::cell::missing::{is_failed_calculation, is_missing_value};
use crate::cell::number::{self, Decimal};

use crate::options::Settings;

/// The records that the kinds of the columns are taken from.
const BODY_RECORDS: usize = 40;
/// How many rows of headings a table may have.
const MOST_HEADINGS: usize = 4;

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

/// Where things are among the first records of a file.
pub struct Top {
    /// The index of the record of names.
    pub header: Option<usize>,
    /// The index from which records are rows.
    pub first_row: usize,
    /// The usual number of cells in a row.
    pub width: usize,
    /// What each column mostly holds.
    pub kinds: Vec<Kind>,
}

/// `None` if every record is blank.
pub fn find(records: &[Record], settings: &Settings) -> Option<Top> {
    let filled: Vec<usize> = (0..records.len()).filter(|&at| !records[at].is_blank()).collect();
    let lengths = || {
        filled
            .iter()
            .map(|&at| &records[at])
            .filter(|record| !record.is_comment())
            .map(|record| record.cells.len())
    };
    let width = commonest(lengths().filter(|&width| width > 1))
        .or(filled.first().map(|&at| records[at].cells.len()))?;
    let sample = Sample::new(records, &filled, width);
    let candidates: Vec<usize> =
        filled.iter().copied().filter(|&at| sample.spans_table(&records[at])).collect();
    let candidates =
        sample.after_preamble(if candidates.is_empty() { &filled } else { &candidates });
    let first = candidates[0];
    let top = |header: Option<usize>, first_row| {
        Some(Top { header, first_row, width, kinds: sample.kinds.clone() })
    };

    let expected: HashSet<String> =
        settings.expected.iter().map(|reading| fold(&reading.name)).collect();
    let names_expected = |&at: &usize| {
        let matches =
            records[at].filled().filter(|(_, cell)| expected.contains(&fold(cell))).count();
        matches * 2 > expected.len()
    };
    let named = filled
        .iter()
        .copied()
        .take_while(|&at| !expected.is_empty() && at <= first + MOST_HEADINGS)
        .find(names_expected);
    let was_headerless = !expected.is_empty()
        && settings.expected.iter().all(|reading| position_in(&reading.name).is_some());
    let has_header = settings.header.unwrap_or_else(|| match named {
        None if was_headerless => sample.contrasts(&records[first]),
        None => sample.is_header(first),
        Some(_) => true,
    });
    if !has_header {
        // Names right above the rows are their header even if too few: the rows are then at fault.
        let is_names = |record: &Record| {
            let are_words = record.filled().all(|(_, cell)| Kind::of(cell) == Kind::Word);
            are_words
                && record.filled().count() > 1
                && !record.is_comment()
                && !record.cell(0).ends_with(':')
        };
        if settings.header.is_none()
            && first > 0
            && is_names(&records[first - 1])
            && !sample.has_only_labels(&records[first - 1])
        {
            return top(Some(first - 1), first);
        }
        // A first row that is mostly empty is still a row, if what it has fits its columns.
        let is_row = |&at: &usize| {
            records[at].cells.len() == width
                && !records[at].is_comment()
                && sample.fits(&records[at])
        };
        let sparse = filled.iter().copied().rev().skip_while(|&at| at >= first).take_while(is_row);
        return top(None, sparse.last().unwrap_or(first));
    }
    let headings = candidates
        .iter()
        .copied()
        .take(MOST_HEADINGS)
        .take_while(|&at| at == first || sample.is_heading(&records[at]));
    let rank = |&at: &usize| {
        let record = &records[at];
        let names: HashSet<&str> = record.filled().map(|(_, cell)| cell).collect();
        (record.extent() <= width, !record.is_comment(), names.len(), std::cmp::Reverse(at))
    };
    let header = named.or(headings.max_by_key(rank)).unwrap_or(first);
    let below = filled.iter().copied().filter(|&at| at > header).take(MOST_HEADINGS);
    let last_heading = below.take_while(|&at| sample.is_units(&records[at])).last();
    top(Some(header), last_heading.unwrap_or(header) + 1)
}

struct Sample<'a> {
    records: &'a [Record<'a>],
    /// Records that are surely rows, if the file has any.
    body: Vec<&'a Record<'a>>,
    kinds: Vec<Kind>,
    width: usize,
    /// How many cells a row usually fills.
    usual_filled: usize,
}

impl<'a> Sample<'a> {
    fn new(records: &'a [Record<'a>], filled: &[usize], width: usize) -> Self {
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
    fn spans_table(&self, record: &Record) -> bool {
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
    fn after_preamble<'c>(&self, candidates: &'c [usize]) -> &'c [usize] {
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

    fn fits(&self, record: &Record) -> bool {
        let (alike, unlike) = self.against_kinds(record);
        !alike.is_empty() && unlike.is_empty()
    }

    /// Whether it could be a row whose values are all missing.
    fn has_only_labels(&self, record: &Record) -> bool {
        record.cells.len() == self.width && self.against_kinds(record).1.is_empty()
    }

    /// Whether it has words where the rows have values, at least as often as not.
    fn contrasts(&self, record: &Record) -> bool {
        let (alike, unlike) = self.against_kinds(record);
        !unlike.is_empty() && unlike.len() >= alike.len()
    }

    /// Whether it has words, and no values, where the rows have values.
    fn is_heading(&self, record: &Record) -> bool {
        let (alike, unlike) = self.against_kinds(record);
        alike.is_empty() && !unlike.is_empty() && self.recurring(record) == 0
    }

    /// Whether a record below the names gives units, or rules them off. A row whose every number
    /// is a word, such as `absent`, must not pass for one.
    fn is_units(&self, record: &Record) -> bool {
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

    fn is_header(&self, at: usize) -> bool {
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
