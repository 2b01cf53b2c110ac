//! Binary cross-entropy on one logit z, that of the second class: ln(1 + eᶻ) − yz.

use fearless_simd::prelude::*;

use super::traits::LossFn;
use crate::kernel::math::{exp, ln, sigmoid};
use crate::kernel::{Lanes, Vector};
use crate::onnx::graph::Value;

/// Where a class is all but ruled out its Hessian is near 0, and a full Newton step would overshoot.
const MAX_LOGIT_STEP: f32 = 2.0;

pub struct Logistic;

impl LossFn for Logistic {
    #[inline(always)]
    fn value_and_prediction<S: Simd>(
        outputs: &[Lanes],
        scale: f32,
        target: Vector<S>,
    ) -> [Vector<S>; 2] {
        let (logit, zero) = (outputs[0].load(target.simd) * scale, Vector::splat(target.simd, 0.0));
        let loss = (logit.max(zero) - target * logit) + ln(exp(-logit.abs()) + 1.0);
        [loss, logit.simd_gt(zero).select(zero + 1.0, zero)]
    }

    #[inline(always)]
    fn inverse_link<S: Simd>(simd: S, outputs: &mut [Lanes]) {
        outputs[0].store(sigmoid(outputs[0].load(simd), 1.0));
    }

    fn inverse_link_of_row(outputs: &[f32], predictions: &mut [f32]) {
        predictions[0] = 1.0 / (1.0 + (-outputs[0]).exp());
    }

    /// The first class's logit is 0.
    fn to_onnx(logit: Value, scale: f32) -> Value {
        (logit * logit.graph.vector([0.0, scale])).op("Softmax", [])
    }

    fn residual_and_hessian(_: usize, prediction: f32, target: f32) -> (f32, f32) {
        (target - prediction, prediction * (1.0 - prediction))
    }

    fn damp(step: f32) -> f32 {
        step.clamp(-MAX_LOGIT_STEP, MAX_LOGIT_STEP)
    }

    fn baseline(log_prior: Vec<f32>) -> Vec<f32> {
        vec![log_prior[1] - log_prior[0]]
    }
}
