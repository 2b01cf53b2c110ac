//! Does a model underfit or overfit, why, and what should run next?
//!
//! Curves alone cannot show bias: a training loss is only high beside what could be reached. So the
//! losses are set against a reference, and every gap comes with an interval from the rows' own losses.

mod faults;
mod findings;
mod gaps;
mod probe;
mod remedies;
mod rival;
mod summary;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spec::Spec;
use crate::{Trained, Warning};
use findings::Causes;
use gaps::Gaps;

pub use gaps::Z_90;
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
    pub findings: Vec<Warning>,
    /// In order of likely gain.
    pub remedies: Vec<Remedy>,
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

/// Without `probe`, a job that asked for one has its bias `unknown`.
pub fn diagnose(spec: &Spec, trained: &Trained, probe: Option<&Probe>) -> Diagnosis {
    let gaps = Gaps::measure(spec, trained, probe);
    let verdict = match (gaps.bias.level, gaps.variance.level, gaps.excess.level) {
        (Level::High, Level::High, _) => Verdict::UnderfitAndOverfit,
        (Level::High, ..) => Verdict::Underfit,
        (_, Level::High, Level::Low) => Verdict::DataLimited,
        (_, Level::High, _) => Verdict::Overfit,
        (Level::Low, Level::Low, _) => Verdict::GoodFit,
        _ => Verdict::Inconclusive,
    };
    let causes = Causes::find(spec, trained, &gaps);
    let findings = causes.findings(trained, &gaps);
    Diagnosis {
        verdict,
        summary: summary::summarise(verdict, &gaps) + &summary::cautions(spec, &findings),
        findings,
        remedies: remedies::remedies(spec, trained, probe, verdict, &gaps, &causes),
        metric: gaps.metric,
        losses: gaps.losses,
        reference: ReferenceOrigin { source: gaps.source },
        bias: gaps.bias,
        variance: gaps.variance,
        excess: gaps.excess,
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
