//! How a job's model fits the rows that it was trained and validated on.

use fitwell_engine::EvaluateOptions;
use uuid::Uuid;

use super::models::explain_deleted;
use super::{Download, Service};
use crate::domain::Result;

impl Service {
    /// A [`fitwell_engine::Fit`], as JSON.
    pub async fn fit(&self, id: Uuid, importance: bool) -> Result<Download> {
        let (model, job) = (self.model(id).await?, self.store.job(id).await?);
        let (spec, rows, answer) = (job.settings()?, job.row_counts()?, self.answer());
        let sources = self.sources(&spec.datasets()).await.map_err(explain_deleted)?;
        let bytes =
            sources.splitting_bytes() + model.fit_bytes(rows.train, rows.validation, importance);
        self.compute(bytes + self.uncached_bytes(&model), move |interrupt| {
            let options = EvaluateOptions { threshold: None, importance, interrupt };
            answer.json(&model.fit(&spec, &sources, &options)?)
        })
        .await
    }
}
