//! Subsets of the rows, with their labels.

use rand::seq::SliceRandom;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::target::Target;
use crate::base::random::Key;
use crate::kernel::RowMatrix;

/// Some encoded rows with their targets.
pub(crate) struct LabelledRows {
    pub rows: Vec<u32>,
    pub targets: Vec<f32>,
}

impl LabelledRows {
    /// The rows from `first` on, one for each label.
    pub fn new(first: usize, labels: impl Iterator<Item = f64>, target: &Target) -> Self {
        let targets: Vec<f32> = labels.map(|label| target.encode(label)).collect();
        Self { rows: (first as u32..(first + targets.len()) as u32).collect(), targets }
    }

    /// Equal for rows with the same features and label.
    pub fn hashes(&self, encoded: &RowMatrix) -> impl Iterator<Item = u64> {
        self.rows.iter().zip(&self.targets).map(|(&row, target)| {
            xxh3_64_with_seed(bytemuck::cast_slice(encoded.row(row)), target.to_bits().into())
        })
    }

    /// Up to `count` of the rows, in random order.
    pub fn sample(&self, count: usize, key: Key) -> Self {
        let mut places: Vec<u32> = (0..self.rows.len() as u32).collect();
        let (chosen, _) = places.partial_shuffle(&mut key.generator(), count);
        let (rows, targets) = chosen
            .iter()
            .map(|&place| (self.rows[place as usize], self.targets[place as usize]))
            .unzip();
        Self { rows, targets }
    }
}

/// The rows that have a label.
pub(crate) fn labelled(labels: &[f64]) -> Vec<u32> {
    (0..labels.len() as u32).filter(|&row| !labels[row as usize].is_nan()).collect()
}

pub(crate) fn pick(labels: &[f64], rows: &[u32]) -> impl Iterator<Item = f64> {
    rows.iter().map(|&row| labels[row as usize])
}
