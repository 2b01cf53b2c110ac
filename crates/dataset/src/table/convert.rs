//! Puts the numbers and dates of another file as the training file had them, or says why it cannot.

use super::{Notation, Reading};
use crate::Warning;
use crate::cell::duration::seconds_in;
use crate::cell::number::{self, Decimal, NumberFormat};
use crate::cell::zone::Zone;
use crate::error::quoted;

/// What must be done to each value.
pub(super) type Conversion<'a> = Box<dyn Fn(f64) -> f64 + 'a>;

impl Reading {
    /// Why the values of a column that was read as `other` may mean something else than these.
    pub(super) fn conflict_with(&self, other: &Reading) -> Option<String> {
        let cause = match (&self.notation, &other.notation) {
            (Notation::Number(own), Notation::Number(theirs)) => {
                format_conflict(own, theirs).or_else(|| self.value_conflict(other))?
            }
            (Notation::Date(_), Notation::Date(_)) if !self.is_of_first_release() => {
                match (&self.zone, &other.zone) {
                    (Some(Zone::Several), None) => "has times with no zone here, but had several zones in training; set `time_zone` to theirs",
                    (None, Some(Zone::Several)) => "has times in several zones here, but had no zone in training; set `time_zone` to the one that training's were in",
                    _ => return None,
                }
                .to_owned()
            }
            _ => return None,
        };
        Some(format!("column {} {cause}", quoted(&self.name)))
    }

    fn value_conflict(&self, other: &Reading) -> Option<String> {
        if let Some((own, theirs)) = self.list_len.zip(other.list_len).filter(|(a, b)| a != b) {
            return Some(format!(
                "is from lists of {theirs} numbers here, but of {own} in training"
            ));
        }
        let was_a_value = |code: &&f64| {
            !self.missing_codes.contains(code)
                && self.range.is_none_or(|[low, high]| (low..=high).contains(*code))
        };
        let code = other.missing_codes.iter().find(was_a_value)?;
        Some(format!(
            "has {code} for a missing value here, but training took that for a number; upload the file with `missing_codes=none`"
        ))
    }

    /// From the values of a column that was read as `other`, unless they are right as they are.
    pub(super) fn conversion_from(
        &self,
        other: &Reading,
        warnings: &mut Vec<Warning>,
    ) -> Option<Conversion<'_>> {
        if let (Notation::Date(_), Notation::Date(_)) = (&self.notation, &other.notation) {
            return self.zone_conversion(other, warnings);
        }
        let seconds = |reading: &Reading| seconds_in(reading.unit()?);
        let [own_s, other_s] = seconds(self).zip(seconds(other)).map_or([1.0; 2], Into::into);
        let has_other_codes =
            self.missing_codes.iter().any(|code| !other.missing_codes.contains(code));
        let convert = move |value| match self.missing_codes.contains(&value) {
            true => f64::NAN,
            false => value * other_s / own_s,
        };
        (own_s != other_s || has_other_codes).then(|| Box::new(convert) as Conversion)
    }

    /// Where one side has no zone, both are taken for the same clock.
    fn zone_conversion(
        &self,
        other: &Reading,
        warnings: &mut Vec<Warning>,
    ) -> Option<Conversion<'_>> {
        match (&self.zone, &other.zone) {
            (Some(own), None) if *own != Zone::UTC => {
                let rules = own.rules()?;
                Some(Box::new(move |clock_time| rules.moment(clock_time)))
            }
            (None, Some(theirs)) if *theirs != Zone::UTC && !self.is_of_first_release() => {
                let (rules, column, zone) = (theirs.rules()?, quoted(&self.name), theirs.name()?);
                let detail = format!(
                    "The times of column {column} had no zone in training, and were taken to be in {zone}, as these are. If they were in another, set `time_zone` to it."
                );
                warnings.push(Warning::new("assumed_zone", detail));
                Some(Box::new(move |moment| rules.clock_time(moment)))
            }
            _ => None,
        }
    }
}

fn format_conflict(own: &NumberFormat, other: &NumberFormat) -> Option<String> {
    let has_units = !own.unit.is_empty() && !other.unit.is_empty();
    let are_times = seconds_in(&own.unit).and(seconds_in(&other.unit)).is_some();
    Some(if other.is_assumed && own.decimal == Some(Decimal::Comma) {
        "could have either decimal mark here, and had a comma in training; upload the file with `decimal` set".to_owned()
    } else if has_units && !are_times && !number::is_same_unit(&own.unit, &other.unit) {
        format!("is in {} here, but was in {} in training", quoted(&other.unit), quoted(&own.unit))
    } else if own.has_percentages() && other.has_fractions() {
        "has fractions such as 0.8 here, but had percentages such as 80% in training".to_owned()
    } else if own.has_fractions() && other.has_percentages() {
        "has percentages such as 80% here, but had fractions such as 0.8 in training".to_owned()
    } else {
        return None;
    })
}
