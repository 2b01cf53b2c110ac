//! The matrix product: packed operands in, one f32 strip out.
//!
//! A dense layer needs three, which differ only in how they walk their operands. Every sum runs
//! over its words in order, so a result depends on the shapes and the back end alone.

use std::ops::Range;

use super::backend::{Backend, on_unit};
use super::lanes::{LANES, Lanes, STRIP, TILE_ROWS};
use super::pack::{PackedColumns, PackedRows, PackedWeights};
use super::unit::Unit;

/// A long sum is taken this many words at a time, so that the 16 kB of the right operand that every
/// tile reads stay in the first-level cache.
const WORDS_PER_SWEEP: usize = 128;

/// What a tile's sums start from: a row for each panel, or else what the destination holds.
pub(super) type Start<'a> = Option<&'a [Lanes]>;
pub(super) const FROM_ZERO: Start = Some(&[Lanes::ZERO; 2]);

/// `out = inputs · weights + bias`, for one strip of the outputs with `rows` rows in each panel.
pub fn forward(
    backend: Backend,
    out: &mut [Lanes],
    rows: usize,
    inputs: &PackedRows,
    weights: &PackedWeights,
    bias: &[Lanes],
) {
    let [first, second] = weights.forward.strip(0);
    let sweeps = first.chunks(WORDS_PER_SWEEP).zip(second.chunks(WORDS_PER_SWEEP));
    for (index, (first, second)) in sweeps.enumerate() {
        let operands =
            AlongRows { left: inputs, first_word: index * WORDS_PER_SWEEP, right: [first, second] };
        matmul(backend, out, rows, (index == 0).then_some(bias), &operands);
    }
}

/// The first row of [`forward`], to the bit, for an eighth of the work. The other rows are left alone.
pub fn forward_one_row(
    backend: Backend,
    out: &mut [Lanes],
    rows: usize,
    inputs: &PackedRows,
    weights: &PackedWeights,
    bias: &[Lanes],
) {
    let operands = AlongRows { left: inputs, first_word: 0, right: weights.forward.strip(0) };
    let (mut row, bias) = ([Lanes::ZERO; 2], [bias[0], bias[bias.len() - 1]]);
    on_unit!(backend, unit => tiles::<_, 1, 2>(unit, &mut row, 1, 0, Some(&bias), &operands));
    out.iter_mut().step_by(rows).zip(row).for_each(|(out, sums)| *out = sums);
}

/// `out = grads · weightsᵀ`, for strip number `strip` of the inputs. `weights` is the whole layer.
pub fn backward<W: AsRef<PackedWeights>>(
    backend: Backend,
    out: &mut [Lanes],
    rows: usize,
    grads: &PackedRows,
    weights: &[W],
    strip: usize,
) {
    for (index, weights) in weights.chunks(WORDS_PER_SWEEP / backend.words(STRIP)).enumerate() {
        let operands = AlongRows {
            left: grads,
            first_word: index * WORDS_PER_SWEEP,
            right: Transposed { weights, strip },
        };
        matmul(backend, out, rows, FROM_ZERO.filter(|_| index == 0), &operands);
    }
}

/// `out = Σ inputsᵀ · grads` over the `blocks` of a batch, for strip number `strip` of the outputs.
/// `out` is `[input panel][panel][16 inputs]`.
pub fn gradient<'a>(
    backend: Backend,
    out: &mut [Lanes],
    blocks: impl Iterator<Item = (&'a PackedColumns, &'a PackedColumns)>,
    input_panels: Range<usize>,
    strip: usize,
) {
    let chunk = out.len() / input_panels.len();
    for (index, (inputs, grads)) in blocks.enumerate() {
        for (values, input_panel) in out.chunks_exact_mut(chunk).zip(input_panels.clone()) {
            let operands =
                DownColumns { left: inputs.panel(input_panel), right: grads.strip(strip) };
            matmul(backend, values, LANES, FROM_ZERO.filter(|_| index == 0), &operands);
        }
    }
}

pub(super) fn matmul(
    backend: Backend,
    out: &mut [Lanes],
    rows: usize,
    start: Start,
    operands: &impl Operands,
) {
    #[inline(always)]
    fn strip<U: Unit>(
        unit: U,
        out: &mut [Lanes],
        rows: usize,
        start: Start,
        operands: &impl Operands,
    ) {
        let has_two_panels = out.len() > rows;
        // Sixteen registers of sums hide the multiply's latency and need ten loads for each sixteen.
        match (U::WIDE, has_two_panels) {
            (true, true) => tiles::<U, 8, 2>(unit, out, rows, 0, start, operands),
            (true, false) => tiles::<U, 8, 1>(unit, out, rows, 0, start, operands),
            (false, _) => {
                for panel in 0..1 + usize::from(has_two_panels) {
                    tiles::<U, 4, 1>(unit, out, rows, panel, start, operands);
                }
            }
        }
    }
    on_unit!(backend, unit => strip(unit, out, rows, start, operands));
}

