//! Dates and times as people write them, to Unix seconds and back.

use jiff::Timestamp;
use jiff::civil::{self, Date, Time};
use jiff::fmt::strtime;
use serde::{Deserialize, Serialize};

use super::duration::DAY_S;

const EPOCH: Date = civil::date(1970, 1, 1);
/// Tables hold far more births of the 1950s than dates in the 2050s.
const LAST_SHORT_YEAR: i16 = 2039;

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
    /// The latest year that two digits stand for, where nothing else tells.
    pub fn last_short_year(&self) -> i16 {
        if matches!(self, Self::Pattern(_)) { 2068 } else { LAST_SHORT_YEAR }
    }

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

/// A time as its cell has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    /// What the clock showed, in seconds since 1970.
    pub clock_time: f64,
    /// East of UTC, if the cell says.
    pub offset_s: Option<i32>,
    /// The year has two digits, so that its century is a guess.
    pub has_short_year: bool,
}

impl Written {
    pub fn unzoned(clock_time: f64) -> Self {
        Self { clock_time, offset_s: None, has_short_year: false }
    }

    /// With no offset, as if in UTC.
    pub fn moment(self) -> f64 {
        self.clock_time - f64::from(self.offset_s.unwrap_or(0))
    }

    /// With a year of two digits put among the hundred that end with `last_year`.
    pub fn up_to(self, last_year: i16) -> Self {
        let Some(date) = date_of(self.clock_time).filter(|_| self.has_short_year) else {
            return self;
        };
        let year = last_year - (last_year - date.year()).rem_euclid(100);
        let moved = date.with().year(year).build().unwrap_or(date);
        Self { clock_time: self.clock_time + midnight(moved) - midnight(date), ..self }
    }
}

/// So many months after January 1970.
pub fn start_of_month(months: i64) -> Option<f64> {
    EPOCH.checked_add(jiff::Span::new().try_months(months).ok()?).ok().map(midnight)
}

pub fn year_of(seconds: f64) -> Option<i16> {
    date_of(seconds).map(Date::year)
}

fn date_of(seconds: f64) -> Option<Date> {
    let moment = Timestamp::from_second(seconds.floor() as i64).ok()?;
    Some(jiff::tz::Offset::UTC.to_datetime(moment).date())
}

/// ISO 8601 in UTC; a midnight is written as its date alone.
pub fn render(seconds: f64) -> String {
    match Timestamp::from_microsecond((seconds * 1e6).round() as i64) {
        Ok(moment) => moment.to_string().trim_end_matches("T00:00:00Z").to_owned(),
        Err(_) => seconds.to_string(),
    }
}

/// The moment that tidy `text` spells, with no knowledge of its column's zone or century.
pub fn parse(text: &str, format: &DateFormat) -> Option<f64> {
    read(text, format).map(Written::moment)
}

pub fn read(text: &str, format: &DateFormat) -> Option<Written> {
    let special = match format {
        DateFormat::Pattern(pattern) => parse_pattern(text, pattern),
        DateFormat::TimeOfDay => parse_time_alone(text),
        DateFormat::Serial => text.parse().ok().and_then(from_serial).map(Written::unzoned),
        _ => None,
    };
    special.or_else(|| parse_spelled(text, format))
}

/// Only the days from 1954 to 2099, so that few other numbers pass for one.
fn from_serial(days: f64) -> Option<f64> {
    const EPOCH_SERIAL: f64 = 25_569.0;
    (20_000.0..73_000.0).contains(&days).then(|| ((days - EPOCH_SERIAL) * DAY_S).round())
}

fn parse_pattern(text: &str, pattern: &str) -> Option<Written> {
    let mut parts = strtime::parse(pattern, text).ok()?;
    if parts.day().is_none() && parts.day_of_year().is_none() {
        parts.set_day(Some(1)).ok()?;
        parts.set_month(parts.month().or(Some(1))).ok()?;
    }
    let time = parts.to_time().unwrap_or_default().duration_since(Time::midnight());
    Some(Written {
        clock_time: midnight(parts.to_date().ok()?) + time.as_secs_f64(),
        offset_s: parts.offset().map(|offset| offset.seconds()),
        has_short_year: pattern.contains("%y") || pattern.contains("%D"),
    })
}

