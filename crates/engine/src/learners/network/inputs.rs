//! The dense inputs of a block of rows, with mixup and Gaussian noise.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::batch::{Block, Noise};
use crate::features::layout::RowLayout;
use crate::kernel::math::Draws;
use crate::kernel::{LANES, Lanes, STRIP, Vector};

/// Fills `values`, strip number `strip` of the inputs. Padding rows and columns are zero.
pub fn gather(
    isa: Level,
    layout: &RowLayout,
    block: Block,
    noise: Option<&Noise>,
    strip: usize,
    values: &mut [Lanes],
) {
    let rows = block.padded_rows();
    dispatch!(isa, simd => for (panel, values) in values.chunks_exact_mut(rows).enumerate() {
        let column = strip * STRIP + panel * LANES;
        if column >= layout.dense {
            values.fill(Lanes::ZERO);
            continue;
        }
        let lanes = Vector::from_fn(simd, |lane| lane as f32);
        // 1 in the lanes before `end`. A factor, since a masked load is slow on some CPUs.
        let before = |end: usize| (-lanes + (end - column) as f32).max(0.0).min(1.0);
        let is_dense = before(layout.dense);
        let (values, padding) = values.split_at_mut(block.rows.len());
        padding.fill(Lanes::ZERO);
        for (value, &row) in values.iter_mut().zip(block.rows) {
            value.store(block.encoded.load(simd, row, column) * is_dense);
        }
        for (value, mixup) in values.iter_mut().zip(block.mixup) {
            let (own, other) = (value.load(simd), block.encoded.load(simd, mixup.row, column) * is_dense);
            value.store((other - own).mul_add(mixup.share, own));
        }
        if let Some(noise) = noise.filter(|noise| noise.input > 0.0 && column < layout.continuous) {
            let std_dev = before(layout.continuous) * noise.input;
            let mut draws = Draws::new(simd, noise.input_key().with(column));
            for value in values {
                value.store(draws.normal().mul_add(std_dev, value.load(simd)));
            }
        }
    });
}
