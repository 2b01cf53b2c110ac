//! Finds where the table ends: footnotes and a row of totals are not data.

use foldhash::HashSet;

use super::sample::Kind;
use super::split::Record;
use crate::Reading;
use crate::cell::label::TOTALS;
use crate::cell::number::{self, Decimal};
use crate::grid::Repair;

/// How many records from the end may be footer.
pub const TAIL_RECORDS: usize = 400;

/// A label that none of so many rows has is not one of theirs.
const SURE_ROWS: usize = 100;

const NOTE_STARTS: &[&str] = &[
    "source",
    "note",
    "footnote",
    "copyright",
    "generated",
    "exported",
    "printed",
    "downloaded",
    "last updated",
    "data from",
    "end of",
    "quelle",
    "fuente",
    "http",
    "©",
    "*",
    "†",
    "#",
    "```",
];

/// The records at the end of `tail` that are no rows: for each, from the first, what it is.
pub fn find(tail: &[Record], kinds: &[Kind], expected: &[Reading]) -> Vec<Repair> {
    let has_trained_label = |record: &Record| {
        let is_known =
            |cell| expected.iter().any(|reading| reading.spellings.iter().any(|one| one == cell));
        record
            .filled()
            .next()
            .is_some_and(|(_, cell)| Kind::of(cell) == Kind::Word && is_known(cell))
    };
    let last_row = tail.iter().rposition(|record| {
        has_trained_label(record) || (!could_be_note(record, kinds) && !is_total(record))
    });
    // With no plain row to set them against, the first of them stands for the rows.
    let (rows, rest) = tail.split_at(last_row.map_or(0, |at| at + 1).max(tail.len().min(1)));
    // Once one record is plainly no row, the doubtful ones after it are none either.
    let is_footer = |&at: &usize| {
        let follows_gap = at > 0 && rest[at - 1].is_blank();
        let record = &rest[at];
        match record.filled().next() {
            None => false,
            Some((_, cell)) if kinds.len() == 1 => {
                cell == "```" || (kinds[0].is_value() && is_total(record))
            }
            Some((column, cell)) if is_total(record) => {
                rows.iter().all(|row| row.cell(column) != cell)
                    && (follows_gap || !is_one_more_row(record, column, rows))
            }
            Some((column, cell)) => {
                Kind::of(cell) == Kind::Word
                    && (follows_gap || is_note(record, column, rows, kinds))
            }
        }
    };
    let first = (0..rest.len()).find(is_footer).unwrap_or(rest.len());
    let is_row = |record: &Record| !record.is_blank() || record.has_quotes;
    let first = rest[..first].iter().rposition(is_row).map_or(0, |at| at + 1);
    let describe = |record: &Record| match record {
        _ if record.is_blank() => Repair::Empty,
        _ if is_total(record) => Repair::Total,
        _ => Repair::Footer,
    };
    rest[first..].iter().map(describe).collect()
}

/// Whether a record lacks what a row has: several cells, the right number of them, or values.
fn could_be_note(record: &Record, kinds: &[Kind]) -> bool {
    let filled = record.filled().count();
    let is_value = |(column, cell)| {
        kinds.get(column).is_some_and(|&kind: &Kind| kind.is_value() && Kind::of(cell) == kind)
    };
    let has_values = record.filled().any(is_value);
    // The delimiter may have split a year off a note: `Source: IMF, 2016`.
    let is_labelled = record.cell(0).ends_with(':') || record.cell(0).contains(": ");
    let is_announced = (is_labelled || !has_values)
        && kinds.iter().any(|kind| kind.is_value())
        && starts_like_note(record);
    filled <= 1 || is_announced || (!has_values && record.cells.len() != kinds.len())
}

fn is_total(record: &Record) -> bool {
    let label = record.filled().next().map(|(_, cell)| cell.trim_end_matches(':').to_lowercase());
    label.is_some_and(|label| TOTALS.contains(&label.trim_start_matches("grand ")))
        && record.filled().skip(1).all(|(_, cell)| Kind::of(cell) != Kind::Word)
}

/// Whether a record labelled `average` or the like is a row after all: the labels in its `column`
/// recur, as `good` and `poor` would, and its numbers are like any row's and not their means.
fn is_one_more_row(record: &Record, column: usize, rows: &[Record]) -> bool {
    let labels: HashSet<&str> = rows.iter().map(|row| row.cell(column)).collect();
    let are_words = labels.iter().all(|label| !Kind::of(label).is_value());
    let value = |cell: &str| Some(number::parse_either(cell, Decimal::Point)?.value);
    let mut is_off_a_mean = false;
    for (at, own) in record.filled().filter_map(|(at, cell)| Some((at, value(cell)?))) {
        let values = || rows.iter().filter_map(|row| value(row.cell(at)));
        let (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
        if !(low..=high).contains(&own) {
            return false;
        }
        // Wide enough for rounding, and for a weighted mean.
        is_off_a_mean |=
            (own - values().sum::<f64>() / values().count() as f64).abs() > (high - low) / 10.0;
    }
    are_words && rows.len() < SURE_ROWS && labels.len() * 2 <= rows.len() && is_off_a_mean
}

pub fn starts_like_note(record: &Record) -> bool {
    let first = record.filled().next().map_or(String::new(), |(_, cell)| cell.to_lowercase());
    let is_whole_word =
        |rest: &str| !rest.trim_start_matches('s').starts_with(char::is_alphanumeric);
    let starts_with = |start: &&str| {
        first
            .strip_prefix(start)
            .is_some_and(|rest| is_whole_word(rest) || !start.is_ascii() || start.len() < 4)
    };
    first.ends_with(':') || NOTE_STARTS.iter().any(starts_with)
}

/// Whether a record with little in it is a note, rather than a row whose values are missing.
fn is_note(record: &Record, column: usize, rows: &[Record], kinds: &[Kind]) -> bool {
    let cell = record.cell(column);
    let longest = rows.iter().map(|row| row.cell(column).len()).max().unwrap_or(0);
    let is_sentence =
        rows.len() > 1 && cell.split(' ').count() >= 4 && cell.len() * 2 > longest * 3;
    let is_misplaced = kinds.get(column).is_none_or(|kind| kind.is_value());
    let is_undivided = record.cells.len() == 1 && cell.contains(' ');
    let is_like_others = rows.iter().any(|row| row.cell(column) == cell || starts_like_note(row));
    is_misplaced || is_sentence || (!is_like_others && (is_undivided || starts_like_note(record)))
}
