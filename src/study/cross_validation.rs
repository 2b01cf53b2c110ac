//! `cross_validation`: the job once for each fold of all but the test rows.

use fitwell_engine::Scores;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::request::within;
use super::results::{JobSummary, validation};
use super::statistics::{mean, variance};
use super::{Base, Method, Planner, Records, StudyResult, refusal, try_out};
use crate::domain::{Member, Proposal, Result};

const FOLD: &str = "split.fold";
const MAX_FOLDS: u32 = 100;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct CrossValidation {
    /// From 2 to 100.
    folds: u32,
}

impl Default for CrossValidation {
    fn default() -> Self {
        Self { folds: 5 }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct CrossValidationResult {
    folds: Vec<JobSummary>,
    /// Of each validation score, over the folds that succeeded.
    #[schema(value_type = Option<Scores>)]
    mean: Option<Map<String, Value>>,
    /// Their sample standard deviation.
    #[schema(value_type = Option<Scores>)]
    deviation: Option<Map<String, Value>>,
}

impl CrossValidation {
    fn fold(&self, base: &Base, index: u32) -> Proposal {
        base.with([(FOLD, json!({"index": index, "of": self.folds}))])
    }
}

impl Method for CrossValidation {
    fn settle(&mut self, base: &Base, plan: Planner) -> Result<()> {
        within("folds", "`folds`", self.folds, 2..=MAX_FOLDS)?;
        base.require_unset(FOLD)?;
        if base.spec.split.validation_dataset.is_some() {
            let detail = "the folds are the validation rows, so there can be no upload of them";
            return Err(refusal("conflicting_settings", "job.split.validation_dataset", detail));
        }
        (0..self.folds).try_for_each(|at| try_out(plan, self.fold(base, at), "folds").map(drop))
    }

    fn next(&self, base: &Base, members: &[Member]) -> Option<Proposal> {
        let index = members.len() as u32;
        (index < self.folds).then(|| self.fold(base, index))
    }

    fn n_jobs(&self) -> Option<u32> {
        Some(self.folds)
    }

    fn result(&self, _: &Base, members: &[Member], _: Records) -> Result<StudyResult> {
        let scores: Vec<&Scores> = members.iter().filter_map(validation).collect();
        Ok(StudyResult::CrossValidation(Box::new(CrossValidationResult {
            folds: members.iter().map(JobSummary::from).collect(),
            mean: each_score(&scores, mean),
            deviation: each_score(&scores, |values| variance(values).sqrt()),
        })))
    }
}

/// A fold that leaves a score undefined, such as the AUC of one class, is left out of that score.
fn each_score(folds: &[&Scores], of: fn(&[f64]) -> f64) -> Option<Map<String, Value>> {
    let folds: Vec<Value> = folds.iter().map(|scores| json!(scores)).collect();
    let mut summary = Map::new();
    for name in folds.iter().filter_map(Value::as_object).flat_map(Map::keys) {
        summary.entry(name).or_insert_with(|| {
            of(&folds.iter().filter_map(|fold| fold[name].as_f64()).collect::<Vec<_>>()).into()
        });
    }
    Some(summary).filter(|summary| !summary.is_empty())
}
