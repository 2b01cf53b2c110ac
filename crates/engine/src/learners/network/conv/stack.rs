//! A network's convolutional layers together: inference, ONNX, and one thread's buffers.

use ndarray::ArrayView4;

use super::layer::ConvLayer;
use super::shape::{ImageArchitecture, lanes};
use crate::features::augment::ImageInput;
use crate::kernel::{Ahead, Backend, Lanes, PackedColumns, PackedImage, RowMatrix, zeros};
use crate::learners::network::batch::Block;
use crate::learners::network::optimizer::Role;
use crate::learners::network::strip::LayerWeights;
use crate::learners::network::{activation, batch_norm};
use crate::onnx::graph::{Attribute, Value};
use crate::spec::Activation;

pub struct ConvStack {
    pub backend: Backend,
    pub input: ImageInput,
    pub activation: Activation,
    /// With none, the dense layers read the pixels.
    pub layers: Vec<ConvLayer>,
    /// The numbers that the dense layers get for each image.
    pub n_features: usize,
}

/// What the dense layers get for some images, in their order.
pub struct Flattened {
    pub encoded: RowMatrix,
    /// 0, 1, 2, …
    pub places: Vec<u32>,
}

impl Flattened {
    pub fn new(rows: usize, width: usize) -> Self {
        Self { encoded: RowMatrix::zeroed(rows, width), places: (0..rows as u32).collect() }
    }

    pub fn block(&self, places: std::ops::Range<usize>) -> Block<'_> {
        Block::of(&self.encoded, &self.places[places])
    }
}

/// What one thread needs for a pair of images.
pub struct ConvScratch {
    /// An image as drawn, and another to mix into it.
    pub drawn: [Vec<f32>; 2],
    /// A layer's inputs going forward, and its sums' gradients going back.
    pub pair: [Vec<Lanes>; 2],
    /// Sums and pooled sums that are not kept, or a layer's outputs and their derivatives.
    pub spare: [Vec<Lanes>; 2],
    pub layers: Vec<LayerScratch>,
    /// When predicting, what the dense layers get for a block of rows.
    pub features: Flattened,
}

pub struct LayerScratch {
    pub inputs: PackedImage,
    pub grads: PackedImage,
    pub paired_grads: PackedColumns,
}

impl ConvScratch {
    pub fn new(stack: &ConvStack, rows: usize) -> Self {
        let (backend, shapes) = (stack.backend, stack.layers.iter().map(|layer| layer.shape));
        let sizes = shapes.clone().map(|shape| lanes(shape.window).max(lanes(shape.unpooled())));
        let largest = sizes.max().unwrap_or(0);
        let layers = shapes.map(|shape| LayerScratch {
            inputs: PackedImage::new(backend, shape.window),
            grads: PackedImage::new(backend, shape.unpooled()),
            paired_grads: PackedColumns::new(backend, 2 * shape.window.pixels(), shape.channels),
        });
        Self {
            drawn: [(); 2].map(|()| vec![0.0; stack.input.bytes()]),
            pair: [(); 2].map(|()| zeros(largest)),
            spare: [(); 2].map(|()| zeros(largest)),
            layers: layers.collect(),
            features: Flattened::new(rows, stack.n_features),
        }
    }
}

impl ConvStack {
    pub fn zeroed(
        images: &ImageArchitecture,
        activation: Activation,
        batch_norm: bool,
        backend: Backend,
        role: Role,
    ) -> Self {
        let layer = |(index, shape)| {
            ConvLayer::zeroed(backend, shape, role, role == Role::Training && index > 0)
        };
        let layers = images.layers(batch_norm).into_iter().enumerate().map(layer).collect();
        Self {
            backend,
            input: images.input.clone(),
            activation,
            layers,
            n_features: images.features(),
        }
    }

    /// Leaves the features of `rows`, unaugmented, in the first rows of `scratch.features`.
    pub fn extract(&self, encoded: &RowMatrix, rows: &[u32], scratch: &mut ConvScratch) {
        let (backend, activation, input) = (self.backend, self.activation, &self.input);
        let ConvScratch {
            drawn: [drawn, _],
            pair: [image, _],
            spare: [sums, pooled_sums],
            layers,
            features,
        } = scratch;
        for (place, &row) in rows.iter().enumerate() {
            let Some(last) = self.layers.last() else {
                input.scale(encoded.bytes_of(row), features.encoded.row_mut(place));
                continue;
            };
            input.scale(encoded.bytes_of(row), drawn);
            input.spread(drawn, image);
            for (layer, scratch) in self.layers.iter().zip(&mut *layers) {
                scratch.inputs.fill(backend, image);
                layer.convolve(backend, &scratch.inputs, sums, &Ahead::default());
                layer.pool(backend.isa, sums, pooled_sums);
                let pooled_sums = if layer.shape.pool > 1 { &pooled_sums } else { &sums };
                layer.activate(backend.isa, activation, None, pooled_sums, image);
            }
            last.flatten(image, features.encoded.row_mut(place));
        }
    }

    /// `[n, features]`.
    pub fn to_onnx<'g>(&self, pixels: Value<'g>, weights: &[LayerWeights]) -> Value<'g> {
        let (graph, layers) = (pixels.graph, self.layers.iter().map(|layer| layer.shape));
        let ints =
            |values: &[usize]| Attribute::Ints(values.iter().map(|&value| value as i64).collect());
        let transposed = |image: Value<'g>, axes: [usize; 4]| {
            graph.node("Transpose", &[image], [("perm", ints(&axes))])
        };
        let mut image = transposed(pixels, [0, 3, 1, 2]);
        for (shape, layer) in layers.zip(weights) {
            let (window, pooled, pool) = (shape.window, shape.pooled(), shape.pool);
            let sizes = [window.kernel, window.kernel, shape.input_channels, shape.channels];
            let values = layer.weights.as_slice().expect("weights are contiguous");
            let kernels = ArrayView4::from_shape(sizes, values).expect("a patch has these sizes");
            let mut inputs = vec![image, graph.constant(kernels.permuted_axes([3, 2, 0, 1]))];
            inputs.extend((!shape.normalized).then(|| graph.constant(layer.vectors[0].view())));
            image = graph.node("Conv", &inputs, [("pads", ints(&[window.kernel / 2; 4]))]);
            if shape.normalized {
                image = batch_norm::to_onnx(image, &layer.vectors);
            }
            if pool > 1 {
                let pads = [
                    0,
                    0,
                    pooled.height * pool - window.height,
                    pooled.width * pool - window.width,
                ];
                let square = [
                    ("kernel_shape", ints(&[pool; 2])),
                    ("strides", ints(&[pool; 2])),
                    ("pads", ints(&pads)),
                ];
                image = graph.node("MaxPool", &[image], square);
            }
            image = activation::to_onnx(image, self.activation);
        }
        transposed(image, [0, 2, 3, 1]).flatten()
    }
}
