//! Split, encode, train, score and diagnose. No HTTP, SQL, files or async.
//!
//! A job goes [`Request`] → [`plan()`] → [`prepare`] → [`Trainer`] → [`probe`] → [`diagnose`], and
//! leaves a [`Model`].

mod base;
mod data;
mod diagnosis;
mod features;
mod kernel;
mod learners;
mod loss;
mod memory;
mod model;
mod onnx;
mod plan;
mod preview;
mod refit;
mod score;
pub mod spec;
mod survey;
mod train;

pub use base::error::{Error, did_you_mean};
pub use base::interrupt::Interrupt;
pub use data::prepared::{Data, prepare};
pub use data::sources::{Sources, splitting_bytes};
pub use diagnosis::diagnose::{cross_validate, diagnose};
pub use diagnosis::estimate::Z_90;
pub use diagnosis::folds::Folds;
pub use diagnosis::probe::result::Probe;
pub use diagnosis::probe::run::probe;
pub use diagnosis::report::{Diagnosis, Remedy, Verdict};
pub use diagnosis::rival::{Rival, diagnose_beside};
pub use fitwell_dataset::Warning;
pub use kernel::{cores, limit_to_avx2, peak_gflops};
pub use memory::Memory;
pub use model::at_once::CleanRows;
pub use model::evaluate::{EvaluateOptions, Evaluation};
pub use model::fit::Fit;
pub use model::predict::{Model, Predictions};
pub use plan::{Plan, plan};
pub use preview::augmented_sheet;
pub use refit::{Pilot, pilot};
pub use score::scorer::Scores;
pub use spec::{DatasetIds, Request, Spec};
pub use train::epoch::{EpochMetrics, StoppedBy};
pub use train::record::Record;
pub use train::trained::{JobResult, RowCounts, Trained};
pub use train::trainer::Trainer;
