//! Whether a column holds dates, and in which order their parts come.

use super::{Choice, Context, Distinct, Subject, Tally};
use crate::Error;
use crate::cell::date::{self, DateFormat};
use crate::cell::label::words;
use crate::error::quoted;
use crate::table::Notation;

/// A file to predict has another order than training had once this many different dates prove it.
const LEAST_PROOFS: usize = 5;

/// The formats that explain the most cells, and that do not all agree on them.
pub struct Survey {
    formats: Vec<DateFormat>,
}

impl Survey {
    /// `None` if the column is not one of dates.
    pub fn of(distinct: &Distinct, given: Option<&DateFormat>) -> Option<Self> {
        use DateFormat::{DayFirst, MonthFirst, Plain, TimeOfDay, YearFirst};
        let fit = |format: &DateFormat| {
            Tally::of(distinct, |level, _| date::parse(level, format).is_some())
        };
        let only = |format: &DateFormat| Some(Self { formats: vec![format.clone()] });
        if let Some(given) = given.filter(|given| fit(given).is_some()) {
            return only(given);
        }
        let mut fits = Vec::new();
        for format in [Plain, DayFirst, MonthFirst, YearFirst, TimeOfDay] {
            match fit(&format) {
                Some(tally) if tally.strays == 0 && format == Plain => return only(&Plain),
                Some(tally) => fits.push((format, tally.values)),
                None => {}
            }
        }
        let Some(most) = fits.iter().map(|&(_, values)| values).max() else {
            // Dates in both orders at once: neither fits, and they must not pass as labels.
            let is_date = |level: &str| {
                [DayFirst, MonthFirst].iter().any(|order| date::parse(level, order).is_some())
            };
            return Tally::of(distinct, |level, _| is_date(level))
                .map(|_| Self { formats: Vec::new() });
        };
        let formats =
            fits.into_iter().filter(|&(_, values)| values == most).map(|(format, _)| format);
        Some(Self { formats: likeliest(&formats.collect::<Vec<_>>(), distinct) })
    }

    /// A column of numbers that its name and every value show to be dates: `20240131`, `45322`.
    pub fn of_numbers(name: &str, distinct: &Distinct, given: Option<&DateFormat>) -> Option<Self> {
        let is_date_word = |word: &String| {
            ["date", "datum", "fecha", "dob", "datetime", "when"].contains(&&**word)
        };
        let is_named_date = words(name).iter().any(is_date_word);
        let pattern = given.filter(|given| matches!(given, DateFormat::Pattern(_)));
        let guesses = [DateFormat::YearFirst, DateFormat::Serial];
        let fits = |format: &&DateFormat| {
            Tally::of(distinct, |level, _| date::parse(level, format).is_some())
                .is_some_and(|tally| tally.strays == 0)
        };
        let format =
            pattern.into_iter().chain(guesses.iter().filter(|_| is_named_date)).find(fits)?;
        Some(Self { formats: vec![format.clone()] })
    }

    /// A column that was one of dates in training.
    pub fn as_trained(
        distinct: &Distinct,
        trained: &DateFormat,
        given: Option<&DateFormat>,
    ) -> Self {
        let format = given.unwrap_or(trained);
        let reads_all = distinct.levels.iter().all(|level| date::parse(level, format).is_some());
        let other = if reads_all { None } else { Self::of(distinct, given) };
        let kept = || Self { formats: vec![format.clone()] };
        let Some(other) = other.filter(|survey| !survey.formats.contains(format)) else {
            return kept();
        };
        let Some(order) = other.evidence() else { return other };
        let readings = || {
            let both = |level| Some((date::parse(level, format), date::parse(level, &order)?));
            distinct.levels.iter().filter_map(both)
        };
        // A slip or two must not turn the other rows' dates round.
        let is_proven = readings().filter(|(own, _)| own.is_none()).count() >= LEAST_PROOFS;
        if is_proven || readings().all(|(own, other)| own.is_none_or(|own| own == other)) {
            return other;
        }
        if given.is_some() { kept() } else { Self { formats: vec![format.clone(), order] } }
    }