fn midnight(date: Date) -> f64 {
    date.duration_since(EPOCH).as_secs() as f64
}

fn parse_time_alone(text: &str) -> Option<Written> {
    let is_dotted = text.len() == 8 && text.matches('.').count() == 2;
    let text = if is_dotted { &text.replace('.', ":") } else { text };
    parse_time(text).filter(|(_, rest)| rest.is_empty()).map(|(time, _)| time)
}

fn parse_spelled(text: &str, format: &DateFormat) -> Option<Written> {
    if text.len() > 64 {
        return None;
    }
    if let Some(moment) = parse_compact(text, format) {
        return Some(moment);
    }
    let Some(colon) = text.find(':') else { return parse_date(text, "", format) };
    let date = text[..colon].trim_end_matches(|character: char| character.is_ascii_digit());
    // The year may follow the time: `Wed Oct 10 20:19:24 +0000 2018`.
    let (time, year) = parse_time(&text[date.len()..])?;
    // Java and RFC 9557 name the zone after its offset: `+09:00[Asia/Tokyo]`.
    let year = if time.offset_s.is_some() && year.starts_with('[') { "" } else { year };
    let day = parse_date(date.strip_suffix('T').unwrap_or(date), year, format)?;
    Some(Written { clock_time: day.clock_time + time.clock_time, offset_s: time.offset_s, ..day })
}

/// `20240131T120000`, or `20240131` where the format allows it.
fn parse_compact(text: &str, format: &DateFormat) -> Option<Written> {
    if !text.as_bytes().get(..8)?.iter().all(u8::is_ascii_digit) {
        return None;
    }
    match text.len() {
        8 if *format == DateFormat::YearFirst => parse_pattern(text, "%Y%m%d"),
        15 => parse_pattern(text, "%Y%m%dT%H%M%S"),
        16 => Some(Written { offset_s: Some(0), ..parse_pattern(text, "%Y%m%dT%H%M%SZ")? }),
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

/// `H:MM[:SS[.f]] [am|pm] [zone]` on the first day of 1970, and what follows it.
fn parse_time(mut text: &str) -> Option<(Written, &str)> {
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
    let time = Written::unzoned(f64::from(local_s) + fraction);
    Some((Written { offset_s: take_zone(text)?, ..time }, text.trim_ascii_start()))
}

/// Takes a zone, if there is one, and gives its seconds east of UTC. `None` if it is malformed.
fn take_zone(text: &mut &str) -> Option<Option<i32>> {
    const NAMED_HOURS: [(&[&str], i32); 7] = [
        (&["CEST"], 2),
        (&["CET"], 1),
        (&["EDT"], -4),
        (&["EST", "CDT"], -5),
        (&["CST", "MDT"], -6),
        (&["MST", "PDT"], -7),
        (&["PST"], -8),
    ];
    let is_utc = take_word(text, &["Z", "UTC", "GMT"]);
    let is_west = take_word(text, &["-"]);
    if !is_west && !take_word(text, &["+"]) {
        let named = NAMED_HOURS.iter().find(|(names, _)| take_word(text, names));
        return Some(named.map(|(_, hours)| hours * 3600).or(is_utc.then_some(0)));
    }
    let (hours, minutes) = match take_digits(text, 4..=4) {
        Some(both) => (both / 100, both % 100),
        None => {
            let hours = take_digits(text, 1..=2)?;
            (hours, if take_word(text, &[":"]) { take_digits(text, 2..=2)? } else { 0 })
        }
    };
    take_word(text, &["UTC"]);
    let seconds = (hours * 3600 + minutes * 60) as i32;
    (hours <= 14 && minutes < 60).then_some(Some(if is_west { -seconds } else { seconds }))
}

/// A run of digits: its value and how many there were.
type Digits = (u32, usize);

fn parse_date(text: &str, late_year: &str, format: &DateFormat) -> Option<Written> {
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
    let has_short_year = year.1 == 2;
    let year = match year {
        (year @ 1000..=2999 | year @ 9999, 4) => year,
        (year, 2) => year + if 2000 + year <= LAST_SHORT_YEAR as u32 { 2000 } else { 1900 },
        _ => return None,
    };
    let date = Date::new(year as i16, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some(Written { has_short_year, ..Written::unzoned(midnight(date)) })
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
