//! From the gaps to the verdict, which nothing else in the diagnosis may contradict.

use super::better::{Better, is_far_better};
use super::findings::overtrained;
use super::gaps::Gaps;
use super::report::{ReferenceSource, Severity, Verdict};
use crate::spec::Spec;
use crate::train::epoch::StoppedBy;
use crate::train::trained::Trained;

/// Raises a severity that the span alone left low, where something that we know of did clearly better.
pub fn reconcile(spec: &Spec, trained: &Trained, gaps: &mut Gaps, better: &[Better]) {
    let earlier_epoch = overtrained(spec, trained, gaps).map(|found| found.losses);
    let jobs = better.iter().filter(|one| one.alternative.job.is_some());
    let known = jobs.map(|one| (one.reached, one.own)).chain(earlier_epoch);
    let mut far_better = known.filter(|&(reached, own)| is_far_better(trained, reached, own));
    let is_neither_high =
        gaps.bias.level != Severity::High && gaps.variance.level != Severity::High;
    if let Some((reached, own)) = far_better.next() {
        gaps.excess.level = Severity::High;
        if is_neither_high && !gaps.drifts {
            // The way from `reached` to `own` leads past the training loss. The better model has a
            // variance too, so the part above the training loss counts half.
            let is_bias = gaps.losses.train - reached > (own - gaps.losses.train) / 2.0;
            (if is_bias { &mut gaps.bias } else { &mut gaps.variance }).level = Severity::High;
        }
    }
    let is_reference_far_better = gaps.source == ReferenceSource::Probe
        && !gaps.drifts
        && gaps.excess.interval.is_some_and(|[low, _]| low > 0.0)
        && (gaps.losses.reference.zip(gaps.losses.held_out()))
            .is_some_and(|(reference, own)| is_far_better(trained, reference, own));
    let has_better = !better.is_empty() || earlier_epoch.is_some() || is_reference_far_better;
    if has_better && (gaps.variance.level == Severity::High || gaps.drifts) {
        gaps.excess.level = Severity::High;
    } else if gaps.drifts
        && gaps.excess.level == Severity::Unknown
        && gaps.source == ReferenceSource::Probe
    {
        // Later rows err together, so their interval is wide, but no model that was tried stood out.
        gaps.excess.level = Severity::Low;
    }
    // Unlike rows ended the run, so its training loss says nothing of what the model could fit.
    let was_stopped_by_a_shift =
        gaps.mismatch.is_some() && trained.result.stopped_by == StoppedBy::EarlyStopping;
    if was_stopped_by_a_shift && better.is_empty() && gaps.bias.level == Severity::High {
        gaps.bias.level = Severity::Unknown;
    }
}

pub fn decide(trained: &Trained, gaps: &Gaps) -> Verdict {
    let is_data_the_limit =
        gaps.excess.level == Severity::Low && trained.evidence.data.unread_prose.is_empty();
    let variance = if gaps.drifts { Severity::High } else { gaps.variance.level };
    match (gaps.bias.level, variance) {
        (Severity::High, Severity::High) => Verdict::UnderfitAndOverfit,
        (Severity::High, _) => Verdict::Underfit,
        (_, Severity::High) if is_data_the_limit => Verdict::DataLimited,
        (_, Severity::High) => Verdict::Overfit,
        (Severity::Low, Severity::Low) => Verdict::GoodFit,
        _ => Verdict::Inconclusive,
    }
}
