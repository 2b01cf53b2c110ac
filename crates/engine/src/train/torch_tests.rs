//! Outputs, every gradient and twenty steps against PyTorch (`tests/reference/torch_steps.py`).

use std::collections::BTreeMap;

use fitwell_dataset::{ColumnType, Reading};
use serde::Deserialize;
use serde_json::{Value, json};

use super::recipe::Recipe;
use crate::Request;
use crate::data::target::Target;
use crate::kernel::Backend;
use crate::network::*;
use crate::random::Key;
use crate::team::Team;

type Arrays = BTreeMap<String, Vec<f32>>;

#[derive(Deserialize)]
struct Case {
    name: String,
    settings: Value,
    layout: RecordLayout,
    classes: usize,
    records: Vec<Vec<f32>>,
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
    records: Records,
    rows: Vec<u32>,
    network: Network,
    state: OptimizerState,
    team: Team<Scratch>,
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
            deviation: 1.0,
        };
        let counts = target.count_classes(case.targets.iter().map(|&class| class.into()));
        let architecture = Architecture::new(&spec.model, case.layout.clone(), target.head());
        let mut weights = Weights::zeroed(&architecture);
        for (name, mut array) in weights.named_mut() {
            array.as_slice_mut().unwrap().copy_from_slice(&case.initial[&name]);
        }
        let mut records = Records::zeroed(case.targets.len(), case.layout.width());
        case.records
            .iter()
            .enumerate()
            .for_each(|(row, values)| records.row_mut(row).copy_from_slice(values));
        for (row, bytes) in case.images.iter().enumerate() {
            records.bytes_of_mut(row)[..bytes.len()].copy_from_slice(bytes);
        }
        let network = Network::from_weights(&architecture, weights, backend, Role::Learning);
        Self {
            case,
            recipe: Recipe::new(&spec, &architecture, case.targets.len()),
            class_weights: target.class_weights(spec.class_weights.as_ref(), &counts).unwrap(),
            records,
            rows: (0..case.targets.len() as u32).collect(),
            state: OptimizerState::new(&network),
            team: Team::new(1, || Scratch::new(&network, Outputs::BLOCK_ROWS, Role::Learning)),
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
        let objective = Objective {
            targets: &self.case.targets,
            class_weights: &self.class_weights,
            label_smoothing: self.recipe.spec.regularization.label_smoothing as f32,
            row_weight: 1.0 / self.rows.len() as f32,
        };
        let lesson = Lesson {
            records: &self.records,
            rows: &self.rows,
            order: &self.rows,
            mixup: &mixup,
            objective,
            dropout: 0.0,
            augmentation: &self.recipe.spec.augmentation,
            key: Key(0),
        };
        // With room for more rows, as in an epoch's last step.
        let mut traces = Traces::new(&self.network, self.rows.len() + 9, block_rows);
        let crew = Crew { team: &self.team, is_shared: false };
        self.network.step(&mut self.state, &mut traces, &lesson, update, crew);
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
            kept: 1.0,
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
    serde_json::from_str(include_str!("../../tests/reference/torch_steps.json")).unwrap()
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
        let outputs = Outputs::of(&[&rig.network], &rig.records, &rig.rows, &rig.team);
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
    {
        for case in cases() {
            let found = Rig::new(&case, backend).gradients();
            for (name, expected) in &case.gradients {
                let what = format!("{}: {name}", case.name);
                if backend.is_bf16() && !case.images.is_empty() {
                    // Rounding can move a pooling's peak to another pixel, and a whole term with it.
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
