//! The activations with their derivatives, and inverted dropout.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::kernel::math::{Draws, exp, normal_cdf_and_density, sigmoid};
use crate::kernel::{Lanes, Vector};
use crate::random::Key;
use crate::spec::Activation;

const SELU_SCALE: f32 = 1.050_701;
const SELU_ALPHA: f32 = 1.673_263_2;

/// Where training wants the derivatives, and the dropout that it applies.
pub struct Slopes<'a> {
    pub slopes: &'a mut [Lanes],
    pub dropout: f32,
    pub key: Key,
}

/// Replaces each of `values` with its activation.
pub fn forward(
    level: Level,
    activation: Activation,
    values: &mut [Lanes],
    training: Option<Slopes>,
) {
    dispatch!(level, simd => match activation {
        // A constant in each arm moves the choice out of the loop.
        Activation::Relu => apply(simd, Activation::Relu, values, training),
        Activation::Tanh => apply(simd, Activation::Tanh, values, training),
        Activation::Sigmoid => apply(simd, Activation::Sigmoid, values, training),
        Activation::Gelu => apply(simd, Activation::Gelu, values, training),
        Activation::Silu => apply(simd, Activation::Silu, values, training),
        Activation::Selu => apply(simd, Activation::Selu, values, training),
    });
}

/// Turns the deltas of a layer's outputs into those of its sums.
pub fn backward(level: Level, deltas: &mut [Lanes], slopes: &[Lanes]) {
    dispatch!(level, simd => for (delta, slope) in deltas.iter_mut().zip(slopes) {
        delta.store(delta.load(simd) * slope.load(simd));
    });
}

#[inline(always)]
fn apply<S: Simd>(simd: S, activation: Activation, values: &mut [Lanes], training: Option<Slopes>) {
    match training {
        None => {
            for lanes in values {
                lanes.store(value_and_slope(activation, lanes.load(simd)).0);
            }
        }
        Some(Slopes { slopes, dropout: 0.0, .. }) => {
            for (lanes, slopes) in values.iter_mut().zip(slopes) {
                let (value, slope) = value_and_slope(activation, lanes.load(simd));
                lanes.store(value);
                slopes.store(slope);
            }
        }
        Some(Slopes { slopes, dropout, key }) => {
            let mut draws = Draws::new(simd, key);
            let cut = (f64::from(dropout) * f64::from(u32::MAX)) as u32;
            let (kept, dropped) =
                (Vector::splat(simd, 1.0 / (1.0 - dropout)), Vector::splat(simd, 0.0));
            for (lanes, slopes) in values.iter_mut().zip(slopes) {
                let (value, slope) = value_and_slope(activation, lanes.load(simd));
                let factor = draws.bits().simd_ge(cut).select(kept, dropped);
                lanes.store(value * factor);
                slopes.store(slope * factor);
            }
        }
    }
}

#[inline(always)]
fn value_and_slope<S: Simd>(activation: Activation, x: Vector<S>) -> (Vector<S>, Vector<S>) {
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
