//! Training an ensemble of networks by minibatch gradient descent, with weight averaging.

use std::sync::Arc;

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::architecture::{Architecture, BLOCK_ROWS};
use super::batch::{Block, TrainBatch};
use super::ensemble::{Ensemble, mean_outputs};
use super::optimizer::{Parameter, Role};
use super::recipe::Recipe;
use super::sequential::{Network, SavedActivations, Scratch};
use super::weights::Weights;
use crate::base::interrupt::Interrupt;
use crate::base::random::{Key, Purpose};
use crate::data::prepared::Data;
use crate::features::augment::Mixup;
use crate::kernel::{Backend, LANES, RowMatrix, StepThreads, ThreadTeam, flat, zeros};
use crate::learners::traits::{Fitted, Learner, Measured};
use crate::spec::{Activation, Spec};

/// The EMA takes in the weights about this often an epoch. Neighbouring steps' weights are too alike for
/// more to help.
const EMA_UPDATES_PER_EPOCH: usize = 8;
/// Dead units are looked for on at most this many rows.
const DEAD_UNIT_ROWS: usize = 1024;

pub struct NetworkLearner {
    task: Assignment,
    members: Vec<Member>,
    team: ThreadTeam<Scratch>,
    /// 1 once the loss is too small for 16 bits. It is a byte, for the checkpoint.
    has_gone_to_f32: [u8; 1],
}

/// What the members share.
struct Assignment {
    recipe: Recipe,
    data: Arc<Data>,
    class_weights: Vec<f32>,
}

struct Member {
    index: usize,
    network: Network,
    /// The exponential moving average of the weights (Polyak averaging), under `optimizer.averaging`.
    ema: Option<Network>,
    /// At the best epoch, and not yet packed. None without early stopping.
    best: Option<Network>,
    /// The steps behind it, as of its last epoch.
    steps: u64,
    saved: SavedActivations,
    order: Vec<u32>,
    mixup: Vec<Mixup>,
}

impl NetworkLearner {
    pub fn new(spec: &Spec, data: Arc<Data>, class_weights: &[f32]) -> Self {
        let architecture =
            Architecture::new(&spec.model, data.encoder.layout.clone(), data.target.loss());
        let recipe = Recipe::new(spec, architecture, data.train_rows());
        let (architecture, backend) = (&recipe.architecture, recipe.first_backend());
        let member = |index| {
            let weights =
                Weights::initial(architecture, Key::new(spec.seed, Purpose::Weights), index);
            let mut network = Network::from_weights(architecture, weights, backend, Role::Training);
            Member {
                index,
                ema: (spec.optimizer.averaging > 0.0)
                    .then(|| network.repacked(backend, Role::Inference)),
                best: spec
                    .early_stopping
                    .rule()
                    .map(|_| Network::zeroed(architecture, Backend::f32(), Role::Inference)),
                steps: 0,
                saved: network.new_saved(recipe.batch_rows, recipe.block_rows),
                order: vec![0; data.train_rows()],
                mixup: vec![
                    Mixup::default();
                    if spec.augmentation.mixup > 0.0 { recipe.batch_rows } else { 0 }
                ],
                network,
            }
        };
        let members = Vec::from_iter((0..spec.model.ensemble).map(member));
        let team = new_team(&recipe, &members[0].network, 1);
        let task = Assignment { recipe, data, class_weights: class_weights.to_vec() };
        Self { task, members, team, has_gone_to_f32: [0] }
    }

    /// Packs the parameters afresh for `backend`.
    fn switch_to(&mut self, backend: Backend) {
        let recipe = &self.task.recipe;
        for member in &mut self.members {
            member.network = member.network.repacked(backend, Role::Training);
            member.ema = member.ema.as_mut().map(|ema| ema.repacked(backend, Role::Inference));
            member.saved = member.network.new_saved(recipe.batch_rows, recipe.block_rows);
        }
        self.team = new_team(recipe, &self.members[0].network, self.team.threads());
    }
}

