//! A piecewise-linear embedding of each number (Gorishniy et al., 2022).
//!
//! The encoder turns a number into a position p from 0 to K along its K bins. The outputs are
//! Σₖ rampₖ · (clamp(p − k, 0, 1) − (K − k)/(K + 1)): each ramp is a weight like any other, and the
//! constant centres its input. With the sums at the knots kept ready, a row costs one multiply-add
//! whatever K is.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use ndarray::{Array2, Axis};

use super::batch::{Block, Noise};
use super::optimizer::{Parameter, Role, Update};
use crate::features::bins::Positions;
use crate::features::layout::RowLayout;
use crate::kernel::math::Draws;
use crate::kernel::{LANES, Lanes, STRIP, flat, flat_mut, zeros};
use crate::onnx::graph::Value;

pub struct Embedding {
    width: usize,
    first_input: usize,
    /// Each number's slots. It has one more than it has bins, whose ramp stays zero.
    pub slots: Vec<Range<usize>>,
    /// `[slot][output]`.
    pub ramps: Parameter,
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
    pub fn zeroed(bins: &[usize], width: usize, first_input: usize, role: Role) -> Option<Self> {
        let mut end = 0;
        let slots = bins.iter().map(|bins| {
            end += bins + 1;
            end - bins - 1..end
        });
        let slots: Vec<_> = slots.collect();
        let len = (end * width).div_ceil(LANES);
        (end > 0).then(|| Self {
            width,
            first_input,
            slots,
            ramps: Parameter::zeroed(len, len, role),
            knots: zeros(len),
            gradient: zeros(len),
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
            let ramps = &flat(&self.ramps.values).as_chunks::<WIDTH>().0[self.slots[number].clone()];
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
        let pairs = flat(&self.knots)[start..].iter().zip(&flat(&self.ramps.values)[start..]);
        pairs.take(self.width).map(move |(knot, ramp)| knot + fraction * ramp)
    }

    /// Adds the gradients δ of a strip of the inputs to `sums`: for each slot Σδ, then Σδ · fraction.
    pub fn backward(
        &self,
        strip: usize,
        positions: &[f32],
        grads: &[Lanes],
        rows: usize,
        sums: &mut [Lanes],
    ) {
        with_width!(self, WIDTH => for (number, panel, lane) in self.numbers_in(strip) {
            let sums = flat_mut(sums).as_chunks_mut::<WIDTH>().0.as_chunks_mut::<2>().0;
            let sums = &mut sums[self.slots[number].clone()];
            for (grad, &position) in grads[panel * rows..][..rows].iter().zip(positions[number..].iter().step_by(self.slots.len())) {
                let (slot, fraction) = split(position, sums.len());
                let (grad, [whole, partial]) = (grad.0.as_chunks::<WIDTH>().0[lane / WIDTH], sums[slot]);
                sums[slot] = [
                    std::array::from_fn(|at| whole[at] + grad[at]),
                    std::array::from_fn(|at| partial[at] + fraction * grad[at]),
                ];
            }
        });
    }

    /// `blocks` are the sums that [`Self::backward`] left.
    pub fn update<'a>(
        &mut self,
        isa: Level,
        blocks: impl Iterator<Item = &'a [Lanes]>,
        update: &Update,
    ) {
        self.gradient.fill(Lanes::ZERO);
        with_width!(self, WIDTH => for sums in blocks {
            let sums = flat(sums).as_chunks::<WIDTH>().0.as_chunks::<2>().0;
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
        self.ramps.update(isa, update, 0, &self.gradient);
        self.accumulate();
    }

    /// Brings the knots up to date with the ramps.
    pub fn accumulate(&mut self) {
        with_width!(self, WIDTH => for slots in &self.slots {
            let ramps = &flat(&self.ramps.values).as_chunks::<WIDTH>().0[slots.clone()];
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

/// Fills `positions` as `[row][number]`.
pub fn gather(
    isa: Level,
    layout: &RowLayout,
    block: Block,
    noise: Option<&Noise>,
    positions: &mut [f32],
) {
    let (first, bins) = (layout.dense, &layout.bins);
    if bins.is_empty() {
        return;
    }
    let padded = &mut positions[..block.padded_rows() * bins.len()];
    let (positions, padding) = padded.split_at_mut(block.rows.len() * bins.len());
    // In int16 these rows share a scale with real ones.
    padding.fill(0.0);
    for (positions, &row) in positions.chunks_exact_mut(bins.len()).zip(block.rows) {
        positions.copy_from_slice(&block.encoded.row(row)[first..][..bins.len()]);
    }
    for (positions, mixup) in positions.chunks_exact_mut(bins.len()).zip(block.mixup) {
        mixup.blend(positions, &block.encoded.row(mixup.row)[first..]);
    }
    let Some(noise) = noise.filter(|noise| noise.input > 0.0) else { return };
    // Positions are near uniform, so this is the same share of their own standard deviation.
    let std_per_bin = noise.input / 12f32.sqrt();
    dispatch!(isa, simd => {
        let (mut draws, mut bins) = (Draws::new(simd, noise.input_key().with(first)), bins.iter().cycle());
        for positions in positions.chunks_mut(LANES) {
            for ((position, draw), &bins) in positions.iter_mut().zip(draws.normal().to_array()).zip(&mut bins) {
                *position = (*position + draw * std_per_bin * bins as f32).clamp(0.0, bins as f32);
            }
        }
    });
}

/// `[n, number × output]`. Each number's curve rises by a ramp in each bin, and its knots average 0.
pub fn to_onnx<'g>(positions: Positions<'g>, ramps: &[Array2<f32>]) -> Value<'g> {
    let starts: Vec<_> = (ramps.iter())
        .map(|ramps| {
            let mut ends = ramps.clone();
            ends.accumulate_axis_inplace(Axis(0), |&below, end| *end += below);
            let mean = ends.sum_axis(Axis(0)) / (ramps.nrows() + 1) as f32;
            ends - ramps - mean
        })
        .collect();
    let of_bin = |tables: &[Array2<f32>]| {
        let views: Vec<_> = tables.iter().map(|table| table.view()).collect();
        let table = ndarray::concatenate(Axis(0), &views).expect("embeddings have one width");
        positions.bins.look_up(positions.bins.graph.constant(table.view()))
    };
    (of_bin(&starts) + of_bin(ramps) * positions.fractions).flatten()
}