#[inline(always)]
fn tiles<U: Unit, const ROWS: usize, const PANELS: usize>(
    unit: U,
    out: &mut [Lanes],
    rows: usize,
    first_panel: usize,
    start: Start,
    operands: &impl Operands,
) {
    for first_row in (0..rows).step_by(ROWS) {
        let mut tile =
            Tile { unit, first_row, first_panel, sums: [[unit.load(&Lanes::ZERO); ROWS]; PANELS] };
        for (panel, sums) in (first_panel..).zip(&mut tile.sums) {
            match start {
                Some(bias) => *sums = [unit.load(&bias[panel]); ROWS],
                None => {
                    for (sums, lanes) in
                        sums.iter_mut().zip(&out[panel * rows + first_row..][..ROWS])
                    {
                        *sums = unit.load(lanes);
                    }
                }
            }
        }
        operands.add_to(&mut tile);
        for (panel, sums) in (first_panel..).zip(&tile.sums) {
            for (sums, lanes) in sums.iter().zip(&mut out[panel * rows + first_row..][..ROWS]) {
                unit.store(*sums, lanes);
            }
        }
    }
}

/// The part of the result that is being summed, in registers.
pub(super) struct Tile<U: Unit, const ROWS: usize, const PANELS: usize> {
    unit: U,
    pub first_row: usize,
    first_panel: usize,
    sums: [[U::Sums; ROWS]; PANELS],
}

impl<U: Unit, const ROWS: usize, const PANELS: usize> Tile<U, ROWS, PANELS> {
    /// Adds `left(word, row) · right[panel][word]` for each word of `right`.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        left: impl Fn(usize, usize) -> f32,
        right: [&[Lanes]; 2],
        words: usize,
    ) {
        let right = [&right[self.first_panel][..words], &right[1][..words]];
        for word in 0..words {
            for row in 0..ROWS {
                let left = left(word, row);
                for (sums, right) in self.sums.iter_mut().zip(right) {
                    sums[row] = self.unit.multiply_add(sums[row], left, &right[word]);
                }
            }
        }
    }
}

pub(super) trait Operands {
    fn add_to<U: Unit, const ROWS: usize, const PANELS: usize>(
        &self,
        tile: &mut Tile<U, ROWS, PANELS>,
    );
}

/// Sums along the rows of `left` from `first_word` on, for as long as `right` lasts.
struct AlongRows<'a, R> {
    left: &'a PackedRows,
    first_word: usize,
    right: R,
}

/// A right operand in pieces, each but the last a multiple of 16 words.
trait Pieces {
    fn piece(&self, index: usize) -> Option<[&[Lanes]; 2]>;
}

impl Pieces for [&[Lanes]; 2] {
    #[inline(always)]
    fn piece(&self, index: usize) -> Option<[&[Lanes]; 2]> {
        (index == 0).then_some(*self)
    }
}

/// Each strip of a layer holds its own part of the transpose.
struct Transposed<'a, W> {
    weights: &'a [W],
    strip: usize,
}

impl<W: AsRef<PackedWeights>> Pieces for Transposed<'_, W> {
    #[inline(always)]
    fn piece(&self, index: usize) -> Option<[&[Lanes]; 2]> {
        Some(self.weights.get(index)?.as_ref().backward.strip(self.strip))
    }
}

impl<R: Pieces> Operands for AlongRows<'_, R> {
    #[inline(always)]
    fn add_to<U: Unit, const ROWS: usize, const PANELS: usize>(
        &self,
        tile: &mut Tile<U, ROWS, PANELS>,
    ) {
        let mut left = self.left.tile(tile.first_row / TILE_ROWS)[self.first_word / LANES..].iter();
        let (first_row, mut index) = ((tile.first_row % TILE_ROWS).min(TILE_ROWS - ROWS), 0);
        while let Some([mut first, mut second]) = self.right.piece(index) {
            while !first.is_empty()
                && let Some(left) = left.next()
            {
                let words = first.len().min(LANES);
                tile.add(|word, row| left[first_row + row].0[word], [first, second], words);
                (first, second) = (&first[words..], &second[words..]);
            }
            index += 1;
        }
    }
}

/// Sums down the columns of a panel of inputs and a strip of output gradients.
struct DownColumns<'a> {
    left: &'a [Lanes],
    right: [&'a [Lanes]; 2],
}

impl Operands for DownColumns<'_> {
    #[inline(always)]
    fn add_to<U: Unit, const ROWS: usize, const PANELS: usize>(
        &self,
        tile: &mut Tile<U, ROWS, PANELS>,
    ) {
        let first_lane = tile.first_row.min(LANES - ROWS);
        tile.add(|word, row| self.left[word].0[first_lane + row], self.right, self.left.len());
    }
}
