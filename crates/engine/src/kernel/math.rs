//! Element-wise functions and random draws on vectors, good to a few parts in a million.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, PI, SQRT_2};

use fearless_simd::prelude::*;
use fearless_simd::{i32x16, u32x16};

use super::lanes::{LANES, Vector};
use crate::base::random::Key;

/// Horner's rule, highest power first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Vector<S>, coefficients: [f32; N]) -> Vector<S> {
    let mut sum = Vector::splat(x.simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// eˣ, saturating where f32 would overflow or go denormal.
#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    exp2((x * LOG2_E).max(-125.0).min(126.0), EXP2_FINE)
}

/// Minimax fits of 2ᶠ on [−½, ½]: good to 1e-7 and exact at 0, and good to 3e-6.
const EXP2_FINE: [f32; 6] =
    [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, LN_2, 1.0];
const EXP2_COARSE: [f32; 5] =
    [0.009_570_102, 0.055_917_863, 0.240_247_44, 0.693_121_8, 0.999_999_3];

/// 2ˣ for |x| ≤ 126.
#[inline(always)]
fn exp2<S: Simd, const N: usize>(x: Vector<S>, fit: [f32; N]) -> Vector<S> {
    // Adding 1.5 · 2²³ rounds to a whole number and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let shifted = x + ROUNDER;
    let fraction = x - (shifted - ROUNDER);
    let scaled =
        polynomial(fraction, fit).bitcast::<u32x16<S>>() + (shifted.bitcast::<u32x16<S>>() << 23);
    scaled.bitcast()
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub fn ln<S: Simd>(x: Vector<S>) -> Vector<S> {
    // x = 2ᵉ·m with m in [√½, √2), and ln m = 2 artanh((m − 1)/(m + 1)).
    let bits = x.bitcast::<i32x16<S>>();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa: Vector<S> = (bits - (exponent << 23)).bitcast();
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(ratio * ratio, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    exponent.to_float::<Vector<S>>().mul_add(LN_2, ratio * series)
}

/// 1/(1 + e^(−gain·x)).
#[inline(always)]
pub fn sigmoid<S: Simd>(x: Vector<S>, gain: f32) -> Vector<S> {
    (exp2((x * (-gain * LOG2_E)).max(-125.0).min(125.0), EXP2_FINE) + 1.0).recip()
}

/// The standard normal distribution function and density (Abramowitz and Stegun, 26.2.17).
#[inline(always)]
pub fn normal_cdf_and_density<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    const LOG2_OF_PEAK: f32 = -1.325_748;
    // Their t = 1/(1 + px), with p moved into the coefficients.
    const FIT: [f32; 5] = [1_994.599_2, -632.561_16, 143.327_36, -6.645_122_5, 1.378_772_7];
    let density = exp2((x * x).mul_add(-0.5 * LOG2_E, LOG2_OF_PEAK).max(-100.0), EXP2_COARSE);
    let t = (x.abs() + 4.317_008_5).recip();
    let tail = polynomial(t, FIT) * (t * density);
    (x.simd_lt(0.0).select(tail, -tail + 1.0), density)
}

/// Sixteen streams of random numbers that depend on a key alone.
pub struct Draws<S: Simd>(u32x16<S>);

impl<S: Simd> Draws<S> {
    #[inline(always)]
    pub fn new(simd: S, key: Key) -> Self {
        let lanes: [u32; LANES] = std::array::from_fn(|lane| lane as u32);
        let [high, low] = [(key.0 >> 32) as u32, key.0 as u32];
        Self(Self::mixed(u32x16::load_array(simd, lanes) + high) + low)
    }

    #[inline(always)]
    fn mixed(x: u32x16<S>) -> u32x16<S> {
        let x = (x ^ (x >> 16)) * 0x85eb_ca6b;
        (x ^ (x >> 13)) * 0xc2b2_ae35
    }

    /// Uniform over all of `u32`.
    #[inline(always)]
    pub fn bits(&mut self) -> u32x16<S> {
        self.0 += 0x9e37_79b9;
        Self::mixed(self.0)
    }

    /// Standard normal, by Winitzki's inverse of the error function (good to 0.2%).
    #[inline(always)]
    pub fn normal(&mut self) -> Vector<S> {
        const A: f32 = 0.147;
        // An odd numerator keeps the uniform draw strictly inside (−1, 1).
        let numerator = (self.bits().bitcast::<i32x16<S>>() >> 8) | 1;
        let uniform = numerator.to_float::<Vector<S>>() / (1 << 23) as f32;
        let log = ln((-uniform + 1.0) * (uniform + 1.0));
        let half = log.mul_add(0.5, 2.0 / (PI * A));
        (((half * half - log / A).sqrt() - half).max(0.0).sqrt() * SQRT_2).copysign(uniform)
    }
}
