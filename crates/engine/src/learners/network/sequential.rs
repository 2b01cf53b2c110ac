//! One network: its input stages and dense layers in a row.
//!
//! An optimiser step has two halves. First each block of the batch goes forward and backward, and saves its
//! activations and their gradients. Then each strip of weights sums its gradient over the blocks, in order,
//! and is updated. Blocks and strips are independent, so threads can share either half without changing a bit.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::Axis;
use rayon::prelude::*;

use super::architecture::Architecture;
use super::batch::{Block, Noise, TrainBatch};
use super::conv::layer::ConvLayer;
use super::conv::stack::{ConvScratch, ConvStack};
use super::conv::step::ConvSaved;
use super::dense::{self, Dense, DenseCache, DenseSaved, Pass, Workspace};
use super::embedding::{self, Embedding};
use super::optimizer::{Parameter, Role, Update};
use super::strip::{LayerWeights, Strip};
use super::weights::Weights;
use super::{head, inputs, lookup, residual};
use crate::features::encoder::Encoded;
use crate::kernel::{
    Backend, LANES, Lanes, RowMatrix, STRIP, StepThreads, Vector, flat, flat_mut, panels_in_strip,
    prefetch, zeros,
};
use crate::onnx::graph::Value;

pub struct Network {
    pub architecture: Architecture,
    pub backend: Backend,
    convs: Option<ConvStack>,
    pub embedding: Option<Embedding>,
    layers: Vec<Dense>,
}

/// What one thread needs for one block of rows. Like [`SavedActivations`], it is allocated once.
pub struct Scratch {
    pub work: Workspace,
    caches: Vec<DenseCache>,
    /// The outputs of 16 rows, as `[output]` with a row in each lane.
    pub by_output: Vec<Lanes>,
    positions: Vec<f32>,
    convs: Option<Box<ConvScratch>>,
}

/// What a batch leaves between the two halves of a step.
pub struct SavedActivations {
    block_rows: usize,
    blocks: Vec<BlockSaved>,
    convs: Option<ConvSaved>,
}

struct BlockSaved {
    layers: Vec<DenseSaved>,
    embedding: Vec<Lanes>,
    /// Of the first dense layer's inputs, if convolutions made those.
    input_grads: RowMatrix,
}

impl AsMut<ConvScratch> for Scratch {
    fn as_mut(&mut self) -> &mut ConvScratch {
        self.convs.as_mut().expect("a network of images has room for them")
    }
}

impl Network {
    pub fn zeroed(architecture: &Architecture, backend: Backend, role: Role) -> Self {
        let Architecture { ref layout, ref hidden, activation, batch_norm, .. } = *architecture;
        let first_input = architecture.first_embedded_input();
        let embedding =
            Embedding::zeroed(&layout.bins, architecture.embedding_width, first_input, role);
        let convs = (architecture.images.as_ref())
            .map(|images| ConvStack::zeroed(images, activation, batch_norm, backend, role));
        let inputs_learn = embedding.is_some() || !architecture.conv_layers().is_empty();
        let layer = |(index, shape)| {
            let backpropagates = role == Role::Training && (index > 0 || inputs_learn);
            let activation = (index < hidden.len()).then_some(activation);
            let skip_width = activation
                .filter(|_| architecture.residual)
                .map(|_| residual::skip_width(hidden, index));
            let strips = Strip::of_layer(backend, shape, role, backpropagates);
            Dense { shape, activation, skip_width, strips, backpropagates }
        };
        let layers = architecture.layers().into_iter().enumerate().map(layer).collect();
        Self { architecture: architecture.clone(), backend, convs, embedding, layers }
    }

    pub fn from_weights(
        architecture: &Architecture,
        mut weights: Weights,
        backend: Backend,
        role: Role,
    ) -> Self {
        let mut network = Self::zeroed(architecture, backend, role);
        let mut values =
            Vec::from_iter(network.parameters_mut().map(|one| std::mem::take(&mut one.values)));
        network.pair_up(&mut weights, |parameter, at, plain| {
            flat_mut(&mut values[parameter])[at..][..plain.len()].copy_from_slice(plain)
        });
        network
            .parameters_mut()
            .zip(values)
            .for_each(|(parameter, values)| parameter.values = values);
        network.pack();
        network
    }

