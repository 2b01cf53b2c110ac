//! A dense network: its shape, its parameters, and one step of learning.
//!
//! A step has two halves. First each block of the batch's rows goes forward and backward and leaves
//! a [`Trace`]. Then each strip of weights sums its gradient over the traces, in order, and is
//! updated. Blocks and strips are independent of each other, so either half can use many threads
//! without changing a bit of the result.

mod activation;
mod backward;
mod embedding;
mod forward;
mod input;
mod lookup;
mod loss;
mod norm;
mod optimizer;
mod outputs;
mod scratch;
mod strip;
mod weights;

use serde::{Deserialize, Serialize};

use crate::kernel::{Backend, Lanes, STRIP};
use crate::spec::{Activation, ModelSettings};
use embedding::Embedding;
use strip::Strip;

pub use input::{Batch, Mixup, RecordLayout, Records};
pub use loss::{Head, Objective};
pub use norm::EPSILON as NORM_EPSILON;
pub use optimizer::{Method, OptimizerState, Update};
pub use outputs::Outputs;
pub use scratch::{Noise, Scratch, Trace};
pub use weights::{Magnitudes, Weights};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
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
    pub fn new(model: &ModelSettings, records: RecordLayout, head: Head) -> Self {
        let ModelSettings { embedding_width, activation, batch_norm, .. } = *model;
        Self {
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

    /// The multiply-adds that take one row forward.
    pub fn work_per_row(&self) -> usize {
        self.layers().iter().map(|layer| layer.inputs * layer.outputs).sum()
    }
}

pub struct Network {
    architecture: Architecture,
    backend: Backend,
    layers: Vec<Layer>,
    /// Every layer's strips, first layer first.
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
        let (mut layers, mut strips) = (Vec::new(), Vec::new());
        for (layer, shape) in architecture.layers().into_iter().enumerate() {
            let backward = role == Role::Learning && (layer > 0 || embedding.is_some());
            let first = strips.len();
            let count = shape.outputs.div_ceil(STRIP);
            strips.extend(
                (0..count).map(|index| Strip::zeroed(backend, shape, layer, index, backward)),
            );
            layers.push(Layer { shape, strips: first..strips.len() });
        }
        Self { architecture: architecture.clone(), backend, layers, strips, embedding }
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
        let strips = self.strips.iter().map(|strip| &strip.values[..]);
        strips.chain(self.embedding.iter().map(|embedding| &embedding.ramps[..]))
    }

    /// Products see what is written here only after [`Self::pack`].
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut [Lanes]> {
        let strips = self.strips.iter_mut().map(|strip| &mut strip.values[..]);
        strips.chain(self.embedding.iter_mut().map(|embedding| &mut embedding.ramps[..]))
    }

    pub fn pack(&mut self) {
        self.strips.iter_mut().for_each(|strip| strip.pack(self.backend));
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

    fn strips_of(&self, layer: usize) -> &[Strip] {
        &self.strips[self.layers[layer].strips.clone()]
    }
}
