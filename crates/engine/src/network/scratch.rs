//! The buffers of a pass through a network, all allocated before the first step.

use super::image::ImageScratch;
use super::lookup::Entry;
use super::strip::{Gradient, UNIT_VECTORS};
use super::{Network, Records, Role};
use crate::kernel::{LANES, Lanes, PackedColumns, PackedRows, STRIP, zeros};
use crate::random::Key;

/// The randomness of one block in training.
#[derive(Clone, Copy)]
pub struct Noise {
    pub key: Key,
    pub dropout: f32,
    /// The deviation of the noise on the inputs.
    pub input: f32,
}

impl Noise {
    pub(super) fn input_key(&self) -> Key {
        self.key.with(0)
    }

    pub(super) fn dropout_key(&self, layer: usize) -> Key {
        self.key.with(1 + layer)
    }
}

/// What one thread needs for one block of rows. Nothing in it outlives the block.
pub struct Scratch {
    /// The strip being worked on.
    pub(super) strip: Vec<Lanes>,
    /// The operand of the current layer, and that of the next as it is made.
    pub(super) current: PackedRows,
    pub(super) next: PackedRows,
    /// The last layer's outputs and later their deltas, as `[panel][row]`.
    pub(super) outputs: Vec<Lanes>,
    /// For each hidden layer, its outputs' derivatives by their sums, dropout included.
    pub(super) slopes: Vec<Vec<Lanes>>,
    /// For each hidden layer, its sums after batch normalisation.
    pub(super) normalized: Vec<Vec<Lanes>>,
    /// The outputs of 16 rows, as `[output]` with a row in each lane.
    pub(super) by_output: Vec<Lanes>,
    pub(super) gradient: Box<Gradient>,
    pub(super) positions: Vec<f32>,
    pub(super) entries: Vec<Entry>,
    pub(super) images: Option<Box<ImageScratch>>,
}

impl Scratch {
    /// For blocks of up to `rows` rows.
    pub fn new(network: &Network, rows: usize, role: Role) -> Self {
        let rows = rows.next_multiple_of(LANES);
        let architecture = &network.architecture;
        let widest = network
            .layers
            .iter()
            .map(|layer| layer.shape.inputs.max(layer.shape.outputs))
            .max()
            .unwrap_or(0);
        let matrix = |columns: usize| zeros(columns.div_ceil(LANES) * rows);
        let per_hidden_layer = |wanted: bool| {
            let kept = wanted && role == Role::Learning;
            architecture.hidden.iter().map(|&units| matrix(if kept { units } else { 0 })).collect()
        };
        Self {
            strip: matrix(STRIP),
            current: PackedRows::new(network.backend, rows, widest),
            next: PackedRows::new(network.backend, rows, widest),
            outputs: matrix(architecture.head.outputs()),
            slopes: per_hidden_layer(true),
            normalized: per_hidden_layer(architecture.batch_norm),
            by_output: zeros(architecture.head.outputs().next_multiple_of(LANES)),
            gradient: Box::new([Lanes::ZERO; _]),
            positions: vec![0.0; architecture.records.bins.len() * rows],
            entries: Vec::with_capacity(2 * architecture.records.lookups * rows),
            images: (architecture.images.as_ref())
                .map(|images| Box::new(ImageScratch::new(network, images, rows))),
        }
    }

    pub(super) fn images(&mut self) -> &mut ImageScratch {
        self.images.as_mut().expect("a network of images has room for them")
    }
}

/// What a block of rows leaves for the update of the weights.
pub struct Trace {
    pub(super) rows: usize,
    pub(super) layers: Vec<LayerTrace>,
    pub(super) entries: Vec<Entry>,
    /// The first layer's deltas in f32, as `[panel][row]`, if it has looked-up columns.
    pub(super) first_deltas: Vec<Lanes>,
    pub(super) embedding_sums: Vec<Lanes>,
    /// The deltas of the first layer's inputs, if convolutions made those.
    pub(super) input_deltas: Records,
}

pub struct LayerTrace {
    pub inputs: PackedColumns,
    pub deltas: PackedColumns,
    /// For each strip, the gradients of the bias and the gain and the block's mean and variance.
    pub vectors: Vec<UnitVectors>,
}

pub type UnitVectors = [[Lanes; 2]; UNIT_VECTORS];

impl Trace {
    /// For blocks of up to `rows` rows.
    pub fn new(network: &Network, rows: usize) -> Self {
        let layers = network.layers.iter().map(|layer| LayerTrace {
            inputs: PackedColumns::new(network.backend, rows, layer.shape.inputs),
            deltas: PackedColumns::new(network.backend, rows, layer.shape.outputs),
            vectors: vec![UnitVectors::default(); layer.strips.len()],
        });
        let (first, lookups) = (network.layers[0].shape, network.architecture.records.lookups);
        let kept_panels = if lookups > 0 { first.outputs.div_ceil(LANES) } else { 0 };
        Self {
            rows,
            layers: layers.collect(),
            entries: Vec::with_capacity(2 * lookups * rows),
            first_deltas: zeros(kept_panels * rows.next_multiple_of(LANES)),
            input_deltas: Records::zeroed(
                if network.convs.is_empty() { 0 } else { rows },
                first.inputs.next_multiple_of(LANES),
            ),
            embedding_sums: zeros(
                network.embedding.as_ref().map_or(0, |embedding| 2 * embedding.ramps.len()),
            ),
        }
    }
}
