//! A batch of images through the convolutional layers, backprop, and the update.
//!
//! Batch normalisation makes each layer wait for the whole batch. Between those barriers, fixed parts of the
//! batch are independent, and their sums are added in order.

use fearless_simd::dispatch;

use super::layer::{ConvLayer, Totals};
use super::shape::lanes;
use super::stack::{ConvScratch, ConvStack, Flattened};
use crate::features::augment::ImageInput;
use crate::kernel::{
    self, Ahead, Backend, LANES, Lanes, PackedImage, PackedPair, StepThreads, flat, flat_mut, zeros,
};
use crate::learners::network::batch::TrainBatch;
use crate::learners::network::batch_norm;
use crate::learners::network::optimizer::Update;
use crate::learners::network::strip::{UnitParam, UnitParams, clear_padding};

/// More would let more threads help, but each part has a gradient of its own to add up.
const PARTS: usize = 8;
/// Sums over no more inputs than this are quicker to work out again than to fetch from memory.
const FEW_INPUTS: usize = 40;

/// What a batch leaves on its way forward.
pub struct ConvSaved {
    /// Even, since images go in pairs.
    part_images: usize,
    parts: Vec<Part>,
    /// For each layer and strip, the batch's statistics and the gradients of the bias and γ.
    of_batch: Vec<Vec<UnitParams>>,
    /// What the dense layers get, in the batch's order.
    pub features: Flattened,
}

/// For each layer.
type Part = Vec<PartLayer>;

struct PartLayer {
    inputs: Vec<PackedPair>,
    /// For each image, unless they are the maxima or are worked out again from `images`.
    sums: Vec<Vec<Lanes>>,
    images: Vec<PackedImage>,
    /// For each image. Without pooling, these are its sums.
    pooled_sums: Vec<Vec<Lanes>>,
    pooled_grads: Vec<Vec<Lanes>>,
    /// For each panel: of the sums on the way forward, and of their gradients on the way back.
    totals: Vec<Totals>,
    /// For each strip.
    gradients: Vec<Vec<Lanes>>,
}

impl PartLayer {
    fn new(stack: &ConvStack, layer: &ConvLayer, images: usize) -> Self {
        let (shape, pooled) = (layer.shape, lanes(layer.shape.pooled()));
        let (n_summed, n_packed) = match (shape.pool, shape.window.inputs()) {
            (1, _) => (0, 0),
            (_, ..=FEW_INPUTS) => (0, images),
            _ => (images, 0),
        };
        Self {
            inputs: (0..images / 2).map(|_| PackedPair::new(stack.backend, shape.window)).collect(),
            sums: vec![zeros(lanes(shape.unpooled())); n_summed],
            images: (0..n_packed).map(|_| PackedImage::new(stack.backend, shape.window)).collect(),
            pooled_sums: vec![zeros(pooled); images],
            pooled_grads: vec![zeros(pooled); images],
            totals: vec![Totals::default(); shape.panels()],
            gradients: layer
                .strips
                .iter()
                .map(|strip| zeros(strip.parameter.n_penalized))
                .collect(),
        }
    }

    /// Takes in the inputs of one image. `spare` is room for the packed inputs and the sums, where
    /// those are not kept.
    fn convolve(
        &mut self,
        backend: Backend,
        layer: &ConvLayer,
        image: usize,
        values: &[Lanes],
        spare: (&mut PackedImage, &mut [Lanes]),
        ahead: &Ahead,
    ) {
        let (shape, pooled_sums) = (&layer.shape, &mut self.pooled_sums[image]);
        let packed = self.images.get_mut(image).unwrap_or(spare.0);
        packed.fill(backend, values);
        let sums = if shape.pool == 1 {
            layer.convolve(backend, packed, pooled_sums, ahead);
            pooled_sums
        } else {
            let sums = self.sums.get_mut(image).map_or(spare.1, Vec::as_mut_slice);
            layer.convolve(backend, packed, sums, ahead);
            layer.pool(backend.isa, sums, pooled_sums);
            sums
        };
        if shape.normalized {
            let panels = sums.chunks_exact(shape.window.rows()).zip(&mut self.totals);
            dispatch!(backend.isa, simd => for (sums, totals) in panels {
                totals.add(simd, &sums[..shape.window.pixels()], sums, #[inline(always)] |sum| sum);
            });
        }
    }

    /// What it keeps of an image, where that is there: its sums, its maxima and its packed inputs.
    fn kept(&self, image: usize) -> impl Iterator<Item = &[Lanes]> {
        let inputs = self.inputs.get(image / 2).filter(|_| image.is_multiple_of(2));
        let values =
            [&self.sums, &self.pooled_sums].into_iter().filter_map(move |all| all.get(image));
        values.map(Vec::as_slice).chain(inputs.map(PackedPair::words))
    }

    /// Its maxima and their gradients, if there is such an image.
    fn pooled(&self, image: usize) -> impl Iterator<Item = &[Lanes]> {
        [&self.pooled_sums, &self.pooled_grads]
            .into_iter()
            .filter_map(move |all| Some(&all.get(image)?[..]))
    }
}

impl ConvSaved {
    pub fn new(stack: &ConvStack, batch_rows: usize) -> Self {
        let part_images = batch_rows.div_ceil(PARTS).next_multiple_of(2);
        let layers = stack.layers.iter();
        let part =
            |_| layers.clone().map(|layer| PartLayer::new(stack, layer, part_images)).collect();
        Self {
            part_images,
            parts: (0..batch_rows.div_ceil(part_images)).map(part).collect(),
            of_batch: layers.map(|layer| vec![UnitParams::default(); layer.strips.len()]).collect(),
            features: Flattened::new(batch_rows, stack.n_features),
        }
    }

