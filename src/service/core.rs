//! What every resource needs: the store, the settings, the memory budget and the signals.

use fitwell_dataset::Limits;
use fitwell_engine::Interrupt;

use super::memory::Budget;
use super::signals::Signals;
use crate::domain::Result;
use crate::store::{Ownership, Store};

#[derive(Clone, Debug)]
pub struct Settings {
    /// For jobs, requests and caches together.
    pub memory_bytes: u64,
    pub max_upload_bytes: u64,
    pub max_queued_jobs: u64,
    /// Its `table_bytes` and `room` are not used: the memory budget takes their place.
    pub limits: Limits,
}

pub struct Core {
    pub(super) store: Store,
    pub(super) settings: Settings,
    pub budget: Budget,
    pub(super) signals: Signals,
    /// Last, so that it is released only after the database.
    pub(super) _ownership: Ownership,
}

impl Core {
    /// Runs `work` off the async threads, once the memory that it needs is free. It is interrupted if
    /// its request is dropped or the service stops, and holds the memory until it has really ended.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        bytes: u64,
        work: impl FnOnce(Interrupt) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let memory = self.budget.reserve_for_request(bytes).await?;
        let unwanted = self.signals.stopping.child_token();
        let _when_dropped = unwanted.clone().drop_guard();
        blocking(move || {
            let _memory = memory;
            work(&|| unwanted.is_cancelled())
        })
        .await
    }
}

/// Runs work that would hold up the async threads. A panic in it fails only its request.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await?
}
