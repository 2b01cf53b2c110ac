//! The choice between f32 and bf16 products, at run time.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::Level;

use super::lanes::{LANES, Lanes};
use super::unit::Unit;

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
    Bf16(super::bf16::Bf16),
    #[cfg(test)]
    PlainBf16,
}

impl Backend {
    pub fn f32() -> Self {
        Self { isa: Level::new(), products: Products::F32 }
    }

    /// `None` on a CPU with no bf16 products.
    pub fn bf16() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if let Some(unit) = super::bf16::Bf16::detect() {
            return Some(Self { isa: Level::new(), products: Products::Bf16(unit) });
        }
        None
    }

    /// The same arithmetic in plain code, for any CPU.
    #[cfg(test)]
    pub fn plain_bf16() -> Self {
        Self { isa: Level::new(), products: Products::PlainBf16 }
    }

    pub fn is_bf16(self) -> bool {
        !matches!(self.products, Products::F32)
    }

    /// The words that hold `count` numbers.
    pub(super) fn words(self, count: usize) -> usize {
        if self.is_bf16() { count.div_ceil(2) } else { count }
    }
}

/// Evaluates `$f32` or `$bf16` with `$unit` bound, compiled for the back end's instructions.
macro_rules! on_unit {
    ($backend:expr, $unit:ident => $body:expr) => {
        $crate::kernel::backend::on_unit!($backend, $unit => f32: $body, bf16: $body)
    };
    ($backend:expr, $unit:ident => f32: $f32:expr, bf16: $bf16:expr) => {
        match $backend.products {
            $crate::kernel::backend::Products::F32 => fearless_simd::dispatch!($backend.isa, simd => {
                #[allow(unused_variables)]
                let $unit = $crate::kernel::unit::F32(simd);
                $f32
            }),
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::backend::Products::Bf16($unit) => $unit.vectorize(#[inline(always)] || $bf16),
            #[cfg(test)]
            $crate::kernel::backend::Products::PlainBf16 => {
                let $unit = $crate::kernel::tests::PlainBf16;
                $bf16
            }
        }
    };
}
pub(super) use on_unit;

/// One core's multiply-adds with nothing to load, in GFLOP/s: the limit of any product.
///
/// `None` for bf16 on a CPU without it.
pub fn peak_gflops(bf16: bool) -> Option<f64> {
    const ROUNDS: usize = 1_000_000;

    #[inline(always)]
    fn spin<U: Unit, const SUMS: usize>(unit: U) -> usize {
        let (left, right) = black_box((1.0, Lanes::ZERO));
        let mut stored = black_box([Lanes::ZERO; SUMS]);
        let mut sums = [unit.load(&right); SUMS];
        for (sum, lanes) in sums.iter_mut().zip(&stored) {
            *sum = unit.load(lanes);
        }
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = unit.multiply_add(*sum, left, &right);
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

    let backend = if bf16 { Backend::bf16()? } else { Backend::f32() };
    let flops_each = 2 * LANES * if bf16 { 2 } else { 1 };
    let measure = |_| {
        let start = Instant::now();
        let multiply_adds = on_unit!(backend, unit => spin_in_registers(unit));
        (multiply_adds * flops_each) as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..50).map(measure).reduce(f64::max)
}