    pub fn weights(&self) -> Weights {
        let (mut weights, parameters) =
            (Weights::zeroed(&self.architecture), Vec::from_iter(self.parameters()));
        self.pair_up(&mut weights, |parameter, at, plain| {
            plain.copy_from_slice(&flat(&parameters[parameter].values)[at..][..plain.len()])
        });
        weights
    }

    /// Visits each run of numbers in `weights`, with the index of its parameter and its place there.
    fn pair_up(&self, weights: &mut Weights, mut visit: impl FnMut(usize, usize, &mut [f32])) {
        let mut index = 0;
        let mut of_layer =
            |strips: &[Strip], layer: &mut LayerWeights, place: &dyn Fn(usize) -> usize| {
                for strip in strips {
                    strip.pair_up(layer, place, |at, plain| visit(index, at * LANES, plain));
                    index += 1;
                }
            };
        for (layer, plain) in self.layers.iter().zip(&mut weights.layers) {
            of_layer(&layer.strips, plain, &|input| input);
        }
        for (layer, plain) in self.conv_layers().iter().zip(&mut weights.convs) {
            of_layer(&layer.strips, plain, &|input| layer.shape.padded_input(input));
        }
        for (slots, ramps) in
            self.embedding.iter().flat_map(|one| &one.slots).zip(&mut weights.ramps)
        {
            visit(
                index,
                slots.start * ramps.ncols(),
                ramps.as_slice_mut().expect("it is contiguous"),
            );
        }
    }

    fn conv_layers(&self) -> &[ConvLayer] {
        self.convs.as_ref().map_or(&[], |convs| &convs.layers)
    }

