//! The rows that the survey looks at: all labelled rows of a small table, and stretches of
//! neighbouring rows from a large one, so that the file's order still shows.

use fitwell_dataset::{ColumnProfile, ColumnType, Table, is_key_name, words};

use crate::base::error::Error;
use crate::base::statistics::mean_and_std;
use crate::data::copies::comparable_values;
use crate::data::likeness::Likeness;
use crate::data::rows::pick;

const MAX_ROWS: usize = 20_000;
const MAX_CELLS: usize = 4_000_000;
const STRETCHES: usize = 100;
const MIN_SERIES_ROWS: f64 = 10.0;

pub struct Sample<'a> {
    /// In file order.
    pub rows: Vec<u32>,
    /// The share of the labelled rows that it has.
    pub share: f64,
    /// All but the target, and those that are empty or images.
    pub columns: Vec<Column<'a>>,
    /// A class's number, or a standardised value.
    pub targets: Vec<f64>,
    has_classes: bool,
}

pub struct Column<'a> {
    /// Its place in the table.
    pub index: usize,
    pub profile: &'a ColumnProfile,
    /// Of its name, in lower case.
    pub words: Vec<String>,
    /// A number, or a label's code. NaN is missing.
    pub values: Vec<f64>,
    /// The chance that two rows have the same value, or both none.
    pub tie_chance: f64,
}

impl<'a> Sample<'a> {
    pub fn draw(
        table: &'a Table,
        target: &str,
        labels: &[f64],
        labelled: &[u32],
        has_classes: bool,
    ) -> Result<Self, Error> {
        let n_rows = MAX_ROWS.min(MAX_CELLS / table.columns().len()).max(STRETCHES);
        let stretches = labelled.chunks(labelled.len().div_ceil(STRETCHES).max(1));
        let rows: Vec<u32> =
            stretches.flat_map(|rows| rows.iter().take(n_rows / STRETCHES)).copied().collect();
        let mut targets: Vec<f64> = pick(labels, &rows).collect();
        if !has_classes {
            let (mean, std_dev) = mean_and_std(&targets);
            let std_dev = std_dev.max(f64::MIN_POSITIVE);
            targets.iter_mut().for_each(|target| *target = (*target - mean) / std_dev);
        }
        let mut columns = Vec::new();
        for (index, profile) in table.columns().iter().enumerate() {
            let is_blank = matches!(profile.kind, ColumnType::Empty | ColumnType::Image);
            if !is_blank && profile.name != target {
                let values: Vec<f64> = pick(&comparable_values(table, index)?, &rows).collect();
                let (words, tie_chance) = (words(&profile.name), tie_chance(&values));
                columns.push(Column { index, profile, words, values, tie_chance });
            }
        }
        let share = rows.len() as f64 / labelled.len() as f64;
        Ok(Self { rows, share, columns, targets, has_classes })
    }

    /// Each group is places in the sample.
    pub fn likeness<'g>(&self, groups: impl Iterator<Item = &'g [u32]>) -> Likeness {
        Likeness::of(groups.map(|rows| pick(&self.targets, rows).collect()), self.has_classes)
    }

    /// A number's targets, less the mean for each value of the category or id that explains the most.
    /// Shops that differ a lot would otherwise hide what they all do over time.
    pub fn targets_within_series(&self) -> Option<Vec<f64>> {
        let is_series = |column: &&Column| {
            let is_label =
                column.profile.kind == ColumnType::Category || is_key_name(&column.profile.name);
            !self.has_classes
                && is_label
                && column.tie_chance * self.rows.len() as f64 >= MIN_SERIES_ROWS
        };
        let residuals = |column: &Column| {
            let mut residuals = self.targets.clone();
            for rows in equal_runs(&sorted_places(&column.values), &column.values) {
                let mean = pick(&self.targets, rows).sum::<f64>() / rows.len() as f64;
                rows.iter().for_each(|&row| residuals[row as usize] -= mean);
            }
            (mean_and_std(&residuals).1, residuals)
        };
        let all = self.columns.iter().filter(is_series).map(residuals);
        let (std_dev, residuals) = all.min_by(|a, b| a.0.total_cmp(&b.0))?;
        (std_dev > 1e-6).then(|| residuals.into_iter().map(|value| value / std_dev).collect())
    }
}

impl Column<'_> {
    pub fn is_whole(&self) -> bool {
        self.values.iter().all(|value| value.is_nan() || value.fract() == 0.0)
    }

    pub fn is_named_with(&self, names: &[&str]) -> bool {
        self.words.iter().any(|word| names.contains(&&**word))
    }
}

/// The places that have a value, by rising value. Ties stay in file order.
pub fn sorted_places(values: &[f64]) -> Vec<u32> {
    let mut places = crate::data::rows::labelled(values);
    places.sort_by(|&a, &b| values[a as usize].total_cmp(&values[b as usize]));
    places
}

/// The runs of `places` that have one value.
pub fn equal_runs<'a>(places: &'a [u32], values: &'a [f64]) -> impl Iterator<Item = &'a [u32]> {
    places.chunk_by(|&a, &b| values[a as usize] == values[b as usize])
}

/// From up to about a thousand of the values.
fn tie_chance(values: &[f64]) -> f64 {
    // A prime step does not fall in with a panel's period.
    let step = if values.len() > 2000 { 13 } else { 1 };
    let mut bits: Vec<u64> = values.iter().step_by(step).map(|value| value.to_bits()).collect();
    bits.sort_unstable();
    let pairs = |count: usize| (count * count.saturating_sub(1)) as f64;
    let ties: f64 = bits.chunk_by(|a, b| a == b).map(|tied| pairs(tied.len())).sum();
    ties / pairs(bits.len()).max(1.0)
}
