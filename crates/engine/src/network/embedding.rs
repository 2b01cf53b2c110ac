//! A learned piecewise-linear curve from each number to a few outputs.
//!
//! The encoder turns a number into a position p from 0 to K along its K bins. The outputs are
//! Σₖ rampₖ · (clamp(p − k, 0, 1) − (K − k)/(K + 1)): each ramp is a weight like any other, and the
//! constant centres its input. With the sums at the knots kept ready, a row costs one multiply-add
//! whatever K is.

use std::ops::Range;

use fearless_simd::Level;

use super::optimizer::Moments;
use super::{Architecture, Trace, Update};
use crate::kernel::{LANES, Lanes, STRIP, flat, flat_mut, zeros};

pub struct Embedding {
    width: usize,
    first_input: usize,
    /// Each number's slots. It has one more than it has bins, whose ramp stays zero.
    pub slots: Vec<Range<usize>>,
    /// `[slot][output]`.
    pub ramps: Vec<Lanes>,
    /// The outputs at each slot's lower edge.
    knots: Vec<Lanes>,
    gradient: Vec<Lanes>,
}

/// Evaluates `$body` with `$width` as a constant, so that its short loops become vectors.
macro_rules! with_width {
    ($embedding:expr, $width:ident => $body:expr) => {
        match $embedding.width {
            4 => {
                const $width: usize = 4;
                $body
            }
            8 => {
                const $width: usize = 8;
                $body
            }
            _ => {
                const $width: usize = 16;
                $body
            }
        }
    };
}

impl Embedding {
    pub fn zeroed(architecture: &Architecture) -> Option<Self> {
        let mut end = 0;
        let slots = architecture.records.bins.iter().map(|bins| {
            end += bins + 1;
            end - bins - 1..end
        });
        let slots: Vec<_> = slots.collect();
        let (width, first_input) =
            (architecture.embedding_width, architecture.first_embedded_input());
        let table = || zeros((end * width).div_ceil(LANES));
        (end > 0).then(|| Self {
            width,
            first_input,
            slots,
            ramps: table(),
            knots: table(),
            gradient: table(),
        })
    }

    /// The first strip of the network's inputs that holds an embedding.
    pub fn first_strip(&self) -> usize {
        self.first_input / STRIP
    }

    /// The numbers that land in a strip of the inputs, each with its panel there and its first lane.
    fn numbers_in(&self, strip: usize) -> impl Iterator<Item = (usize, usize, usize)> {
        let number_at = |input: usize| {
            (input.saturating_sub(self.first_input) / self.width).min(self.slots.len())
        };
        (number_at(strip * STRIP)..number_at((strip + 1) * STRIP)).map(|number| {
            let column = (self.first_input + number * self.width) % STRIP;
            (number, column / LANES, column % LANES)
        })
    }

    /// Writes the outputs that belong in `values`, a strip of the inputs. `positions` is `[row][number]`.
    pub fn forward(&self, strip: usize, positions: &[f32], values: &mut [Lanes], rows: usize) {
        with_width!(self, WIDTH => for (number, panel, lane) in self.numbers_in(strip) {
            let knots = &flat(&self.knots).as_chunks::<WIDTH>().0[self.slots[number].clone()];
            let ramps = &flat(&self.ramps).as_chunks::<WIDTH>().0[self.slots[number].clone()];
            for (value, &position) in values[panel * rows..][..rows].iter_mut().zip(positions[number..].iter().step_by(self.slots.len())) {
                let (slot, fraction) = split(position, knots.len());
                let (knot, ramp) = (knots[slot], ramps[slot]);
                value.0.as_chunks_mut::<WIDTH>().0[lane / WIDTH] = std::array::from_fn(|at| knot[at] + fraction * ramp[at]);
            }
        });
    }

    /// One number's outputs at one position.
    pub fn outputs_at(&self, number: usize, position: f32) -> impl Iterator<Item = f32> {
        let (slot, fraction) = split(position, self.slots[number].len());
        let start = (self.slots[number].start + slot) * self.width;
        let pairs = flat(&self.knots)[start..].iter().zip(&flat(&self.ramps)[start..]);
        pairs.take(self.width).map(move |(knot, ramp)| knot + fraction * ramp)
    }

