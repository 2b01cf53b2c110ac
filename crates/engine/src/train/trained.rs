//! What a run leaves: its model, its scores, and the evidence for its diagnosis.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::epoch::{CurvePoint, StoppedBy};
use crate::data::prepared::Data;
use crate::model::predict::Model;
use crate::score::scorer::Scores;

pub struct Trained {
    pub model: Model,
    pub result: JobResult,
    pub(crate) evidence: Evidence,
}

/// The kept model, scored in f32 on all rows of each split.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobResult {
    pub best_epoch: Option<u32>,
    pub epochs_run: u32,
    pub stopped_by: StoppedBy,
    /// The share of the weights that are exactly zero.
    pub sparsity: f64,
    pub train: Scores,
    pub validation: Option<Scores>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub train_dev: Option<Scores>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibrated: Option<Calibrated>,
    /// Under a time split, what `predict`, `evaluate` and export add for rows that are later than the
    /// training rows. It is in the target's units, or those of its logarithm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level_shift: Option<f64>,
    /// Of two classes: the `threshold` for `predict` that gives the validation rows their best F1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_threshold: Option<f64>,
    pub rows: RowCounts,
}

/// The scores with the logits divided by `temperature`, as `predict` and `evaluate` have them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Calibrated {
    pub temperature: f64,
    pub validation: Scores,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RowCounts {
    pub train: usize,
    pub validation: usize,
    pub train_dev: usize,
}

/// What the diagnosis goes by.
pub(crate) struct Evidence {
    pub data: Arc<Data>,
    pub curve: Vec<CurvePoint>,
    pub train: RowScores,
    pub validation: Option<RowScores>,
    pub train_dev: Option<RowScores>,
    pub dead_share: f64,
    /// The λ term of the kept weights' cost.
    pub penalty: f64,
}

pub(crate) struct RowScores {
    /// A regression's are of the standardised target.
    pub losses: Vec<f32>,
    pub predictions: Vec<f32>,
}

impl Trained {
    /// Whether it ran to its own end, so that running it again would give the same.
    pub(crate) fn is_complete(&self) -> bool {
        matches!(self.result.stopped_by, StoppedBy::Epochs | StoppedBy::EarlyStopping)
    }
}
