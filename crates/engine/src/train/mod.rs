//! Training, an epoch at a time. The caller decides when to go on, checkpoint or finish.

mod checkpoint;
mod finish;
mod learner;
mod recipe;
mod record;
mod stopping;
#[cfg(test)]
mod torch_tests;

use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;
use crate::data::{Data, Side};
use crate::kernel::Backend;
use crate::network::{Crew, Network, Outputs, Role, Scratch, Weights};
use crate::random::{Key, Purpose};
use crate::score::{Scorer, Scores};
use crate::spec::{Metric, Spec};
use crate::team::Team;
use learner::{Epoch, Learner};
use recipe::Recipe;
use stopping::Stopper;

pub(crate) use finish::RowScores;
pub use finish::{JobResult, RowCounts, Trained};
pub(crate) use recipe::training_bytes;
pub use record::Record;

/// Asked about every millisecond whether to stop at once.
pub type Interrupt<'a> = &'a (dyn Fn() -> bool + Sync);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StoppedBy {
    Epochs,
    EarlyStopping,
    TimeLimit,
    Cancelled,
    Pruned,
}

/// The scores of the weights at the end of an epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EpochMetrics {
    /// From 1.
    pub epoch: u32,
    /// On a fixed sample of the training rows, as large as the validation split.
    pub train: Scores,
    pub validation: Option<Scores>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub train_dev: Option<Scores>,
    /// The λ term of the cost.
    pub penalty: f64,
    /// √ΣW².
    pub weight_norm: f64,
    /// At the epoch's first step.
    pub learning_rate: f64,
    /// So far.
    pub best_epoch: Option<u32>,
    pub elapsed_s: f64,
}

/// An epoch's (weighted) losses, for the diagnosis.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct CurvePoint {
    pub train: f64,
    pub held_out: Option<f64>,
}

/// All that a checkpoint holds besides the parameters.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    curve: Vec<CurvePoint>,
    stopper: Stopper,
    elapsed_s: f64,
    has_left_bf16: bool,
}

pub struct Trainer {
    recipe: Recipe,
    data: Arc<Data>,
    scorer: Scorer,
    learners: Vec<Learner>,
    /// Each member at the best epoch, unpacked; none without early stopping.
    best: Vec<Network>,
    progress: Progress,
    team: Team<Scratch>,
}

impl Trainer {
    pub fn new(spec: &Spec, data: Arc<Data>) -> Self {
        let architecture = data.architecture(spec);
        let recipe = Recipe::new(spec, &architecture, data.train_rows());
        let backend = recipe.first_backend();
        let key = Key::new(spec.seed, Purpose::Weights);
        let members =
            (0..spec.model.ensemble).map(|member| Weights::initial(&architecture, key, member));
        let networks = members
            .map(|weights| Network::from_weights(&architecture, weights, backend, Role::Learning));
        let learners: Vec<_> = networks
            .enumerate()
            .map(|(member, network)| Learner::new(&recipe, member, network, data.train_rows()))
            .collect();
        let kept = learners.iter().filter(|_| spec.early_stopping.rule().is_some());
        Self {
            best: kept
                .map(|_| Network::zeroed(&architecture, Backend::f32(), Role::Predicting))
                .collect(),
            scorer: Scorer::new(spec, &data),
            team: new_team(&recipe, &learners[0].network, 1),
            progress: Progress::default(),
            learners,
            recipe,
            data,
        }
    }

    /// Why no epoch is left to run, if none is.
    pub fn stopped_by(&self) -> Option<StoppedBy> {
        let spec = &self.recipe.spec;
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
        let n_left = self.recipe.spec.optimizer.epochs.saturating_sub(self.epochs_run());
        self.elapsed_s() / f64::from(self.epochs_run()) * f64::from(n_left)
    }

    /// The lowest (weighted) loss so far on the rows that early stopping watches, if there are any.
    pub fn lowest_held_out_loss(&self) -> Option<f64> {
        self.progress.curve.iter().filter_map(|point| point.held_out).reduce(f64::min)
    }

