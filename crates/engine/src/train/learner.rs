//! One network being trained: the loop over an epoch's steps, which allocates nothing.

use rand::seq::SliceRandom;

use super::Interrupt;
use super::recipe::Recipe;
use crate::data::Data;
use crate::kernel::Backend;
use crate::network::{Crew, Lesson, Mixup, Network, Objective, OptimizerState, Role, Traces};
use crate::random::{Key, Purpose};

/// The running average takes in the weights about this often an epoch. Neighbouring steps' weights
/// are too alike for more to help.
const AVERAGED_STEPS_PER_EPOCH: usize = 8;

pub struct Learner {
    member: usize,
    pub network: Network,
    pub state: OptimizerState,
    pub average: Option<Network>,
    /// The steps behind it, as of its last run.
    pub steps: u64,
    traces: Traces,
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
    /// Its threads share each step, unless they take a member each.
    pub crew: Crew<'a>,
    pub interrupt: Interrupt<'a>,
}

impl Learner {
    pub fn new(recipe: &Recipe, member: usize, network: Network, train_rows: usize) -> Self {
        let spec = &recipe.spec;
        Self {
            member,
            steps: 0,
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
            self.steps = done + 1;
            if unaveraged_steps * AVERAGED_STEPS_PER_EPOCH >= recipe.steps_per_epoch {
                self.update_average(recipe, std::mem::take(&mut unaveraged_steps));
            }
            true
        });
        self.update_average(recipe, unaveraged_steps);
        self.order = order;
        self.average.iter_mut().for_each(Network::pack);
        is_complete
    }

    fn update_average(&mut self, recipe: &Recipe, new_steps: usize) {
        if let Some(average) = self.average.as_mut().filter(|_| new_steps > 0) {
            let share = new_steps as f64 / (recipe.spec.optimizer.averaging * self.steps as f64);
            average.move_towards(&self.network, share.min(1.0) as f32);
        }
    }

    /// Learns from the batch at the front of `order`, which follows `done` steps.
    fn step(&mut self, epoch: &Epoch, order: &[u32], done: u64) {
        let (recipe, spec) = (epoch.recipe, &epoch.recipe.spec);
        let (rows, key) = (
            &order[..recipe.batch_rows.min(order.len())],
            self.key(recipe, Purpose::Step).with(done as usize),
        );
        let mut generator = key.generator();
        // The batch is already shuffled, so its mirror image pairs the rows at random.
        for (mixup, &row) in self.mixup.iter_mut().zip(rows.iter().rev()) {
            *mixup = Mixup::draw(row, spec.augmentation.mixup, &mut generator);
        }
        let lesson = Lesson {
            records: &epoch.data.records,
            rows,
            order,
            mixup: &self.mixup,
            objective: Objective {
                targets: &epoch.data.train.targets,
                class_weights: epoch.class_weights,
                label_smoothing: spec.regularization.label_smoothing as f32,
                row_weight: 1.0 / rows.len() as f32,
            },
            dropout: spec.regularization.dropout as f32,
            augmentation: &spec.augmentation,
            key,
        };
        self.network.step(
            &mut self.state,
            &mut self.traces,
            &lesson,
            &recipe.update(done),
            epoch.crew,
        );
    }

    fn key(&self, recipe: &Recipe, purpose: Purpose) -> Key {
        Key::new(recipe.spec.seed, purpose).with(self.member)
    }
}

fn new_traces(recipe: &Recipe, network: &Network) -> Traces {
    Traces::new(network, recipe.batch_rows, recipe.block_rows)
}
