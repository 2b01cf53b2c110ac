//! A batch of images through the convolutional layers and back.
//!
//! Batch normalisation makes each layer wait for the whole batch. Between those meetings, fixed
//! parts of the batch are independent, and their sums are added in order.

use fearless_simd::dispatch;

use super::layer::Totals;
use super::{ConvLayer, Features, ImageArchitecture, ImageInput, ImageScratch, lanes};
use crate::kernel::{
    self, Ahead, Backend, LANES, Lanes, PackedImage, PackedPair, flat, flat_mut, zeros,
};
use crate::network::scratch::UnitVectors;
use crate::network::step::{Crew, Lesson};
use crate::network::strip::{StripState, UnitVector, clear_padding};
use crate::network::{Network, Trace, Update, norm};

/// More would let more threads help, but each part has a gradient of its own to add up.
const PARTS: usize = 8;
/// Sums over no more inputs than this are quicker to work out again than to fetch from memory.
const FEW_INPUTS: usize = 40;

/// What a batch leaves on its way forward.
pub struct ImageTrace {
    /// Even, since images go in pairs.
    part_images: usize,
    parts: Vec<Part>,
    /// For each layer and strip, the batch's statistics and the gradients of the bias and the gain.
    found: Vec<Vec<UnitVectors>>,
    /// What the dense layers get, in the batch's order.
    pub features: Features,
}

/// For each layer.
type Part = Vec<PartLayer>;

struct PartLayer {
    inputs: Vec<PackedPair>,
    /// For each image, unless they are the peaks or are worked out again from `images`.
    sums: Vec<Vec<Lanes>>,
    images: Vec<PackedImage>,
    /// For each image. Without pooling, these are its sums.
    peaks: Vec<Vec<Lanes>>,
    peak_deltas: Vec<Vec<Lanes>>,
    /// For each panel: of the sums on the way forward, and of their deltas on the way back.
    totals: Vec<Totals>,
    /// For each strip.
    gradients: Vec<Vec<Lanes>>,
}

impl PartLayer {
    fn new(network: &Network, layer: &ConvLayer, images: usize) -> Self {
        let (shape, pooled) = (layer.shape, lanes(layer.shape.pooled()));
        let (n_summed, n_packed) = match (shape.pool, shape.window.inputs()) {
            (1, _) => (0, 0),
            (_, ..=FEW_INPUTS) => (0, images),
            _ => (images, 0),
        };
        Self {
            inputs: (0..images / 2)
                .map(|_| PackedPair::new(network.backend, shape.window))
                .collect(),
            sums: vec![zeros(lanes(shape.unpooled())); n_summed],
            images: (0..n_packed)
                .map(|_| PackedImage::new(network.backend, shape.window))
                .collect(),
            peaks: vec![zeros(pooled); images],
            peak_deltas: vec![zeros(pooled); images],
            totals: vec![Totals::default(); shape.panels()],
            gradients: layer.strips.iter().map(|strip| zeros(strip.penalized().len())).collect(),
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
        let (shape, peaks) = (&layer.shape, &mut self.peaks[image]);
        let packed = self.images.get_mut(image).unwrap_or(spare.0);
        packed.fill(backend, values);
        let sums = if shape.pool == 1 {
            layer.convolve(backend, packed, peaks, ahead);
            peaks
        } else {
            let sums = self.sums.get_mut(image).map_or(spare.1, Vec::as_mut_slice);
            layer.convolve(backend, packed, sums, ahead);
            layer.pool(backend.level, sums, peaks);
            sums
        };
        if shape.normalized {
            let panels = sums.chunks_exact(shape.window.rows()).zip(&mut self.totals);
            dispatch!(backend.level, simd => for (sums, totals) in panels {
                totals.add(simd, &sums[..shape.window.pixels()], sums, #[inline(always)] |sum| sum);
            });
        }
    }

    /// What it keeps of an image, where that is there: its sums, its peaks and its packed inputs.
    fn kept(&self, image: usize) -> impl Iterator<Item = &[Lanes]> {
        let inputs = self.inputs.get(image / 2).filter(|_| image.is_multiple_of(2));
        let values = [&self.sums, &self.peaks].into_iter().filter_map(move |all| all.get(image));
        values.map(Vec::as_slice).chain(inputs.map(PackedPair::words))
    }

    /// Its peaks and their deltas, if there is such an image.
    fn pooled(&self, image: usize) -> impl Iterator<Item = &[Lanes]> {
        [&self.peaks, &self.peak_deltas]
            .into_iter()
            .filter_map(move |all| Some(&all.get(image)?[..]))
    }
}

impl ImageTrace {
    pub fn new(network: &Network, images: &ImageArchitecture, batch_rows: usize) -> Self {
        let part_images = batch_rows.div_ceil(PARTS).next_multiple_of(2);
        let layers = network.convs.iter();
        let part =
            |_| layers.clone().map(|layer| PartLayer::new(network, layer, part_images)).collect();
        Self {
            part_images,
            parts: (0..batch_rows.div_ceil(part_images)).map(part).collect(),
            found: layers.map(|layer| vec![UnitVectors::default(); layer.strips.len()]).collect(),
            features: Features::new(batch_rows, images.features()),
        }
    }

    /// Sets two of what a layer found from its parts' totals, which start again from zero.
    fn settle(
        &mut self,
        layer: usize,
        vectors: [UnitVector; 2],
        of: impl Fn([f64; 2]) -> [f64; 2],
    ) {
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
                    self.found[layer][panel / 2][vector as usize][panel % 2].0[lane] = value as f32;
                }
            }
        }
    }
}

