//! The moments of a column of dates, for which it needs a zone and, with years of two digits, a century.

use super::{Context, LevelValues, Subject};
use crate::cell::date::{self, DateFormat, Written};
use crate::cell::duration::{self, DAY_S};
use crate::cell::label::words;
use crate::cell::zone::{Offsets, Zone};
use crate::error::quoted;
use crate::{Reading, Warning};

/// Years that are no further apart than this belong to one run.
const NEAR_YEARS: i16 = 3;

pub fn read(subject: &Subject, format: &DateFormat, context: &mut Context) -> LevelValues {
    let written =
        |level| date::read(level, format).or_else(|| written_back(level, subject.trained?));
    let mut times: Vec<Option<Written>> = subject.distinct.levels.iter().map(written).collect();
    let has_short_years = times.iter().flatten().any(|time| time.has_short_year);
    if has_short_years {
        let last_year = last_year(subject, format, &times, context);
        times.iter_mut().flatten().for_each(|time| *time = time.up_to(last_year));
    }
    let mut offsets = Offsets::default();
    times.iter().flatten().for_each(|&time| offsets.note(time));

    // Times with no zone beside others that have one. A column with none at all is placed as a whole.
    let is_placed =
        offsets.are_partial() && !subject.trained.is_some_and(Reading::is_of_first_release);
    let zone = is_placed.then(|| {
        let trained = subject.trained.and_then(|reading| reading.zone.clone());
        context.settings.time_zone.clone().or(trained).or_else(|| offsets.zone())
    });
    let rules = zone.flatten().and_then(|zone| zone.rules());
    if is_placed && rules.is_none() {
        let unzoned =
            subject.distinct.examples(|at| times[at].is_some_and(|time| time.offset_s.is_none()));
        let what = "with no zone taken as UTC, though others are in several (see `time_zone`)";
        context.warn("assumed_zone", subject.name, &unzoned, what);
    }
    let moment = |time: &Option<Written>| match (time, &rules) {
        (Some(time), Some(rules)) if time.offset_s.is_none() => rules.moment(time.clock_time),
        _ => time.map_or(f64::NAN, Written::moment),
    };
    let is_spelled = |level| subject.trained.is_none() || date::parse(level, format).is_some();
    let are_self_evident = !has_short_years
        && !offsets.are_partial()
        && subject.distinct.levels.iter().take(1).all(is_spelled);
    LevelValues { of_levels: times.iter().map(moment).collect(), offsets, are_self_evident }
}

/// The zone of a column whose times have `own`, or none; those are then put in the option's.
pub fn place(moments: &mut [f64], own: Option<Zone>, given: Option<&Zone>) -> Option<Zone> {
    if let (None, Some(rules)) = (&own, given.and_then(Zone::rules)) {
        moments
            .iter_mut()
            .filter(|time| !time.is_nan())
            .for_each(|time| *time = rules.moment(*time));
    }
    given.cloned().or(own)
}

/// A date as a program gives it back: as a count since 1970, or a spreadsheet's count of days.
fn written_back(level: &str, trained: &Reading) -> Option<Written> {
    let count = level.parse::<f64>().ok();
    if trained.range.is_some_and(|[first, last]| first >= 0.0 && last <= DAY_S) {
        let of_day =
            count.filter(|count| (0.0..1.0).contains(count)).map(|part| (part * DAY_S).round());
        return of_day.or_else(|| duration::parse(level)).map(Written::unzoned);
    }
    // A smaller count could be anything, and in seconds a larger one is past the year 2286.
    let count = count?;
    let mut in_seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|parts| count / parts);
    match in_seconds.find(|seconds| seconds.abs() < 1e10).filter(|_| count.abs() >= 1e8) {
        Some(seconds) => Some(Written { offset_s: Some(0), ..Written::unzoned(seconds) }),
        None => [DateFormat::YearFirst, DateFormat::Serial]
            .iter()
            .find_map(|format| date::read(level, format)),
    }
}

/// The last of the hundred years that two digits stand for.
fn last_year(
    subject: &Subject,
    format: &DateFormat,
    times: &[Option<Written>],
    context: &mut Context,
) -> i16 {
    let usual = format.last_short_year();
    if let Some(trained) = subject.trained {
        let years =
            trained.range.and_then(|[first, last]| date::year_of(first).zip(date::year_of(last)));
        // Rows to predict are more often later than training's than earlier.
        let around = |(first, last)| last + 2 * (99 - (last - first)) / 3;
        return years.filter(|(first, last)| last - first < 100).map_or(usual, around);
    }
    let is_birth = words(subject.name).iter().any(|word| {
        ["dob", "born"].contains(&&**word)
            || ["birth", "geburt", "naissance", "nacimiento"].iter().any(|stem| word.contains(stem))
    });
    let this_year = date::year_of(jiff::Timestamp::now().as_second() as f64).unwrap_or(usual);
    let start = if is_birth { this_year } else { usual };
    let short = times.iter().flatten().filter(|time| time.has_short_year);
    let mut years: Vec<i16> =
        short.filter_map(|time| date::year_of(time.up_to(start).clock_time)).collect();
    years.sort_unstable();
    years.dedup();
    let (first, last) = (years[0], years[years.len() - 1]);
    let (across, widest) =
        (first + 100 - last, years.windows(2).max_by_key(|pair| pair[1] - pair[0]));
    // A run of years that crosses from one end of the hundred to the other is kept together.
    let Some(&[before, after]) =
        widest.filter(|gap| across <= NEAR_YEARS && gap[1] - gap[0] > 3 * NEAR_YEARS)
    else {
        return start;
    };
    let is_later = !is_birth && after + before + 100 < 2 * 2050;
    let last_year = if is_later { before + 100 } else { before };
    let (column, first_year) = (quoted(subject.name), if is_later { after } else { after - 100 });
    let detail =
        format!("The two-digit years of column {column} were read as {first_year} to {last_year}.");
    context.warnings.push(Warning::new("assumed_century", detail));
    last_year
}
