//! The activation functions with their derivatives, and inverted dropout (Srivastava et al., 2014).

use std::f32::consts::SQRT_2;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask32x16};

use crate::base::random::Key;
use crate::kernel::math::{Draws, exp, normal_cdf_and_density, sigmoid};
use crate::kernel::{Lanes, Vector};
use crate::onnx::graph::Value;
use crate::spec::Activation;

const SELU_SCALE: f32 = 1.050_701;
const SELU_ALPHA: f32 = 1.673_263_2;

/// Where training wants the derivatives, and the dropout that it applies.
pub struct Derivatives<'a> {
    pub derivatives: &'a mut [Lanes],
    pub dropout: f32,
    pub key: Key,
}

/// Replaces each of `values` with its activation.
pub fn forward(
    isa: Level,
    activation: Activation,
    values: &mut [Lanes],
    training: Option<Derivatives>,
) {
    dispatch!(isa, simd => match activation {
        // A constant in each arm moves the choice out of the loop.
        Activation::Relu => apply(simd, Activation::Relu, values, training),
        Activation::Tanh => apply(simd, Activation::Tanh, values, training),
        Activation::Sigmoid => apply(simd, Activation::Sigmoid, values, training),
        Activation::Gelu => apply(simd, Activation::Gelu, values, training),
        Activation::Silu => apply(simd, Activation::Silu, values, training),
        Activation::Selu => apply(simd, Activation::Selu, values, training),
    });
}

/// Backprop: from the gradients of a layer's outputs to those of its pre-activations.
pub fn backward(
    isa: Level,
    activation: Activation,
    dropout: f32,
    grads: &mut [Lanes],
    derivatives: &[Lanes],
) {
    dispatch!(isa, simd => if activation == Activation::Relu {
        let (kept, zero) = (1.0 / (1.0 - dropout), Vector::splat(simd, 0.0));
        for (grad, &bits) in grads.iter_mut().zip(bytemuck::cast_slice::<_, u16>(derivatives)) {
            grad.store(mask32x16::from_bitmask(simd, bits.into()).select(grad.load(simd) * kept, zero));
        }
    } else {
        for (grad, slope) in grads.iter_mut().zip(derivatives) {
            grad.store(grad.load(simd) * slope.load(simd));
        }
    });
}

#[inline(always)]
fn apply<S: Simd>(
    simd: S,
    activation: Activation,
    values: &mut [Lanes],
    training: Option<Derivatives>,
) {
    match training {
        None => {
            for lanes in values {
                lanes.store(value_and_derivative(activation, lanes.load(simd)).0);
            }
        }
        Some(training) if training.dropout > 0.0 => {
            apply_training::<S, true>(simd, activation, values, training)
        }
        Some(training) => apply_training::<S, false>(simd, activation, values, training),
    }
}

#[inline(always)]
fn apply_training<S: Simd, const DROPS: bool>(
    simd: S,
    activation: Activation,
    values: &mut [Lanes],
    training: Derivatives,
) {
    let Derivatives { derivatives, dropout, key } = training;
    let (mut draws, cut) =
        (Draws::new(simd, key), (f64::from(dropout) * f64::from(u32::MAX)) as u32);
    let (kept, zero) = (Vector::splat(simd, 1.0 / (1.0 - dropout)), Vector::splat(simd, 0.0));
    if activation == Activation::Relu {
        // Its derivative is one bit, and f32 ones would be the largest thing in the cache.
        for (lanes, bits) in values.iter_mut().zip(bytemuck::cast_slice_mut::<_, u16>(derivatives))
        {
            let (mut value, mut passes) = (lanes.load(simd), lanes.load(simd).simd_gt(zero));
            if DROPS {
                (value, passes) = (value * kept, passes & draws.bits().simd_ge(cut));
            }
            // Selecting from the loaded value compiles to a masked store, which is very slow on AMD's CPUs.
            lanes.store(if DROPS { passes.select(value, zero) } else { value.max(zero) });
            *bits = passes.to_bitmask() as u16;
        }
        return;
    }
    for (lanes, derivatives) in values.iter_mut().zip(derivatives) {
        let (mut value, mut slope) = value_and_derivative(activation, lanes.load(simd));
        if DROPS {
            let factor = draws.bits().simd_ge(cut).select(kept, zero);
            (value, slope) = (value * factor, slope * factor);
        }
        lanes.store(value);
        derivatives.store(slope);
    }
}

#[inline(always)]
fn value_and_derivative<S: Simd>(activation: Activation, x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let (zero, one) = (Vector::splat(x.simd, 0.0), Vector::splat(x.simd, 1.0));
    match activation {
        Activation::Relu => (x.max(zero), x.simd_gt(zero).select(one, zero)),
        Activation::Tanh => {
            let y = sigmoid(x, 2.0).mul_sub(2.0, one);
            (y, (-y).mul_add(y, one))
        }
        Activation::Sigmoid => {
            let y = sigmoid(x, 1.0);
            (y, (-y).mul_add(y, y))
        }
        Activation::Gelu => {
            let (cdf, density) = normal_cdf_and_density(x);
            (x * cdf, x.mul_add(density, cdf))
        }
        Activation::Silu => {
            let gate = sigmoid(x, 1.0);
            let y = x * gate;
            (y, y.mul_add(one - gate, gate))
        }
        Activation::Selu => {
            let (is_positive, curve) = (x.simd_gt(zero), exp(x) * (SELU_SCALE * SELU_ALPHA));
            let y = is_positive.select(x * SELU_SCALE, curve - SELU_SCALE * SELU_ALPHA);
            (y, is_positive.select(one * SELU_SCALE, curve))
        }
    }
}

pub fn to_onnx(x: Value, activation: Activation) -> Value {
    let number = |number: f32| x.graph.scalar(number);
    match activation {
        Activation::Relu => x.op("Relu", []),
        Activation::Tanh => x.op("Tanh", []),
        Activation::Sigmoid => x.op("Sigmoid", []),
        // `Gelu` came only with opset 20. Runtimes recognise this form and fuse it.
        Activation::Gelu => x * ((x / number(SQRT_2)).op("Erf", []) + number(1.0)) * number(0.5),
        Activation::Silu => x * x.op("Sigmoid", []),
        Activation::Selu => x.op("Selu", []),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{flat, zeros};

    #[test]
    fn dropout_drops_its_share_keeps_the_mean_and_passes_gradients_through_the_same_units() {
        for (activation, value, slope) in
            [(Activation::Relu, 2.0, 1.0), (Activation::Selu, 2.0 * SELU_SCALE, SELU_SCALE)]
        {
            let (mut values, mut grads, mut derivatives) =
                (vec![Lanes([2.0; 16]); 4096], vec![Lanes([1.0; 16]); 4096], zeros(4096));
            forward(
                Level::new(),
                activation,
                &mut values,
                Some(Derivatives { derivatives: &mut derivatives, dropout: 0.25, key: Key(3) }),
            );
            backward(Level::new(), activation, 0.25, &mut grads, &derivatives);
            let dropped = flat(&values).iter().filter(|&&value| value == 0.0).count() as f32
                / flat(&values).len() as f32;
            assert!((dropped - 0.25).abs() < 0.006, "{dropped}");
            for (&found, &grad) in flat(&values).iter().zip(flat(&grads)) {
                let factor = if found == 0.0 { 0.0 } else { 1.0 / 0.75 };
                assert!(
                    (found - value * factor).abs() < 1e-6 && (grad - slope * factor).abs() < 1e-6
                );
            }
        }
    }
}
