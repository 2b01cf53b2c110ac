//! The end of a run: keep the right weights, score them in f32 on every row, and calibrate.

use std::sync::Arc;

use super::epoch::{StoppedBy, diverged};
use super::trained::{Calibrated, Evidence, JobResult, RowCounts, RowScores, Trained};
use super::trainer::Trainer;
use crate::base::error::Error;
use crate::base::interrupt::Interrupt;
use crate::data::rows::LabelledRows;
use crate::learners::traits::{Fitted, Parallelism};
use crate::loss::kind::Loss;
use crate::loss::outputs::Outputs;
use crate::model::intercept::InterceptCorrection;
use crate::model::predict::Model;
use crate::score::calibration::Calibration;
use crate::score::ranking::best_threshold;
use crate::score::scorer::Scored;

impl Trainer {
    /// Trains to the end, with no checkpoints. `None` if it diverges or is interrupted.
    pub(crate) fn run(
        mut self,
        threads: usize,
        interrupt: Interrupt,
        after_epoch: &dyn Fn(&Self),
    ) -> Option<Trained> {
        loop {
            if let Some(stopped_by) = self.stopped_by() {
                return self.finish(stopped_by, threads).ok();
            }
            self.epoch(threads, interrupt).ok()??;
            after_epoch(&self);
        }
    }

    /// Early stopping keeps the best epoch's weights, whatever `stopped_by` is.
    pub fn finish(self, stopped_by: StoppedBy, threads: usize) -> Result<Trained, Error> {
        let (epochs_run, best_epoch) = (self.epochs_run(), self.progress.stopper.best_epoch());
        let Self { spec, data, scorer, learner, progress } = self;
        let Fitted { predictor, penalty, sparsity, dead_share } =
            learner.finish(best_epoch.is_some(), epochs_run);
        let mut model = Model::new(data.encoder.clone(), scorer, predictor, data.seen.clone());

        let outputs_of = |side: &LabelledRows| {
            model.predictor.outputs(&data.encoded, &side.rows, Parallelism::Own(threads))
        };
        let score = |side: &LabelledRows, outputs: Outputs| {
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
            if spec.calibration && outputs.loss() == Loss::Regression {
                model.intercept =
                    InterceptCorrection::fit(&spec, &data, &Vec::from_iter(outputs.column(0)));
            } else if spec.calibration {
                let (fitted, fitted_outputs) = if spec.stops_on_train_dev() {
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
            if outputs.loss() == Loss::Binary {
                threshold = best_threshold(
                    &model.calibration.unweighted(outputs.clone()),
                    &side.targets,
                    model.calibration.temperature,
                    model.scorer.positive,
                );
            }
        }

        let count = |side: &Option<LabelledRows>| side.as_ref().map_or(0, |side| side.rows.len());
        let result = JobResult {
            best_epoch,
            epochs_run,
            stopped_by,
            sparsity,
            train,
            validation: validation_scores,
            train_dev: train_dev_scores,
            calibrated,
            level_shift: model
                .intercept
                .as_ref()
                .map(|one| f64::from(one.amount) * data.target.std_dev),
            best_threshold: threshold,
            rows: RowCounts {
                train: data.train_rows(),
                validation: count(&data.validation),
                train_dev: count(&data.train_dev),
            },
        };
        let evidence = Evidence {
            curve: progress.curve,
            train: train_rows,
            validation: validation_rows,
            train_dev: train_dev_rows,
            dead_share,
            penalty,
            data: Arc::clone(&data),
        };
        Ok(Trained { model, result, evidence })
    }
}
