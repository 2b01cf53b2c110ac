//! Finds the delimiter: the one that gives rows of one width, and cells that look whole.

use super::sample::{Kind, commonest};
use super::split::{Record, Splitter};
use crate::Error;
use crate::delimiter::Delimiter;

const SAMPLE_RECORDS: usize = 200;
/// Of each record, the cells that are inspected.
const SAMPLE_CELLS: usize = 32;
const DELIMITERS: [u8; 4] = *b",;\t|";

/// The delimiter that Excel's first line `sep=;` declares, and the length of that line.
pub fn declared(text: &str) -> Option<(Delimiter, usize)> {
    let line = text.split(['\r', '\n']).next()?;
    let bare = line.trim_start_matches('"');
    let delimiter =
        Delimiter::named(bare.get(4..5).filter(|_| bare[..4].eq_ignore_ascii_case("sep="))?)?;
    let line_end = if text[line.len()..].starts_with("\r\n") {
        2
    } else {
        usize::from(text.len() > line.len())
    };
    bare[5..]
        .bytes()
        .all(|byte| b"\",;\t| ".contains(&byte))
        .then_some((delimiter, line.len() + line_end))
}

pub fn detect(text: &str, most_columns: usize) -> Delimiter {
    let try_out = |delimiter| Trial::of(text, delimiter, most_columns);
    let present =
        DELIMITERS.into_iter().filter(|&byte| memchr::memchr(byte, text.as_bytes()).is_some());
    let trials =
        present.filter_map(|byte| try_out(Delimiter::Byte(byte))).filter(Trial::is_plausible);
    // Of equal scores the last wins: a comma is likelier to be inside a cell than the others are.
    let best = trials.max_by(|one, other| one.score().total_cmp(&other.score()));
    let is_convincing = best.as_ref().is_some_and(|best| {
        best.whole > 0.6 && best.starts_divided && !best.has_spare_tabs && !best.has_tabs_in_few
    });
    let spaces =
        if is_convincing { None } else { try_out(Delimiter::Spaces).filter(Trial::is_plausible) };
    match (best, spaces) {
        (Some(best), Some(spaces)) if best.score() >= spaces.score() => best.delimiter,
        (Some(best), Some(spaces))
            if best.has_spare_tabs && spaces.width != best.width && spaces.regular < 1.0 =>
        {
            best.delimiter
        }
        (_, Some(trial)) | (Some(trial), None) => trial.delimiter,
        (None, None) => Delimiter::None,
    }
}

/// A spreadsheet that took a file for one column saves each of its lines as one quoted cell.
pub fn check_not_wrapped(records: &[Record]) -> Result<(), Error> {
    let lines = || records.iter().filter(|record| !record.is_blank());
    let is_wrapped = |delimiter: &u8| {
        lines().all(|line| {
            line.has_quotes && line.cells.len() == 1 && line.cell(0).as_bytes().contains(delimiter)
        })
    };
    if lines().count() < 2 || !DELIMITERS.iter().any(is_wrapped) {
        return Ok(());
    }
    let detail = "each line, from line 1 on, is one cell in quotes, delimiters and all: save the file without them, or set `delimiter=none` if it does have one column";
    Err(Error::invalid("quoted_rows", detail).on("delimiter"))
}

/// How the start of the file looks when one delimiter splits it.
struct Trial {
    delimiter: Delimiter,
    /// The commonest number of cells, and the share of records that have it.
    width: usize,
    regular: f64,
    /// The share of records that have several cells.
    divided: f64,
    /// The share of cells that show no sign of being several, or half of one.
    whole: f64,
    has_values: bool,
    /// The first record has several cells.
    starts_divided: bool,
    /// A lone name is followed directly by lines that each read as one value: `1,5`, `Doe, Jane`.
    is_one_column: bool,
    /// Some rows were lined up with extra tabs.
    has_spare_tabs: bool,
    /// Perhaps only the header has them.
    has_tabs_in_few: bool,
}

