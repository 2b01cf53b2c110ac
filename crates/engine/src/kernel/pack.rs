//! Operands in the order and precision that the tile reads them.
//!
//! Each is filled from f32 a strip at a time, while that strip is still in the first-level cache.
//! A strip is a slice of one or two panels, one after the other.

use fearless_simd::{Level, Simd, SimdBase, dispatch};

use super::backend::{Backend, on_unit};
use super::lanes::{LANES, Lanes, STRIP, TILE_ROWS, zeros};
#[cfg(any(test, target_arch = "x86_64"))]
use super::unit::Bf16Packing;

/// A matrix whose columns a product sums over: `[tile of 8 rows][16 words][row]`.
pub struct PackedRows {
    tiles: Vec<[Lanes; TILE_ROWS]>,
    /// The groups of 16 words in a row.
    depth: usize,
}

impl PackedRows {
    pub fn new(backend: Backend, max_rows: usize, max_columns: usize) -> Self {
        let depth = backend.words(max_columns).div_ceil(LANES);
        Self { tiles: vec![[Lanes::ZERO; TILE_ROWS]; max_rows.div_ceil(TILE_ROWS) * depth], depth }
    }

    /// Makes it ready to be filled with another matrix.
    pub fn set_columns(&mut self, backend: Backend, columns: usize) {
        self.depth = backend.words(columns).div_ceil(LANES);
    }

    /// Takes in strip number `strip`, whose panels have `rows` rows each.
    pub fn fill(&mut self, backend: Backend, strip: usize, values: &[Lanes], rows: usize) {
        let (first, second) = values.split_at(rows);
        let (first, second) = (first.as_chunks().0, second.as_chunks().0);
        let tiles = self.tiles.chunks_exact_mut(self.depth).zip(first).enumerate();
        on_unit!(backend, unit =>
            f32: for (index, (tile, first)) in tiles {
                tile[2 * strip] = *first;
                if let Some(second) = second.get(index) {
                    tile[2 * strip + 1] = *second;
                }
            },
            bf16: for (index, (tile, first)) in tiles {
                let second = second.get(index).unwrap_or(&[Lanes::ZERO; TILE_ROWS]);
                pair_across(unit, &mut tile[strip], first, second);
            }
        );
    }

    #[inline(always)]
    pub(super) fn tile(&self, index: usize) -> &[[Lanes; TILE_ROWS]] {
        &self.tiles[index * self.depth..][..self.depth]
    }
}

/// A matrix whose rows a product sums over: `[panel][word]`.
pub struct PackedColumns {
    panels: Vec<Lanes>,
    stride: usize,
    /// The words in use in each panel.
    words: usize,
}

impl PackedColumns {
    pub fn new(backend: Backend, max_rows: usize, columns: usize) -> Self {
        let stride = backend.words(max_rows.next_multiple_of(TILE_ROWS));
        let words = backend.words(max_rows);
        Self { panels: zeros(columns.div_ceil(LANES) * stride), stride, words }
    }

    /// Takes in strip number `strip`, whose panels have `rows` rows and then padding up to a tile.
    pub fn fill(&mut self, backend: Backend, strip: usize, values: &[Lanes], rows: usize) {
        self.words = backend.words(rows);
        self.fill_at(backend, 2 * strip * self.stride, values, rows.next_multiple_of(TILE_ROWS));
    }

    /// Takes in two images, with their `pixels` in the order of a [`super::PackedPair`].
    pub fn fill_pair(&mut self, backend: Backend, [first, second]: [&[Lanes]; 2], pixels: usize) {
        let rows = pixels.next_multiple_of(TILE_ROWS);
        let images = first.chunks_exact(rows).zip(second.chunks_exact(rows));
        let panels = self.panels.chunks_exact_mut(self.stride).zip(images);
        on_unit!(backend, unit =>
            f32: for (words, (first, second)) in panels {
                words[..pixels].copy_from_slice(&first[..pixels]);
                words[pixels..][..pixels].copy_from_slice(&second[..pixels]);
            },
            bf16: for (words, (first, second)) in panels {
                for ((word, upper), lower) in words[..pixels].iter_mut().zip(first).zip(second) {
                    *word = unit.pair_down(upper, lower);
                }
            }
        );
    }

