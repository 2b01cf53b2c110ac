//! The models that the probe tries. Together they cost less than one default job.
//!
//! | Model | Is near the best where |
//! |---|---|
//! | One network of `tuned` | Rows are plenty, or columns are skewed or have many levels |
//! | Boosted trees | The target moves in steps, or most columns are idle |
//! | A linear model, and a small network under L1 | Rows are few and the pattern is smooth |
//! | Two small networks on the columns that the trees used | As well, most columns are idle |
//!
//! For images it is the default job alone.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Contender, Example, Fold, trees, unseen};
use crate::data::split::Parts;
use crate::data::{Data, Sources, prepare_with};
use crate::diagnosis::estimate::Rows;
use crate::error::listed;
use crate::plan::resolve;
use crate::score::Scorer;
use crate::spec::{Preset, Request, Spec, merge};
use crate::train::training_bytes;
use crate::{Error, Interrupt, Trained, Trainer};

/// A small network takes at most so many steps and rows, and waits an eighth of that for a gain.
const SMALL_STEPS: usize = 6000;
const SMALL_ROWS: usize = 500_000;
/// A network does this many multiply-adds forward, and the rest of their training, in the time that
/// trees take to look at one cell.
const MULTIPLY_ADDS_PER_CELL: usize = 30;

/// The models on one fold.
pub struct Panel<'a> {
    spec: &'a Spec,
    /// The default job on the same rows and columns.
    default: &'a Spec,
    sources: &'a Sources,
    parts: &'a Parts,
    /// The job's own run, if these are its rows.
    own: Option<&'a Trained>,
    /// As the default job encodes them.
    data: Arc<Data>,
    scorer: Scorer,
    interrupt: Interrupt<'a>,
    on_eta: &'a (dyn Fn(f64) + Sync),
}

/// Models that one thread trains in turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Default,
    TreesAndTheirColumns,
    AllColumns,
}

/// A model's lane and its place there, by which it is known in every fold.
#[derive(Clone, Copy, PartialEq)]
pub struct Slot(Lane, usize);

impl Lane {
    pub const ALL: [Self; 3] = [Self::Default, Self::TreesAndTheirColumns, Self::AllColumns];
}

impl Slot {
    pub const DEFAULT: Self = Self(Lane::Default, 0);
    pub const TREES: Self = Self(Lane::TreesAndTheirColumns, 0);
}

/// A small network's L1 penalty is `l1`/√rows, the rate at which chance correlations shrink.
struct Small {
    hidden: &'static [usize],
    activation: &'static str,
    embedding_bins: usize,
    learning_rate: f64,
    l1: f64,
}

const ON_ALL_COLUMNS: [Small; 2] = [
    Small { hidden: &[], activation: "relu", embedding_bins: 0, learning_rate: 0.01, l1: 0.01 },
    Small {
        hidden: &[32, 32],
        activation: "silu",
        embedding_bins: 0,
        learning_rate: 0.01,
        l1: 0.1,
    },
];
const ON_USED_COLUMNS: [Small; 2] = [
    Small {
        hidden: &[32, 32],
        activation: "silu",
        embedding_bins: 12,
        learning_rate: 0.01,
        l1: 0.03,
    },
    Small {
        hidden: &[32, 32],
        activation: "tanh",
        embedding_bins: 0,
        learning_rate: 0.02,
        l1: 0.01,
    },
];

impl<'a> Panel<'a> {
    pub fn new(
        spec: &'a Spec,
        default: &'a Spec,
        sources: &'a Sources,
        parts: &'a Parts,
        own: Option<&'a Trained>,
        interrupt: Interrupt<'a>,
        on_eta: &'a (dyn Fn(f64) + Sync),
    ) -> Result<Self, Error> {
        let data = data_for(default, sources, parts, own.map(|own| (spec, own)))?;
        let scorer = Scorer::new(default, &data);
        Ok(Self { spec, default, sources, parts, own, data, scorer, interrupt, on_eta })
    }

    /// With no contenders yet.
    pub fn fold(&self) -> Fold {
        let (data, held_out) = (&self.data, self.data.held_out());
        Fold {
            scorer: self.scorer.clone(),
            targets: unseen(data).targets,
            n_held_out: held_out.rows.len(),
            rows: Rows::of(data, &self.scorer, held_out),
            validation_rows: Rows::of(
                data,
                &self.scorer,
                data.validation.as_ref().unwrap_or(held_out),
            ),
            contenders: Vec::new(),
        }
    }

    /// A model that fails or is interrupted is left out.
    pub fn train(&self, lane: Lane, threads: usize) -> Vec<Contender> {
        match lane {
            Lane::Default => Vec::from_iter(self.tuned(threads)),
            Lane::TreesAndTheirColumns => self.trees_and_their_columns(),
            Lane::AllColumns => self.small(lane, &ON_ALL_COLUMNS, &[], &[]),
        }
    }

    /// About what training one of its models takes.
    pub fn bytes_per_model(&self) -> f64 {
        let (spec, data) = (self.default.probe_network(), &self.data);
        data.bytes() as f64 + training_bytes(&spec, &data.architecture(&spec), data.train_rows(), 1)
    }

    fn tuned(&self, threads: usize) -> Option<Contender> {
        let spec = self.default.probe_network();
        let part = if spec == *self.default { "The" } else { "One network of the" };
        let example = ("use_tuned", format!("{part} default `tuned` job"), self.default);
        self.network(Slot::DEFAULT, &spec, &self.data, threads, example)
    }

