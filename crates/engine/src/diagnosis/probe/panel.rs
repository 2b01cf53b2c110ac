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

use super::{Contender, Example, trees, unseen};
use crate::data::{Data, Sources, prepare};
use crate::error::listed;
use crate::spec::{Preset, Request, Spec, merge};
use crate::team::Team;
use crate::{Error, Interrupt, StoppedBy, Trained, Trainer, plan};

/// A small network takes at most so many steps and rows, and waits an eighth of that for a gain.
const SMALL_STEPS: usize = 6000;
const SMALL_ROWS: usize = 500_000;
/// A network does this many multiply-adds forward, and the rest of their training, in the time that
/// trees take to look at one cell.
const MULTIPLY_ADDS_PER_CELL: usize = 30;

pub struct Panel<'a> {
    pub spec: &'a Spec,
    pub sources: &'a Sources,
    pub trained: &'a Trained,
    pub interrupt: Interrupt<'a>,
    pub on_eta: &'a (dyn Fn(f64) + Sync),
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

impl Panel<'_> {
    /// A model that fails or is interrupted is left out.
    pub fn train_all(&self, threads: usize) -> Result<Vec<Contender>, Error> {
        let default = plan(&self.spec.probe_request(), self.sources)?.spec;
        let data = self.data_for(&default)?;
        if default.features.image_shape.is_some() {
            return Ok(Vec::from_iter(self.tuned(
                &default,
                default.model.ensemble,
                &data,
                threads,
            )));
        }
        let mut lanes: [Vec<Contender>; 3] = Default::default();
        let spare_threads = threads.saturating_sub(lanes.len() - 1).max(1);
        let team = Team::new(threads.min(lanes.len()), || ());
        team.for_each_chunk(&mut lanes, 1, |lane, found, ()| match lane {
            0 => found[0].extend(self.tuned(&default, 1, &data, spare_threads)),
            1 => found[0] = self.trees_and_their_columns(&default, &data),
            _ => found[0] = self.small(&ON_ALL_COLUMNS, &[], ""),
        });
        Ok(lanes.into_iter().flatten().collect())
    }

    /// The default job, with only so many `members`.
    fn tuned(
        &self,
        default: &Spec,
        members: usize,
        data: &Arc<Data>,
        threads: usize,
    ) -> Option<Contender> {
        let mut spec = default.clone();
        spec.model.ensemble = members;
        let part = if members < default.model.ensemble { "One network of the" } else { "The" };
        self.network(&spec, data, threads, |reached| Example {
            action: "use_tuned".to_owned(),
            description: format!("{part} default `tuned` job"),
            job: Some(default.clone()),
            reached,
        })
    }

    fn trees_and_their_columns(&self, default: &Spec, data: &Data) -> Vec<Contender> {
        // About the least that one network of the default job costs.
        let patience = default.early_stopping.rule().map_or(0, |rule| rule.patience);
        let epochs = (2 * patience).min(default.optimizer.epochs) as usize;
        let cells_per_row = data.architecture(default).work_per_row() / MULTIPLY_ADDS_PER_CELL;
        let budget = cells_per_row * data.train_rows() * epochs;
        let (trees, is_used) = trees::fit(data, &self.trained.model.scorer, budget, self.interrupt);

        let names_of = |used: bool| -> Vec<&str> {
            let features = data.encoder.features.iter().zip(&is_used);
            features.filter(|(_, is)| **is == used).map(|(one, _)| &*one.reading.name).collect()
        };
        let (used, idle) = (names_of(true), names_of(false));
        let mut found = vec![trees];
        if !used.is_empty() {
            found.extend(self.small(&ON_USED_COLUMNS, &idle, &listed(&used)));
        }
        found
    }

    /// Trains each of `models` without the `idle` columns. `kept` lists the others, for people.
    fn small(&self, models: &[Small], idle: &[&str], kept: &str) -> Vec<Contender> {
        let contender = |model: &Small| {
            let request = Request::parse(self.small_body(model, idle)).ok()?;
            let job = plan(&request, self.sources).ok()?.spec;
            let data = &self.data_for(&job).ok()?;
            let (action, description) = match (model.hidden, idle) {
                ([], _) => ("use_linear", "A linear model".to_owned()),
                (_, []) => ("use_small_network", "A small network with an L1 penalty".to_owned()),
                _ => ("ignore_columns", format!("A small network that reads only {kept}")),
            };
            let action = action.to_owned();
            self.network(&job, data, 1, |reached| Example {
                action,
                description,
                job: Some(job.clone()),
                reached,
            })
        };
        models.iter().filter_map(contender).collect()
    }

    fn small_body(&self, model: &Small, idle: &[&str]) -> Value {
        let rows = self.trained.result.rows.train;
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

    fn data_for(&self, spec: &Spec) -> Result<Arc<Data>, Error> {
        if spec.data_key() == self.spec.data_key() {
            return Ok(Arc::clone(&self.trained.evidence.data));
        }
        prepare(spec, self.sources).map(Arc::new)
    }

    /// Trains `spec`, unless the job itself was just that. `example` is given the held-out loss.
    fn network(
        &self,
        spec: &Spec,
        data: &Arc<Data>,
        threads: usize,
        example: impl FnOnce(f64) -> Example,
    ) -> Option<Contender> {
        let is_complete =
            matches!(self.trained.result.stopped_by, StoppedBy::Epochs | StoppedBy::EarlyStopping);
        let Trained { model, result, .. } = if is_complete && self.spec.trains_like(spec) {
            self.trained
        } else {
            &self.train(spec, data, threads)?
        };
        // A temperature fitted to other rows than these would only make the probe worse.
        let temperature = if data.train_dev.is_some() { 1.0 } else { model.temperature };
        let outputs = model.outputs(&data.records, &unseen(data).rows, threads);
        let scores = result.train_dev.as_ref().or(result.validation.as_ref())?;
        Some(Contender {
            outputs: outputs.to_array() / temperature,
            train_loss: result.train.cost() / model.scorer.loss_scale(),
            example: example(scores.cost()),
        })
    }

    fn train(&self, spec: &Spec, data: &Arc<Data>, threads: usize) -> Option<Trained> {
        let mut trainer = Trainer::new(spec, Arc::clone(data));
        loop {
            if let Some(stopped_by) = trainer.stopped_by() {
                return trainer.finish(stopped_by, threads).ok();
            }
            trainer.epoch(threads, self.interrupt).ok()??;
            if spec.preset == Preset::Tuned {
                (self.on_eta)(trainer.eta_s());
            }
        }
    }
}
