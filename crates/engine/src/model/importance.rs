//! Permutation importance (Breiman, 2001): the rise in the loss when a feature's values are shuffled among the rows.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::predict::Model;
use crate::base::error::Error;
use crate::base::interrupt::Interrupt;
use crate::base::random::{Key, Purpose};
use crate::data::rows::LabelledRows;
use crate::kernel::RowMatrix;

/// Each feature is measured on so many rows, going round a smaller table again: the most that keep
/// the multiply-adds of all features together, and the shuffled values, within these.
const ROWS: Range<usize> = 512..4096;
const MAX_WORK: usize = 400_000_000_000;
const MAX_SHUFFLED_VALUES: usize = 8_000_000;
const MAX_ROUNDS: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Importance {
    pub column: String,
    /// How much the loss rises when this column's values are shuffled among the rows.
    pub loss_increase: f64,
}

impl Model {
    pub(super) fn importance_bytes(&self, n_rows: usize) -> u64 {
        let n_rows = self.importance_rows().min(MAX_ROUNDS * n_rows);
        let cost = self.predictor.cost(n_rows);
        // The scoring before it has counted the scratch space.
        self.predicting_bytes(n_rows) + cost.swapper_bytes as u64 - cost.scratch_bytes as u64
    }

    fn importance_rows(&self) -> usize {
        let by_work = MAX_WORK / (self.cost.work_per_swap * self.encoder.features.len()).max(1);
        by_work
            .min(MAX_SHUFFLED_VALUES / self.encoder.layout.width().max(1))
            .clamp(ROWS.start, ROWS.end)
    }

    pub(super) fn importance(
        &self,
        encoded: &RowMatrix,
        side: &LabelledRows,
        interrupt: Interrupt,
    ) -> Result<Vec<Importance>, Error> {
        let (key, n_rows) = (Key::new(0, Purpose::Importance), self.importance_rows());
        let (own, rounds) =
            (side.sample(n_rows, key), (n_rows / side.rows.len()).clamp(1, MAX_ROUNDS));
        let (own_rows, targets) = (own.rows.repeat(rounds), own.targets.repeat(rounds));
        let donors: Vec<u32> =
            (0..rounds).flat_map(|round| own.sample(n_rows, key.with(round)).rows).collect();
        let take = |mixed: &mut RowMatrix, places: Range<usize>, sources: &[u32]| {
            for (row, &source) in sources.iter().enumerate() {
                mixed.row_mut(row)[places.clone()]
                    .copy_from_slice(&encoded.row(source)[places.clone()]);
            }
        };
        let (mut mixed, all) = (
            RowMatrix::zeroed(own_rows.len(), encoded.width),
            Vec::from_iter(0..own_rows.len() as u32),
        );
        take(&mut mixed, 0..encoded.width, &own_rows);
        let swapper = self.predictor.swapper(encoded, &own_rows, interrupt);
        let loss = |mixed: &RowMatrix, changed: &[Range<usize>]| {
            let outputs = match &swapper {
                Some(swapper) => self.corrected(swapper(mixed, changed), mixed, &all),
                None => self.outputs(mixed, &all),
            };
            self.scorer.score(&outputs, &targets, self.calibration.temperature).scores.cost()
        };
        let (unshuffled, mut importance) = (loss(&mixed, &[]), Vec::new());
        for feature in &self.encoder.features {
            if interrupt() {
                return Err(Error::interrupted());
            }
            feature.places().for_each(|places| take(&mut mixed, places, &donors));
            let loss_increase = loss(&mixed, &Vec::from_iter(feature.places())) - unshuffled;
            importance.push(Importance { column: feature.reading.name.clone(), loss_increase });
            feature.places().for_each(|places| take(&mut mixed, places, &own_rows));
        }
        importance.sort_by(|a, b| b.loss_increase.total_cmp(&a.loss_increase));
        Ok(importance)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fitwell_dataset::{Table, Values};
    use serde_json::json;

    use super::*;
    use crate::{Request, Sources, Trainer, plan, prepare};

    #[test]
    fn a_swapper_gives_what_the_whole_model_does_and_importance_can_be_stopped() {
        let number = |column: usize| {
            Vec::from_iter((0..600).map(|row| Key(7).with(column).with(row).unit()))
        };
        let category = |levels: usize| {
            Values::Category((0..600).map(|row| format!("c{}", row % levels)).collect())
        };
        let target = (0..)
            .zip(number(0))
            .map(|(row, x)| 3.0 * x * x + f64::from(row % 3 == 0) + f64::from(row % 50 < 20));
        let columns = [
            ("x", Values::Number(number(0))),
            ("idle", Values::Number(number(1))),
            ("few", category(3)),
            ("many", category(50)),
            ("y", Values::Number(target.collect())),
        ];
        // A swapper pays only where one column is a small part of the work.
        let idle = (2..22).map(|column| (format!("z{column}"), Values::Number(number(column))));
        let named = columns.into_iter().map(|(name, values)| (name.to_owned(), values));
        let table = Table::from_columns(named.chain(idle).collect());
        let sources = Sources { main: Arc::new(table), validation: None, test: None };
        for model in [
            json!({"hidden": [24, 8], "residual": true}),
            json!({"hidden": [20], "batch_norm": true}),
            json!({"hidden": []}),
        ] {
            let body = json!({
                "dataset": uuid::Uuid::nil(), "target": "y", "split": {"by": "rows"}, "model": model,
                "optimizer": {"epochs": 30, "learning_rate": 0.02},
            });
            let spec = plan(&Request::parse(body).unwrap(), &sources).unwrap().spec;
            let data = Arc::new(prepare(&spec, &sources).unwrap());
            let model = Trainer::new(&spec, data.clone()).run(1, &|| false, &|_| ()).unwrap().model;
            let (encoded, rows) = (&data.encoded, &data.train.rows);
            let swapper = model.predictor.swapper(encoded, rows, &|| false).unwrap();
            for feature in &model.encoder.features[..4] {
                let mut mixed = RowMatrix::zeroed(rows.len(), encoded.width);
                for (&row, &donor) in rows.iter().zip(rows.iter().rev()) {
                    let cells = mixed.row_mut(row as usize);
                    cells.copy_from_slice(encoded.row(row));
                    feature
                        .places()
                        .for_each(|at| cells[at.clone()].copy_from_slice(&encoded.row(donor)[at]));
                }
                let swapped = swapper(&mixed, &Vec::from_iter(feature.places())).to_array();
                let errors = swapped - model.outputs(&mixed, rows).to_array();
                assert!(errors.iter().all(|error| error.abs() < 1e-4), "{}", feature.reading.name);
            }
            assert!(model.importance(encoded, &data.train, &|| true).is_err());
        }
    }
}
