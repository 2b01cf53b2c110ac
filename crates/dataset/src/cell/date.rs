//! Dates and times as people write them, to Unix seconds and back. A time with no zone is in UTC.

use jiff::Timestamp;
use jiff::civil::{self, Date, Time};
use jiff::fmt::strtime;
use serde::{Deserialize, Serialize};

const DAY_S: f64 = 86_400.0;
const EPOCH: Date = civil::date(1970, 1, 1);

/// How the dates of one column are written. Each also reads what `Plain` reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateFormat {
    /// Only what can be read in one way: `2024-01-31`, `31 Jan 2024`, `01/01/2024`.
    Plain,
    DayFirst,
    MonthFirst,
    /// Also `24-01-31` and `20240131`.
    YearFirst,
    /// A time alone, as seconds since midnight.
    TimeOfDay,
    /// A spreadsheet's count of days since 1899-12-30.
    Serial,
    /// A strftime pattern.
    Pattern(String),
}

impl DateFormat {
    pub fn named(name: &str) -> Option<Self> {
        if name.contains('%') {
            let example = EPOCH.at(0, 0, 0, 0).to_zoned(jiff::tz::TimeZone::UTC).ok()?;
            let example = strtime::format(name, &example).ok()?;
            return parse_pattern(&example, name).map(|_| Self::Pattern(name.to_owned()));
        }
        // `dmy` and `DD/MM/YYYY` say the same.
        let mut order: Vec<u8> = name.to_ascii_lowercase().into_bytes();
        order.retain(u8::is_ascii_alphabetic);
        order.dedup();
        match order.as_slice() {
            b"dmy" | b"dayfirst" => Some(Self::DayFirst),
            b"mdy" | b"monthfirst" => Some(Self::MonthFirst),
            b"ymd" | b"yearfirst" => Some(Self::YearFirst),
            _ => None,
        }
    }
}

/// ISO 8601 in UTC; a midnight is written as its date alone.
pub fn render(seconds: f64) -> String {
    match Timestamp::from_microsecond((seconds * 1e6).round() as i64) {
        Ok(moment) => moment.to_string().trim_end_matches("T00:00:00Z").to_owned(),
        Err(_) => seconds.to_string(),
    }
}

/// The moment that tidy `text` spells.
pub fn parse(text: &str, format: &DateFormat) -> Option<f64> {
    let special = match format {
        DateFormat::Pattern(pattern) => parse_pattern(text, pattern),
        DateFormat::TimeOfDay => parse_time_alone(text),
        DateFormat::Serial => text.parse().ok().and_then(from_serial),
        _ => None,
    };
    special.or_else(|| parse_spelled(text, format))
}

/// Only the days from 1954 to 2099, so that few other numbers pass for one.
fn from_serial(days: f64) -> Option<f64> {
    const EPOCH_SERIAL: f64 = 25_569.0;
    (20_000.0..73_000.0).contains(&days).then(|| ((days - EPOCH_SERIAL) * DAY_S).round())
}

fn parse_pattern(text: &str, pattern: &str) -> Option<f64> {
    let mut parts = strtime::parse(pattern, text).ok()?;
    if parts.day().is_none() && parts.day_of_year().is_none() {
        parts.set_day(Some(1)).ok()?;
        parts.set_month(parts.month().or(Some(1))).ok()?;
    }
    let time = parts.to_time().unwrap_or_default().duration_since(Time::midnight());
    let offset_s = parts.offset().map_or(0, |offset| offset.seconds());
    Some(midnight(parts.to_date().ok()?) + time.as_secs_f64() - f64::from(offset_s))
}

fn midnight(date: Date) -> f64 {
    date.duration_since(EPOCH).as_secs() as f64
}

fn parse_time_alone(text: &str) -> Option<f64> {
    let is_dotted = text.len() == 8 && text.matches('.').count() == 2;
    let text = if is_dotted { &text.replace('.', ":") } else { text };
    parse_time(text).filter(|(_, rest)| rest.is_empty()).map(|(seconds, _)| seconds)
}

