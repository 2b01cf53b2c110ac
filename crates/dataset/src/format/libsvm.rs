//! LIBSVM and SVMlight: each line is a label, and `index:value` for the features that are not 0.

use std::collections::BTreeMap;

use super::text::TextInput;
use crate::cell::number::NumberFormat;
use crate::error::quoted;
use crate::grid::names::name_columns;
use crate::grid::{Column, Custom, Grid, Typed};
use crate::options::Settings;
use crate::table::Notation;
use crate::{Error, Format, Parsed, infer};

/// `start` may end within a line.
pub fn is_libsvm(start: &str) -> bool {
    let whole_words = start.rsplit_once(char::is_whitespace).map_or(start, |(words, _)| words);
    let lines = || whole_words.lines().map(without_comment).filter(|line| !line.is_empty());
    let features = || lines().flat_map(|line| line.split_whitespace().skip(1));
    // `7 09:30 17:45` is a timetable.
    let is_time = |word: &str| {
        word.split_once(':').is_some_and(|(hour, minute)| {
            hour.len() <= 2 && minute.len() == 2 && minute < "60" && !minute.contains(['.', '-'])
        })
    };
    features().all(|word| feature(word).is_some() || word.starts_with("qid:"))
        && !features().all(is_time)
        && lines().all(|line| {
            line.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
        })
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim()
}

fn feature(word: &str) -> Option<(usize, f64)> {
    let (index, value) = word.split_once(':')?;
    Some((index.parse().ok()?, fast_float2::parse(value).ok()?))
}

pub fn read(text: &TextInput, settings: &Settings) -> Result<Parsed, Error> {
    let mut grid = Grid::new(Vec::new(), "line");
    let (mut labels, mut queries) = (Column::default(), Column::default());
    // A model's feature is there even if it is 0 in all these rows.
    let trained =
        settings.expected.iter().filter_map(|reading| reading.name.strip_prefix('x')?.parse().ok());
    let mut features: BTreeMap<usize, Vec<f64>> =
        trained.map(|index| (index, Vec::new())).collect();
    text.each_line(|line, number| {
        let invalid =
            |what: String| Error::invalid("invalid_libsvm", format!("line {number} has {what}"));
        let mut words = without_comment(line).split_whitespace().peekable();
        if words.peek().is_none() {
            return Ok(());
        }
        let label = words.next_if(|word| !word.contains(':')).unwrap_or_default();
        if label.contains(',') {
            return Err(invalid(format!(
                "the labels {}, but a row can have only one",
                quoted(label)
            )));
        }
        labels.push(label);
        if let Some(query) = words.next_if(|word| word.starts_with("qid:")) {
            queries.pad(grid.rows);
            queries.push(&query["qid:".len()..]);
        }
        for word in words {
            let (index, value) = feature(word)
                .ok_or_else(|| invalid(format!("{}, which is no `index:value`", quoted(word))))?;
            settings.limits.check_columns(features.len() + 1)?;
            settings
                .limits
                .check_table(8 * (features.len() as u64 + 1) * (grid.rows as u64 + 1))?;
            let values = features.entry(index).or_default();
            if values.len() > grid.rows {
                return Err(invalid(format!("the index {index} twice")));
            }
            values.resize(grid.rows, 0.0);
            values.push(if value.is_finite() { value } else { f64::NAN });
        }
        grid.end_row(number);
        Ok(())
    })?;
    // An index that no row has is a column of zeros, which another file of the same data may fill.
    let last = features.keys().next_back().copied().unwrap_or(0);
    if last <= 2 * features.len() {
        (1..last).for_each(|index| _ = features.entry(index).or_default());
    }
    settings.limits.check_table(8 * (features.len() * grid.rows) as u64)?;
    let mut headings: Vec<String> = features.keys().map(|index| format!("x{index}")).collect();
    for mut values in features.into_values() {
        values.resize(grid.rows, 0.0);
        grid.columns
            .push(Column::Typed(Typed::new(Notation::Number(NumberFormat::default()), values)));
    }
    for (heading, mut column) in
        [("qid", queries), ("y", labels)].into_iter().filter(|(_, column)| column.len() > 0)
    {
        column.pad(grid.rows);
        headings.push(heading.to_owned());
        grid.columns.push(column);
    }
    (grid.names, grid.custom) = (name_columns(&headings, settings.expected), Custom::DecimalPoint);
    infer::finish(grid, settings, Format::of("libsvm"))
}
