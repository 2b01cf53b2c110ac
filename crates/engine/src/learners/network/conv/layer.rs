//! A convolutional layer on one image: convolution, batch normalisation, max-pooling, then the activation.
//!
//! Its parameters are strips, as a dense layer's are. Batch normalisation follows PyTorch's `BatchNorm2d`, and
//! takes its statistics over every pixel before pooling.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::learners::network::strip::UnitParam::*;

use super::pool;
use super::shape::ConvShape;
use crate::base::random::Key;
use crate::kernel::{
    self, Ahead, Backend, LANES, Lanes, PackedImage, PackedWeights, STRIP, Vector, panels_in_strip,
};
use crate::learners::network::activation::{self, Derivatives};
use crate::learners::network::batch_norm::EPSILON;
use crate::learners::network::optimizer::Role;
use crate::learners::network::strip::{LayerShape, Strip, UnitParam, UnitParams};
use crate::spec::Activation;

pub struct ConvLayer {
    pub shape: ConvShape,
    pub strips: Vec<Strip>,
    /// For each strip of the input channels, the weights that take gradients back: transposed, with the
    /// kernel rotated by 180°. Empty where no gradient flows back through the layer.
    flipped: Vec<PackedWeights>,
}

/// A channel's normalisation: (sum − mean) · scale + bias.
struct Affine<S: Simd> {
    mean: Vector<S>,
    inverse_std: Vector<S>,
    scale: Vector<S>,
    bias: Vector<S>,
}

impl ConvLayer {
    pub fn zeroed(backend: Backend, shape: ConvShape, role: Role, backward: bool) -> Self {
        let padded = LayerShape { inputs: shape.window.inputs(), ..shape.over_patch() };
        let strips = Strip::of_layer(backend, padded, role, false);
        let inputs = if backward { shape.window.channels } else { 0 };
        let flipped = (0..inputs.div_ceil(STRIP)).map(|strip| {
            let outputs = panels_in_strip(inputs, strip) * LANES;
            PackedWeights::new(backend, shape.unpooled().inputs(), outputs, false)
        });
        Self { shape, strips, flipped: flipped.collect() }
    }

