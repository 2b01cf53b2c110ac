//! The settings that a job gets when it leaves them out.

use serde_json::{Value, json};

use super::request::merge;
use super::{OptimizerKind, Preset, Request, Spec};
use crate::Error;

/// All that `tuned` knows of a table.
pub struct DataShape {
    pub train_rows: usize,
    pub numbers: usize,
}

impl Request {
    /// Fills in what was left out from the preset. `draft` has its task settled.
    pub(crate) fn resolve(&self, draft: &Spec, shape: &DataShape) -> Result<Spec, Error> {
        let mut preset = plain();
        if draft.preset == Preset::Tuned {
            merge(&mut preset, &tuned(draft, shape));
        }
        Ok(Spec { task: draft.task, ..self.over(preset)? })
    }
}

/// The textbook network. Programs rely on these values, so they never change.
pub(super) fn plain() -> Value {
    json!({
        "dataset": null, "target": null, "name": null, "tags": [], "preset": "plain", "seed": 0,
        "task": "auto", "positive_class": null, "target_transform": "none",
        "features": {"ignore": [], "types": {}, "scaling": "standard", "missing_indicators": false},
        "split": {
            "validation": 0.2, "test": 0.1, "seed": 0, "column": null, "group": null, "time": null,
            "validation_dataset": null, "test_dataset": null,
            "fold": null, "fraction": null, "bootstrap": null,
        },
        "model": {
            "hidden": [128, 128], "activation": "relu", "batch_norm": false,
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
        "augmentation": {"noise": 0, "mixup": 0},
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

/// Where `tuned` differs from `plain`.
fn tuned(draft: &Spec, shape: &DataShape) -> Value {
    let rows = shape.train_rows;
    let steps_per_epoch = rows.div_ceil((rows / 16).clamp(32, 256));
    let mut recipe = json!({
        "features": {"scaling": "robust", "missing_indicators": true},
        "model": {
            "hidden": [128, 128], "ensemble": 4,
            "embedding_bins": 32, "embedding_width": if shape.numbers > 24 { 4 } else { 8 },
        },
        "optimizer": {
            "learning_rate": if draft.optimizer.kind == OptimizerKind::Sgd { 0.05 } else { 0.003 },
            "batch_size": rows.div_ceil(steps_per_epoch),
            "epochs": (20_000 / steps_per_epoch).clamp(10, 300),
            "beta2": 0.95, "averaging": 0.2,
        },
        "regularization": {"weight_decay": 0.05, "dropout": 0.1},
        "early_stopping": {"patience": 20, "min_delta": 0, "monitor": "loss", "warmup": 0},
        "calibration": true,
    });
    if draft.model.hidden.is_empty() {
        // Whoever asks for a linear model must get one.
        merge(
            &mut recipe,
            &json!({
                "features": {"scaling": "standard"},
                "model": {"ensemble": 1, "embedding_bins": 0},
                "regularization": {"weight_decay": 0, "dropout": 0},
            }),
        );
    }
    recipe
}
