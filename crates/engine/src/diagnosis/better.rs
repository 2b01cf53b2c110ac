//! Which of the probe's models did clearly better than the job, on the rows that the user asks about.

use super::estimate::{Rows, Z_90};
use super::folds::Folds;
use super::gaps::{Gaps, NOTICEABLE};
use super::probe::result::{Alternative, Probe};
use super::report::{ReferenceSource, Severity};
use crate::spec::Spec;
use crate::train::trained::Trained;

/// As shares of the job's loss: a model under the first is worth offering, and one under the second
/// rules out a good fit. The span alone would hide both wherever most of the target can be learned.
const WORTH_OFFERING: f64 = 0.85;
const FAR_BETTER: f64 = 0.77;
/// Near 0 a proportion is all noise, so this is added to both sides: to a cross-entropy, and as a
/// share of the target's variance to a squared error.
const FLOORS: (f64, f64) = (0.01, 0.003);

pub struct Better<'a> {
    pub alternative: &'a Alternative,
    /// The job's loss and the example's, as losses are reported.
    pub own: f64,
    pub reached: f64,
    pub is_cross_validated: bool,
}

/// `reached` as a share of `own`, both as losses are reported.
pub fn proportion(trained: &Trained, reached: f64, own: f64) -> f64 {
    let scorer = &trained.model.scorer;
    let floor =
        if scorer.target.classes.is_empty() { FLOORS.1 * scorer.loss_scale() } else { FLOORS.0 };
    (reached + floor) / (own + floor)
}

pub fn is_far_better(trained: &Trained, reached: f64, own: f64) -> bool {
    proportion(trained, reached, own) < FAR_BETTER
}

/// The best other job, and then a model that no job can be if that did better still.
pub fn find<'a>(
    spec: &Spec,
    trained: &Trained,
    probe: &'a Probe,
    folds: Option<&Folds>,
    gaps: &Gaps,
) -> Vec<Better<'a>> {
    let (evidence, scorer) = (&trained.evidence, &trained.model.scorer);
    let validation = evidence.data.validation.as_ref().zip(evidence.validation.as_ref());
    let Some((side, scores)) = validation.filter(|_| gaps.source == ReferenceSource::Probe) else {
        return Vec::new();
    };
    let folds = folds.filter(|_| !spec.split.may_shift());
    let (rows, losses) = match folds {
        Some(folds) => (folds.rows.clone(), &folds.held_out),
        None => (Rows::of(&evidence.data, scorer, side), &scores.losses),
    };
    let (unit, own) = (scorer.loss_scale(), rows.estimate(losses));
    let mut ranked: Vec<_> =
        probe.alternatives.iter().map(|one| (one, rows.estimate(&one.losses))).collect();
    ranked.sort_by(|a, b| a.1.mean.total_cmp(&b.1.mean));
    let is_other_job =
        |one: &Alternative| one.job.as_ref().is_some_and(|job| !spec.trains_like(job));
    let job = ranked.iter().find(|(alternative, _)| is_other_job(alternative));
    let no_job = ranked.iter().find(|(alternative, _)| alternative.job.is_none());

    // Beside a high variance, any offer turns `data_limited` into `overfit`, so it takes more.
    let least_gain =
        gaps.span * if gaps.variance.level == Severity::High { 2.0 } else { 1.0 } * NOTICEABLE;
    let (mut found, mut to_beat) = (Vec::new(), &own);
    for (alternative, reached) in job.into_iter().chain(no_job) {
        let gain = to_beat.minus_paired(reached);
        let share = proportion(trained, reached.mean * unit, to_beat.mean * unit);
        let is_large = gain.value * unit > least_gain
            || (share < WORTH_OFFERING && gain.value * unit > NOTICEABLE / 5.0 * gaps.span)
            || share < FAR_BETTER;
        // It is the best of several, so its gain must be real nineteen times in twenty.
        if is_large && gain.value > Z_90 * gain.error {
            let (own, is_cross_validated) = (own.mean * unit, folds.is_some());
            found.push(Better {
                alternative,
                own,
                reached: reached.mean * unit,
                is_cross_validated,
            });
            to_beat = reached;
        }
    }
    found
}
