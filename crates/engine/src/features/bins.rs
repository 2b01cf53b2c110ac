//! A number as its position along quantile bins: the bin's index, plus the share of that bin below it. The
//! network's piecewise-linear embedding reads this.

use serde::{Deserialize, Serialize};

use super::number::{DOUBLE_ROUNDING, or_else};
use crate::onnx::graph::Value;
use crate::onnx::proto::DataType;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bins {
    fill: f64,
    /// The bins' edges.
    pub knots: Vec<f64>,
}

/// Where the embedded numbers lie.
#[derive(Clone, Copy)]
pub struct Positions<'g> {
    /// `[n, number]`, counting through the bins of all the numbers.
    pub bins: Value<'g>,
    /// `[n, number, 1]`: how far along its bin.
    pub fractions: Value<'g>,
}

impl Bins {
    /// `None` for a single bin, which is only the straight line that the scaled number already gives.
    pub fn fit(sorted: &[f64], max_bins: usize, fill: f64) -> Option<Self> {
        Some(Self { fill, knots: knots(sorted, max_bins) }).filter(|bins| bins.knots.len() > 2)
    }

    #[inline]
    pub fn encode(&self, value: f64) -> f64 {
        let (value, knots) = (or_else(value, self.fill), &self.knots);
        let bin = knots[1..knots.len() - 1].partition_point(|&knot| knot <= value);
        bin as f64
            + or_else((value - knots[bin]) / (knots[bin + 1] - knots[bin]), 0.0).clamp(0.0, 1.0)
    }

    /// `x` is `[n, number]`. ONNX has no search, and comparing with every knot would take
    /// hundreds of times the memory, so this is a binary search, unrolled.
    pub fn to_onnx<'g>(x: Value<'g>, all: &[&Self]) -> Positions<'g> {
        let graph = x.graph;
        let x = x.filled(graph.vector(all.iter().map(|one| one.fill)));
        let all_bins = || all.iter().flat_map(|one| one.knots.windows(2));
        let most_bins = all.iter().map(|one| one.knots.len() - 1).max().unwrap_or(1);
        // The search goes through a copy of the lower edges in which every number has as many.
        let span = most_bins.next_power_of_two();
        let (mut edges, mut bin_at, mut first_bin) = (Vec::new(), Vec::new(), 0);
        for Self { knots, .. } in all {
            let lower = &knots[..knots.len() - 1];
            edges.extend((0..span).map(|bin| lower.get(bin).copied().unwrap_or(f64::INFINITY)));
            bin_at.extend((0..span).map(|bin| (first_bin + bin.min(lower.len() - 1)) as i64));
            first_bin += lower.len();
        }
        let edges = graph.vector(edges);
        let mut found = graph.vector((0..all.len()).map(|number| (number * span) as i64));
        for power in (0..span.ilog2()).rev() {
            let further = found + graph.scalar(1i64 << power);
            found = x.op("Less", [further.look_up(edges)]).op("Where", [found, further]);
        }
        let bins = found.look_up(graph.vector(bin_at));
        let lower = bins.look_up(graph.vector(all_bins().map(|bin| bin[0])));
        let widths = bins.look_up(graph.vector(all_bins().map(|bin| bin[1] - bin[0])));
        let fractions = ((x - lower) / widths).zero_for_nan().clip(0.0, 1.0).cast(DataType::Float);
        Positions { bins, fractions: fractions.op("Unsqueeze", [graph.vector([2i64])]) }
    }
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
