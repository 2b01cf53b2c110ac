//! What a run will need at its peak, told from the table's profile alone.

use fitwell_dataset::{Reading, Table};

use crate::base::error::Error;
use crate::data::sources::BOOKKEEPING_BYTES_PER_ROW;
use crate::data::split::{MAX_ROTATIONS, Parts};
use crate::features::encoder::Encoder;
use crate::kernel::cores;
use crate::learners::choice::training_cost;
use crate::learners::traits::TrainingCost;
use crate::loss::kind::Loss;
use crate::spec::Spec;

/// More than two of a diagnosis's models train side by side only if they fit in this together.
const SIDE_BY_SIDE_BYTES: f64 = 32e6;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// The encoded rows, and what is kept of each.
    pub rows: u64,
    /// The network, while it trains.
    pub network: u64,
    /// What the diagnosis needs beyond those.
    pub diagnosis: u64,
}

impl Memory {
    pub fn total(&self) -> u64 {
        self.rows.saturating_add(self.network).saturating_add(self.diagnosis)
    }
}

/// How many of `threads` may each train a model that takes these bytes.
pub(crate) fn side_by_side(threads: usize, bytes_each: f64) -> usize {
    threads.min(((SIDE_BY_SIDE_BYTES / bytes_each) as usize).max(2))
}

/// The rows and columns that a job learns from.
pub(crate) struct Sizes<'a> {
    pub table: &'a Table,
    pub selected: &'a [(usize, Reading)],
    pub loss_fn: Loss,
    /// With those of a validation upload.
    pub n_rows: usize,
    pub parts: &'a Parts,
    /// Whether the probe may try other ways to split them.
    pub has_other_splits: bool,
}

impl Sizes<'_> {
    /// `default` is the default job on the same rows, if the job has a probe.
    pub fn memory(&self, spec: &Spec, default: Option<&Spec>) -> Result<Memory, Error> {
        let (own_rows, own) = self.needs(spec)?;
        let kept_per_row = (6 * self.loss_fn.outputs() + BOOKKEEPING_BYTES_PER_ROW) as f64;
        let bookkeeping = self.n_rows as f64 * kept_per_row + self.table.reading_bytes() as f64;
        let mut diagnosing = 0.0;
        if let Some(default) = default {
            let is_table = spec.features.image_shape.is_none();
            let (probe_rows, probe) = self.needs(&default.probe_network())?;
            let n_folds =
                if is_table && self.parts.may_want_folds() { 1 + MAX_ROTATIONS } else { 1 };
            let at_once =
                |count: usize, each: f64| side_by_side(count.min(cores()), each) as f64 * each;
            let one_run = probe_rows + bookkeeping + probe.training_bytes;
            let n_shared = usize::from(spec.data_key() == default.data_key());
            diagnosing = (n_folds - n_shared) as f64 * probe_rows
                + match n_folds > 1 || self.has_other_splits {
                    true => at_once(usize::MAX, one_run),
                    false if is_table || !spec.trains_like(default) => one_run,
                    false => 0.0,
                };
            if n_folds > 1 && is_small_enough_for_folds(spec, &own) {
                let others = (n_folds - 1) as f64 * (own_rows + own.model_bytes);
                diagnosing = diagnosing.max(others + at_once(n_folds - 1, own.training_bytes));
            }
        }
        Ok(Memory {
            rows: (own_rows + bookkeeping) as u64,
            network: (own.training_bytes + curve_bytes(spec, &own, self.parts.train.len())) as u64,
            // By then, only the model is left of the job's own training.
            diagnosis: (diagnosing + own.model_bytes - own.training_bytes) as u64,
        })
    }

    /// The bytes of the encoded rows, and the cost of the model.
    fn needs(&self, spec: &Spec) -> Result<(f64, TrainingCost), Error> {
        let layout = Encoder::widest_layout(spec, self.table, self.selected)?;
        let rows = 5.0 * layout.width() as f64 * self.n_rows as f64;
        Ok((rows, training_cost(spec, layout, self.loss_fn, self.parts.train.len(), cores())))
    }
}

/// The losses of every epoch, with a checkpoint's copies, if the job is sure to run its epochs in a day or so.
fn curve_bytes(spec: &Spec, cost: &TrainingCost, train_rows: usize) -> f64 {
    const BYTES_PER_EPOCH: f64 = 72.0;
    const MULTIPLY_ADDS_A_DAY: f64 = 1e15;
    let may_stop = spec.early_stopping.rule().is_some() || spec.time_limit_s.is_some();
    let in_a_day = MULTIPLY_ADDS_A_DAY / (cost.work_per_row as f64 * train_rows as f64);
    if may_stop { 0.0 } else { BYTES_PER_EPOCH * in_a_day.min(spec.optimizer.epochs.into()) }
}

/// Whether the job can be trained again on each fold in some seconds.
pub(crate) fn is_small_enough_for_folds(spec: &Spec, cost: &TrainingCost) -> bool {
    const MAX_WEIGHTS: usize = 2_000_000;
    cost.work_per_row.saturating_mul(spec.model.ensemble) <= MAX_WEIGHTS
}
