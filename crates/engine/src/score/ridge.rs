//! A small correction on top of a model's outputs: a generalised linear model under an L2 penalty.
//!
//! For rows with outputs z and inputs x it finds the θ `[input × output]` that minimises
//! Σ w·loss(z + xθ) + Σⱼ λⱼ/2·|θⱼ|², by coordinate descent with Newton steps. The loss is the
//! cross-entropy, or half the squared error.

use ndarray::{Array2, ArrayView2};

use crate::loss::kind::{Loss, with_loss};
use crate::loss::traits::LossFn;

const SWEEPS: usize = 8;

pub struct Rows<'a> {
    pub loss_fn: Loss,
    /// `[row × output]`.
    pub outputs: ArrayView2<'a, f32>,
    /// `[row × input]`.
    pub inputs: ArrayView2<'a, f32>,
    pub targets: &'a [f32],
    /// One for each class, or none.
    pub class_weights: &'a [f32],
}

/// `penalties` has each input's λ. An infinite one leaves its coefficients at 0.
pub fn fit(rows: &Rows, penalties: &[f32]) -> Array2<f32> {
    with_loss!(rows.loss_fn, L => fit_under::<L>(rows, penalties))
}

fn fit_under<L: LossFn>(rows: &Rows, penalties: &[f32]) -> Array2<f32> {
    let n_outputs = rows.loss_fn.outputs();
    let mut coefficients = Array2::<f32>::zeros((penalties.len(), n_outputs));
    let mut outputs: Vec<f32> = rows.outputs.iter().copied().collect();
    let (mut sums, mut predicted) = (vec![(0.0, 0.0); n_outputs], vec![0.0; n_outputs]);
    let free = || penalties.iter().enumerate().filter(|(_, penalty)| penalty.is_finite());
    for (input, &penalty) in (0..SWEEPS).flat_map(|_| free()) {
        let values = rows.inputs.column(input);
        sums.fill((0.0f64, 0.0f64));
        let each_row = outputs.chunks_exact(n_outputs).zip(values).zip(rows.targets);
        for ((outputs, &value), &target) in each_row.filter(|((_, value), _)| **value != 0.0) {
            let weight = rows.class_weights.get(target as usize).copied().unwrap_or(1.0);
            L::inverse_link_of_row(outputs, &mut predicted);
            for (output, (sum, &predicted)) in sums.iter_mut().zip(&predicted).enumerate() {
                let (residual, hessian) = L::residual_and_hessian(output, predicted, target);
                sum.0 += f64::from(weight * residual * value);
                sum.1 += f64::from(weight * hessian * value * value);
            }
        }
        for (output, &(descent, hessian)) in sums.iter().enumerate() {
            let coefficient = &mut coefficients[[input, output]];
            let step = (descent as f32 - penalty * *coefficient) / (hessian as f32 + penalty);
            let step = L::damp(step);
            *coefficient += step;
            let column = outputs.iter_mut().skip(output).step_by(n_outputs);
            column.zip(values).for_each(|(output, value)| *output += step * value);
        }
    }
    coefficients
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intercepts(loss_fn: Loss, targets: &[f32], penalty: f32) -> Array2<f32> {
        let outputs = Array2::zeros((targets.len(), loss_fn.outputs()));
        let inputs = Array2::ones((targets.len(), 1));
        let (outputs, inputs) = (outputs.view(), inputs.view());
        fit(&Rows { loss_fn, outputs, inputs, targets, class_weights: &[] }, &[penalty])
    }

    #[test]
    fn an_intercept_is_the_shrunken_mean_or_the_log_odds() {
        let mean = intercepts(Loss::Regression, &[1.0, 2.0, 6.0], 1.5)[[0, 0]];
        assert!((mean - 9.0 / 4.5).abs() < 1e-6);
        let log_odds = intercepts(Loss::Binary, &[1.0, 1.0, 1.0, 0.0], 1e-6)[[0, 0]];
        assert!((log_odds - 3f32.ln()).abs() < 1e-4);
        let logits = intercepts(Loss::Multiclass(3), &[0.0, 1.0, 1.0, 2.0, 2.0, 2.0], 1e-6);
        assert_eq!(intercepts(Loss::Multiclass(3), &[], 1.0).sum(), 0.0);
        assert!((logits[[0, 2]] - logits[[0, 0]] - 3f32.ln()).abs() < 1e-3);
    }
}
