//! A network's shape, which follows from the settings, the encoded rows and the loss.

use serde::{Deserialize, Serialize};

use super::conv::shape::{ConvShape, ImageArchitecture};
use super::strip::LayerShape;
use crate::features::layout::RowLayout;
use crate::kernel::LANES;
use crate::loss::kind::Loss;
use crate::spec::{Activation, ModelSettings};

/// The rows of a block when predicting: enough to pay for fetching the weights.
pub const BLOCK_ROWS: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<ImageArchitecture>,
    /// What the dense layers read. For images, that is their features.
    #[serde(rename = "records")]
    pub layout: RowLayout,
    /// The outputs of each embedded number.
    pub embedding_width: usize,
    pub hidden: Vec<usize>,
    pub activation: Activation,
    pub batch_norm: bool,
    #[serde(default)]
    pub residual: bool,
    #[serde(rename = "head")]
    pub loss: Loss,
}

impl Architecture {
    pub fn new(model: &ModelSettings, mut layout: RowLayout, loss: Loss) -> Self {
        let images =
            layout.image.take().map(|input| ImageArchitecture { input, conv: model.conv.clone() });
        layout.dense = images.as_ref().map_or(layout.dense, ImageArchitecture::features);
        let ModelSettings { embedding_width, activation, batch_norm, residual, .. } = *model;
        Self {
            images,
            layout,
            embedding_width,
            hidden: model.hidden.clone(),
            activation,
            batch_norm,
            residual,
            loss,
        }
    }

    /// The first layer's input at which the embeddings start: no embedding straddles two panels.
    pub fn first_embedded_input(&self) -> usize {
        self.layout.dense.next_multiple_of(self.embedding_width)
    }

    pub fn layers(&self) -> Vec<LayerShape> {
        let mut inputs = match self.layout.bins.len() {
            0 => self.layout.dense.max(1),
            embedded => self.first_embedded_input() + embedded * self.embedding_width,
        };
        let widths = self.hidden.iter().copied().chain([self.loss.outputs()]);
        let shape = |(index, outputs)| LayerShape {
            inputs: std::mem::replace(&mut inputs, outputs),
            outputs,
            levels: if index == 0 { self.layout.levels } else { 0 },
            normalized: self.batch_norm && index < self.hidden.len(),
        };
        widths.enumerate().map(shape).collect()
    }

    /// The first layer's inputs that are always zero.
    pub fn padding_inputs(&self) -> std::ops::Range<usize> {
        let dense = self.layout.dense;
        dense..if self.layout.bins.is_empty() { dense.max(1) } else { self.first_embedded_input() }
    }

    /// How many weights λ applies to.
    pub fn weight_count(&self) -> usize {
        let layers = self.layers();
        let convs = self.conv_layers().into_iter().map(|conv| conv.over_patch());
        let in_layers: usize = layers
            .iter()
            .copied()
            .chain(convs)
            .map(|layer| (layer.inputs + layer.levels) * layer.outputs)
            .sum();
        let ramps = self.layout.bins.iter().sum::<usize>() * self.embedding_width;
        in_layers - self.padding_inputs().len() * layers[0].outputs + ramps
    }

    pub fn conv_layers(&self) -> Vec<ConvShape> {
        self.images.as_ref().map_or_else(Vec::new, |images| images.layers(self.batch_norm))
    }

    /// Each thread has buffers for a block of its own, which are large for a large image's features.
    pub fn most_threads(&self) -> usize {
        const BYTES_FOR_ALL: usize = 256 << 20;
        (BYTES_FOR_ALL / (3 * size_of::<f32>() * BLOCK_ROWS) / self.layout.dense.max(1)).max(2)
    }

    /// How many parameters it holds, padding included, and how many of those are also held packed.
    pub fn parameter_counts(&self) -> (f64, f64) {
        let padded = |count: usize| count.next_multiple_of(LANES) as f64;
        // Each part of a batch has a gradient of its own for a convolution.
        let convs = self.conv_layers().into_iter().flat_map(|conv| [conv.over_patch(); 3]);
        let ramps = (self.layout.bins.iter().sum::<usize>() * self.embedding_width) as f64;
        let (mut packed, mut looked_up) = (ramps, 0.0);
        for layer in self.layers().into_iter().chain(convs) {
            packed += padded(layer.inputs) * padded(layer.outputs);
            looked_up += layer.levels as f64 * padded(layer.outputs);
        }
        (packed + looked_up, packed)
    }

    /// Once it is trained.
    pub fn model_bytes(&self) -> f64 {
        let (parameters, packed) = self.parameter_counts();
        (parameters + packed) * size_of::<f32>() as f64
    }

    /// The multiply-adds that take one row forward.
    pub fn work_per_row(&self) -> usize {
        let convs =
            self.conv_layers().into_iter().map(|conv| (conv.over_patch(), conv.window.pixels()));
        let uses = self.layers().into_iter().map(|layer| (layer, 1)).chain(convs);
        uses.map(|(layer, uses)| layer.inputs * layer.outputs * uses).sum()
    }
}
