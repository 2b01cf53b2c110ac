//! The choice between f32, bf16 and int16 products, at run time.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use fearless_simd::Level;

use super::lanes::{LANES, Lanes};
use super::unit::Unit;
#[cfg(target_arch = "x86_64")]
use super::{
    bf16::Bf16,
    int16::{Ymm, Zmm},
};

static IS_HELD_TO_AVX2: AtomicBool = AtomicBool::new(false);

/// From now on, this process computes as a CPU does that has AVX2 and nothing later.
pub fn limit_to_avx2() {
    IS_HELD_TO_AVX2.store(true, Ordering::Relaxed);
}

/// The instruction set of all but the 16-bit products.
pub fn isa() -> Level {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Level::new().as_avx2().filter(|_| IS_HELD_TO_AVX2.load(Ordering::Relaxed)) {
        return Level::Avx2(avx2);
    }
    Level::new()
}

/// Which instructions do the work.
#[derive(Clone, Copy, Debug)]
pub struct Backend {
    pub isa: Level,
    pub(super) products: Products,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Products {
    F32,
    #[cfg(target_arch = "x86_64")]
    Bf16(Bf16),
    #[cfg(target_arch = "x86_64")]
    Int16(Ymm<false>),
    #[cfg(target_arch = "x86_64")]
    Vnni256(Ymm<true>),
    #[cfg(target_arch = "x86_64")]
    Vnni512(Zmm),
    #[cfg(test)]
    PlainBf16,
}

#[cfg(target_arch = "x86_64")]
impl Backend {
    /// `None` on a CPU with no bf16 products.
    pub fn bf16() -> Option<Self> {
        let unit = Bf16::detect().filter(|_| !IS_HELD_TO_AVX2.load(Ordering::Relaxed))?;
        Some(Self { isa: isa(), products: Products::Bf16(unit) })
    }

    /// The fastest first.
    pub(super) fn all_int16() -> impl Iterator<Item = Self> {
        let vnni =
            [Zmm::detect().map(Products::Vnni512), Ymm::<true>::detect().map(Products::Vnni256)];
        let vnni = vnni.into_iter().filter(|_| !IS_HELD_TO_AVX2.load(Ordering::Relaxed));
        let all = vnni.chain([Ymm::<false>::detect().map(Products::Int16)]).flatten();
        all.map(|products| Self { isa: isa(), products })
    }

    /// It goes by the kind of CPU and not by a timing, so that a restarted job makes the same choice.
    pub fn fastest() -> Self {
        // The first four letters of "AuthenticAMD". Only AMD's `vdpbf16ps` is known to match VNNI.
        let is_amd = std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth";
        // Without VNNI, int16 at 256 bits does not beat f32 at 512.
        let beats_f32 = |int16: &Self| {
            !matches!(int16.products, Products::Int16(_)) || matches!(int16.isa, Level::Avx2(_))
        };
        let bf16 = Self::bf16().filter(|_| is_amd);
        bf16.or(Self::int16().filter(beats_f32)).unwrap_or_else(Self::f32)
    }
}

#[cfg(not(target_arch = "x86_64"))]
impl Backend {
    pub fn bf16() -> Option<Self> {
        None
    }

    pub(super) fn all_int16() -> impl Iterator<Item = Self> {
        std::iter::empty()
    }

    pub fn fastest() -> Self {
        Self::f32()
    }
}

impl Backend {
    pub fn f32() -> Self {
        Self { isa: isa(), products: Products::F32 }
    }

    /// `None` on a CPU with no AVX2.
    pub fn int16() -> Option<Self> {
        Self::all_int16().next()
    }

    /// The arithmetic of bf16 in plain code, for any CPU.
    #[cfg(test)]
    pub fn plain_bf16() -> Self {
        Self { isa: isa(), products: Products::PlainBf16 }
    }

    pub fn is_f32(self) -> bool {
        matches!(self.products, Products::F32)
    }

