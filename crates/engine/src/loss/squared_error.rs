//! Mean squared error, (z − y)², for regression. Its link is the identity.

use fearless_simd::Simd;

use super::traits::LossFn;
use crate::kernel::{Lanes, Vector};
use crate::onnx::graph::Value;

pub struct SquaredError;

impl LossFn for SquaredError {
    const GRADIENT_FACTOR: f32 = 2.0;

    #[inline(always)]
    fn value_and_prediction<S: Simd>(
        outputs: &[Lanes],
        scale: f32,
        target: Vector<S>,
    ) -> [Vector<S>; 2] {
        let value = outputs[0].load(target.simd) * scale;
        [(value - target) * (value - target), value]
    }

    fn inverse_link<S: Simd>(_: S, _: &mut [Lanes]) {}

    fn inverse_link_of_row(outputs: &[f32], predictions: &mut [f32]) {
        predictions[0] = outputs[0];
    }

    /// Its scale is always 1.
    fn to_onnx(outputs: Value, _: f32) -> Value {
        outputs
    }

    fn residual_and_hessian(_: usize, prediction: f32, target: f32) -> (f32, f32) {
        (target - prediction, 1.0)
    }

    fn damp(step: f32) -> f32 {
        step
    }

    fn baseline(_: Vec<f32>) -> Vec<f32> {
        vec![0.0]
    }
}
