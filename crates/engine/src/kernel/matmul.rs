//! The matrix product: packed operands in, one f32 strip out.
//!
//! A dense layer needs three, which differ only in how they walk their operands. Every sum runs
//! over its words in order, so a result depends on the shapes and the back end alone.

use super::unit::{Unit, on_unit};
use super::{Backend, LANES, Lanes, PackedColumns, PackedRows, PackedWeights, TILE_ROWS};

/// `out = inputs · weights + bias`, for one strip of outputs with `rows` rows in each panel.
pub fn forward(
    backend: Backend,
    out: &mut [Lanes],
    rows: usize,
    inputs: &PackedRows,
    weights: &PackedWeights,
    bias: &[Lanes],
) {
    let right = std::iter::once(weights.forward.strip(0));
    matmul(backend, out, rows, bias, &AlongRows { left: inputs, right });
}

/// `out = deltas · weightsᵀ`, for strip number `strip` of the inputs. `weights` is the whole layer.
pub fn backward<'a>(
    backend: Backend,
    out: &mut [Lanes],
    rows: usize,
    deltas: &PackedRows,
    weights: impl Iterator<Item = &'a PackedWeights> + Clone,
    strip: usize,
) {
    let right = weights.map(move |weights| {
        weights.backward.as_ref().expect("the layer was packed for both directions").strip(strip)
    });
    matmul(backend, out, rows, &[Lanes::ZERO; 2], &AlongRows { left: deltas, right });
}

/// `out = Σ inputsᵀ · deltas` over the `blocks` of a batch, for the 16 inputs of `input_panel` and
/// strip number `strip` of the outputs.
pub fn gradient<'a>(
    backend: Backend,
    out: &mut [Lanes],
    blocks: impl Iterator<Item = (&'a PackedColumns, &'a PackedColumns)> + Clone,
    input_panel: usize,
    strip: usize,
) {
    let terms =
        blocks.map(move |(inputs, deltas)| (inputs.panel(input_panel), deltas.strip(strip)));
    matmul(backend, out, LANES, &[Lanes::ZERO; 2], &DownColumns(terms));
}

fn matmul(
    backend: Backend,
    out: &mut [Lanes],
    rows: usize,
    bias: &[Lanes],
    operands: &impl Operands,
) {
    #[inline(always)]
    fn strip<U: Unit>(
        unit: U,
        out: &mut [Lanes],
        rows: usize,
        bias: &[Lanes],
        operands: &impl Operands,
    ) {
        // Sixteen registers of sums hide the multiply's latency and need ten loads for each sixteen.
        if U::WIDE && out.len() > rows {
            return tiles::<U, 8, 2>(unit, out, 0, bias, operands);
        }
        for (panel, out) in out.chunks_exact_mut(rows).enumerate() {
            if U::WIDE {
                tiles::<U, 8, 1>(unit, out, panel, bias, operands);
            } else {
                tiles::<U, 4, 1>(unit, out, panel, bias, operands);
            }
        }
    }
    on_unit!(backend, unit => strip(unit, out, rows, bias, operands));
}

#[inline(always)]
fn tiles<U: Unit, const ROWS: usize, const PANELS: usize>(
    unit: U,
    out: &mut [Lanes],
    first_panel: usize,
    bias: &[Lanes],
    operands: &impl Operands,
) {
    let rows = out.len() / PANELS;
    for first_row in (0..rows).step_by(ROWS) {
        let mut tile =
            Tile { unit, first_row, first_panel, sums: [[unit.load(&bias[0]); ROWS]; PANELS] };
        for panel in 0..PANELS {
            tile.sums[panel] = [unit.load(&bias[first_panel + panel]); ROWS];
        }
        operands.add_to(&mut tile);
        for panel in 0..PANELS {
            let out = &mut out[panel * rows + first_row..][..ROWS];
            for (row, lanes) in out.iter_mut().enumerate() {
                unit.store(tile.sums[panel][row], lanes);
            }
        }
    }
}

/// The part of the result that is being summed, in registers.
struct Tile<U: Unit, const ROWS: usize, const PANELS: usize> {
    unit: U,
    first_row: usize,
    first_panel: usize,
    sums: [[U::Sums; ROWS]; PANELS],
}

impl<U: Unit, const ROWS: usize, const PANELS: usize> Tile<U, ROWS, PANELS> {
    /// Adds `left(word, row) · right[panel][word]` for each word of `right`.
    #[inline(always)]
    fn add(&mut self, left: impl Fn(usize, usize) -> f32, right: [&[Lanes]; 2], words: usize) {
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

trait Operands {
    fn add_to<U: Unit, const ROWS: usize, const PANELS: usize>(
        &self,
        tile: &mut Tile<U, ROWS, PANELS>,
    );
}

/// Sums along the rows of `left`. `right` comes in pieces, each but the last a multiple of 16 words.
struct AlongRows<'a, I> {
    left: &'a PackedRows,
    right: I,
}

impl<'a, I: Iterator<Item = [&'a [Lanes]; 2]> + Clone> Operands for AlongRows<'_, I> {
    #[inline(always)]
    fn add_to<U: Unit, const ROWS: usize, const PANELS: usize>(
        &self,
        tile: &mut Tile<U, ROWS, PANELS>,
    ) {
        let mut left = self.left.tile(tile.first_row / TILE_ROWS).iter();
        let first_row = tile.first_row % TILE_ROWS;
        for [first, second] in self.right.clone() {
            for ((first, second), left) in
                first.chunks(LANES).zip(second.chunks(LANES)).zip(&mut left)
            {
                let left = &left[first_row..][..ROWS];
                tile.add(|word, row| left[row].0[word], [first, second], first.len().min(LANES));
            }
        }
    }
}

/// Sums down the columns of each pair of a left panel and a right strip.
struct DownColumns<I>(I);

impl<'a, I: Iterator<Item = (&'a [Lanes], [&'a [Lanes]; 2])> + Clone> Operands for DownColumns<I> {
    #[inline(always)]
    fn add_to<U: Unit, const ROWS: usize, const PANELS: usize>(
        &self,
        tile: &mut Tile<U, ROWS, PANELS>,
    ) {
        let first_lane = tile.first_row.min(LANES - ROWS);
        for (left, right) in self.0.clone() {
            tile.add(|word, row| left[word].0[first_lane + row], right, left.len());
        }
    }
}
