//! Whether a column holds numbers, and with which decimal mark.

use foldhash::HashMap;

use super::distinct::Respelling;
use super::strays::MOST_CLASSES;
use super::{Choice, Context, Distinct, Subject, Tally};
use crate::cell::date::{self, DateFormat};
use crate::cell::duration::{self, DAY_S};
use crate::cell::missing::is_missing_value;
use crate::cell::number::{self, Decimal, Number, NumberFormat};
use crate::error::quoted;
use crate::grid::Custom;
use crate::table::{Notation, is_id_name};
use crate::{Error, Reading, Warning};

/// What the cells of a number column show about their notation.
#[derive(Default)]
pub struct Survey {
    /// Cells that only a decimal point explains, and cells that only a decimal comma does.
    only_point: usize,
    only_comma: usize,
    /// The distinct cells that both explain, such as `1,234`, and the first of them.
    ambiguous: usize,
    example: Option<String>,
    ambiguous_ends_in_zero: bool,
    /// Whether a number with no mark at all is below 1,000, and whether one is not.
    has_bare_small: bool,
    has_bare_large: bool,
    unit: String,
}

impl Survey {
    /// `None` if the column is not one of numbers, unless it `must` be.
    pub fn of(distinct: &Distinct, must: bool) -> Option<Self> {
        let mut survey = Self::default();
        let mut units: HashMap<&str, usize> = HashMap::default();
        // Among a few classes, `<18` and `>3` are more of them.
        let takes_bounds = must || distinct.levels.len() > 2 * MOST_CLASSES;
        let bare = |level| if takes_bounds { number::unbounded(level) } else { level };
        let mut note = |level, count| {
            let Some(number) = survey.note(bare(level), count) else { return false };
            if !number.unit.is_empty() {
                *units.entry(number.unit).or_default() += count;
            }
            true
        };
        if must {
            distinct.iter().for_each(|(level, count)| _ = note(level, count));
        } else {
            Tally::of(distinct, note)?;
        }
        let usual = units.iter().max_by_key(|&(unit, count)| (count, unit));
        survey.unit = usual.map_or("", |(unit, _)| unit).to_owned();
        if units.len() > 1 && !must {
            let format = NumberFormat {
                decimal: survey.evidence(),
                unit: survey.unit.clone(),
                ..NumberFormat::default()
            };
            Tally::of(distinct, |level, _| format.read(bare(level)).is_some())?;
        }
        Some(survey)
    }

