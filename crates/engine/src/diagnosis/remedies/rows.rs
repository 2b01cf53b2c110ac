//! The remedies that change which rows, columns or target a job has, or how its answers are read.

use super::Advisor;
use crate::base::error::listed;
use crate::base::statistics::mean_and_std;
use crate::diagnosis::report::{Remedy, body};
use crate::diagnosis::splits::Splits;
use crate::diagnosis::wording::figure;
use crate::spec::{EarlyStopping, Preset, Reference, Spec, TargetTransform, Task};
use crate::train::trained::Trained;

/// A target is skewed from this skewness on, if its logarithm has under half as much.
const SKEWED: f64 = 1.5;
/// A model that finds under this share of the positive rows needs another threshold.
const LOW_RECALL: f64 = 0.1;

/// `spec` on its validation rows too, and under a time split on its test rows, which are the latest.
pub fn refit(spec: &Spec, trained: &Trained) -> Option<Spec> {
    let split = &spec.split;
    let has_own_rows = split.validation > 0.0 && split.validation_dataset.is_none();
    if !has_own_rows || split.fold.is_some() {
        return None;
    }
    let mut job = Spec { name: None, ..spec.clone() };
    job.split.validation = 0.0;
    if split.time.is_some() {
        job.split.test = 0.0;
    }
    // `tuned` finds the epoch again with a pilot run, which also calibrates.
    if spec.preset == Preset::Plain && spec.early_stopping.rule().is_some() {
        let best = trained.result.best_epoch.unwrap_or(spec.optimizer.epochs);
        job.optimizer.epochs = split.epochs_of_refit(&job.split, best);
        job.early_stopping = EarlyStopping::OFF;
    }
    Some(job)
}

impl Advisor<'_> {
    /// A job that already holds out entities or time was given the other reading, and no fault.
    pub(super) fn mend_split(&mut self, splits: &Splits) {
        if self.spec.split.group.is_some() || self.spec.split.time.is_some() {
            return;
        }
        for other in splits.leaks.iter().map(|&(place, _)| &splits.others[place]) {
            let detail = format!(
                "Hold rows out by {}, so that the scores and early stopping go by such rows.",
                listed(&other.columns)
            );
            self.remedies.push(Remedy::new(
                &format!("split_by_{}", other.by),
                detail,
                Some(other.job.clone()),
            ));
        }
    }

    pub(super) fn use_latest_rows(&mut self, trained: &Trained) {
        if let Some(job) = refit(self.spec, trained).filter(|_| self.spec.split.time.is_some()) {
            let detail = "Before you predict, train again on every row. The latest ones are held out now, and are the most like those to come.";
            self.remedies.push(Remedy::new("refit", detail, Some(body(&job))));
        }
    }

    pub(super) fn drop_memorised(&mut self, names: &[String]) {
        if !names.is_empty() {
            let detail = format!("Leave out {}, which can only be memorised.", listed(names));
            self.offer("drop_memorised_columns", detail, |job| {
                job.features.ignore.extend_from_slice(names);
            });
        }
    }

    pub(super) fn take_logarithm(&mut self, trained: &Trained) {
        let (spec, data) = (self.spec, &trained.evidence.data);
        if spec.task != Task::Regression || data.target.log || !data.is_target_positive {
            return;
        }
        let values = || data.train.targets.iter().map(|&target| data.target.decode(target));
        let skew = skewness(&values().collect::<Vec<_>>());
        // Rounding to f32 may have taken a tiny value to 0.
        let logarithms: Vec<f64> = values().filter(|&value| value > 0.0).map(f64::ln).collect();
        if skew >= SKEWED && skewness(&logarithms).abs() < skew / 2.0 {
            let detail = format!(
                "`{}` is skewed, so a few large values decide the loss. Training on its logarithm makes errors \
                 proportional, which usually lowers the typical error (`mae`) but not always the RMSE.",
                spec.target
            );
            self.offer("log_target", detail, |job| {
                job.target_transform = TargetTransform::Log;
                if let Reference::Loss(_) = job.diagnosis.reference {
                    job.diagnosis.reference = Reference::Auto;
                }
            });
        }
    }

    pub(super) fn lower_threshold(&mut self, trained: &Trained) {
        let result = &trained.result;
        let recall = result.validation.as_ref().and_then(|scores| scores.recall);
        let (Some(recall @ ..LOW_RECALL), Some(threshold), Some(class)) =
            (recall, result.best_threshold, &self.spec.positive_class)
        else {
            return;
        };
        let detail = format!(
            "The model finds {:.0}% of the `{class}` rows, since that is seldom the likelier class. Give `predict` a \
             `threshold` of {}, at which the validation rows have their best F1.",
            100.0 * recall,
            figure(threshold)
        );
        let remedy = Remedy::new("lower_threshold", detail, None);
        self.remedies.push(Remedy { threshold: Some(threshold), ..remedy });
    }
}

fn skewness(values: &[f64]) -> f64 {
    let (mean, std_dev) = mean_and_std(values);
    let cubes = values.iter().map(|value| ((value - mean) / std_dev).powi(3));
    cubes.sum::<f64>() / values.len() as f64
}
