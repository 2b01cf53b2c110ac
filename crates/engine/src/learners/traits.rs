//! All that training, scoring, storing and the diagnosis know of a model.

use std::ops::Range;

use crate::base::container::Writer;
use crate::base::interrupt::Interrupt;
use crate::features::encoder::Encoded;
use crate::kernel::RowMatrix;
use crate::loss::outputs::Outputs;
use crate::onnx::graph::Value;

/// A model that is being trained. Its results never depend on the number of threads.
pub trait Learner: Send {
    /// Trains the epoch with this index, from 0. False if it was interrupted; only `finish` may follow that.
    fn train_epoch(&mut self, index: u32, threads: usize, interrupt: Interrupt) -> bool;

    /// The model as that epoch left it, with its outputs for each of `subsets` of the rows.
    fn measure(&self, index: u32, subsets: &[&[u32]]) -> Measured;

    /// Is told whether early stopping would keep this epoch, and its loss on the standardised target.
    fn end_epoch(&mut self, is_best: bool, train_loss: f64);

    /// All that a checkpoint must hold, in an order that the spec fixes.
    fn state(&mut self) -> Vec<&mut [u8]>;

    /// Is called once a checkpoint has been written to `state`.
    fn resume(&mut self);

    /// The best epoch's model if one was kept, and otherwise the last.
    fn finish(self: Box<Self>, has_best: bool, n_epochs: u32) -> Fitted;
}

pub struct Measured {
    pub outputs: Vec<Outputs>,
    /// The λ term of the cost.
    pub penalty: f64,
    pub weight_norm: f64,
    pub learning_rate: f64,
}

pub struct Fitted {
    pub predictor: Box<dyn Predictor>,
    pub penalty: f64,
    /// The share of the weights that are exactly zero.
    pub sparsity: f64,
    /// The share of the ReLU units that no row activates.
    pub dead_share: f64,
}

/// A trained model, from encoded rows to raw outputs. A row's outputs never depend on the other rows.
pub trait Predictor: Send + Sync {
    fn outputs(&self, encoded: &RowMatrix, rows: &[u32], threads: Parallelism) -> Outputs;

    fn cost(&self, n_rows: usize) -> PredictingCost;

    /// `None` where predicting changed rows anew is as quick, or if it was interrupted.
    fn swapper<'a>(
        &'a self,
        encoded: &'a RowMatrix,
        rows: &'a [u32],
        interrupt: Interrupt,
    ) -> Option<Swapper<'a>>;

    /// What `choice::load` needs besides the arrays.
    fn describe(&self) -> serde_json::Value;

    fn save_arrays(&self, file: &mut Writer);

    /// `[n, outputs]`.
    fn to_onnx<'g>(&self, encoded: &Encoded<'g>) -> Value<'g>;
}

/// Gives the outputs of a copy of some rows that differs from them only at the given places.
pub type Swapper<'a> = Box<dyn Fn(&RowMatrix, &[Range<usize>]) -> Outputs + 'a>;

#[derive(Clone, Copy)]
pub enum Parallelism {
    /// Up to so many threads of a run's own.
    Own(usize),
    /// The process's pool, which requests share.
    Shared,
}

pub struct PredictingCost {
    /// Multiply-adds, for a whole row and for one that a [`Swapper`] is given.
    pub work_per_row: usize,
    pub work_per_swap: usize,
    pub model_bytes: usize,
    pub scratch_bytes: usize,
    pub swapper_bytes: usize,
}

/// Upper estimates, known before training.
pub struct TrainingCost {
    /// The multiply-adds that take one row forward, through one model of an ensemble.
    pub work_per_row: usize,
    /// Besides the data.
    pub training_bytes: f64,
    pub model_bytes: f64,
}
