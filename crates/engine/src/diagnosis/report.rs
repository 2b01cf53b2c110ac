//! A diagnosis as users get it.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Warning;
use crate::spec::Spec;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub verdict: Verdict,
    pub summary: String,
    /// What every figure here is.
    pub metric: DiagnosisMetric,
    pub losses: Losses,
    pub reference: ReferenceOrigin,
    /// Training loss less the reference, at least 0.
    pub bias: Gap,
    /// Held-out loss less training loss.
    pub variance: Gap,
    /// Held-out loss less the reference: what better settings could still gain.
    pub excess: Gap,
    /// Where the held-out rows are few. The verdict and each gap's level then rest on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cross_validation: Option<CrossValidated>,
    #[serde(default)]
    pub other_splits: Vec<OtherSplit>,
    pub findings: Vec<Warning>,
    /// In order of likely gain.
    pub remedies: Vec<Remedy>,
    /// This job on its validation rows too, ready to post.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub refit: Option<serde_json::Value>,
}

/// The means over folds of which the job's own split is one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CrossValidated {
    pub folds: usize,
    /// Held out, over all folds.
    pub rows: usize,
    pub losses: Losses,
    pub bias: Gap,
    pub variance: Gap,
    pub excess: Gap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    GoodFit,
    Underfit,
    Overfit,
    UnderfitAndOverfit,
    DataLimited,
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DiagnosisMetric {
    Loss,
    WeightedLoss,
    ErrorRate,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Losses {
    /// Of always predicting the training prior or mean.
    pub baseline: f64,
    /// The best thought achievable.
    pub reference: Option<f64>,
    pub train: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub train_dev: Option<f64>,
    pub validation: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReferenceOrigin {
    pub source: ReferenceSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReferenceSource {
    Probe,
    User,
    /// A job of the same study did better than the probe or the user's figure.
    Study,
    None,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub level: Severity,
    pub value: Option<f64>,
    /// 90%.
    pub interval: Option<[f64; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Level)]
pub enum Severity {
    Low,
    High,
    Unknown,
}

/// The loss when the same rows are split another way.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OtherSplit {
    /// `rows`, `group` or `time`.
    pub by: String,
    pub columns: Vec<String>,
    /// Of one network of the default job; or of this job, on its `train_dev` rows.
    pub loss: f64,
    /// On the same rows.
    pub baseline: f64,
    pub detail: String,
    /// This job under that split, ready to post.
    #[schema(value_type = Object)]
    pub job: serde_json::Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Remedy {
    pub action: String,
    pub detail: String,
    /// A job body, ready to post. Absent where no job can do it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub job: Option<serde_json::Value>,
    /// Of `lower_threshold`: what to give `predict`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
}

pub fn body(job: &Spec) -> serde_json::Value {
    serde_json::to_value(job).expect("settings are plain data")
}

impl Losses {
    /// The loss on unseen rows that are like the training rows, on which the reference is measured.
    pub fn held_out(&self) -> Option<f64> {
        self.train_dev.or(self.validation)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}
