//! The three losses and their gradients, worked out for 16 rows at a time with a row in each lane.
//!
//! Two classes have one logit z and the loss ln(1 + eᶻ) − yz. More have a softmax. A number has the
//! squared error. A target is a class's number or a standardised value.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};

use super::{Batch, Scratch};
use crate::kernel::math::{exp, ln, sigmoid};
use crate::kernel::{LANES, Lanes, Vector, transpose};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Head {
    Regression,
    Binary,
    Multiclass(usize),
}

impl Head {
    pub fn outputs(self) -> usize {
        if let Self::Multiclass(classes) = self { classes } else { 1 }
    }

    /// For one output of one row, given its probability or value: the target less that, which is the
    /// loss's negative gradient, and the Hessian's diagonal.
    pub fn residual_and_hessian(self, output: usize, predicted: f32, target: f32) -> (f32, f32) {
        let hessian = predicted * (1.0 - predicted);
        match self {
            Self::Regression => (target - predicted, 1.0),
            Self::Binary => (target - predicted, hessian),
            Self::Multiclass(_) => (f32::from(output == target as usize) - predicted, hessian),
        }
    }

    /// Each row's loss and its prediction, from `outputs` scaled by `scale`.
    #[inline(always)]
    pub(super) fn loss_and_prediction<S: Simd>(
        self,
        outputs: &[Lanes],
        scale: f32,
        target: Vector<S>,
    ) -> (Vector<S>, Vector<S>) {
        let simd = target.simd;
        let (first, zero) = (outputs[0].load(simd) * scale, Vector::splat(simd, 0.0));
        match self {
            Self::Regression => ((first - target) * (first - target), first),
            Self::Binary => {
                let loss = (first.max(zero) - target * first) + ln(exp(-first.abs()) + 1.0);
                (loss, first.simd_gt(zero).select(zero + 1.0, zero))
            }
            Self::Multiclass(_) => {
                let (mut highest, mut predicted, mut of_target, mut total) =
                    (first, zero, zero, zero);
                for (class, output) in outputs.iter().enumerate() {
                    let (output, class) =
                        (output.load(simd) * scale, Vector::splat(simd, class as f32));
                    predicted = output.simd_gt(highest).select(class, predicted);
                    of_target = target.simd_eq(class).select(output, of_target);
                    highest = highest.max(output);
                }
                for output in outputs {
                    total += exp(output.load(simd) * scale - highest);
                }
                ((highest - of_target) + ln(total), predicted)
            }
        }
    }

    /// Replaces `outputs` with probabilities: one for each class, or that of the second of two.
    #[inline(always)]
    pub(super) fn to_probabilities<S: Simd>(self, simd: S, outputs: &mut [Lanes]) {
        match self {
            Self::Regression => {}
            Self::Binary => outputs[0].store(sigmoid(outputs[0].load(simd), 1.0)),
            Self::Multiclass(_) => {
                let (mut highest, mut total) = (outputs[0].load(simd), Vector::splat(simd, 0.0));
                for output in &*outputs {
                    highest = highest.max(output.load(simd));
                }
                for output in &mut *outputs {
                    output.store(exp(output.load(simd) - highest));
                    total += output.load(simd);
                }
                let share = total.recip();
                for output in outputs {
                    output.store(output.load(simd) * share);
                }
            }
        }
    }
}

/// What training minimises, the penalty aside.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    /// One for each record.
    pub targets: &'a [f32],
    /// One for each class, or none.
    pub class_weights: &'a [f32],
    pub label_smoothing: f32,
    /// One over the rows of the whole batch.
    pub row_weight: f32,
}

/// Sixteen rows' targets and their weights. Padding rows weigh nothing.
#[derive(Default)]
struct Goal {
    targets: Lanes,
    weights: Lanes,
}

impl Objective<'_> {
    pub(super) fn replace_outputs_with_deltas(
        &self,
        level: Level,
        head: Head,
        batch: Batch,
        scratch: &mut Scratch,
    ) {
        let rows = batch.padded_rows();
        for first_row in (0..rows).step_by(LANES) {
            let [mut own, mut mixed] = <[Goal; 2]>::default();
            for (lane, &row) in batch.rows[first_row..].iter().take(LANES).enumerate() {
                self.set(&mut own, lane, row, 1.0);
            }
            for (lane, mixup) in batch.mixup.iter().skip(first_row).take(LANES).enumerate() {
                own.weights.0[lane] *= 1.0 - mixup.share;
                self.set(&mut mixed, lane, mixup.row, mixup.share);
            }
            scratch.transpose_outputs(level, rows, first_row);
            let (outputs, padding) = scratch.by_output.split_at_mut(head.outputs());
            padding.fill(Lanes::ZERO);
            dispatch!(level, simd => self.deltas(simd, head, outputs, &own, &mixed));
            for (panel, square) in scratch.by_output.as_chunks().0.iter().enumerate() {
                let mut deltas = [Lanes::ZERO; LANES];
                transpose(level, &mut deltas, square);
                let count = (rows - first_row).min(LANES);
                scratch.outputs[panel * rows + first_row..][..count]
                    .copy_from_slice(&deltas[..count]);
            }
        }
    }

    #[inline(always)]
    fn set(&self, goal: &mut Goal, lane: usize, row: u32, share: f32) {
        let target = self.targets[row as usize];
        let class_weight =
            if self.class_weights.is_empty() { 1.0 } else { self.class_weights[target as usize] };
        goal.targets.0[lane] = target;
        goal.weights.0[lane] = self.row_weight * share * class_weight;
    }

    /// Each loss's gradient is its prediction less its target, which makes blends of targets easy.
    #[inline(always)]
    fn deltas<S: Simd>(
        &self,
        simd: S,
        head: Head,
        outputs: &mut [Lanes],
        own: &Goal,
        mixed: &Goal,
    ) {
        head.to_probabilities(simd, outputs);
        let (own_target, own_weight) = (own.targets.load(simd), own.weights.load(simd));
        let (mixed_target, mixed_weight) = (mixed.targets.load(simd), mixed.weights.load(simd));
        let (weight, zero) = (own_weight + mixed_weight, Vector::splat(simd, 0.0));
        let spread = self.label_smoothing / head.outputs().max(2) as f32;
        let factor = if head == Head::Regression { 2.0 } else { 1.0 };
        for (class, output) in outputs.iter_mut().enumerate() {
            let wanted = if let Head::Multiclass(_) = head {
                own_target.simd_eq(class as f32).select(own_weight, zero)
                    + mixed_target.simd_eq(class as f32).select(mixed_weight, zero)
            } else {
                own_target * own_weight + mixed_target * mixed_weight
            };
            let delta = ((output.load(simd) - spread) * weight
                - wanted * (1.0 - self.label_smoothing))
                * factor;
            // A padding lane may hold anything, even a NaN.
            output.store(weight.simd_gt(zero).select(delta, zero));
        }
    }
}

impl Scratch {
    /// Fills `by_output` from the 16 rows of `outputs` that start at `first_row`.
    pub(super) fn transpose_outputs(&mut self, level: Level, rows: usize, first_row: usize) {
        for (panel, square) in self.by_output.as_chunks_mut().0.iter_mut().enumerate() {
            let from = self.outputs[panel * rows + first_row..].first_chunk();
            transpose(
                level,
                square,
                from.expect("the buffer has room for whole groups of 16 rows"),
            );
        }
    }
}
