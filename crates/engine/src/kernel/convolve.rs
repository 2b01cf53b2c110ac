//! A convolution as the matrix product, with no matrix of patches.
//!
//! An image is kept as `[panel][pixel]`, like a matrix with a row for each pixel. Packed, it gains a
//! border of zeros, so every pixel's patch lies at the same offsets from its corner. A layer's
//! weights are `[(kernel row, kernel column, channel) × output]`.

use super::backend::{Backend, on_unit};
use super::cpu::Ahead;
use super::lanes::{LANES, Lanes, TILE_ROWS, flat, flat_mut, zeros};
use super::matmul::{FROM_ZERO, Operands, Tile, matmul};
use super::pack::{PackedColumns, PackedWeights};
#[cfg(any(test, target_arch = "x86_64"))]
use super::unit::Pairing;
use super::unit::{MAX_RUN_WORDS, Unit};

/// A gradient is summed over this many words at a time, so that both operands stay in the cache.
const WORDS_PER_SWEEP: usize = 200;
/// A cache line is fetched ahead for this many words summed, which is about what memory can deliver.
const WORDS_PER_LINE_AHEAD: usize = 2;
/// In one go, more would fill the queue of loads and stall.
const MOST_LINES_AHEAD: usize = 40;

/// An image, and the square that slides over it.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub height: usize,
    pub width: usize,
    /// Even. The lanes past them in the image's last panel are zero.
    pub channels: usize,
    /// Odd.
    pub kernel: usize,
}

impl Window {
    pub fn pixels(&self) -> usize {
        self.height * self.width
    }

    /// The rows of each of its panels.
    pub fn rows(&self) -> usize {
        self.pixels().next_multiple_of(TILE_ROWS)
    }

    /// The numbers in a patch.
    pub fn inputs(&self) -> usize {
        self.kernel * self.kernel * self.channels
    }

    /// Each panel of `image`, without the rows that only fill up a tile.
    #[cfg(any(test, target_arch = "x86_64"))]
    fn panels(self, image: &[Lanes]) -> impl Iterator<Item = &[Lanes]> {
        let panels = image.chunks(self.rows()).take(self.channels.div_ceil(LANES));
        panels.map(move |panel| &panel[..self.pixels()])
    }
}

/// Planes of `[row][column][word]`, each within a border.
struct Bordered {
    window: Window,
    words: Vec<Lanes>,
    /// In int16, the one of all its words.
    scale: f32,
    pixel_words: usize,
    /// From the corner of a patch to its middle pixel.
    center: usize,
    /// Where the patch of each pixel of each plane starts.
    corners: Vec<u32>,
    /// From the corner of a patch to each of its words.
    offsets: Vec<u32>,
}

impl Bordered {
    fn new(window: Window, planes: usize, pixel_words: usize) -> Self {
        let line_words = (window.width + window.kernel - 1) * pixel_words;
        let plane_words = (window.height + window.kernel - 1) * line_words;
        let corner = |pixel: usize| {
            let (plane, pixel) = (pixel / window.pixels(), pixel % window.pixels());
            let (row, column) = (pixel / window.width, pixel % window.width);
            (plane * plane_words + row * line_words + column * pixel_words) as u32
        };
        let run = window.kernel * pixel_words;
        let offset = |word: usize| (word / run * line_words + word % run) as u32;
        Self {
            window,
            words: zeros(planes * plane_words / LANES + 2),
            scale: 0.0,
            pixel_words,
            center: window.kernel / 2 * (line_words + pixel_words),
            corners: (0..planes * window.pixels()).map(corner).collect(),
            offsets: (0..window.kernel * run).map(offset).collect(),
        }
    }

    /// Fills a plane from `vector(pixel, number)`. Vectors are written whole and in order: the zeros
    /// that spill out of a pixel land on the border or on pixels yet to come.
    #[inline(always)]
    fn fill(&mut self, plane: usize, vector: impl Fn(usize, usize) -> Lanes) {
        let (pixels, vectors) = (self.window.pixels(), self.pixel_words.div_ceil(LANES));
        let words = &mut flat_mut(&mut self.words)[self.center..];
        for (pixel, &corner) in self.corners[plane * pixels..][..pixels].iter().enumerate() {
            words[corner as usize..][..LANES].copy_from_slice(&vector(pixel, 0).0);
            for number in 1..vectors {
                words[corner as usize + number * LANES..][..LANES]
                    .copy_from_slice(&vector(pixel, number).0);
            }
        }
    }
}

/// An image whose patches a product sums over.
pub struct PackedImage(Bordered);

impl PackedImage {
    pub fn new(backend: Backend, window: Window) -> Self {
        let mut image = Bordered::new(window, 1, backend.words(window.channels));
        // The rows that only fill up a tile repeat the first pixel.
        image.corners.resize(window.rows(), 0);
        Self(image)
    }

    pub fn fill(&mut self, backend: Backend, image: &[Lanes]) {
        let rows = self.0.window.rows();
        on_unit!(backend, unit =>
            f32: self.0.fill(0, #[inline(always)] |pixel, panel| image[panel * rows + pixel]),
            paired: {
                let image = &image[..self.0.window.channels.div_ceil(LANES) * rows];
                let factor = unit.fit_scale(self.0.window.panels(image), &mut self.0.scale);
                self.0.fill(0, #[inline(always)] |pixel, strip| {
                    let second = image.get((2 * strip + 1) * rows + pixel).unwrap_or(&Lanes::ZERO);
                    unit.pair_across(&image[2 * strip * rows + pixel], second, factor)
                })
            }
        );
    }
}

/// Two images whose pixels a product sums over. In 16 bits a word pairs the same pixel of both, which
/// keeps its partner under any shift.
pub struct PackedPair(Bordered);

