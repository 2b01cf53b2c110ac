//! The settings that a job gets when it leaves them out.

use serde_json::{Value, json};

use super::request::merge;
use super::{OptimizerKind, Preset, Request, Spec, Split, Task, images};
use crate::Error;

/// All that `tuned` knows of a table.
pub struct DataShape {
    pub train_rows: usize,
    pub numbers: usize,
    /// For images, the multiply-adds that take one through `tuned`'s layers.
    pub image_work: usize,
}

impl Request {
    /// Fills in what was left out from the preset. `draft` has its task settled.
    pub(crate) fn resolve(&self, draft: &Spec, shape: &DataShape) -> Result<Spec, Error> {
        let mut preset = plain();
        if draft.preset == Preset::Tuned {
            let recipe = match draft.features.image_shape {
                Some(image) => images::tuned(draft, image, shape.train_rows, shape.image_work),
                None => tuned(draft, shape),
            };
            merge(&mut preset, &recipe);
        }
        Ok(Spec { task: draft.task, ..self.over(preset)? })
    }
}

/// The textbook network. Programs rely on these values, so they never change.
pub(super) fn plain() -> Value {
    json!({
        "dataset": null, "target": "", "name": null, "tags": [], "preset": "plain", "seed": 0,
        "task": "auto", "positive_class": null, "target_transform": "none",
        "features": {
            "ignore": [], "types": {}, "scaling": "standard", "missing_indicators": false,
            "image_shape": null,
        },
        "split": {
            "by": "auto", "validation": Split::USUAL_VALIDATION, "test": Split::USUAL_TEST,
            "seed": 0, "column": null, "group": null, "time": null, "as_feature": null,
            "validation_dataset": null, "test_dataset": null,
            "fold": null, "fraction": null, "bootstrap": null,
        },
        "model": {
            "conv": [], "hidden": [128, 128], "activation": "relu", "batch_norm": false,
            "ensemble": 1, "embedding_bins": 0, "embedding_width": 8,
        },
        "optimizer": {
            "kind": "adam", "learning_rate": 0.001, "schedule": "constant", "batch_size": 128,
            "epochs": 100, "momentum": 0, "beta2": 0.999, "averaging": 0,
        },
        "regularization": {
            "lambda": 0, "penalty": "l2", "l1_ratio": 0.5, "scale": "mean",
            "weight_decay": 0, "dropout": 0, "label_smoothing": 0,
        },
        "augmentation": {"noise": 0, "mixup": 0, "flip": false, "shift": 0, "rotate": 0, "erase": 0},
        "early_stopping": false,
        "class_weights": null,
        "calibration": false,
        "diagnosis": {"reference": "auto"},
        "compute_precision": "auto", "threads": "auto", "time_limit_s": null,
    })
}

pub(super) fn stopping_rule() -> Value {
    json!({"patience": 10, "min_delta": 0, "monitor": "loss", "warmup": 0})
}

/// Where `tuned` differs from `plain`. `docs/accuracy.md` has what each part is worth.
fn tuned(draft: &Spec, shape: &DataShape) -> Value {
    let (rows, has_classes) = (shape.train_rows, draft.task == Task::Classification);
    // Equal batches, so that no epoch ends on a noisy step from a few rows.
    let steps_per_epoch = rows.div_ceil((rows / 12).clamp(32, 256));
    let batch_size = rows.div_ceil(steps_per_epoch).max(2);
    // A larger batch has a less noisy gradient, and can take a longer step.
    let learning_rate = match draft.optimizer.kind {
        OptimizerKind::Adam => (2.5 * (batch_size as f64).sqrt()).round() / 1e4,
        OptimizerKind::Sgd => 0.02,
    };
    // Each embedding widens the first layer, which is most of the work on a wide table.
    let (embedding_bins, embedding_width) = match shape.numbers {
        ..=24 => ((rows / 96).clamp(16, 192), 8),
        25..=256 => ((rows / 96).clamp(16, 192), 4),
        _ => (0, 4),
    };
    let mut recipe = json!({
        "features": {"scaling": "robust", "missing_indicators": true},
        "model": {
            "hidden": [256, 128], "ensemble": 4,
            "embedding_bins": embedding_bins, "embedding_width": embedding_width,
        },
        "optimizer": {
            "learning_rate": learning_rate, "batch_size": batch_size,
            "epochs": (20_000 / steps_per_epoch).clamp(10, 300),
            "beta2": 0.95, "averaging": 0.1,
        },
        "regularization": {
            "weight_decay": 0.25,
            // Keeps the logits bounded, so that one wrong label cannot cost a great deal.
            "label_smoothing": if has_classes { 0.01 } else { 0.0 },
        },
        "early_stopping": {
            "patience": (400 / steps_per_epoch).clamp(10, 30),
            "min_delta": 0, "monitor": "loss", "warmup": 0,
        },
        "calibration": true,
    });
    if draft.model.hidden.is_empty() {
        // Whoever asks for a linear model must get one.
        merge(
            &mut recipe,
            &json!({
                "features": {"scaling": "standard"},
                "model": {"ensemble": 1, "embedding_bins": 0},
                "optimizer": {"learning_rate": 0.01},
                "regularization": {"weight_decay": 0, "label_smoothing": 0},
            }),
        );
    }
    recipe
}
