//! Training the probe's models, on each fold and side by side.

use super::blend;
use super::panel::{Fold, Lane, Panel};
use super::result::Probe;
use super::splits::Way;
use crate::base::error::Error;
use crate::base::interrupt::Interrupt;
use crate::data::sources::Sources;
use crate::data::split::split;
use crate::diagnosis::folds;
use crate::kernel::ThreadTeam;
use crate::learners::choice::data_shape;
use crate::memory::side_by_side;
use crate::spec::Spec;
use crate::survey::structure::Survey;
use crate::train::trained::Trained;

/// A piece of work for one thread.
enum Task<'a> {
    Models(usize, Lane),
    OtherSplit(&'a Way),
}

/// Trains the probe for `spec`, whose own run is `trained`. `None`: it was interrupted.
/// `on_eta` is told now and then how many seconds its longest part may still take.
pub fn probe(
    spec: &Spec,
    sources: &Sources,
    trained: &Trained,
    threads: usize,
    interrupt: Interrupt,
    on_eta: &(dyn Fn(f64) + Sync),
) -> Result<Option<Probe>, Error> {
    let (table, data) = (&sources.main, &trained.evidence.data);
    let mut labels = data.target.labels(table, "target")?.values;
    let is_table = spec.features.image_shape.is_none();
    let survey = if is_table { Survey::of(spec, table, &labels)? } else { Survey::default() };
    let ways = if is_table { Way::others(&spec.split, &survey) } else { Vec::new() };
    // Folds would undo whatever care went into the table's own sides.
    let may_rotate = spec.split.column.is_none() || !survey.has_structure();
    let mut parts = match may_rotate && folds::are_wanted(data) {
        true => folds::parts(spec, sources, data)?,
        false => vec![split(spec, table, &labels, &mut Vec::new())?],
    };
    let shape =
        data_shape(spec, data.encoder.features.iter().map(|one| &one.reading), data.train_rows());
    let default =
        Spec { positive_class: data.target.default_positive(&labels), ..spec.tuned_twin(&shape) };
    std::mem::take(&mut parts[0].test).into_iter().for_each(|row| labels[row as usize] = f64::NAN);

    let panel = |(fold, parts)| {
        let own = (fold == 0).then_some(trained);
        Panel::new(spec, &default, sources, parts, own, interrupt, on_eta)
    };
    let panels: Vec<Panel> = parts.iter().enumerate().map(panel).collect::<Result<_, _>>()?;
    let lanes = if is_table { &Lane::ALL[..] } else { &[Lane::Default] };
    let models =
        lanes.iter().flat_map(|&lane| (0..panels.len()).map(move |fold| Task::Models(fold, lane)));
    let tasks: Vec<Task> = ways.iter().map(Task::OtherSplit).chain(models).collect();
    let at_once = side_by_side(threads, panels[0].bytes_per_model()).min(tasks.len());
    let spare_threads = 1 + threads - at_once;
    let found = ThreadTeam::map(at_once, &tasks, |task| match *task {
        Task::Models(fold, lane) => (panels[fold].train(lane, spare_threads), None),
        Task::OtherSplit(way) => {
            (Vec::new(), way.score(&default.probe_network(), sources, &labels, interrupt))
        }
    });

    let (mut results, mut other_splits): (Vec<Fold>, _) =
        (panels.iter().map(Panel::fold).collect(), Vec::new());
    for (task, (candidates, score)) in tasks.iter().zip(found) {
        other_splits.extend(score);
        if let Task::Models(fold, _) = task {
            results[*fold].candidates.extend(candidates);
        }
    }
    let probe = blend::blend(&results, spec.split.may_shift()).filter(|_| !interrupt());
    Ok(probe.map(|probe| Probe { other_splits, ..probe }))
}
