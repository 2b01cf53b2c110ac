//! A job's metrics as columns, ready to plot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Service, blocking};
use crate::domain::{Document, Result};

const EPOCHS_PER_READ: usize = 10_000;
/// As columns, and again as text.
const BYTES_PER_EPOCH: u64 = 1000;

/// One value an epoch for each metric, by name.
pub(super) type Side = BTreeMap<String, Vec<Option<f64>>>;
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
    pub penalty: Vec<Option<f64>>,
    pub weight_norm: Vec<Option<f64>>,
    pub learning_rate: Vec<Option<f64>>,
    pub elapsed_s: Vec<Option<f64>>,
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

impl Service {
    /// `render` runs off the async threads, within the same reservation of memory.
    pub async fn curves<T: Send + 'static>(
        &self,
        id: Uuid,
        render: impl FnOnce(Curves) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Fixed now, because a fast job could add epochs as quickly as they are read.
        let n_epochs = self.store.job(id).await?.progress.epoch as usize;
        let _memory = self.budget.reserve_for_request(n_epochs as u64 * BYTES_PER_EPOCH).await?;
        let mut curves = Curves::default();
        for after in (0..n_epochs).step_by(EPOCHS_PER_READ) {
            let limit = EPOCHS_PER_READ.min(n_epochs - after);
            let page = self.metrics(id, after as u32, limit).await?;
            curves = blocking(move || page.items.iter().try_fold(curves, Curves::with)).await?;
        }
        if n_epochs == 0 {
            curves.train = Side::from([("loss".to_owned(), Vec::new())]);
            curves.validation = Some(curves.train.clone());
        }
        blocking(move || render(curves)).await
    }
}

impl Curves {
    fn with(mut self, item: &Document) -> Result<Self> {
        let item: Item = serde_json::from_str(item.get())?;
        let n_before = self.epoch.len();
        extend(&mut self.train, item.train, n_before);
        let held_out =
            [(&mut self.validation, item.validation), (&mut self.train_dev, item.train_dev)];
        for (side, scores) in held_out {
            if let Some(scores) = scores {
                extend(side.get_or_insert_default(), scores, n_before);
            }
        }
        self.epoch.push(item.epoch);
        self.penalty.push(item.penalty);
        self.weight_norm.push(item.weight_norm);
        self.learning_rate.push(item.learning_rate);
        self.elapsed_s.push(item.elapsed_s);
        self.best_epoch = item.best_epoch;
        Ok(self)
    }
}

/// A metric that some epochs lack is `null` there, so every column stays in step with `epoch`.
fn extend(side: &mut Side, scores: Scores, n_before: usize) {
    for (name, value) in scores {
        side.entry(name).or_insert_with(|| vec![None; n_before]).push(value);
    }
    side.values_mut().for_each(|column| column.resize(n_before + 1, None));
}
