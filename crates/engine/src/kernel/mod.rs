//! All that depends on the CPU: SIMD vectors, the matrix product (GEMM) with its packed operands, and threads.
//! The instruction set is chosen at run time. This is the only module with `unsafe`.

mod backend;
#[cfg(target_arch = "x86_64")]
mod bf16;
mod convolve;
mod cpu;
#[cfg(target_arch = "x86_64")]
mod int16;
mod lanes;
pub mod math;
mod matmul;
mod pack;
mod rows;
#[cfg(test)]
mod tests;
mod threads;
mod unit;

pub use backend::{Backend, isa, limit_to_avx2, peak_gflops};
pub use convolve::{PackedImage, PackedPair, Window, convolve, convolve_gradient};
pub use cpu::{Ahead, prefetch};
pub use lanes::*;
pub use matmul::{backward, forward, forward_one_row, gradient};
pub use pack::{PackedColumns, PackedRows, PackedWeights, transpose};
pub use rows::RowMatrix;
pub use threads::{StepThreads, ThreadTeam, cores};
