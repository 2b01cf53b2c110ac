//! The settings of a convolutional layer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A convolution with "same" padding, then batch normalisation if the model has it, max pooling and
/// the activation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct Conv {
    pub channels: usize,
    /// The side of the kernel, an odd number.
    #[serde(default = "Conv::usual_kernel")]
    pub kernel: usize,
    /// The side of the squares that are pooled. 1 is none.
    #[serde(default = "Conv::no_pool")]
    pub pool: usize,
}

impl Conv {
    fn usual_kernel() -> usize {
        3
    }

    fn no_pool() -> usize {
        1
    }

    /// The layers of `tuned`: they bring images of this shape down to a few pixels a side.
    pub(crate) fn stack_for([height, width, _]: [usize; 3]) -> Vec<Self> {
        let mut side = (height * width).isqrt();
        let mut layers = Vec::new();
        // Large images are halved cheaply first; depth pays more once they are small.
        while side > 40 {
            layers.push((16, 2));
            side = side.div_ceil(2);
        }
        layers.extend(match side {
            ..=12 => &[(32, 1), (64, 2)][..],
            _ => &[(32, 1), (32, 2), (64, 1), (64, 2), (128, 2)],
        });
        layers.into_iter().map(|(channels, pool)| Self { channels, kernel: 3, pool }).collect()
    }
}