fn parse_spelled(text: &str, format: &DateFormat) -> Option<f64> {
    if text.len() > 64 {
        return None;
    }
    if let Some(moment) = parse_compact(text, format) {
        return Some(moment);
    }
    let Some(colon) = text.find(':') else { return parse_date(text, "", format).map(midnight) };
    let date = text[..colon].trim_end_matches(|character: char| character.is_ascii_digit());
    // The year may follow the time: `Wed Oct 10 20:19:24 +0000 2018`.
    let (seconds, year) = parse_time(&text[date.len()..])?;
    let date = date.strip_suffix('T').unwrap_or(date);
    Some(midnight(parse_date(date, year, format)?) + seconds)
}

/// `20240131T120000`, or `20240131` where the format allows it.
fn parse_compact(text: &str, format: &DateFormat) -> Option<f64> {
    if !text.as_bytes().get(..8)?.iter().all(u8::is_ascii_digit) {
        return None;
    }
    match text.len() {
        8 if *format == DateFormat::YearFirst => parse_pattern(text, "%Y%m%d"),
        15 | 16 => parse_pattern(text.trim_end_matches('Z'), "%Y%m%dT%H%M%S"),
        _ => None,
    }
}

/// Takes the leading digits off `text`, if there are as many as allowed.
fn take_digits(text: &mut &str, allowed: std::ops::RangeInclusive<usize>) -> Option<u32> {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    let digits = allowed.contains(&length).then(|| &text[..length])?;
    *text = &text[length..];
    digits.parse().ok()
}

