//! Mean losses with their standard errors, and differences between them.

use std::collections::BTreeMap;

use crate::data::prepared::Data;
use crate::data::rows::LabelledRows;
use crate::score::scorer::Scorer;

/// The normal quantile of a two-sided 90% interval.
pub const Z_90: f64 = 1.645;

/// The rows that some losses are of.
#[derive(Clone, Default)]
pub struct Rows {
    pub weights: Vec<f32>,
    /// Rows of one cluster, such as a patient's, err alike and count as one draw. Empty if each row
    /// is its own.
    pub clusters: Vec<u32>,
}

/// A mean over rows, with each cluster's part in its error.
#[derive(Clone)]
pub struct Estimate {
    pub mean: f64,
    /// Their squares sum to the variance of `mean`. None for a figure that is taken as exact.
    residuals: Vec<f32>,
}

/// A difference with its standard error.
#[derive(Clone, Copy)]
pub struct Difference {
    pub value: f64,
    pub error: f64,
    /// How far above `value` the truth is expected to lie.
    pub bias_correction: f64,
}

impl Rows {
    pub fn of(data: &Data, scorer: &Scorer, side: &LabelledRows) -> Self {
        let weights = side.targets.iter().map(|&target| scorer.weight(target) as f32).collect();
        Self { weights, clusters: data.clusters_of(side) }
    }

    /// `values` has one for each row, and any more are ignored.
    pub fn estimate(&self, values: &[f32]) -> Estimate {
        let weighted =
            || self.weights.iter().zip(values).map(|(&w, &x)| (f64::from(w), f64::from(x)));
        let total_weight: f64 = weighted().map(|(weight, _)| weight).sum();
        let mean = weighted().map(|(weight, value)| weight * value).sum::<f64>() / total_weight;
        let of_rows =
            weighted().map(|(weight, value)| (weight * (value - mean) / total_weight) as f32);
        let mut residuals: Vec<f32> = of_rows.collect();
        if !self.clusters.is_empty() {
            let mut sums = BTreeMap::<u32, f32>::new();
            for (&cluster, residual) in self.clusters.iter().zip(residuals) {
                *sums.entry(cluster).or_default() += residual;
            }
            residuals = sums.into_values().collect();
        }
        // One draw has no spread to show, which must not pass for certainty.
        let n_draws = residuals.len() as f32;
        residuals.iter_mut().for_each(|residual| *residual *= (n_draws / (n_draws - 1.0)).sqrt());
        Estimate { mean, residuals }
    }
}

impl Estimate {
    pub fn exact(mean: f64) -> Self {
        Self { mean, residuals: Vec::new() }
    }

    pub fn error(&self) -> f64 {
        self.residuals.iter().map(|&residual| f64::from(residual).powi(2)).sum::<f64>().sqrt()
    }

    /// Losses have a long upper tail, so a sample more often misses the large ones than has too many.
    /// This is the shift of the interval's ends that makes up for it (Cornish and Fisher).
    pub fn bias_correction(&self) -> f64 {
        let cubes: f64 = self.residuals.iter().map(|&residual| f64::from(residual).powi(3)).sum();
        (cubes / self.error().powi(2) * (2.0 * Z_90 * Z_90 + 1.0) / 6.0).max(0.0)
    }

    /// For estimates from different rows.
    pub fn minus_independent(&self, other: &Self) -> Difference {
        let error = self.error().hypot(other.error());
        Difference { value: self.mean - other.mean, error, bias_correction: 0.0 }
    }

    /// For estimates from the same rows, whose luck cancels.
    pub fn minus_paired(&self, other: &Self) -> Difference {
        if other.residuals.is_empty() {
            return self.minus_independent(other);
        }
        let pairs = self.residuals.iter().zip(&other.residuals);
        let squares = pairs.map(|(own, other)| f64::from(own - other).powi(2));
        Difference {
            value: self.mean - other.mean,
            error: squares.sum::<f64>().sqrt(),
            bias_correction: 0.0,
        }
    }
}

impl Difference {
    pub fn interval(self) -> [f64; 2] {
        let (middle, half) = (self.value + self.bias_correction, Z_90 * self.error);
        [(middle - half).min(self.value), (middle + half).max(self.value)]
    }

    pub fn plus(self, amount: f64) -> Self {
        Self { value: self.value + amount, ..self }
    }
}
