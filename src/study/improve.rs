//! `improve`: diagnose, try the remedies, keep the best if it helps, and repeat.
//!
//! A round tries all the remedies of the best job so far, the likeliest first. They do not depend on
//! each other, so they run side by side, and the number of workers does not change the outcome.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;
use uuid::Uuid;

use super::request::check_time_limit;
use super::results::{JobSummary, best, ranked};
use super::{Base, Method, Planner, Records, StudyResult, rounded};
use crate::domain::{AppliedRemedy, Member, Proposal, Result};

const MAX_STEPS: usize = 40;
/// Another round follows only if this one gained this share of the loss, and this of the baseline.
const WORTHWHILE: (f64, f64) = (0.005, 1e-4);
/// How often the learning rate is cut to a tenth while nothing but divergence comes of it.
const MAX_RESCUES: u32 = 6;
/// They say how a job is labelled, run and judged, and so hold for every step.
const INHERITED: [&str; 5] = ["name", "tags", "threads", "diagnosis", "positive_class"];

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Improve {
    /// By the clock, from the start of the first job. Without one, it ends when nothing helps.
    time_limit_s: Option<f64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ImproveResult {
    steps: Vec<ImproveStep>,
    /// The step with the lowest validation loss.
    best: Option<ImproveStep>,
}

#[derive(Debug, Serialize, ToSchema)]
struct ImproveStep {
    /// The remedy that made this job. `null` for the job as it was given.
    action: Option<String>,
    detail: Option<String>,
    /// The job that the remedy was for.
    from: Option<Uuid>,
    /// Whether it was the best job at the end of its round.
    kept: bool,
    #[serde(flatten)]
    job: JobSummary,
}

impl Method for Improve {
    fn settle(&mut self, base: &Base, _: Planner) -> Result<()> {
        check_time_limit(self.time_limit_s)?;
        base.require_validation()
    }

    fn next(&self, base: &Base, members: &[Member]) -> Option<Proposal> {
        let Some(last) = members.last() else { return Some(base.with([])) };
        if members.len() >= MAX_STEPS {
            return None;
        }
        let round = round_of(last);
        let earlier = before_round(members, round);
        if let Some(proposal) = best(earlier).and_then(|job| untried(base, job, members, round)) {
            return Some(proposal);
        }
        if members.iter().any(|member| !member.status.has_ended()) {
            return None;
        }
        let Some(&(leader, loss)) = ranked(members).first() else { return rescue(base, last) };
        let baseline = leader.diagnosis.as_ref()?.losses.baseline;
        let has_gained = ranked(earlier).first().is_none_or(|&(_, before)| {
            before - loss > (WORTHWHILE.0 * before).max(WORTHWHILE.1 * baseline)
        });
        untried(base, leader, members, round + 1).filter(|_| has_gained)
    }

    fn n_jobs(&self) -> Option<u32> {
        None
    }

    fn result(&self, _: &Base, members: &[Member], _: Records) -> Result<StudyResult> {
        let step = |member: &Member| {
            let remedy = member.proposal.remedy.as_ref();
            let leader = best(before_round(members, round_of(member) + 1));
            ImproveStep {
                action: remedy.map(|remedy| remedy.action.clone()),
                detail: remedy.map(|remedy| remedy.detail.clone()),
                from: remedy.and_then(|remedy| remedy.from),
                kept: leader.is_some_and(|leader| leader.ordinal == member.ordinal),
                job: member.into(),
            }
        };
        let steps = members.iter().map(step).collect();
        Ok(StudyResult::Improve(Box::new(ImproveResult { steps, best: best(members).map(step) })))
    }

    fn time_limit_s(&self) -> Option<f64> {
        self.time_limit_s
    }
}

fn round_of(member: &Member) -> u32 {
    member.proposal.remedy.as_ref().map_or(0, |remedy| remedy.round)
}

fn before_round(members: &[Member], round: u32) -> &[Member] {
    &members[..members.partition_point(|member| round_of(member) < round)]
}

/// The first of the patient's remedies that is a job, and not one that has been tried.
fn untried(base: &Base, patient: &Member, members: &[Member], round: u32) -> Option<Proposal> {
    let inherited = json!(base.spec);
    let is_tried = |body: &Value| {
        members.iter().any(|member| {
            member.proposal.body == *body
                || member.job.as_ref().is_some_and(|job| json!(job.spec) == *body)
        })
    };
    patient.diagnosis.as_ref()?.remedies.iter().find_map(|remedy| {
        let mut body = remedy.job.clone()?;
        // A job on other rows or in other units could not be compared with the rest.
        let patients = json!(patient.job.as_ref()?.spec);
        if ["split", "target_transform"].iter().any(|name| body[name] != patients[name]) {
            return None;
        }
        for name in INHERITED {
            body[name] = inherited[name].clone();
        }
        let (action, detail) = (remedy.action.clone(), remedy.detail.clone());
        let remedy = Some(AppliedRemedy { action, detail, from: patient.job_id(), round });
        (!is_tried(&body)).then(|| Proposal { body, remedy, ..Proposal::default() })
    })
}

/// A job that diverged has no diagnosis, but its cause is nearly always the same.
fn rescue(base: &Base, last: &Member) -> Option<Proposal> {
    let round = round_of(last) + 1;
    if last.error.as_ref()?.code != "diverged" || round > MAX_RESCUES {
        return None;
    }
    let rate = rounded(last.job.as_ref()?.spec.optimizer.learning_rate / 10.0);
    let remedy = AppliedRemedy {
        action: "lower_learning_rate".to_owned(),
        detail: format!("Training diverged, so lower the learning rate to {rate}."),
        from: last.job_id(),
        round,
    };
    Some(Proposal { remedy: Some(remedy), ..base.with([("optimizer.learning_rate", rate.into())]) })
}