    fn trees_and_their_columns(&self) -> Vec<Contender> {
        let (default, data) = (self.default, &self.data);
        // About the least that one network of the default job costs.
        let patience = default.early_stopping.rule().map_or(0, |rule| rule.patience);
        let epochs = (2 * patience).min(default.optimizer.epochs) as usize;
        let cells_per_row = data.architecture(default).work_per_row() / MULTIPLY_ADDS_PER_CELL;
        let budget = cells_per_row * data.train_rows() * epochs;
        let (trees, is_used) = trees::fit(data, &self.scorer, budget, self.interrupt);

        // The trees do not see the entity, and no job should lose its effects for that.
        let names_of = |used: bool| -> Vec<&str> {
            let features = data.encoder.features.iter().zip(&is_used);
            let chosen = features.filter(|(one, is)| **is == used && one.entity().is_none());
            chosen.map(|(one, _)| &*one.reading.name).collect()
        };
        let (used, idle) = (names_of(true), names_of(false));
        // Where the trees used nothing, these stand in with every column, so that each fold has them.
        let idle = if used.is_empty() { &[][..] } else { &idle };
        let small = self.small(Lane::TreesAndTheirColumns, &ON_USED_COLUMNS, idle, &used);
        [trees].into_iter().chain(small).collect()
    }

    /// Trains each of `models` without the `idle` columns. `kept` are the others.
    fn small(&self, lane: Lane, models: &[Small], idle: &[&str], kept: &[&str]) -> Vec<Contender> {
        let contender = |(place, model): (usize, &Small)| {
            let request = Request::parse(self.small_body(model, idle)).ok()?;
            let job = resolve(&request, self.sources).ok()?;
            let own = self.own.map(|own| (self.spec, own));
            let data = data_for(&job, self.sources, self.parts, own).ok()?;
            let (action, description) = match model.hidden {
                [] => ("use_linear", "A linear model".to_owned()),
                _ => describe_small(if idle.is_empty() { &[] } else { kept }),
            };
            let contender =
                self.network(Slot(lane, place), &job, &data, 1, (action, description, &job))?;
            Some(Contender {
                columns: kept.iter().map(|&name| name.to_owned()).collect(),
                ..contender
            })
        };
        (1..).zip(models).filter_map(contender).collect()
    }

    fn small_body(&self, model: &Small, idle: &[&str]) -> Value {
        let rows = self.data.train_rows();
        let steps_per_epoch = rows.div_ceil((rows / 12).clamp(32, 128));
        let epochs = (SMALL_STEPS / steps_per_epoch).min(SMALL_ROWS / rows).clamp(3, 600);
        let own = self.spec.features.ignore.iter().map(String::as_str);
        let mut body = self.spec.probe_body();
        let settings = json!({
            "preset": "plain",
            "features": {"ignore": own.chain(idle.iter().copied()).collect::<Vec<_>>()},
            "model": {
                "hidden": model.hidden, "activation": model.activation,
                "embedding_bins": model.embedding_bins, "embedding_width": 4,
            },
            "optimizer": {
                "learning_rate": model.learning_rate, "epochs": epochs, "averaging": 0.1,
                "batch_size": rows.div_ceil(steps_per_epoch),
            },
            "regularization": {"penalty": "l1", "lambda": model.l1 / (rows as f64).sqrt()},
            "early_stopping": {"patience": (epochs / 8).max(3)},
            "calibration": true,
        });
        merge(&mut body, &settings);
        body
    }

    /// Trains `spec`, unless the job itself was just that. It is offered as `job`, under `action`.
    fn network(
        &self,
        slot: Slot,
        spec: &Spec,
        data: &Arc<Data>,
        threads: usize,
        (action, description, job): (&str, String, &Spec),
    ) -> Option<Contender> {
        let tell_eta = |trainer: &Trainer| {
            if spec.preset == Preset::Tuned && self.own.is_some() {
                (self.on_eta)(trainer.eta_s());
            }
        };
        let own = self.own.filter(|own| own.is_complete() && self.spec.trains_like(spec));
        let Trained { model, result, evidence } = match own {
            Some(own) => own,
            None => {
                &Trainer::new(spec, Arc::clone(data)).run(threads, self.interrupt, &tell_eta)?
            }
        };
        // A temperature fitted to other rows than these would only make the probe worse.
        let temperature =
            if data.train_dev.is_some() { 1.0 } else { model.calibration.temperature };
        let outputs = model.network_outputs(&data.records, &unseen(data).rows, threads);
        let (action, losses) = (action.to_owned(), evidence.validation.as_ref()?.losses.clone());
        Some(Contender {
            slot,
            outputs: outputs.to_array() / temperature,
            train_loss: result.train.cost() / model.scorer.loss_scale(),
            columns: Vec::new(),
            example: Example { action, description, job: Some(job.clone()), losses },
        })
    }
}

/// The action and the description of a small network that reads only these columns, or all if none.
pub fn describe_small(columns: &[&str]) -> (&'static str, String) {
    match columns {
        [] => ("use_small_network", "A small network with an L1 penalty".to_owned()),
        _ => ("ignore_columns", format!("A small network that reads only {}", listed(columns))),
    }
}

/// `own` is a job that has run on these `parts`, whose rows serve if they are encoded alike.
fn data_for(
    spec: &Spec,
    sources: &Sources,
    parts: &Parts,
    own: Option<(&Spec, &Trained)>,
) -> Result<Arc<Data>, Error> {
    match own.filter(|(own, _)| own.data_key() == spec.data_key()) {
        Some((_, trained)) => Ok(Arc::clone(&trained.evidence.data)),
        None => prepare_with(spec, sources, |_| Ok(parts.clone())).map(Arc::new),
    }
}
