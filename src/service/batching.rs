//! Lets small predictions that arrive together go through their model together.
//!
//! For one row, most of a large model's time goes on fetching its weights, which several rows can
//! share. Nothing waits for company: a request only lets the others that are ready have their turn.

use std::sync::Arc;

use fitwell_engine::{CleanRows, Model, Predictions};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::domain::{Problem, Result};

/// A batch runs on an async thread, and must not hold it for long.
const MAX_REQUESTS: usize = 16;
/// The weights of a smaller model stay in a core's own cache.
const MIN_MODEL_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Batcher(Mutex<Vec<Waiting>>);

struct Waiting {
    model: Arc<Model>,
    rows: CleanRows,
    answer: oneshot::Sender<Predictions>,
}

impl Batcher {
    pub async fn predict(&self, model: &Arc<Model>, rows: CleanRows) -> Result<Predictions> {
        if model.bytes() < MIN_MODEL_BYTES {
            return Ok(model.predict_together(&[&rows]).remove(0));
        }
        let (answer, answered) = oneshot::channel();
        self.0.lock().push(Waiting { model: model.clone(), rows, answer });
        let turn = Turn { batcher: self, model };
        tokio::task::yield_now().await;
        drop(turn);
        answered.await.map_err(Problem::internal)
    }
}

/// Each request runs one batch of whatever then waits for its model, so none can be left behind. That
/// must happen even if the request is dropped.
struct Turn<'a> {
    batcher: &'a Batcher,
    model: &'a Arc<Model>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let is_alike = |waiting: &mut Waiting| Arc::ptr_eq(&waiting.model, self.model);
        let batch: Vec<_> =
            self.batcher.0.lock().extract_if(.., is_alike).take(MAX_REQUESTS).collect();
        let rows: Vec<_> = batch.iter().map(|waiting| &waiting.rows).collect();
        for (predictions, waiting) in self.model.predict_together(&rows).into_iter().zip(batch) {
            waiting.answer.send(predictions).ok();
        }
    }
}
