//! The probe: a few unlike models on the same training rows, as a measure of what can be reached.
//!
//! No one model is near the best on every table, so several are tried and the best of them are
//! averaged. Which they are depends on the rows alone, never on the job that asked.

pub mod blend;
pub mod panel;
pub mod result;
pub mod run;
pub mod splits;
