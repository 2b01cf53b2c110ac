//! A job's settings: one struct that is the request's schema, the stored spec and training's input.

use std::collections::BTreeMap;

use fitwell_dataset::ColumnType;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::choices::{
    Activation, ClassWeights, EarlyStopping, LambdaScale, OptimizerKind, Penalty, Precision,
    Preset, Reference, Scaling, Schedule, SplitBy, TargetTransform, Task, Threads, TimeColumns,
};
use super::conv::Conv;

/// Every setting of a job. In a request, those left out come from the preset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Spec {
    pub dataset: Uuid,
    /// The column to predict. An image set needs none: it is `label`.
    pub target: String,
    pub name: Option<String>,
    pub tags: Vec<String>,
    pub preset: Preset,
    /// Seeds the initial weights, the order of the rows, dropout and augmentation.
    pub seed: u64,
    pub task: Task,
    /// Of two classes, the one that precision and recall speak of. By default 1, true
    /// or yes, or else the rarer.
    pub positive_class: Option<String>,
    pub target_transform: TargetTransform,
    pub features: Features,
    pub split: Split,
    pub model: ModelSettings,
    pub optimizer: Optimizer,
    pub regularization: Regularization,
    pub augmentation: Augmentation,
    pub early_stopping: EarlyStopping,
    pub class_weights: Option<ClassWeights>,
    /// Fits a temperature to the validation rows, or for a number under a time split the latest mean error,
    /// for `predict`, `evaluate` and export.
    pub calibration: bool,
    pub diagnosis: DiagnosisSettings,
    pub compute_precision: Precision,
    pub threads: Threads,
    /// Training ends after this many seconds, and the job still succeeds.
    pub time_limit_s: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct Features {
    /// Columns to leave out.
    pub ignore: Vec<String>,
    /// Overrides the type that a column was read as.
    pub types: BTreeMap<String, ColumnType>,
    pub scaling: Scaling,
    /// Adds a flag for each number that has missing values in the training rows.
    pub missing_indicators: bool,
    /// Height, width and channels. For a table it says that the features are pixels, by row, column
    /// and channel. The images of an image set are resized to it.
    #[serde(default)]
    pub image_shape: Option<[usize; 3]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct Split {
    /// How to split where no `column`, `group`, `time` or `validation_dataset` is given.
    #[serde(default = "Split::by_rows")]
    pub by: SplitBy,
    /// The share of all rows to validate on. 0 is the final refit.
    pub validation: f64,
    /// The share of all rows to seal for `evaluate`.
    pub test: f64,
    pub seed: u64,
    /// A column of `train`, `validation` and `test`.
    pub column: Option<String>,
    /// A column whose equal values stay on one side.
    pub group: Option<String>,
    /// The column, or columns, whose latest rows are held out.
    pub time: Option<TimeColumns>,
    /// Whether the model also reads the `group` or `time` columns. By default it reads those that
    /// `auto` chose, and a calendar.
    #[serde(default)]
    pub as_feature: Option<bool>,
    pub validation_dataset: Option<Uuid>,
    pub test_dataset: Option<Uuid>,
    pub fold: Option<Fold>,
    /// Trains on this share of the training rows. A smaller share is a part of a larger one.
    pub fraction: Option<f64>,
    /// Trains on the resample of the training rows that has this number.
    pub bootstrap: Option<u32>,
}

/// Validates on part `index` (from 0) of `of` parts of all but the test rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct Fold {
    pub index: u32,
    pub of: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct ModelSettings {
    /// For images, the layers ahead of `hidden`.
    #[serde(default)]
    pub conv: Vec<Conv>,
    /// The units of each hidden layer. None is a linear model.
    pub hidden: Vec<usize>,
    pub activation: Activation,
    pub batch_norm: bool,
    /// Adds a skip connection round each hidden layer but the first.
    #[serde(default)]
    pub residual: bool,
    /// Networks trained side by side from different seeds, whose outputs are averaged.
    pub ensemble: usize,
    /// Gives each number a learned piecewise-linear embedding over up to this many bins. 0 is none.
    pub embedding_bins: usize,
    /// The outputs of each embedding: 4, 8 or 16.
    pub embedding_width: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct Optimizer {
    pub kind: OptimizerKind,
    pub learning_rate: f64,
    pub schedule: Schedule,
    pub batch_size: usize,
    pub epochs: u32,
    /// SGD's.
    pub momentum: f64,
    /// Adam's.
    pub beta2: f64,
    /// Scores and keeps a running average of the weights that reaches back about this share of the
    /// steps so far. 0 is none.
    pub averaging: f64,
}

/// J = L + λ·[(1 − r)/2·ΣW² + r·Σ|W|], with r from `penalty`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct Regularization {
    pub lambda: f64,
    pub penalty: Penalty,
    /// r under `elastic_net`.
    pub l1_ratio: f64,
    pub scale: LambdaScale,
    /// Decoupled decay, as in AdamW.
    pub weight_decay: f64,
    pub dropout: f64,
    pub label_smoothing: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct Augmentation {
    /// The standard deviation of normal noise added to each scaled number.
    pub noise: f64,
    /// α: each row is blended with another by a share drawn from Beta(α, α). 0 is none.
    pub mixup: f64,
    /// Mirrors half the images, left to right.
    #[serde(default)]
    pub flip: bool,
    /// Moves each image by up to this many pixels along each side.
    #[serde(default)]
    pub shift: usize,
    /// Turns each image by up to this many degrees either way.
    #[serde(default)]
    pub rotate: f64,
    /// The chance that a rectangle of an image is blanked.
    #[serde(default)]
    pub erase: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct DiagnosisSettings {
    pub reference: Reference,
}

impl Spec {
    pub fn has_validation(&self) -> bool {
        self.split.validation > 0.0
            || self.split.validation_dataset.is_some()
            || self.split.fold.is_some()
    }

    /// A fold's or a resample's validation rows are its result, so they must not also choose its epoch.
    pub(crate) fn stops_on_train_dev(&self) -> bool {
        self.early_stopping.rule().is_some()
            && (self.split.fold.is_some() || self.split.bootstrap.is_some())
    }

    /// A refit that is to stop where a run with validation rows would.
    pub(crate) fn needs_pilot(&self) -> bool {
        !self.has_validation() && self.early_stopping.rule().is_some()
    }

    /// Whether its augmentation can leave an image unrecognisable.
    pub(crate) fn distorts_images(&self) -> bool {
        let changes = &self.augmentation;
        self.features.image_shape.is_some_and(|[height, width, _]| {
            4 * changes.shift > height.min(width) || changes.rotate > 45.0 || changes.erase > 0.75
        })
    }

    /// Whether there are held-out rows that `calibration` may fit something to.
    pub(crate) fn can_calibrate(&self) -> bool {
        match self.task {
            // A fold's validation rows are its result.
            Task::Regression => {
                self.has_validation() && self.split.time.is_some() && self.split.fold.is_none()
            }
            _ => self.has_validation() || self.needs_pilot(),
        }
    }

    /// `None` is as many as there are.
    pub fn max_threads(&self) -> Option<usize> {
        match self.threads {
            Threads::Auto => None,
            Threads::AtMost(threads) => Some(threads),
        }
    }
}

impl Split {
    pub(crate) const USUAL_VALIDATION: f64 = 0.2;
    pub(crate) const USUAL_TEST: f64 = 0.1;

    /// A spec that was stored before there was a choice.
    fn by_rows() -> SplitBy {
        SplitBy::Rows
    }

    pub(crate) fn time_columns(&self) -> &[String] {
        match &self.time {
            None => &[],
            Some(TimeColumns::One(name)) => std::slice::from_ref(name),
            Some(TimeColumns::Several(names)) => names,
        }
    }

    /// Whether the validation rows may be unlike the training rows, being later or another upload.
    pub(crate) fn may_shift(&self) -> bool {
        self.time.is_some() || self.validation_dataset.is_some()
    }

    /// A refit's split as its pilot has it. That is the default job's, so that the refit repeats that
    /// job, unless the rows that it would test on are the latest, which say most about those to come.
    pub(crate) fn of_pilot(&self) -> Self {
        let test = if self.time.is_some() { self.test } else { self.test.max(Self::USUAL_TEST) };
        Self { validation: Self::USUAL_VALIDATION.min((1.0 - test) / 2.0), test, ..self.clone() }
    }

    /// How long `refit` trains, where `epochs` were best on this split. More rows give more steps in an
    /// epoch, but also bear more of them, and on real tables the best lies halfway.
    pub(crate) fn epochs_of_refit(&self, refit: &Self, epochs: u32) -> u32 {
        let share_of_rows = (1.0 - self.test - self.validation) / (1.0 - refit.test);
        ((f64::from(epochs) * share_of_rows.sqrt()).round() as u32).max(1)
    }

    /// The same way of splitting, with no other setting.
    pub(crate) fn at_usual_shares(&self) -> Self {
        Self {
            validation: Self::USUAL_VALIDATION,
            test: Self::USUAL_TEST,
            seed: 0,
            validation_dataset: None,
            test_dataset: None,
            fold: None,
            fraction: None,
            bootstrap: None,
            ..self.clone()
        }
    }
}

impl ModelSettings {
    pub(crate) fn is_linear(&self) -> bool {
        self.hidden.is_empty() && self.conv.is_empty()
    }
}

impl Regularization {
    /// The factors of ΣW²/2 and of Σ|W| in the cost.
    pub fn l2_and_l1(&self, train_rows: usize) -> (f64, f64) {
        let lambda = self.lambda / self.scale.factor(train_rows);
        let ratio = match self.penalty {
            Penalty::L2 => 0.0,
            Penalty::L1 => 1.0,
            Penalty::ElasticNet => self.l1_ratio,
        };
        (lambda * (1.0 - ratio), lambda * ratio)
    }
}