    fn note<'a>(&mut self, level: &'a str, count: usize) -> Option<Number<'a>> {
        let with_point = number::parse(level, Decimal::Point);
        if !level.contains(['.', ',']) {
            let is_small = with_point?.value.abs() < 1000.0;
            self.has_bare_small |= is_small;
            self.has_bare_large |= !is_small;
            return with_point;
        }
        let with_comma = number::parse(level, Decimal::Comma);
        match (with_point, with_comma) {
            (Some(_), None) => self.only_point += count,
            (None, Some(_)) => self.only_comma += count,
            (Some(one), Some(other)) if one.value != other.value => {
                self.ambiguous += 1;
                self.ambiguous_ends_in_zero |= one.value.max(other.value) % 10.0 == 0.0;
                self.example.get_or_insert_with(|| level.to_owned());
            }
            _ => {}
        }
        with_point.or(with_comma)
    }

    /// The decimal mark that this column's own cells prove.
    pub fn evidence(&self) -> Option<Decimal> {
        match (self.only_point, self.only_comma) {
            (0, 0) => None,
            (point, comma) => Some(if point >= comma { Decimal::Point } else { Decimal::Comma }),
        }
    }

    /// Decimals to a fixed three places never leave a bare `472`, and decimals as short as they can
    /// be never end in 0 and are not all three places long. So the mark groups thousands.
    fn shows_grouping(&self) -> bool {
        self.has_bare_small
            && !self.has_bare_large
            && (self.ambiguous_ends_in_zero || self.ambiguous >= 8)
    }

    pub fn choose(&self, subject: &Subject, context: &Context) -> Result<Choice, Error> {
        let trained = subject.trained.and_then(Reading::number_format);
        // What unit a model's bare numbers had is not known, and a duration's is the second.
        if trained.is_some_and(|one| one.unit.is_empty()) && are_durations(subject.distinct) {
            let doubt =
                format!("The durations in column {} were read as seconds.", quoted(subject.name));
            let choice = Choice::sure(Notation::Number(NumberFormat::of_durations()));
            return Ok(choice.doubted("assumed_unit", doubt));
        }
        let unit = match trained {
            Some(trained) if !trained.unit.is_empty() => &trained.unit,
            Some(trained) if trained.has_fractions() && self.unit == "%" => "",
            _ => &self.unit,
        };
        let format = |decimal| NumberFormat {
            decimal,
            unit: unit.to_owned(),
            is_assumed: false,
            is_within_one: trained.is_some_and(|trained| trained.is_within_one),
            is_duration: trained.is_some_and(|trained| trained.is_duration),
        };
        let choice = |decimal| Choice::sure(Notation::Number(format(decimal)));
        let custom = (context.custom == Custom::DecimalPoint).then_some(Decimal::Point);
        let shown = context.settings.decimal.or(self.evidence()).or(context.decimal);
        let (None, Some(example)) = (shown, &self.example) else {
            return Ok(choice(shown.or(custom)));
        };

        let mark = if example.contains(',') { Decimal::Comma } else { Decimal::Point };
        let may_group = mark == Decimal::Comma || context.custom == Custom::Either;
        let settled = (custom.filter(|_| mark == Decimal::Point))
            .or(trained.and_then(|format| format.decimal))
            .or(matches!(self.unit.as_str(), "$" | "£" | "Ł").then_some(Decimal::Point))
            .or((self.has_bare_large).then_some(mark))
            .or((may_group && self.shows_grouping()).then_some(mark.other()));
        if settled.is_some() {
            return Ok(choice(settled));
        }
        let value =
            |decimal| number::parse(example, decimal).map_or(f64::NAN, |number| number.value);
        let (point, comma) = (value(Decimal::Point), value(Decimal::Comma));
        let cell =
            format!("{} in column {}", subject.locate(example, context), quoted(subject.name));
        if custom.is_some() || !may_group {
            let doubt =
                format!("{cell} was read as {point}; if it means {comma}, set `decimal=,`.");
            let assumed = NumberFormat { is_assumed: true, ..format(Some(Decimal::Point)) };
            return Ok(Choice::sure(Notation::Number(assumed)).doubted("assumed_decimal", doubt));
        }
        let detail = format!(
            "{cell} is ambiguous, and no other cell settles it: set `decimal=.` if it means {point}, or `decimal=,` if it means {comma}"
        );
        Err(Error::invalid("ambiguous_number", detail).on("decimal"))
    }
}

/// Whether a column holds durations that are neither times of day nor numbers with one unit.
pub fn are_durations(distinct: &Distinct) -> bool {
    let (mut first_unit_s, mut is_proven) = (None, false);
    let is_duration = |level: &str, _| {
        if duration::parse(level).is_none() {
            return false;
        }
        let unit_s =
            number::parse(level, Decimal::Point).and_then(|one| duration::seconds_in(one.unit));
        is_proven = is_proven
            || match unit_s {
                Some(unit_s) => *first_unit_s.get_or_insert(unit_s) != unit_s,
                None => {
                    duration::is_unmistakable(level)
                        && date::parse(level, &DateFormat::TimeOfDay).is_none()
                }
            };
        true
    };
    Tally::of(distinct, is_duration).is_some() && is_proven
}

/// The value of each level, NaN where it has none. Cells out of step with the rest are reported.
pub fn values(subject: &Subject, format: &NumberFormat, context: &mut Context) -> Vec<f64> {
    let Subject { name, distinct, .. } = *subject;
    let decimal = format.decimal.unwrap_or(Decimal::Point);
    let is_forced = context.settings.decimal.is_some();
    let has_other_mark = |level: &str| {
        level.contains(decimal.other().mark())
            && number::parse(level, decimal).is_none()
            && !(format.is_duration && duration::parse(level).is_some())
    };
    let read = |level| format.read(level).filter(|_| !(is_forced && has_other_mark(level)));
    let levels = distinct.levels.iter();
    let numbers: Vec<_> = levels.map(|level| read(number::unbounded(level))).collect();
    let cells_where = |is_picked: &dyn Fn(&str, Number) -> bool| {
        distinct
            .examples(|at| numbers[at].is_some_and(|one| is_picked(distinct.levels.get(at), one)))
    };

    let bounds = cells_where(&|level, _| number::unbounded(level) != level);
    context.warn("bounds", name, &bounds, "read as the bound itself");
    let remarked = cells_where(&|level, _| has_other_mark(number::unbounded(level)));
    context.warn("mixed_decimal_marks", name, &remarked, "read with the other decimal mark");
    let is_bare = numbers.iter().flatten().all(|number| number.unit.is_empty());
    let largest = numbers.iter().flatten().fold(0.0, |largest, one| one.value.abs().max(largest));
    let rescaling = subject
        .trained
        .filter(|_| is_bare)
        .and_then(|trained| rescaling(trained, largest, context.settings.is_sheet()));
    let bare = || cells_where(&|_, number| number.unit.is_empty() && number.value != 0.0);
    match rescaling {
        Some((_, what)) => context.warn("assumed_unit", name, &bare(), &format!("read as {what}")),
        None if format.unit == "%" => {
            context.warn(
                "mixed_units",
                name,
                &bare(),
                "read as if it had the percent sign of the rest",
            );
        }
        None => {}
    }
    let factor = rescaling.map_or(1.0, |(factor, _)| factor);
    numbers.iter().map(|number| number.map_or(f64::NAN, |number| factor * number.value)).collect()
}

