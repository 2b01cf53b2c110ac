//! The end of a run: keep the right weights, score them in f32 on every row, and calibrate.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CurvePoint, StoppedBy, Trainer, diverged};
use crate::data::{Data, Side};
use crate::kernel::Backend;
use crate::model::{EntityEffects, LevelShift, Model};
use crate::network::{Head, Network, Outputs, Role};
use crate::score::calibration::Calibration;
use crate::score::ranking::best_threshold;
use crate::score::{Scored, Scores};
use crate::{Error, Pilot};

/// Dead units are looked for on at most this many rows.
const DEAD_UNIT_ROWS: usize = 1024;

pub struct Trained {
    pub model: Model,
    pub result: JobResult,
    pub(crate) evidence: Evidence,
}

/// The kept model, scored in f32 on all rows of each split.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobResult {
    pub best_epoch: Option<u32>,
    pub epochs_run: u32,
    pub stopped_by: StoppedBy,
    /// The share of the weights that are exactly zero.
    pub sparsity: f64,
    pub train: Scores,
    pub validation: Option<Scores>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub train_dev: Option<Scores>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibrated: Option<Calibrated>,
    /// Under a time split, what `predict`, `evaluate` and export add for rows that are later than the
    /// training rows. It is in the target's units, or those of its logarithm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level_shift: Option<f64>,
    /// Of two classes: the `threshold` for `predict` that gives the validation rows their best F1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_threshold: Option<f64>,
    pub rows: RowCounts,
}

/// The scores with the logits divided by `temperature`, as `predict` and `evaluate` have them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Calibrated {
    pub temperature: f64,
    pub validation: Scores,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RowCounts {
    pub train: usize,
    pub validation: usize,
    pub train_dev: usize,
}

/// What the diagnosis goes by.
pub(crate) struct Evidence {
    pub data: Arc<Data>,
    pub curve: Vec<CurvePoint>,
    pub train: RowScores,
    pub validation: Option<RowScores>,
    pub train_dev: Option<RowScores>,
    pub dead_share: f64,
    /// The λ term of the kept weights' cost.
    pub penalty: f64,
}

pub(crate) struct RowScores {
    /// A regression's are of the standardised target.
    pub losses: Vec<f32>,
    pub predictions: Vec<f32>,
}

impl Trained {
    /// Whether it ran to its own end, so that running it again would give the same.
    pub(crate) fn is_complete(&self) -> bool {
        matches!(self.result.stopped_by, StoppedBy::Epochs | StoppedBy::EarlyStopping)
    }

    /// Adds what a model needs before it is stored and used, and what no score in `result` depends on:
    /// a refit's calibration, and the effects of the training entities.
    pub fn completed(mut self, pilot: Option<Pilot>, threads: usize) -> Self {
        let (model, data) = (&mut self.model, &self.evidence.data);
        if let Some(pilot) = pilot {
            model.calibration = pilot.calibration;
        }
        let outputs = || model.network_outputs(&data.records, &data.train.rows, threads);
        model.entities =
            EntityEffects::fit(data, &model.scorer, outputs, model.calibration.temperature);
        self
    }
}

