//! From a run and its probe to a diagnosis.

use super::case::Case;
use super::findings::Causes;
use super::folds::{self, Folds};
use super::gaps::Gaps;
use super::probe::result::Probe;
use super::remedies::{refit, remedies};
use super::report::{CrossValidated, Diagnosis, Gap, ReferenceOrigin, body};
use super::splits::Splits;
use super::wording::Wording;
use super::{better, summary, verdict};
use crate::base::interrupt::Interrupt;
use crate::data::sources::Sources;
use crate::spec::Spec;
use crate::train::trained::Trained;

/// Trains the job again on other folds, if its probe was. `None` too if it was interrupted.
pub fn cross_validate(
    spec: &Spec,
    sources: &Sources,
    trained: &Trained,
    probe: &Probe,
    threads: usize,
    interrupt: Interrupt,
) -> Option<Folds> {
    probe.pooled.as_ref().and_then(|_| folds::train(spec, sources, trained, threads, interrupt))
}

/// Without `probe`, a job that asked for one has its bias `unknown`.
pub fn diagnose(
    spec: &Spec,
    trained: &Trained,
    probe: Option<&Probe>,
    folds: Option<&Folds>,
) -> Diagnosis {
    let (own, unit) = (Gaps::measure(spec, trained, probe), trained.model.scorer.loss_scale());
    let pooled =
        folds.zip(probe).and_then(|(folds, probe)| own.cross_validated(spec, folds, probe, unit));
    let mut gaps = pooled.unwrap_or_else(|| own.clone());
    let better = probe.map_or(Vec::new(), |probe| better::find(spec, trained, probe, folds, &gaps));
    verdict::reconcile(spec, trained, &mut gaps, &better);
    let case = Case {
        spec,
        trained,
        own_split: folds.map(|folds| (own.losses.clone(), folds.n_folds)),
        verdict: verdict::decide(trained, &gaps),
        causes: Causes::find(spec, trained, &gaps),
        splits: Splits::compare(spec, trained, probe, &own),
        wording: Wording::new(spec, gaps.metric),
        better,
        gaps,
    };
    let mut findings: Vec<_> = case.splits.leaks.iter().map(|(_, leak)| leak.clone()).collect();
    findings.extend(case.causes.findings(trained, &case.gaps, case.wording, folds.is_some()));
    Diagnosis {
        verdict: case.verdict,
        summary: summary::summarise(&case, &findings),
        findings,
        remedies: remedies(&case),
        refit: refit(spec, trained).as_ref().map(body),
        metric: own.metric,
        losses: own.losses,
        reference: ReferenceOrigin { source: own.source },
        bias: Gap { level: case.gaps.bias.level, ..own.bias },
        variance: Gap { level: case.gaps.variance.level, ..own.variance },
        excess: Gap { level: case.gaps.excess.level, ..own.excess },
        cross_validation: folds.map(|folds| CrossValidated {
            folds: folds.n_folds,
            rows: folds.held_out.len(),
            losses: case.gaps.losses,
            bias: case.gaps.bias,
            variance: case.gaps.variance,
            excess: case.gaps.excess,
        }),
        other_splits: case.splits.others,
    }
}
