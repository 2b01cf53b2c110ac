//! How a job's model fits the rows that it was trained and validated on.

use fitwell_engine::Fit;
use uuid::Uuid;

use super::models::explain_deleted;
use super::{Service, blocking};
use crate::domain::Result;

impl Service {
    pub async fn fit(&self, id: Uuid, importance: bool) -> Result<Fit> {
        let (model, job) = (self.model(id).await?, self.store.job(id).await?);
        let spec = job.settings()?;
        let sources = self.sources(&spec.datasets()).await.map_err(explain_deleted)?;
        let bytes = sources.rows() * model.bytes_per_row() + model.bytes();
        let _memory = self.budget.reserve_for_request(bytes as u64).await?;
        blocking(move || Ok(model.fit(&spec, &sources, importance)?)).await
    }
}
