//! The time zone of a column, which turns the time on a clock into a moment and back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::{self, Offset, TimeZone};
use serde::{Deserialize, Serialize};

use super::date::Written;
use super::duration::DAY_S;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Zone {
    /// Seconds east of UTC.
    Fixed(i32),
    /// In the IANA database, which is built in so that every machine reads a time alike.
    Named(String),
    /// No one zone has all the column's offsets.
    Several,
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// `Asia/Tokyo`, `UTC` or `+09:00`. In a query a plus becomes a space, so it may be left out.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim();
        let sign = if name.starts_with(|first: char| first.is_ascii_digit()) { "+" } else { "" };
        let parser = jiff::fmt::temporal::DateTimeParser::new();
        let zone = parser.parse_time_zone(format!("{sign}{name}")).ok()?;
        let fixed = zone.to_fixed_offset().ok().map(|offset| Self::Fixed(offset.seconds()));
        fixed.or_else(|| Some(Self::Named(zone.iana_name()?.to_owned())))
    }

    /// `None` for several.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::Fixed(0) => Some("UTC".to_owned()),
            Self::Fixed(east_s) => {
                let (sign, minutes) = (if *east_s < 0 { '-' } else { '+' }, east_s.abs() / 60);
                Some(format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))
            }
            Self::Named(name) => Some(name.clone()),
            Self::Several => None,
        }
    }

    /// `None` for several.
    pub fn rules(&self) -> Option<Rules> {
        match self {
            Self::Fixed(east_s) => Some(TimeZone::fixed(Offset::from_seconds(*east_s).ok()?)),
            Self::Named(name) => TimeZone::get(name).ok(),
            Self::Several => None,
        }
        .map(Rules)
    }
}

/// Times are in seconds since 1970: a moment's in UTC, and a clock's as if it were.
pub struct Rules(TimeZone);

impl Rules {
    fn offset_s(&self, moment: f64) -> i32 {
        Timestamp::from_second(moment as i64).map_or(0, |at| self.0.to_offset(at).seconds())
    }

    pub fn clock_time(&self, moment: f64) -> f64 {
        moment + f64::from(self.offset_s(moment))
    }

    /// Of an hour that comes twice, the first.
    pub fn moment(&self, clock_time: f64) -> f64 {
        let second = clock_time.floor();
        let moment = Timestamp::from_second(second as i64)
            .and_then(|as_utc| self.0.to_timestamp(Offset::UTC.to_datetime(as_utc)));
        moment.map_or(clock_time, |moment| moment.as_second() as f64 + (clock_time - second))
    }
}

/// The offsets that a column's times are written with.
#[derive(Clone, Default)]
pub struct Offsets {
    /// By offset and week, the earliest moment: enough to tell whose summer time it keeps.
    earliest: BTreeMap<(i32, i64), f64>,
    has_unzoned: bool,
}

impl Offsets {
    pub fn note(&mut self, time: Written) {
        match time.offset_s {
            Some(offset_s) => self.add(offset_s, time.moment()),
            None => self.has_unzoned = true,
        }
    }

    fn add(&mut self, offset_s: i32, moment: f64) {
        let week = (moment / (7.0 * DAY_S)) as i64;
        let earliest = self.earliest.entry((offset_s, week)).or_insert(moment);
        *earliest = earliest.min(moment);
    }

    pub fn append(&mut self, other: Self) {
        self.has_unzoned |= other.has_unzoned;
        other.earliest.into_iter().for_each(|((offset_s, _), moment)| self.add(offset_s, moment));
    }

    /// Whether some times have an offset and others none.
    pub fn are_partial(&self) -> bool {
        self.has_unzoned && !self.earliest.is_empty()
    }

    /// `None` if no time has an offset. Of the zones that have them all, one that still keeps
    /// summer time is taken before one that has given it up.
    pub fn zone(&self) -> Option<Zone> {
        let (&(lowest, _), _) = self.earliest.first_key_value()?;
        if self.earliest.keys().all(|&(offset_s, _)| offset_s == lowest) {
            return Some(Zone::Fixed(lowest));
        }
        let latest = self.earliest.values().fold(f64::MIN, |latest, &moment| latest.max(moment));
        let later = Timestamp::from_second((latest + 3650.0 * DAY_S) as i64).unwrap_or_default();
        let fitting = tz::db().available().filter_map(|name| {
            let rules = Rules(TimeZone::get(name.as_str()).ok()?);
            let has_all = (self.earliest.iter())
                .all(|(&(offset_s, _), &moment)| rules.offset_s(moment) == offset_s);
            let has_stopped = || rules.0.following(later).next().is_none();
            has_all.then(|| (has_stopped(), name.as_str().to_owned()))
        });
        Some(fitting.min().map_or(Zone::Several, |(_, name)| Zone::Named(name)))
    }
}