    /// Sets two of what a layer found from its parts' totals, which start again from zero.
    fn settle(&mut self, layer: usize, vectors: [UnitParam; 2], of: impl Fn([f64; 2]) -> [f64; 2]) {
        for panel in 0..self.parts[0][layer].totals.len() {
            let mut all = Totals::default();
            for part in &mut self.parts {
                let own = std::mem::take(&mut part[layer].totals[panel]);
                let sums = all.0.as_flattened_mut().iter_mut();
                sums.zip(own.0.as_flattened()).for_each(|(sum, own)| *sum += own);
            }
            for lane in 0..LANES {
                for (vector, value) in vectors.into_iter().zip(of([all.0[0][lane], all.0[1][lane]]))
                {
                    self.of_batch[layer][panel / 2][vector as usize][panel % 2].0[lane] =
                        value as f32;
                }
            }
        }
    }
}

impl TrainBatch<'_> {
    /// The image at `place` in the batch, as this step sees it. `other` is room for one more.
    fn draw(&self, input: &ImageInput, place: usize, pixels: &mut [f32], other: &mut [f32]) {
        // Blocks of the dense layers take the keys from 0 up.
        let key = self.key.with(usize::MAX).with(place);
        input.draw(self.encoded.bytes_of(self.rows[place]), self.augmentation, key.with(0), pixels);
        if let Some(mixup) = self.mixup.get(place) {
            input.draw(self.encoded.bytes_of(mixup.row), self.augmentation, key.with(1), other);
            mixup.blend(pixels, other);
        }
    }
}

impl ConvStack {
    /// Leaves the batch's features in `saved`.
    pub fn forward(
        &self,
        batch: &TrainBatch,
        saved: &mut ConvSaved,
        threads: &StepThreads<impl AsMut<ConvScratch> + Send>,
    ) {
        let (backend, function) = (self.backend, self.activation);
        let (input, rows, part_images) = (&self.input, batch.rows.len(), saved.part_images);
        let used_parts = rows.div_ceil(part_images);
        for (index, layer) in self.layers.iter().enumerate() {
            let (of_batch, window) = (&saved.of_batch, layer.shape.window);
            threads.for_each_chunk(&mut saved.parts[..used_parts], 1, |number, part, scratch| {
                let ConvScratch { drawn: [drawn, other], pair, spare: [spare, _], layers, .. } =
                    scratch.as_mut();
                let (earlier, own) = part[0].split_at_mut(index);
                let (own, count) = (&mut own[0], part_images.min(rows - number * part_images));
                for image in 0..count {
                    let values = &mut pair[image % 2];
                    if let Some(below) = earlier.last() {
                        let statistics = Some(&of_batch[index - 1][..]);
                        self.layers[index - 1].activate(
                            backend.isa,
                            function,
                            statistics,
                            &below.pooled_sums[image],
                            values,
                        );
                    } else {
                        batch.draw(input, number * part_images + image, drawn, other);
                        input.spread(drawn, values);
                    }
                    let next_inputs = earlier
                        .last()
                        .into_iter()
                        .flat_map(|below| below.pooled(image + 1).take(1));
                    let ahead = Ahead::of(next_inputs.chain(own.kept(image + 1)));
                    let spare = (&mut layers[index].inputs, &mut spare[..]);
                    own.convolve(backend, layer, image, values, spare, &ahead);
                    if image % 2 == 1 || image + 1 == count {
                        own.inputs[image / 2].fill(backend, [&pair[0], &pair[image % 2]]);
                    }
                }
            });
            let count = (rows * window.pixels()) as f64;
            saved.settle(index, [UnitParam::Mean, UnitParam::Variance], |[sum, squares]| {
                [sum / count, (squares / count - (sum / count).powi(2)).max(0.0)]
            });
        }

        let (width, parts, of_batch) = (self.n_features, &saved.parts, saved.of_batch.last());
        threads.for_each_chunk(
            saved.features.encoded.rows_mut(rows),
            part_images * width,
            |number, features, scratch| {
                let ConvScratch { drawn: [_, other], pair: [values, _], .. } = scratch.as_mut();
                for (image, features) in features.chunks_exact_mut(width).enumerate() {
                    let Some((last, own)) = self.layers.last().zip(parts[number].last()) else {
                        batch.draw(input, number * part_images + image, features, other);
                        continue;
                    };
                    last.activate(
                        backend.isa,
                        function,
                        of_batch.map(Vec::as_slice),
                        &own.pooled_sums[image],
                        values,
                    );
                    last.flatten(values, features);
                }
            },
        );
    }

