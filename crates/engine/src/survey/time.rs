//! Finding the columns that say when a row was recorded.
//!
//! A date of birth or a car's model year describes a row without being its time. So a candidate must
//! look like a log's time, and it is chosen only if rows that are close in it have alike targets.

use fitwell_dataset::{ColumnType, Table};

use super::sample::{Column, Sample, equal_runs, sorted_places};
use crate::base::error::Error;
use crate::base::random::Key;
use crate::base::statistics::mean_and_std;
use crate::data::likeness::Likeness;
use crate::data::rows::pick;
use crate::data::time::{row_times, time_part};

const YEAR: &[&str] =
    &["year", "yr", "yyyy", "jahr", "annee", "année", "año", "ano", "anio", "anno", "jaar", "年"];
const QUARTER: &[&str] = &["quarter", "qtr", "quartal", "trimestre"];
const MONTH: &[&str] =
    &["month", "mnth", "mon", "mo", "mm", "monat", "mois", "mes", "mese", "maand", "月"];
const WEEK: &[&str] = &["week", "wk", "woche", "semaine", "semana"];
const DAY: &[&str] = &["day", "dy", "dd", "tag", "jour", "dia", "día", "giorno", "dag", "日"];
const HOUR: &[&str] = &["hour", "hr", "hh", "stunde", "heure", "hora"];
/// The most significant first. Of the units in one entry, the first that the table has is taken.
const UNITS: [&[&[&str]]; 4] = [&[YEAR], &[MONTH, WEEK, QUARTER], &[DAY], &[HOUR]];
/// A number of such a name is a point in time, such as 20240131 or Unix seconds.
const DATES: &[&str] = &["date", "datetime", "timestamp", "unixtime", "datum", "fecha"];
/// A number of such a name may as well be a duration.
const CLOCKS: &[&str] =
    &["time", "t", "ts", "period", "step", "trend", "wave", "zeit", "temps", "tiempo"];
const ATTRIBUTES: &[&str] = &["birth", "birthdate", "birthday", "born", "dob", "built"];

/// Fewer cannot be split three ways.
const MIN_TIMES: usize = 5;
/// A time split leaves out the rows that have no time, so they must be few.
const MAX_UNDATED_SHARE: f64 = 0.05;
/// Scattered dates over more years than this are likelier to be people's than a log's.
const MAX_SCATTERED_YEARS: f64 = 25.0;
const YEAR_S: f64 = 365.2425 * 86_400.0;

pub struct Time {
    /// The most significant first.
    pub names: Vec<String>,
    /// Dates or years, which all entities share, and not each one's own steps.
    pub is_calendar: bool,
    /// Rows that are close in time have alike targets, and nearly all rows have a time.
    pub matters: bool,
    order: Order,
}

/// How the file's rows follow a candidate.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Scattered,
    /// It starts again now and then, as it does for each entity of a panel.
    InRuns,
    Sorted,
}

pub fn is_time_name(column: &Column) -> bool {
    column.words.iter().any(|word| is_unit(word))
        || column.is_named_with(DATES)
        || column.is_named_with(CLOCKS)
}

/// The likeliest time of the rows, if there is any.
pub fn find(table: &Table, sample: &Sample) -> Result<Option<Time>, Error> {
    let mut found = Vec::new();
    for column in sample.columns.iter().filter(|column| !column.is_named_with(ATTRIBUTES)) {
        let is_number = column.profile.kind == ColumnType::Number;
        if column.profile.kind == ColumnType::Datetime || (is_number && is_time_name(column)) {
            found.extend(examine(table, sample, &[column])?);
        }
        let parts = with_lesser_units(table, sample, column)?;
        if parts.len() > 1 {
            found.extend(examine(table, sample, &parts)?);
        }
    }
    // Reversed, so that of equals the first in the file wins.
    let rank = |time: &Time| (time.matters, time.is_calendar, time.order, time.names.len());
    Ok(found.into_iter().rev().max_by_key(rank))
}

/// If `first` is a unit of the calendar, it and the columns of the lesser units that go with it:
/// `order_month` goes with `order_year`, and not with `year_built`.
fn with_lesser_units<'a>(
    table: &Table,
    sample: &'a Sample,
    first: &'a Column,
) -> Result<Vec<&'a Column<'a>>, Error> {
    let is_part = |column: &Column| -> Result<bool, Error> {
        let kind = column.profile.kind;
        let has_months = kind == ColumnType::Category && time_part(table, column.index)?.is_some();
        Ok(has_months || (kind == ColumnType::Number && column.is_whole()))
    };
    let Some(rank) = UNITS.iter().position(|units| units.iter().any(|unit| is_of(first, unit)))
    else {
        return Ok(Vec::new());
    };
    let mut parts = Vec::from_iter(is_part(first)?.then_some(first));
    for (n_above, units) in (1..).zip(&UNITS[rank + 1..]) {
        let is_sibling = |column: &&Column| subject(column).eq(subject(first));
        let siblings = || sample.columns.iter().filter(is_sibling);
        let next = units.iter().find_map(|unit| siblings().find(|column| is_of(column, unit)));
        match next {
            Some(next) if parts.len() == n_above && is_part(next)? => parts.push(next),
            _ => break,
        }
    }
    Ok(parts)
}

fn is_unit(word: &str) -> bool {
    UNITS.iter().copied().flatten().any(|unit| unit.contains(&word))
}