impl Learner for NetworkLearner {
    fn train_epoch(&mut self, index: u32, threads: usize, interrupt: Interrupt) -> bool {
        let (task, threads) = (&self.task, self.task.recipe.useful_threads(threads));
        if threads != self.team.threads() {
            self.team = new_team(&task.recipe, &self.members[0].network, threads);
        }
        // An ensemble's threads take a member each, and a single network's share each step.
        let is_by_member = self.team.is_parallel() && self.members.len() > 1;
        let threads =
            StepThreads { team: &self.team, is_shared: self.team.is_parallel() && !is_by_member };
        let train = |member: &mut Member| member.train_epoch(task, index, &threads, interrupt);
        self.team.run(|| match is_by_member {
            true => self.members.par_iter_mut().with_max_len(1).all(train),
            false => self.members.iter_mut().all(train),
        })
    }

    fn measure(&self, index: u32, subsets: &[&[u32]]) -> Measured {
        let Assignment { recipe, data, .. } = &self.task;
        let members =
            Vec::from_iter(self.members.iter().map(|one| one.ema.as_ref().unwrap_or(&one.network)));
        self.team.run(|| {
            let (mut squares, mut penalty) = (0.0, 0.0);
            for norms in members.iter().map(|member| member.norms()) {
                squares += norms[0] / members.len() as f64;
                penalty += recipe.penalty(norms) / members.len() as f64;
            }
            Measured {
                outputs: subsets
                    .iter()
                    .map(|rows| mean_outputs(&members, &data.encoded, rows, &self.team))
                    .collect(),
                penalty,
                weight_norm: squares.sqrt(),
                learning_rate: recipe
                    .learning_rate(u64::from(index) * recipe.steps_per_epoch as u64),
            }
        })
    }

    fn end_epoch(&mut self, is_best: bool, train_loss: f64) {
        for Member { network, ema, best, .. } in self.members.iter_mut().filter(|_| is_best) {
            best.iter_mut().for_each(|best| best.copy_from(ema.as_ref().unwrap_or(network)));
        }
        if !self.members[0].network.backend.is_f32()
            && self.task.recipe.has_outgrown_16_bits(train_loss)
        {
            self.has_gone_to_f32 = [1];
            self.switch_to(Backend::f32());
        }
    }

    fn state(&mut self) -> Vec<&mut [u8]> {
        let networks = self.members.iter_mut().flat_map(|one| {
            [&mut one.network].into_iter().chain(&mut one.ema).chain(&mut one.best)
        });
        let buffers = networks.flat_map(Network::parameters_mut).flat_map(
            |Parameter { values, moments, updated_at, .. }| {
                [
                    bytemuck::cast_slice_mut(values),
                    bytemuck::cast_slice_mut(moments),
                    bytemuck::cast_slice_mut(updated_at),
                ]
            },
        );
        buffers.chain([&mut self.has_gone_to_f32[..]]).filter(|bytes| !bytes.is_empty()).collect()
    }

    fn resume(&mut self) {
        self.switch_to(if self.has_gone_to_f32 == [1] {
            Backend::f32()
        } else {
            self.task.recipe.first_backend()
        });
    }

    fn finish(self: Box<Self>, has_best: bool, n_epochs: u32) -> Fitted {
        let Assignment { recipe, data, .. } = self.task;
        // Members take turns, so in a first epoch that is cut short some have hardly begun.
        let most_steps = self.members.iter().map(|member| member.steps).max().unwrap_or(0);
        let trained = self
            .members
            .into_iter()
            .filter(|member| n_epochs > 0 || 2 * member.steps >= most_steps);
        let kept = |Member { network, ema, best, .. }| match best.filter(|_| has_best) {
            Some(mut best) => {
                best.pack();
                best
            }
            None => ema.unwrap_or(network).repacked(Backend::f32(), Role::Inference),
        };
        let members = Vec::from_iter(trained.map(kept));
        let mean = |of: &dyn Fn(&Network) -> f64| {
            members.iter().map(of).sum::<f64>() / members.len() as f64
        };
        let n_non_zero = |member: &Network| {
            member.penalized().flat_map(flat).filter(|&&weight| weight != 0.0).count()
        };
        let spaced =
            data.train.rows.iter().copied().step_by(data.train_rows().div_ceil(DEAD_UNIT_ROWS));
        Fitted {
            penalty: mean(&|member| recipe.penalty(member.norms())),
            sparsity: mean(&|member| {
                1.0 - n_non_zero(member) as f64 / recipe.architecture.weight_count() as f64
            }),
            dead_share: dead_share(&members[0], &data.encoded, &Vec::from_iter(spaced)),
            predictor: Box::new(Ensemble(members)),
        }
    }
}

