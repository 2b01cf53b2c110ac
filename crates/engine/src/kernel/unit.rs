//! The multiply-add under the matrix product.
//!
//! Packed operands are made of 32-bit words. A word is one f32, or two bf16 that are neighbours
//! along the summed dimension. The tile and the packing are written once over [`Unit`].

use fearless_simd::{Simd, SimdBase, SimdFloat};

use super::lanes::{LANES, Lanes, Vector};

pub(super) trait Unit: Copy {
    /// Sixteen running sums.
    type Sums: Copy;
    /// Whether one register holds sixteen numbers, which leaves room for the large tile.
    const WIDE: bool;

    fn load(self, lanes: &Lanes) -> Self::Sums;
    fn store(self, sums: Self::Sums, lanes: &mut Lanes);
    /// Adds the product of the word `left` with each word of `right`.
    fn multiply_add(self, sums: Self::Sums, left: f32, right: &Lanes) -> Self::Sums;
}

/// A [`Unit`] whose words are pairs of bf16.
#[cfg(any(test, target_arch = "x86_64"))]
pub(super) trait Bf16Packing: Copy {
    /// Pairs each column of a 32-column row with its neighbour.
    fn pair_across(self, first_half: &Lanes, second_half: &Lanes) -> Lanes;
    /// Pairs each number with the one below it.
    fn pair_down(self, upper: &Lanes, lower: &Lanes) -> Lanes;
}

#[derive(Clone, Copy)]
pub(super) struct F32<S>(pub S);

impl<S: Simd> Unit for F32<S> {
    type Sums = Vector<S>;
    const WIDE: bool = S::f32s::LEN == LANES;

    #[inline(always)]
    fn load(self, lanes: &Lanes) -> Self::Sums {
        lanes.load(self.0)
    }

    #[inline(always)]
    fn store(self, sums: Self::Sums, lanes: &mut Lanes) {
        lanes.store(sums);
    }

    #[inline(always)]
    fn multiply_add(self, sums: Self::Sums, left: f32, right: &Lanes) -> Self::Sums {
        right.load(self.0).mul_add(Vector::splat(self.0, left), sums)
    }
}
