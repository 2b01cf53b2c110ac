//! Every kernel, with every instruction set that this CPU has, against its plain twin.

use fearless_simd::{Level, SimdBase, dispatch};
use ndarray::Array2;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::backend::Products;
use super::math::{Draws, exp, ln, normal_cdf_and_density, sigmoid};
use super::unit::{Pairing, Unit};
use super::*;
use crate::base::random::Key;

/// The bf16 instructions, a number at a time, so that their packing is tested on any CPU.
#[derive(Clone, Copy)]
pub(super) struct PlainBf16;

/// To the nearest bf16, a tie going to the even one.
fn rounded(value: f32) -> f32 {
    let bits = value.to_bits();
    f32::from_bits((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff_0000)
}

fn paired(first: f32, second: f32) -> f32 {
    f32::from_bits(rounded(first).to_bits() >> 16 | rounded(second).to_bits())
}

impl Unit for PlainBf16 {
    type Sums = Lanes;
    const WIDE: bool = true;

    fn load(self, lanes: &Lanes) -> Lanes {
        *lanes
    }

    fn store(self, sums: Lanes, lanes: &mut Lanes) {
        *lanes = sums;
    }

    fn multiply_add(self, sums: Lanes, left: f32, right: &Lanes) -> Lanes {
        let halves =
            |word: f32| [word.to_bits() << 16, word.to_bits() & 0xffff_0000].map(f32::from_bits);
        Lanes(std::array::from_fn(|lane| {
            let (left, right) = (halves(left), halves(right.0[lane]));
            sums.0[lane] + left[0] * right[0] + left[1] * right[1]
        }))
    }
}

impl Pairing for PlainBf16 {
    fn pair_across(self, first_half: &Lanes, second_half: &Lanes, _: f32) -> Lanes {
        let row = [first_half.0, second_half.0].concat();
        Lanes(std::array::from_fn(|word| paired(row[2 * word], row[2 * word + 1])))
    }

    fn pair_down(self, upper: &Lanes, lower: &Lanes, _: &Lanes) -> Lanes {
        Lanes(std::array::from_fn(|lane| paired(upper.0[lane], lower.0[lane])))
    }
}

fn levels() -> Vec<Level> {
    let mut levels = vec![Level::new(), Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Level::Avx2));
    levels.dedup_by_key(|isa| std::mem::discriminant(isa));
    levels
}

fn backends() -> impl Iterator<Item = Backend> {
    let plain = Backend { isa: Level::baseline(), products: Products::PlainBf16 };
    levels()
        .into_iter()
        .map(|isa| Backend { isa, products: Products::F32 })
        .chain([plain])
        .chain(Backend::bf16())
        .chain(Backend::all_int16())
}

/// `matrix` as bf16 has it, if the back end is that.
fn as_held(backend: Backend, matrix: &Array2<f32>) -> Array2<f32> {
    if is_int16(backend) || backend.is_f32() { matrix.clone() } else { matrix.mapv(rounded) }
}

fn is_int16(backend: Backend) -> bool {
    let kind = |backend: Backend| std::mem::discriminant(&backend.products);
    Backend::all_int16().any(|int16| kind(int16) == kind(backend))
}

fn random(rows: usize, columns: usize, key: Key) -> Array2<f32> {
    Array2::from_shape_fn((rows, columns), |(row, column)| {
        key.with(row).with(column).unit() as f32 * 2.0 - 1.0
    })
}

/// `rows` rows of a strip from `first_row` on, padded with zeros.
fn strip_of(matrix: &Array2<f32>, strip: usize, first_row: usize, rows: usize) -> Vec<Lanes> {
    let lanes = |index: usize| {
        let (row, column) = (first_row + index % rows, strip * STRIP + index / rows * LANES);
        Lanes(std::array::from_fn(|lane| matrix.get((row, column + lane)).copied().unwrap_or(0.0)))
    };
    (0..panels_in_strip(matrix.ncols(), strip) * rows).map(lanes).collect()
}

