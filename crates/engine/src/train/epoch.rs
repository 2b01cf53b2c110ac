//! What an epoch reports, and why training ends.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::error::Error;
use crate::score::scorer::Scores;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StoppedBy {
    Epochs,
    EarlyStopping,
    TimeLimit,
    Cancelled,
    Pruned,
}

/// The scores of the weights at the end of an epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EpochMetrics {
    /// From 1.
    pub epoch: u32,
    /// On a fixed sample of the training rows, as large as the validation split.
    pub train: Scores,
    pub validation: Option<Scores>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub train_dev: Option<Scores>,
    /// The λ term of the cost.
    pub penalty: f64,
    /// √ΣW².
    pub weight_norm: f64,
    /// At the epoch's first step.
    pub learning_rate: f64,
    /// So far.
    pub best_epoch: Option<u32>,
    pub elapsed_s: f64,
}

/// An epoch's (weighted) losses, for the diagnosis.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct CurvePoint {
    pub train: f64,
    pub held_out: Option<f64>,
}

pub fn diverged(epoch: u32) -> Error {
    let detail = format!(
        "the loss stopped being finite in epoch {epoch}; lower the learning rate, scale the features, or under SGD lower λ"
    );
    Error::at("optimizer.learning_rate", "diverged", detail)
}
