//! The layout of a matrix in memory: panels of 16 columns, so that one row of a panel is one SIMD vector
//! and one cache line. Two neighbouring panels make a strip, which is what one product yields.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, SimdBase, f32x16};

/// The columns of a panel.
pub const LANES: usize = 16;
/// The columns of a strip.
pub const STRIP: usize = 2 * LANES;
/// A product's rows come in multiples of this.
pub const TILE_ROWS: usize = 8;

pub type Vector<S> = f32x16<S>;

/// Sixteen numbers on one cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);
    pub const ONE: Self = Self([1.0; LANES]);

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Vector<S> {
        if cfg!(debug_assertions) {
            // There, the checks inside `load_array_ref` send each load through the stack.
            let mut vector = Vector::splat(simd, 0.0);
            *vector = self.0;
            return vector;
        }
        Vector::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, vector: Vector<S>) {
        if cfg!(debug_assertions) { self.0 = *vector } else { vector.store_array(&mut self.0) }
    }
}

pub fn zeros(len: usize) -> Vec<Lanes> {
    vec![Lanes::ZERO; len]
}

pub fn flat(lanes: &[Lanes]) -> &[f32] {
    bytemuck::cast_slice(lanes)
}

pub fn flat_mut(lanes: &mut [Lanes]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lanes)
}

/// The panels in strip number `strip` of a matrix with `columns` columns: two, or one at its edge.
pub fn panels_in_strip(columns: usize, strip: usize) -> usize {
    (columns.div_ceil(LANES) - 2 * strip).min(2)
}
