//! The multiply-add under the matrix product.
//!
//! Packed operands are made of 32-bit words. A word is one f32, or two bf16 or int16 that are
//! neighbours along the summed dimension. The tile and the packing are written once over [`Unit`].

use fearless_simd::{Simd, SimdBase, SimdFloat};

use super::lanes::{LANES, Lanes, Vector};

/// The most words that a scaled unit sums in one run.
pub(super) const MAX_RUN_WORDS: usize = 64;

pub(super) trait Unit: Copy {
    /// Sixteen running sums.
    type Sums: Copy;
    /// Whether one register holds sixteen numbers, which leaves room for the large tile.
    const WIDE: bool;
    /// Whether its words are integers. It then sums each run of words from zero, for [`Self::add_run`].
    const IS_SCALED: bool = false;

    fn load(self, lanes: &Lanes) -> Self::Sums;
    fn store(self, sums: Self::Sums, lanes: &mut Lanes);
    /// Adds the product of the word `left` with each word of `right`.
    fn multiply_add(self, sums: Self::Sums, left: f32, right: &Lanes) -> Self::Sums;

    /// `sums + run · scale · of_lanes`.
    fn add_run(
        self,
        _sums: Self::Sums,
        _run: Self::Sums,
        _scale: f32,
        _of_lanes: &Lanes,
    ) -> Self::Sums {
        unreachable!("only a scaled unit sums in runs")
    }
}

/// Gives a unit, whose type is the proof that the CPU has these features, its `detect` and `vectorize`.
#[cfg(target_arch = "x86_64")]
macro_rules! features {
    ($unit:ty: $($feature:tt),*) => {
        impl $unit {
            pub fn detect() -> Option<Self> {
                ($(is_x86_feature_detected!($feature))&&*).then_some(Self(()))
            }

            /// Runs `work`, which must inline, compiled for these instructions.
            #[inline(always)]
            pub fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
                $(#[target_feature(enable = $feature)])*
                fn enabled<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: `self` exists only if `detect` found the features.
                unsafe { enabled(work) }
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use features;

/// Makes words of two 16-bit numbers. Those of a scaled unit are first multiplied by their block's factor.
#[cfg(any(test, target_arch = "x86_64"))]
pub(super) trait Pairing: Copy {
    /// The factor for a block that is made of `parts`. Sets `scale` to its inverse.
    #[inline(always)]
    fn fit_scale<'a>(self, _parts: impl IntoIterator<Item = &'a [Lanes]>, _scale: &mut f32) -> f32 {
        1.0
    }

    /// Likewise, with a block for each lane.
    #[inline(always)]
    fn fit_lane_scales<'a>(
        self,
        _parts: impl IntoIterator<Item = &'a [Lanes]>,
        _scales: &mut Lanes,
    ) -> Lanes {
        Lanes::ONE
    }

    /// Pairs each column of a 32-column row with its neighbour.
    fn pair_across(self, first_half: &Lanes, second_half: &Lanes, factor: f32) -> Lanes;
    /// Pairs each number with the one below it.
    fn pair_down(self, upper: &Lanes, lower: &Lanes, factors: &Lanes) -> Lanes;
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
