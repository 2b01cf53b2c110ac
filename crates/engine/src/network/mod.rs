//! A network: its shape, its parameters, and one step of learning.
//!
//! A step has two halves. First each block of the batch's rows goes forward and backward and leaves
//! a [`Trace`]. Then each strip of weights sums its gradient over the traces, in order, and is
//! updated. Blocks and strips are independent of each other, so either half can use many threads
//! without changing a bit of the result. For images, the layers of `image` come first.

mod activation;
mod backward;
mod cut;
mod embedding;
mod forward;
mod image;
mod input;
mod lookup;
mod loss;
mod norm;
mod optimizer;
mod outputs;
mod scratch;
mod step;
mod strip;
mod weights;

use serde::{Deserialize, Serialize};

use crate::kernel::{Backend, LANES, Lanes, STRIP};
use crate::spec::{Activation, ModelSettings};
use embedding::Embedding;
use image::ConvLayer;
use strip::Strip;

pub use cut::Cut;
pub use image::{ConvShape, ImageArchitecture, ImageInput};
pub use input::{Batch, Mixup, RecordLayout, Records};
pub use loss::{Head, Objective};
pub use norm::EPSILON as NORM_EPSILON;
pub use optimizer::{Method, OptimizerState, Update};
pub use outputs::Outputs;
pub use scratch::{Noise, Scratch, Trace};
pub use step::{Crew, Lesson, Traces};
pub use weights::{Magnitudes, Weights};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<ImageArchitecture>,
    /// What the dense layers read. For images, that is their features.
    pub records: RecordLayout,
    /// The outputs of each embedded number.
    pub embedding_width: usize,
    pub hidden: Vec<usize>,
    pub activation: Activation,
    pub batch_norm: bool,
    pub head: Head,
}

#[derive(Clone, Copy, Debug)]
pub struct LayerShape {
    pub inputs: usize,
    pub outputs: usize,
    /// The looked-up category levels, which only the first layer has.
    pub levels: usize,
    pub normalized: bool,
}

impl Architecture {
    pub fn new(model: &ModelSettings, mut records: RecordLayout, head: Head) -> Self {
        let images =
            records.image.take().map(|input| ImageArchitecture { input, conv: model.conv.clone() });
        records.dense = images.as_ref().map_or(records.dense, ImageArchitecture::features);
        let ModelSettings { embedding_width, activation, batch_norm, .. } = *model;
        Self {
            images,
            records,
            embedding_width,
            hidden: model.hidden.clone(),
            activation,
            batch_norm,
            head,
        }
    }

    /// The first layer's input at which the embeddings start: no embedding straddles two panels.
    pub fn first_embedded_input(&self) -> usize {
        self.records.dense.next_multiple_of(self.embedding_width)
    }

    pub fn layers(&self) -> Vec<LayerShape> {
        let mut inputs = match self.records.bins.len() {
            0 => self.records.dense.max(1),
            embedded => self.first_embedded_input() + embedded * self.embedding_width,
        };
        let widths = self.hidden.iter().copied().chain([self.head.outputs()]);
        let shape = |(index, outputs)| LayerShape {
            inputs: std::mem::replace(&mut inputs, outputs),
            outputs,
            levels: if index == 0 { self.records.levels } else { 0 },
            normalized: self.batch_norm && index < self.hidden.len(),
        };
        widths.enumerate().map(shape).collect()
    }

    pub fn conv_layers(&self) -> Vec<ConvShape> {
        self.images.as_ref().map_or_else(Vec::new, |images| images.layers(self.batch_norm))
    }

    /// Each thread has buffers for a block of its own, which are large for a large image's features.
    pub fn most_threads(&self) -> usize {
        const BYTES_FOR_ALL: usize = 256 << 20;
        (BYTES_FOR_ALL / (3 * size_of::<f32>() * Outputs::BLOCK_ROWS) / self.records.dense.max(1))
            .max(2)
    }

    /// How many parameters it holds, padding included, and how many of those are also held packed.
    pub fn parameter_counts(&self) -> (f64, f64) {
        let padded = |count: usize| count.next_multiple_of(LANES) as f64;
        // Each part of a batch has a gradient of its own for a convolution.
        let convs = self.conv_layers().into_iter().flat_map(|conv| [conv.over_patch(); 3]);
        let ramps = (self.records.bins.iter().sum::<usize>() * self.embedding_width) as f64;
        let (mut packed, mut looked_up) = (ramps, 0.0);
        for layer in self.layers().into_iter().chain(convs) {
            packed += padded(layer.inputs) * padded(layer.outputs);
            looked_up += layer.levels as f64 * padded(layer.outputs);
        }
        (packed + looked_up, packed)
    }

