//! What passes between a run and whoever keeps its job.

use bytes::Bytes;
use fitwell_engine::{EpochMetrics, StoppedBy};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Document, Phase, Problem, Status};

/// The right to write for a job. It lapses when the job is claimed again, released or deleted.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub job: Uuid,
    pub attempt: u32,
}

#[derive(Debug)]
pub struct Claim {
    pub lease: Lease,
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
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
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
    pub epochs: Vec<EpochMetrics>,
    pub checkpoint: Option<Checkpoint>,
    pub eta_s: Option<f64>,
    pub rows_per_epoch: u64,
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.phase.is_none() && self.epochs.is_empty() && self.checkpoint.is_none()
    }
}

#[derive(Debug)]
pub struct Checkpoint {
    pub epoch: u32,
    pub bytes: Bytes,
}

/// The answer to a report.
#[derive(Clone, Copy, Debug)]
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