    /// Backprop for a batch of `rows` images, from the gradients of each one's features. It leaves each part's
    /// weight gradients in `saved`.
    pub fn backward<'g>(
        &self,
        feature_grads: &(dyn Fn(usize) -> &'g [f32] + Sync),
        rows: usize,
        saved: &mut ConvSaved,
        threads: &StepThreads<impl AsMut<ConvScratch> + Send>,
    ) {
        let (backend, function) = (self.backend, self.activation);
        let part_images = saved.part_images;
        let used_parts = rows.div_ceil(part_images);
        let activation_backward = |index: usize,
                                   of_batch: &[Vec<UnitParams>],
                                   own: &mut PartLayer,
                                   image: usize,
                                   spare: &mut _| {
            let pooled_sums = &own.pooled_sums[image];
            let (grads, totals) = (&mut own.pooled_grads[image], &mut own.totals);
            self.layers[index].activation_backward(
                backend.isa,
                function,
                &of_batch[index],
                pooled_sums,
                grads,
                spare,
                totals,
            );
        };
        let Some(last) = self.layers.len().checked_sub(1) else { return };
        threads.for_each_chunk(&mut saved.parts[..used_parts], 1, |number, part, scratch| {
            let own = &mut part[0][last];
            for (image, place) in (number * part_images..rows).take(part_images).enumerate() {
                self.layers[last].unflatten(
                    &feature_grads(place)[..self.n_features],
                    &mut own.pooled_grads[image],
                );
                activation_backward(last, &saved.of_batch, own, image, &mut scratch.as_mut().spare);
            }
        });

        for (index, layer) in self.layers.iter().enumerate().rev() {
            saved.settle(index, [UnitParam::Bias, UnitParam::Gamma], |gradients| gradients);
            let (of_batch, window) = (&saved.of_batch, layer.shape.window);
            threads.for_each_chunk(&mut saved.parts[..used_parts], 1, |number, part, scratch| {
                let ConvScratch { pair, spare, layers, .. } = scratch.as_mut();
                let (earlier, own) = part[0].split_at_mut(index);
                let (own, packed) = (&mut own[0], &mut layers[index]);
                let count = part_images.min(rows - number * part_images);
                for image in 0..count {
                    let next = own.kept(image + 1).chain(own.pooled(image + 1).skip(1));
                    let below = earlier.last().into_iter().flat_map(|below| below.pooled(image));
                    let ahead = Ahead::of(below.chain(next));
                    let sums = match own.images.get(image) {
                        Some(packed) => {
                            layer.convolve(backend, packed, &mut spare[0], &ahead);
                            &spare[0]
                        }
                        None => own.sums.get(image).unwrap_or(&own.pooled_sums[image]),
                    };
                    let kept = [sums, &own.pooled_sums[image], &own.pooled_grads[image]]
                        .map(Vec::as_slice);
                    let grads = &mut pair[image % 2];
                    layer.pool_backward(
                        backend.isa,
                        &of_batch[index],
                        rows * window.pixels(),
                        kept,
                        grads,
                    );
                    if let Some(below) = earlier.last_mut() {
                        layer.convolve_backward(
                            backend,
                            grads,
                            &mut packed.grads,
                            &mut below.pooled_grads[image],
                            &ahead,
                        );
                        activation_backward(index - 1, of_batch, below, image, spare);
                    }
                    match image % 2 {
                        0 if image + 1 < count => continue,
                        0 => pair[1].fill(Lanes::ZERO),
                        _ => {}
                    }
                    packed.paired_grads.fill_pair(backend, [&pair[0], &pair[1]], window.pixels());
                    for (strip, gradient) in own.gradients.iter_mut().enumerate() {
                        let inputs = &own.inputs[image / 2];
                        kernel::convolve_gradient(
                            backend,
                            gradient,
                            inputs,
                            &packed.paired_grads,
                            strip,
                            image < 2,
                            &ahead,
                        );
                    }
                }
            });
        }
    }

    /// Updates the convolutional layers from a batch of `rows` images.
    pub fn update(&mut self, rows: usize, saved: &mut ConvSaved, update: &Update) {
        let backend = self.backend;
        let (first, others) = saved.parts[..rows.div_ceil(saved.part_images)].split_at_mut(1);
        for (index, layer) in self.layers.iter_mut().enumerate() {
            for strip in &mut layer.strips {
                let gradient = &mut first[0][index].gradients[strip.index];
                dispatch!(backend.isa, _simd => for part in &*others {
                    let own = flat(&part[index].gradients[strip.index]);
                    flat_mut(gradient).iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
                });
                clear_padding(strip.shape.inputs, strip.panels, gradient);
                strip.parameter.update(backend.isa, update, 0, gradient);
                let of_batch = &saved.of_batch[index][strip.index];
                strip.update_units(backend.isa, update, of_batch);
                if layer.shape.normalized {
                    batch_norm::track_statistics(
                        strip,
                        rows * layer.shape.window.pixels(),
                        of_batch,
                    );
                }
            }
            layer.pack(backend);
        }
    }
}
