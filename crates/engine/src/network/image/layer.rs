//! A convolutional layer on one image: convolve, normalise, pool, then activate.
//!
//! Its parameters are strips, as a dense layer's are. Batch normalisation follows PyTorch's
//! `BatchNorm2d`, and takes its statistics over every pixel before pooling.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::{ConvShape, pool};
use crate::kernel::{
    self, Ahead, Backend, LANES, Lanes, PackedImage, PackedWeights, STRIP, Vector, panels_in_strip,
};
use crate::network::LayerShape;
use crate::network::activation::{self, Slopes};
use crate::network::norm::EPSILON;
use crate::network::scratch::UnitVectors;
use crate::network::strip::{Strip, UnitVector, UnitVector::*};
use crate::random::Key;
use crate::spec::Activation;

pub struct ConvLayer {
    pub shape: ConvShape,
    pub strips: Vec<Strip>,
    /// For each strip of the input channels, the weights that take deltas back: transposed, with the
    /// kernel turned by half a circle. Empty where no gradient flows back through the layer.
    turned: Vec<PackedWeights>,
}

/// A channel's normalisation: (sum − mean) · scale + bias.
struct Affine<S: Simd> {
    mean: Vector<S>,
    inverse_deviation: Vector<S>,
    scale: Vector<S>,
    bias: Vector<S>,
}

impl ConvLayer {
    pub fn zeroed(backend: Backend, shape: ConvShape, layer: usize, backward: bool) -> Self {
        let padded = LayerShape { inputs: shape.window.inputs(), ..shape.over_patch() };
        let strips = (0..shape.channels.div_ceil(STRIP))
            .map(|index| Strip::zeroed(backend, padded, layer, index, false));
        let inputs = if backward { shape.window.channels } else { 0 };
        let turned = (0..inputs.div_ceil(STRIP)).map(|strip| {
            let outputs = panels_in_strip(inputs, strip) * LANES;
            PackedWeights::new(backend, shape.unpooled().inputs(), outputs, false)
        });
        Self { shape, strips: strips.collect(), turned: turned.collect() }
    }

    pub fn pack(&mut self, backend: Backend) {
        self.strips.iter_mut().for_each(|strip| strip.pack(backend));
        let (window, panels) = (self.shape.window, self.shape.panels());
        let taps = window.kernel.pow(2);
        for (strip, turned) in self.turned.iter_mut().enumerate() {
            let mut squares = [[Lanes::ZERO; LANES]; 2];
            let squares = &mut squares[..panels_in_strip(window.channels, strip)];
            for (tap, panel) in (0..taps).flat_map(|tap| (0..panels).map(move |panel| (tap, panel)))
            {
                let from = &self.strips[panel / 2];
                for (input_panel, square) in (2 * strip..).zip(&mut *squares) {
                    let input = (taps - 1 - tap) * window.channels + input_panel * LANES;
                    let weights = from.values[from.weight_at(input, panel % 2)..].as_chunks().0;
                    kernel::transpose(backend.level, square, &weights[0]);
                }
                turned.fill(backend, tap * panels + panel, squares.as_flattened());
            }
        }
    }

    pub(super) fn convolve(
        &self,
        backend: Backend,
        image: &PackedImage,
        sums: &mut [Lanes],
        ahead: &Ahead,
    ) {
        let rows = self.shape.window.rows();
        for strip in &self.strips {
            let sums = &mut sums[2 * strip.index * rows..][..strip.panels * rows];
            let bias = if self.shape.normalized { &[Lanes::ZERO; 2] } else { strip.vector(Bias) };
            kernel::convolve(backend, sums, image, &strip.packed, bias, ahead);
        }
    }

    /// It leaves `peaks` alone if the layer does not pool.
    pub(super) fn pool(&self, level: Level, sums: &[Lanes], peaks: &mut [Lanes]) {
        let (shape, pooled_rows) = (&self.shape, self.shape.pooled().rows());
        dispatch!(level, simd => for panel in (0..shape.panels()).filter(|_| shape.pool > 1) {
            let signs = Vector::splat(simd, 1.0).copysign(self.vector(Gain, panel).load(simd));
            pool::forward(shape, signs, &sums[panel * shape.window.rows()..], &mut peaks[panel * pooled_rows..]);
        });
    }

