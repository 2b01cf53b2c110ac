//! What comes before the dense layers of a network for images.
//!
//! `draw` turns a record's bytes into scaled, augmented pixels. Each `layer` convolves, normalises,
//! pools and activates them. What the last one leaves is flattened, by row, column and channel, into
//! the records that the dense layers read. `step` does this for a batch and takes the gradient back.

mod draw;
mod layer;
mod pool;
mod step;

use serde::{Deserialize, Serialize};

use super::{Batch, LayerShape, Network, Records};
use crate::kernel::{Ahead, LANES, Lanes, PackedColumns, PackedImage, Window, zeros};
use crate::spec::Conv;

pub use draw::ImageInput;
pub use layer::ConvLayer;
pub use step::ImageTrace;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageArchitecture {
    pub input: ImageInput,
    pub conv: Vec<Conv>,
}

#[derive(Clone, Copy, Debug)]
pub struct ConvShape {
    /// Its channels are the input's, and padding.
    pub window: Window,
    pub input_channels: usize,
    pub channels: usize,
    pub pool: usize,
    pub normalized: bool,
}

impl ImageArchitecture {
    pub fn layers(&self, normalized: bool) -> Vec<ConvShape> {
        let [height, width, mut input_channels] = self.input.shape;
        let channels = input_channels.next_multiple_of(2);
        let mut window = Window { height, width, channels, kernel: 1 };
        let shape = |&Conv { channels, kernel, pool }: &Conv| {
            let own = Window { kernel, ..window };
            let shape = ConvShape { window: own, input_channels, channels, pool, normalized };
            (window, input_channels) = (shape.pooled(), channels);
            shape
        };
        self.conv.iter().map(shape).collect()
    }

    /// The numbers that the dense layers get for each image.
    pub fn features(&self) -> usize {
        match self.layers(false).last() {
            Some(last) => last.pooled().pixels() * last.channels,
            None => self.input.bytes(),
        }
    }
}

impl ConvShape {
    pub fn panels(&self) -> usize {
        self.channels.div_ceil(LANES)
    }

    /// Its sums, which the way back convolves.
    fn unpooled(&self) -> Window {
        Window { channels: self.panels() * LANES, ..self.window }
    }

    /// Its outputs. A square that hangs over the edge is pooled too.
    pub fn pooled(&self) -> Window {
        let [height, width] =
            [self.window.height, self.window.width].map(|side| side.div_ceil(self.pool));
        Window { height, width, ..self.unpooled() }
    }

    /// As a dense layer over a patch without padding.
    pub fn over_patch(&self) -> LayerShape {
        let inputs = self.window.kernel.pow(2) * self.input_channels;
        LayerShape { inputs, outputs: self.channels, levels: 0, normalized: self.normalized }
    }

    /// Where the number `input` of a patch is, once its channels are padded.
    pub fn padded_input(&self, input: usize) -> usize {
        input / self.input_channels * self.window.channels + input % self.input_channels
    }

    /// An upper estimate of the numbers that training keeps for each image.
    pub fn values_per_image(&self) -> usize {
        let Window { height, width, channels, kernel } = self.window;
        (height + kernel) * (width + kernel) * (channels + 1) + 3 * LANES * lanes(self.unpooled())
    }
}

/// The vectors that hold an image.
fn lanes(window: Window) -> usize {
    window.channels.div_ceil(LANES) * window.rows()
}

/// What the dense layers get for some images, in their order.
pub struct Features {
    records: Records,
    /// 0, 1, 2, …
    places: Vec<u32>,
}

impl Features {
    fn new(rows: usize, width: usize) -> Self {
        Self { records: Records::zeroed(rows, width), places: (0..rows as u32).collect() }
    }

    pub fn batch(&self, places: std::ops::Range<usize>) -> Batch<'_> {
        Batch { records: &self.records, rows: &self.places[places], mixup: &[], upcoming: &[] }
    }
}

/// What one thread needs for a pair of images.
pub struct ImageScratch {
    /// An image as drawn, and another to mix into it.
    drawn: [Vec<f32>; 2],
    /// A layer's inputs on the way forward, and its sums' deltas on the way back.
    pair: [Vec<Lanes>; 2],
    /// Sums and peaks that are not kept, or a layer's outputs and their slopes.
    spare: [Vec<Lanes>; 2],
    layers: Vec<LayerScratch>,
    /// When predicting, what the dense layers get for a block of rows.
    pub features: Features,
}

struct LayerScratch {
    inputs: PackedImage,
    deltas: PackedImage,
    paired_deltas: PackedColumns,
}

impl ImageScratch {
    pub fn new(network: &Network, images: &ImageArchitecture, rows: usize) -> Self {
        let (backend, shapes) = (network.backend, network.convs.iter().map(|layer| layer.shape));
        let sizes = shapes.clone().map(|shape| lanes(shape.window).max(lanes(shape.unpooled())));
        let largest = sizes.max().unwrap_or(0);
        let layers = shapes.map(|shape| LayerScratch {
            inputs: PackedImage::new(backend, shape.window),
            deltas: PackedImage::new(backend, shape.unpooled()),
            paired_deltas: PackedColumns::new(backend, 2 * shape.window.pixels(), shape.channels),
        });
        Self {
            drawn: [(); 2].map(|()| vec![0.0; images.input.bytes()]),
            pair: [(); 2].map(|()| zeros(largest)),
            spare: [(); 2].map(|()| zeros(largest)),
            layers: layers.collect(),
            features: Features::new(rows, images.features()),
        }
    }
}

impl Network {
    /// Leaves the features of `rows`, unaugmented, in the first records of `scratch.features`.
    pub(super) fn extract(
        &self,
        input: &ImageInput,
        records: &Records,
        rows: &[u32],
        scratch: &mut ImageScratch,
    ) {
        let (backend, activation) = (self.backend, self.architecture.activation);
        let ImageScratch {
            drawn: [drawn, _],
            pair: [image, _],
            spare: [sums, peaks],
            layers,
            features,
        } = scratch;
        for (place, &row) in rows.iter().enumerate() {
            let Some(last) = self.convs.last() else {
                input.scale(records.bytes_of(row), features.records.row_mut(place));
                continue;
            };
            input.scale(records.bytes_of(row), drawn);
            input.spread(drawn, image);
            for (layer, scratch) in self.convs.iter().zip(&mut *layers) {
                scratch.inputs.fill(backend, image);
                layer.convolve(backend, &scratch.inputs, sums, &Ahead::default());
                layer.pool(backend.level, sums, peaks);
                let peaks = if layer.shape.pool > 1 { &peaks } else { &sums };
                layer.activate(backend.level, activation, None, peaks, image);
            }
            last.flatten(image, features.records.row_mut(place));
        }
    }
}
