//! A job, as the API shows it, and the ways to list jobs.

use std::str::FromStr;

use fitwell_dataset::Warning;
use fitwell_engine::{JobResult, RowCounts, Spec, Verdict};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{Document, Problem};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Job {
    pub id: Uuid,
    pub status: Status,
    /// The study that it belongs to.
    pub study: Option<Uuid>,
    /// Every setting, resolved. It can be posted again.
    #[schema(value_type = Spec)]
    pub spec: Document,
    /// Losses are comparable between jobs that share it.
    pub split_id: String,
    #[schema(value_type = Vec<Warning>)]
    pub warnings: Document,
    pub progress: Progress,
    #[schema(value_type = Option<JobResult>)]
    pub result: Option<Document>,
    /// That of its diagnosis.
    #[schema(value_type = Option<Verdict>)]
    pub verdict: Option<String>,
    #[schema(value_type = Option<Problem>)]
    pub error: Option<Document>,
    #[schema(format = DateTime)]
    pub created_at: String,
    #[schema(format = DateTime)]
    pub started_at: Option<String>,
    #[schema(format = DateTime)]
    pub finished_at: Option<String>,
    /// The same for jobs that hold out the same test rows.
    #[serde(skip)]
    pub test_id: String,
    /// The peak of a run.
    #[serde(skip)]
    pub memory_bytes: u64,
}

impl Job {
    pub fn settings(&self) -> serde_json::Result<Spec> {
        serde_json::from_str(self.spec.get())
    }

    /// It must have a result.
    pub fn row_counts(&self) -> serde_json::Result<RowCounts> {
        #[derive(Deserialize)]
        struct Counted {
            rows: RowCounts,
        }
        let result = self.result.as_ref().map_or("null", |result| result.get());
        serde_json::from_str(result).map(|Counted { rows }| rows)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Status {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub phase: Phase,
    /// The last epoch whose metrics can be read.
    pub epoch: u32,
    pub epochs: u32,
    /// Seconds left of training, or then of the probe, if that does not stop early.
    pub eta_s: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Queued,
    Preparing,
    Training,
    Diagnosing,
    Done,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Preparing => "preparing",
            Self::Training => "training",
            Self::Diagnosing => "diagnosing",
            Self::Done => "done",
        }
    }
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    #[param(inline)]
    pub status: Option<Status>,
    /// Jobs that train on this dataset.
    pub dataset: Option<Uuid>,
    /// Jobs that belong to this study.
    pub study: Option<Uuid>,
    /// Jobs of exactly this name.
    pub name: Option<String>,
    /// Jobs that carry this tag.
    pub tag: Option<String>,
    /// `created_at`, or a score such as `validation.loss` or `train.accuracy`; a leading `-` puts
    /// the largest first. Jobs without the score come last. The default is `-created_at`.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    pub sort: Sort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Sort {
    #[default]
    Newest,
    Oldest,
    Score {
        side: Name,
        metric: Name,
        descending: bool,
    },
}

/// Ours and never the client's, so it may be written into SQL.
type Name = &'static str;

const SIDES: [Name; 2] = ["validation", "train"];
const METRICS: [Name; 11] = [
    "loss",
    "weighted_loss",
    "accuracy",
    "precision",
    "recall",
    "f1",
    "roc_auc",
    "average_precision",
    "rmse",
    "mae",
    "r2",
];

impl FromStr for Sort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, descending) = text.strip_prefix('-').map_or((text, false), |key| (key, true));
        if key == "created_at" {
            return Ok(if descending { Self::Newest } else { Self::Oldest });
        }
        let score = || {
            let (side, metric) = key.trim_start_matches("result.").split_once(['.', '_'])?;
            let side = SIDES.into_iter().find(|&known| known == side)?;
            let metric = METRICS.into_iter().find(|&known| known == metric)?;
            Some(Self::Score { side, metric, descending })
        };
        score().ok_or_else(|| {
            let metrics = METRICS.join(", ");
            format!("expected `created_at`, or `validation.` or `train.` and one of {metrics}")
        })
    }
}

impl TryFrom<String> for Sort {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
