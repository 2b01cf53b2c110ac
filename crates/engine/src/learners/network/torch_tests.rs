//! Outputs, every gradient and twenty steps against PyTorch (`tests/reference/torch_steps.py`).

use std::collections::BTreeMap;

use fitwell_dataset::{ColumnType, Reading};
use serde::Deserialize;
use serde_json::{Value, json};

use super::architecture::{Architecture, BLOCK_ROWS};
use super::batch::TrainBatch;
use super::ensemble::mean_outputs;
use super::optimizer::{Method, Role, Update};
use super::recipe::Recipe;
use super::sequential::{Network, Scratch};
use super::weights::Weights;
use crate::Request;
use crate::base::random::Key;
use crate::data::target::Target;
use crate::features::augment::Mixup;
use crate::features::layout::RowLayout;
use crate::kernel::{Backend, RowMatrix, StepThreads, ThreadTeam};

type Arrays = BTreeMap<String, Vec<f32>>;

#[derive(Deserialize)]
struct Case {
    name: String,
    settings: Value,
    layout: RowLayout,
    classes: usize,
    #[serde(rename = "records")]
    encoded: Vec<Vec<f32>>,
    #[serde(default)]
    images: Vec<Vec<u8>>,
    targets: Vec<f32>,
    mixup_shares: Vec<f32>,
    initial: Arrays,
    outputs: Vec<f32>,
    losses: Vec<f32>,
    gradients: Arrays,
    trained: Arrays,
}

/// A case's network, with all its rows as the batch.
struct Rig<'a> {
    case: &'a Case,
    recipe: Recipe,
    class_weights: Vec<f32>,
    encoded: RowMatrix,
    rows: Vec<u32>,
    network: Network,
    team: ThreadTeam<Scratch>,
}

impl<'a> Rig<'a> {
    fn new(case: &'a Case, backend: Backend) -> Self {
        let mut body = case.settings.clone();
        (body["dataset"], body["target"]) = (json!(uuid::Uuid::nil()), json!("y"));
        let spec = Request::parse(body).unwrap().draft;
        let classes = (0..case.classes).map(|class| class.to_string()).collect();
        let target = Target {
            reading: Reading::new("y", ColumnType::Number),
            classes,
            log: false,
            mean: 0.0,
            std_dev: 1.0,
        };
        let counts = target.count_classes(case.targets.iter().map(|&class| class.into()));
        let architecture = Architecture::new(&spec.model, case.layout.clone(), target.loss());
        let mut weights = Weights::zeroed(&architecture);
        for (name, mut array) in weights.named_mut() {
            array.as_slice_mut().unwrap().copy_from_slice(&case.initial[&name]);
        }
        let mut encoded = RowMatrix::zeroed(case.targets.len(), case.layout.width());
        case.encoded
            .iter()
            .enumerate()
            .for_each(|(row, values)| encoded.row_mut(row).copy_from_slice(values));
        for (row, bytes) in case.images.iter().enumerate() {
            encoded.bytes_of_mut(row)[..bytes.len()].copy_from_slice(bytes);
        }
        let network = Network::from_weights(&architecture, weights, backend, Role::Training);
        Self {
            case,
            recipe: Recipe::new(&spec, architecture, case.targets.len()),
            class_weights: target.class_weights(spec.class_weights.as_ref(), &counts).unwrap(),
            encoded,
            rows: (0..case.targets.len() as u32).collect(),
            team: ThreadTeam::new(1, || network.new_scratch(BLOCK_ROWS, Role::Training)),
            network,
        }
    }

