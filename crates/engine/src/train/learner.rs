//! One network being trained: the loop over an epoch's steps, which allocates nothing.

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::Beta;

use super::Interrupt;
use super::recipe::Recipe;
use crate::data::Data;
use crate::kernel::Backend;
use crate::network::{
    Batch, Mixup, Network, Noise, Objective, OptimizerState, Role, Scratch, Trace,
};
use crate::random::{Key, Purpose};
use crate::team::Team;

/// The running average takes in the weights about this often an epoch. Neighbouring steps' weights
/// are too alike for more to help.
const AVERAGED_STEPS_PER_EPOCH: usize = 8;

pub struct Learner {
    member: usize,
    pub network: Network,
    pub state: OptimizerState,
    pub average: Option<Network>,
    traces: Vec<Trace>,
    order: Vec<u32>,
    mixup: Vec<Mixup>,
}

/// What the members of an ensemble share in an epoch.
pub struct Epoch<'a> {
    /// From 0.
    pub index: u32,
    pub recipe: &'a Recipe,
    pub data: &'a Data,
    pub class_weights: &'a [f32],
    pub team: &'a Team<Scratch>,
    /// Whether the team's threads share each step, rather than take a member each.
    pub shares_steps: bool,
    pub interrupt: Interrupt<'a>,
}

impl Learner {
    pub fn new(recipe: &Recipe, member: usize, network: Network, train_rows: usize) -> Self {
        let spec = &recipe.spec;
        Self {
            member,
            state: OptimizerState::new(&network),
            average: (spec.optimizer.averaging > 0.0)
                .then(|| network.repacked(network.backend(), Role::Predicting)),
            traces: new_traces(recipe, &network),
            order: vec![0; train_rows],
            mixup: vec![
                Mixup::default();
                if spec.augmentation.mixup > 0.0 { recipe.batch_rows } else { 0 }
            ],
            network,
        }
    }

    /// The network that is scored and kept.
    pub fn scored(&self) -> &Network {
        self.average.as_ref().unwrap_or(&self.network)
    }

    pub fn repack(&mut self, recipe: &Recipe, backend: Backend) {
        self.network = self.network.repacked(backend, Role::Learning);
        self.average =
            self.average.as_ref().map(|average| average.repacked(backend, Role::Predicting));
        self.traces = new_traces(recipe, &self.network);
    }

    /// Returns whether the epoch ran to its end.
    pub fn run(&mut self, epoch: &Epoch) -> bool {
        let recipe = epoch.recipe;
        let mut order = std::mem::take(&mut self.order);
        order.copy_from_slice(&epoch.data.train.rows);
        order.shuffle(
            &mut self.key(recipe, Purpose::Shuffle).with(epoch.index as usize).generator(),
        );
        let (first_step, mut unaveraged_steps) =
            (u64::from(epoch.index) * recipe.steps_per_epoch as u64, 0);
        let is_complete = (0..recipe.steps_per_epoch).all(|index| {
            if index % recipe.steps_between_polls == 0 && (epoch.interrupt)() {
                return false;
            }
            let done = first_step + index as u64;
            self.step(epoch, &order[index * recipe.batch_rows..], done);
            unaveraged_steps += 1;
            let is_due = unaveraged_steps * AVERAGED_STEPS_PER_EPOCH >= recipe.steps_per_epoch;
            if let Some(average) =
                self.average.as_mut().filter(|_| is_due || index + 1 == recipe.steps_per_epoch)
            {
                let share =
                    unaveraged_steps as f64 / (recipe.spec.optimizer.averaging * (done + 1) as f64);
                average.move_towards(&self.network, share.min(1.0) as f32);
                unaveraged_steps = 0;
            }
            true
        });
        self.order = order;
        self.average.iter_mut().for_each(Network::pack);
        is_complete
    }

    /// Learns from the batch at the front of `order`, which follows `done` steps.
    fn step(&mut self, epoch: &Epoch, order: &[u32], done: u64) {
        let (recipe, spec) = (epoch.recipe, &epoch.recipe.spec);
        let (rows, key) = (
            &order[..recipe.batch_rows.min(order.len())],
            self.key(recipe, Purpose::Step).with(done as usize),
        );
        if !self.mixup.is_empty() {
            let beta = Beta::new(spec.augmentation.mixup, spec.augmentation.mixup)
                .expect("mixup is positive");
            let mut generator = key.generator();
            // The batch is already shuffled, so its mirror image pairs the rows at random.
            for (mixup, &row) in self.mixup.iter_mut().zip(rows.iter().rev()) {
                let share: f64 = generator.sample(beta);
                *mixup = Mixup { row, share: share.min(1.0 - share).max(0.0) as f32 };
            }
        }
        let objective = Objective {
            targets: &epoch.data.train.targets,
            class_weights: epoch.class_weights,
            label_smoothing: spec.regularization.label_smoothing as f32,
            row_weight: 1.0 / rows.len() as f32,
        };
        let trace_block = |block: usize, trace: &mut Trace, scratch: &mut Scratch| {
            let range = block * recipe.block_rows..rows.len().min((block + 1) * recipe.block_rows);
            let ahead = if epoch.shares_steps { recipe.batch_rows } else { range.len() };
            let upcoming = order.get(range.start + ahead..range.end + ahead).unwrap_or_default();
            let mixup = self.mixup.get(range.clone()).unwrap_or_default();
            let batch = Batch { records: &epoch.data.records, rows: &rows[range], mixup, upcoming };
            let noise = Noise {
                key: key.with(block),
                dropout: spec.regularization.dropout as f32,
                input: spec.augmentation.noise as f32,
            };
            self.network.trace(batch, &objective, &noise, scratch, trace);
        };
        let traces = &mut self.traces[..rows.len().div_ceil(recipe.block_rows)];
        if epoch.shares_steps {
            epoch.team.for_each_chunk(traces, 1, |block, trace, scratch| {
                trace_block(block, &mut trace[0], scratch)
            });
        } else {
            epoch.team.with_buffers(|scratch| {
                traces
                    .iter_mut()
                    .enumerate()
                    .for_each(|(block, trace)| trace_block(block, trace, scratch))
            });
        }
        self.network.learn(
            &mut self.state,
            traces,
            &recipe.update(done),
            epoch.team,
            epoch.shares_steps,
        );
    }

    fn key(&self, recipe: &Recipe, purpose: Purpose) -> Key {
        Key::new(recipe.spec.seed, purpose).with(self.member)
    }
}

fn new_traces(recipe: &Recipe, network: &Network) -> Vec<Trace> {
    (0..recipe.batch_rows.div_ceil(recipe.block_rows))
        .map(|_| Trace::new(network, recipe.block_rows))
        .collect()
}
