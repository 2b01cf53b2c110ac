//! Max pooling of one panel, ahead of its batch normalisation.
//!
//! Normalising keeps the order of a channel's sums, or reverses it under a negative gain. So the
//! peaks can be picked while the sums are still in the cache, before the batch's statistics are known.

use fearless_simd::prelude::*;

use super::ConvShape;
use crate::kernel::{Lanes, Vector};

/// `signs` is 1 in the lanes that want the largest sum, and −1 in those that want the smallest.
#[inline(always)]
pub fn forward<S: Simd>(shape: &ConvShape, signs: Vector<S>, sums: &[Lanes], peaks: &mut [Lanes]) {
    let (side, width) = (shape.pool, shape.window.width);
    let signed = |sum: &Lanes| sum.load(signs.simd) * signs;
    let bands = sums[..shape.window.pixels()].chunks(side * width);
    for (band, peaks) in bands.zip(peaks.chunks_mut(width.div_ceil(side))) {
        if is_in_fours(side, width, band) {
            let [upper, lower] = [0, width].map(|start| band[start..].as_chunks().0);
            for ((peak, [a, b]), [c, d]) in peaks.iter_mut().zip(upper).zip(lower) {
                peak.store(signed(a).max(signed(b)).max(signed(c).max(signed(d))) * signs);
            }
            continue;
        }
        for (column, peak) in peaks.iter_mut().enumerate() {
            let mut highest = Vector::splat(signs.simd, f32::NEG_INFINITY);
            for pixel in square(side, width, band, column) {
                highest = highest.max(signed(&band[pixel]));
            }
            peak.store(highest * signs);
        }
    }
}

/// A pixel's delta is `own` of its sum. The first pixel of a square to have the peak's sum also gets
/// `scale` times the peak's delta.
#[inline(always)]
pub fn backward<S: Simd>(
    shape: &ConvShape,
    scale: Vector<S>,
    own: impl Fn(Vector<S>) -> Vector<S>,
    [sums, peaks, peak_deltas]: [&[Lanes]; 3],
    deltas: &mut [Lanes],
) {
    let (side, width, pooled_width) = (shape.pool, shape.window.width, shape.pooled().width);
    let bands =
        sums[..shape.window.pixels()].chunks(side * width).zip(deltas.chunks_mut(side * width));
    let pooled = peaks.chunks(pooled_width).zip(peak_deltas.chunks(pooled_width));
    for ((band, deltas), (peaks, peak_deltas)) in bands.zip(pooled) {
        let peaks = peaks.iter().zip(peak_deltas);
        if is_in_fours(side, width, band) {
            let (upper, lower) = deltas.split_at_mut(width);
            let upper = band.as_chunks().0.iter().zip(upper.as_chunks_mut::<2>().0);
            let lower = band[width..].as_chunks().0.iter().zip(lower.as_chunks_mut::<2>().0);
            for ((peak, ([a, b], upper)), ([c, d], lower)) in peaks.zip(upper).zip(lower) {
                let mut peak = Peak::new(peak, scale);
                upper[0].store(peak.delta_of(a, &own));
                upper[1].store(peak.delta_of(b, &own));
                lower[0].store(peak.delta_of(c, &own));
                lower[1].store(peak.delta_of(d, &own));
            }
            continue;
        }
        for (column, peak) in peaks.enumerate() {
            let mut peak = Peak::new(peak, scale);
            for pixel in square(side, width, band, column) {
                deltas[pixel].store(peak.delta_of(&band[pixel], &own));
            }
        }
    }
}

struct Peak<S: Simd> {
    sum: Vector<S>,
    unspent: Vector<S>,
}

impl<S: Simd> Peak<S> {
    #[inline(always)]
    fn new((sum, delta): (&Lanes, &Lanes), scale: Vector<S>) -> Self {
        Self { sum: sum.load(scale.simd), unspent: delta.load(scale.simd) * scale }
    }

    #[inline(always)]
    fn delta_of(&mut self, sum: &Lanes, own: &impl Fn(Vector<S>) -> Vector<S>) -> Vector<S> {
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