    /// The words that hold `count` numbers.
    pub(super) fn words(self, count: usize) -> usize {
        if self.is_f32() { count } else { count.div_ceil(2) }
    }
}

/// Evaluates a body with `$unit` bound, compiled for the back end's instructions. With one body `$unit` is a
/// `Unit`. With two, it is a `Pairing` in the second, which is for 16-bit words.
macro_rules! on_unit {
    ($backend:expr, $unit:ident => f32: $f32:expr, paired: $paired:expr) => {
        $crate::kernel::backend::on_unit!(@match $backend, $unit, $f32, $paired, packer)
    };
    ($backend:expr, $unit:ident => $body:expr) => {
        $crate::kernel::backend::on_unit!(@match $backend, $unit, $body, $body, clone)
    };
    (@match $backend:expr, $unit:ident, $f32:expr, $paired:expr, $of_int16:ident) => {{
        use $crate::kernel::backend::Products;
        match $backend.products {
            Products::F32 => fearless_simd::dispatch!($backend.isa, simd => {
                #[allow(unused_variables)]
                let $unit = $crate::kernel::unit::F32(simd);
                $f32
            }),
            #[cfg(target_arch = "x86_64")]
            Products::Bf16($unit) => $unit.vectorize(#[inline(always)] || $paired),
            #[cfg(target_arch = "x86_64")]
            Products::Int16(unit) => {
                let $unit = unit.$of_int16();
                $unit.vectorize(#[inline(always)] || $paired)
            }
            #[cfg(target_arch = "x86_64")]
            Products::Vnni256(unit) => {
                let $unit = unit.$of_int16();
                $unit.vectorize(#[inline(always)] || $paired)
            }
            #[cfg(target_arch = "x86_64")]
            Products::Vnni512(unit) => {
                let $unit = unit.$of_int16();
                $unit.vectorize(#[inline(always)] || $paired)
            }
            #[cfg(test)]
            Products::PlainBf16 => {
                let $unit = $crate::kernel::tests::PlainBf16;
                $paired
            }
        }
    }};
}
pub(super) use on_unit;

/// One core's multiply-adds on operands in the first-level cache, in GFLOP/s: the limit of any product.
///
/// It is of the fastest products, or else of those in f32.
pub fn peak_gflops(is_fastest: bool) -> f64 {
    const ROUNDS: usize = 1_000_000;

    #[inline(always)]
    fn spin<U: Unit, const SUMS: usize>(unit: U) -> usize {
        let (left, right) = ([1.0; SUMS], Lanes::ZERO);
        let mut stored = black_box([Lanes::ZERO; SUMS]);
        let mut sums = [unit.load(&right); SUMS];
        for (sum, lanes) in sums.iter_mut().zip(&stored) {
            *sum = unit.load(lanes);
        }
        for _ in 0..ROUNDS {
            // An integer product of constants would be lifted out of the loop.
            let (left, right) = (black_box(&left), black_box(&right));
            for (sum, left) in sums.iter_mut().zip(left) {
                *sum = unit.multiply_add(*sum, *left, right);
            }
        }
        for (sum, lanes) in sums.into_iter().zip(&mut stored) {
            unit.store(sum, lanes);
        }
        black_box(stored).len() * ROUNDS
    }

    #[inline(always)]
    fn spin_in_registers<U: Unit>(unit: U) -> usize {
        if U::WIDE { spin::<U, 16>(unit) } else { spin::<U, 6>(unit) }
    }

    let backend = if is_fastest { Backend::fastest() } else { Backend::f32() };
    let flops_each = 2 * LANES * if backend.is_f32() { 1 } else { 2 };
    let measure = |_| {
        let start = Instant::now();
        let multiply_adds = on_unit!(backend, unit => spin_in_registers(unit));
        (multiply_adds * flops_each) as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..50).map(measure).fold(0.0, f64::max)
}
