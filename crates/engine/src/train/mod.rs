//! Epochs, early stopping and checkpoints, for any learner.

pub mod checkpoint;
pub mod epoch;
pub mod finish;
pub mod record;
pub mod stopping;
pub mod trained;
pub mod trainer;
