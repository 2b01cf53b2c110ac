//! The AVX-512 BF16 back end: `vdpbf16ps` multiplies 32 pairs and sums them in f32.
//!
//! SAFETY, for each block here: a [`Bf16`] exists only once the CPU has shown the features that
//! these intrinsics need, and every transmutation is between 64-byte types with no invalid values.
#![allow(unsafe_code)]

use std::arch::x86_64::{
    __m512, __m512bh, __m512i, _mm512_cvtne2ps_pbh, _mm512_dpbf16_ps, _mm512_permutexvar_epi16,
    _mm512_set1_ps,
};
use std::mem::transmute;

use super::lanes::Lanes;
use super::unit::{Pairing, Unit, features};

/// Proof that this CPU has bf16 products.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bf16(());

features!(Bf16: "avx512bf16", "avx512bw", "avx512vl");

impl Unit for Bf16 {
    type Sums = __m512;
    const WIDE: bool = true;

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
            let left = transmute::<__m512, __m512bh>(_mm512_set1_ps(left));
            _mm512_dpbf16_ps(sums, transmute::<Lanes, __m512bh>(*right), left)
        }
    }
}

impl Pairing for Bf16 {
    #[inline(always)]
    fn pair_across(self, first_half: &Lanes, second_half: &Lanes, _: f32) -> Lanes {
        unsafe {
            let rounded = _mm512_cvtne2ps_pbh(self.load(second_half), self.load(first_half));
            transmute::<__m512bh, Lanes>(rounded)
        }
    }

    #[inline(always)]
    fn pair_down(self, upper: &Lanes, lower: &Lanes, _: &Lanes) -> Lanes {
        const INTERLEAVED: [u16; 32] = [
            0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27,
            12, 28, 13, 29, 14, 30, 15, 31,
        ];
        unsafe {
            let order = transmute::<[u16; 32], __m512i>(INTERLEAVED);
            let rounded = transmute::<Lanes, __m512i>(self.pair_across(upper, lower, 1.0));
            transmute::<__m512i, Lanes>(_mm512_permutexvar_epi16(order, rounded))
        }
    }
}
