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

use ndarray::Array2;

use super::result::Alternative;
use crate::base::error::{Error, listed};
use crate::base::interrupt::Interrupt;
use crate::data::prepared::{Data, prepare_with};
use crate::data::sources::Sources;
use crate::data::split::Parts;
use crate::diagnosis::estimate::Rows;
use crate::learners::choice::cost_on;
use crate::learners::traits::Parallelism;
use crate::learners::trees::boosting::{Boosted, boost};
use crate::score::scorer::Scorer;
use crate::spec::{Activation, EarlyStopping, Penalty, Preset, Spec};
use crate::train::trained::Trained;
use crate::train::trainer::Trainer;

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

/// One of the probe's models, trained on one fold.
pub struct Candidate {
    pub slot: Slot,
    /// `[unseen row × output]`: logits, or standardised values.
    pub outputs: Array2<f32>,
    /// A regression's is of the standardised target.
    pub train_loss: f64,
    /// The columns that it read, if it was trained on those that the trees used.
    pub columns: Vec<String>,
    pub alternative: Alternative,
}

/// The contenders of one fold, with what it takes to score them.
pub struct Fold {
    pub scorer: Scorer,
    /// Of the unseen rows, of which the first `n_held_out` are like the training rows.
    pub targets: Vec<f32>,
    pub n_held_out: usize,
    /// The held-out rows.
    pub rows: Rows,
    pub validation_rows: Rows,
    pub candidates: Vec<Candidate>,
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
    activation: Activation,
    embedding_bins: usize,
    learning_rate: f64,
    l1: f64,
}

const ON_ALL_COLUMNS: [Small; 2] = [
    Small {
        hidden: &[],
        activation: Activation::Relu,
        embedding_bins: 0,
        learning_rate: 0.01,
        l1: 0.01,
    },
    Small {
        hidden: &[32, 32],
        activation: Activation::Silu,
        embedding_bins: 0,
        learning_rate: 0.01,
        l1: 0.1,
    },
];
const ON_USED_COLUMNS: [Small; 2] = [
    Small {
        hidden: &[32, 32],
        activation: Activation::Silu,
        embedding_bins: 12,
        learning_rate: 0.01,
        l1: 0.03,
    },
    Small {
        hidden: &[32, 32],
        activation: Activation::Tanh,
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
            targets: data.unseen().targets,
            n_held_out: held_out.rows.len(),
            rows: Rows::of(data, &self.scorer, held_out),
            validation_rows: Rows::of(
                data,
                &self.scorer,
                data.validation.as_ref().unwrap_or(held_out),
            ),
            candidates: Vec::new(),
        }
    }

    /// A model that fails or is interrupted is left out.
    pub fn train(&self, lane: Lane, threads: usize) -> Vec<Candidate> {
        match lane {
            Lane::Default => Vec::from_iter(self.tuned(threads)),
            Lane::TreesAndTheirColumns => self.trees_and_their_columns(),
            Lane::AllColumns => self.small(lane, &ON_ALL_COLUMNS, &[], &[]),
        }
    }

    /// About what training one of its models takes.
    pub fn bytes_per_model(&self) -> f64 {
        let (spec, data) = (self.default.probe_network(), &self.data);
        data.bytes() as f64 + cost_on(&spec, data).training_bytes
    }

    fn tuned(&self, threads: usize) -> Option<Candidate> {
        let spec = self.default.probe_network();
        let part = if spec == *self.default { "The" } else { "One network of the" };
        let alternative = ("use_tuned", format!("{part} default `tuned` job"), self.default);
        self.network(Slot::DEFAULT, &spec, &self.data, threads, alternative)
    }

    fn trees_and_their_columns(&self) -> Vec<Candidate> {
        let (default, data) = (self.default, &self.data);
        // About the least that one network of the default job costs.
        let patience = default.early_stopping.rule().map_or(0, |rule| rule.patience);
        let epochs = (2 * patience).min(default.optimizer.epochs) as usize;
        let cells_per_row = cost_on(default, data).work_per_row / MULTIPLY_ADDS_PER_CELL;
        let budget = cells_per_row * data.train_rows() * epochs;
        let Boosted { outputs, train_loss, is_used } =
            boost(data, &self.scorer, budget, self.interrupt);
        let n_train_dev = data.train_dev.as_ref().map_or(0, |side| side.rows.len());
        let alternative = Alternative {
            action: "use_trees".to_owned(),
            description: "Boosted trees, which fitwell does not train as a job,".to_owned(),
            job: None,
            losses: self.scorer.row_losses(&outputs, &data.unseen().targets).split_off(n_train_dev),
        };
        let trees =
            Candidate { slot: Slot::TREES, outputs, train_loss, columns: Vec::new(), alternative };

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
    fn small(&self, lane: Lane, models: &[Small], idle: &[&str], kept: &[&str]) -> Vec<Candidate> {
        let candidate = |(place, model): (usize, &Small)| {
            let job = self.small_job(model, idle);
            let own = self.own.map(|own| (self.spec, own));
            let data = data_for(&job, self.sources, self.parts, own).ok()?;
            let (action, description) = match model.hidden {
                [] => ("use_linear", "A linear model".to_owned()),
                _ => describe_small(if idle.is_empty() { &[] } else { kept }),
            };
            let candidate =
                self.network(Slot(lane, place), &job, &data, 1, (action, description, &job))?;
            Some(Candidate {
                columns: kept.iter().map(|&name| name.to_owned()).collect(),
                ..candidate
            })
        };
        (1..).zip(models).filter_map(candidate).collect()
    }

    fn small_job(&self, small: &Small, idle: &[&str]) -> Spec {
        let rows = self.data.train_rows();
        let steps_per_epoch = rows.div_ceil((rows / 12).clamp(32, 128));
        let epochs = (SMALL_STEPS / steps_per_epoch).min(SMALL_ROWS / rows).clamp(3, 600);
        let mut job =
            Spec { positive_class: self.default.positive_class.clone(), ..self.spec.plain_twin() };
        job.features.ignore.extend(idle.iter().map(|&name| name.to_owned()));
        (job.model.hidden, job.model.activation) = (small.hidden.to_vec(), small.activation);
        (job.model.embedding_bins, job.model.embedding_width) = (small.embedding_bins, 4);
        (job.optimizer.learning_rate, job.optimizer.averaging) = (small.learning_rate, 0.1);
        (job.optimizer.epochs, job.optimizer.batch_size) =
            (epochs as u32, rows.div_ceil(steps_per_epoch));
        (job.regularization.penalty, job.regularization.lambda) =
            (Penalty::L1, small.l1 / (rows as f64).sqrt());
        job.early_stopping = EarlyStopping::after((epochs / 8).max(3));
        job.calibration = job.can_calibrate();
        job
    }

    /// Trains `spec`, unless the job itself was just that. It is offered as `job`, under `action`.
    fn network(
        &self,
        slot: Slot,
        spec: &Spec,
        data: &Arc<Data>,
        threads: usize,
        (action, description, job): (&str, String, &Spec),
    ) -> Option<Candidate> {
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
        let outputs =
            model.predictor.outputs(&data.encoded, &data.unseen().rows, Parallelism::Own(threads));
        let (action, losses) = (action.to_owned(), evidence.validation.as_ref()?.losses.clone());
        Some(Candidate {
            slot,
            outputs: outputs.to_array() / temperature,
            train_loss: result.train.cost() / model.scorer.loss_scale(),
            columns: Vec::new(),
            alternative: Alternative { action, description, job: Some(job.clone()), losses },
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
