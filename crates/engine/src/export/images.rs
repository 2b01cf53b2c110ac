//! The way from an image's raw values to the dense layers' inputs, as nodes.

use ndarray::ArrayView4;

use super::graph::{Attribute, DataType, Graph, Value};
use super::layers::{activate, shift};
use crate::data::images::ImageEncoder;
use crate::network::{Architecture, ImageInput, Weights};

/// `[n, height, width, channels]`, rounded to bytes and scaled as in training.
pub fn scaled<'g>(graph: &'g Graph, encoder: &ImageEncoder, input: &ImageInput) -> Value<'g> {
    let (format, raw) = (encoder.format, graph.input("image", DataType::Float, &input.shape));
    let lowest = graph.scalar(format.range[0]);
    let present = raw.op("IsNaN", []).op("Where", [lowest, raw]);
    let bytes = ((present - lowest) * graph.scalar(format.factor())).op("Round", []);
    let bytes = bytes.op("Clip", [0f32, 255.0].map(|bound| graph.scalar(bound)));
    (bytes - graph.vector(input.centers.iter().copied()))
        * graph.vector(input.factors.iter().copied())
}

/// `[n, features]`.
pub fn features<'g>(
    pixels: Value<'g>,
    architecture: &Architecture,
    weights: &Weights,
) -> Value<'g> {
    let (graph, layers) = (pixels.graph, architecture.conv_layers());
    let ints =
        |values: &[usize]| Attribute::Ints(values.iter().map(|&value| value as i64).collect());
    let transposed = |image: Value<'g>, axes: [usize; 4]| {
        graph.node("Transpose", &[image], [("perm", ints(&axes))])
    };
    let mut image = transposed(pixels, [0, 3, 1, 2]);
    for (shape, layer) in layers.iter().zip(&weights.convs) {
        let (window, pooled, pool) = (shape.window, shape.pooled(), shape.pool);
        let sizes = [window.kernel, window.kernel, shape.input_channels, shape.channels];
        let values = layer.weights.as_slice().expect("weights are contiguous");
        let kernels = ArrayView4::from_shape(sizes, values).expect("a patch has these sizes");
        let mut inputs = vec![image, graph.constant(kernels.permuted_axes([3, 2, 0, 1]))];
        inputs.extend((!shape.normalized).then(|| graph.constant(layer.vectors[0].view())));
        image = graph.node("Conv", &inputs, [("pads", ints(&[window.kernel / 2; 4]))]);
        if shape.normalized {
            image = shift(image, &layer.vectors);
        }
        if pool > 1 {
            let pads =
                [0, 0, pooled.height * pool - window.height, pooled.width * pool - window.width];
            let square = [
                ("kernel_shape", ints(&[pool; 2])),
                ("strides", ints(&[pool; 2])),
                ("pads", ints(&pads)),
            ];
            image = graph.node("MaxPool", &[image], square);
        }
        image = activate(image, architecture.activation);
    }
    transposed(image, [0, 2, 3, 1]).flatten()
}
