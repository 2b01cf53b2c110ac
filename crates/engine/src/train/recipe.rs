//! A spec as the numbers that each step needs.

use std::f64::consts::PI;

use crate::kernel::{Backend, LANES};
use crate::network::{Architecture, Head, Magnitudes, Method, Update};
use crate::spec::{OptimizerKind, Precision, Scaling, Schedule, Spec};

/// A step with fewer multiply-adds forward than this is over before a second thread could help.
const MIN_SHARED_STEP_WORK: usize = 2_000_000;
/// The like for an ensemble's members, which meet only once an epoch.
const MIN_SHARED_EPOCH_WORK: usize = 5_000_000;
/// Enough rows to pay for fetching the weights, and few enough for a strip to stay in the cache.
const MAX_BLOCK_ROWS: usize = 128;
/// About a millisecond of steps.
const WORK_BETWEEN_POLLS: usize = 30_000_000;
/// The standardised squared error at which bf16's rounding, about 2e-5, starts to show.
const BF16_LOSS_FLOOR: f64 = 4e-3;

pub struct Recipe {
    pub spec: Spec,
    pub batch_rows: usize,
    /// A batch goes through the network in blocks of this many rows. It follows from the shapes
    /// alone, since it decides the order of some sums.
    pub block_rows: usize,
    pub steps_per_epoch: usize,
    pub steps_between_polls: usize,
    l2: f64,
    l1: f64,
    step_work: usize,
    most_threads: usize,
    head: Head,
}

impl Recipe {
    pub fn new(spec: &Spec, architecture: &Architecture, train_rows: usize) -> Self {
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
            most_threads: architecture.most_threads(),
            head: architecture.head,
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
        useful.min(offered).min(self.most_threads).max(1)
    }

    pub fn first_backend(&self) -> Backend {
        let wants_bf16 = match self.spec.compute_precision {
            Precision::F32 => false,
            Precision::Bf16 => true,
            // Linear models and full batches are run to reach an exact optimum, and unscaled
            // numbers such as years differ only in the digits that bf16 drops.
            Precision::Auto => {
                !self.spec.model.is_linear()
                    && self.steps_per_epoch > 1
                    && self.spec.features.scaling != Scaling::None
            }
        };
        wants_bf16.then(Backend::bf16).flatten().unwrap_or_else(Backend::f32)
    }

    /// Whether training must go on in f32, given its loss on the standardised target.
    pub fn has_outgrown_bf16(&self, loss: f64) -> bool {
        self.spec.compute_precision == Precision::Auto
            && self.head == Head::Regression
            && loss < BF16_LOSS_FLOOR
    }

    /// The λ term of the cost.
    pub fn penalty(&self, sums: Magnitudes) -> f64 {
        self.l2 / 2.0 * sums.squares + self.l1 * sums.absolutes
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

    /// The rule of the step that follows `done` steps.
    pub fn update(&self, done: u64) -> Update {
        let (optimizer, rate) = (&self.spec.optimizer, self.learning_rate(done));
        let method = match optimizer.kind {
            OptimizerKind::Sgd => Method::Sgd { momentum: optimizer.momentum as f32 },
            OptimizerKind::Adam => Method::adam(optimizer.beta2, done + 1),
        };
        let kept = (1.0 - rate * self.spec.regularization.weight_decay) as f32;
        Update {
            method,
            step: done + 1,
            rate: rate as f32,

            l2: self.l2 as f32,
            l1: self.l1 as f32,
            kept,
        }
    }
}

/// An upper estimate of what training holds besides the data, on up to `threads` threads.
pub fn training_bytes(
    spec: &Spec,
    architecture: &Architecture,
    train_rows: usize,
    threads: usize,
) -> f64 {
    let recipe = Recipe::new(spec, architecture, train_rows);
    let (parameters, packed) = architecture.parameter_counts();
    let copies = f64::from(
        u8::from(spec.optimizer.averaging > 0.0) + u8::from(spec.early_stopping.rule().is_some()),
    );
    // The weights, two moments, the average and the best, all again in a checkpoint; and the packed
    // forms, of which the weights have two.
    let mut of_member =
        2.0 * (3.0 + copies) * parameters + (2.0 + copies) * packed + train_rows as f64;

    let layers = architecture.layers();
    let widths = || {
        layers.iter().map(|layer| {
            [layer.inputs, layer.outputs].map(|width| width.next_multiple_of(LANES) as f64)
        })
    };
    // A batch leaves each layer's inputs and deltas.
    of_member += recipe.batch_rows as f64 * widths().flatten().sum::<f64>();
    for conv in architecture.conv_layers() {
        of_member += conv.values_per_image() as f64 * (recipe.batch_rows + 32) as f64;
    }
    // A thread has two operands, and each unit's slope and normalised value, for a block of rows.
    let per_row = 2.0
        * (widths().flatten().fold(0.0, f64::max)
            + widths().map(|[_, outputs]| outputs).sum::<f64>());
    let of_thread = per_row * recipe.block_rows.max(MAX_BLOCK_ROWS) as f64;
    let numbers =
        spec.model.ensemble as f64 * of_member + recipe.useful_threads(threads) as f64 * of_thread;
    numbers * size_of::<f32>() as f64
}
