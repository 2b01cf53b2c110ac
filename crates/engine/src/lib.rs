//! Split, encode, train, score and diagnose. No HTTP, SQL, files or async.
//!
//! A job goes [`Request`] → [`plan`] → [`prepare`] → [`Trainer`] → [`probe`] → [`diagnose`], and
//! leaves a [`Model`].

mod container;
mod data;
mod diagnosis;
mod error;
mod export;
mod kernel;
mod memory;
mod model;
mod network;
mod plan;
mod preview;
mod random;
mod refit;
mod score;
pub mod spec;
mod survey;
mod team;
mod train;

pub use data::{Data, Sources, prepare, splitting_bytes};
pub use diagnosis::{
    Diagnosis, Folds, Probe, Remedy, Rival, Verdict, Z_90, cross_validate, diagnose,
    diagnose_beside, probe,
};
pub use error::{Error, did_you_mean};
pub use fitwell_dataset::Warning;
pub use kernel::peak_gflops;
pub use memory::Memory;
pub use model::{CleanRows, EvaluateOptions, Evaluation, Fit, Model, Predictions};
pub use plan::{Plan, plan};
pub use preview::augmented_sheet;
pub use refit::{Pilot, pilot};
pub use score::Scores;
pub use spec::{DatasetIds, Request, Spec};
pub use team::cores;
pub use train::{
    EpochMetrics, Interrupt, JobResult, Record, RowCounts, StoppedBy, Trained, Trainer,
};
