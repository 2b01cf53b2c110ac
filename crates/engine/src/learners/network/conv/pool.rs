//! Max-pooling of one panel.
//!
//! It runs before batch normalisation. That is equivalent, because batch normalisation is monotonic in each
//! channel (so this is min-pooling where γ < 0), and lets it run while the sums are still in the cache.

use fearless_simd::prelude::*;

use super::shape::ConvShape;
use crate::kernel::{Lanes, Vector};

/// `signs` is 1 in the lanes that want the largest sum, and −1 in those that want the smallest.
#[inline(always)]
pub fn forward<S: Simd>(
    shape: &ConvShape,
    signs: Vector<S>,
    sums: &[Lanes],
    pooled_sums: &mut [Lanes],
) {
    let (side, width) = (shape.pool, shape.window.width);
    let signed = |sum: &Lanes| sum.load(signs.simd) * signs;
    let bands = sums[..shape.window.pixels()].chunks(side * width);
    for (band, pooled_sums) in bands.zip(pooled_sums.chunks_mut(width.div_ceil(side))) {
        if is_in_fours(side, width, band) {
            let [upper, lower] = [0, width].map(|start| band[start..].as_chunks().0);
            for ((maximum, [a, b]), [c, d]) in pooled_sums.iter_mut().zip(upper).zip(lower) {
                maximum.store(signed(a).max(signed(b)).max(signed(c).max(signed(d))) * signs);
            }
            continue;
        }
        for (column, maximum) in pooled_sums.iter_mut().enumerate() {
            let mut highest = Vector::splat(signs.simd, f32::NEG_INFINITY);
            for pixel in square(side, width, band, column) {
                highest = highest.max(signed(&band[pixel]));
            }
            maximum.store(highest * signs);
        }
    }
}

/// A pixel's gradient is `own` of its sum. The first pixel of a square to have the maximum's sum also gets
/// `scale` times the maximum's gradient.
#[inline(always)]
pub fn backward<S: Simd>(
    shape: &ConvShape,
    scale: Vector<S>,
    own: impl Fn(Vector<S>) -> Vector<S>,
    [sums, pooled_sums, pooled_grads]: [&[Lanes]; 3],
    grads: &mut [Lanes],
) {
    let (side, width, pooled_width) = (shape.pool, shape.window.width, shape.pooled().width);
    let bands =
        sums[..shape.window.pixels()].chunks(side * width).zip(grads.chunks_mut(side * width));
    let pooled = pooled_sums.chunks(pooled_width).zip(pooled_grads.chunks(pooled_width));
    for ((band, grads), (pooled_sums, pooled_grads)) in bands.zip(pooled) {
        let pooled_sums = pooled_sums.iter().zip(pooled_grads);
        if is_in_fours(side, width, band) {
            let (upper, lower) = grads.split_at_mut(width);
            let upper = band.as_chunks().0.iter().zip(upper.as_chunks_mut::<2>().0);
            let lower = band[width..].as_chunks().0.iter().zip(lower.as_chunks_mut::<2>().0);
            for ((maximum, ([a, b], upper)), ([c, d], lower)) in pooled_sums.zip(upper).zip(lower) {
                let mut maximum = Maximum::new(maximum, scale);
                upper[0].store(maximum.grad_of(a, &own));
                upper[1].store(maximum.grad_of(b, &own));
                lower[0].store(maximum.grad_of(c, &own));
                lower[1].store(maximum.grad_of(d, &own));
            }
            continue;
        }
        for (column, maximum) in pooled_sums.enumerate() {
            let mut maximum = Maximum::new(maximum, scale);
            for pixel in square(side, width, band, column) {
                grads[pixel].store(maximum.grad_of(&band[pixel], &own));
            }
        }
    }
}

struct Maximum<S: Simd> {
    sum: Vector<S>,
    unspent: Vector<S>,
}

impl<S: Simd> Maximum<S> {
    #[inline(always)]
    fn new((sum, grad): (&Lanes, &Lanes), scale: Vector<S>) -> Self {
        Self { sum: sum.load(scale.simd), unspent: grad.load(scale.simd) * scale }
    }

    #[inline(always)]
    fn grad_of(&mut self, sum: &Lanes, own: &impl Fn(Vector<S>) -> Vector<S>) -> Vector<S> {
        let (sum, zero) = (sum.load(self.sum.simd), Vector::splat(self.sum.simd, 0.0));
        let share = sum.simd_eq(self.sum).select(self.unspent, zero);
        self.unspent -= share;
        own(sum) + share
    }
}

/// The usual case, which takes a third of the time without indices.
#[inline(always)]
fn is_in_fours(side: usize, width: usize, band: &[Lanes]) -> bool {
    side == 2 && width.is_multiple_of(2) && band.len() == 2 * width
}

/// The pixels of square number `column` in a band of lines.
#[inline(always)]
fn square(
    side: usize,
    width: usize,
    band: &[Lanes],
    column: usize,
) -> impl Iterator<Item = usize> + use<> {
    let (left, right) = (column * side, width.min((column + 1) * side));
    (0..band.len()).step_by(width).flat_map(move |line| line + left..line + right)
}
