//! A study as the API shows it, and the jobs that it is made of.

use fitwell_dataset::Warning;
use fitwell_engine::{Diagnosis, JobResult, Spec};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{Document, Hurdle, Phase, Problem, Status};

#[derive(Debug, Serialize, ToSchema)]
pub struct Study {
    pub id: Uuid,
    pub kind: StudyKind,
    pub status: Status,
    // The schemas of `spec` and `result` belong to `study`, and are put in by `http::openapi`.
    #[schema(value_type = Object)]
    pub spec: Document,
    /// Those of its job.
    #[schema(value_type = Vec<Warning>)]
    pub warnings: Document,
    pub progress: StudyProgress,
    #[schema(value_type = Option<Object>)]
    pub result: Option<Document>,
    #[schema(value_type = Option<Problem>)]
    pub error: Option<Document>,
    #[schema(format = DateTime)]
    pub created_at: String,
    /// When its first job began.
    #[schema(format = DateTime)]
    pub started_at: Option<String>,
    #[schema(format = DateTime)]
    pub finished_at: Option<String>,
    #[serde(skip)]
    pub cancel_requested: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StudyKind {
    Sweep,
    SizeCurve,
    CrossValidation,
    BiasVariance,
    Search,
    Improve,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct StudyProgress {
    pub phase: Phase,
    pub jobs_ended: u32,
    /// As planned so far. `null` if only the clock or the results will tell.
    pub jobs: Option<u32>,
    /// Seconds left at the pace so far.
    pub eta_s: Option<f64>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StudyFilter {
    #[param(inline)]
    pub status: Option<Status>,
    #[param(inline)]
    pub kind: Option<StudyKind>,
    /// Studies that train on this dataset.
    pub dataset: Option<Uuid>,
}

/// A job that a study wants run, and why.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proposal {
    pub body: Value,
    /// What was changed in the study's job, by dotted path.
    pub changes: Map<String, Value>,
    pub remedy: Option<AppliedRemedy>,
    /// Stored with the job instead.
    #[serde(skip)]
    pub hurdles: Vec<Hurdle>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AppliedRemedy {
    pub action: String,
    pub detail: String,
    /// The job that it was meant to cure.
    pub from: Option<Uuid>,
    /// From 1. A round's remedies are all for one job.
    pub round: u32,
}

/// A proposal, and what has come of it so far.
#[derive(Clone, Debug)]
pub struct Member {
    /// From 0, in the order of proposal.
    pub ordinal: u32,
    pub proposal: Proposal,
    /// `None` if the proposal was refused, which counts as a failure.
    pub job: Option<MemberJob>,
    pub status: Status,
    pub result: Option<JobResult>,
    pub diagnosis: Option<Diagnosis>,
    pub error: Option<Problem>,
    /// Each epoch's held-out loss. Loaded only for a study that prunes.
    pub curve: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct MemberJob {
    pub id: Uuid,
    pub spec: Spec,
    pub split_id: String,
}

impl Member {
    pub fn job_id(&self) -> Option<Uuid> {
        self.job.as_ref().map(|job| job.id)
    }

    /// The result, unless the job was cancelled part of the way.
    pub fn success(&self) -> Option<&JobResult> {
        self.result.as_ref().filter(|_| self.status == Status::Succeeded)
    }
}

impl Study {
    /// By the clock, since its first job began.
    pub fn elapsed_s(&self) -> Option<f64> {
        let started: jiff::Timestamp = self.started_at.as_ref()?.parse().ok()?;
        Some(jiff::Timestamp::now().duration_since(started).as_secs_f64())
    }
}
