//! The rows that go through a network together, and what training does with them.

use std::hint::black_box;

use crate::base::random::Key;
use crate::features::augment::Mixup;
use crate::kernel::{LANES, RowMatrix, TILE_ROWS, prefetch};
use crate::spec::{Augmentation, Regularization};

/// From this many values on, a batch is too large to be kept in the cache a step ahead.
const WIDE_ROW: usize = 256;

/// The rows of one optimiser step.
pub struct TrainBatch<'a> {
    pub encoded: &'a RowMatrix,
    pub rows: &'a [u32],
    /// These rows and those that follow, to be prefetched.
    pub order: &'a [u32],
    /// One for each row, or none.
    pub mixup: &'a [Mixup],
    /// One for each row of `encoded`.
    pub targets: &'a [f32],
    /// One for each class, or none.
    pub class_weights: &'a [f32],
    pub regularization: &'a Regularization,
    pub augmentation: &'a Augmentation,
    pub key: Key,
}

/// A part of a batch, small enough for one thread to keep in its cache.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub encoded: &'a RowMatrix,
    pub rows: &'a [u32],
    /// One for each row, or none.
    pub mixup: &'a [Mixup],
    /// The rows that this thread expects next, to be fetched from memory meanwhile.
    pub upcoming: &'a [u32],
}

impl<'a> Block<'a> {
    pub fn of(encoded: &'a RowMatrix, rows: &'a [u32]) -> Self {
        Self { encoded, rows, mixup: &[], upcoming: &[] }
    }

    pub fn padded_rows(&self) -> usize {
        self.rows.len().next_multiple_of(TILE_ROWS)
    }

    /// Asks for part `part` of `parts` of the upcoming rows; all at once would stall the core.
    pub fn prefetch_upcoming(&self, part: usize, parts: usize) {
        if self.encoded.width < WIDE_ROW {
            let rows = self.upcoming.chunks(self.upcoming.len().div_ceil(parts).max(1)).nth(part);
            rows.into_iter().flatten().for_each(|&row| prefetch(self.encoded.row(row)));
        }
    }

    /// Brings wide rows into the cache one after another. Gathering goes down the columns, an order
    /// in which memory delivers them far more slowly.
    pub fn stream_wide_rows(&self) {
        if self.encoded.width >= WIDE_ROW {
            for &row in self.rows {
                black_box(
                    self.encoded
                        .row(row)
                        .iter()
                        .step_by(LANES)
                        .fold(0, |bits, value| bits ^ value.to_bits()),
                );
            }
        }
    }
}

/// The randomness of one block in training.
#[derive(Clone, Copy)]
pub struct Noise {
    pub key: Key,
    pub dropout: f32,
    /// The standard deviation of the noise on the inputs.
    pub input: f32,
}

impl Noise {
    pub fn input_key(&self) -> Key {
        self.key.with(0)
    }

    pub fn dropout_key(&self, layer: usize) -> Key {
        self.key.with(1 + layer)
    }
}
