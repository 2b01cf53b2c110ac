//! The matrix product: packed operands in, one f32 strip out.
//!
//! A dense layer needs three, which differ only in how they walk their operands. Every sum runs
//! over its words in order, so a result depends on the shapes and the back end alone.

use std::ops::Range;

use super::backend::{Backend, on_unit};
use super::lanes::{LANES, Lanes, STRIP, TILE_ROWS};
use super::pack::{PackedColumns, PackedRows, PackedWeights};
use super::unit::{MAX_RUN_WORDS, Unit};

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
        let right = Straight { panels: [first, second], scales: &weights.scales };
        let operands = AlongRows { left: inputs, first_word: index * WORDS_PER_SWEEP, right };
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
    let right = Straight { panels: weights.forward.strip(0), scales: &weights.scales };
    let operands = AlongRows { left: inputs, first_word: 0, right };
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
        let mut right = Transposed { pieces: Default::default(), count: weights.len() };
        for (piece, weights) in right.pieces.iter_mut().zip(weights.iter().map(W::as_ref)) {
            *piece = (weights.backward.strip(strip), weights.scales[strip]);
        }
        let operands = AlongRows { left: grads, first_word: index * WORDS_PER_SWEEP, right };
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
            let operands = DownColumns {
                left: inputs.panel(input_panel),
                left_scales: inputs.scales(input_panel),
                right: grads.strip(strip),
                right_scales: [grads.scales(2 * strip), grads.scales(2 * strip + 1)],
            };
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
    /// What `of_panel` gives for each of its panels, of the two in a strip.
    #[inline(always)]
    pub(super) fn pick<T>(&self, of_panel: impl Fn(usize) -> T) -> [T; PANELS] {
        std::array::from_fn(|panel| of_panel(self.first_panel + panel))
    }

    /// Adds `left(word, row) · right[panel][word]` for each of `words`. In a scaled unit that is one run, and
    /// is multiplied by `scale(row)` and by `of_lanes`.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        left: impl Fn(usize, usize) -> f32,
        right: [&[Lanes]; PANELS],
        words: usize,
        scale: impl Fn(usize) -> f32,
        of_lanes: [&Lanes; PANELS],
    ) {
        let (unit, mut right) = (self.unit, right);
        right.iter_mut().for_each(|right| *right = &right[..words]);
        let mut run =
            if U::IS_SCALED { [[unit.load(&Lanes::ZERO); ROWS]; PANELS] } else { self.sums };
        macro_rules! add_words {
            ($($word:expr),*) => {$(
                for row in 0..ROWS {
                    let left = left($word, row);
                    for (sums, right) in run.iter_mut().zip(right) {
                        sums[row] = unit.multiply_add(sums[row], left, &right[$word]);
                    }
                }
            )*};
        }
        // With two instructions a product, the loop's own would be a fifth more than the CPU can issue.
        let mut word = 0;
        while U::IS_SCALED && words - word >= 4 {
            add_words!(word, word + 1, word + 2, word + 3);
            word += 4;
        }
        for word in word..words {
            add_words!(word);
        }
        if !U::IS_SCALED {
            self.sums = run;
            return;
        }
        for row in 0..ROWS {
            for ((sums, run), of_lanes) in self.sums.iter_mut().zip(&run).zip(of_lanes) {
                sums[row] = unit.add_run(sums[row], run[row], scale(row), of_lanes);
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
    fn count(&self) -> usize;
    fn panel(&self, piece: usize, panel: usize) -> &[Lanes];
    /// Of the words that meet strip number `strip` of the left operand.
    fn scale(&self, piece: usize, strip: usize) -> f32;
}

struct Straight<'a> {
    panels: [&'a [Lanes]; 2],
    scales: &'a [f32],
}

impl Pieces for Straight<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        1
    }

    #[inline(always)]
    fn panel(&self, _: usize, panel: usize) -> &[Lanes] {
        self.panels[panel]
    }

    #[inline(always)]
    fn scale(&self, _: usize, strip: usize) -> f32 {
        self.scales[strip]
    }
}

/// Each strip of a layer holds its own part of the transpose. They are gathered once for all tiles.
struct Transposed<'a> {
    pieces: [([&'a [Lanes]; 2], f32); WORDS_PER_SWEEP / LANES],
    count: usize,
}

impl Pieces for Transposed<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.count.min(self.pieces.len())
    }

    #[inline(always)]
    fn panel(&self, piece: usize, panel: usize) -> &[Lanes] {
        self.pieces[piece].0[panel]
    }

    #[inline(always)]
    fn scale(&self, piece: usize, _: usize) -> f32 {
        self.pieces[piece].1
    }
}

impl<R: Pieces> Operands for AlongRows<'_, R> {
    #[inline(always)]
    fn add_to<U: Unit, const ROWS: usize, const PANELS: usize>(
        &self,
        tile: &mut Tile<U, ROWS, PANELS>,
    ) {
        let (groups, scales) = self.left.tile(tile.first_row / TILE_ROWS);
        let (first_row, mut group) =
            ((tile.first_row % TILE_ROWS).min(TILE_ROWS - ROWS), self.first_word / LANES);
        for piece in 0..self.right.count() {
            let mut right = tile.pick(|panel| self.right.panel(piece, panel));
            while !right[0].is_empty() {
                let (words, left) = (right[0].len().min(LANES), &groups[group]);
                let left = |word: usize, row: usize| left[first_row + row].0[word];
                let scale =
                    if U::IS_SCALED { scales[group] * self.right.scale(piece, group) } else { 1.0 };
                // A length that is known leaves no bounds to check.
                if U::IS_SCALED && words == LANES {
                    tile.add(left, right, LANES, |_| scale, [&Lanes::ONE; PANELS]);
                } else {
                    tile.add(left, right, words, |_| scale, [&Lanes::ONE; PANELS]);
                }
                right.iter_mut().for_each(|right| *right = &right[words..]);
                group += 1;
            }
        }
    }
}

/// Sums down the columns of a panel of inputs and a strip of output gradients.
struct DownColumns<'a> {
    left: &'a [Lanes],
    left_scales: &'a Lanes,
    right: [&'a [Lanes]; 2],
    right_scales: [&'a Lanes; 2],
}

impl Operands for DownColumns<'_> {
    #[inline(always)]
    fn add_to<U: Unit, const ROWS: usize, const PANELS: usize>(
        &self,
        tile: &mut Tile<U, ROWS, PANELS>,
    ) {
        let first_lane = tile.first_row.min(LANES - ROWS);
        let (right, of_lanes) =
            (tile.pick(|panel| self.right[panel]), tile.pick(|panel| self.right_scales[panel]));
        let run_words = if U::IS_SCALED { MAX_RUN_WORDS } else { usize::MAX };
        for (index, left) in self.left.chunks(run_words).enumerate() {
            let right = right.map(|right| &right[index * run_words..]);
            let scale = |row: usize| self.left_scales.0[first_lane + row];
            tile.add(
                |word, row| left[word].0[first_lane + row],
                right,
                left.len(),
                scale,
                of_lanes,
            );
        }
    }
}
