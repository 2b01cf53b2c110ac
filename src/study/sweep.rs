//! `sweep`: one job for each value of one setting.

use fitwell_engine::spec::OptimizerKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::request::{check_variable, within};
use super::results::{JobSummary, best};
use super::{Base, Method, Planner, Records, StudyResult, refusal, try_out};
use crate::domain::{Member, Proposal, Result};

const MAX_VALUES: usize = 200;
const LAMBDA: &str = "regularization.lambda";
const LAMBDAS: [f64; 12] = [0.0, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0];
/// Tried in turn while the last λ does not underfit, as happens to a linear model.
const STRONGER_LAMBDAS: [f64; 3] = [10.0, 100.0, 1000.0];
/// A job underfits once its training loss is this share of the way from the reference to the baseline.
const UNDERFIT_SHARE: f64 = 0.2;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Sweep {
    /// The dotted path of a job's setting.
    parameter: String,
    /// Up to 200. For λ, `null` is a grid from 0 up to where the job underfits.
    values: Option<Vec<Value>>,
}

impl Default for Sweep {
    fn default() -> Self {
        Self { parameter: LAMBDA.to_owned(), values: None }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SweepResult {
    points: Vec<SweepPoint>,
    /// The point with the lowest validation loss.
    best: Option<SweepPoint>,
}

#[derive(Debug, Serialize, ToSchema)]
struct SweepPoint {
    value: Value,
    #[serde(flatten)]
    job: JobSummary,
}

impl Method for Sweep {
    fn settle(&mut self, base: &Base, plan: Planner) -> Result<()> {
        check_variable("parameter", &self.parameter)?;
        base.require_validation()?;
        let Some(values) = &self.values else {
            if self.parameter == LAMBDA {
                return Ok(());
            }
            self.check(base, plan, &Value::Null).or_else(|problem| match &*problem.code {
                "unknown_field" => Err(problem),
                _ => Ok(()),
            })?;
            let detail = format!("`values` is required, since only `{LAMBDA}` has a default grid");
            return Err(refusal("missing_field", "values", detail));
        };
        within("values", "the number of `values`", values.len(), 1..=MAX_VALUES)?;
        values.iter().try_for_each(|value| self.check(base, plan, value))
    }

    fn next(&self, base: &Base, members: &[Member]) -> Option<Proposal> {
        let value = match &self.values {
            Some(values) => values.get(members.len())?.clone(),
            None => base.in_own_scale(next_lambda(base, members)?).into(),
        };
        Some(base.with([(&*self.parameter, value)]))
    }

    fn n_jobs(&self) -> Option<u32> {
        Some(self.values.as_ref().map_or(LAMBDAS.len(), Vec::len) as u32)
    }

    fn result(&self, _: &Base, members: &[Member], _: Records) -> Result<StudyResult> {
        let point = |member: &Member| SweepPoint {
            value: member.proposal.changes[&self.parameter].clone(),
            job: member.into(),
        };
        let points = members.iter().map(point).collect();
        Ok(StudyResult::Sweep(Box::new(SweepResult { points, best: best(members).map(point) })))
    }
}

impl Sweep {
    fn check(&self, base: &Base, plan: Planner, value: &Value) -> Result<()> {
        match try_out(plan, base.with([(&*self.parameter, value.clone())]), "values") {
            Err(problem) if problem.code == "unknown_field" && !value.is_object() => {
                Err(problem.at("parameter"))
            }
            planned => planned.map(drop),
        }
    }
}

fn next_lambda(base: &Base, members: &[Member]) -> Option<f64> {
    let Some(beyond) = members.len().checked_sub(LAMBDAS.len()) else {
        return Some(LAMBDAS[members.len()]);
    };
    let (lambda, optimizer) = (*STRONGER_LAMBDAS.get(beyond)?, &base.spec.optimizer);
    // Such a step of SGD would take a weight past 0.
    let overshoots = optimizer.kind == OptimizerKind::Sgd && optimizer.learning_rate * lambda > 1.0;
    if overshoots || members.iter().any(|member| !member.status.has_ended()) {
        return None;
    }
    let lowest = best(members)?.diagnosis.as_ref()?.losses.held_out()?;
    let last = &members.last()?.diagnosis.as_ref()?.losses;
    let span = last.baseline - lowest;
    (span > 0.0 && last.train - lowest < UNDERFIT_SHARE * span).then_some(lambda)
}
