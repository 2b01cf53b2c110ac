//! Summary statistics.

/// The population standard deviation. Dividing by the largest value first keeps the squares finite.
pub fn mean_and_std(values: &[f64]) -> (f64, f64) {
    let scale = values.iter().fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    let (shrink, count) = (scale.recip(), values.len() as f64);
    let mean = values.iter().map(|value| value * shrink).sum::<f64>() / count;
    let variance = values.iter().map(|value| (value * shrink - mean).powi(2)).sum::<f64>() / count;
    (mean * scale, variance.sqrt() * scale)
}

/// The value of the nearest rank.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}
