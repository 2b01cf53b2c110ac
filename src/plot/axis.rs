//! An axis: its range, its scale and its ticks, chosen to suit the values.

use serde::Serialize;
use utoipa::ToSchema;

use super::{MAX_TITLE_CHARS, shortened};

const MAX_TICKS: usize = 8;
/// About what fits side by side under a plot.
const MAX_CHARS_OF_TICKS: usize = 100;
const MAX_TICK_CHARS: usize = 24;
/// The share of the range that is left free at each end.
const MARGIN: f64 = 0.05;
/// Positive values that differ by this factor are put on a log scale.
const LOG_RATIO: f64 = 30.0;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Axis {
    pub(super) label: String,
    pub(super) range: [f64; 2],
    pub(super) log: bool,
    pub(super) ticks: Vec<Tick>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Tick {
    pub(super) at: f64,
    pub(super) label: String,
}

impl Axis {
    pub(super) fn fitted(label: &str, values: &[f64]) -> Self {
        let [low, high] = extent(values);
        Self::spanning(label, [low, high], spans_decades(values), 0.0)
    }

    pub(super) fn logarithmic(label: &str, values: &[f64]) -> Self {
        Self::spanning(
            label,
            if values.is_empty() { [1.0, 10.0] } else { extent(values) },
            true,
            0.0,
        )
    }

    /// For 1, 2, … `last`.
    pub(super) fn counting(label: &str, last: usize) -> Self {
        let mut axis = Self::spanning(label, [1.0, last.max(2) as f64], false, 1.0);
        axis.ticks.retain(|tick| tick.at >= 1.0);
        axis
    }

    /// For things in a row, which stand at 1, 2, … Crowded names are left out.
    pub(super) fn named(label: &str, names: &[String]) -> Self {
        let names: Vec<_> = names.iter().map(|name| shortened(name, MAX_TICK_CHARS)).collect();
        let widest = names.iter().map(|name| name.chars().count() + 2).max().unwrap_or(1);
        let stride = (widest * names.len()).div_ceil(MAX_CHARS_OF_TICKS).max(1);
        let range = [0.5, names.len().max(1) as f64 + 0.5];
        let ticks =
            (1..).zip(names).step_by(stride).map(|(at, label)| Tick { at: at.into(), label });
        Self { label: shortened(label, MAX_TITLE_CHARS), range, log: false, ticks: ticks.collect() }
    }

    fn spanning(label: &str, ends: [f64; 2], log: bool, least_step: f64) -> Self {
        let [low, high] = if log { ends.map(f64::log10) } else { ends };
        // One value, or several that differ only by rounding, still need a range.
        let size = if low == 0.0 { 1.0 } else { low.abs() };
        let margin = MARGIN * if high - low > 1e-6 * size { high - low } else { size };
        let [low, high] = [low - margin, high + margin];
        let range = if log { [low, high].map(|power| 10f64.powf(power)) } else { [low, high] };
        let ticks = if log { log_ticks(range) } else { even_ticks(range, least_step) };
        let ticks = ticks.into_iter().map(|at| Tick { at, label: number(at) }).collect();
        Self { label: shortened(label, MAX_TITLE_CHARS), range, log, ticks }
    }

    /// From 0 at the start of the range to 1 at its end.
    pub(super) fn share(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.log { value.ln() } else { value };
        (scaled(value) - scaled(self.range[0])) / (scaled(self.range[1]) - scaled(self.range[0]))
    }

    /// The value that is drawn halfway between two others.
    pub(super) fn midway(&self, a: f64, b: f64) -> f64 {
        if self.log { a.sqrt() * b.sqrt() } else { a.midpoint(b) }
    }
}

/// Whether these belong on a log scale, in any plot.
pub fn spans_decades(values: &[f64]) -> bool {
    let [low, high] = extent(values);
    low > 0.0 && high / low >= LOG_RATIO
}

fn extent(values: &[f64]) -> [f64; 2] {
    let ends = |pick| values.iter().copied().reduce(pick);
    [ends(f64::min as fn(f64, f64) -> f64).unwrap_or(0.0), ends(f64::max).unwrap_or(1.0)]
}

/// The multiples of 1, 2 or 5 times a power of ten.
fn even_ticks([low, high]: [f64; 2], least_step: f64) -> Vec<f64> {
    let least = ((high - low) / MAX_TICKS as f64).max(least_step);
    let power = 10f64.powf(least.log10().floor());
    let step = power * [1.0, 2.0, 5.0].into_iter().find(|m| m * power >= least).unwrap_or(10.0);
    let multiples = (0..=MAX_TICKS).map(|index| ((low / step).ceil() + index as f64) * step);
    multiples.filter(|&at| at <= high).collect()
}

/// The powers of ten, and 2 and 5 times them where there is room.
fn log_ticks([low, high]: [f64; 2]) -> Vec<f64> {
    // Every f64 lies within these powers.
    let [first, last] = [low, high].map(|end| end.log10().floor().clamp(-324.0, 308.0) as i32);
    let multiples: &[f64] = if high / low < 1e3 { &[1.0, 2.0, 5.0] } else { &[1.0] };
    let all = (first..=last).flat_map(|power| multiples.iter().map(move |m| m * 10f64.powi(power)));
    let within: Vec<f64> = all.filter(|at| (low..=high).contains(at)).collect();
    let stride = within.len().div_ceil(MAX_TICKS + 2).max(1);
    within.into_iter().step_by(stride).collect()
}

/// In its shortest spelling, without the noise that arithmetic leaves in the last digits.
pub(super) fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.7e}").parse().unwrap_or(value);
    match rounded.abs() {
        0.0 => "0".to_owned(),
        1e-3..1e6 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        axis.ticks.iter().map(|tick| &*tick.label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_numbers() {
        assert_eq!(labels(&Axis::fitted("", &[0.1, 0.7])), "0.1 0.2 0.3 0.4 0.5 0.6 0.7");
        assert_eq!(labels(&Axis::fitted("", &[1e-5, 1.0])), "1e-5 1e-4 0.001 0.01 0.1 1");
        assert_eq!(labels(&Axis::fitted("", &[-3.0, 9.0])), "-2 0 2 4 6 8");
        assert_eq!(labels(&Axis::counting("", 3)), "1 2 3");
    }

    #[test]
    fn any_values_lie_within_their_axis_which_has_a_few_ticks() {
        let values = [-1e30, -1.0, 0.0, 1e-30, 1e-9, 0.3, 0.1 + 0.2, 1.0, 1.0001, 4e4, 1e77];
        for (a, b) in values.iter().flat_map(|&a| values.map(|b| (a, b))) {
            let axis = Axis::fitted("", &[a, b]);
            assert!([a, b].iter().all(|&v| (0.0..=1.0).contains(&axis.share(v))), "{axis:?}");
            assert!((2..=MAX_TICKS + 2).contains(&axis.ticks.len()), "{axis:?}");
        }
    }
}