    /// The order of day and month that this column's own cells prove.
    pub fn evidence(&self) -> Option<DateFormat> {
        match self.formats.as_slice() {
            [format @ (DateFormat::DayFirst | DateFormat::MonthFirst)] => Some(format.clone()),
            _ => None,
        }
    }

    pub fn choose(&self, subject: &Subject, context: &Context) -> Result<Choice, Error> {
        let column = quoted(subject.name);
        let refuse =
            |detail: String| Err(Error::invalid("ambiguous_date", detail).on("date_format"));
        let levels = || subject.distinct.levels.iter();
        match self.formats.as_slice() {
            [DateFormat::Serial] if subject.trained.is_none() => {
                let doubt =
                    format!("The numbers in column {column} were read as spreadsheet dates.");
                Ok(Choice::sure(Notation::Date(DateFormat::Serial)).doubted("serial_dates", doubt))
            }
            [format] => Ok(Choice::sure(Notation::Date(format.clone()))),
            [] => {
                let example = |this, that| {
                    let fits_only_this = |level: &&str| {
                        date::parse(level, this).is_some() && date::parse(level, that).is_none()
                    };
                    subject.locate(levels().find(fits_only_this).unwrap_or_default(), context)
                };
                let (day, month) = (&DateFormat::DayFirst, &DateFormat::MonthFirst);
                refuse(format!(
                    "column {column} has dates with the day first, as {}, and with the month first, as {}; write them in one order",
                    example(day, month),
                    example(month, day)
                ))
            }
            [trained, other]
                if subject
                    .trained
                    .is_some_and(|reading| reading.notation == Notation::Date(trained.clone())) =>
            {
                let is_proof = |level: &&str| {
                    date::parse(level, trained).is_none() && date::parse(level, other).is_some()
                };
                refuse(format!(
                    "{} in column {column} has day and month in another order than training had, so the other dates are ambiguous: mend it, or set `date_format` to `dmy` or `mdy`",
                    subject.locate(levels().find(is_proof).unwrap_or_default(), context)
                ))
            }
            [one, other, ..] => match &context.date_order {
                Some(order) if self.formats.contains(order) => {
                    Ok(Choice::sure(Notation::Date(order.clone())))
                }
                _ => {
                    let example =
                        levels().find(|level| date::parse(level, one) != date::parse(level, other));
                    refuse(format!(
                        "{} in column {column} is ambiguous, and no other date settles it: set `date_format=dmy` if the day comes first, or `date_format=mdy` if the month does",
                        subject.locate(example.unwrap_or_default(), context)
                    ))
                }
            },
        }
    }
}

/// Of formats that explain equally many cells, those that remain a real choice.
fn likeliest(formats: &[DateFormat], distinct: &Distinct) -> Vec<DateFormat> {
    let moments =
        |format| distinct.levels.iter().filter_map(move |level| date::parse(level, format));
    let span = |format| {
        moments(format).fold(f64::MIN, f64::max) - moments(format).fold(f64::MAX, f64::min)
    };
    let has_points = || {
        let separator = |level: &str| level.chars().find(|character| !character.is_ascii_digit());
        distinct.levels.iter().any(|level| separator(level) == Some('.'))
    };
    let has = |format| formats.contains(&format);
    if has(DateFormat::Plain) {
        return vec![DateFormat::Plain];
    }
    // Nobody who puts the month first writes a date with points.
    if has(DateFormat::DayFirst) && has(DateFormat::MonthFirst) && !has_points() {
        return vec![DateFormat::DayFirst, DateFormat::MonthFirst];
    }
    // Days of the month taken for years would spread `24-01-31` and its like over decades.
    if has(DateFormat::YearFirst) && span(&DateFormat::YearFirst) * 4.0 < span(&formats[0]) {
        return vec![DateFormat::YearFirst];
    }
    formats[..1].to_vec()
}