fn packed(backend: Backend, matrix: &Array2<f32>) -> (PackedRows, PackedColumns) {
    let ((rows, columns), padded) = (matrix.dim(), matrix.nrows().next_multiple_of(TILE_ROWS));
    // Room for more than is used, as a last, short batch has.
    let mut by_row = PackedRows::new(backend, rows + 20, columns + 40);
    let mut by_column = PackedColumns::new(backend, rows + 20, columns);
    by_row.set_columns(backend, columns);
    for strip in 0..columns.div_ceil(STRIP) {
        by_row.fill(backend, strip, &strip_of(matrix, strip, 0, padded), padded);
        by_column.fill(backend, strip, &strip_of(matrix, strip, 0, padded), rows);
    }
    (by_row, by_column)
}

fn packed_weights(backend: Backend, weights: &Array2<f32>) -> Vec<PackedWeights> {
    let (inputs, outputs) = weights.dim();
    let strip = |strip: usize| {
        let mut packed =
            PackedWeights::new(backend, inputs, (outputs - strip * STRIP).min(STRIP), true);
        let panels = (0..inputs).step_by(LANES).map(|first| strip_of(weights, strip, first, LANES));
        for (index, pair) in Vec::from_iter(panels).chunks(2).enumerate() {
            packed.fill(backend, index, &pair.concat());
        }
        packed
    };
    (0..outputs.div_ceil(STRIP)).map(strip).collect()
}

#[track_caller]
fn assert_gives(backend: Backend, expected: Vec<Lanes>, product: impl FnOnce(&mut [Lanes])) {
    let mut found = vec![Lanes([f32::NAN; LANES]); expected.len()];
    product(&mut found);
    // int16 rounds each number by up to 1/8,190 of its block's largest, over sums of up to 1,000 terms.
    let tolerance = if is_int16(backend) { 6e-3 } else { 1e-4 };
    for (found, expected) in flat(&found).iter().zip(flat(&expected)) {
        assert!((found - expected).abs() < tolerance, "{found} is not {expected}");
    }
}

/// `[pixel × input]`, from an image of `[pixel × channel]`.
fn patches(window: Window, image: &Array2<f32>) -> Array2<f32> {
    let Window { height, width, channels, kernel } = window;
    Array2::from_shape_fn((window.pixels(), window.inputs()), |(pixel, input)| {
        let row = (pixel / width + input / channels / kernel).wrapping_sub(kernel / 2);
        let column = (pixel % width + input / channels % kernel).wrapping_sub(kernel / 2);
        if row < height && column < width {
            image[[row * width + column, input % channels]]
        } else {
            0.0
        }
    })
}

/// Mostly narrow, and now and then long enough to be summed in several sweeps.
fn width() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 1..100usize, 1 => 250..300usize]
}

