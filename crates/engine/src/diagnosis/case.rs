//! What the summary and the remedies are made from.

use super::better;
use super::findings::Causes;
use super::gaps::Gaps;
use super::report::{Losses, Verdict};
use super::splits::Splits;
use super::wording::Wording;
use crate::spec::Spec;
use crate::train::trained::Trained;

/// All that is known of a job once its verdict is reached.
pub struct Case<'a> {
    pub spec: &'a Spec,
    pub trained: &'a Trained,
    /// Cross-validated if they can be.
    pub gaps: Gaps,
    /// Then these are the losses of the job's own split, and the number of folds.
    pub own_split: Option<(Losses, usize)>,
    pub better: Vec<better::Better<'a>>,
    pub verdict: Verdict,
    pub causes: Causes,
    pub splits: Splits,
    pub wording: Wording,
}
