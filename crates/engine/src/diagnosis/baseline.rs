//! Two yardsticks for a run: a model with no features, and its own later epochs.

use crate::data::rows::LabelledRows;
use crate::score::scorer::Scorer;
use crate::spec::Spec;
use crate::train::trained::{RowScores, Trained};

/// The rows' scores under the training mean, or the (weighted) training prior.
pub fn baseline_rows(scorer: &Scorer, class_counts: &[usize], side: &LabelledRows) -> RowScores {
    if class_counts.is_empty() {
        return RowScores {
            losses: side.targets.iter().map(|target| target * target).collect(),
            predictions: Vec::new(),
        };
    }
    let prior = scorer.prior(class_counts);
    let surprises: Vec<f32> = prior.iter().map(|share| -share.ln() as f32).collect();
    let commonest = (0..prior.len()).max_by(|&a, &b| prior[a].total_cmp(&prior[b])).unwrap_or(0);
    RowScores {
        losses: side.targets.iter().map(|&class| surprises[class as usize]).collect(),
        predictions: vec![commonest as f32; side.targets.len()],
    }
}

/// How much lower the training loss went after the epoch that early stopping kept, as it is reported.
pub fn further_fit(spec: &Spec, trained: &Trained) -> f64 {
    let kept = trained.result.best_epoch.filter(|_| spec.early_stopping.rule().is_some());
    let from_kept = kept.and_then(|epoch| trained.evidence.curve.get(epoch as usize - 1..));
    let losses = || from_kept.into_iter().flatten().map(|point| point.train);
    losses().next().map_or(0.0, |kept| kept - losses().fold(kept, f64::min))
}
