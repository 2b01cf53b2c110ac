//! Finds where the table ends: footnotes and a row of totals are not data.

use super::header::Kind;
use super::split::Record;
use crate::grid::Repair;

/// How many records from the end may be footer.
pub const TAIL_RECORDS: usize = 400;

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

const TOTALS: &[&str] = &[
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "insgesamt",
    "totale",
    "totaal",
    "average",
    "合计",
    "合計",
];

/// The records at the end of `tail` that are no rows: for each, from the first, what it is.
pub fn find(tail: &[Record], kinds: &[Kind]) -> Vec<Repair> {
    let width = kinds.len();
    let is_sparse = |record: &Record| {
        let filled = record.filled().count();
        let has_values = record.filled().any(|(column, cell)| {
            kinds.get(column).is_some_and(|&kind| kind.is_value() && Kind::of(cell) == kind)
        });
        filled <= 1
            || (!has_values && record.cells.len() != width)
            || (filled == 2 && width > 2 && starts_like_note(record))
    };
    let last_row = tail.iter().rposition(|record| !is_sparse(record) && !is_total(record));
    let (rows, rest) = tail.split_at(last_row.map_or(0, |at| at + 1));
    // Once one record is plainly no row, the sparse ones after it are none either.
    let is_footer = |&at: &usize| {
        let follows_gap = at > 0 && rest[at - 1].is_blank();
        let record = &rest[at];
        match record.filled().next() {
            None => false,
            Some(_) if width == 1 => {
                record.cell(0).starts_with("```") || (kinds[0].is_value() && is_total(record))
            }
            Some((column, cell)) if is_total(record) => {
                !rows.is_empty() && rows.iter().all(|row| row.cell(column) != cell)
            }
            Some((column, cell)) => {
                Kind::of(cell) == Kind::Word
                    && (follows_gap || is_note(record, column, rows, kinds))
            }
        }
    };
    let first = (0..rest.len()).find(is_footer).unwrap_or(rest.len());
    let first = rest[..first]
        .iter()
        .rposition(|record| !record.is_blank() || record.has_quotes)
        .map_or(0, |at| at + 1);
    let describe = |record: &Record| match record {
        _ if record.is_blank() => Repair::Empty,
        _ if is_total(record) => Repair::Total,
        _ => Repair::Footer,
    };
    rest[first..].iter().map(describe).collect()
}

fn is_total(record: &Record) -> bool {
    let label = record.filled().next().map(|(_, cell)| cell.trim_end_matches(':').to_lowercase());
    label.is_some_and(|label| TOTALS.contains(&label.as_str()))
        && record.filled().skip(1).all(|(_, cell)| Kind::of(cell) != Kind::Word)
}

fn starts_like_note(record: &Record) -> bool {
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
    let longest = rows.iter().map(|row| row.cell(column).len()).max().unwrap_or(usize::MAX / 4);
    let is_sentence = cell.split(' ').count() >= 4 && cell.len() * 2 > longest * 3;
    let is_misplaced = kinds.get(column).is_none_or(|&kind| kind != Kind::Word);
    let is_undivided = record.cells.len() == 1 && cell.contains(' ');
    let is_like_others = rows.iter().any(|row| row.cell(column) == cell || starts_like_note(row));
    is_misplaced || is_sentence || (!is_like_others && (is_undivided || starts_like_note(record)))
}