impl Member {
    fn train_epoch(
        &mut self,
        task: &Assignment,
        epoch: u32,
        threads: &StepThreads<Scratch>,
        interrupt: Interrupt,
    ) -> bool {
        let (recipe, spec, data) = (&task.recipe, &task.recipe.spec, &task.data);
        let index = self.index;
        let key = |purpose| Key::new(spec.seed, purpose).with(index);
        self.order.copy_from_slice(&data.train.rows);
        self.order.shuffle(&mut key(Purpose::Shuffle).with(epoch as usize).generator());
        let (first_step, mut unaveraged_steps) =
            (u64::from(epoch) * recipe.steps_per_epoch as u64, 0);
        let is_complete = (0..recipe.steps_per_epoch).all(|step| {
            if step % recipe.steps_between_polls == 0 && interrupt() {
                return false;
            }
            let (done, order) = (first_step + step as u64, &self.order[step * recipe.batch_rows..]);
            let (rows, key) = (
                &order[..recipe.batch_rows.min(order.len())],
                key(Purpose::Step).with(done as usize),
            );
            let mut generator = key.generator();
            // The batch is already shuffled, so its mirror image pairs the rows at random.
            for (mixup, &row) in self.mixup.iter_mut().zip(rows.iter().rev()) {
                *mixup = Mixup::draw(row, spec.augmentation.mixup, &mut generator);
            }
            let batch = TrainBatch {
                encoded: &data.encoded,
                rows,
                order,
                mixup: &self.mixup,
                targets: &data.train.targets,
                class_weights: &task.class_weights,
                regularization: &spec.regularization,
                augmentation: &spec.augmentation,
                key,
            };
            self.network.step(&mut self.saved, &batch, &recipe.update(done), threads);
            (self.steps, unaveraged_steps) = (done + 1, unaveraged_steps + 1);
            if unaveraged_steps * EMA_UPDATES_PER_EPOCH >= recipe.steps_per_epoch {
                self.update_ema(spec, std::mem::take(&mut unaveraged_steps));
            }
            true
        });
        self.update_ema(spec, unaveraged_steps);
        self.ema.iter_mut().for_each(Network::pack);
        is_complete
    }

    /// Its horizon grows with the run: it is the share `averaging` of the steps so far.
    fn update_ema(&mut self, spec: &Spec, new_steps: usize) {
        if let Some(ema) = self.ema.as_mut().filter(|_| new_steps > 0) {
            let share = new_steps as f64 / (spec.optimizer.averaging * self.steps as f64);
            ema.move_towards(&self.network, share.min(1.0) as f32);
        }
    }
}

fn new_team(recipe: &Recipe, network: &Network, threads: usize) -> ThreadTeam<Scratch> {
    ThreadTeam::new(threads, || {
        network.new_scratch(recipe.block_rows.max(BLOCK_ROWS), Role::Training)
    })
}

