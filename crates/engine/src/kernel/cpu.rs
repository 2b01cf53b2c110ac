//! Two things that only the CPU's own instructions can ask for: prefetching and flushing denormals.
#![allow(unsafe_code)]

use std::cell::Cell;

use super::lanes::Lanes;

const LINE_BYTES: usize = 64;

/// Starts loading the cache lines of `values` into the second-level cache.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    prefetch_bytes(values.as_ptr().addr(), size_of_val(values));
}

#[inline(always)]
fn prefetch_bytes(address: usize, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes).step_by(LINE_BYTES) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: SSE is part of x86-64, and a prefetch neither reads nor faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address + offset)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (address, bytes);
}

/// Memory that is needed next. A long product fetches it a little at a time, when waiting is free.
#[derive(Default)]
pub struct Ahead {
    /// The address and the bytes that are left of each stretch.
    stretches: [Cell<(usize, usize)>; 6],
    done: Cell<usize>,
}

impl Ahead {
    /// Takes the first six. It borrows nothing, since it never reads them.
    pub fn of<'a>(stretches: impl IntoIterator<Item = &'a [Lanes]>) -> Self {
        let ahead = Self::default();
        for (own, stretch) in ahead.stretches.iter().zip(stretches) {
            own.set((stretch.as_ptr().addr(), size_of_val(stretch)));
        }
        ahead
    }

    #[inline(always)]
    pub(super) fn fetch(&self, lines: usize) {
        let Some(stretch) = self.stretches.get(self.done.get()) else { return };
        let (address, left) = stretch.get();
        let bytes = left.min(lines * LINE_BYTES);
        prefetch_bytes(address, bytes);
        stretch.set((address + bytes, left - bytes));
        self.done.update(|done| done + usize::from(bytes == left));
    }
}

/// While it lives, this thread treats subnormal numbers as zero (FTZ and DAZ).
///
/// Decayed weights and the Adam moments of dead units become subnormal, and many CPUs take a slow path
/// for each one.
pub struct FlushDenormals {
    previous: control::Word,
}

impl FlushDenormals {
    /// # Safety
    ///
    /// Rust's documentation calls any change to the floating-point environment undefined behaviour, so no
    /// caller can make this sound by the language's rules. It relies on what LLVM does in practice: it may
    /// fold or move an operation as if subnormals were kept, which changes only results under 1e-38. No
    /// unsafe code that runs meanwhile may take an index, a length or a pointer from a float.
    pub unsafe fn begin() -> Self {
        let previous = control::read();
        control::write(previous | control::FLUSH);
        Self { previous }
    }
}

impl Drop for FlushDenormals {
    fn drop(&mut self) {
        control::write(self.previous);
    }
}

// SAFETY, for each `asm!` below: it touches only the thread's floating-point control register. See
// `FlushDenormals::begin` for what that means.

#[cfg(target_arch = "x86_64")]
mod control {
    pub type Word = u32;
    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub const FLUSH: Word = 1 << 15 | 1 << 6;

    pub fn read() -> Word {
        let mut word = 0;
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    pub type Word = u64;
    /// FPCR's flush-to-zero bit.
    pub const FLUSH: Word = 1 << 24;

    pub fn read() -> Word {
        let word;
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Word = u32;
    pub const FLUSH: Word = 0;

    pub fn read() -> Word {
        0
    }

    pub fn write(_: Word) {}
}
