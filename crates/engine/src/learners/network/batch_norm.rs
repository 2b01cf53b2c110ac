//! Batch normalisation (Ioffe and Szegedy, 2015) of a strip: y = γ · (x − mean)/√(variance + ε) + β.
//!
//! Training uses the batch's own statistics, so the whole batch is one block. Inference uses their
//! exponential moving averages. Both follow PyTorch's `BatchNorm1d` at its defaults.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use ndarray::Array1;

use super::strip::UnitParam::*;

use super::strip::{Strip, UnitParams};
use crate::kernel::{Lanes, Vector, flat, flat_mut};
use crate::onnx::graph::{Attribute, Value};

pub const EPSILON: f32 = 1e-5;
const MOMENTUM: f32 = 0.1;

pub fn forward_inference(isa: Level, strip: &Strip, values: &mut [Lanes]) {
    let padded = values.len() / strip.panels;
    dispatch!(isa, simd => for (panel, values) in values.chunks_exact_mut(padded).enumerate() {
        let [bias, gamma, mean, variance] = [Bias, Gamma, Mean, Variance].map(|vector| &strip.vector(vector)[panel]);
        let scale = gamma.load(simd) / (variance.load(simd) + EPSILON).sqrt();
        for value in values {
            value.store((value.load(simd) - mean.load(simd)).mul_add(scale, bias.load(simd)));
        }
    });
}

/// Normalises by the first `rows` rows, and records their statistics in `of_batch`.
pub fn forward_training(
    isa: Level,
    strip: &Strip,
    values: &mut [Lanes],
    rows: usize,
    normalized: &mut [Lanes],
    of_batch: &mut UnitParams,
) {
    let padded = values.len() / strip.panels;
    let panels = values.chunks_exact_mut(padded).zip(normalized.chunks_exact_mut(padded));
    dispatch!(isa, simd => for (panel, (values, normalized)) in panels.enumerate() {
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
        of_batch[Mean as usize][panel].store(mean);
        of_batch[Variance as usize][panel].store(variance);
        let (gamma, bias) = (strip.vector(Gamma)[panel].load(simd), strip.vector(Bias)[panel].load(simd));
        let scale = (variance + EPSILON).sqrt().recip();
        for (value, normalized) in values.iter_mut().zip(normalized) {
            let x_hat = (value.load(simd) - mean) * scale;
            normalized.store(x_hat);
            value.store(x_hat.mul_add(gamma, bias));
        }
    });
}

/// From the gradients of y to those of x. `of_batch` holds the bias's gradient, and gets γ's.
pub fn backward(
    isa: Level,
    strip: &Strip,
    grads: &mut [Lanes],
    rows: usize,
    normalized: &[Lanes],
    of_batch: &mut UnitParams,
) {
    let padded = grads.len() / strip.panels;
    let panels = grads.chunks_exact_mut(padded).zip(normalized.chunks_exact(padded));
    dispatch!(isa, simd => for (panel, (grads, normalized)) in panels.enumerate() {
        let mut gamma_grad = Vector::splat(simd, 0.0);
        for (grad, x_hat) in grads[..rows].iter().zip(normalized) {
            gamma_grad = grad.load(simd).mul_add(x_hat.load(simd), gamma_grad);
        }
        of_batch[Gamma as usize][panel].store(gamma_grad);
        let scale = strip.vector(Gamma)[panel].load(simd) / (of_batch[Variance as usize][panel].load(simd) + EPSILON).sqrt();
        let (mean, along) = (of_batch[Bias as usize][panel].load(simd) / rows as f32, gamma_grad / rows as f32);
        for (grad, x_hat) in grads[..rows].iter_mut().zip(normalized) {
            grad.store((grad.load(simd) - x_hat.load(simd).mul_add(along, mean)) * scale);
        }
    });
}

/// Moves the running statistics towards those that were `of_batch` over `count` values.
pub fn track_statistics(strip: &mut Strip, count: usize, of_batch: &UnitParams) {
    // One value has no variance to learn from.
    if count < 2 {
        return;
    }
    let unbiased = count as f32 / (count - 1) as f32;
    for (vector, factor) in [(Mean, 1.0), (Variance, unbiased)] {
        let (of_batch, at) = (&of_batch[vector as usize], strip.vector_at(vector));
        for (running, of_batch) in
            flat_mut(&mut strip.parameter.values[at]).iter_mut().zip(flat(of_batch))
        {
            *running += (of_batch * factor - *running) * MOMENTUM;
        }
    }
}

/// Adds a layer's bias or, if it has the other three vectors too, normalises.
pub fn to_onnx<'g>(sums: Value<'g>, vectors: &[Array1<f32>]) -> Value<'g> {
    let graph = sums.graph;
    match vectors.iter().map(|vector| graph.constant(vector.view())).collect::<Vec<_>>()[..] {
        [bias, gamma, mean, variance] => graph.node(
            "BatchNormalization",
            &[sums, gamma, bias, mean, variance],
            [("epsilon", Attribute::Float(EPSILON))],
        ),
        ref bias => sums + bias[0],
    }
}
