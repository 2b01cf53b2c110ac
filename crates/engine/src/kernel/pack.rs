//! Operands in the order and precision that the tile reads them.
//!
//! Each is filled from f32 a strip at a time, while that strip is still in the first-level cache.
//! A strip is a slice of one or two panels, one after the other.

use fearless_simd::{Level, Simd, SimdBase, dispatch};

use super::backend::{Backend, on_unit};
use super::lanes::{LANES, Lanes, STRIP, TILE_ROWS, zeros};
#[cfg(any(test, target_arch = "x86_64"))]
use super::unit::Pairing;

/// A matrix whose columns a product sums over: `[tile of 8 rows][16 words][row]`.
pub struct PackedRows {
    tiles: Vec<[Lanes; TILE_ROWS]>,
    /// In int16, one for each of `tiles`.
    scales: Vec<f32>,
    /// The groups of 16 words in a row.
    depth: usize,
}

impl PackedRows {
    pub fn new(backend: Backend, max_rows: usize, max_columns: usize) -> Self {
        let depth = backend.words(max_columns).div_ceil(LANES);
        let len = max_rows.div_ceil(TILE_ROWS) * depth;
        Self { tiles: vec![[Lanes::ZERO; TILE_ROWS]; len], scales: vec![0.0; len], depth }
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
            paired: for (index, (tile, first)) in tiles {
                let second = second.get(index).unwrap_or(&[Lanes::ZERO; TILE_ROWS]);
                let factor = unit.fit_scale([&first[..], second], &mut self.scales[index * self.depth + strip]);
                pair_across(unit, &mut tile[strip], [first, second], factor);
            }
        );
    }

    /// Its groups of words, and their scales.
    #[inline(always)]
    pub(super) fn tile(&self, index: usize) -> (&[[Lanes; TILE_ROWS]], &[f32]) {
        let start = index * self.depth;
        (&self.tiles[start..][..self.depth], &self.scales[start..][..self.depth])
    }
}

/// A matrix whose rows a product sums over: `[panel][word]`.
pub struct PackedColumns {
    panels: Vec<Lanes>,
    /// In int16, one for each column.
    scales: Vec<Lanes>,
    stride: usize,
    /// The words in use in each panel.
    words: usize,
}

impl PackedColumns {
    pub fn new(backend: Backend, max_rows: usize, columns: usize) -> Self {
        let stride = backend.words(max_rows.next_multiple_of(TILE_ROWS));
        let words = backend.words(max_rows);
        let panels = columns.div_ceil(LANES);
        Self { panels: zeros(panels * stride), scales: zeros(panels), stride, words }
    }

    /// Takes in strip number `strip`, whose panels have `rows` rows and then padding up to a tile.
    pub fn fill(&mut self, backend: Backend, strip: usize, values: &[Lanes], rows: usize) {
        self.words = backend.words(rows);
        let from = values.chunks_exact(rows.next_multiple_of(TILE_ROWS));
        let panels = self.panels[2 * strip * self.stride..].chunks_exact_mut(self.stride).zip(from);
        on_unit!(backend, unit =>
            f32: panels.for_each(|(words, panel)| words[..panel.len()].copy_from_slice(panel)),
            paired: for ((words, panel), scales) in panels.zip(&mut self.scales[2 * strip..]) {
                pair_down(unit, words, panel, &unit.fit_lane_scales([panel], scales));
            }
        );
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
            paired: for ((words, (first, second)), scales) in panels.zip(&mut self.scales) {
                let factors = unit.fit_lane_scales([&first[..pixels], &second[..pixels]], scales);
                for ((word, upper), lower) in words[..pixels].iter_mut().zip(first).zip(second) {
                    *word = unit.pair_down(upper, lower, &factors);
                }
            }
        );
    }

    #[inline(always)]
    pub(super) fn scales(&self, panel: usize) -> &Lanes {
        &self.scales[panel.min(self.scales.len() - 1)]
    }

    /// The 16 words from `start` on, unless it is empty.
    #[inline(always)]
    fn square(&mut self, start: usize) -> Option<&mut [Lanes; LANES]> {
        self.panels.get_mut(start..)?.first_chunk_mut()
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
    /// In int16, one for each strip of the inputs. It serves both directions.
    pub(super) scales: Vec<f32>,
}

impl PackedWeights {
    pub fn new(backend: Backend, inputs: usize, outputs: usize, backward: bool) -> Self {
        let mut forward = PackedColumns::new(backend, inputs.next_multiple_of(LANES), outputs);
        forward.words = backend.words(inputs);
        let backward = PackedColumns {
            words: backend.words(outputs),
            ..PackedColumns::new(backend, STRIP, if backward { inputs } else { 0 })
        };
        Self { forward, backward, scales: vec![0.0; inputs.div_ceil(STRIP)] }
    }

    /// Takes in the rows that belong to strip number `strip` of the inputs, as `[input panel][panel][16 inputs]`.
    pub fn fill(&mut self, backend: Backend, strip: usize, values: &[Lanes]) {
        let Self { forward, backward, .. } = self;
        let of_panels =
            (2 * strip..).zip(values.as_chunks::<LANES>().0.chunks_exact(forward.scales.len()));
        let (words, stride) = (backend.words(LANES), backward.stride);
        on_unit!(backend, unit =>
            f32: for (input_panel, squares) in of_panels {
                for (panel, square) in squares.iter().enumerate() {
                    forward.panels[panel * forward.stride + input_panel * words..][..LANES].copy_from_slice(square);
                    if let Some(to) = backward.square(input_panel * stride + panel * LANES) {
                        transpose(backend.isa, to, square);
                    }
                }
            },
            paired: {
                let factor = unit.fit_scale([values], &mut self.scales[strip]);
                for (input_panel, squares) in of_panels {
                    for (panel, square) in squares.iter().enumerate() {
                        let to = &mut forward.panels[panel * forward.stride + input_panel * words..];
                        pair_down(unit, to, square, &Lanes([factor; LANES]));
                    }
                    if let Some(to) = backward.square(input_panel * stride) {
                        let mut paired = [Lanes::ZERO; LANES];
                        let second = squares.get(1).unwrap_or(&[Lanes::ZERO; LANES]);
                        pair_across(unit, &mut paired, [&squares[0], second], factor);
                        transpose(backend.isa, to, &paired);
                    }
                }
            }
        );
    }
}

#[cfg(any(test, target_arch = "x86_64"))]
#[inline(always)]
fn pair_across<const ROWS: usize>(
    unit: impl Pairing,
    words: &mut [Lanes; ROWS],
    [first, second]: [&[Lanes; ROWS]; 2],
    factor: f32,
) {
    for row in 0..ROWS {
        words[row] = unit.pair_across(&first[row], &second[row], factor);
    }
}

#[cfg(any(test, target_arch = "x86_64"))]
#[inline(always)]
fn pair_down(unit: impl Pairing, words: &mut [Lanes], panel: &[Lanes], factors: &Lanes) {
    for (word, [upper, lower]) in words.iter_mut().zip(panel.as_chunks().0) {
        *word = unit.pair_down(upper, lower, factors);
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
