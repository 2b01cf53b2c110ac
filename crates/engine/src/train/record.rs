//! What a study keeps of a run besides its model: the curve, and the outputs on each held-out row.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::epoch::CurvePoint;
use super::trained::{Evidence, JobResult, RowScores, Trained};
use crate::base::container::{Reader, Writer};
use crate::base::error::Error;
use crate::data::prepared::Data;
use crate::data::rows::LabelledRows;
use crate::learners::traits::Parallelism;
use crate::model::predict::Model;

const VERSION: u32 = 1;

pub struct Record {
    description: Description,
    /// Of the validation rows: a class's number, or the standardised target.
    predictions: Vec<f32>,
    targets: Vec<f32>,
    pub(crate) losses: Vec<f32>,
    pub(crate) train_dev_losses: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
struct Description {
    curve: Vec<CurvePoint>,
    dead_share: f64,
    penalty: f64,
    /// The mean and standard deviation that a regression's target was standardised by.
    scaling: Option<(f64, f64)>,
}

impl Record {
    pub fn of(trained: &Trained) -> Self {
        let (evidence, target) = (&trained.evidence, &trained.model.scorer.target);
        let losses = |rows: &Option<RowScores>| rows.as_ref().map(|rows| rows.losses.clone());
        let predictions = evidence.validation.as_ref().map(|rows| rows.predictions.clone());
        let targets = evidence.data.validation.as_ref().map(|side| side.targets.clone());
        Self {
            description: Description {
                curve: evidence.curve.clone(),
                dead_share: evidence.dead_share,
                penalty: evidence.penalty,
                scaling: target.classes.is_empty().then_some((target.mean, target.std_dev)),
            },
            predictions: predictions.unwrap_or_default(),
            targets: targets.unwrap_or_default(),
            losses: losses(&evidence.validation).unwrap_or_default(),
            train_dev_losses: losses(&evidence.train_dev).unwrap_or_default(),
        }
    }

    /// Each epoch's (weighted) loss on the rows that early stopping watches.
    pub fn held_out_curve(&self) -> Vec<f64> {
        self.description.curve.iter().filter_map(|point| point.held_out).collect()
    }

    /// For each validation row: a class's number, or a number in the units that the loss squares.
    pub fn predictions(&self) -> Vec<f64> {
        self.unscaled(&self.predictions)
    }

    /// What [`Record::predictions`] should have been.
    pub fn targets(&self) -> Vec<f64> {
        self.unscaled(&self.targets)
    }

    /// Each validation row's loss, as losses are reported.
    pub fn losses(&self) -> Vec<f64> {
        let (_, std_dev) = self.scaling();
        self.losses.iter().map(|&loss| f64::from(loss) * std_dev * std_dev).collect()
    }

    fn scaling(&self) -> (f64, f64) {
        self.description.scaling.unwrap_or((0.0, 1.0))
    }

    fn unscaled(&self, values: &[f32]) -> Vec<f64> {
        let (mean, std_dev) = self.scaling();
        values.iter().map(|&value| f64::from(value) * std_dev + mean).collect()
    }

    /// The run as it ended, as far as a diagnosis needs it. `data` is the job's own.
    pub fn restore(self, data: Arc<Data>, model: Model, result: JobResult) -> Trained {
        let score = |side: &LabelledRows| {
            let outputs = model.predictor.outputs(&data.encoded, &side.rows, Parallelism::Own(1));
            let (losses, predictions) = outputs.losses_and_predictions(&side.targets, 1.0);
            RowScores { losses, predictions }
        };
        let validation = RowScores { losses: self.losses, predictions: self.predictions };
        let evidence = Evidence {
            curve: self.description.curve,
            train: score(&data.train),
            validation: data.validation.is_some().then_some(validation),
            train_dev: data.train_dev.as_ref().map(score),
            dead_share: self.description.dead_share,
            penalty: self.description.penalty,
            data,
        };
        Trained { model, result, evidence }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = Writer::new(VERSION, &self.description);
        let arrays = [
            ("predictions", &self.predictions),
            ("targets", &self.targets),
            ("losses", &self.losses),
            ("train_dev_losses", &self.train_dev_losses),
        ];
        arrays.into_iter().for_each(|(name, values)| file.add(name, &[values.len()], values));
        file.finish()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (file, description) = Reader::open(bytes, "record", VERSION)?;
        let array = |name| file.array(name).map(|(_, values)| values);
        Ok(Self {
            description,
            predictions: array("predictions")?,
            targets: array("targets")?,
            losses: array("losses")?,
            train_dev_losses: array("train_dev_losses")?,
        })
    }
}
