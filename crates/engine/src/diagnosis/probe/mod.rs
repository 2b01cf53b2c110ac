//! The probe: a few unlike models on the same training rows, as a measure of what can be reached.
//!
//! No one model is near the best on every table, so several are tried and the best of them are
//! averaged. Which they are depends on the rows alone, never on the job that asked.

mod bins;
mod blend;
mod panel;
mod splits;
mod trees;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::estimate::Rows;
use super::folds;
use crate::container::{Reader, Writer};
use crate::data::split::split;
use crate::data::{Data, Side, Sources};
use crate::memory::side_by_side;
use crate::network::Outputs;
use crate::plan::resolve;
use crate::score::Scorer;
use crate::spec::Spec;
use crate::survey::Survey;
use crate::team::Team;
use crate::{Error, Interrupt, Trained};
use panel::{Lane, Panel, Slot};
pub(super) use splits::{SplitScore, Way};

const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Probe {
    /// On each `train_dev` row, and then on each validation row.
    #[serde(skip)]
    pub(super) losses: Vec<f32>,
    /// Its held-out loss less its training loss, in the units of `losses`.
    pub(super) overfitting: f64,
    /// The same over the folds, if the held-out rows are few.
    pub(super) pooled: Option<Pooled>,
    pub(super) examples: Vec<Example>,
    pub(super) other_splits: Vec<SplitScore>,
    /// What those are set against: the same network's loss under the job's own split, and its
    /// standard error.
    pub(super) default_network: Option<(f64, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pooled {
    /// On the held-out rows of each fold in turn.
    pub losses: Vec<f32>,
    pub overfitting: f64,
}

/// A model that is known to reach a loss on these rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Example {
    /// The remedy that offers it.
    pub action: String,
    /// The subject of a sentence.
    pub description: String,
    /// `None` if no job can be this model.
    pub job: Option<Spec>,
    /// On each validation row, and then on those of any further folds.
    #[serde(skip)]
    pub losses: Vec<f32>,
}

/// One of the probe's models, trained on one fold.
struct Contender {
    slot: Slot,
    /// `[unseen row × output]`: logits, or standardised values.
    outputs: Array2<f32>,
    /// A regression's is of the standardised target.
    train_loss: f64,
    /// The columns that it read, if it was trained on those that the trees used.
    columns: Vec<String>,
    example: Example,
}

/// The contenders of one fold, with what it takes to score them.
struct Fold {
    scorer: Scorer,
    /// Of the unseen rows, of which the first `n_held_out` are like the training rows.
    targets: Vec<f32>,
    n_held_out: usize,
    /// The held-out rows.
    rows: Rows,
    validation_rows: Rows,
    contenders: Vec<Contender>,
}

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
    let default = resolve(&spec.probe_request(), sources)?;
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
    let found = Team::map(at_once, &tasks, |task| match *task {
        Task::Models(fold, lane) => (panels[fold].train(lane, spare_threads), None),
        Task::OtherSplit(way) => {
            (Vec::new(), way.score(&default.probe_network(), sources, &labels, interrupt))
        }
    });

    let (mut results, mut other_splits): (Vec<Fold>, _) =
        (panels.iter().map(Panel::fold).collect(), Vec::new());
    for (task, (contenders, score)) in tasks.iter().zip(found) {
        other_splits.extend(score);
        if let Task::Models(fold, _) = task {
            results[*fold].contenders.extend(contenders);
        }
    }
    let probe = blend::blend(&results, spec.split.may_shift()).filter(|_| !interrupt());
    Ok(probe.map(|probe| Probe { other_splits, ..probe }))
}

/// The [`Data::held_out`] rows, followed by the validation rows if they are others.
fn unseen(data: &Data) -> Side {
    let sides = || data.train_dev.iter().chain(&data.validation);
    Side {
        rows: sides().flat_map(|side| &side.rows).copied().collect(),
        targets: sides().flat_map(|side| &side.targets).copied().collect(),
    }
}

/// Of as many of the first rows as there are `targets`.
fn row_losses(scorer: &Scorer, outputs: &Array2<f32>, targets: &[f32]) -> Vec<f32> {
    Outputs::from_array(scorer.target.head(), outputs.slice(s![..targets.len(), ..]))
        .losses_and_predictions(targets, 1.0)
        .0
}

fn mean_loss(scorer: &Scorer, outputs: &Array2<f32>, targets: &[f32]) -> f64 {
    scorer.weighted_mean(&row_losses(scorer, outputs, targets), targets)
}

impl Probe {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = Writer::new(VERSION, self);
        file.add("losses", &[self.losses.len()], &self.losses);
        for (number, Example { losses, .. }) in self.examples.iter().enumerate() {
            file.add(&format!("example{number}"), &[losses.len()], losses);
        }
        file.finish()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (file, mut probe): (_, Self) = Reader::open(bytes, "probe", VERSION)?;
        probe.losses = file.array("losses")?.1;
        for (number, example) in probe.examples.iter_mut().enumerate() {
            example.losses = file.array(&format!("example{number}"))?.1;
        }
        Ok(probe)
    }
}