impl Lesson<'_> {
    /// The image at `place` in the batch, as this step sees it. `other` is room for one more.
    fn draw(&self, input: &ImageInput, place: usize, pixels: &mut [f32], other: &mut [f32]) {
        // Blocks of the dense layers take the keys from 0 up.
        let key = self.key.with(usize::MAX).with(place);
        input.draw(self.records.bytes_of(self.rows[place]), self.augmentation, key.with(0), pixels);
        if let Some(mixup) = self.mixup.get(place) {
            input.draw(self.records.bytes_of(mixup.row), self.augmentation, key.with(1), other);
            mixup.blend(pixels, other);
        }
    }
}

impl Network {
    /// Leaves the batch's features in `trace`.
    pub(in crate::network) fn trace_images(
        &self,
        input: &ImageInput,
        lesson: &Lesson,
        trace: &mut ImageTrace,
        crew: Crew,
    ) {
        let (backend, function) = (self.backend, self.architecture.activation);
        let (rows, part_images) = (lesson.rows.len(), trace.part_images);
        let used_parts = rows.div_ceil(part_images);
        for (index, layer) in self.convs.iter().enumerate() {
            let (found, window) = (&trace.found, layer.shape.window);
            crew.for_each_chunk(&mut trace.parts[..used_parts], 1, |number, part, scratch| {
                let ImageScratch { drawn: [drawn, other], pair, spare: [spare, _], layers, .. } =
                    scratch.images();
                let (earlier, own) = part[0].split_at_mut(index);
                let (own, count) = (&mut own[0], part_images.min(rows - number * part_images));
                for image in 0..count {
                    let values = &mut pair[image % 2];
                    if let Some(below) = earlier.last() {
                        let batch = Some(&found[index - 1][..]);
                        self.convs[index - 1].activate(
                            backend.level,
                            function,
                            batch,
                            &below.peaks[image],
                            values,
                        );
                    } else {
                        lesson.draw(input, number * part_images + image, drawn, other);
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
            trace.settle(index, [UnitVector::Mean, UnitVector::Variance], |[sum, squares]| {
                [sum / count, (squares / count - (sum / count).powi(2)).max(0.0)]
            });
        }

        let (width, parts, found) =
            (self.architecture.records.dense, &trace.parts, trace.found.last());
        crew.for_each_chunk(
            trace.features.records.rows_mut(rows),
            part_images * width,
            |number, features, scratch| {
                let ImageScratch { drawn: [_, other], pair: [values, _], .. } = scratch.images();
                for (image, features) in features.chunks_exact_mut(width).enumerate() {
                    let Some((last, own)) = self.convs.last().zip(parts[number].last()) else {
                        lesson.draw(input, number * part_images + image, features, other);
                        continue;
                    };
                    last.activate(
                        backend.level,
                        function,
                        found.map(Vec::as_slice),
                        &own.peaks[image],
                        values,
                    );
                    last.flatten(values, features);
                }
            },
        );
    }

    /// Takes the deltas of the features, which `blocks` of `rows` rows in all hold, back through the
    /// layers. It leaves each part's gradients in `trace`.
    pub(in crate::network) fn trace_images_back(
        &self,
        blocks: &[Trace],
        rows: usize,
        trace: &mut ImageTrace,
        crew: Crew,
    ) {
        let (backend, function) = (self.backend, self.architecture.activation);
        let (part_images, block_rows) = (trace.part_images, blocks[0].rows);
        let used_parts = rows.div_ceil(part_images);
        let unactivate = |index: usize,
                          found: &[Vec<UnitVectors>],
                          own: &mut PartLayer,
                          image: usize,
                          spare: &mut _| {
            let peaks = &own.peaks[image];
            let (deltas, totals) = (&mut own.peak_deltas[image], &mut own.totals);
            self.convs[index].unactivate(
                backend.level,
                function,
                &found[index],
                peaks,
                deltas,
                spare,
                totals,
            );
        };
        let Some(last) = self.convs.len().checked_sub(1) else { return };
        crew.for_each_chunk(&mut trace.parts[..used_parts], 1, |number, part, scratch| {
            let own = &mut part[0][last];
            for (image, place) in (number * part_images..rows).take(part_images).enumerate() {
                let deltas =
                    blocks[place / block_rows].input_deltas.row((place % block_rows) as u32);
                self.convs[last].unflatten(
                    &deltas[..self.architecture.records.dense],
                    &mut own.peak_deltas[image],
                );
                unactivate(last, &trace.found, own, image, &mut scratch.images().spare);
            }
        });

        for (index, layer) in self.convs.iter().enumerate().rev() {
            trace.settle(index, [UnitVector::Bias, UnitVector::Gain], |gradients| gradients);
            let (found, window) = (&trace.found, layer.shape.window);
            crew.for_each_chunk(&mut trace.parts[..used_parts], 1, |number, part, scratch| {
                let ImageScratch { pair, spare, layers, .. } = scratch.images();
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
                        None => own.sums.get(image).unwrap_or(&own.peaks[image]),
                    };
                    let kept =
                        [sums, &own.peaks[image], &own.peak_deltas[image]].map(Vec::as_slice);
                    let deltas = &mut pair[image % 2];
                    layer.unpool(
                        backend.level,
                        &found[index],
                        rows * window.pixels(),
                        kept,
                        deltas,
                    );
                    if let Some(below) = earlier.last_mut() {
                        layer.convolve_back(
                            backend,
                            deltas,
                            &mut packed.deltas,
                            &mut below.peak_deltas[image],
                            &ahead,
                        );
                        unactivate(index - 1, found, below, image, spare);
                    }
                    match image % 2 {
                        0 if image + 1 < count => continue,
                        0 => pair[1].fill(Lanes::ZERO),
                        _ => {}
                    }
                    packed.paired_deltas.fill_pair(backend, [&pair[0], &pair[1]], window.pixels());
                    for (strip, gradient) in own.gradients.iter_mut().enumerate() {
                        let inputs = &own.inputs[image / 2];
                        kernel::convolve_gradient(
                            backend,
                            gradient,
                            inputs,
                            &packed.paired_deltas,
                            strip,
                            image < 2,
                            &ahead,
                        );
                    }
                }
            });
        }
    }

    /// Updates the convolutional layers from a batch of `rows` images. `states` is for their strips.
    pub(in crate::network) fn learn_convs(
        &mut self,
        states: &mut [StripState],
        rows: usize,
        trace: &mut ImageTrace,
        update: &Update,
    ) {
        let (backend, mut states) = (self.backend, states.iter_mut());
        let (first, others) = trace.parts[..rows.div_ceil(trace.part_images)].split_at_mut(1);
        for (index, layer) in self.convs.iter_mut().enumerate() {
            for (strip, state) in layer.strips.iter_mut().zip(&mut states) {
                let gradient = &mut first[0][index].gradients[strip.index];
                dispatch!(backend.level, _simd => for part in &*others {
                    let own = flat(&part[index].gradients[strip.index]);
                    flat_mut(gradient).iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
                });
                clear_padding(strip.shape.inputs, strip.panels, gradient);
                update.apply(backend.level, &mut strip.values, &mut state.moments, gradient);
                let found = &trace.found[index][strip.index];
                strip.learn_vectors(backend.level, &mut state.moments, found, update);
                if layer.shape.normalized {
                    norm::track_statistics(strip, rows * layer.shape.window.pixels(), found);
                }
            }
            layer.pack(backend);
        }
    }
}
