//! Training, an epoch at a time. The caller decides when to go on, checkpoint or finish.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::epoch::{CurvePoint, EpochMetrics, StoppedBy, diverged};
use super::stopping::Stopper;
use crate::base::error::Error;
use crate::base::interrupt::Interrupt;
use crate::data::prepared::Data;
use crate::learners::choice::new_learner;
use crate::learners::traits::{Learner, Measured};
use crate::score::scorer::{Scorer, Scores};
use crate::spec::{Metric, Spec};

/// All that a checkpoint holds besides the parameters.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Stored apart, as JSON would take five times the memory.
    #[serde(skip)]
    pub curve: Vec<CurvePoint>,
    pub stopper: Stopper,
    elapsed_s: f64,
}

pub struct Trainer {
    pub(super) spec: Spec,
    pub(super) data: Arc<Data>,
    pub(super) scorer: Scorer,
    pub(super) learner: Box<dyn Learner>,
    pub(super) progress: Progress,
}

impl Trainer {
    pub fn new(spec: &Spec, data: Arc<Data>) -> Self {
        let scorer = Scorer::new(spec, &data);
        let learner = new_learner(spec, data.clone(), &scorer.class_weights);
        Self { spec: spec.clone(), data, scorer, learner, progress: Progress::default() }
    }

    /// Why no epoch is left to run, if none is.
    pub fn stopped_by(&self) -> Option<StoppedBy> {
        let spec = &self.spec;
        if spec
            .early_stopping
            .rule()
            .is_some_and(|rule| self.progress.stopper.is_out_of_patience(rule))
        {
            return Some(StoppedBy::EarlyStopping);
        }
        (self.epochs_run() >= spec.optimizer.epochs).then_some(StoppedBy::Epochs)
    }

    /// The time spent in epochs, those before a checkpoint included.
    pub fn elapsed_s(&self) -> f64 {
        self.progress.elapsed_s
    }

    /// The time left at the pace so far, if it does not stop early. At least one epoch has run.
    pub fn eta_s(&self) -> f64 {
        let n_left = self.spec.optimizer.epochs.saturating_sub(self.epochs_run());
        self.elapsed_s() / f64::from(self.epochs_run()) * f64::from(n_left)
    }

    /// The lowest (weighted) loss so far on the rows that early stopping watches, if there are any.
    pub fn lowest_held_out_loss(&self) -> Option<f64> {
        self.progress.curve.iter().filter_map(|point| point.held_out).reduce(f64::min)
    }

    pub(super) fn epochs_run(&self) -> u32 {
        self.progress.curve.len() as u32
    }

    /// Trains and scores one epoch. `threads` never changes the result.
    ///
    /// `None` means that it was interrupted, after which only [`Self::finish`] may follow.
    pub fn epoch(
        &mut self,
        threads: usize,
        interrupt: Interrupt,
    ) -> Result<Option<EpochMetrics>, Error> {
        let start = Instant::now();
        let is_complete = self.learner.train_epoch(self.epochs_run(), threads, interrupt);
        let metrics = if is_complete { Some(self.close_epoch()?) } else { None };
        self.progress.elapsed_s += start.elapsed().as_secs_f64();
        Ok(metrics.map(|metrics| EpochMetrics { elapsed_s: self.progress.elapsed_s, ..metrics }))
    }

    fn close_epoch(&mut self) -> Result<EpochMetrics, Error> {
        let (epoch, rule, data) =
            (self.epochs_run() + 1, self.spec.early_stopping.rule(), &self.data);
        let monitor = rule.map_or(Metric::Loss, |rule| rule.monitor);
        let sides = [Some(&data.train_sample), data.validation.as_ref(), data.train_dev.as_ref()];
        let subsets = Vec::from_iter(sides.iter().flatten().map(|side| &side.rows[..]));
        let Measured { outputs, penalty, weight_norm, learning_rate } =
            self.learner.measure(epoch - 1, &subsets);
        let mut outputs = outputs.into_iter();
        let scores = sides.map(|side| {
            let (targets, outputs) = (&side?.targets, outputs.next()?);
            Some(match monitor {
                Metric::RocAuc | Metric::AveragePrecision => {
                    self.scorer.score_fully(outputs, targets, 1.0).scores
                }
                _ => self.scorer.score(&outputs, targets, 1.0).scores,
            })
        });
        let is_finite =
            weight_norm.is_finite() && scores.iter().flatten().all(|one| one.loss.is_finite());
        let ([Some(train), validation, train_dev], true) = (scores, is_finite) else {
            return Err(diverged(epoch));
        };

        let (stopper, monitored) = (
            &mut self.progress.stopper,
            if self.spec.stops_on_train_dev() { &train_dev } else { &validation },
        );
        let is_best = monitored
            .as_ref()
            .is_some_and(|scores| stopper.observe(epoch, scores.lower_is_better(monitor), rule));
        self.learner.end_epoch(is_best, train.loss / self.scorer.loss_scale());
        self.progress.curve.push(CurvePoint {
            train: train.cost(),
            held_out: monitored.as_ref().map(Scores::cost),
        });
        let best_epoch = stopper.best_epoch();
        Ok(EpochMetrics {
            epoch,
            train,
            validation,
            train_dev,
            penalty,
            weight_norm,
            learning_rate,
            best_epoch,
            elapsed_s: 0.0,
        })
    }
}
