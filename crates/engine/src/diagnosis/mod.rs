//! Does a model underfit or overfit, why, and what should run next?
//!
//! Curves alone cannot show bias: a training loss is only high beside what could be reached. So the
//! losses are set against a reference, and every gap comes with an interval from the rows' own losses.

pub mod baseline;
pub mod better;
pub mod case;
pub mod diagnose;
pub mod estimate;
pub mod faults;
pub mod findings;
pub mod folds;
pub mod gaps;
pub mod probe;
pub mod remedies;
pub mod report;
pub mod rival;
pub mod splits;
pub mod summary;
pub mod verdict;
pub mod wording;
