//! Numbers such as −999 that stand for "unknown": they recur, far outside a column's other values.

use crate::error::{counted, listed, quoted};
use crate::options::Settings;
use crate::table::is_id_name;
use crate::{ColumnType, Error, Table, Warning};

/// A code that is not all nines must stand apart from a measure of at least this many values.
const LEAST_DISTINCT: usize = 10;

/// Makes each column's codes missing: those that the option names, or else those that are found.
pub fn apply(table: &mut Table, settings: &Settings) -> Result<Vec<Warning>, Error> {
    let is_measure = |&column: &usize| {
        let profile = &table.columns()[column];
        profile.kind == ColumnType::Number && !profile.identifier && !is_id_name(&profile.name)
    };
    let columns: Vec<usize> = (0..table.columns().len()).filter(is_measure).collect();
    let found = match &settings.missing_codes {
        Some(given) => vec![given.clone(); columns.len()],
        // A model knows its own.
        None if settings.is_predicting() => Vec::new(),
        None => {
            let find_all = |proven: &[f64]| -> Result<Vec<_>, Error> {
                columns.iter().map(|&column| find(table, column, proven)).collect()
            };
            let alone = find_all(&[])?;
            let mut proven = alone.concat();
            proven.sort_unstable_by(f64::total_cmp);
            proven.dedup();
            if proven.is_empty() { alone } else { find_all(&proven)? }
        }
    };
    let mut changed = Vec::new();
    for (column, codes) in columns.into_iter().zip(found).filter(|(_, codes)| !codes.is_empty()) {
        let (name, before) =
            (quoted(&table.columns()[column].name), table.columns()[column].missing);
        let spelled = listed(codes.iter().map(f64::to_string), codes.len());
        table.take_for_missing(column, codes);
        changed.push(format!(
            "{spelled} in {} of {name}",
            counted(table.columns()[column].missing - before, "cell")
        ));
    }
    let detail = format!(
        "Read as missing, being a code far outside the other values: {}. `missing_codes=none` keeps them.",
        listed(changed.iter().cloned(), changed.len())
    );
    let is_news = !changed.is_empty() && settings.missing_codes.is_none();
    Ok(Vec::from_iter(is_news.then(|| Warning::new("missing_codes", detail))))
}

/// Peels codes off both ends of a column. `proven` are those of the table's other columns.
fn find(table: &Table, column: usize, proven: &[f64]) -> Result<Vec<f64>, Error> {
    const MOST_ROUNDS: usize = 3;
    let (profile, mut codes) = (&table.columns()[column], Vec::new());
    let Some(mut ends) = profile.min.zip(profile.max).map(<[f64; 2]>::from) else {
        return Ok(codes);
    };
    // Most columns end here, with no pass over their values.
    let is_suspect = |end: f64, other_end: f64| {
        is_conventional(end)
            || (end.fract() == 0.0 && (end < 0.0 || (other_end < 0.0 && end > -other_end)))
    };
    for _ in 0..MOST_ROUNDS {
        let [low, high] = ends;
        let suspects: Vec<f64> = [(low, high), (high, low)]
            .into_iter()
            .filter(|&(end, other)| is_suspect(end, other))
            .map(|(end, _)| end)
            .collect();
        if suspects.is_empty() {
            break;
        }
        let values = table.numbers(column)?;
        let (mut others, mut families) = (Others::default(), vec![(0, Vec::new()); suspects.len()]);
        for &value in values.iter().filter(|value| !value.is_nan() && !codes.contains(value)) {
            match suspects.iter().position(|&suspect| is_akin(suspect, value)) {
                Some(at) => {
                    let (count, members) = &mut families[at];
                    *count += 1;
                    members.extend((!members.contains(&value)).then_some(value));
                }
                None => others.add(value),
            }
        }
        let n_known = codes.len();
        for (suspect, (count, members)) in suspects.into_iter().zip(families) {
            let is_proven = proven.contains(&suspect);
            if (count > 1 || is_proven) && others.exclude(suspect, is_proven) {
                codes.extend(members);
                ends = if suspect == low {
                    [others.lowest, ends[1]]
                } else {
                    [ends[0], others.highest]
                };
            }
        }
        if codes.len() == n_known {
            break;
        }
    }
    codes.sort_unstable_by(f64::total_cmp);
    Ok(codes)
}

/// All nines, as 99, −999.9 and −999.25 are; an end of an integer type; or near one of a float's.
fn is_conventional(value: f64) -> bool {
    let whole = value.abs().trunc();
    let is_nines = (2..16).any(|digits| whole + 1.0 == 10f64.powi(digits));
    let is_limit =
        [15, 16, 31, 32].into_iter().any(|bits| whole + f64::from(value > 0.0) == 2f64.powi(bits));
    is_nines || is_limit || whole >= 1e30
}

/// Surveys number their reasons beside the code: 97, 98 and 99.
fn is_akin(suspect: f64, value: f64) -> bool {
    value == suspect
        || ((suspect - value).abs() <= 2.0
            && value.fract() == 0.0
            && (suspect.abs() > 90.0 || value < -5.0))
}

/// A column's values without the suspects.
struct Others {
    count: f64,
    sum: f64,
    sum_of_squares: f64,
    lowest: f64,
    highest: f64,
    /// The first few.
    distinct: Vec<f64>,
}

impl Default for Others {
    fn default() -> Self {
        let (lowest, highest) = (f64::INFINITY, f64::NEG_INFINITY);
        Self { count: 0.0, sum: 0.0, sum_of_squares: 0.0, lowest, highest, distinct: Vec::new() }
    }
}

impl Others {
    fn add(&mut self, value: f64) {
        self.count += 1.0;
        self.sum += value;
        self.sum_of_squares += value * value;
        (self.lowest, self.highest) = (self.lowest.min(value), self.highest.max(value));
        if self.distinct.len() < LEAST_DISTINCT && !self.distinct.contains(&value) {
            self.distinct.push(value);
        }
    }

    /// Whether `suspect` is too far from them to be one of them.
    fn exclude(&self, suspect: f64, is_proven: bool) -> bool {
        let (gap, range) =
            ((self.lowest - suspect).max(suspect - self.highest), self.highest - self.lowest);
        let deviation =
            (self.sum_of_squares / self.count - (self.sum / self.count).powi(2)).max(0.0).sqrt();
        let has_other_sign =
            (suspect < 0.0 && self.lowest >= 0.0) || (suspect > 0.0 && self.highest <= 0.0);
        // A price of 999 is no code among prices such as 49 and 19.99.
        let ends_in_nine = |value: &&f64| value.to_string().ends_with('9');
        let are_prices = suspect > 0.0
            && 2 * self.distinct.iter().filter(ends_in_nine).count() > self.distinct.len();
        if self.distinct.len() < 2 || are_prices {
            false
        } else if is_conventional(suspect) || is_proven {
            (has_other_sign && suspect < -5.0) || gap >= if is_proven { range } else { 2.0 * range }
        } else {
            let is_far = gap >= 2.0 * range
                || (has_other_sign && gap >= 3.0 * deviation && suspect % 100.0 == 0.0);
            is_far && self.distinct.len() == LEAST_DISTINCT
        }
    }
}
