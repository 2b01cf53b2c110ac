//! How a model fits the rows that its job has already seen. No test row is read, so looking is free.

use fitwell_dataset::{ColumnType, Table};
use rand::seq::SliceRandom;
use serde::Serialize;
use utoipa::ToSchema;

use super::evaluate::{EvaluateOptions, Evaluation};
use super::predict::Model;
use crate::base::error::Error;
use crate::base::random::{Key, Purpose};
use crate::data::rows::{labelled, pick};
use crate::data::sources::Sources;
use crate::data::split::split;
use crate::loss::kind::Loss;
use crate::spec::Spec;

/// As many as a scatter plot can show.
const SAMPLE_ROWS: usize = 1000;

#[derive(Debug, Serialize, ToSchema)]
pub struct Fit {
    /// The columns that the model reads, in file order.
    pub features: Vec<String>,
    /// Sorted. Regression has none.
    pub classes: Vec<String>,
    /// As `evaluate` would score all the validation rows. `null` if there are none.
    pub validation: Option<Evaluation>,
    pub train_sample: Sample,
    pub validation_sample: Sample,
}

/// Up to 1,000 rows, drawn at random but always the same. A class is its place in `classes`.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Sample {
    pub actual: Vec<f64>,
    /// Only of a regression, whose predictions can be set against `actual`.
    pub predicted: Vec<f64>,
    /// Each feature's values, if the model reads exactly two and both are numbers.
    pub plane: Vec<Vec<f64>>,
}

impl Model {
    /// What [`Model::fit`] allocates, once the rows are split.
    pub fn fit_bytes(&self, train_rows: usize, validation_rows: usize, importance: bool) -> u64 {
        let sampling = self.predicting_bytes(train_rows.min(SAMPLE_ROWS));
        sampling.max(self.scoring_bytes(validation_rows, importance))
    }

    pub fn fit(
        &self,
        spec: &Spec,
        sources: &Sources,
        options: &EvaluateOptions,
    ) -> Result<Fit, Error> {
        let target = &self.scorer.target;
        let labels = target.labels(&sources.main, "target")?.values;
        let parts = split(spec, &sources.main, &labels, &mut Vec::new())?;
        let train_sample = self.sample(&sources.main, &labels, &parts.train)?;
        let (table, labels, rows) = match &sources.validation {
            Some(upload) => {
                let labels = target.labels(upload, "split.validation_dataset")?.values;
                let rows = labelled(&labels);
                (upload, labels, rows)
            }
            None => (&sources.main, labels, parts.validation),
        };
        let (mut validation, mut validation_sample) = (None, Sample::default());
        if !rows.is_empty() {
            validation = Some(self.evaluate_rows(table, &labels, &rows, options)?);
            validation_sample = self.sample(table, &labels, &rows)?;
        }
        let features = self.readings().into_iter().map(|reading| reading.name).collect();
        Ok(Fit {
            features,
            classes: target.classes.clone(),
            validation,
            train_sample,
            validation_sample,
        })
    }

    fn sample(&self, table: &Table, labels: &[f64], rows: &[u32]) -> Result<Sample, Error> {
        let (target, readings) = (&self.scorer.target, self.readings());
        let mut generator = Key::new(0, Purpose::TrainSample).generator();
        let mut rows = rows.to_vec().partial_shuffle(&mut generator, SAMPLE_ROWS).0.to_vec();
        rows.sort_unstable();
        let actual = pick(labels, &rows).map(|label| if target.log { label.exp() } else { label });
        let mut sample = Sample { actual: actual.collect(), ..Sample::default() };
        if target.loss() == Loss::Regression {
            let places: Vec<u32> = (0..rows.len() as u32).collect();
            let outputs = self.outputs(&self.encode(table, &rows)?.0, &places);
            sample.predicted = outputs.column(0).map(|output| target.decode(output)).collect();
        }
        if readings.len() == 2 && readings.iter().all(|read| read.kind == ColumnType::Number) {
            for column in readings.iter().filter_map(|reading| table.position(&reading.name)) {
                sample.plane.push(pick(&table.numbers(column)?, &rows).collect());
            }
        }
        Ok(sample)
    }
}
