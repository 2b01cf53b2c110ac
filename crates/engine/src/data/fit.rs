//! Learning a column's encoding from the training rows alone.

use fitwell_dataset::{Labels, MISSING};

use super::encoder::Step;
use crate::spec::{Scaling, Spec};

/// Up to this many levels, a one-hot column is cheaper to multiply than to look up.
pub const MAX_DENSE_LEVELS: usize = 32;
/// Quantiles come from at most about this many rows.
const QUANTILE_ROWS: usize = 200_000;
/// As a share of a value, what a long calculation in double precision may be off by.
const DOUBLE_ROUNDING: f64 = 1e-13;
const DAY_S: f64 = 86_400.0;
const CYCLES_S: [f64; 3] = [365.2425 * DAY_S, 7.0 * DAY_S, DAY_S];
/// A trend, and a sine and a cosine for each cycle.
pub const DATETIME_INPUTS: usize = 1 + 2 * CYCLES_S.len();

pub fn category_steps(labels: &Labels, rows: &[u32], is_entity: bool) -> Vec<Step> {
    let (mut is_seen, mut has_gaps) = (vec![false; labels.levels.len()], false);
    for &row in rows {
        match labels.codes[row as usize] {
            MISSING => has_gaps = true,
            code => is_seen[code as usize] = true,
        }
    }
    let seen = labels
        .levels
        .iter()
        .zip(is_seen)
        .filter(|(_, is_seen)| *is_seen)
        .map(|(level, _)| level.clone());
    // Rows that name no entity have nothing in common.
    let mut levels: Vec<String> = seen.chain((has_gaps && !is_entity).then(String::new)).collect();
    levels.sort();
    vec![if is_entity {
        Step::Entity { levels }
    } else if levels.len() > MAX_DENSE_LEVELS {
        Step::Lookup { levels, first: 0 }
    } else {
        Step::OneHot { levels }
    }]
}

/// Also gives the lowest and highest value in `rows`, if they have any.
pub fn number_steps(
    spec: &Spec,
    values: &[f64],
    rows: &[u32],
    is_datetime: bool,
) -> (Vec<Step>, Option<[f64; 2]>) {
    let present: Vec<f64> =
        rows.iter().map(|&row| values[row as usize]).filter(|value| !value.is_nan()).collect();
    let Some(&first) = present.first() else {
        return (vec![Step::Scale { fill: 0.0, center: 0.0, factor: 0.0, squeeze: false }], None);
    };
    let (lowest, highest) = present
        .iter()
        .fold((first, first), |(low, high), &value| (low.min(value), high.max(value)));
    let (mean, deviation) = mean_and_deviation(&present);
    let varies = !is_rounding(&present);
    let mut sorted = Vec::new();
    if spec.features.scaling == Scaling::Robust || spec.model.embedding_bins > 0 {
        sorted.extend(present.iter().step_by(present.len().div_ceil(QUANTILE_ROWS)));
        sorted.sort_unstable_by(f64::total_cmp);
    }
    let quantile = |share: f64| quantile(&sorted, share);

    let (fill, center, spread) = match spec.features.scaling {
        // Unix seconds are too large to be of use as they are.
        Scaling::None if !is_datetime => (mean, 0.0, 1.0),
        Scaling::Standard | Scaling::None => (mean, mean, deviation),
        Scaling::Robust => {
            let [lower, median, upper] = [0.25, 0.5, 0.75].map(quantile);
            (median, median, if is_rounding(&[lower, upper]) { deviation } else { upper - lower })
        }
    };
    let is_unscaled = spec.features.scaling == Scaling::None && !is_datetime;
    let factor =
        Some(spread.recip()).filter(|factor| factor.is_finite() && (varies || is_unscaled));
    let squeeze = spec.features.scaling == Scaling::Robust;
    let mut steps = vec![Step::Scale { fill, center, factor: factor.unwrap_or(0.0), squeeze }];

    if spec.model.embedding_bins > 0 && varies {
        let knots = knots(&sorted, spec.model.embedding_bins);
        // Through two knots there is only the straight line that `Scale` already gives.
        if knots.len() > 2 {
            steps.push(Step::Position { fill, knots });
        }
    }
    if spec.features.missing_indicators && present.len() < rows.len() {
        steps.push(Step::IsMissing);
    }
    // A cycle that the training rows do not complete is only a trend that later turns around.
    let is_learnable = |&period_s: &f64| {
        highest - lowest >= 0.9 * period_s
            && present.iter().any(|time| (time - first).rem_euclid(period_s) != 0.0)
    };
    for period_s in CYCLES_S.into_iter().filter(|_| is_datetime).filter(is_learnable) {
        steps.extend([0.0, 0.25].map(|phase| Step::Cycle { period_s, phase }));
    }
    (steps, Some([lowest, highest]))
}

/// Whether values differ only by rounding, which must not be scaled up to a feature.
pub fn is_rounding(values: &[f64]) -> bool {
    let first = values[0];
    let is_within =
        |share: f64| values.iter().all(|value| (value - first).abs() <= share * first.abs());
    // One value in single precision and in double. Large whole numbers, such as times, do differ so little.
    let is_single = || {
        is_within(f64::from(f32::EPSILON))
            && values.iter().any(|&value| value.fract() != 0.0 && f64::from(value as f32) == value)
    };
    // What is left of `0.1 + 0.2 - 0.3` has only a few bits, unlike a measure that is really tiny.
    let is_residue =
        |value: &f64| value.abs() < DOUBLE_ROUNDING && value.to_bits().trailing_zeros() >= 44;
    is_within(DOUBLE_ROUNDING) || is_single() || values.iter().all(is_residue)
}

/// The population deviation. Dividing by the largest value first keeps the squares finite.
pub fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let scale = values.iter().fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    let (shrink, count) = (scale.recip(), values.len() as f64);
    let mean = values.iter().map(|value| value * shrink).sum::<f64>() / count;
    let variance = values.iter().map(|value| (value * shrink - mean).powi(2)).sum::<f64>() / count;
    (mean * scale, variance.sqrt() * scale)
}

/// The edges of up to `bins` bins that hold about as many rows each.
fn knots(sorted: &[f64], bins: usize) -> Vec<f64> {
    let runs: Vec<&[f64]> =
        sorted.chunk_by(|&a, &b| (b - a) <= DOUBLE_ROUNDING * a.abs()).collect();
    if runs.len() <= bins + 1 {
        return runs.iter().map(|run| run[0]).collect();
    }
    // A value that fills many bins, such as the 0 of a rare amount, must not take them from the rest.
    let mut cap = sorted.len() as f64;
    let total = |cap: f64| runs.iter().map(|run| cap.min(run.len() as f64)).sum::<f64>();
    for _ in 0..8 {
        cap = (total(cap) / bins as f64).max(1.0);
    }
    let (step, mut covered, mut knots) = (total(cap) / bins as f64, 0.0, Vec::new());
    for run in &runs[..runs.len() - 1] {
        if covered >= step * knots.len() as f64 && knots.len() < bins {
            knots.push(run[0]);
        }
        covered += cap.min(run.len() as f64);
    }
    knots.extend(sorted.last());
    knots
}

/// The value of the nearest rank.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}
