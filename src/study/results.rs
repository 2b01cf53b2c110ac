//! What the results of all kinds have in common: how a job is shown, and which job is the best.

use fitwell_engine::{Scores, StoppedBy, Verdict};
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::bias_variance::BiasVarianceResult;
use super::cross_validation::CrossValidationResult;
use super::improve::ImproveResult;
use super::search::SearchResult;
use super::size_curve::SizeCurveResult;
use super::sweep::SweepResult;
use crate::domain::{Member, Problem, Status};

#[derive(Debug, Serialize, ToSchema)]
#[serde(untagged)]
pub enum StudyResult {
    Sweep(Box<SweepResult>),
    SizeCurve(Box<SizeCurveResult>),
    CrossValidation(Box<CrossValidationResult>),
    BiasVariance(Box<BiasVarianceResult>),
    Search(Box<SearchResult>),
    Improve(Box<ImproveResult>),
}

/// One job of a study. Only one that succeeded has scores.
#[derive(Debug, Serialize, ToSchema)]
pub struct JobSummary {
    /// `null` if its settings were refused.
    job_id: Option<Uuid>,
    status: Status,
    stopped_by: Option<StoppedBy>,
    train: Option<Scores>,
    validation: Option<Scores>,
    verdict: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Problem>,
}

impl From<&Member> for JobSummary {
    fn from(member: &Member) -> Self {
        let result = member.success();
        Self {
            job_id: member.job_id(),
            status: member.status,
            stopped_by: member.result.as_ref().map(|result| result.stopped_by),
            train: result.map(|result| result.train.clone()),
            validation: validation(member).cloned(),
            verdict: member.diagnosis.as_ref().map(|diagnosis| diagnosis.verdict),
            error: member.error.clone(),
        }
    }
}

pub fn validation(member: &Member) -> Option<&Scores> {
    member.success()?.validation.as_ref()
}

/// Each job that succeeded with its validation loss, the lowest first; of equals, the earlier. The
/// loss is weighted only if all jobs weigh the classes alike.
pub fn ranked(members: &[Member]) -> Vec<(&Member, f64)> {
    let mut weights =
        members.iter().filter_map(|member| Some(&member.job.as_ref()?.spec.class_weights));
    let first = weights.next();
    let weigh_alike = weights.all(|other| Some(other) == first);
    let loss = |scores: &Scores| if weigh_alike { scores.cost() } else { scores.loss };
    let mut ranked: Vec<_> =
        members.iter().filter_map(|member| Some((member, loss(validation(member)?)))).collect();
    ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
    ranked
}

pub fn best(members: &[Member]) -> Option<&Member> {
    ranked(members).first().map(|&(member, _)| member)
}

/// The best job that is measured like `member` and its figure, if that may lower the reference
/// which `member` was judged against.
pub fn rival_of<'a>(member: &Member, members: &'a [Member]) -> Option<(&'a Member, f64)> {
    let (own, diagnosis) = (member.job.as_ref()?, member.diagnosis.as_ref()?);
    let figure = |other: &'a Member| {
        let job = other.job.as_ref()?;
        let is_alike = job.split_id == own.split_id
            && job.spec.class_weights == own.spec.class_weights
            && other.diagnosis.as_ref()?.losses.train_dev.is_some()
                == diagnosis.losses.train_dev.is_some();
        Some((other, other.diagnosis.as_ref()?.losses.held_out()?)).filter(|_| is_alike)
    };
    let (rival, lowest) = members.iter().filter_map(figure).min_by(|a, b| a.1.total_cmp(&b.1))?;
    let may_lower = match diagnosis.losses.reference {
        Some(reference) => lowest < reference,
        // It ended before there was a probe, and there may be one now.
        None => own.spec.probe_key().is_some(),
    };
    may_lower.then_some((rival, lowest))
}