    /// In an order that the architecture fixes.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        let strips = self.layers.iter().flat_map(|layer| &layer.strips);
        let strips = strips.chain(self.conv_layers().iter().flat_map(|layer| &layer.strips));
        strips.map(|strip| &strip.parameter).chain(self.embedding.iter().map(|one| &one.ramps))
    }

    /// The products see what is written here only after [`Self::pack`].
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let convs = self
            .convs
            .iter_mut()
            .flat_map(|convs| &mut convs.layers)
            .flat_map(|layer| &mut layer.strips);
        let strips = self.layers.iter_mut().flat_map(|layer| &mut layer.strips).chain(convs);
        strips
            .map(|strip| &mut strip.parameter)
            .chain(self.embedding.iter_mut().map(|one| &mut one.ramps))
    }

    pub fn pack(&mut self) {
        self.layers
            .iter_mut()
            .flat_map(|layer| &mut layer.strips)
            .for_each(|strip| strip.pack(self.backend));
        self.convs
            .iter_mut()
            .flat_map(|convs| &mut convs.layers)
            .for_each(|layer| layer.pack(self.backend));
        self.embedding.iter_mut().for_each(Embedding::accumulate);
    }

    /// Takes the values of `other`, without packing them.
    pub fn copy_from(&mut self, other: &Self) {
        self.parameters_mut()
            .zip(other.parameters())
            .for_each(|(to, from)| to.values.copy_from_slice(&from.values));
    }

    /// The same network for another back end. For training it takes over the optimiser's state too.
    pub fn repacked(&mut self, backend: Backend, role: Role) -> Self {
        let mut other = Self::zeroed(&self.architecture, backend, role);
        match role {
            Role::Training => other
                .parameters_mut()
                .zip(self.parameters_mut())
                .for_each(|(to, from)| *to = std::mem::take(from)),
            Role::Inference => other.copy_from(self),
        }
        other.pack();
        other
    }

    /// A step of an exponential moving average (EMA): each value moves `share` of the way to that of `other`.
    pub fn move_towards(&mut self, other: &Self, share: f32) {
        let isa = self.backend.isa;
        for (to, from) in self.parameters_mut().zip(other.parameters()) {
            dispatch!(isa, simd => for (to, from) in to.values.iter_mut().zip(&from.values) {
                let old = to.load(simd);
                to.store(old + (from.load(simd) - old) * share);
            });
        }
    }

    /// The weights that λ applies to.
    pub fn penalized(&self) -> impl Iterator<Item = &[Lanes]> {
        self.parameters().map(|parameter| &parameter.values[..parameter.n_penalized])
    }

    /// ΣW² and Σ|W|.
    pub fn norms(&self) -> [f64; 2] {
        let mut sums = [0.0; 2];
        // Short runs keep f32's rounding out of the sums.
        dispatch!(self.backend.isa, simd => for run in self.penalized().flat_map(|values| values.chunks(64)) {
            let (mut squares, mut absolutes) = (Vector::splat(simd, 0.0), Vector::splat(simd, 0.0));
            for lanes in run {
                squares = lanes.load(simd).mul_add(lanes.load(simd), squares);
                absolutes += lanes.load(simd).abs();
            }
            sums = [sums[0] + f64::from(squares.reduce_sum()), sums[1] + f64::from(absolutes.reduce_sum())];
        });
        sums
    }

    /// For blocks of up to `rows` rows.
    pub fn new_scratch(&self, rows: usize, role: Role) -> Scratch {
        let (rows, layout) = (rows.next_multiple_of(LANES), &self.architecture.layout);
        let mut work = Workspace::new(self.backend, &self.layers, rows);
        work.entries.reserve(2 * layout.lookups * rows);
        Scratch {
            work,
            caches: self
                .layers
                .iter()
                .filter(|_| role == Role::Training)
                .map(|layer| layer.new_cache(rows))
                .collect(),
            by_output: zeros(self.architecture.loss.outputs().next_multiple_of(LANES)),
            positions: vec![0.0; layout.bins.len() * rows],
            convs: self.convs.as_ref().map(|convs| Box::new(ConvScratch::new(convs, rows))),
        }
    }

    pub fn new_saved(&self, batch_rows: usize, block_rows: usize) -> SavedActivations {
        let max_entries = 2 * self.architecture.layout.lookups * block_rows;
        let graded_rows = if self.conv_layers().is_empty() { 0 } else { block_rows };
        let block = |_| BlockSaved {
            layers: self
                .layers
                .iter()
                .map(|layer| layer.new_saved(self.backend, block_rows, max_entries))
                .collect(),
            embedding: zeros(self.embedding.as_ref().map_or(0, |one| 2 * one.ramps.values.len())),
            input_grads: RowMatrix::zeroed(
                graded_rows,
                self.layers[0].shape.inputs.next_multiple_of(LANES),
            ),
        };
        let convs = self.convs.as_ref().map(|convs| ConvSaved::new(convs, batch_rows));
        SavedActivations {
            block_rows,
            blocks: (0..batch_rows.div_ceil(block_rows)).map(block).collect(),
            convs,
        }
    }

    /// Leaves the outputs in `scratch.work.outputs`. `watch` is shown each hidden strip's activations in turn.
    pub fn predict(&self, block: Block, scratch: &mut Scratch, watch: &mut dyn FnMut(&[Lanes])) {
        let Some((convs, mut own)) = self.convs.as_ref().zip(scratch.convs.take()) else {
            return self.forward(block, scratch, None, watch);
        };
        convs.extract(block.encoded, block.rows, &mut own);
        self.forward(own.features.block(0..block.rows.len()), scratch, None, watch);
        scratch.convs = Some(own);
    }

    fn forward(
        &self,
        block: Block,
        scratch: &mut Scratch,
        mut training: Option<(&Noise, &mut [DenseSaved])>,
        watch: &mut dyn FnMut(&[Lanes]),
    ) {
        let (backend, layout, work) = (self.backend, &self.architecture.layout, &mut scratch.work);
        let (noise, rows) = (training.as_ref().map(|(noise, _)| *noise), block.padded_rows());
        block.stream_wide_rows();
        embedding::gather(backend.isa, layout, block, noise, &mut scratch.positions);
        lookup::gather(layout, block, &mut work.entries);

        let n_inputs = self.layers[0].shape.inputs;
        work.next.set_columns(backend, n_inputs);
        for strip in 0..n_inputs.div_ceil(STRIP) {
            let values = &mut work.strip[..panels_in_strip(n_inputs, strip) * rows];
            inputs::gather(backend.isa, layout, block, noise, strip, values);
            if let Some(embedding) = &self.embedding {
                embedding.forward(strip, &scratch.positions, values, rows);
            }
            work.next.fill(backend, strip, values, rows);
            if let Some((_, saved)) = &mut training {
                saved[0].inputs.fill(backend, strip, values, block.rows.len());
            }
        }

        let (n_strips, mut done) = (self.layers.iter().map(|layer| layer.strips.len()).sum(), 0..);
        let mut prefetch = || block.prefetch_upcoming(done.next().unwrap_or(0), n_strips);
        for (index, layer) in self.layers.iter().enumerate() {
            let pass = match &mut training {
                Some((noise, saved)) => Pass::Training {
                    cache: &mut scratch.caches[index],
                    saved: &mut saved[index..],
                    dropout: noise.dropout,
                    key: noise.dropout_key(index),
                },
                None => Pass::Inference(watch),
            };
            layer.forward(backend, block.rows.len(), work, pass, &mut prefetch);
        }
    }

    /// Backprop, from the loss's gradient in `scratch.work.outputs`.
    fn backward(&self, block: Block, dropout: f32, scratch: &mut Scratch, saved: &mut BlockSaved) {
        let (backend, n_rows, rows) = (self.backend, block.rows.len(), block.padded_rows());
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let (above, cache) = (self.layers.get(index + 1), &scratch.caches[index]);
            layer.backward(
                backend,
                above,
                (n_rows, dropout),
                &mut scratch.work,
                cache,
                &mut saved.layers[index],
            );
        }
        let (first, n_strips) = (&self.layers[0], self.layers[0].shape.inputs.div_ceil(STRIP));
        if let Some(embedding) = &self.embedding {
            saved.embedding.fill(Lanes::ZERO);
            for strip in embedding.first_strip()..n_strips {
                let grads = first.input_grads(backend, strip, rows, &mut scratch.work);
                embedding.backward(strip, &scratch.positions, grads, rows, &mut saved.embedding);
            }
        }
        for strip in (0..n_strips).take_while(|_| !self.conv_layers().is_empty()) {
            let grads = first.input_grads(backend, strip, rows, &mut scratch.work);
            for (panel, grads) in (2 * strip..).zip(grads.chunks_exact(rows)) {
                for (row, lanes) in grads[..n_rows].iter().enumerate() {
                    saved.input_grads.row_mut(row)[panel * LANES..][..LANES]
                        .copy_from_slice(&lanes.0);
                }
            }
        }
    }

    /// One optimiser step. It allocates nothing.
    pub fn step(
        &mut self,
        saved: &mut SavedActivations,
        batch: &TrainBatch,
        update: &Update,
        threads: &StepThreads<Scratch>,
    ) {
        let (backend, rows, block_rows) = (self.backend, batch.rows, saved.block_rows);
        if let Some((convs, saved)) = self.convs.as_ref().zip(saved.convs.as_mut()) {
            convs.forward(batch, saved, threads);
        }
        let blocks = &mut saved.blocks[..rows.len().div_ceil(block_rows)];
        threads.for_each_chunk(blocks, 1, |index, own, scratch| {
            let range = index * block_rows..rows.len().min((index + 1) * block_rows);
            let ahead = if threads.is_shared { rows.len() } else { range.len() };
            let upcoming =
                batch.order.get(range.start + ahead..range.end + ahead).unwrap_or_default();
            // In a large table, the targets are as far from the cache as the rows.
            upcoming.iter().for_each(|&row| prefetch(&batch.targets[row as usize..][..1]));
            let mixup = batch.mixup.get(range.clone()).unwrap_or_default();
            let block =
                Block { encoded: batch.encoded, rows: &rows[range.clone()], mixup, upcoming };
            let inputs = saved.convs.as_ref().map_or(block, |convs| convs.features.block(range));
            let dropout = batch.regularization.dropout as f32;
            let noise = Noise {
                key: batch.key.with(index),
                dropout,
                input: batch.augmentation.noise as f32,
            };
            self.forward(inputs, scratch, Some((&noise, &mut own[0].layers)), &mut |_| ());
            let (outputs, by_output) = (&mut scratch.work.outputs, &mut scratch.by_output);
            head::backward(backend.isa, self.architecture.loss, batch, block, outputs, by_output);
            self.backward(block, dropout, scratch, &mut own[0]);
        });

        let blocks = &*blocks;
        if let Some((convs, saved)) = self.convs.as_mut().zip(saved.convs.as_mut()) {
            let grads =
                |row: usize| blocks[row / block_rows].input_grads.row((row % block_rows) as u32);
            convs.backward(&grads, rows.len(), saved, threads);
            convs.update(rows.len(), saved, update);
        }
        let update_strip = |layer: usize, strip: &mut Strip, scratch: &mut Scratch| {
            let saved = blocks.iter().map(|block| &block.layers[layer]);
            dense::update(backend, strip, saved, update, &mut scratch.work);
        };
        if threads.is_shared {
            self.layers.par_iter_mut().enumerate().with_max_len(1).for_each(|(index, layer)| {
                let strips = layer.strips.par_iter_mut().with_max_len(1);
                strips.for_each(|strip| {
                    threads.team.with_buffers(|scratch| update_strip(index, strip, scratch))
                });
            });
        } else {
            threads.team.with_buffers(|scratch| {
                for (index, layer) in self.layers.iter_mut().enumerate() {
                    layer.strips.iter_mut().for_each(|strip| update_strip(index, strip, scratch));
                }
            });
        }
        if let Some(embedding) = &mut self.embedding {
            embedding.update(backend.isa, blocks.iter().map(|block| &block.embedding[..]), update);
        }
    }

    /// `[n, outputs]`, in f32.
    pub fn to_onnx<'g>(&self, encoded: &Encoded<'g>) -> Value<'g> {
        let (graph, weights) = (encoded.graph, self.weights());
        let first = &weights.layers[0];
        // Rows of the first layer are picked to suit the order of its inputs, which also drops its padding.
        let (mut inputs, mut rows) = (encoded.dense.clone(), encoded.places.clone());
        if let Some((convs, pixels)) = self.convs.as_ref().zip(encoded.pixels) {
            inputs.push(convs.to_onnx(pixels, &weights.convs));
            rows.extend(0..first.weights.nrows());
        }
        if let Some(positions) = encoded.positions {
            inputs.push(embedding::to_onnx(positions, &weights.ramps));
            rows.extend(self.architecture.first_embedded_input()..first.weights.nrows());
        }
        let picked = first.weights.select(Axis(0), &rows);
        let product = (!inputs.is_empty())
            .then(|| graph.concat(&inputs).op("MatMul", [graph.constant(picked.view())]));
        let terms = product.into_iter().chain(lookup::to_onnx(&encoded.lookups, &first.lookup));
        let sums = terms.reduce(|sum, term| sum + term).expect("there is a feature");
        let later = self.layers.iter().zip(&weights.layers).skip(1);
        later.fold(self.layers[0].to_onnx(None, sums, first), |inputs, (layer, plain)| {
            layer.to_onnx(
                Some(inputs),
                inputs.op("MatMul", [graph.constant(plain.weights.view())]),
                plain,
            )
        })
    }
}