impl PackedPair {
    pub fn new(backend: Backend, window: Window) -> Self {
        let mut pair = Bordered::new(window, backend.words(2), window.channels);
        // The inputs that only fill up a tile repeat the first.
        pair.offsets.resize(window.inputs().next_multiple_of(TILE_ROWS), 0);
        Self(pair)
    }

    pub fn words(&self) -> &[Lanes] {
        &self.0.words
    }

    pub fn fill(&mut self, backend: Backend, images: [&[Lanes]; 2]) {
        let rows = self.0.window.rows();
        on_unit!(backend, unit =>
            f32: for (plane, image) in images.into_iter().enumerate() {
                self.0.fill(plane, #[inline(always)] |pixel, panel| image[panel * rows + pixel]);
            },
            paired: {
                let panels = self.0.window.panels(images[0]).chain(self.0.window.panels(images[1]));
                let factors = Lanes([unit.fit_scale(panels, &mut self.0.scale); LANES]);
                self.0.fill(0, #[inline(always)] |pixel, panel| {
                    let at = panel * rows + pixel;
                    unit.pair_down(&images[0][at], &images[1][at], &factors)
                })
            }
        );
    }
}

/// `out = patches · weights + bias`, for one strip of the output channels.
pub fn convolve(
    backend: Backend,
    out: &mut [Lanes],
    image: &PackedImage,
    weights: &PackedWeights,
    bias: &[Lanes],
    ahead: &Ahead,
) {
    let (Bordered { window, words, corners, offsets, scale, .. }, right) =
        (&image.0, weights.forward.strip(0));
    let of_run = |run: usize| scale * weights.scales[run];
    let scales = Scales { run_words: LANES, of_run, of_lanes: [&Lanes::ONE; 2] };
    let operands =
        Patches { words: flat(words), of_rows: corners, of_sum: offsets, right, scales, ahead };
    matmul(backend, out, window.rows(), Some(bias), &operands);
}

/// Adds `patchesᵀ · grads` of a pair of images to `out`, or with `is_first` replaces it, for strip
/// number `strip` of the output channels. `out` is `[input panel][panel][16 inputs]`, and what it
/// holds past the last input means nothing.
pub fn convolve_gradient(
    backend: Backend,
    out: &mut [Lanes],
    images: &PackedPair,
    grads: &PackedColumns,
    strip: usize,
    is_first: bool,
    ahead: &Ahead,
) {
    let (left, [first, second]) = (&images.0, grads.strip(strip));
    let chunk = out.len() / left.window.inputs().div_ceil(LANES);
    let sweep = left.corners.len().div_ceil(left.corners.len().div_ceil(WORDS_PER_SWEEP));
    let sweeps = left.corners.chunks(sweep).zip(first.chunks(sweep)).zip(second.chunks(sweep));
    for (index, ((corners, first), second)) in sweeps.enumerate() {
        let start = FROM_ZERO.filter(|_| is_first && index == 0);
        for (values, offsets) in out.chunks_exact_mut(chunk).zip(left.offsets.chunks(LANES)) {
            let (words, right) = (flat(&left.words), [first, second]);
            let of_lanes = [grads.scales(2 * strip), grads.scales(2 * strip + 1)];
            let scales = Scales { run_words: MAX_RUN_WORDS, of_run: |_| left.scale, of_lanes };
            let operands =
                Patches { words, of_rows: offsets, of_sum: corners, right, scales, ahead };
            matmul(backend, values, LANES, start, &operands);
        }
    }
}

/// What takes a scaled unit's sums back to numbers.
struct Scales<'a, F> {
    /// Words are summed in runs of this many.
    run_words: usize,
    of_run: F,
    /// For each panel.
    of_lanes: [&'a Lanes; 2],
}

/// A left operand whose words lie at a place for their row plus a place along the sum. Forward, the
/// rows are pixels and the sum runs over a patch. For the gradient it is the other way round.
struct Patches<'a, F> {
    words: &'a [f32],
    of_rows: &'a [u32],
    /// Rising.
    of_sum: &'a [u32],
    right: [&'a [Lanes]; 2],
    scales: Scales<'a, F>,
    ahead: &'a Ahead,
}

impl<F: Fn(usize) -> f32> Operands for Patches<'_, F> {
    #[inline(always)]
    fn add_to<U: Unit, const ROWS: usize, const PANELS: usize>(
        &self,
        tile: &mut Tile<U, ROWS, PANELS>,
    ) {
        let (of_sum, of_rows) =
            (self.of_sum, self.of_rows.get(tile.first_row..tile.first_row + ROWS));
        let Some((of_rows, &last)) = of_rows.zip(of_sum.last()) else { return };
        // Slices of one length share one bounds check.
        let mut rows = [&self.words[..0]; ROWS];
        for (row, &start) in rows.iter_mut().zip(of_rows) {
            *row = &self.words[start as usize..][..last as usize + 1];
        }
        self.ahead.fetch((of_sum.len() / WORDS_PER_LINE_AHEAD).min(MOST_LINES_AHEAD));
        let (right, of_lanes) =
            (tile.pick(|panel| self.right[panel]), tile.pick(|panel| self.scales.of_lanes[panel]));
        let run_words = if U::IS_SCALED { self.scales.run_words } else { usize::MAX };
        for (run, of_sum) in of_sum.chunks(run_words).enumerate() {
            tile.add(
                #[inline(always)]
                |word, row| rows[row][of_sum[word] as usize],
                right.map(|right| &right[run * run_words..]),
                of_sum.len(),
                |_| (self.scales.of_run)(run),
                of_lanes,
            );
        }
    }
}