    #[inline]
    fn fill_at(&mut self, backend: Backend, mut start: usize, values: &[Lanes], rows: usize) {
        on_unit!(backend, unit =>
            f32: for panel in values.chunks_exact(rows) {
                self.panels[start..][..rows].copy_from_slice(panel);
                start += self.stride;
            },
            bf16: for panel in values.chunks_exact(rows) {
                let words = self.panels[start..].iter_mut();
                for (word, [upper, lower]) in words.zip(panel.as_chunks().0) {
                    *word = unit.pair_down(upper, lower);
                }
                start += self.stride;
            }
        );
    }

    #[inline(always)]
    pub(super) fn panel(&self, index: usize) -> &[Lanes] {
        &self.panels[index * self.stride..][..self.words]
    }

    /// The panels of a strip. A strip of one panel gives it twice.
    #[inline(always)]
    pub(super) fn strip(&self, index: usize) -> [&[Lanes]; 2] {
        let has_second = (2 * index + 1) * self.stride < self.panels.len();
        [self.panel(2 * index), self.panel(2 * index + usize::from(has_second))]
    }
}

/// One strip of a layer's weights `[inputs × outputs]`, packed for each direction.
pub struct PackedWeights {
    pub(super) forward: PackedColumns,
    /// The transpose; empty where no gradient flows back through the layer.
    pub(super) backward: PackedColumns,
}

impl PackedWeights {
    pub fn new(backend: Backend, inputs: usize, outputs: usize, backward: bool) -> Self {
        let mut forward = PackedColumns::new(backend, inputs.next_multiple_of(LANES), outputs);
        forward.words = backend.words(inputs);
        let backward = PackedColumns {
            words: backend.words(outputs),
            ..PackedColumns::new(backend, STRIP, if backward { inputs } else { 0 })
        };
        Self { forward, backward }
    }

    /// Takes in the 16 rows of the strip that belong to input panel number `input_panel`.
    pub fn fill(&mut self, backend: Backend, input_panel: usize, values: &[Lanes]) {
        self.forward.fill_at(backend, input_panel * backend.words(LANES), values, LANES);
        let backward = &mut self.backward;
        if backward.panels.is_empty() {
            return;
        }
        let squares = values.as_chunks::<LANES>().0;
        let transposed = backward.panels[input_panel * backward.stride..].as_chunks_mut().0;
        on_unit!(backend, unit =>
            f32: for (to, from) in transposed.iter_mut().zip(squares) {
                transpose(backend.isa, to, from);
            },
            bf16: {
                let mut paired = [Lanes::ZERO; LANES];
                let second = squares.get(1).unwrap_or(&[Lanes::ZERO; LANES]);
                pair_across(unit, &mut paired, &squares[0], second);
                transpose(backend.isa, &mut transposed[0], &paired);
            }
        );
    }
}

#[cfg(any(test, target_arch = "x86_64"))]
#[inline(always)]
fn pair_across<const ROWS: usize>(
    unit: impl Bf16Packing,
    words: &mut [Lanes; ROWS],
    first: &[Lanes; ROWS],
    second: &[Lanes; ROWS],
) {
    for row in 0..ROWS {
        words[row] = unit.pair_across(&first[row], &second[row]);
    }
}

/// Transposes a 16 × 16 square of words.
pub fn transpose(isa: Level, to: &mut [Lanes; LANES], from: &[Lanes; LANES]) {
    /// Four perfect shuffles turn the four bits of the row number into those of the lane number.
    #[inline(always)]
    fn shuffled<S: Simd>(rows: [super::Vector<S>; LANES]) -> [super::Vector<S>; LANES] {
        let mut next = rows;
        for row in 0..LANES / 2 {
            (next[2 * row], next[2 * row + 1]) = rows[row].interleave(rows[row + LANES / 2]);
        }
        next
    }

    dispatch!(isa, simd => {
        let mut rows = [Lanes::ZERO.load(simd); LANES];
        for (row, lanes) in rows.iter_mut().zip(from) {
            *row = lanes.load(simd);
        }
        for (lanes, row) in to.iter_mut().zip(&shuffled(shuffled(shuffled(shuffled(rows))))) {
            lanes.store(*row);
        }
    });
}
