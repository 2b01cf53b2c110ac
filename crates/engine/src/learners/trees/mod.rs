//! Gradient-boosted trees. Only the probe trains them, and it keeps only their outputs.

pub mod bins;
pub mod boosting;
