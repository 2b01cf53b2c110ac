//! A trained model, from a table to predictions: the encoder, a predictor, and what corrects its outputs.

use fitwell_dataset::{Reading, Table};
use ndarray::Array2;

use super::entities::EntityEffects;
use super::intercept::InterceptCorrection;
use crate::Warning;
use crate::base::error::Error;
use crate::data::seen::Seen;
use crate::data::sources::BOOKKEEPING_BYTES_PER_ROW;
use crate::features::encoder::Encoder;
use crate::kernel::RowMatrix;
use crate::learners::traits::{Parallelism, PredictingCost, Predictor};
use crate::loss::kind::Loss;
use crate::loss::outputs::Outputs;
use crate::score::calibration::Calibration;
use crate::score::scorer::Scorer;

pub struct Model {
    pub(crate) encoder: Encoder,
    pub(crate) scorer: Scorer,
    pub(crate) predictor: Box<dyn Predictor>,
    /// Of one row.
    pub(super) cost: PredictingCost,
    pub(super) seen: Seen,
    pub(crate) calibration: Calibration,
    pub(crate) entities: Option<EntityEffects>,
    pub(crate) intercept: Option<InterceptCorrection>,
}

/// In the order of the rows.
#[derive(Debug, PartialEq)]
pub enum Predictions {
    Numbers {
        values: Vec<f64>,
        warnings: Vec<Warning>,
    },
    Classes {
        /// Sorted.
        classes: Vec<String>,
        /// Places in `classes`.
        predicted: Vec<u32>,
        /// `[row × class]`.
        probabilities: Array2<f32>,
        warnings: Vec<Warning>,
    },
}

impl Model {
    pub(crate) fn new(
        encoder: Encoder,
        scorer: Scorer,
        predictor: Box<dyn Predictor>,
        seen: Seen,
    ) -> Self {
        let (cost, calibration) = (predictor.cost(1), Calibration::NONE);
        Self {
            encoder,
            scorer,
            predictor,
            cost,
            seen,
            calibration,
            entities: None,
            intercept: None,
        }
    }

    /// The feature columns, as they were read for training.
    pub fn readings(&self) -> Vec<Reading> {
        let pixels = self.encoder.images.iter().flat_map(|images| &images.readings);
        self.encoder
            .features
            .iter()
            .map(|feature| &feature.reading)
            .chain(pixels)
            .cloned()
            .collect()
    }

    /// About the memory that it holds.
    pub fn bytes(&self) -> usize {
        let effects = self.entities.as_ref().map_or(0, |effects| effects.coefficients.len());
        self.cost.model_bytes + effects * size_of::<f32>()
    }

    /// What predicting so many rows allocates.
    pub fn predicting_bytes(&self, n_rows: usize) -> u64 {
        let per_row = 5 * self.encoder.layout.width()
            + 8 * self.n_classes().max(1)
            + BOOKKEEPING_BYTES_PER_ROW;
        (n_rows * per_row + self.predictor.cost(n_rows).scratch_bytes) as u64
    }

    /// 0 for a regression.
    pub fn n_classes(&self) -> usize {
        self.scorer.target.classes.len()
    }

    /// With `threshold`, a row is of the positive class when its probability is at least that.
    pub fn predict(&self, table: &Table, threshold: Option<f64>) -> Result<Predictions, Error> {
        self.check_threshold(threshold)?;
        let rows: Vec<u32> = (0..table.rows() as u32).collect();
        let (encoded, warnings) = self.encode(table, &rows)?;
        Ok(self.predict_encoded(encoded, &rows, threshold, warnings))
    }

    pub(super) fn predict_encoded(
        &self,
        encoded: RowMatrix,
        rows: &[u32],
        threshold: Option<f64>,
        warnings: Vec<Warning>,
    ) -> Predictions {
        let (outputs, target) = (self.outputs(&encoded, rows), &self.scorer.target);
        drop(encoded);
        if target.loss() == Loss::Regression {
            let values = outputs.column(0).map(|output| target.decode(output)).collect();
            return Predictions::Numbers { values, warnings };
        }
        let probabilities = self.probabilities(outputs);
        let predicted = self.decide(&probabilities, threshold);
        Predictions::Classes { classes: target.classes.clone(), predicted, probabilities, warnings }
    }

    pub(super) fn encode(
        &self,
        table: &Table,
        rows: &[u32],
    ) -> Result<(RowMatrix, Vec<Warning>), Error> {
        let mut encoded = RowMatrix::zeroed(rows.len(), self.encoder.layout.width());
        let warnings = self.encoder.encode(table, rows, &mut encoded, 0)?;
        Ok((encoded, warnings))
    }

    /// Before the temperature and the offsets.
    pub(super) fn outputs(&self, encoded: &RowMatrix, rows: &[u32]) -> Outputs {
        self.corrected(self.predictor.outputs(encoded, rows, Parallelism::Shared), encoded, rows)
    }

    pub(super) fn corrected(
        &self,
        mut outputs: Outputs,
        encoded: &RowMatrix,
        rows: &[u32],
    ) -> Outputs {
        if let Some((effects, (place, _))) = self.entities.as_ref().zip(self.encoder.entity()) {
            effects.add_to(&mut outputs, encoded, rows, place);
        }
        if let Some(intercept) = &self.intercept {
            intercept.add_to(&mut outputs, encoded, rows);
        }
        outputs
    }

    /// `[row × class]`.
    pub(super) fn probabilities(&self, outputs: Outputs) -> Array2<f32> {
        let (outputs, temperature) =
            (self.calibration.unweighted(outputs), self.calibration.temperature);
        if outputs.loss() != Loss::Binary {
            return outputs.into_probabilities(temperature).to_array();
        }
        // Each side from its own logit, so that a small probability keeps its digits.
        let pairs = outputs
            .column(0)
            .map(|logit| [1.0, -1.0].map(|sign| 1.0 / (1.0 + (sign * logit / temperature).exp())));
        Array2::from(pairs.collect::<Vec<_>>())
    }

    pub(super) fn decide(&self, probabilities: &Array2<f32>, threshold: Option<f64>) -> Vec<u32> {
        let (positive, weights) = (self.scorer.positive, self.calibration.decision_weights());
        let weight = |class: usize| weights.get(class).copied().unwrap_or(1.0);
        let classes = probabilities.rows().into_iter().map(|row| match threshold {
            Some(threshold) if f64::from(row[positive]) >= threshold => positive,
            Some(_) => 1 - positive,
            None => (1..row.len()).fold(0, |best, class| {
                if row[class] * weight(class) > row[best] * weight(best) { class } else { best }
            }),
        });
        classes.map(|class| class as u32).collect()
    }

    pub(super) fn check_threshold(&self, threshold: Option<f64>) -> Result<(), Error> {
        match threshold {
            Some(_) if self.scorer.target.loss() != Loss::Binary => Err(Error::at(
                "threshold",
                "conflicting_settings",
                "a threshold needs a model of two classes",
            )),
            Some(value) if !(0.0..=1.0).contains(&value) => Err(Error::at(
                "threshold",
                "out_of_range",
                format!("`threshold` must be from 0 to 1, but is {value}"),
            )),
            _ => Ok(()),
        }
    }
}