    pub fn pack(&mut self, backend: Backend) {
        self.strips.iter_mut().for_each(|strip| strip.pack(backend));
        let (window, panels) = (self.shape.window, self.shape.panels());
        let taps = window.kernel.pow(2);
        for (strip, flipped) in self.flipped.iter_mut().enumerate() {
            let (mut squares, width) =
                ([[Lanes::ZERO; LANES]; 4], panels_in_strip(window.channels, strip));
            // Its rows go by tap and then by output channel, and are packed two panels at a time.
            for row_panel in 0..taps * panels {
                let (tap, panel) = (row_panel / panels, row_panel % panels);
                let (from, filled) =
                    (&self.strips[panel / 2], &mut squares[..(1 + row_panel % 2) * width]);
                for (input_panel, square) in (2 * strip..).zip(&mut filled[row_panel % 2 * width..])
                {
                    let input = (taps - 1 - tap) * window.channels + input_panel * LANES;
                    let weights =
                        from.parameter.values[from.weight_at(input, panel % 2)..].as_chunks().0;
                    kernel::transpose(backend.isa, square, &weights[0]);
                }
                if row_panel % 2 == 1 || row_panel + 1 == taps * panels {
                    flipped.fill(backend, row_panel / 2, filled.as_flattened());
                }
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
            kernel::convolve(backend, sums, image, &strip.packed, strip.added_bias(), ahead);
        }
    }

    /// It leaves `pooled_sums` alone if the layer does not pool.
    pub(super) fn pool(&self, isa: Level, sums: &[Lanes], pooled_sums: &mut [Lanes]) {
        let (shape, pooled_rows) = (&self.shape, self.shape.pooled().rows());
        dispatch!(isa, simd => for panel in (0..shape.panels()).filter(|_| shape.pool > 1) {
            let signs = Vector::splat(simd, 1.0).copysign(self.vector(Gamma, panel).load(simd));
            pool::forward(shape, signs, &sums[panel * shape.window.rows()..], &mut pooled_sums[panel * pooled_rows..]);
        });
    }

    /// From pooled sums to the next layer's inputs. `batch` holds the batch's statistics in training.
    pub(super) fn activate(
        &self,
        isa: Level,
        function: Activation,
        batch: Option<&[UnitParams]>,
        pooled_sums: &[Lanes],
        outputs: &mut [Lanes],
    ) {
        let rows = self.shape.pooled().rows();
        for (panel, outputs) in outputs.chunks_mut(rows).take(self.shape.panels()).enumerate() {
            self.normalize(isa, batch, panel, &pooled_sums[panel * rows..], outputs);
            activation::forward(isa, function, outputs, None);
            if let used @ ..LANES = self.shape.channels - panel * LANES {
                // A padding channel may give a constant such as sigmoid(0).
                outputs.iter_mut().for_each(|lanes| lanes.0[used..].fill(0.0));
            }
        }
    }

    /// Turns the gradients of an image's outputs into those of its normalised maxima, and adds each
    /// panel's Σδ and Σδ·x̂ to `totals`.
    #[allow(clippy::too_many_arguments)]
    pub(super) fn activation_backward(
        &self,
        isa: Level,
        function: Activation,
        batch: &[UnitParams],
        pooled_sums: &[Lanes],
        grads: &mut [Lanes],
        [values, derivatives]: &mut [Vec<Lanes>; 2],
        totals: &mut [Totals],
    ) {
        let (rows, pixels) = (self.shape.pooled().rows(), self.shape.pooled().pixels());
        for (panel, (grads, totals)) in grads.chunks_exact_mut(rows).zip(totals).enumerate() {
            let (pooled_sums, grads) =
                (&pooled_sums[panel * rows..][..pixels], &mut grads[..pixels]);
            // Working the derivatives out again is quicker than fetching them from memory.
            self.normalize(isa, Some(batch), panel, pooled_sums, &mut values[..pixels]);
            let wanted = Derivatives { derivatives, dropout: 0.0, key: Key(0) };
            activation::forward(isa, function, &mut values[..pixels], Some(wanted));
            activation::backward(isa, function, 0.0, grads, derivatives);
            dispatch!(isa, simd => {
                let Affine { mean, inverse_std, .. } = self.affine(simd, Some(batch), panel);
                totals.add(simd, grads, pooled_sums, #[inline(always)] |peak| (peak - mean) * inverse_std);
            });
        }
    }

    /// Fills `grads`, those of an image's sums, from its sums, its maxima and their gradients. `batch`
    /// also holds the gradients of the bias and γ, which are sums over `count` pixels.
    pub(super) fn pool_backward(
        &self,
        isa: Level,
        batch: &[UnitParams],
        count: usize,
        [sums, pooled_sums, pooled_grads]: [&[Lanes]; 3],
        grads: &mut [Lanes],
    ) {
        let (shape, rows, pooled_rows) =
            (&self.shape, self.shape.window.rows(), self.shape.pooled().rows());
        let share = if shape.normalized { -1.0 / count as f32 } else { 0.0 };
        dispatch!(isa, simd => for (panel, grads) in grads.chunks_mut(rows).take(shape.panels()).enumerate() {
            let Affine { mean, inverse_std, scale, .. } = self.affine(simd, Some(batch), panel);
            let offset = batch_param(batch, Bias, panel).load(simd) * scale * share;
            let slope = batch_param(batch, Gamma, panel).load(simd) * scale * inverse_std * share;
            let (sums, pooled_grads) = (&sums[panel * rows..], &pooled_grads[panel * pooled_rows..]);
            let through_statistics = |sum: Vector<_>| (sum - mean).mul_add(slope, offset);
            if shape.pool > 1 {
                let kept = [sums, &pooled_sums[panel * pooled_rows..], pooled_grads];
                pool::backward(shape, scale, through_statistics, kept, grads);
                continue;
            }
            for ((grad, sum), own) in grads.iter_mut().zip(sums).zip(pooled_grads) {
                grad.store(own.load(simd).mul_add(scale, through_statistics(sum.load(simd))));
            }
        });
    }

    /// From the gradients of an image's sums to those of its inputs.
    pub(super) fn convolve_backward(
        &self,
        backend: Backend,
        grads: &[Lanes],
        packed: &mut PackedImage,
        input_grads: &mut [Lanes],
        ahead: &Ahead,
    ) {
        packed.fill(backend, grads);
        for (out, weights) in
            input_grads.chunks_mut(2 * self.shape.window.rows()).zip(&self.flipped)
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

    fn vector(&self, vector: UnitParam, panel: usize) -> &Lanes {
        &self.strips[panel / 2].vector(vector)[panel % 2]
    }

    #[inline(always)]
    fn affine<S: Simd>(&self, simd: S, batch: Option<&[UnitParams]>, panel: usize) -> Affine<S> {
        let (zero, one) = (Vector::splat(simd, 0.0), Vector::splat(simd, 1.0));
        if !self.shape.normalized {
            return Affine { mean: zero, inverse_std: one, scale: one, bias: zero };
        }
        let [mean, variance] = [Mean, Variance].map(|vector| match batch {
            Some(batch) => batch_param(batch, vector, panel),
            None => self.vector(vector, panel),
        });
        let inverse_std = (variance.load(simd) + EPSILON).sqrt().recip();
        let scale = self.vector(Gamma, panel).load(simd) * inverse_std;
        Affine {
            mean: mean.load(simd),
            inverse_std,
            scale,
            bias: self.vector(Bias, panel).load(simd),
        }
    }

    fn normalize(
        &self,
        isa: Level,
        batch: Option<&[UnitParams]>,
        panel: usize,
        pooled_sums: &[Lanes],
        out: &mut [Lanes],
    ) {
        dispatch!(isa, simd => {
            let Affine { mean, scale, bias, .. } = self.affine(simd, batch, panel);
            for (value, peak) in out.iter_mut().zip(pooled_sums) {
                value.store((peak.load(simd) - mean).mul_add(scale, bias));
            }
        });
    }
}

fn batch_param(batch: &[UnitParams], vector: UnitParam, panel: usize) -> &Lanes {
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
