//! The settings of a job on images, and its `tuned` recipe.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{OptimizerKind, Spec, Task};

/// The multiply-adds forward that `tuned` may train for: about four minutes of two cores.
const WORK: usize = 15_000_000_000_000;
/// A small set gets at least this many steps, and so more epochs.
const FEWEST_STEPS: usize = 1500;

/// A convolution with "same" padding, then batch normalisation if the model has it, max pooling and
/// the activation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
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

impl Spec {
    /// Whether its augmentation can leave an image unrecognisable.
    pub(crate) fn distorts_images(&self) -> bool {
        let changes = &self.augmentation;
        self.features.image_shape.is_some_and(|[height, width, _]| {
            4 * changes.shift > height.min(width) || changes.rotate > 45.0 || changes.erase > 0.75
        })
    }
}

/// A shift that no label is likely to depend on, for images of this shape.
pub(crate) fn gentle_shift([height, width, _]: [usize; 3]) -> usize {
    height.min(width) / 14
}

/// Where `tuned` differs from `plain` for images. `work` is that of one image through its layers.
pub(super) fn tuned(draft: &Spec, shape: [usize; 3], train_rows: usize, work: usize) -> Value {
    let steps_per_epoch = train_rows.div_ceil((train_rows / 40).clamp(32, 128));
    let batch_size = train_rows.div_ceil(steps_per_epoch).max(2);
    let wanted_epochs = (FEWEST_STEPS / steps_per_epoch).clamp(40, 150);
    let epochs = (WORK / (work * train_rows)).clamp(4, wanted_epochs);
    let is_adam = draft.optimizer.kind == OptimizerKind::Adam;
    json!({
        "model": {"conv": Conv::stack_for(shape), "hidden": [128], "batch_norm": true},
        "optimizer": {
            "learning_rate": if is_adam { 0.003 } else { 0.05 }, "schedule": "cosine",
            "batch_size": batch_size, "epochs": epochs,
        },
        "regularization": {
            "weight_decay": if is_adam { 0.2 } else { 0.005 }, "dropout": 0.1,
            "label_smoothing": if draft.task == Task::Classification { 0.02 } else { 0.0 },
        },
        // A number to predict is often a position, which a shift would change.
        "augmentation": {"shift": if draft.task == Task::Classification { gentle_shift(shape) } else { 0 }},
        // The best epochs come last, as the rate falls.
        "early_stopping": {"patience": (epochs / 2).max(10), "min_delta": 0, "monitor": "loss", "warmup": 0},
        "calibration": true,
    })
}
