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
    let simd = signs.simd;
    each_square(
        shape,
        #[inline(always)]
        |place, square| {
            let mut peak = Vector::splat(simd, f32::NEG_INFINITY);
            square.each_pixel(
                #[inline(always)]
                |pixel| peak = peak.max(sums[pixel].load(simd) * signs),
            );
            peaks[place].store(peak * signs);
        },
    );
}

/// Adds `scale` times each peak's delta to the first pixel of its square that has the peak's sum.
#[inline(always)]
pub fn backward<S: Simd>(
    shape: &ConvShape,
    scale: Vector<S>,
    [sums, peaks, peak_deltas]: [&[Lanes]; 3],
    deltas: &mut [Lanes],
) {
    let (simd, zero) = (scale.simd, Vector::splat(scale.simd, 0.0));
    each_square(
        shape,
        #[inline(always)]
        |place, square| {
            let (peak, mut unspent) =
                (peaks[place].load(simd), peak_deltas[place].load(simd) * scale);
            square.each_pixel(
                #[inline(always)]
                |pixel| {
                    let is_peak = sums[pixel].load(simd).simd_eq(peak);
                    let delta = deltas[pixel].load(simd) + is_peak.select(unspent, zero);
                    deltas[pixel].store(delta);
                    unspent = is_peak.select(zero, unspent);
                },
            );
        },
    );
}

struct Square {
    first_pixel: usize,
    height: usize,
    width: usize,
    image_width: usize,
}

impl Square {
    #[inline(always)]
    fn each_pixel(&self, mut visit: impl FnMut(usize)) {
        for row in 0..self.height {
            for column in 0..self.width {
                visit(self.first_pixel + row * self.image_width + column);
            }
        }
    }
}

#[inline(always)]
fn each_square(shape: &ConvShape, mut visit: impl FnMut(usize, Square)) {
    let (side, image, pooled) = (shape.pool, shape.window, shape.pooled());
    for row in 0..pooled.height {
        for column in 0..pooled.width {
            let (top, left, place) = (row * side, column * side, row * pooled.width + column);
            let (height, width) = (side.min(image.height - top), side.min(image.width - left));
            let square = Square {
                first_pixel: top * image.width + left,
                height,
                width,
                image_width: image.width,
            };
            // Constants unroll the usual case.
            if (height, width) == (2, 2) {
                visit(place, Square { height: 2, width: 2, ..square });
            } else {
                visit(place, square);
            }
        }
    }
}
