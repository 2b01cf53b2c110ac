//! From encoded rows to the first layer's inputs: gathering, mixup, noise and embeddings.

use std::hint::black_box;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rand::RngExt;
use rand_distr::Beta;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::lookup::Entry;
use super::{ImageInput, Network, Noise};
use crate::kernel::math::Draws;
use crate::kernel::{LANES, Lanes, STRIP, TILE_ROWS, Vector, flat, flat_mut, prefetch, zeros};

/// From this many values on, a batch is too large to be kept in the cache a step ahead.
const WIDE_RECORD: usize = 256;

/// What an encoded row holds, in order: dense values, positions along bins, the entity, then
/// level numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordLayout {
    pub dense: usize,
    /// The leading dense values that are measurements rather than flags. Noise is added to these.
    pub continuous: usize,
    /// The bins of each embedded number, at most 255.
    pub bins: Vec<usize>,
    /// 1 if a row holds its entity's number, which the network does not read.
    #[serde(default)]
    pub entities: usize,
    /// Looked-up category columns. Each holds a level number, or a negative number for none.
    pub lookups: usize,
    /// The levels of all of those together.
    pub levels: usize,
    /// If so, a row holds only the bytes of an image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageInput>,
}

impl RecordLayout {
    /// For images whose scaling is yet to be learned.
    pub fn of_images(shape: [usize; 3]) -> Self {
        Self { image: Some(ImageInput { shape, ..ImageInput::default() }), ..Self::default() }
    }

    pub fn width(&self) -> usize {
        let image_words = self.image.as_ref().map_or(0, |image| Records::width_of(image.bytes()));
        self.dense + self.bins.len() + self.entities + self.lookups + image_words
    }
}

/// Encoded rows, one after another.
pub struct Records {
    /// With a strip of padding after the last row, so that any row can be read in whole vectors.
    values: Vec<Lanes>,
    width: usize,
}

impl Records {
    pub fn zeroed(rows: usize, width: usize) -> Self {
        Self { values: zeros((rows * width + STRIP).div_ceil(LANES)), width }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..])
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> &[f32] {
        &flat(&self.values)[row as usize * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut flat_mut(&mut self.values)[row * self.width..][..self.width]
    }

    /// The width of records that hold this many bytes.
    pub fn width_of(bytes: usize) -> usize {
        bytes.div_ceil(size_of::<f32>())
    }

    pub fn bytes_of(&self, row: u32) -> &[u8] {
        bytemuck::cast_slice(self.row(row))
    }

    pub fn bytes_of_mut(&mut self, row: usize) -> &mut [u8] {
        bytemuck::cast_slice_mut(self.row_mut(row))
    }

    /// The first `rows`, one after another.
    pub(super) fn rows_mut(&mut self, rows: usize) -> &mut [f32] {
        &mut flat_mut(&mut self.values)[..rows * self.width]
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, row: u32, column: usize) -> Vector<S> {
        Vector::from_slice(simd, &flat(&self.values)[row as usize * self.width + column..][..LANES])
    }
}

/// The rows that go through a network together.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub records: &'a Records,
    pub rows: &'a [u32],
    /// One for each row, or none.
    pub mixup: &'a [Mixup],
    /// The rows that this thread expects next, to be fetched from memory meanwhile.
    pub upcoming: &'a [u32],
}

/// Another row to blend into this one.
#[derive(Clone, Copy, Default)]
pub struct Mixup {
    pub row: u32,
    pub share: f32,
}

impl Mixup {
    /// The share is from Beta(α, α), and the smaller side of it.
    pub fn draw(row: u32, alpha: f64, generator: &mut Pcg64Mcg) -> Self {
        let share: f64 = generator.sample(Beta::new(alpha, alpha).expect("α is positive"));
        Self { row, share: share.min(1.0 - share).max(0.0) as f32 }
    }

    pub fn blend(&self, own: &mut [f32], other: &[f32]) {
        own.iter_mut().zip(other).for_each(|(own, other)| *own += (other - *own) * self.share);
    }
}

impl Batch<'_> {
    pub(super) fn padded_rows(&self) -> usize {
        self.rows.len().next_multiple_of(TILE_ROWS)
    }

    /// Asks for part `part` of `parts` of the upcoming rows; all at once would stall the core.
    pub(super) fn prefetch_upcoming(&self, part: usize, parts: usize) {
        if self.records.width < WIDE_RECORD {
            let rows = self.upcoming.chunks(self.upcoming.len().div_ceil(parts).max(1)).nth(part);
            rows.into_iter().flatten().for_each(|&row| prefetch(self.records.row(row)));
        }
    }

    /// Brings wide rows into the cache one after another. Gathering goes down the columns, an order
    /// in which memory delivers them far more slowly.
    pub(super) fn stream_wide_rows(&self) {
        if self.records.width >= WIDE_RECORD {
            for &row in self.rows {
                black_box(
                    self.records
                        .row(row)
                        .iter()
                        .step_by(LANES)
                        .fold(0, |bits, value| bits ^ value.to_bits()),
                );
            }
        }
    }
}