impl AsRef<PackedWeights> for PackedWeights {
    fn as_ref(&self) -> &Self {
        self
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_three_products_match_ndarray_on_ragged_shapes(rows in 1..70usize, inputs in width(), outputs in width(), seed: u64) {
        let (key, padded) = (Key(seed), rows.next_multiple_of(TILE_ROWS));
        let (x, w, dy) = (random(rows, inputs, key.with(0)), random(inputs, outputs, key.with(1)), random(rows, outputs, key.with(2)));
        let bias = random(1, outputs, key.with(3));
        for backend in backends() {
            let [plain_x, plain_w, plain_dy] = [&x, &w, &dy].map(|matrix| as_held(backend, matrix));
            let ((x_rows, x_columns), (dy_rows, dy_columns), weights) = (packed(backend, &x), packed(backend, &dy), packed_weights(backend, &w));
            let mut y = Array2::zeros((padded, outputs)) + &bias;
            y.slice_mut(ndarray::s![..rows, ..]).scaled_add(1.0, &plain_x.dot(&plain_w));
            // The batch given as two equal blocks has twice the gradient.
            let (dx, dw) = (plain_dy.dot(&plain_w.t()), plain_x.t().dot(&plain_dy) * 2.0);
            for (strip, weights) in weights.iter().enumerate() {
                assert_gives(backend, strip_of(&y, strip, 0, padded), |out| forward(backend, out, padded, &x_rows, weights, &strip_of(&bias, strip, 0, 1)));
                let [all, first] = [forward, forward_one_row].map(|product| {
                    let mut out = strip_of(&y, strip, 0, padded).iter().map(|_| Lanes::ZERO).collect::<Vec<_>>();
                    product(backend, &mut out, padded, &x_rows, weights, &strip_of(&bias, strip, 0, 1));
                    out.into_iter().step_by(padded).collect::<Vec<_>>()
                });
                assert_eq!(all, first);
                for panel in 0..inputs.div_ceil(LANES) {
                    let blocks = [(&x_columns, &dy_columns); 2].into_iter();
                    assert_gives(backend, strip_of(&dw, strip, panel * LANES, LANES), |out| gradient(backend, out, blocks, panel..panel + 1, strip));
                }
            }
            for strip in 0..inputs.div_ceil(STRIP) {
                assert_gives(backend, strip_of(&dx, strip, 0, padded), |out| backward(backend, out, padded, &dy_rows, &weights, strip));
            }
        }
    }

    #[test]
    fn a_convolution_and_its_gradient_match_products_with_the_patches(
        (height, width) in prop_oneof![6 => (1..7usize, 1..7usize), 1 => Just((15, 16))],
        half_channels in 1..20usize, reach in 0..3usize, outputs in 1..50usize, seed: u64,
    ) {
        let window = Window { height, width, channels: 2 * half_channels, kernel: 2 * reach + 1 };
        let (key, pixels, rows) = (Key(seed), window.pixels(), window.rows());
        let [images, grads] = [window.channels, outputs].map(|columns| [0, 1].map(|image| random(pixels, columns, key.with(columns).with(image)) / 4.0));
        let (w, bias) = (random(window.inputs(), outputs, key.with(100)), random(1, outputs, key.with(101)));
        let panels = |matrix: &Array2<f32>| (0..matrix.ncols().div_ceil(STRIP)).flat_map(|strip| strip_of(matrix, strip, 0, rows)).collect::<Vec<_>>();
        for backend in backends() {
            let plain = |matrix: &Array2<f32>| as_held(backend, matrix);
            let [first, second] = [0, 1].map(|image| plain(&patches(window, &images[image])));
            let y = first.dot(&plain(&w)) + &bias;
            // The pair given twice has twice the gradient.
            let dw = (first.t().dot(&plain(&grads[0])) + second.t().dot(&plain(&grads[1]))) * 2.0;
            let (mut image, mut pair) = (PackedImage::new(backend, window), PackedPair::new(backend, window));
            let mut paired_grads = PackedColumns::new(backend, 2 * pixels, outputs);
            image.fill(backend, &panels(&images[0]));
            pair.fill(backend, [&panels(&images[0]), &panels(&images[1])]);
            paired_grads.fill_pair(backend, [&panels(&grads[0]), &panels(&grads[1])], pixels);
            for (strip, weights) in packed_weights(backend, &w).iter().enumerate() {
                assert_gives(backend, strip_of(&y, strip, 0, rows), |out| {
                    convolve(backend, out, &image, weights, &strip_of(&bias, strip, 0, 1), &Ahead::default());
                    out.chunks_mut(rows).for_each(|panel| panel[pixels..].fill(Lanes::ZERO));
                });
                let input_panels = 0..window.inputs().div_ceil(LANES);
                assert_gives(backend, input_panels.flat_map(|panel| strip_of(&dw, strip, panel * LANES, LANES)).collect(), |out| {
                    [true, false].into_iter().for_each(|is_first| convolve_gradient(backend, out, &pair, &paired_grads, strip, is_first, &Ahead::default()));
                    let last = out.rchunks_mut(LANES).take(panels_in_strip(outputs, strip));
                    last.for_each(|panel| panel[(window.inputs() - 1) % LANES + 1..].fill(Lanes::ZERO));
                });
            }
        }
    }

    #[test]
    fn the_vector_functions_match_the_standard_library(x in -80.0..80.0f32, near in -6.0..6.0f32, positive in 1e-30..1e30f32) {
        for isa in levels() {
            let found = dispatch!(isa, simd => {
                let [x, near, positive] = [x, near, positive].map(|value| Vector::splat(simd, value));
                let (cdf, density) = normal_cdf_and_density(near);
                [exp(x), exp(near), ln(positive), ln(near.abs() + 1.0), sigmoid(near, 2.0), density, cdf].map(|vector| vector[7])
            });
            let (x, near, positive) = (f64::from(x), f64::from(near), f64::from(positive));
            let density = |t: f64| (-t * t / 2.0).exp() / std::f64::consts::TAU.sqrt();
            let cdf = 0.5 + (0..4000).map(|step| density(near * (f64::from(step) + 0.5) / 4000.0) * near / 4000.0).sum::<f64>();
            let relative = [x.exp(), near.exp(), positive.ln(), near.abs().ln_1p(), 1.0 / (1.0 + (-2.0 * near).exp()), density(near)];
            for (found, expected) in found.iter().zip(relative) {
                prop_assert!((f64::from(*found) - expected).abs() < 6e-6 * expected.abs() + 1e-7, "{found} is not {expected}");
            }
            prop_assert!((f64::from(found[6]) - cdf).abs() < 2e-6);
        }
    }
}

#[test]
fn normal_draws_have_the_normal_moments_and_are_uncorrelated() {
    for isa in levels() {
        let mut values = Vec::new();
        dispatch!(isa, simd => for stream in 0..200 {
            let mut draws = Draws::new(simd, Key(7).with(stream));
            (0..100).for_each(|_| values.extend(draws.normal().to_array().map(f64::from)));
        });
        let moment =
            |power| values.iter().map(|value| value.powi(power)).sum::<f64>() / values.len() as f64;
        assert!(
            moment(1).abs() < 0.01
                && (moment(2) - 1.0).abs() < 0.01
                && (moment(4) - 3.0).abs() < 0.06
        );
        for lag in [1, LANES, 100 * LANES] {
            let correlation = values.iter().zip(&values[lag..]).map(|(a, b)| a * b).sum::<f64>()
                / values.len() as f64;
            assert!(correlation.abs() < 0.01, "{correlation} at lag {lag}");
        }
    }
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn denormals_are_flushed_only_while_asked() {
    use std::hint::black_box;

    let halved = || black_box(black_box(f32::MIN_POSITIVE) * 0.5).to_bits();
    // SAFETY: nothing unsafe runs meanwhile.
    #[allow(unsafe_code)]
    let flush = unsafe { super::cpu::FlushDenormals::begin() };
    assert_eq!(halved(), 0);
    drop(flush);
    assert_ne!(halved(), 0);
}

#[test]
fn int16_keeps_blocks_of_any_size_apart_and_its_longest_sums_do_not_overflow() {
    // Each tile of rows and each strip has a magnitude of its own, and every number is its block's largest.
    let x = Array2::from_shape_fn((200, 64), |(row, column)| {
        1e-9 * 3f32.powi((row / 8 + column / 32) as i32)
    });
    let w = Array2::from_shape_fn((64, 32), |(input, _)| -1e3 * 7f32.powi(input as i32 / 32));
    let ones = Array2::from_elem((200, 32), 1.0);
    let assert_near = |found: &[Lanes], expected: Vec<Lanes>| {
        for (found, expected) in flat(found).iter().zip(flat(&expected)) {
            assert!((found / expected - 1.0).abs() < 1e-5, "{found} is not {expected}");
        }
    };
    for backend in Backend::all_int16() {
        let (mut out, weights) = (zeros(2 * 200), &packed_weights(backend, &w)[0]);
        forward(backend, &mut out, 200, &packed(backend, &x).0, weights, &[Lanes::ZERO; 2]);
        assert_near(&out, strip_of(&x.dot(&w), 0, 0, 200));
        let columns = packed(backend, &ones).1;
        gradient(backend, &mut out[..2 * LANES], [(&columns, &columns)].into_iter(), 0..1, 0);
        assert_near(&out[..2 * LANES], vec![Lanes([200.0; LANES]); 2 * LANES]);

        let mut diverged = x.clone();
        diverged[[3, 40]] = f32::NAN;
        forward(backend, &mut out, 200, &packed(backend, &diverged).0, weights, &[Lanes::ZERO; 2]);
        assert!(out[3].0[0].is_nan() && out[8].0[0].is_finite());
    }
}
