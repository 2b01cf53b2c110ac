//! Finds rows between the others that are labelled as totals and do add up the rows above them.

use crate::cell::label::names_a_total;
use crate::cell::number::{self, Decimal};
use crate::grid::{Column, Custom, Grid};
use crate::table::{MISSING, Notation, expand};

/// A figure as it is shown may be rounded.
const TOLERANCE: f64 = 2e-3;
/// A total right below another adds up at most this many blocks, or else all.
const MOST_BLOCKS: usize = 32;

/// In order. A brand may be called `Total` too, so there are none unless most such rows add up.
pub fn find(grid: &Grid) -> Vec<usize> {
    let labelled = labelled_rows(grid);
    if labelled.is_empty() {
        return labelled;
    }
    // For each such row: its numbers other than 0, those that are sums, and the cells that it lacks.
    let mut tallies = vec![(0, 0, 0); labelled.len()];
    for column in &grid.columns {
        let values = numbers(column, grid.custom);
        let sums = sums_above(&values, &labelled);
        for (at, &row) in labelled.iter().enumerate() {
            let (own, (n_numbers, n_sums, n_lacking)) = (values[row], &mut tallies[at]);
            let follows_total = at > 0 && labelled[at - 1] + 1 == row;
            let starts = at.saturating_sub(if follows_total { MOST_BLOCKS } else { 0 })..=at;
            let mut blocks =
                starts.chain(follows_total.then_some(0)).map(|start| sums[at + 1] - sums[start]);
            *n_numbers += usize::from(own.abs() > 0.0);
            *n_sums += usize::from(
                own != 0.0 && blocks.any(|sum| (own - sum).abs() <= TOLERANCE * own.abs()),
            );
            *n_lacking +=
                usize::from(row > 0 && is_missing(column, row) && !is_missing(column, row - 1));
        }
    }
    // Ratios and prices are no sums; but then the row lacks a date or a label that the others have.
    let adds_up = |&(n_numbers, n_sums, n_lacking): &(usize, usize, usize)| {
        2 * n_sums > n_numbers || (n_sums > 0 && n_lacking > 0)
    };
    let totals: Vec<usize> = labelled
        .iter()
        .zip(&tallies)
        .filter(|(_, tally)| adds_up(tally))
        .map(|(&row, _)| row)
        .collect();
    let has_long_block = totals.last().is_some_and(|&last| last + 1 > 2 * totals.len());
    if 2 * totals.len() > labelled.len() && has_long_block { totals } else { Vec::new() }
}

fn labelled_rows(grid: &Grid) -> Vec<usize> {
    let mut rows = Vec::new();
    for column in &grid.columns {
        let Column::Text(text) = column else { continue };
        let is_total: Vec<bool> = text.dictionary.levels.iter().map(names_a_total).collect();
        if is_total.contains(&true) {
            rows.extend(
                (0..grid.rows).filter(|&row| is_total.get(text.codes[row] as usize) == Some(&true)),
            );
        }
    }
    rows.sort_unstable();
    rows.dedup();
    rows
}

/// NaN where a cell is none.
fn numbers(column: &Column, custom: Custom) -> Vec<f64> {
    let decimal = if custom == Custom::Either { Decimal::Comma } else { Decimal::Point };
    match column {
        Column::Typed(typed) if matches!(typed.notation, Notation::Number(_)) => {
            typed.values.clone()
        }
        Column::Typed(typed) => vec![f64::NAN; typed.values.len()],
        Column::Text(text) => {
            let value = |level: &str| {
                number::parse_either(level.trim(), decimal).map_or(f64::NAN, |number| number.value)
            };
            expand(&text.dictionary.levels.iter().map(value).collect::<Vec<_>>(), &text.codes)
        }
    }
}

fn is_missing(column: &Column, row: usize) -> bool {
    match column {
        Column::Text(text) => text.codes[row] == MISSING,
        Column::Typed(typed) => typed.values[row].is_nan(),
    }
}

/// 0, and then for each of the `totals` the sum of all other rows above it.
fn sums_above(values: &[f64], totals: &[usize]) -> Vec<f64> {
    let (mut sums, mut start) = (vec![0.0], 0);
    for (at, &end) in totals.iter().enumerate() {
        sums.push(
            sums[at] + values[start..end].iter().filter(|value| !value.is_nan()).sum::<f64>(),
        );
        start = end + 1;
    }
    sums
}