impl Network {
    /// Fills `values`, strip number `strip` of the inputs. Padding rows and columns are zero.
    pub(super) fn gather(
        &self,
        batch: Batch,
        noise: Option<&Noise>,
        positions: &[f32],
        strip: usize,
        values: &mut [Lanes],
    ) {
        let (layout, rows) = (&self.architecture.records, batch.padded_rows());
        dispatch!(self.backend.level, simd => for (panel, values) in values.chunks_exact_mut(rows).enumerate() {
            let column = strip * STRIP + panel * LANES;
            if column >= layout.dense {
                values.fill(Lanes::ZERO);
                continue;
            }
            let lanes = Vector::from_fn(simd, |lane| lane as f32);
            // 1 in the lanes before `end`. A factor, since a masked load is slow on some CPUs.
            let before = |end: usize| (-lanes + (end - column) as f32).max(0.0).min(1.0);
            let is_dense = before(layout.dense);
            let (values, padding) = values.split_at_mut(batch.rows.len());
            padding.fill(Lanes::ZERO);
            for (value, &row) in values.iter_mut().zip(batch.rows) {
                value.store(batch.records.load(simd, row, column) * is_dense);
            }
            for (value, mixup) in values.iter_mut().zip(batch.mixup) {
                let (own, other) = (value.load(simd), batch.records.load(simd, mixup.row, column) * is_dense);
                value.store((other - own).mul_add(mixup.share, own));
            }
            if let Some(noise) = noise.filter(|noise| noise.input > 0.0 && column < layout.continuous) {
                let deviation = before(layout.continuous) * noise.input;
                let mut draws = Draws::new(simd, noise.input_key().with(column));
                for value in values {
                    value.store(draws.normal().mul_add(deviation, value.load(simd)));
                }
            }
        });
        if let Some(embedding) = &self.embedding {
            embedding.forward(strip, positions, values, rows);
        }
    }

    /// Fills `positions` as `[row][number]`.
    pub(super) fn gather_positions(
        &self,
        batch: Batch,
        noise: Option<&Noise>,
        positions: &mut [f32],
    ) {
        let (first, bins) = (self.architecture.records.dense, &self.architecture.records.bins);
        if bins.is_empty() {
            return;
        }
        let positions = &mut positions[..batch.rows.len() * bins.len()];
        for (positions, &row) in positions.chunks_exact_mut(bins.len()).zip(batch.rows) {
            positions.copy_from_slice(&batch.records.row(row)[first..][..bins.len()]);
        }
        for (positions, mixup) in positions.chunks_exact_mut(bins.len()).zip(batch.mixup) {
            mixup.blend(positions, &batch.records.row(mixup.row)[first..]);
        }
        let Some(noise) = noise.filter(|noise| noise.input > 0.0) else { return };
        // Positions are near uniform, so this is the same share of their own deviation.
        let deviation_per_bin = noise.input / 12f32.sqrt();
        dispatch!(self.backend.level, simd => {
            let (mut draws, mut bins) = (Draws::new(simd, noise.input_key().with(first)), bins.iter().cycle());
            for positions in positions.chunks_mut(LANES) {
                for ((position, draw), &bins) in positions.iter_mut().zip(draws.normal().to_array()).zip(&mut bins) {
                    *position = (*position + draw * deviation_per_bin * bins as f32).clamp(0.0, bins as f32);
                }
            }
        });
    }

    /// Lists the non-zeros of the looked-up columns.
    pub(super) fn gather_entries(&self, batch: Batch, entries: &mut Vec<Entry>) {
        let layout = &self.architecture.records;
        entries.clear();
        if layout.lookups == 0 {
            return;
        }
        for (row, &source) in batch.rows.iter().enumerate() {
            let other = batch.mixup.get(row).map(|mixup| (mixup.row, mixup.share));
            let own = (source, 1.0 - other.map_or(0.0, |(_, share)| share));
            for (source, value) in std::iter::once(own).chain(other) {
                let levels = &batch.records.row(source)[layout.width() - layout.lookups..];
                let present = levels.iter().filter(|&&level| level >= 0.0);
                entries.extend(present.map(|&level| Entry {
                    row: row as u32,
                    level: level as u32,
                    value,
                }));
            }
        }
    }
}
