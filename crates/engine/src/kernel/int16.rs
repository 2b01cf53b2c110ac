//! The int16 back ends: `vpmaddwd` on AVX2, and VNNI's `vpdpwssd` at 256 and 512 bits.
//!
//! Operands are in block floating point. Each small block is scaled so that its largest magnitude is `LIMIT`,
//! and rounded. A run of words is summed exactly in i32, and is then scaled back into the f32 sums. So all
//! three give the same bits.
//!
//! SAFETY, for each block here: a unit exists only once the CPU has shown the features that its
//! intrinsics need, and every transmutation is between 64-byte types with no invalid values.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::lanes::Lanes;
use super::unit::{MAX_RUN_WORDS, Pairing, Unit, features};

const LIMIT: f32 = 4095.0;
const _: () = assert!(2.0 * MAX_RUN_WORDS as f32 * LIMIT * LIMIT < i32::MAX as f32);
/// A block of zeros is scaled as if this were its largest magnitude.
const LEAST_MAGNITUDE: f32 = 1e-30;
/// Adding this leaves a number rounded, with its integer in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// Proof that this CPU has AVX2 and FMA, and with `VNNI` AVX-VNNI too.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ymm<const VNNI: bool>(());

/// Proof that it has AVX-512 VNNI.
#[derive(Clone, Copy, Debug)]
pub(super) struct Zmm(());

features!(Ymm<false>: "avx2", "fma");
features!(Ymm<true>: "avx2", "fma", "avxvnni");
features!(Zmm: "avx2", "fma", "avx512f", "avx512vnni");

// One unit packs for all three.
impl<const VNNI: bool> Ymm<VNNI> {
    pub fn packer(self) -> Ymm<false> {
        Ymm(())
    }
}

impl Zmm {
    pub fn packer(self) -> Ymm<false> {
        Ymm(())
    }
}

/// As intrinsics, an unrolled loop's additions are regrouped into trees, which spills the sums from their registers.
#[inline]
#[target_feature(enable = "avx2")]
fn madd_and_add(mut sums: __m256i, left: __m256i, right: __m256i) -> __m256i {
    unsafe {
        std::arch::asm!(
            "vpmaddwd {products}, {left}, {right}",
            "vpaddd {sums}, {sums}, {products}",
            sums = inout(ymm_reg) sums,
            left = in(ymm_reg) left,
            right = in(ymm_reg) right,
            products = out(ymm_reg) _,
            options(nomem, nostack, preserves_flags),
        );
    }
    sums
}

/// `$body` for each half of a row of 16.
macro_rules! halves {
    ($half:ident => $body:expr) => {
        unsafe {
            [
                {
                    let $half = 0;
                    $body
                },
                {
                    let $half = 1;
                    $body
                },
            ]
        }
    };
}

impl<const VNNI: bool> Unit for Ymm<VNNI> {
    type Sums = [__m256; 2];
    const WIDE: bool = false;
    const IS_SCALED: bool = true;

    #[inline(always)]
    fn load(self, lanes: &Lanes) -> Self::Sums {
        unsafe { transmute::<Lanes, Self::Sums>(*lanes) }
    }

    #[inline(always)]
    fn store(self, sums: Self::Sums, lanes: &mut Lanes) {
        *lanes = unsafe { transmute::<Self::Sums, Lanes>(sums) };
    }

    #[inline(always)]
    fn multiply_add(self, sums: Self::Sums, left: f32, right: &Lanes) -> Self::Sums {
        halves!(half => {
            let [sums, left, right] = [
                _mm256_castps_si256(sums[half]),
                _mm256_castps_si256(_mm256_set1_ps(left)),
                _mm256_castps_si256(self.load(right)[half]),
            ];
            _mm256_castsi256_ps(match VNNI {
                true => _mm256_dpwssd_avx_epi32(sums, left, right),
                false => madd_and_add(sums, left, right),
            })
        })
    }

    #[inline(always)]
    fn add_run(
        self,
        sums: Self::Sums,
        run: Self::Sums,
        scale: f32,
        of_lanes: &Lanes,
    ) -> Self::Sums {
        halves!(half => {
            let scales = _mm256_mul_ps(_mm256_set1_ps(scale), self.load(of_lanes)[half]);
            _mm256_fmadd_ps(_mm256_cvtepi32_ps(_mm256_castps_si256(run[half])), scales, sums[half])
        })
    }
}

impl Unit for Zmm {
    type Sums = __m512;
    const WIDE: bool = true;
    const IS_SCALED: bool = true;

    #[inline(always)]
    fn load(self, lanes: &Lanes) -> __m512 {
        unsafe { transmute::<Lanes, __m512>(*lanes) }
    }

