//! Waiting on a job or a study: for its end, or for each of its events.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt, stream};
use uuid::Uuid;

use super::Service;
use super::watch::Watch;
use crate::domain::{Problem, Result, Status};

/// How long a cancel waits for runs to end, so that its answer usually shows them ended.
pub(super) const CANCEL_WAIT: Duration = Duration::from_secs(5);

impl Service {
    /// Reads it until it has ended, or `wait` is over.
    pub(super) async fn wait_for<T, F: Future<Output = Result<T>>>(
        &self,
        id: Uuid,
        wait: Duration,
        read: impl Fn() -> F,
        status: fn(&T) -> Status,
    ) -> Result<T> {
        if wait.is_zero() {
            return read().await;
        }
        let deadline = tokio::time::Instant::now() + wait;
        let mut watch = self.watchers.watch(id);
        loop {
            let found = read().await?;
            if status(&found).has_ended()
                || tokio::time::timeout_at(deadline, self.changed(&mut watch)).await != Ok(true)
            {
                return Ok(found);
            }
        }
    }

    /// `read` gives the events after a number, if there are any yet. The last event has no number.
    pub(super) fn follow<E, F: Future<Output = Result<Vec<E>>>>(
        self: Arc<Self>,
        id: Uuid,
        after: u32,
        read: impl Fn(Arc<Self>, u32) -> F + Copy,
        number: fn(&E) -> Option<u32>,
    ) -> impl Stream<Item = Result<E>> {
        let watch = self.watchers.watch(id);
        let batches = stream::try_unfold(Some((self, watch, after)), move |state| async move {
            let Some((service, mut watch, after)) = state else { return Ok(None) };
            let mut events = read(service.clone(), after).await?;
            while events.is_empty() && service.changed(&mut watch).await {
                events = read(service.clone(), after).await?;
            }
            let state = events.last().and_then(number).map(|after| (service, watch, after));
            Ok::<_, Problem>(Some((stream::iter(events.into_iter().map(Ok)), state)))
        });
        batches.try_flatten()
    }

    /// False if the service is stopping instead.
    async fn changed(&self, watch: &mut Watch) -> bool {
        self.stopping.run_until_cancelled(watch.changed()).await.is_some()
    }
}