    /// In two uneven blocks, unless batch normalisation needs the rows together.
    fn step(&mut self, update: &Update) {
        let block_rows = if self.recipe.spec.model.batch_norm { self.rows.len() } else { 8 };
        let mixup: Vec<_> = self
            .rows
            .iter()
            .rev()
            .zip(&self.case.mixup_shares)
            .map(|(&row, &share)| Mixup { row, share })
            .collect();
        let batch = TrainBatch {
            encoded: &self.encoded,
            rows: &self.rows,
            order: &self.rows,
            mixup: &mixup,
            targets: &self.case.targets,
            class_weights: &self.class_weights,
            regularization: &self.recipe.spec.regularization,
            augmentation: &self.recipe.spec.augmentation,
            key: Key(0),
        };
        // With room for more rows, as in an epoch's last step.
        let mut saved = self.network.new_saved(self.rows.len() + 9, block_rows);
        let threads = StepThreads { team: &self.team, is_shared: false };
        self.network.step(&mut saved, &batch, update, &threads);
    }

    fn arrays(&self) -> Arrays {
        self.network
            .weights()
            .named_mut()
            .into_iter()
            .map(|(name, array)| (name, array.iter().copied().collect()))
            .collect()
    }

    /// A plain step at a rate of 1 moves each parameter by its gradient.
    fn gradients(mut self) -> Arrays {
        self.step(&Update {
            method: Method::Sgd { momentum: 0.0 },
            rate: 1.0,
            decay_factor: 1.0,
            ..self.recipe.update(0)
        });
        let moved = |(name, after): (String, Vec<f32>)| {
            let gradient = self.case.initial[&name]
                .iter()
                .zip(after)
                .map(|(before, after)| before - after)
                .collect();
            (name, gradient)
        };
        self.arrays().into_iter().map(moved).collect()
    }
}

fn cases() -> Vec<Case> {
    serde_json::from_str(include_str!("../../../tests/reference/torch_steps.json")).unwrap()
}

/// Within `tolerance` of the largest expected value, or of 1.
#[track_caller]
fn assert_close(what: &str, found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let scale = expected.iter().fold(1f32, |largest, value| largest.max(value.abs()));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * scale,
            "{what}[{index}] is {found}, not {expected}"
        );
    }
}

#[test]
fn outputs_and_losses_match() {
    for case in cases() {
        let rig = Rig::new(&case, Backend::f32());
        let outputs = mean_outputs(&[&rig.network], &rig.encoded, &rig.rows, &rig.team);
        assert_close(&case.name, outputs.to_array().as_slice().unwrap(), &case.outputs, 1e-5);
        assert_close(
            &case.name,
            &outputs.losses_and_predictions(&case.targets, 1.0).0,
            &case.losses,
            1e-5,
        );
    }
}

#[test]
fn every_gradient_matches() {
    for (backend, tolerance) in std::iter::once((Backend::f32(), 1e-5))
        .chain(Backend::bf16().map(|backend| (backend, 2e-2)))
        .chain(Backend::int16().map(|backend| (backend, 3e-3)))
    {
        for case in cases() {
            let found = Rig::new(&case, backend).gradients();
            for (name, expected) in &case.gradients {
                let what = format!("{}: {name}", case.name);
                if !backend.is_f32() && !case.images.is_empty() {
                    // Rounding can move a pooling's maximum to another pixel, and a whole term with it.
                    let errors =
                        found[name].iter().zip(expected).map(|(found, expected)| found - expected);
                    let [error, size] = [errors.collect(), expected.clone()]
                        .map(|all: Vec<f32>| all.iter().map(|x| x * x).sum::<f32>().sqrt());
                    assert!(error < 0.15 * size, "{what} is off by {error} of {size}");
                } else {
                    assert_close(&what, &found[name], expected, tolerance);
                }
            }
        }
    }
}

#[test]
fn twenty_steps_match() {
    for case in cases() {
        let mut rig = Rig::new(&case, Backend::f32());
        (0..20).for_each(|done| rig.step(&rig.recipe.update(done)));
        for (name, found) in rig.arrays() {
            assert_close(&format!("{}: {name}", case.name), &found, &case.trained[&name], 2e-5);
        }
    }
}
