//! Softmax cross-entropy on one logit for each class: ln Σₖ exp(zₖ) − z_y.

use fearless_simd::prelude::*;

use super::logistic::Logistic;
use super::traits::LossFn;
use crate::kernel::math::{exp, ln};
use crate::kernel::{Lanes, Vector};
use crate::onnx::graph::Value;

pub struct Softmax;

impl LossFn for Softmax {
    #[inline(always)]
    fn value_and_prediction<S: Simd>(
        outputs: &[Lanes],
        scale: f32,
        target: Vector<S>,
    ) -> [Vector<S>; 2] {
        let (simd, zero) = (target.simd, Vector::splat(target.simd, 0.0));
        let mut highest = outputs[0].load(simd) * scale;
        let [mut predicted, mut of_target, mut total] = [zero; 3];
        for (class, output) in outputs.iter().enumerate() {
            let (logit, class) = (output.load(simd) * scale, Vector::splat(simd, class as f32));
            predicted = logit.simd_gt(highest).select(class, predicted);
            of_target = target.simd_eq(class).select(logit, of_target);
            highest = highest.max(logit);
        }
        for output in outputs {
            total += exp(output.load(simd) * scale - highest);
        }
        [(highest - of_target) + ln(total), predicted]
    }

    #[inline(always)]
    fn inverse_link<S: Simd>(simd: S, outputs: &mut [Lanes]) {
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

    fn inverse_link_of_row(outputs: &[f32], predictions: &mut [f32]) {
        let highest = outputs.iter().copied().fold(f32::MIN, f32::max);
        predictions.iter_mut().zip(outputs).for_each(|(p, logit)| *p = (logit - highest).exp());
        let total: f32 = predictions.iter().sum();
        predictions.iter_mut().for_each(|p| *p /= total);
    }

    fn to_onnx(logits: Value, scale: f32) -> Value {
        (logits * logits.graph.scalar(scale)).op("Softmax", [])
    }

    #[inline(always)]
    fn weighted_target<S: Simd>(class: usize, target: Vector<S>, weight: Vector<S>) -> Vector<S> {
        target.simd_eq(class as f32).select(weight, Vector::splat(target.simd, 0.0))
    }

    fn residual_and_hessian(class: usize, prediction: f32, target: f32) -> (f32, f32) {
        Logistic::residual_and_hessian(0, prediction, f32::from(class == target as usize))
    }

    /// All classes move at once, and two that trade places would each go the whole way.
    fn damp(step: f32) -> f32 {
        Logistic::damp(step / 2.0)
    }

    fn baseline(log_prior: Vec<f32>) -> Vec<f32> {
        log_prior
    }
}
