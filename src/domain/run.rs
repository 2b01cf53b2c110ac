//! What passes between a run and whoever keeps its job.

use bytes::Bytes;
use fitwell_engine::{EpochMetrics, Spec, StoppedBy};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Document, Phase, Problem, Result, Run, Status, document};

/// The right to write for a job. It lapses when the job is claimed again, released or deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Lease {
    pub job: Uuid,
    pub attempt: u32,
    /// None is the local pool.
    pub worker: Option<Uuid>,
}

impl Lease {
    pub fn of(worker: Uuid, Run { job, attempt }: Run) -> Self {
        Self { job, attempt, worker: Some(worker) }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Claim {
    pub lease: Lease,
    #[schema(value_type = Spec)]
    pub spec: Document,
    pub memory_bytes: u64,
    /// The last epoch that earlier attempts reported.
    pub reported_epoch: u32,
    /// 0 if there is no checkpoint.
    pub checkpoint_epoch: u32,
    pub cancel_requested: bool,
    /// A job of a study also leaves a record.
    pub study: Option<Uuid>,
    pub hurdles: Vec<Hurdle>,
}

/// A trial is pruned at this epoch unless its validation loss has been this low.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hurdle {
    pub epoch: u32,
    pub loss: f64,
}

/// What happened since the last report. Making one twice is harmless.
#[derive(Debug, Default)]
pub struct Report {
    /// If it changed.
    pub phase: Option<Phase>,
    /// Consecutive. Those that an earlier attempt reported are ignored.
    pub epochs: Vec<Epoch>,
    pub checkpoint: Option<Checkpoint>,
    pub eta_s: Option<f64>,
    pub rows_per_epoch: u64,
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.phase.is_none()
            && self.epochs.is_empty()
            && self.checkpoint.is_none()
            && self.eta_s.is_none()
    }
}

#[derive(Debug)]
pub struct Epoch {
    pub number: u32,
    pub elapsed_s: f64,
    /// As they are served. Parsed and written again, a score that is not finite would go missing.
    pub metrics: Document,
}

impl Epoch {
    pub fn of(metrics: &EpochMetrics) -> Result<Self> {
        Ok(Self {
            number: metrics.epoch,
            elapsed_s: metrics.elapsed_s,
            metrics: document(metrics)?,
        })
    }
}

#[derive(Debug)]
pub struct Checkpoint {
    pub epoch: u32,
    pub bytes: Bytes,
}

/// The answer to a report.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Directive {
    Continue,
    /// End the job with the weights so far.
    Stop(StoppedBy),
    /// The lease has lapsed: send nothing more.
    Abandon,
}

/// The last word of a run.
#[derive(Debug)]
pub struct Outcome {
    pub last_report: Report,
    pub ending: Ending,
}

#[derive(Debug)]
pub enum Ending {
    Succeeded { model: Bytes, result: Document, diagnosis: Document, record: Option<Bytes> },
    Cancelled { model: Bytes, result: Document },
    Failed(Problem),
}

impl Ending {
    pub fn status(&self) -> Status {
        match self {
            Self::Succeeded { .. } => Status::Succeeded,
            Self::Cancelled { .. } => Status::Cancelled,
            Self::Failed(_) => Status::Failed,
        }
    }
}

/// Where a job is, as far as its message is concerned.
pub enum Standing {
    Queued {
        memory_bytes: u64,
    },
    Remote(Lease),
    /// Ended, deleted, or in the local pool.
    Gone,
}
