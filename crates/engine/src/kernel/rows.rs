//! A row-major matrix of f32, which is how encoded rows are held.

use fearless_simd::prelude::*;

use super::lanes::{LANES, Lanes, STRIP, Vector, flat, flat_mut, zeros};

/// `[row][width]`.
pub struct RowMatrix {
    /// With a strip of padding after the last row, so that any row can be read in whole vectors.
    values: Vec<Lanes>,
    pub width: usize,
}

impl RowMatrix {
    pub fn zeroed(rows: usize, width: usize) -> Self {
        Self { values: zeros((rows * width + STRIP).div_ceil(LANES)), width }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..])
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> &[f32] {
        &flat(&self.values)[row as usize * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut flat_mut(&mut self.values)[row * self.width..][..self.width]
    }

    /// The width of rows that hold this many bytes.
    pub fn width_of(bytes: usize) -> usize {
        bytes.div_ceil(size_of::<f32>())
    }

    pub fn bytes_of(&self, row: u32) -> &[u8] {
        bytemuck::cast_slice(self.row(row))
    }

    pub fn bytes_of_mut(&mut self, row: usize) -> &mut [u8] {
        bytemuck::cast_slice_mut(self.row_mut(row))
    }

    /// The first `rows`, one after another.
    pub fn rows_mut(&mut self, rows: usize) -> &mut [f32] {
        &mut flat_mut(&mut self.values)[..rows * self.width]
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S, row: u32, column: usize) -> Vector<S> {
        Vector::from_slice(simd, &flat(&self.values)[row as usize * self.width + column..][..LANES])
    }
}