impl Trainer {
    /// Early stopping keeps the best epoch's weights, whatever `stopped_by` is.
    pub fn finish(self, stopped_by: StoppedBy, threads: usize) -> Result<Trained, Error> {
        let (epochs_run, best_epoch) = (self.epochs_run(), self.progress.stopper.best_epoch());
        let Self { recipe, data, scorer, learners, mut best, progress, .. } = self;
        if best.is_empty() || best_epoch.is_none() {
            // Members take turns, so in a first epoch that is cut short some have hardly begun.
            let most_steps = learners.iter().map(|learner| learner.steps).max().unwrap_or(0);
            best = learners
                .into_iter()
                .filter(|learner| epochs_run > 0 || 2 * learner.steps >= most_steps)
                .map(|learner| learner.scored().repacked(Backend::f32(), Role::Predicting))
                .collect();
        } else {
            drop(learners);
            best.iter_mut().for_each(Network::pack);
        }
        let mut model = Model::new(&data, scorer, best);

        let outputs_of = |side: &Side| model.network_outputs(&data.records, &side.rows, threads);
        let score = |side: &Side, outputs: Outputs| {
            let Scored { scores, losses, predictions } =
                model.scorer.score_fully(outputs, &side.targets, 1.0);
            (scores, RowScores { losses, predictions })
        };
        let (train, train_rows) = score(&data.train, outputs_of(&data.train));
        let [validation, train_dev] = [&data.validation, &data.train_dev]
            .map(|side| side.as_ref().map(|side| (side, outputs_of(side))));
        let [(validation_scores, validation_rows), (train_dev_scores, train_dev_rows)] =
            [&validation, &train_dev].map(|held_out| {
                held_out.as_ref().map(|(side, outputs)| score(side, outputs.clone())).unzip()
            });
        if ![Some(&train), validation_scores.as_ref()]
            .into_iter()
            .flatten()
            .all(|scores| scores.loss.is_finite())
        {
            return Err(diverged(epochs_run + 1));
        }

        let (mut calibrated, mut threshold) = (None, None);
        if let Some((side, outputs)) = &validation {
            let (like_side, like_outputs) =
                train_dev.as_ref().map_or((side, outputs), |(side, outputs)| (side, outputs));
            if recipe.spec.calibration && outputs.head() == Head::Regression {
                model.level =
                    LevelShift::fit(&recipe.spec, &data, &Vec::from_iter(outputs.column(0)));
            } else if recipe.spec.calibration {
                let (fitted, fitted_outputs) = if recipe.spec.stops_on_train_dev() {
                    (like_side, like_outputs)
                } else {
                    (side, outputs)
                };
                let calibration = Calibration::fit(&model.scorer, fitted_outputs, &fitted.targets);
                let validation =
                    calibration.score(&model.scorer, outputs.clone(), &side.targets).scores;
                calibrated =
                    Some(Calibrated { temperature: calibration.temperature.into(), validation });
                model.calibration = calibration;
            }
            if outputs.head() == Head::Binary {
                threshold = best_threshold(
                    &model.calibration.unweighted(outputs.clone()),
                    &side.targets,
                    model.calibration.temperature,
                    model.scorer.positive,
                );
            }
        }

        let mean = |of: &dyn Fn(&Network) -> f64| {
            model.members.iter().map(of).sum::<f64>() / model.members.len() as f64
        };
        let count = |side: &Option<Side>| side.as_ref().map_or(0, |side| side.rows.len());
        let result = JobResult {
            best_epoch,
            epochs_run,
            stopped_by,
            sparsity: mean(&Network::sparsity),
            train,
            validation: validation_scores,
            train_dev: train_dev_scores,
            calibrated,
            level_shift: model
                .level
                .as_ref()
                .map(|level| f64::from(level.amount) * data.target.deviation),
            best_threshold: threshold,
            rows: RowCounts {
                train: data.train_rows(),
                validation: count(&data.validation),
                train_dev: count(&data.train_dev),
            },
        };
        let spaced: Vec<u32> = data
            .train
            .rows
            .iter()
            .copied()
            .step_by(data.train_rows().div_ceil(DEAD_UNIT_ROWS))
            .collect();
        let evidence = Evidence {
            curve: progress.curve,
            train: train_rows,
            validation: validation_rows,
            train_dev: train_dev_rows,
            dead_share: model.members[0].dead_share(&data.records, &spaced),
            penalty: mean(&|member| recipe.penalty(member.magnitudes())),
            data: Arc::clone(&data),
        };
        Ok(Trained { model, result, evidence })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use fitwell_dataset::{Table, Values};
    use serde_json::json;

    use super::*;
    use crate::random::Key;
    use crate::{Request, Sources, plan, prepare};

    #[test]
    fn members_that_a_first_epoch_never_reached_are_left_out() {
        let x = Vec::from_iter((0..20_000).map(|row| Key(1).with(row).unit()));
        let columns = ["x", "y"].map(|name| (name.to_owned(), Values::Number(x.clone())));
        let main = Arc::new(Table::from_columns(columns.into()));
        let sources = Sources { main, validation: None, test: None };
        let body =
            json!({"dataset": uuid::Uuid::nil(), "target": "y", "optimizer": {"batch_size": 16}});
        let spec = plan(&Request::parse(body).unwrap(), &sources).unwrap().spec;
        let mut trainer = Trainer::new(&spec, Arc::new(prepare(&spec, &sources).unwrap()));

        // It ends one poll into the second member's turn.
        let polls = trainer.recipe.steps_per_epoch.div_ceil(trainer.recipe.steps_between_polls);
        let asked = AtomicUsize::new(0);
        let interrupt = || asked.fetch_add(1, Ordering::Relaxed) > polls;
        assert_eq!(trainer.epoch(1, &interrupt), Ok(None));
        let Trained { model, result, .. } = trainer.finish(StoppedBy::TimeLimit, 1).unwrap();
        assert_eq!((spec.model.ensemble, model.members.len()), (4, 1));
        assert!(result.validation.unwrap().r2 > Some(0.95));
    }
}
