//! From the probe's models to one reference: the plain average of as many of the best as does best.
//! Fitted weights would gain little, and flatter the probe on the very rows that it is judged on.

use ndarray::Array2;

use super::panel::{Candidate, Fold, Slot, describe_small};
use super::result::{Alternative, Pooled, Probe};
use crate::diagnosis::estimate::Rows;

/// `folds` begins with the job's own split. Under a shift, only that one has the validation rows.
pub fn blend(folds: &[Fold], may_shift: bool) -> Option<Probe> {
    let own = &folds[0];
    let mut rows = Rows::default();
    for fold in folds {
        rows.weights.extend(&fold.rows.weights);
        rows.clusters.extend(&fold.rows.clusters);
    }
    // Each fold has standardised a regression's target by its own training rows.
    let factor = |fold: &Fold| (fold.scorer.loss_scale() / own.scorer.loss_scale()) as f32;
    let pooled_losses = |slots: &[Slot]| -> Vec<f32> {
        let of_fold = |fold: &Fold| {
            let losses =
                fold.scorer.row_losses(&fold.average(slots), &fold.targets[..fold.n_held_out]);
            let factor = factor(fold);
            losses.into_iter().map(move |loss| loss * factor)
        };
        folds.iter().flat_map(of_fold).collect()
    };
    let pooled_loss = |slots: &[Slot]| rows.estimate(&pooled_losses(slots)).mean;

    let slots = own.candidates.iter().map(|candidate| candidate.slot);
    let slots = slots.filter(|&slot| folds.iter().all(|fold| fold.get(slot).is_some()));
    let mut ranked: Vec<(f64, Slot)> = slots.map(|slot| (pooled_loss(&[slot]), slot)).collect();
    ranked.retain(|(loss, _)| loss.is_finite());
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let slots: Vec<Slot> = ranked.into_iter().map(|(_, slot)| slot).collect();
    let averages = (1..=slots.len()).map(|count| (pooled_loss(&slots[..count]), &slots[..count]));
    let (loss, chosen) = averages.min_by(|a, b| a.0.total_cmp(&b.0))?;

    let compared = &folds[..if may_shift { 1 } else { folds.len() }];
    let alternative = |slot: Slot| {
        let mut alternative =
            Alternative { losses: Vec::new(), ..own.get(slot)?.alternative.clone() };
        for fold in compared {
            alternative
                .losses
                .extend(fold.get(slot)?.alternative.losses.iter().map(|loss| loss * factor(fold)));
        }
        keep_columns_of_all(&mut alternative, folds.iter().filter_map(|fold| fold.get(slot)));
        Some(alternative)
    };
    let default_network = alternative(Slot::DEFAULT).map(|Alternative { losses, .. }| {
        let estimate =
            if may_shift { own.validation_rows.estimate(&losses) } else { rows.estimate(&losses) };
        let error = if estimate.error().is_finite() { estimate.error() } else { estimate.mean };
        (estimate.mean * own.scorer.loss_scale(), error * own.scorer.loss_scale())
    });
    let train_loss = |fold: &Fold| fold.train_loss(chosen) * f64::from(factor(fold));
    let losses = own.scorer.row_losses(&own.average(chosen), &own.targets);
    Some(Probe {
        overfitting: own.rows.estimate(&losses).mean - train_loss(own),
        losses,
        pooled: (folds.len() > 1).then(|| Pooled {
            losses: pooled_losses(chosen),
            overfitting: loss - folds.iter().map(train_loss).sum::<f64>() / folds.len() as f64,
        }),
        alternatives: slots.iter().copied().filter_map(alternative).collect(),
        other_splits: Vec::new(),
        default_network: default_network.filter(|(loss, _)| loss.is_finite()),
    })
}

/// On few rows the trees may miss a column that matters, so the job that is offered reads each one that
/// they used in any fold.
fn keep_columns_of_all<'a>(
    alternative: &mut Alternative,
    of_folds: impl Iterator<Item = &'a Candidate>,
) {
    let Some(job) = alternative.job.as_mut().filter(|_| alternative.action == "ignore_columns")
    else {
        return;
    };
    let mut kept: Vec<&str> = Vec::new();
    for name in of_folds.flat_map(|candidate| &candidate.columns) {
        kept.extend((!kept.contains(&name.as_str())).then_some(name.as_str()));
    }
    job.features.ignore.retain(|name| !kept.contains(&name.as_str()));
    let (action, description) =
        describe_small(if job.features.ignore.is_empty() { &[] } else { &kept });
    (alternative.action, alternative.description) = (action.to_owned(), description);
}

impl Fold {
    fn get(&self, slot: Slot) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.slot == slot)
    }

    fn average(&self, slots: &[Slot]) -> Array2<f32> {
        let zeros = Array2::zeros((self.targets.len(), self.scorer.target.loss().outputs()));
        let chosen = slots.iter().filter_map(|&slot| self.get(slot));
        chosen.fold(zeros, |sum, candidate| sum + &candidate.outputs) / slots.len() as f32
    }

    fn train_loss(&self, slots: &[Slot]) -> f64 {
        let chosen = slots.iter().filter_map(|&slot| self.get(slot));
        chosen.map(|candidate| candidate.train_loss).sum::<f64>() / slots.len() as f64
    }
}
