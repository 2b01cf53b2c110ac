//! How much each feature matters: the rise in the loss when its values are shuffled among the rows.

use std::ops::Range;

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Model, outputs_for_a_request};
use crate::data::Side;
use crate::network::{Cut, Outputs, Records};
use crate::random::{Key, Purpose};
use crate::{Error, Interrupt};

/// Each feature is measured on so many rows, going round a smaller table again: the most that keep
/// the multiply-adds of all features together, and the shuffled records, within these.
const ROWS: Range<usize> = 512..4096;
const MAX_WORK: usize = 400_000_000_000;
const MAX_RECORD_VALUES: usize = 8_000_000;
const MAX_ROUNDS: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Importance {
    pub column: String,
    /// How much the loss rises when this column's values are shuffled among the rows.
    pub loss_increase: f64,
}

/// Rows whose features can be swapped for others'.
struct Mixed<'a> {
    records: Records,
    rows: Vec<u32>,
    /// Each member, cut, with its first layer's sums for these rows. Empty if whole members are as quick.
    cuts: Vec<(Cut<'a>, Records)>,
}

impl Mixed<'_> {
    /// Gives each row the values that its `source` has at `places`.
    fn take(&mut self, places: Range<usize>, from: &Records, sources: &[u32]) {
        for (row, &source) in sources.iter().enumerate() {
            self.records.row_mut(row)[places.clone()]
                .copy_from_slice(&from.row(source)[places.clone()]);
        }
    }
}

impl Model {
    pub(super) fn importance(
        &self,
        records: &Records,
        side: &Side,
        interrupt: Interrupt,
    ) -> Result<Vec<Importance>, Error> {
        let is_cut = Cut::pays(self.members[0].architecture());
        self.importance_by(is_cut, records, side, interrupt)
    }

    pub(super) fn importance_bytes(&self, n_rows: usize) -> u64 {
        let architecture = self.members[0].architecture();
        let n_rows = self.importance_rows().min(MAX_ROUNDS * n_rows);
        let sums = 4 * n_rows * architecture.layers()[0].outputs * (self.members.len() + 1);
        let cuts = if Cut::pays(architecture) { sums + self.bytes() } else { 0 };
        self.predicting_bytes(n_rows) + cuts as u64
    }

    fn importance_rows(&self) -> usize {
        let architecture = self.members[0].architecture();
        let work = if Cut::pays(architecture) {
            Cut::rest_of(architecture).work_per_row()
        } else {
            architecture.work_per_row()
        };
        let by_work = MAX_WORK / (work * self.members.len() * self.encoder.features.len()).max(1);
        by_work
            .min(MAX_RECORD_VALUES / self.encoder.layout.width().max(1))
            .clamp(ROWS.start, ROWS.end)
    }

    fn importance_by(
        &self,
        is_cut: bool,
        records: &Records,
        side: &Side,
        interrupt: Interrupt,
    ) -> Result<Vec<Importance>, Error> {
        let (key, n_rows) = (Key::new(0, Purpose::Importance), self.importance_rows());
        let (own, rounds) =
            (side.sample(n_rows, key), (n_rows / side.rows.len()).clamp(1, MAX_ROUNDS));
        let (own_rows, targets) = (own.rows.repeat(rounds), own.targets.repeat(rounds));
        let donors: Vec<u32> =
            (0..rounds).flat_map(|round| own.sample(n_rows, key.with(round)).rows).collect();
        let go_on = || {
            if interrupt() {
                Err(Error::new("interrupted", "it is no longer wanted"))
            } else {
                Ok(())
            }
        };

        let width = self.encoder.layout.width();
        let rows = (0..own_rows.len() as u32).collect();
        let mut mixed =
            Mixed { records: Records::zeroed(own_rows.len(), width), rows, cuts: Vec::new() };
        mixed.take(0..width, records, &own_rows);
        for member in self.members.iter().filter(|_| is_cut) {
            let cut = Cut::of(member);
            let mut sums = Records::zeroed(own_rows.len(), cut.width());
            for (row, &source) in own_rows.iter().enumerate() {
                go_on()?;
                cut.add(sums.row_mut(row), records.row(source), 0..width, 1.0);
            }
            mixed.cuts.push((cut, sums));
        }

        let loss = |mixed: &Mixed, changed: &[Range<usize>]| {
            let outputs = match is_cut {
                true => self.cut_outputs(mixed, records, &own_rows, changed),
                false => self.outputs(&mixed.records, &mixed.rows),
            };
            self.scorer.score(&outputs, &targets, self.calibration.temperature).scores.cost()
        };
        let (unshuffled, mut importance) = (loss(&mixed, &[]), Vec::new());
        for feature in &self.encoder.features {
            go_on()?;
            feature.places().for_each(|places| mixed.take(places, records, &donors));
            let loss_increase = loss(&mixed, &Vec::from_iter(feature.places())) - unshuffled;
            importance.push(Importance { column: feature.reading.name.clone(), loss_increase });
            feature.places().for_each(|places| mixed.take(places, records, &own_rows));
        }
        importance.sort_by(|a, b| b.loss_increase.total_cmp(&a.loss_increase));
        Ok(importance)
    }

    /// The outputs of `mixed`, which differs from `own_rows` of `records` only where it was `changed`.
    fn cut_outputs(
        &self,
        mixed: &Mixed,
        records: &Records,
        own_rows: &[u32],
        changed: &[Range<usize>],
    ) -> Outputs {
        let head = self.scorer.target.head();
        let mut total = Array2::zeros((own_rows.len(), head.outputs()));
        for (cut, unshuffled) in &mixed.cuts {
            let mut sums = Records::zeroed(own_rows.len(), cut.width());
            for (&row, &source) in mixed.rows.iter().zip(own_rows) {
                let (sums, old, new) =
                    (sums.row_mut(row as usize), records.row(source), mixed.records.row(row));
                sums.copy_from_slice(unshuffled.row(row));
                for places in
                    changed.iter().filter(|&places| old[places.clone()] != new[places.clone()])
                {
                    cut.add(sums, old, places.clone(), -1.0);
                    cut.add(sums, new, places.clone(), 1.0);
                }
            }
            total += &outputs_for_a_request(&[&cut.rest], &sums, &mixed.rows).to_array();
        }
        let mean = Outputs::from_array(head, (total / mixed.cuts.len() as f32).view());
        self.corrected(mean, &mixed.records, &mixed.rows)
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
    fn cut_members_give_what_whole_ones_do_and_either_can_be_stopped() {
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
        let table =
            Table::from_columns(columns.map(|(name, values)| (name.to_owned(), values)).into());
        let sources = Sources { main: Arc::new(table), validation: None, test: None };
        for model in [
            json!({"hidden": [24, 8]}),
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
            let by = |is_cut, stop| {
                model.importance_by(is_cut, &data.records, &data.train, &move || stop)
            };
            let (whole, cut) = (by(false, false).unwrap(), by(true, false).unwrap());
            assert_eq!(whole[3].column, "idle");
            for (whole, cut) in whole.iter().zip(&cut) {
                assert!(
                    (whole.loss_increase - cut.loss_increase).abs() < 1e-4,
                    "{whole:?} {cut:?}"
                );
            }
            assert!(by(false, true).is_err() && by(true, true).is_err());
        }
    }
}