/// `day_of_month` is a day: the first unit in a name is the one that counts.
fn is_of(column: &Column, unit: &[&str]) -> bool {
    column.words.iter().find(|word| is_unit(word)).is_some_and(|word| unit.contains(&&**word))
}

/// What a column is the year or the month of.
fn subject<'a>(column: &'a Column) -> impl Iterator<Item = &'a String> {
    let is_filler = |word: &str| ["of", "number", "num", "no"].contains(&word);
    column.words.iter().filter(move |word| !is_unit(word) && !is_filler(word))
}

fn examine(table: &Table, sample: &Sample, parts: &[&Column]) -> Result<Option<Time>, Error> {
    let names: Vec<String> = parts.iter().map(|part| part.profile.name.clone()).collect();
    // A large table's sample may not show the fractions that rule these parts out.
    let Ok(times) = row_times(table, &names) else { return Ok(None) };
    let times: Vec<f64> = pick(&times, &sample.rows).collect();
    let mut places = sorted_places(&times);
    let time_at = |place: u32| times[place as usize];
    let n_times = equal_runs(&places, &times).count();
    if n_times < MIN_TIMES {
        return Ok(None);
    }

    let (first, order) = (parts[0], order_of(&times));
    let (lowest, highest) = (first.profile.min.unwrap_or(0.0), first.profile.max.unwrap_or(0.0));
    let has_years = lowest >= 1700.0 && highest <= 2200.0;
    let is_date = first.profile.kind == ColumnType::Datetime;
    let is_stamp = first.is_named_with(DATES) && lowest >= 10_000.0;
    // A time of day, which has no date, is read as one on the first day of 1970.
    let is_calendar = if is_date { highest - lowest > 86_400.0 } else { has_years || is_stamp };
    let is_like_a_log = match order {
        Order::Sorted => true,
        Order::InRuns => is_calendar,
        Order::Scattered if is_date => {
            let days = (highest - lowest) / 86_400.0;
            let is_daily = n_times as f64 >= 0.5 * sample.share * days;
            is_calendar && (highest - lowest <= MAX_SCATTERED_YEARS * YEAR_S || is_daily)
        }
        Order::Scattered => is_stamp || (has_years && parts.len() > 1),
    };
    if !is_like_a_log {
        return Ok(None);
    }

    let is_dated = places.len() as f64 >= (1.0 - MAX_UNDATED_SHARE) * times.len() as f64;
    // Rows of one time are shuffled, or the file's own order would pass for likeness in time.
    let draw = |place: u32| Key(0).with(place as usize).0;
    places.sort_by(|&a, &b| time_at(a).total_cmp(&time_at(b)).then(draw(a).cmp(&draw(b))));
    // Short stretches show quick changes, and long ones a slow drift under much noise.
    let stretches = [4, places.len().isqrt().max(4)];
    let is_alike = stretches.iter().any(|&rows| sample.likeness(places.chunks(rows)).is_clear());
    let is_alike_within_series = |targets: Vec<f64>| {
        let groups = |rows: usize| places.chunks(rows).map(|rows| pick(&targets, rows).collect());
        stretches.iter().any(|&rows| Likeness::of(groups(rows), false).is_clear())
    };
    let is_alike = is_alike || sample.targets_within_series().is_some_and(is_alike_within_series);
    let is_log = is_calendar && order == Order::Sorted;
    let matters =
        is_dated && (is_alike || (is_log && has_drifting_slope(sample, &places, stretches[1])));
    Ok(Some(Time { names, is_calendar, matters, order }))
}

/// Whether some number's covariance with the target changes between stretches of `places`, as it can
/// while the target itself looks steady.
fn has_drifting_slope(sample: &Sample, places: &[u32], stretch: usize) -> bool {
    const MAX_COLUMNS: usize = 20;
    let standardised = |values: &[f64]| {
        let present: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
        let (mean, std_dev) = mean_and_std(&present);
        let scaled = values.iter().map(|value| (value - mean) / std_dev);
        scaled.map(|value| if value.is_finite() { value } else { 0.0 }).collect::<Vec<_>>()
    };
    let targets = standardised(&sample.targets);
    let is_measured = |column: &&Column| {
        column.profile.kind == ColumnType::Number
            && !column.profile.identifier
            && !is_time_name(column)
    };
    sample.columns.iter().filter(is_measured).take(MAX_COLUMNS).any(|column| {
        let values = standardised(&column.values);
        let product = |&place: &u32| values[place as usize] * targets[place as usize];
        let products = places.chunks(stretch).map(|rows| rows.iter().map(product).collect());
        Likeness::of(products, false).is_clear()
    })
}

fn order_of(times: &[f64]) -> Order {
    let count = |is_step: fn(f64, f64) -> bool| {
        times.windows(2).filter(|pair| is_step(pair[0], pair[1])).count() as f64
    };
    let (rises, falls) = (count(|a, b| a < b), count(|a, b| a > b));
    let (steps, against) = (rises + falls, rises.min(falls));
    let present = || times.iter().copied().filter(|time| !time.is_nan());
    let range = present().fold(f64::NAN, f64::max) - present().fold(f64::NAN, f64::min);
    let jumps = times.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|step| *step > 0.0);
    // A sorted file crosses its range once. A few rows out of place add little to that.
    if against <= 0.05 * steps && jumps.sum::<f64>() < 1.9 * range {
        Order::Sorted
    } else if against <= 0.25 * steps && steps - 2.0 * against >= 3.0 * steps.sqrt() {
        Order::InRuns
    } else {
        Order::Scattered
    }
}