    fn epochs_run(&self) -> u32 {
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
        let threads = self.recipe.useful_threads(threads);
        if threads != self.team.threads() {
            self.team = new_team(&self.recipe, &self.learners[0].network, threads);
        }
        let is_ensemble = self.learners.len() > 1;
        let epoch = Epoch {
            index: self.epochs_run(),
            recipe: &self.recipe,
            data: &self.data,
            class_weights: &self.scorer.class_weights,
            crew: Crew { team: &self.team, is_shared: self.team.is_parallel() && !is_ensemble },
            interrupt,
        };
        let is_complete = self.team.run(|| match self.team.is_parallel() && is_ensemble {
            true => self.learners.par_iter_mut().with_max_len(1).all(|learner| learner.run(&epoch)),
            false => self.learners.iter_mut().all(|learner| learner.run(&epoch)),
        });
        let metrics = if is_complete { Some(self.close_epoch()?) } else { None };
        self.progress.elapsed_s += start.elapsed().as_secs_f64();
        Ok(metrics.map(|metrics| EpochMetrics { elapsed_s: self.progress.elapsed_s, ..metrics }))
    }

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

    fn close_epoch(&mut self) -> Result<EpochMetrics, Error> {
        let mut metrics = self.team.run(|| self.measure());
        let sides = [Some(&metrics.train), metrics.validation.as_ref(), metrics.train_dev.as_ref()];
        if !(metrics.weight_norm.is_finite()
            && sides.into_iter().flatten().all(|scores| scores.loss.is_finite()))
        {
            return Err(diverged(metrics.epoch));
        }
        let (spec, rule) = (&self.recipe.spec, self.recipe.spec.early_stopping.rule());
        let monitored =
            if spec.stops_on_train_dev() { &metrics.train_dev } else { &metrics.validation };
        if let Some(scores) = monitored
            && self.progress.stopper.observe(metrics.epoch, scores.badness(self.monitor()), rule)
        {
            self.best
                .iter_mut()
                .zip(&self.learners)
                .for_each(|(best, learner)| best.copy_from(learner.scored()));
        }
        metrics.best_epoch = self.progress.stopper.best_epoch();
        self.progress.curve.push(CurvePoint {
            train: metrics.train.cost(),
            held_out: monitored.as_ref().map(Scores::cost),
        });
        let is_bf16 = self.learners[0].network.backend().is_bf16();
        if is_bf16 && self.recipe.has_outgrown_bf16(metrics.train.loss / self.scorer.loss_scale()) {
            self.progress.has_left_bf16 = true;
            self.repack();
        }
        Ok(metrics)
    }

    fn monitor(&self) -> Metric {
        self.recipe.spec.early_stopping.rule().map_or(Metric::Loss, |rule| rule.monitor)
    }

    fn measure(&self) -> EpochMetrics {
        let members: Vec<&Network> = self.learners.iter().map(Learner::scored).collect();
        let needs_ranking = matches!(self.monitor(), Metric::RocAuc | Metric::AveragePrecision);
        let score = |side: &Side| {
            let outputs = Outputs::of(&members, &self.data.records, &side.rows, &self.team);
            match needs_ranking {
                true => self.scorer.score_fully(outputs, &side.targets, 1.0).scores,
                false => self.scorer.score(&outputs, &side.targets, 1.0).scores,
            }
        };
        let (mut squares, mut penalty) = (0.0, 0.0);
        for sums in members.iter().map(|member| member.magnitudes()) {
            squares += sums.squares / members.len() as f64;
            penalty += self.recipe.penalty(sums) / members.len() as f64;
        }
        EpochMetrics {
            epoch: self.epochs_run() + 1,
            train: score(&self.data.train_sample),
            validation: self.data.validation.as_ref().map(score),
            train_dev: self.data.train_dev.as_ref().map(score),
            penalty,
            weight_norm: squares.sqrt(),
            learning_rate: self
                .recipe
                .learning_rate(u64::from(self.epochs_run()) * self.recipe.steps_per_epoch as u64),
            best_epoch: None,
            elapsed_s: 0.0,
        }
    }

    /// Packs the parameters afresh, in the precision that training has come to.
    fn repack(&mut self) {
        let backend =
            if self.progress.has_left_bf16 { Backend::f32() } else { self.recipe.first_backend() };
        self.learners.iter_mut().for_each(|learner| learner.repack(&self.recipe, backend));
        self.team = new_team(&self.recipe, &self.learners[0].network, self.team.threads());
    }
}

fn new_team(recipe: &Recipe, network: &Network, threads: usize) -> Team<Scratch> {
    Team::new(threads, || {
        Scratch::new(network, recipe.block_rows.max(Outputs::BLOCK_ROWS), Role::Learning)
    })
}

fn diverged(epoch: u32) -> Error {
    let detail = format!(
        "the loss stopped being finite in epoch {epoch}; lower the learning rate, scale the features, or under SGD lower λ"
    );
    Error::at("optimizer.learning_rate", "diverged", detail)
}
