//! From a job's settings, or a stored model, to its kind of model.

use std::sync::Arc;

use fitwell_dataset::{ColumnType, Reading};

use super::network::architecture::Architecture;
use super::network::ensemble::Ensemble;
use super::network::learner::NetworkLearner;
use super::network::recipe::Recipe;
use super::traits::{Learner, Predictor, TrainingCost};
use crate::base::container::Reader;
use crate::base::error::Error;
use crate::data::prepared::Data;
use crate::features::layout::RowLayout;
use crate::loss::kind::Loss;
use crate::spec::{Conv, DataShape, ModelSettings, Spec};

/// `class_weights` has one for each class, or none.
pub fn new_learner(spec: &Spec, data: Arc<Data>, class_weights: &[f32]) -> Box<dyn Learner> {
    Box::new(NetworkLearner::new(spec, data, class_weights))
}

pub fn load(description: serde_json::Value, file: &Reader) -> Result<Box<dyn Predictor>, Error> {
    Ok(Box::new(Ensemble::load(description, file)?))
}

pub fn training_cost(
    spec: &Spec,
    layout: RowLayout,
    loss: Loss,
    train_rows: usize,
    threads: usize,
) -> TrainingCost {
    Recipe::new(spec, Architecture::new(&spec.model, layout, loss), train_rows).cost(threads)
}

/// On one thread.
pub fn cost_on(spec: &Spec, data: &Data) -> TrainingCost {
    training_cost(spec, data.encoder.layout.clone(), data.target.loss(), data.train_rows(), 1)
}

/// What `tuned` needs to know of a job's `columns`.
pub fn data_shape<'a>(
    spec: &Spec,
    columns: impl Iterator<Item = &'a Reading>,
    train_rows: usize,
) -> DataShape {
    let image_work = spec.features.image_shape.map_or(0, |shape| {
        let model = ModelSettings {
            conv: Conv::stack_for(shape),
            hidden: Vec::new(),
            ..spec.model.clone()
        };
        Architecture::new(&model, RowLayout::of_images(shape), Loss::Binary).work_per_row()
    });
    DataShape {
        train_rows,
        numbers: columns.filter(|one| one.kind != ColumnType::Category).count(),
        image_work,
    }
}