    /// Whether so many of it are small enough to be trained again on each fold.
    pub fn may_train_folds(&self, members: usize) -> bool {
        const MAX_WEIGHTS: usize = 2_000_000;
        self.work_per_row().saturating_mul(members) <= MAX_WEIGHTS
    }

    /// The multiply-adds that take one row forward.
    pub fn work_per_row(&self) -> usize {
        let convs =
            self.conv_layers().into_iter().map(|conv| (conv.over_patch(), conv.window.pixels()));
        let uses = self.layers().into_iter().map(|layer| (layer, 1)).chain(convs);
        uses.map(|(layer, uses)| layer.inputs * layer.outputs * uses).sum()
    }
}

pub struct Network {
    architecture: Architecture,
    backend: Backend,
    convs: Vec<ConvLayer>,
    layers: Vec<Layer>,
    /// Every dense layer's strips, first layer first.
    strips: Vec<Strip>,
    embedding: Option<Embedding>,
}

struct Layer {
    shape: LayerShape,
    strips: std::ops::Range<usize>,
}

/// What a network is packed for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Learning,
    Predicting,
}

impl Network {
    /// A network whose parameters are all zero.
    pub fn zeroed(architecture: &Architecture, backend: Backend, role: Role) -> Self {
        let embedding = Embedding::zeroed(architecture);
        let is_learning = role == Role::Learning;
        let convs = architecture.conv_layers().into_iter().enumerate();
        let convs: Vec<_> = convs
            .map(|(layer, shape)| {
                ConvLayer::zeroed(backend, shape, layer, is_learning && layer > 0)
            })
            .collect();
        let (mut layers, mut strips) = (Vec::new(), Vec::new());
        for (layer, shape) in architecture.layers().into_iter().enumerate() {
            let backward = is_learning && (layer > 0 || embedding.is_some() || !convs.is_empty());
            let first = strips.len();
            let count = shape.outputs.div_ceil(STRIP);
            strips.extend(
                (0..count).map(|index| Strip::zeroed(backend, shape, layer, index, backward)),
            );
            layers.push(Layer { shape, strips: first..strips.len() });
        }
        Self { architecture: architecture.clone(), backend, convs, layers, strips, embedding }
    }

    /// The same parameters, packed for another back end or role.
    pub fn repacked(&self, backend: Backend, role: Role) -> Self {
        let mut other = Self::zeroed(&self.architecture, backend, role);
        other.copy_from(self);
        other.pack();
        other
    }

    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Every parameter, in an order that the architecture fixes.
    pub fn parameters(&self) -> impl Iterator<Item = &[Lanes]> {
        let strips = self.all_strips().map(|strip| &strip.values[..]);
        strips.chain(self.embedding.iter().map(|embedding| &embedding.ramps[..]))
    }

    /// Products see what is written here only after [`Self::pack`].
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut [Lanes]> {
        let convs = self.convs.iter_mut().flat_map(|layer| &mut layer.strips);
        let strips = self.strips.iter_mut().chain(convs).map(|strip| &mut strip.values[..]);
        strips.chain(self.embedding.iter_mut().map(|embedding| &mut embedding.ramps[..]))
    }

    pub fn pack(&mut self) {
        self.strips.iter_mut().for_each(|strip| strip.pack(self.backend));
        self.convs.iter_mut().for_each(|layer| layer.pack(self.backend));
        self.embedding.iter_mut().for_each(Embedding::accumulate);
    }

    /// Takes the parameters of `other`, without packing them.
    pub fn copy_from(&mut self, other: &Self) {
        self.parameters_mut()
            .zip(other.parameters())
            .for_each(|(to, from)| to.copy_from_slice(from));
    }

    /// Moves each parameter `share` of the way to that of `other`, without packing.
    pub fn move_towards(&mut self, other: &Self, share: f32) {
        let level = self.backend.level;
        for (to, from) in self.parameters_mut().zip(other.parameters()) {
            fearless_simd::dispatch!(level, simd => for (to, from) in to.iter_mut().zip(from) {
                let old = to.load(simd);
                to.store(old + (from.load(simd) - old) * share);
            });
        }
    }

    fn all_strips(&self) -> impl Iterator<Item = &Strip> {
        self.strips.iter().chain(self.convs.iter().flat_map(|layer| &layer.strips))
    }

    /// Whether something ahead of the first dense layer learns.
    fn learns_inputs(&self) -> bool {
        self.embedding.is_some() || !self.convs.is_empty()
    }

    fn strips_of(&self, layer: usize) -> &[Strip] {
        &self.strips[self.layers[layer].strips.clone()]
    }
}
