//! The kinds of model. Each has a [`traits::Learner`], which trains it an epoch at a time, and leaves a
//! [`traits::Predictor`]. `choice` is the only place that knows which kinds there are.

pub mod choice;
pub mod network;
pub mod traits;
pub mod trees;
