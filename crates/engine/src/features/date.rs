//! The calendar: a sine and a cosine of a time for each of the year, the week and the day.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::number::or_else;
use crate::onnx::graph::{Attribute, Value};

const DAY_S: f64 = 86_400.0;
const PERIODS_S: [f64; 3] = [365.2425 * DAY_S, 7.0 * DAY_S, DAY_S];
const PHASES: [f64; 2] = [0.0, 0.25];
pub const MAX_CYCLES: usize = PERIODS_S.len() * PHASES.len();

/// sin(2π(t/period + phase)), or 0 where the time is missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cycle {
    period_s: f64,
    phase: f64,
}

impl Cycle {
    /// A cycle that the `times` do not complete would only be a trend that later turns around.
    pub fn fit(times: &[f64], span_s: f64) -> impl Iterator<Item = Self> {
        let is_learnable = move |&period_s: &f64| {
            span_s >= 0.9 * period_s
                && times.iter().any(|time| (time - times[0]).rem_euclid(period_s) != 0.0)
        };
        let periods = PERIODS_S.into_iter().filter(is_learnable);
        periods.flat_map(|period_s| PHASES.map(|phase| Self { period_s, phase }))
    }

    #[inline]
    pub fn encode(&self, time: f64) -> f64 {
        or_else((TAU * (time.rem_euclid(self.period_s) / self.period_s + self.phase)).sin(), 0.0)
    }

    /// `times` is `[n, cycle]`.
    pub fn to_onnx<'g>(times: Value<'g>, all: &[&Self]) -> Value<'g> {
        let graph = times.graph;
        let periods = graph.vector(all.iter().map(|one| one.period_s));
        let phases = graph.vector(all.iter().map(|one| one.phase));
        let remainders = graph.node("Mod", &[times, periods], [("fmod", Attribute::Int(1))]);
        ((remainders / periods + phases) * graph.scalar(TAU)).op("Sin", []).zero_for_nan()
    }
}
