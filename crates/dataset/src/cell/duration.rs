//! Lengths of time as programs write them, in seconds. Months and years have no fixed length.

use jiff::{Span, SpanTotal, Unit};

pub const DAY_S: f64 = 86_400.0;

/// The seconds in a unit that may stand beside a number, if it is one of time.
pub fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit {
        "ms" => 1e-3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        "day" | "days" => DAY_S,
        "week" | "weeks" => 7.0 * DAY_S,
        _ => return None,
    })
}

/// `PT20H`, `1h 30m`, `36:00:00`, or days and a clock: `1 day, 2:03:04`, `-1 days +04:00:00`.
pub fn parse(text: &str) -> Option<f64> {
    let bare = text.trim_start_matches(['-', '+']);
    if text.len() > 64 || !bare.starts_with(|first: char| first.is_ascii_digit() || first == 'P') {
        return None;
    }
    let (days, last) = text.rsplit_once(' ').unwrap_or(("0s", text));
    match last.contains(':') {
        true => Some(parse_span(days.trim_end_matches(','))? + parse_clock(last)?),
        false => parse_span(text),
    }
}

/// Whether a duration could hardly be a label, as `2d`, `P1D` and `16:10` could.
pub fn is_unmistakable(text: &str) -> bool {
    let digit_runs = text.split(|character: char| !character.is_ascii_digit() && character != '.');
    let terms = digit_runs.filter(|run| !run.is_empty()).count();
    let least_terms = if text.contains(':') { 3 } else { 2 };
    (terms >= least_terms || text.contains("PT")) && parse(text).is_some()
}

/// In ISO 8601.
pub fn render(seconds: f64) -> String {
    let (sign, digits) = (if seconds < 0.0 { "-" } else { "" }, format!("{:.9}", seconds.abs()));
    format!("{sign}PT{}S", digits.trim_end_matches('0').trim_end_matches('.'))
}

fn parse_span(text: &str) -> Option<f64> {
    // Most cells are numbers or dates, which end in a digit and need not be tried.
    let span: Span = text.ends_with(char::is_alphabetic).then(|| text.parse().ok())??;
    span.total(SpanTotal::from(Unit::Second).days_are_24_hours()).ok()
}

/// `[-][D.]H:MM[:SS[.f]]`. .NET writes the days so.
fn parse_clock(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let mut parts = text.trim_start_matches(['-', '+']).splitn(3, ':');
    let (first, minutes) = (parts.next()?, parts.next()?);
    let (days, hours) = first.split_once('.').unwrap_or(("0", first));
    let whole = |digits: &str| digits.parse::<u32>().ok().map(f64::from);
    let seconds: f64 = parts.next().unwrap_or("0").parse().ok()?;
    let minutes = whole(minutes).filter(|&count| count < 60.0 && minutes.len() == 2)?;
    let total = whole(days)? * DAY_S + whole(hours)? * 3600.0 + minutes * 60.0 + seconds;
    (0.0..60.0).contains(&seconds).then_some(sign * total)
}
