//! Opening a job's tables, whether they are in the data directory or in a worker's cache.

use std::sync::Arc;

use fitwell_dataset::Table;
use fitwell_engine::{DatasetIds, Sources};
use uuid::Uuid;

use crate::domain::Result;

/// The tables that a job names, each got from `open`.
pub async fn open_sources<F>(ids: &DatasetIds, open: impl Fn(Uuid) -> F) -> Result<Sources>
where
    F: Future<Output = Result<Arc<Table>>>,
{
    let mut sources = Sources { main: open(ids.main).await?, validation: None, test: None };
    if let Some(id) = ids.validation {
        sources.validation = Some(open(id).await?);
    }
    if let Some(id) = ids.test {
        sources.test = Some(open(id).await?);
    }
    Ok(sources)
}
