//! Finds where the table starts, and which of its first rows hold names.

use foldhash::HashSet;

use super::sample::{Kind, Sample, commonest};
use super::split::Record;
use crate::cell::label::{fold, position_in};
use crate::options::Settings;

/// How many rows of headings a table may have.
const MOST_HEADINGS: usize = 4;
/// And how many of titles and details, each as wide as the table.
const MOST_DETAILS: usize = 30;

/// Where things are among the first records of a file.
pub struct Top {
    /// The index of the record of names.
    pub header: Option<usize>,
    /// The index of another record that the names are made with, and those names.
    pub joined: Option<(usize, Vec<String>)>,
    /// The index from which records are rows.
    pub first_row: usize,
    /// The usual number of cells in a row.
    pub width: usize,
    /// What each column mostly holds.
    pub kinds: Vec<Kind>,
    /// The labels of the first column, if it has no others.
    pub first_labels: Option<HashSet<String>>,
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
    let first = if settings.header_line.is_some() { filled[0] } else { candidates[0] };
    let top = |header: Option<usize>, first_row| {
        let labels = sample.all_labels(0, records[first].line);
        let first_labels = labels.map(|labels| labels.into_iter().map(str::to_owned).collect());
        Some(Top {
            header,
            joined: None,
            first_row,
            width,
            kinds: sample.kinds.clone(),
            first_labels,
        })
    };

    let expected: HashSet<String> =
        settings.expected.iter().map(|reading| fold(&reading.name)).collect();
    let is_expected = |name: &str| !expected.is_empty() && expected.contains(&fold(name));
    let n_expected = |at: usize| records[at].filled().filter(|(_, cell)| is_expected(cell)).count();
    let named = filled
        .iter()
        .copied()
        .take_while(|&at| !expected.is_empty() && at <= first + MOST_HEADINGS)
        .find(|&at| 2 * n_expected(at) > expected.len());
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
        return top(
            None,
            if settings.is_predicting() { filled[0] } else { sparse.last().unwrap_or(first) },
        );
    }
    let headings = candidates
        .iter()
        .copied()
        .take(MOST_HEADINGS)
        .take_while(|&at| at == first || sample.is_heading(&records[at]));
    let rank = |&at: &usize| {
        let record = &records[at];
        (record.extent() <= width, !record.is_comment(), names_in(record), std::cmp::Reverse(at))
    };
    let header = settings.header_line.map(|_| first).or(named).unwrap_or_else(|| {
        let fullest = headings.max_by_key(rank).unwrap_or(first);
        // Details such as `Height;11` may stand between a title and the header, but no row may.
        let lower = |&upper: &usize| {
            let later = filled.iter().copied().filter(|&at| at > upper).take(MOST_DETAILS);
            later
                .take_while(|&at| !sample.fits(&records[at]))
                .find(|&at| displaces(&records[at], &records[upper], &sample))
        };
        std::iter::successors(Some(fullest), lower).take(MOST_DETAILS).last().unwrap_or(fullest)
    });
    // A row to predict is not taken for headings, unless the training file had such a row.
    let may_have_more = !settings.is_predicting()
        || settings
            .expected
            .iter()
            .any(|reading| reading.had_subheading || reading.is_of_first_release());
    let is_further = |&at: &usize| match (&records[at], may_have_more) {
        (record, true) => sample.is_units(record) || sample.is_surely_heading(record),
        (record, false) => sample.is_heading(record) && sample.has_bare_units(record),
    };
    let below = filled.iter().copied().filter(|&at| at > header).take(MOST_HEADINGS);
    let first_row = below.take_while(is_further).last().unwrap_or(header) + 1;

    let with_next =
        (first_row > header + 1).then(|| join(&records[header], &records[header + 1], width));
    let with_previous = || Some((header - 1, join(&records[header - 1], &records[header], width)?));
    let joined = with_next
        .flatten()
        .map(|names| (header + 1, names))
        .or_else(|| (header > 0).then(with_previous)?);
    // A model may know the columns by one of the two rows alone.
    let joined = joined.filter(|(_, names)| {
        names.iter().filter(|name| is_expected(name)).count() >= n_expected(header)
    });
    top(Some(header), first_row).map(|top| Top { joined, ..top })
}

/// How many different names a row has.
fn count_names<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    names.filter(|name| !name.is_empty()).collect::<HashSet<_>>().len()
}

fn names_in(record: &Record) -> usize {
    count_names(record.filled().map(|(_, cell)| cell))
}

/// Whether `lower` is the header, and `upper` a title that happens to be as wide. A row of units or of
/// long descriptions is not.
fn displaces(lower: &Record, upper: &Record, sample: &Sample) -> bool {
    let length = |record: &Record| record.filled().map(|(_, cell)| cell.len()).sum::<usize>();
    names_in(lower) >= names_in(upper)
        && length(lower) <= 2 * length(upper)
        && sample.is_heading(lower)
        && !sample.has_bare_units(lower)
        && sample.is_surely_heading(lower)
}

/// The names that two rows give where neither does alone. A heading of `upper` reaches over the blank
/// or equal cells to its right; over several columns it goes before each of theirs: `Drinks: Tea`.
fn join(upper: &Record, lower: &Record, width: usize) -> Option<Vec<String>> {
    let is_heading =
        |(_, cell): (usize, &str)| Kind::of(cell) == Kind::Word && !cell.ends_with(':');
    if upper.filled().count() < 2
        || !upper.filled().all(is_heading)
        || upper.is_comment()
        || upper.cells.len() != width
    {
        return None;
    }
    let mut group = "";
    let groups = (0..width).map(|at| {
        group = if upper.cell(at).is_empty() && !lower.cell(at).is_empty() {
            group
        } else {
            upper.cell(at)
        };
        group
    });
    let groups: Vec<&str> = groups.collect();
    let name = |at: usize| {
        let is_shared =
            groups.get(at + 1) == Some(&groups[at]) || (at > 0 && groups[at - 1] == groups[at]);
        match (groups[at], lower.cell(at)) {
            ("", own) => own.to_owned(),
            (group, own) if is_shared && !own.is_empty() && own != group => {
                format!("{group}: {own}")
            }
            (group, _) => group.to_owned(),
        }
    };
    let names: Vec<String> = (0..width).map(name).collect();
    let n_names = count_names(names.iter().map(String::as_str));
    let are_distinct = n_names == names.iter().filter(|name| !name.is_empty()).count();
    (are_distinct && n_names > names_in(upper).max(names_in(lower))).then_some(names)
}
