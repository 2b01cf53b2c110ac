//! Does a model underfit or overfit, why, and what should run next?
//!
//! Curves alone cannot show bias: a training loss is only high beside what could be reached. So the
//! losses are set against a reference, and every gap comes with an interval from the rows' own losses.

mod better;
mod estimate;
mod faults;
mod findings;
mod folds;
mod gaps;
mod probe;
mod remedies;
mod rival;
mod splits;
mod summary;
mod verdict;
mod wording;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spec::Spec;
use crate::{Interrupt, Sources, Trained, Warning};
use findings::Causes;
use gaps::Gaps;
use splits::{OtherSplit, Splits};
use wording::Wording;

pub use estimate::Z_90;
pub use folds::Folds;
pub use probe::{Probe, probe};
pub use remedies::Remedy;
pub use rival::{Rival, diagnose_beside};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    pub verdict: Verdict,
    pub summary: String,
    /// What every figure here is.
    pub metric: DiagnosisMetric,
    pub losses: Losses,
    pub reference: ReferenceOrigin,
    /// Training loss less the reference, at least 0.
    pub bias: Gap,
    /// Held-out loss less training loss.
    pub variance: Gap,
    /// Held-out loss less the reference: what better settings could still gain.
    pub excess: Gap,
    /// Where the held-out rows are few. The verdict and each gap's level then rest on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cross_validation: Option<CrossValidated>,
    #[serde(default)]
    pub other_splits: Vec<OtherSplit>,
    pub findings: Vec<Warning>,
    /// In order of likely gain.
    pub remedies: Vec<Remedy>,
    /// This job on its validation rows too, ready to post.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub refit: Option<serde_json::Value>,
}

/// The means over folds of which the job's own split is one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CrossValidated {
    pub folds: usize,
    /// Held out, over all folds.
    pub rows: usize,
    pub losses: Losses,
    pub bias: Gap,
    pub variance: Gap,
    pub excess: Gap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    GoodFit,
    Underfit,
    Overfit,
    UnderfitAndOverfit,
    DataLimited,
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DiagnosisMetric {
    Loss,
    WeightedLoss,
    ErrorRate,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Losses {
    /// Of always predicting the training prior or mean.
    pub baseline: f64,
    /// The best thought achievable.
    pub reference: Option<f64>,
    pub train: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub train_dev: Option<f64>,
    pub validation: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReferenceOrigin {
    pub source: ReferenceSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReferenceSource {
    Probe,
    User,
    /// A job of the same study did better than the probe or the user's figure.
    Study,
    None,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub level: Level,
    pub value: Option<f64>,
    /// 90%.
    pub interval: Option<[f64; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Low,
    High,
    Unknown,
}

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

/// All that is known of a job once its verdict is reached.
struct Case<'a> {
    spec: &'a Spec,
    trained: &'a Trained,
    /// Cross-validated if they can be.
    gaps: Gaps,
    /// Then these are the losses of the job's own split, and the number of folds.
    own_split: Option<(Losses, usize)>,
    better: Vec<better::Better<'a>>,
    verdict: Verdict,
    causes: Causes,
    splits: Splits,
    wording: Wording,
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
        remedies: remedies::remedies(&case),
        refit: remedies::refit(spec, trained).as_ref().map(remedies::body),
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

impl Losses {
    /// The loss on unseen rows that are like the training rows, on which the reference is measured.
    pub fn held_out(&self) -> Option<f64> {
        self.train_dev.or(self.validation)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}
