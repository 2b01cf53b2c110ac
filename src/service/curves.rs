//! A job's metrics as columns, ready to plot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::core::blocking;
use super::jobs::Jobs;
use crate::domain::{Document, Result};

const EPOCHS_PER_READ: usize = 2000;
/// What an epoch takes as it is read.
const BYTES_PER_READ_EPOCH: usize = 1000;
/// Those of [`Curves`] that are not scores, and room to thin one out for a plot.
const OTHER_COLUMNS: usize = 7;

/// One value an epoch for each metric, by name. NaN is written as `null`.
pub(super) type Side = BTreeMap<String, Vec<f64>>;
type Scores = BTreeMap<String, Option<f64>>;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Curves {
    pub epoch: Vec<u32>,
    #[schema(value_type = BTreeMap<String, Vec<Option<f64>>>)]
    pub train: Side,
    /// `null` if the job holds out no validation rows.
    #[schema(value_type = Option<BTreeMap<String, Vec<Option<f64>>>>)]
    pub validation: Option<Side>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, Vec<Option<f64>>>>)]
    pub train_dev: Option<Side>,
    #[schema(value_type = Vec<Option<f64>>)]
    pub penalty: Vec<f64>,
    #[schema(value_type = Vec<Option<f64>>)]
    pub weight_norm: Vec<f64>,
    #[schema(value_type = Vec<Option<f64>>)]
    pub learning_rate: Vec<f64>,
    #[schema(value_type = Vec<Option<f64>>)]
    pub elapsed_s: Vec<f64>,
    /// The best so far, by the monitored metric.
    pub best_epoch: Option<u32>,
}

/// A stored epoch. It is read by name, so metrics that the engine adds or drops need nothing here.
#[derive(Deserialize)]
struct Item {
    epoch: u32,
    train: Scores,
    validation: Option<Scores>,
    train_dev: Option<Scores>,
    penalty: Option<f64>,
    weight_norm: Option<f64>,
    learning_rate: Option<f64>,
    elapsed_s: Option<f64>,
    best_epoch: Option<u32>,
}

impl Jobs {
    /// With `only`, the other scores' columns are left empty. `render` runs off the async threads,
    /// within the same reservation of memory.
    pub async fn curves<T: Send + 'static>(
        &self,
        id: Uuid,
        only: Option<String>,
        render: impl FnOnce(Curves) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Fixed now, because a fast job could add epochs as quickly as they are read.
        let n_epochs = self.core.store.job(id).await?.progress.epoch as usize;
        let mut n_columns = OTHER_COLUMNS;
        for first in self.metrics(id, 0, 1).await?.items {
            let Item { train, validation, train_dev, .. } = serde_json::from_str(first.get())?;
            let sides = [Some(train), validation, train_dev].into_iter().flatten();
            n_columns +=
                sides.map(|scores| if only.is_some() { 1 } else { scores.len() }).sum::<usize>();
        }
        let bytes = n_epochs * n_columns * size_of::<f64>()
            + n_epochs.min(EPOCHS_PER_READ) * BYTES_PER_READ_EPOCH;
        let _memory = self.core.budget.reserve_for_request(bytes as u64).await?;

        let mut collector = Collector { curves: Curves::default(), n_epochs, only };
        for after in (0..n_epochs).step_by(EPOCHS_PER_READ) {
            let limit = EPOCHS_PER_READ.min(n_epochs - after);
            let page = self.metrics(id, after as u32, limit).await?;
            collector =
                blocking(move || page.items.iter().try_fold(collector, Collector::with)).await?;
        }
        let mut curves = collector.curves;
        if n_epochs == 0 {
            curves.train = Side::from([("loss".to_owned(), Vec::new())]);
            curves.validation = Some(curves.train.clone());
        }
        blocking(move || render(curves)).await
    }
}

struct Collector {
    curves: Curves,
    n_epochs: usize,
    only: Option<String>,
}

impl Collector {
    fn with(mut self, item: &Document) -> Result<Self> {
        let (item, curves): (Item, _) = (serde_json::from_str(item.get())?, &mut self.curves);
        let at = curves.epoch.len();
        // A metric that some epochs lack is `null` there, so every column is in step with `epoch`.
        let put = |column: &mut Vec<f64>, value: Option<f64>| {
            column.resize(self.n_epochs, f64::NAN);
            column[at] = value.unwrap_or(f64::NAN);
        };
        let put_all = |side: &mut Side, scores: Scores| {
            for (name, value) in scores {
                let is_wanted = self.only.as_ref().is_none_or(|only| *only == name);
                let column = side.entry(name).or_default();
                if is_wanted {
                    put(column, value);
                }
            }
        };
        put_all(&mut curves.train, item.train);
        for (side, scores) in
            [(&mut curves.validation, item.validation), (&mut curves.train_dev, item.train_dev)]
        {
            if let Some(scores) = scores {
                put_all(side.get_or_insert_default(), scores);
            }
        }
        put(&mut curves.penalty, item.penalty);
        put(&mut curves.weight_norm, item.weight_norm);
        put(&mut curves.learning_rate, item.learning_rate);
        put(&mut curves.elapsed_s, item.elapsed_s);
        curves.epoch.push(item.epoch);
        curves.best_epoch = item.best_epoch;
        Ok(self)
    }
}
