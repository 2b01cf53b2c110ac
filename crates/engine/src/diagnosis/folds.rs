//! Cross-validating a job whose held-out rows are too few to judge it by.
//!
//! The job's own split is the first fold. In each further one, other training rows take the place of
//! the held-out rows, and the job is trained again just as it was. No test row takes part.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::baseline::{baseline_rows, further_fit};
use super::estimate::Rows;
use crate::base::error::Error;
use crate::base::interrupt::Interrupt;
use crate::data::prepared::{Data, prepare_with};
use crate::data::sources::Sources;
use crate::data::split::{Parts, rotations, wants_folds};
use crate::kernel::ThreadTeam;
use crate::learners::choice::cost_on;
use crate::memory::{is_small_enough_for_folds, side_by_side};
use crate::spec::Spec;
use crate::train::trained::Trained;
use crate::train::trainer::Trainer;

/// Beyond so many multiply-adds forward in the job's own run, the folds would cost more than some seconds.
const MAX_WORK: usize = 200_000_000_000;

/// The held-out rows of all folds, one fold after another. Losses are in the first fold's units.
pub struct Folds {
    pub(super) n_folds: usize,
    pub(super) rows: Rows,
    pub(super) held_out: Vec<f32>,
    /// Each row's mean loss in the folds that trained on it.
    pub(super) trained_on: Vec<f32>,
    pub(super) baseline: Vec<f32>,
    /// The mean over the folds, as losses are reported.
    pub(super) further_fit: f64,
}

/// Whether any job on these rows is cross-validated.
pub(super) fn are_wanted(data: &Data) -> bool {
    let side = data.held_out();
    let n_groups = BTreeSet::from_iter(data.clusters_of(side)).len();
    wants_folds(data.train_rows(), side.rows.len(), n_groups) && data.encoder.images.is_none()
}

/// The folds' rows, with the job's own first.
pub(super) fn parts(spec: &Spec, sources: &Sources, data: &Data) -> Result<Vec<Parts>, Error> {
    rotations(spec, &sources.main, &data.target.labels(&sources.main, "target")?.values)
}

/// Trains `spec` on these parts. `None` if that fails or is interrupted.
pub(super) fn train_on(
    spec: &Spec,
    sources: &Sources,
    parts: &Parts,
    interrupt: Interrupt,
) -> Option<Trained> {
    let data = prepare_with(spec, sources, |_| Ok(parts.clone())).ok()?;
    Trainer::new(spec, Arc::new(data)).run(1, interrupt, &|_| ())
}

/// `None` if the job is too large or was cut short, or if a fold fails or is interrupted.
pub(super) fn train(
    spec: &Spec,
    sources: &Sources,
    own: &Trained,
    threads: usize,
    interrupt: Interrupt,
) -> Option<Folds> {
    let (data, result) = (&own.evidence.data, &own.result);
    let cost = cost_on(spec, data);
    let n_weights = cost.work_per_row * spec.model.ensemble;
    let n_passes = data.train_rows() * result.epochs_run as usize;
    if !own.is_complete()
        || !is_small_enough_for_folds(spec, &cost)
        || n_weights.saturating_mul(n_passes) > MAX_WORK
    {
        return None;
    }
    let parts = parts(spec, sources, data).ok()?;
    let threads = side_by_side(threads, cost.training_bytes);
    let others =
        ThreadTeam::map(threads, &parts[1..], |parts| train_on(spec, sources, parts, interrupt));
    let others: Vec<Trained> = others.into_iter().collect::<Option<_>>()?;
    let runs: Vec<&Trained> = [own].into_iter().chain(&others).collect();
    Some(pool(spec, &parts, &runs))
}

fn pool(spec: &Spec, parts: &[Parts], runs: &[&Trained]) -> Folds {
    let own_scorer = &runs[0].model.scorer;
    let (mut rows, mut held_out, mut baseline) = (Rows::default(), Vec::new(), Vec::new());
    let (mut file_rows, mut in_training) = (Vec::new(), HashMap::<u32, (f32, f32)>::new());
    for (parts, run) in parts.iter().zip(runs) {
        let (evidence, scorer) = (&run.evidence, &run.model.scorer);
        let (data, side) = (&evidence.data, evidence.data.held_out());
        let factor = (scorer.loss_scale() / own_scorer.loss_scale()) as f32;
        let scores = evidence.train_dev.as_ref().or(evidence.validation.as_ref());
        held_out.extend(scores.iter().flat_map(|scores| &scores.losses).map(|loss| loss * factor));
        let losses = baseline_rows(scorer, &data.class_counts, side).losses;
        baseline.extend(losses.iter().map(|loss| loss * factor));
        rows.weights.extend(Rows::of(data, own_scorer, side).weights);
        file_rows.extend(if parts.train_dev.is_empty() {
            &parts.validation
        } else {
            &parts.train_dev
        });
        for (&row, loss) in parts.train.iter().zip(&evidence.train.losses) {
            let (sum, count) = in_training.entry(row).or_default();
            (*sum, *count) = (*sum + loss * factor, *count + 1.0);
        }
    }
    let group_of = |row: &u32| parts[0].groups.get(*row as usize).copied();
    rows.clusters = file_rows.iter().filter_map(group_of).collect();
    let mean_in_training = |row: &u32| in_training.get(row).map_or(0.0, |(sum, count)| sum / count);
    Folds {
        n_folds: runs.len(),
        rows,
        held_out,
        trained_on: file_rows.iter().map(mean_in_training).collect(),
        baseline,
        further_fit: runs.iter().map(|run| further_fit(spec, run)).sum::<f64>() / runs.len() as f64,
    }
}
