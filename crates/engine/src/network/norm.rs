//! Batch normalisation of a strip: y = gain · (x − mean)/√(variance + ε) + bias.
//!
//! Training uses the batch's own statistics, so the whole batch is one block. Predicting uses their
//! running averages. Both follow PyTorch's `BatchNorm1d` at its defaults.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::scratch::UnitVectors;
use super::strip::{Strip, UnitVector::*};
use crate::kernel::{Lanes, Vector, flat, flat_mut};

pub const EPSILON: f32 = 1e-5;
const MOMENTUM: f32 = 0.1;

pub fn forward_predicting(level: Level, strip: &Strip, values: &mut [Lanes]) {
    let padded = values.len() / strip.panels;
    dispatch!(level, simd => for (panel, values) in values.chunks_exact_mut(padded).enumerate() {
        let [bias, gain, mean, variance] = [Bias, Gain, Mean, Variance].map(|vector| &strip.vector(vector)[panel]);
        let scale = gain.load(simd) / (variance.load(simd) + EPSILON).sqrt();
        for value in values {
            value.store((value.load(simd) - mean.load(simd)).mul_add(scale, bias.load(simd)));
        }
    });
}

/// Normalises by the first `rows` rows, and records their statistics in `found`.
pub fn forward_learning(
    level: Level,
    strip: &Strip,
    values: &mut [Lanes],
    rows: usize,
    normalized: &mut [Lanes],
    found: &mut UnitVectors,
) {
    let padded = values.len() / strip.panels;
    let panels = values.chunks_exact_mut(padded).zip(normalized.chunks_exact_mut(padded));
    dispatch!(level, simd => for (panel, (values, normalized)) in panels.enumerate() {
        let (mut mean, mut variance) = (Vector::splat(simd, 0.0), Vector::splat(simd, 0.0));
        for value in &values[..rows] {
            mean += value.load(simd);
        }
        mean /= rows as f32;
        for value in &values[..rows] {
            let offset = value.load(simd) - mean;
            variance = offset.mul_add(offset, variance);
        }
        variance /= rows as f32;
        found[Mean as usize][panel].store(mean);
        found[Variance as usize][panel].store(variance);
        let (gain, bias) = (strip.vector(Gain)[panel].load(simd), strip.vector(Bias)[panel].load(simd));
        let scale = (variance + EPSILON).sqrt().recip();
        for (value, normalized) in values.iter_mut().zip(normalized) {
            let standard = (value.load(simd) - mean) * scale;
            normalized.store(standard);
            value.store(standard.mul_add(gain, bias));
        }
    });
}

/// Turns the deltas of y into those of x. `found` holds the bias's gradient, and gets the gain's.
pub fn backward(
    level: Level,
    strip: &Strip,
    deltas: &mut [Lanes],
    rows: usize,
    normalized: &[Lanes],
    found: &mut UnitVectors,
) {
    let padded = deltas.len() / strip.panels;
    let panels = deltas.chunks_exact_mut(padded).zip(normalized.chunks_exact(padded));
    dispatch!(level, simd => for (panel, (deltas, normalized)) in panels.enumerate() {
        let mut gain_gradient = Vector::splat(simd, 0.0);
        for (delta, standard) in deltas[..rows].iter().zip(normalized) {
            gain_gradient = delta.load(simd).mul_add(standard.load(simd), gain_gradient);
        }
        found[Gain as usize][panel].store(gain_gradient);
        let scale = strip.vector(Gain)[panel].load(simd) / (found[Variance as usize][panel].load(simd) + EPSILON).sqrt();
        let (mean, along) = (found[Bias as usize][panel].load(simd) / rows as f32, gain_gradient / rows as f32);
        for (delta, standard) in deltas[..rows].iter_mut().zip(normalized) {
            delta.store((delta.load(simd) - standard.load(simd).mul_add(along, mean)) * scale);
        }
    });
}

/// Moves the running statistics towards those that were `found` over `count` values.
pub fn track_statistics(strip: &mut Strip, count: usize, found: &UnitVectors) {
    // One value has no variance to learn from.
    if count < 2 {
        return;
    }
    let unbiased = count as f32 / (count - 1) as f32;
    for (vector, factor) in [(Mean, 1.0), (Variance, unbiased)] {
        let (found, at) = (&found[vector as usize], strip.vector_at(vector));
        for (running, found) in flat_mut(&mut strip.values[at]).iter_mut().zip(flat(found)) {
            *running += (found * factor - *running) * MOMENTUM;
        }
    }
}
