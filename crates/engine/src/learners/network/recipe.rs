//! A job's settings as the numbers that each optimiser step needs: block sizes, precision and the schedule.

use std::f64::consts::PI;

use super::architecture::Architecture;
use super::dense::Dense;
use super::optimizer::{Method, Update};
use super::strip::widest;
use crate::kernel::{Backend, LANES};
use crate::learners::traits::TrainingCost;
use crate::loss::kind::Loss;
use crate::spec::{OptimizerKind, Precision, Scaling, Schedule, Spec};

/// A step with fewer multiply-adds forward than this is over before a second thread could help.
const MIN_SHARED_STEP_WORK: usize = 2_000_000;
/// The like for an ensemble's members, which meet only once an epoch.
const MIN_SHARED_EPOCH_WORK: usize = 5_000_000;
/// Enough rows to pay for fetching the weights, and few enough for a strip to stay in the cache.
const MAX_BLOCK_ROWS: usize = 128;
/// About a millisecond of steps.
const WORK_BETWEEN_POLLS: usize = 30_000_000;
/// The standardised squared error at which bf16's rounding, about 2e-5, starts to show. That of int16 is less.
const ROUNDING_LOSS_FLOOR: f64 = 4e-3;

pub struct Recipe {
    pub spec: Spec,
    pub architecture: Architecture,
    pub batch_rows: usize,
    /// A batch goes through the network in blocks of this many rows. It follows from the shapes
    /// alone, since it decides the order of some sums.
    pub block_rows: usize,
    pub steps_per_epoch: usize,
    pub steps_between_polls: usize,
    l2: f64,
    l1: f64,
    step_work: usize,
    train_rows: usize,
}

impl Recipe {
    pub fn new(spec: &Spec, architecture: Architecture, train_rows: usize) -> Self {
        let batch_rows = spec.optimizer.batch_size.min(train_rows);
        let step_work = architecture.work_per_row().saturating_mul(batch_rows);
        let block_rows = if architecture.batch_norm && !architecture.hidden.is_empty() {
            batch_rows
        } else {
            let fewest =
                if step_work >= MIN_SHARED_STEP_WORK && spec.model.ensemble == 1 { 2 } else { 1 };
            batch_rows
                .div_ceil(batch_rows.div_ceil(MAX_BLOCK_ROWS).max(fewest))
                .next_multiple_of(LANES / 2)
        };
        let (l2, l1) = spec.regularization.l2_and_l1(train_rows);
        Self {
            spec: spec.clone(),
            batch_rows,
            block_rows,
            steps_per_epoch: train_rows.div_ceil(batch_rows),
            steps_between_polls: (WORK_BETWEEN_POLLS / step_work).clamp(1, 256),
            l2,
            l1,
            step_work,
            train_rows,
            architecture,
        }
    }

    /// On up to `threads` threads.
    pub fn cost(&self, threads: usize) -> TrainingCost {
        let (spec, architecture) = (&self.spec, &self.architecture);
        let (parameters, packed) = architecture.parameter_counts();
        let copies = f64::from(
            u8::from(spec.optimizer.averaging > 0.0)
                + u8::from(spec.early_stopping.rule().is_some()),
        );
        // The weights, two moments, the average and the best, all again in a checkpoint; and the packed
        // forms, of which the weights have two.
        let of_weights = 2.0 * (3.0 + copies) * parameters + (2.0 + copies) * packed;
        let layers = architecture.layers();
        let [saved, cached] = [0, 1].map(|kind| {
            layers.iter().map(|&layer| Dense::numbers_per_row(layer)[kind] as f64).sum::<f64>()
        });
        let of_image: usize =
            architecture.conv_layers().iter().map(|conv| conv.values_per_image()).sum();
        let of_batch =
            self.batch_rows as f64 * saved + (self.batch_rows + 32) as f64 * of_image as f64;
        let widest = widest(layers);
        let of_thread = (2.0 * widest as f64 + cached) * self.block_rows.max(MAX_BLOCK_ROWS) as f64;
        let n_members = spec.model.ensemble as f64;
        let numbers = n_members * (of_weights + of_batch + self.train_rows as f64)
            + self.useful_threads(threads) as f64 * of_thread;
        TrainingCost {
            work_per_row: architecture.work_per_row(),
            training_bytes: numbers * size_of::<f32>() as f64,
            model_bytes: n_members * architecture.model_bytes(),
        }
    }

    /// How many of `offered` threads would pay for themselves.
    pub fn useful_threads(&self, offered: usize) -> usize {
        let members = self.spec.model.ensemble;
        let useful = match members {
            1 => 2 * (self.step_work / MIN_SHARED_STEP_WORK),
            _ if self.step_work.saturating_mul(self.steps_per_epoch * members)
                >= MIN_SHARED_EPOCH_WORK =>
            {
                members
            }
            _ => 1,
        };
        useful.min(offered).min(self.architecture.most_threads()).max(1)
    }

    pub fn first_backend(&self) -> Backend {
        // Linear models and full batches are run to reach an exact optimum, and unscaled numbers such as
        // years differ only in the digits that 16 bits drop.
        let needs_f32 = self.spec.model.is_linear()
            || self.steps_per_epoch == 1
            || self.spec.features.scaling == Scaling::None;
        let wanted = match self.spec.compute_precision {
            Precision::Bf16 => Backend::bf16(),
            Precision::Int16 => Backend::int16(),
            Precision::Auto if !needs_f32 => Some(Backend::fastest()),
            Precision::Auto | Precision::F32 => None,
        };
        wanted.unwrap_or_else(Backend::f32)
    }

    /// Whether training must go on in f32, given its loss on the standardised target.
    pub fn has_outgrown_16_bits(&self, loss: f64) -> bool {
        self.spec.compute_precision == Precision::Auto
            && self.architecture.loss == Loss::Regression
            && loss < ROUNDING_LOSS_FLOOR
    }

    /// The λ term of the cost.
    pub fn penalty(&self, [squares, absolutes]: [f64; 2]) -> f64 {
        self.l2 / 2.0 * squares + self.l1 * absolutes
    }

    /// The rate of the step that follows `done` steps.
    pub fn learning_rate(&self, done: u64) -> f64 {
        let optimizer = &self.spec.optimizer;
        let progress = done as f64 / (self.steps_per_epoch as f64 * f64::from(optimizer.epochs));
        match optimizer.schedule {
            Schedule::Constant => optimizer.learning_rate,
            Schedule::Cosine => optimizer.learning_rate * 0.5 * (1.0 + (PI * progress).cos()),
        }
    }

    /// The update that follows `done` steps.
    pub fn update(&self, done: u64) -> Update {
        let (optimizer, rate) = (&self.spec.optimizer, self.learning_rate(done));
        let method = match optimizer.kind {
            OptimizerKind::Sgd => Method::Sgd { momentum: optimizer.momentum as f32 },
            OptimizerKind::Adam => Method::adam(optimizer.beta2, done + 1),
        };
        let decay_factor = (1.0 - rate * self.spec.regularization.weight_decay) as f32;
        Update {
            method,
            step: done + 1,
            rate: rate as f32,
            l2: self.l2 as f32,
            l1: self.l1 as f32,
            decay_factor,
        }
    }
}
