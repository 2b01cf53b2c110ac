//! The sizes of the convolutional layers.

use serde::{Deserialize, Serialize};

use crate::features::augment::ImageInput;
use crate::kernel::{LANES, Window};
use crate::learners::network::strip::LayerShape;
use crate::spec::Conv;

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

    /// Its sums, whose gradients backprop convolves.
    pub fn unpooled(&self) -> Window {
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
pub fn lanes(window: Window) -> usize {
    window.channels.div_ceil(LANES) * window.rows()
}
