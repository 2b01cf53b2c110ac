//! A number as one input: z = (x − center) · factor. Under `robust` scaling, z is then clipped smoothly to
//! z / √(1 + (z/3)²).

use serde::{Deserialize, Serialize};

use crate::base::statistics::{mean_and_std, quantile};
use crate::onnx::graph::Value;
use crate::spec::Scaling;

/// An encoded value is held within this, so that one wild cell cannot overflow the network.
const MAX_VALUE: f64 = 1e12;
const SMOOTH_CLIP: f64 = 3.0;
/// Quantiles come from at most about this many rows.
const QUANTILE_ROWS: usize = 200_000;
/// As a share of a value, what a long calculation in double precision may be off by.
pub const DOUBLE_ROUNDING: f64 = 1e-13;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scale {
    /// Takes the place of a missing value.
    pub fill: f64,
    center: f64,
    factor: f64,
    #[serde(rename = "squeeze")]
    clips: bool,
}

impl Scale {
    /// `sorted` is a [`sorted_sample`] of `present`, and is read only under `robust`.
    pub fn fit(scaling: Scaling, present: &[f64], sorted: &[f64]) -> Self {
        let (mean, std_dev) = mean_and_std(present);
        let (center, spread) = match scaling {
            Scaling::None => return Self { fill: mean, center: 0.0, factor: 1.0, clips: false },
            Scaling::Standard => (mean, std_dev),
            Scaling::Robust => {
                let [lower, median, upper] = [0.25, 0.5, 0.75].map(|share| quantile(sorted, share));
                (median, if is_rounding(&[lower, upper]) { std_dev } else { upper - lower })
            }
        };
        let factor =
            Some(spread.recip()).filter(|factor| factor.is_finite() && !is_rounding(present));
        Self {
            fill: center,
            center,
            factor: factor.unwrap_or(0.0),
            clips: scaling == Scaling::Robust,
        }
    }

    #[inline]
    pub fn encode(&self, value: f64) -> f64 {
        let scaled = or_else((or_else(value, self.fill) - self.center) * self.factor, 0.0);
        let scaled = scaled.clamp(-MAX_VALUE, MAX_VALUE);
        if self.clips { scaled / (1.0 + (scaled / SMOOTH_CLIP).powi(2)).sqrt() } else { scaled }
    }

    /// `x` is `[n, number]`, with one of `all` for each column.
    pub fn to_onnx<'g>(x: Value<'g>, all: &[&Self]) -> Value<'g> {
        let graph = x.graph;
        let each = |field: fn(&Self) -> f64| graph.vector(all.iter().map(|one| field(one)));
        let centered = x.filled(each(|one| one.fill)) - each(|one| one.center);
        let scaled = (centered * each(|one| one.factor)).zero_for_nan().clip(-MAX_VALUE, MAX_VALUE);
        if !all.iter().any(|one| one.clips) {
            return scaled;
        }
        let relative = scaled * each(|one| if one.clips { SMOOTH_CLIP.recip() } else { 0.0 });
        scaled / (relative * relative + graph.scalar(1.0)).op("Sqrt", [])
    }
}

pub fn or_else(value: f64, for_nan: f64) -> f64 {
    if value.is_nan() { for_nan } else { value }
}

pub fn sorted_sample(present: &[f64]) -> Vec<f64> {
    let mut sample =
        Vec::from_iter(present.iter().copied().step_by(present.len().div_ceil(QUANTILE_ROWS)));
    sample.sort_unstable_by(f64::total_cmp);
    sample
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