    #[inline(always)]
    fn store(self, sums: __m512, lanes: &mut Lanes) {
        *lanes = unsafe { transmute::<__m512, Lanes>(sums) };
    }

    #[inline(always)]
    fn multiply_add(self, sums: __m512, left: f32, right: &Lanes) -> __m512 {
        unsafe {
            let left = _mm512_castps_si512(_mm512_set1_ps(left));
            let right = _mm512_castps_si512(self.load(right));
            _mm512_castsi512_ps(_mm512_dpwssd_epi32(_mm512_castps_si512(sums), left, right))
        }
    }

    #[inline(always)]
    fn add_run(self, sums: __m512, run: __m512, scale: f32, of_lanes: &Lanes) -> __m512 {
        unsafe {
            let scales = _mm512_mul_ps(_mm512_set1_ps(scale), self.load(of_lanes));
            _mm512_fmadd_ps(_mm512_cvtepi32_ps(_mm512_castps_si512(run)), scales, sums)
        }
    }
}

impl Ymm<false> {
    /// Each lane's largest magnitude. Comparing bits lets a NaN win, so that a run that diverges shows it.
    #[inline(always)]
    fn largest<'a>(self, parts: impl IntoIterator<Item = &'a [Lanes]>) -> [__m256i; 2] {
        let mut largest = halves!(_half => _mm256_castps_si256(_mm256_set1_ps(LEAST_MAGNITUDE)));
        for part in parts {
            for lanes in part {
                largest = halves!(half => {
                    let bits = _mm256_castps_si256(self.load(lanes)[half]);
                    _mm256_max_epi32(largest[half], _mm256_and_si256(bits, _mm256_set1_epi32(i32::MAX)))
                });
            }
        }
        largest
    }

    /// Sixteen numbers as eight words.
    #[inline(always)]
    fn narrowed(self, lanes: &Lanes, factor: f32) -> __m256i {
        let [low, high] = halves!(half => {
            _mm256_cvtps_epi32(_mm256_mul_ps(self.load(lanes)[half], _mm256_set1_ps(factor)))
        });
        unsafe { _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packs_epi32(low, high)) }
    }
}

impl Pairing for Ymm<false> {
    #[inline(always)]
    fn fit_scale<'a>(self, parts: impl IntoIterator<Item = &'a [Lanes]>, scale: &mut f32) -> f32 {
        let [low, high] = self.largest(parts);
        let largest = unsafe {
            let eight = _mm256_max_epi32(low, high);
            let four =
                _mm_max_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256::<1>(eight));
            let two = _mm_max_epi32(four, _mm_shuffle_epi32::<0b11_10>(four));
            _mm_cvtss_f32(_mm_castsi128_ps(_mm_max_epi32(two, _mm_shuffle_epi32::<1>(two))))
        };
        *scale = largest * LIMIT.recip();
        LIMIT / largest
    }

    #[inline(always)]
    fn fit_lane_scales<'a>(
        self,
        parts: impl IntoIterator<Item = &'a [Lanes]>,
        scales: &mut Lanes,
    ) -> Lanes {
        let largest = unsafe { transmute::<[__m256i; 2], [__m256; 2]>(self.largest(parts)) };
        self.store(
            halves!(half => _mm256_mul_ps(largest[half], _mm256_set1_ps(LIMIT.recip()))),
            scales,
        );
        let factors = halves!(half => _mm256_div_ps(_mm256_set1_ps(LIMIT), largest[half]));
        unsafe { transmute::<[__m256; 2], Lanes>(factors) }
    }

    #[inline(always)]
    fn pair_across(self, first_half: &Lanes, second_half: &Lanes, factor: f32) -> Lanes {
        let words = [self.narrowed(first_half, factor), self.narrowed(second_half, factor)];
        unsafe { transmute::<[__m256i; 2], Lanes>(words) }
    }

    #[inline(always)]
    fn pair_down(self, upper: &Lanes, lower: &Lanes, factors: &Lanes) -> Lanes {
        let words = halves!(half => {
            let (factors, rounder) = (self.load(factors)[half], _mm256_set1_ps(ROUNDER));
            let upper = _mm256_castps_si256(_mm256_fmadd_ps(self.load(upper)[half], factors, rounder));
            let lower = _mm256_castps_si256(_mm256_fmadd_ps(self.load(lower)[half], factors, rounder));
            _mm256_blend_epi16::<0b1010_1010>(upper, _mm256_slli_epi32::<16>(lower))
        });
        unsafe { transmute::<[__m256i; 2], Lanes>(words) }
    }
}
