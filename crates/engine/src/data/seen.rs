//! Knowing training rows again, in any file and after their dataset is gone.
//!
//! A model keeps the lowest hashes of its training rows. Any file's rows with hashes that low are a
//! random sample of it, of which each is known to be a training row or not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::rows::LabelledRows;
use crate::kernel::RowMatrix;

const KEPT_HASHES: usize = 512;
/// Fewer matches than this, or a smaller share beyond chance, prove nothing.
const LEAST_MATCHES: usize = 5;
const LEAST_SHARE: f64 = 0.2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    /// Sorted.
    hashes: Vec<u64>,
    /// That a new row equals a training row: the share of those that equal another.
    chance: f64,
}

impl Seen {
    pub fn of(encoded: &RowMatrix, train: &LabelledRows) -> Self {
        let (mut counts, mut highest) = (BTreeMap::<u64, usize>::new(), u64::MAX);
        for hash in train.hashes(encoded) {
            if hash <= highest {
                *counts.entry(hash).or_default() += 1;
                if counts.len() > KEPT_HASHES {
                    highest = counts.pop_last().map_or(0, |(dropped, _)| dropped - 1);
                }
            }
        }
        let n_repeated: usize = counts.values().filter(|&&count| count > 1).sum();
        let chance = n_repeated as f64 / counts.values().sum::<usize>() as f64;
        Self { hashes: counts.into_keys().collect(), chance }
    }

    /// Whether far more of these rows are training rows than chance would give.
    pub fn recognises(&self, encoded: &RowMatrix, side: &LabelledRows) -> bool {
        let highest = self.hashes.get(KEPT_HASHES - 1).copied().unwrap_or(u64::MAX);
        let sample: Vec<u64> = side.hashes(encoded).filter(|&hash| hash <= highest).collect();
        let matches = sample.iter().filter(|hash| self.hashes.binary_search(hash).is_ok()).count();
        let luck = 2.0 * (self.chance * (1.0 - self.chance) / sample.len() as f64).sqrt();
        matches >= LEAST_MATCHES
            && matches as f64 > (self.chance + luck + LEAST_SHARE) * sample.len() as f64
    }
}
