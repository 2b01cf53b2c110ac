//! How a job's model fits the rows that it was trained and validated on.

use fitwell_engine::EvaluateOptions;
use uuid::Uuid;

use super::datasets::explain_deleted;
use super::models::Models;
use crate::domain::Result;
use crate::store::Download;

impl Models {
    /// A [`fitwell_engine::Fit`], as JSON.
    pub async fn fit(&self, id: Uuid, importance: bool) -> Result<Download> {
        let (model, job) = (self.get(id).await?, self.core.store.job(id).await?);
        let (spec, rows, answer) = (job.settings()?, job.row_counts()?, self.core.answer());
        let sources = self.datasets.sources(&spec.datasets()).await.map_err(explain_deleted)?;
        let bytes =
            sources.splitting_bytes() + model.fit_bytes(rows.train, rows.validation, importance);
        self.core
            .compute(bytes + self.uncached_bytes(&model), move |interrupt| {
                let options = EvaluateOptions { threshold: None, importance, interrupt };
                answer.json(&model.fit(&spec, &sources, &options)?)
            })
            .await
    }
}
