//! Randomness that is a function of what it is for, so threads and restarts cannot change it.

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

/// A seed, narrowed step by step to one use: `Key::new(seed).with(member).with(epoch)`.
///
/// Splits are drawn again from these whenever a test set is scored, so the mixing never changes.
#[derive(Clone, Copy, Debug)]
pub struct Key(pub u64);

/// Keeps apart the draws that share a seed and a position.
#[derive(Clone, Copy)]
pub enum Purpose {
    Split = 0,
    Bootstrap = 1,
    TrainSample = 2,
    Weights = 3,
    Shuffle = 4,
    Step = 5,
    Importance = 6,
}

impl Key {
    pub fn new(seed: u64, purpose: Purpose) -> Self {
        Self(seed).with(purpose as usize)
    }

    /// SplitMix64's output number `part` from this state.
    #[inline]
    pub fn with(self, part: usize) -> Self {
        let mut x =
            self.0.wrapping_add((part as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(x ^ (x >> 31))
    }

    /// Uniform in [0, 1).
    pub fn unit(self) -> f64 {
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn generator(self) -> Pcg64Mcg {
        Pcg64Mcg::seed_from_u64(self.0)
    }
}