    /// From pooled sums to the next layer's inputs. `batch` holds the batch's statistics in training.
    pub(super) fn activate(
        &self,
        level: Level,
        function: Activation,
        batch: Option<&[UnitVectors]>,
        peaks: &[Lanes],
        outputs: &mut [Lanes],
    ) {
        let rows = self.shape.pooled().rows();
        for (panel, outputs) in outputs.chunks_mut(rows).take(self.shape.panels()).enumerate() {
            self.normalize(level, batch, panel, &peaks[panel * rows..], outputs);
            activation::forward(level, function, outputs, None);
            if let used @ ..LANES = self.shape.channels - panel * LANES {
                // A padding channel may give a constant such as sigmoid(0).
                outputs.iter_mut().for_each(|lanes| lanes.0[used..].fill(0.0));
            }
        }
    }

    /// Turns the deltas of an image's outputs into those of its normalised peaks, and adds each
    /// panel's Σδ and Σδ·x̂ to `totals`.
    #[allow(clippy::too_many_arguments)]
    pub(super) fn unactivate(
        &self,
        level: Level,
        function: Activation,
        batch: &[UnitVectors],
        peaks: &[Lanes],
        deltas: &mut [Lanes],
        [values, slopes]: &mut [Vec<Lanes>; 2],
        totals: &mut [Totals],
    ) {
        let (rows, pixels) = (self.shape.pooled().rows(), self.shape.pooled().pixels());
        for (panel, (deltas, totals)) in deltas.chunks_exact_mut(rows).zip(totals).enumerate() {
            let (peaks, deltas) = (&peaks[panel * rows..][..pixels], &mut deltas[..pixels]);
            // Working the slopes out again is quicker than fetching them from memory.
            self.normalize(level, Some(batch), panel, peaks, &mut values[..pixels]);
            let wanted = Slopes { slopes, dropout: 0.0, key: Key(0) };
            activation::forward(level, function, &mut values[..pixels], Some(wanted));
            activation::backward(level, function, 0.0, deltas, slopes);
            dispatch!(level, simd => {
                let Affine { mean, inverse_deviation, .. } = self.affine(simd, Some(batch), panel);
                totals.add(simd, deltas, peaks, #[inline(always)] |peak| (peak - mean) * inverse_deviation);
            });
        }
    }

    /// Fills `deltas`, those of an image's sums, from its sums, its peaks and their deltas. `batch`
    /// also holds the gradients of the bias and the gain, which are sums over `count` pixels.
    pub(super) fn unpool(
        &self,
        level: Level,
        batch: &[UnitVectors],
        count: usize,
        [sums, peaks, peak_deltas]: [&[Lanes]; 3],
        deltas: &mut [Lanes],
    ) {
        let (shape, rows, pooled_rows) =
            (&self.shape, self.shape.window.rows(), self.shape.pooled().rows());
        let share = if shape.normalized { -1.0 / count as f32 } else { 0.0 };
        dispatch!(level, simd => for (panel, deltas) in deltas.chunks_mut(rows).take(shape.panels()).enumerate() {
            let Affine { mean, inverse_deviation, scale, .. } = self.affine(simd, Some(batch), panel);
            let offset = found(batch, Bias, panel).load(simd) * scale * share;
            let slope = found(batch, Gain, panel).load(simd) * scale * inverse_deviation * share;
            let (sums, peak_deltas) = (&sums[panel * rows..], &peak_deltas[panel * pooled_rows..]);
            let through_statistics = |sum: Vector<_>| (sum - mean).mul_add(slope, offset);
            if shape.pool > 1 {
                let kept = [sums, &peaks[panel * pooled_rows..], peak_deltas];
                pool::backward(shape, scale, through_statistics, kept, deltas);
                continue;
            }
            for ((delta, sum), own) in deltas.iter_mut().zip(sums).zip(peak_deltas) {
                delta.store(own.load(simd).mul_add(scale, through_statistics(sum.load(simd))));
            }
        });
    }

    /// From the deltas of an image's sums to those of its inputs.
    pub(super) fn convolve_back(
        &self,
        backend: Backend,
        deltas: &[Lanes],
        packed: &mut PackedImage,
        input_deltas: &mut [Lanes],
        ahead: &Ahead,
    ) {
        packed.fill(backend, deltas);
        for (out, weights) in
            input_deltas.chunks_mut(2 * self.shape.window.rows()).zip(&self.turned)
        {
            kernel::convolve(backend, out, packed, weights, &[Lanes::ZERO; 2], ahead);
        }
    }

    /// From its outputs to a row of features.
    pub(super) fn flatten(&self, outputs: &[Lanes], features: &mut [f32]) {
        let rows = self.shape.pooled().rows();
        for (pixel, features) in features.chunks_exact_mut(self.shape.channels).enumerate() {
            let (whole, rest) = features.as_chunks_mut();
            whole
                .iter_mut()
                .enumerate()
                .for_each(|(panel, to)| *to = outputs[panel * rows + pixel].0);
            if !rest.is_empty() {
                rest.copy_from_slice(&outputs[whole.len() * rows + pixel].0[..rest.len()]);
            }
        }
    }

    pub(super) fn unflatten(&self, features: &[f32], outputs: &mut [Lanes]) {
        let rows = self.shape.pooled().rows();
        for (pixel, features) in features.chunks_exact(self.shape.channels).enumerate() {
            let (whole, rest) = features.as_chunks();
            whole
                .iter()
                .enumerate()
                .for_each(|(panel, from)| outputs[panel * rows + pixel].0 = *from);
            if !rest.is_empty() {
                let last = &mut outputs[whole.len() * rows + pixel];
                *last = Lanes::ZERO;
                last.0[..rest.len()].copy_from_slice(rest);
            }
        }
    }

    fn vector(&self, vector: UnitVector, panel: usize) -> &Lanes {
        &self.strips[panel / 2].vector(vector)[panel % 2]
    }

    #[inline(always)]
    fn affine<S: Simd>(&self, simd: S, batch: Option<&[UnitVectors]>, panel: usize) -> Affine<S> {
        let (zero, one) = (Vector::splat(simd, 0.0), Vector::splat(simd, 1.0));
        if !self.shape.normalized {
            return Affine { mean: zero, inverse_deviation: one, scale: one, bias: zero };
        }
        let [mean, variance] = [Mean, Variance].map(|vector| match batch {
            Some(batch) => found(batch, vector, panel),
            None => self.vector(vector, panel),
        });
        let inverse_deviation = (variance.load(simd) + EPSILON).sqrt().recip();
        let scale = self.vector(Gain, panel).load(simd) * inverse_deviation;
        Affine {
            mean: mean.load(simd),
            inverse_deviation,
            scale,
            bias: self.vector(Bias, panel).load(simd),
        }
    }

    fn normalize(
        &self,
        level: Level,
        batch: Option<&[UnitVectors]>,
        panel: usize,
        peaks: &[Lanes],
        out: &mut [Lanes],
    ) {
        dispatch!(level, simd => {
            let Affine { mean, scale, bias, .. } = self.affine(simd, batch, panel);
            for (value, peak) in out.iter_mut().zip(peaks) {
                value.store((peak.load(simd) - mean).mul_add(scale, bias));
            }
        });
    }
}

fn found(batch: &[UnitVectors], vector: UnitVector, panel: usize) -> &Lanes {
    &batch[panel / 2][vector as usize][panel % 2]
}

/// Σa and Σa·b for each channel of a panel, over many images.
#[derive(Clone, Copy, Default)]
pub struct Totals(pub [[f64; LANES]; 2]);

impl Totals {
    /// b is `factor` of the vector in `others` that is beside a.
    #[inline(always)]
    pub(super) fn add<S: Simd>(
        &mut self,
        simd: S,
        values: &[Lanes],
        others: &[Lanes],
        factor: impl Fn(Vector<S>) -> Vector<S>,
    ) {
        // Short runs keep f32's rounding out of the sums.
        for (values, others) in values.chunks(1024).zip(others.chunks(1024)) {
            // Two chains of additions hide each other's latency.
            let [mut even, mut odd] = [[Vector::splat(simd, 0.0); 2]; 2];
            for (value, other) in values.iter().zip(others) {
                let value = value.load(simd);
                (even, odd) =
                    (odd, [even[0] + value, value.mul_add(factor(other.load(simd)), even[1])]);
            }
            for (kind, totals) in self.0.iter_mut().enumerate() {
                for (total, sum) in totals.iter_mut().zip((even[kind] + odd[kind]).to_array()) {
                    *total += f64::from(sum);
                }
            }
        }
    }
}