impl Trial {
    fn of(text: &str, delimiter: Delimiter, most_columns: usize) -> Option<Self> {
        let records = sample(text, delimiter, most_columns);
        let width =
            commonest(records.iter().map(|record| record.cells.len()).filter(|&width| width > 1))?;
        let share = |test: &dyn Fn(&Record) -> bool| {
            records.iter().filter(|record| test(record)).count() as f64 / records.len() as f64
        };
        let cells: Vec<(&str, bool)> =
            (records.iter().filter(|record| record.cells.len() == width).take(SAMPLE_RECORDS / 4))
                .flat_map(|record| {
                    record
                        .cells
                        .iter()
                        .take(SAMPLE_CELLS)
                        .map(|cell| (cell.trim(), record.has_quotes && !record.has_stray_quote))
                })
                .filter(|(cell, _)| !cell.is_empty())
                .collect();
        let starts_divided = records[0].cells.len() > 1;
        let has_values = cells.iter().any(|(cell, _)| Kind::of(cell) == Kind::Number);
        let is_one_value = |record: &Record| {
            let line = &text[record.start..record.end];
            let is_surname_first = delimiter == Delimiter::Byte(b',')
                && width == 2
                && !has_values
                && line.contains(", ");
            is_surname_first || Kind::of(line) != Kind::Word
        };
        Some(Self {
            delimiter,
            width,
            regular: share(&|record| record.cells.len() == width),
            divided: share(&|record| record.cells.len() > 1),
            whole: cells.iter().filter(|(cell, is_quoted)| is_whole(cell, *is_quoted)).count()
                as f64
                / cells.len().max(1) as f64,
            has_values,
            starts_divided,
            is_one_column: (!starts_divided || delimiter == Delimiter::Spaces)
                && records.len() > 1
                && records[1..].iter().all(is_one_value),
            has_spare_tabs: delimiter == Delimiter::Byte(b'\t')
                && records.iter().skip(1).any(|record| record.extent() > width),
            has_tabs_in_few: delimiter == Delimiter::Byte(b'\t')
                && share(&|record| record.cells.len() == records[0].cells.len()) <= 0.5,
        })
    }

    fn is_plausible(&self) -> bool {
        match self.delimiter {
            _ if self.is_one_column => false,
            // Words have spaces between them too, so this one needs more to show for itself.
            Delimiter::Spaces if self.has_values => {
                self.regular >= 0.6 && (self.starts_divided || self.width > 2)
            }
            Delimiter::Spaces => self.regular == 1.0 && self.width > 2,
            _ => self.starts_divided || self.regular >= if self.has_values { 0.3 } else { 0.6 },
        }
    }

    fn score(&self) -> f64 {
        (self.regular + self.divided) * (1.0 + 2.0 * self.whole)
    }
}

/// The first records, without comments, and without a short title that an empty line sets off.
fn sample(text: &str, delimiter: Delimiter, most_columns: usize) -> Vec<Record<'_>> {
    const MOST_TITLE_LINES: usize = 4;
    let records =
        Splitter::new(text, 1, delimiter, most_columns).filter(|record| !record.is_blank());
    let mut records: Vec<Record> = records.take(SAMPLE_RECORDS).collect();
    if !records.iter().all(Record::is_comment) {
        records.retain(|record| !record.is_comment());
    }
    let follows_title = |&at: &usize| {
        let is_like_next = |record: &Record| record.cells.len() == records[at].cells.len();
        records[at].start > records[at - 1].end
            && is_like_next(&records[at + 1])
            && !is_like_next(&records[0])
    };
    let first = (1..records.len().saturating_sub(1)).take(MOST_TITLE_LINES).find(follows_title);
    records.split_off(first.unwrap_or(0))
}

fn is_whole(cell: &str, may_be_quoted: bool) -> bool {
    // A comma before a space is prose, and inside quotes any delimiter is at home.
    let has_delimiter = cell.contains([';', '\t', '|'])
        || cell.contains("  ")
        || cell.matches(',').count() > cell.matches(", ").count();
    let is_several_numbers = || {
        cell.contains(' ')
            && cell.split_whitespace().filter(|part| Kind::of(part) != Kind::Number).count() * 2
                < cell.split_whitespace().count()
    };
    let is_suspect = (has_delimiter && !may_be_quoted)
        || cell.starts_with('"')
        || cell.ends_with('"')
        || is_several_numbers();
    !is_suspect || matches!(Kind::of(cell), Kind::Number | Kind::Date)
}