/// The share of the ReLU units that none of `rows` activates; 0 under any other activation.
fn dead_share(network: &Network, encoded: &RowMatrix, rows: &[u32]) -> f64 {
    let Architecture { hidden, activation, .. } = &network.architecture;
    if hidden.is_empty() || *activation != Activation::Relu {
        return 0.0;
    }
    let mut scratch = network.new_scratch(BLOCK_ROWS, Role::Inference);
    let mut highest = zeros(hidden.iter().map(|units| units.div_ceil(LANES)).sum());
    for block in rows.chunks(BLOCK_ROWS).map(|rows| Block::of(encoded, rows)) {
        let mut of_panels = highest.iter_mut();
        network.predict(block, &mut scratch, &mut |values| {
            for (panel, highest) in values.chunks_exact(block.padded_rows()).zip(&mut of_panels) {
                for row in &panel[..block.rows.len()] {
                    highest.0 = std::array::from_fn(|lane| highest.0[lane].max(row.0[lane]));
                }
            }
        });
    }
    let n_alive = flat(&highest).iter().filter(|&&value| value > 0.0).count();
    1.0 - n_alive as f64 / hidden.iter().sum::<usize>() as f64
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use fitwell_dataset::{Table, Values};
    use serde_json::json;

    use super::*;
    use crate::learners::traits::Parallelism;
    use crate::{Request, Sources, plan, prepare};

    /// For the target y = x.
    fn learner(n_rows: usize, mut body: serde_json::Value) -> NetworkLearner {
        let x = Vec::from_iter((0..n_rows).map(|row| Key(1).with(row).unit()));
        let columns = ["x", "y"].map(|name| (name.to_owned(), Values::Number(x.clone())));
        let sources = Sources {
            main: Arc::new(Table::from_columns(columns.into())),
            validation: None,
            test: None,
        };
        (body["dataset"], body["target"]) = (json!(uuid::Uuid::nil()), json!("y"));
        let spec = plan(&Request::parse(body).unwrap(), &sources).unwrap().spec;
        NetworkLearner::new(&spec, Arc::new(prepare(&spec, &sources).unwrap()), &[])
    }

    fn mean_loss(outputs: &crate::loss::outputs::Outputs, targets: &[f32]) -> f64 {
        f64::from(outputs.losses_and_predictions(targets, 1.0).0.iter().sum::<f32>())
            / targets.len() as f64
    }

    #[test]
    fn members_that_a_first_epoch_never_reached_are_left_out() {
        let mut learner = learner(20_000, json!({"optimizer": {"batch_size": 16}}));
        let (data, recipe) = (learner.task.data.clone(), &learner.task.recipe);
        // It ends one poll into the second member's turn.
        let (polls, asked) =
            (recipe.steps_per_epoch.div_ceil(recipe.steps_between_polls), AtomicUsize::new(0));
        assert!(!learner.train_epoch(0, 1, &|| asked.fetch_add(1, Ordering::Relaxed) > polls));
        assert_eq!(learner.members.len(), 4);
        let model = Box::new(learner).finish(false, 0).predictor;
        assert_eq!(model.describe()["members"], 1);
        let outputs = model.outputs(&data.encoded, &data.train.rows, Parallelism::Own(1));
        assert!(mean_loss(&outputs, &data.train.targets) < 0.05);
    }

    #[test]
    fn auto_leaves_bf16_once_its_rounding_shows_and_a_checkpoint_remembers_that() {
        let run = |precision: &str| {
            let optimizer = json!({"batch_size": 16, "learning_rate": 0.01, "epochs": 60, "schedule": "cosine"});
            let body = json!({"preset": "plain", "model": {"hidden": [8]}, "optimizer": optimizer, "compute_precision": precision});
            let mut trained = learner(400, body.clone());
            trained.switch_to(Backend::plain_bf16());
            let (data, mut loss) = (trained.task.data.clone(), 1.0);
            for epoch in 0..60 {
                trained.train_epoch(epoch, 1, &|| false);
                loss = mean_loss(
                    &trained.measure(epoch, &[&data.train.rows]).outputs[0],
                    &data.train.targets,
                );
                trained.end_epoch(false, loss);
            }
            let mut resumed = learner(400, body);
            resumed
                .state()
                .into_iter()
                .zip(trained.state())
                .for_each(|(to, from)| to.copy_from_slice(from));
            (!trained.members[0].network.backend.is_f32(), resumed.has_gone_to_f32, loss)
        };
        let (auto, bf16) = (run("auto"), run("bf16"));
        assert_eq!([(auto.0, auto.1), (bf16.0, bf16.1)], [(false, [1]), (true, [0])]);
        assert!(auto.2 < bf16.2, "{auto:?} {bf16:?}");
    }
}
