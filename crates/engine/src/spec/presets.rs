//! The settings that a job gets when it leaves them out. `docs/accuracy.md` has what each part of `tuned` is worth.

use std::sync::LazyLock;

use serde_json::json;
use uuid::Uuid;

use super::choices::{EarlyStopping, OptimizerKind, Preset, Scaling, Schedule, Task};
use super::conv::Conv;
use super::settings::{Features, Spec, Split};

/// The multiply-adds forward that `tuned` may train on images: about four minutes of two cores.
const IMAGE_WORK: usize = 15_000_000_000_000;
/// A small image set gets at least this many steps, and so more epochs.
const FEWEST_IMAGE_STEPS: usize = 1500;

/// The textbook network. Programs rely on these values, so they never change.
static PLAIN: LazyLock<Spec> = LazyLock::new(|| {
    let settings = json!({
        "dataset": Uuid::nil(), "target": "", "name": null, "tags": [], "preset": "plain", "seed": 0,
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
    });
    serde_json::from_value(settings).expect("these are the settings")
});

/// All that `tuned` knows of a table.
pub struct DataShape {
    pub train_rows: usize,
    pub numbers: usize,
    /// For images, the multiply-adds that take one through `tuned`'s layers.
    pub image_work: usize,
}

impl Spec {
    pub(crate) fn plain() -> Self {
        PLAIN.clone()
    }

    /// `plain` on the same rows, columns and class weights.
    pub(crate) fn plain_twin(&self) -> Self {
        let Self { dataset, task, target_transform, .. } = *self;
        let features = Features {
            scaling: Scaling::Standard,
            missing_indicators: false,
            ..self.features.clone()
        };
        let (target, split, class_weights) =
            (self.target.clone(), self.split.clone(), self.class_weights.clone());
        Self {
            dataset,
            target,
            task,
            target_transform,
            features,
            split,
            class_weights,
            ..Self::plain()
        }
    }

    /// The default job on the same rows, columns and class weights.
    pub(crate) fn tuned_twin(&self, shape: &DataShape) -> Self {
        let twin = self.plain_twin();
        let mut twin = twin.clone().tuned_for(&twin, shape);
        twin.calibration &= twin.can_calibrate();
        twin
    }

    /// With the changes of `tuned`, which go by what `draft` asks for.
    pub(crate) fn tuned_for(mut self, draft: &Self, shape: &DataShape) -> Self {
        (self.preset, self.calibration) = (Preset::Tuned, true);
        match draft.features.image_shape {
            Some(image) => self.tune_for_images(draft, image, shape),
            None => self.tune_for_a_table(draft, shape),
        }
        self
    }

    fn tune_for_a_table(&mut self, draft: &Self, shape: &DataShape) {
        let rows = shape.train_rows;
        let steps_per_epoch = rows.div_ceil((rows / 12).clamp(32, 256));
        self.early_stopping = EarlyStopping::after((400 / steps_per_epoch).clamp(10, 30));
        let Self { features, model, optimizer, regularization, .. } = self;
        // Equal batches, so that no epoch ends on a noisy step from a few rows.
        optimizer.batch_size = rows.div_ceil(steps_per_epoch).max(2);
        optimizer.epochs = (20_000 / steps_per_epoch).clamp(10, 300) as u32;
        (optimizer.beta2, optimizer.averaging) = (0.95, 0.1);
        // Each embedding widens the first layer, which is most of the work on a wide table.
        model.embedding_width = if shape.numbers <= 24 { 8 } else { 4 };
        model.hidden = vec![256, 128];
        features.missing_indicators = true;
        if draft.model.hidden.is_empty() {
            // Whoever asks for a linear model must get one.
            optimizer.learning_rate = 0.01;
            return;
        }
        // A larger batch has a less noisy gradient, and can take a longer step.
        optimizer.learning_rate = match draft.optimizer.kind {
            OptimizerKind::Adam => (2.5 * (optimizer.batch_size as f64).sqrt()).round() / 1e4,
            OptimizerKind::Sgd => 0.02,
        };
        features.scaling = Scaling::Robust;
        model.ensemble = 4;
        model.embedding_bins = if shape.numbers <= 256 { (rows / 96).clamp(16, 192) } else { 0 };
        regularization.weight_decay = 0.25;
        // It keeps the logits bounded, so that one wrong label cannot cost a great deal.
        regularization.label_smoothing =
            if draft.task == Task::Classification { 0.01 } else { 0.0 };
    }

    fn tune_for_images(&mut self, draft: &Self, image: [usize; 3], shape: &DataShape) {
        let (rows, Self { model, optimizer, regularization, .. }) = (shape.train_rows, &mut *self);
        let steps_per_epoch = rows.div_ceil((rows / 40).clamp(32, 128));
        let wanted_epochs = (FEWEST_IMAGE_STEPS / steps_per_epoch).clamp(40, 150);
        let epochs = (IMAGE_WORK / (shape.image_work * rows)).clamp(4, wanted_epochs);
        (model.conv, model.hidden, model.batch_norm) = (Conv::stack_for(image), vec![128], true);
        optimizer.batch_size = rows.div_ceil(steps_per_epoch).max(2);
        (optimizer.epochs, optimizer.schedule) = (epochs as u32, Schedule::Cosine);
        (optimizer.learning_rate, regularization.weight_decay) = match draft.optimizer.kind {
            OptimizerKind::Adam => (0.003, 0.2),
            OptimizerKind::Sgd => (0.05, 0.005),
        };
        regularization.dropout = 0.1;
        // A number to predict is often a position, which a shift would change.
        if draft.task == Task::Classification {
            regularization.label_smoothing = 0.02;
            self.augmentation.shift = gentle_shift(image);
        }
        // The best epochs come last, as the rate falls.
        self.early_stopping = EarlyStopping::after((epochs / 2).max(10));
    }
}

/// A shift that no label is likely to depend on, for images of this shape.
pub(crate) fn gentle_shift([height, width, _]: [usize; 3]) -> usize {
    height.min(width) / 14
}
