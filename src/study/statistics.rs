//! Means and their spread.

pub use fitwell_engine::Z_90;

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Of a sample: over n − 1, so it is not a number for one value.
pub fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0)
}

pub fn variance_of_mean(values: &[f64]) -> f64 {
    variance(values) / values.len() as f64
}
