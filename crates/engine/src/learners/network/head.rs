//! From the output layer's sums to the gradient of the loss, with class weights, label smoothing and mixup.
//!
//! A layer has a unit in each lane and a loss has a row in each, so 16 rows are transposed at a time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::batch::{Block, TrainBatch};
use crate::kernel::{LANES, Lanes, Vector, transpose};
use crate::loss::kind::{Loss, with_loss};
use crate::loss::traits::LossFn;

/// Sixteen rows' targets and their weights. Padding rows weigh nothing.
#[derive(Default)]
struct Targets {
    values: Lanes,
    weights: Lanes,
}

/// Fills `by_output` with the 16 rows from `first_row` of `outputs`, which is `[panel][row]`.
pub fn transpose_outputs(
    isa: Level,
    outputs: &[Lanes],
    rows: usize,
    first_row: usize,
    by_output: &mut [Lanes],
) {
    for (panel, square) in by_output.as_chunks_mut().0.iter_mut().enumerate() {
        let from = outputs[panel * rows + first_row..].first_chunk();
        transpose(isa, square, from.expect("the buffer has room for whole groups of 16 rows"));
    }
}

/// Replaces the `outputs` of a `block` with the gradient of its `batch`'s mean loss.
pub fn backward(
    isa: Level,
    loss: Loss,
    batch: &TrainBatch,
    block: Block,
    outputs: &mut [Lanes],
    by_output: &mut [Lanes],
) {
    let (rows, row_weight) = (block.padded_rows(), 1.0 / batch.rows.len() as f32);
    let set = |targets: &mut Targets, lane: usize, row: u32, share: f32| {
        let target = batch.targets[row as usize];
        let class_weight =
            if batch.class_weights.is_empty() { 1.0 } else { batch.class_weights[target as usize] };
        targets.values.0[lane] = target;
        targets.weights.0[lane] = row_weight * share * class_weight;
    };
    let smoothing = batch.regularization.label_smoothing as f32;
    for first_row in (0..rows).step_by(LANES) {
        let [mut own, mut mixed] = <[Targets; 2]>::default();
        for (lane, &row) in block.rows[first_row..].iter().take(LANES).enumerate() {
            set(&mut own, lane, row, 1.0);
        }
        for (lane, mixup) in block.mixup.iter().skip(first_row).take(LANES).enumerate() {
            own.weights.0[lane] *= 1.0 - mixup.share;
            set(&mut mixed, lane, mixup.row, mixup.share);
        }
        transpose_outputs(isa, outputs, rows, first_row, by_output);
        let (used, padding) = by_output.split_at_mut(loss.outputs());
        padding.fill(Lanes::ZERO);
        dispatch!(isa, simd => with_loss!(loss, L => gradient::<L, _>(simd, used, [&own, &mixed], smoothing)));
        for (panel, square) in by_output.as_chunks().0.iter().enumerate() {
            let (mut grads, count) = ([Lanes::ZERO; LANES], (rows - first_row).min(LANES));
            transpose(isa, &mut grads, square);
            outputs[panel * rows + first_row..][..count].copy_from_slice(&grads[..count]);
        }
    }
}

/// The gradient is linear in the target, which makes blends of targets easy.
#[inline(always)]
fn gradient<L: LossFn, S: Simd>(
    simd: S,
    outputs: &mut [Lanes],
    [own, mixed]: [&Targets; 2],
    smoothing: f32,
) {
    L::inverse_link(simd, outputs);
    let (own_target, own_weight) = (own.values.load(simd), own.weights.load(simd));
    let (mixed_target, mixed_weight) = (mixed.values.load(simd), mixed.weights.load(simd));
    let (weight, zero) = (own_weight + mixed_weight, Vector::splat(simd, 0.0));
    let uniform = smoothing / outputs.len().max(2) as f32;
    for (index, output) in outputs.iter_mut().enumerate() {
        let target = L::weighted_target(index, own_target, own_weight)
            + L::weighted_target(index, mixed_target, mixed_weight);
        let grad = ((output.load(simd) - uniform) * weight - target * (1.0 - smoothing))
            * L::GRADIENT_FACTOR;
        // A padding lane may hold anything, even a NaN.
        output.store(weight.simd_gt(zero).select(grad, zero));
    }
}