/// Takes one of the words off `text`, in any case and after any spaces.
fn take_word(text: &mut &str, words: &[&str]) -> bool {
    let trimmed = text.trim_ascii_start();
    let is_next = |word: &&&str| {
        trimmed.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    words.iter().find(is_next).map(|word| *text = &trimmed[word.len()..]).is_some()
}

/// `H:MM[:SS[.f]] [am|pm] [zone]` as seconds since midnight in UTC, and what follows it.
fn parse_time(mut text: &str) -> Option<(f64, &str)> {
    let text = &mut text;
    let mut hour = take_digits(text, 1..=2)?;
    take_word(text, &[":"]).then_some(())?;
    let minute = take_digits(text, 2..=2)?;
    let second = if take_word(text, &[":"]) { take_digits(text, 2..=2)? } else { 0 };
    let mut fraction = 0.0;
    if take_word(text, &[".", ","]) {
        let length = text.len();
        fraction = f64::from(take_digits(text, 1..=9)?) / 10f64.powi((length - text.len()) as i32);
    }
    let is_afternoon = take_word(text, &["pm", "p.m."]);
    if is_afternoon || take_word(text, &["am", "a.m."]) {
        hour = (hour <= 12).then_some(hour % 12 + 12 * u32::from(is_afternoon))?;
    }
    let local_s = hour * 3600 + minute * 60 + second;
    (minute < 60 && second <= 60 && local_s <= 86_400).then_some(())?;
    Some((f64::from(local_s) + fraction - take_zone(text)?, text.trim_ascii_start()))
}

/// Takes a zone, if there is one, and gives its seconds east of UTC.
fn take_zone(text: &mut &str) -> Option<f64> {
    const NAMED_HOURS: [(&[&str], f64); 7] = [
        (&["CEST"], 2.0),
        (&["CET"], 1.0),
        (&["EDT"], -4.0),
        (&["EST", "CDT"], -5.0),
        (&["CST", "MDT"], -6.0),
        (&["MST", "PDT"], -7.0),
        (&["PST"], -8.0),
    ];
    take_word(text, &["Z", "UTC", "GMT"]);
    let is_west = take_word(text, &["-"]);
    if !is_west && !take_word(text, &["+"]) {
        let named = NAMED_HOURS.iter().find(|(names, _)| take_word(text, names));
        return Some(named.map_or(0.0, |(_, hours)| hours * 3600.0));
    }
    let (hours, minutes) = match take_digits(text, 4..=4) {
        Some(both) => (both / 100, both % 100),
        None => {
            let hours = take_digits(text, 1..=2)?;
            (hours, if take_word(text, &[":"]) { take_digits(text, 2..=2)? } else { 0 })
        }
    };
    take_word(text, &["UTC"]);
    let seconds = f64::from(hours * 3600 + minutes * 60);
    (hours <= 14 && minutes < 60).then_some(if is_west { -seconds } else { seconds })
}

/// A run of digits: its value and how many there were.
type Digits = (u32, usize);

fn parse_date(text: &str, late_year: &str, format: &DateFormat) -> Option<Date> {
    let mut numbers = [(0, 0); 3];
    let (mut count, mut named_month) = (0, None);
    let is_separator =
        |character| matches!(character, ' ' | '/' | '-' | '.' | ',' | '年' | '月' | '日');
    for mut rest in [text, late_year] {
        while !rest.is_empty() {
            let length = rest.len();
            if let Some(value) = take_digits(&mut rest, 1..=4) {
                *numbers.get_mut(count)? = (value, length - rest.len());
                count += 1;
            } else {
                let end = rest.find(|letter: char| !letter.is_alphabetic()).unwrap_or(length);
                let word;
                (word, rest) = rest.split_at(end);
                match month_named(word) {
                    Some(month) if named_month.is_none() => named_month = Some(month),
                    _ => is_filler(word).then_some(())?,
                }
            }
            rest = rest.trim_start_matches(is_separator);
        }
    }
    let (year, month, day) = match named_month {
        Some(month) => match numbers[..count] {
            [year @ (_, 4)] => (year, month, 1),
            [year @ (_, 4), (day, 1..=2)] | [(day, 1..=2), year] => (year, month, day),
            _ => return None,
        },
        None => order_numbers(&numbers[..count], text, format)?,
    };
    let year = match year {
        (year @ 1000..=2999 | year @ 9999, 4) => year,
        // Tables hold far more births of the 1950s than dates in the 2050s.
        (year, 2) => year + if year < 40 { 2000 } else { 1900 },
        _ => return None,
    };
    Date::new(year as i16, month.try_into().ok()?, day.try_into().ok()?).ok()
}

/// The year, month and day of a date that is written in numbers alone.
fn order_numbers(
    numbers: &[Digits],
    text: &str,
    format: &DateFormat,
) -> Option<(Digits, u32, u32)> {
    let separator = text.chars().find(|character| !character.is_ascii_digit())?;
    let is_slashed = matches!(separator, '/' | '-');
    match *numbers {
        [year @ (1800..=2200, 4), (month, 2)] | [(month, 2), year @ (1800..=2200, 4)]
            if is_slashed =>
        {
            Some((year, month, 1))
        }
        [year @ (_, 4), (month, 1..=2), (day, 1..=2)] => Some((year, month, day)),
        // `1.2.10` is a version, not a date.
        [(_, first), (_, second), (_, 2)] if !is_slashed && first + second < 4 => None,
        [first @ (_, 1..=2), (second, 1..=2), third] => match format {
            DateFormat::DayFirst => Some((third, second, first.0)),
            DateFormat::MonthFirst => Some((third, first.0, second)),
            DateFormat::YearFirst => Some((first, second, third.0)),
            _ if first.0 == second && (third.1 == 4 || separator == '/') => {
                Some((third, second, second))
            }
            _ => None,
        },
        _ => None,
    }
}

/// Whether `word` is the name, or its first three letters or more.
fn abbreviates(word: &str, name: &str) -> bool {
    word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

/// In English, German, French or Spanish.
fn month_named(word: &str) -> Option<u32> {
    const MONTHS: [&[&str]; 12] = [
        &["january", "janvier", "enero"],
        &["february", "février", "febrero"],
        &["march", "märz", "mrz", "mars", "marzo"],
        &["april", "avril", "abril"],
        &["may", "mai", "mayo"],
        &["june", "juni", "juin", "junio"],
        &["july", "juli", "juillet", "julio"],
        &["august", "août", "agosto"],
        &["september", "septembre", "septiembre"],
        &["october", "oktober", "octobre", "octubre"],
        &["november", "novembre", "noviembre"],
        &["december", "dezember", "décembre", "diciembre"],
    ];
    let position = MONTHS.iter().position(|names| names.iter().any(|name| abbreviates(word, name)));
    position.map(|position| position as u32 + 1)
}

fn is_filler(word: &str) -> bool {
    const WEEKDAYS: [&str; 7] =
        ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    matches!(word, "st" | "nd" | "rd" | "th" | "of" | "at" | "de")
        || WEEKDAYS.iter().any(|name| abbreviates(word, name))
}
