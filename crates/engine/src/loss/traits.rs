//! What a loss must provide. Its SIMD methods take `[output]` for 16 rows, with a row in each lane. A target
//! is a class's index, or a standardised number.

use fearless_simd::Simd;

use crate::kernel::{Lanes, Vector};
use crate::onnx::graph::Value;

pub trait LossFn {
    /// The gradient by an output is this times (prediction − target).
    const GRADIENT_FACTOR: f32 = 1.0;

    /// Each row's loss and its predicted class or value, from `outputs` times `scale`.
    fn value_and_prediction<S: Simd>(
        outputs: &[Lanes],
        scale: f32,
        target: Vector<S>,
    ) -> [Vector<S>; 2];

    /// Replaces `outputs` with predictions, such as probabilities.
    fn inverse_link<S: Simd>(simd: S, outputs: &mut [Lanes]);

    fn inverse_link_of_row(outputs: &[f32], predictions: &mut [f32]);

    /// The inverse link of `outputs` times `scale`, with a column for each class.
    fn to_onnx(outputs: Value, scale: f32) -> Value;

    /// What an output's prediction should be, times `weight`.
    #[inline(always)]
    fn weighted_target<S: Simd>(_output: usize, target: Vector<S>, weight: Vector<S>) -> Vector<S> {
        target * weight
    }

    /// The negative gradient by one output, over `GRADIENT_FACTOR`, and likewise the Hessian's diagonal.
    fn residual_and_hessian(output: usize, prediction: f32, target: f32) -> (f32, f32);

    /// How much of a Newton step is safe to take.
    fn damp(step: f32) -> f32;

    /// The best outputs for a model with no features, given the logarithms of the classes' shares.
    fn baseline(log_prior: Vec<f32>) -> Vec<f32>;
}