/// Where a program has written a model's percentages or durations back as bare numbers, of which the
/// `largest` is given: the factor that undoes it, and what they are.
fn rescaling(trained: &Reading, largest: f64, is_sheet: bool) -> Option<(f64, &'static str)> {
    let (format, [lowest, highest]) = (trained.number_format()?, trained.range.unwrap_or_default());
    let longest_s = highest.abs().max(lowest.abs());
    if format.has_percentages() {
        (largest <= 1.0 && (is_sheet || lowest > 1.0)).then_some((100.0, "a percentage's fraction"))
    } else if !format.is_duration {
        None
    } else if is_sheet && largest * DAY_S <= 2.0 * longest_s {
        Some((DAY_S, "days, in which a workbook stores a duration"))
    } else {
        let units = [
            (1.0, "seconds"),
            (1e-3, "milliseconds"),
            (1e-6, "microseconds"),
            (1e-9, "nanoseconds"),
        ];
        units
            .into_iter()
            .find(|(unit_s, _)| largest * unit_s <= 10.0 * longest_s)
            .filter(|&(unit_s, _)| unit_s < 1.0)
    }
}

/// Whether the column could be one of classes or codes whose spelling an `f64` would lose.
pub fn spelling_matters(distinct: &Distinct, values: &[f64]) -> bool {
    const MOST_FRACTIONAL_CLASSES: usize = 32;
    const MOST_WHOLE_CLASSES: usize = 256;
    let mut numbers = distinct.levels.iter().zip(values).filter(|(_, value)| !value.is_nan());
    let could_be_classes = values.len() <= MOST_FRACTIONAL_CLASSES
        || (values.len() <= MOST_WHOLE_CLASSES
            && numbers.clone().all(|(_, value)| value.fract() == 0.0));
    numbers.any(|(level, value)| {
        number::is_code(level) || (could_be_classes && level != value.to_string())
    })
}

/// Leaves one spelling of each value, the commonest. Codes stay apart: `007` is not `7`.
pub fn merge_spellings(distinct: &mut Distinct, values: &[f64]) {
    let key = |at: usize| (values[at] + 0.0).to_bits();
    let mut commonest: HashMap<u64, usize> = HashMap::default();
    for (at, (_, count)) in
        distinct.iter().enumerate().filter(|(_, (level, _))| !number::is_code(level))
    {
        let best = commonest.entry(key(at)).or_insert(at);
        if count > distinct.counts[*best] {
            *best = at;
        }
    }
    distinct.respell(|at, level| match values[at] {
        value if value.is_nan() => Respelling::Missing,
        _ if number::is_code(level) => Respelling::Same,
        _ => Respelling::Like(commonest[&key(at)]),
    });
}

/// Tells of a column of strings that looks like one of measurements.
pub fn kept_as_labels(name: &str, distinct: &Distinct) -> Option<Warning> {
    Survey::of(distinct, false)
        .filter(|_| distinct.levels.len() > MOST_CLASSES && !is_id_name(name))?;
    let detail = format!(
        "Column {} is stored as strings, so its numbers are labels. A job's `features.types` can make it a `number`.",
        quoted(name)
    );
    Some(Warning::new("numbers_as_text", detail))
}

/// Whether a level with this value is a mistake rather than a way to say "missing".
pub fn is_stray(level: &str, value: f64) -> bool {
    value.is_nan() && !is_missing_value(level)
}