    /// Adds a strip of the inputs' deltas to `sums`: for each slot Σδ, then Σδ · fraction.
    pub fn backward(
        &self,
        strip: usize,
        positions: &[f32],
        deltas: &[Lanes],
        rows: usize,
        sums: &mut [Lanes],
    ) {
        with_width!(self, WIDTH => for (number, panel, lane) in self.numbers_in(strip) {
            let sums = flat_mut(sums).as_chunks_mut::<WIDTH>().0.as_chunks_mut::<2>().0;
            let sums = &mut sums[self.slots[number].clone()];
            for (delta, &position) in deltas[panel * rows..][..rows].iter().zip(positions[number..].iter().step_by(self.slots.len())) {
                let (slot, fraction) = split(position, sums.len());
                let (delta, [whole, partial]) = (delta.0.as_chunks::<WIDTH>().0[lane / WIDTH], sums[slot]);
                sums[slot] = [
                    std::array::from_fn(|at| whole[at] + delta[at]),
                    std::array::from_fn(|at| partial[at] + fraction * delta[at]),
                ];
            }
        });
    }

    pub fn learn(
        &mut self,
        level: Level,
        moments: &mut [Moments],
        traces: &[Trace],
        update: &Update,
    ) {
        self.gradient.fill(Lanes::ZERO);
        with_width!(self, WIDTH => for trace in traces {
            let sums = flat(&trace.embedding_sums).as_chunks::<WIDTH>().0.as_chunks::<2>().0;
            let gradient = flat_mut(&mut self.gradient).as_chunks_mut::<WIDTH>().0;
            for slots in &self.slots {
                let (sums, gradient) = (&sums[slots.clone()], &mut gradient[slots.clone()]);
                let total = column_sums(sums.iter().map(|[whole, _]| whole));
                let (mut above, per_slot) = (sums[sums.len() - 1][0], 1.0 / sums.len() as f32);
                for (from_top, (gradient, [whole, partial])) in gradient.iter_mut().zip(sums).rev().enumerate().skip(1) {
                    let centre = from_top as f32 * per_slot;
                    *gradient = std::array::from_fn(|at| gradient[at] + above[at] + partial[at] - centre * total[at]);
                    above = std::array::from_fn(|at| above[at] + whole[at]);
                }
            }
        });
        update.apply(level, &mut self.ramps, moments, &self.gradient);
        self.accumulate();
    }

    /// Brings the knots up to date with the ramps.
    pub fn accumulate(&mut self) {
        with_width!(self, WIDTH => for slots in &self.slots {
            let ramps = &flat(&self.ramps).as_chunks::<WIDTH>().0[slots.clone()];
            let knots = &mut flat_mut(&mut self.knots).as_chunks_mut::<WIDTH>().0[slots.clone()];
            let mut sum = [0.0; WIDTH];
            for (knot, ramp) in knots.iter_mut().zip(ramps) {
                *knot = sum;
                sum = std::array::from_fn(|at| sum[at] + ramp[at]);
            }
            let mean = column_sums(knots.iter()).map(|sum| sum / knots.len() as f32);
            for knot in knots {
                *knot = std::array::from_fn(|at| knot[at] - mean[at]);
            }
        });
    }
}

/// A position's slot, and how far along that slot it lies.
#[inline(always)]
fn split(position: f32, slots: usize) -> (usize, f32) {
    let slot = (position as u8).min((slots - 1) as u8);
    (usize::from(slot), position - f32::from(slot))
}

#[inline(always)]
fn column_sums<'a, const WIDTH: usize>(
    rows: impl Iterator<Item = &'a [f32; WIDTH]>,
) -> [f32; WIDTH] {
    rows.fold([0.0; WIDTH], |sum, row| std::array::from_fn(|at| sum[at] + row[at]))
}
