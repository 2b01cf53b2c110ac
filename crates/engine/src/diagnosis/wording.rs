//! Losses as sentences give them. A regression's is an RMSE, since nobody thinks in squared units.

use super::report::DiagnosisMetric;
use crate::spec::{Spec, TargetTransform, Task};

/// Three significant digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        1e-4..1e7 => {
            format!("{value:.*}", (2 - value.abs().log10().floor() as i32).max(0) as usize)
        }
        _ => format!("{value:.2e}"),
    }
}

#[derive(Clone, Copy)]
pub struct Wording {
    pub metric: &'static str,
    is_squared: bool,
}

impl Wording {
    pub fn new(spec: &Spec, metric: DiagnosisMetric) -> Self {
        let is_squared = spec.task == Task::Regression;
        let metric = match metric {
            _ if spec.target_transform == TargetTransform::Log => "RMSE of the logarithm",
            _ if is_squared => "RMSE",
            DiagnosisMetric::Loss => "loss",
            DiagnosisMetric::WeightedLoss => "weighted loss",
            DiagnosisMetric::ErrorRate => "error rate",
        };
        Self { metric, is_squared }
    }

    pub fn figure(self, loss: f64) -> String {
        figure(if self.is_squared { loss.sqrt() } else { loss })
    }

    /// "RMSE is 4.72".
    pub fn is(self, loss: f64) -> String {
        format!("{} is {}", self.metric, self.figure(loss))
    }
}
