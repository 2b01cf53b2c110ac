//! Tells whoever waits that a job or a study has changed. Each signal is only a hint: the database is the truth.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt, stream};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::telemetry::Telemetry;
use super::watch::{Watch, Watchers};
use crate::domain::{Claim, Problem, Result, Status};

/// How long a cancel waits for runs to end, so that its answer usually shows them ended.
pub const CANCEL_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Signals {
    pub watchers: Watchers,
    /// For the local pool: a claim may now succeed.
    pub queue_changed: Arc<Notify>,
    /// For whoever publishes jobs to remote workers.
    pub job_added: Notify,
    /// For whoever ends the jobs that are cancelled between two runs.
    pub job_cancelled: Notify,
    pub stopping: CancellationToken,
    pub telemetry: Telemetry,
}

impl Signals {
    pub fn job_queued(&self) {
        self.queue_changed.notify_one();
        self.job_added.notify_one();
    }

    pub fn job_began(&self, claim: &Claim) {
        self.watchers.notify(claim.lease.job);
        self.wake_study(claim.study);
    }

    /// Its message is still in the stream, so only the local pool needs telling.
    pub fn job_requeued(&self, id: Uuid) {
        self.watchers.notify(id);
        self.queue_changed.notify_one();
        self.job_cancelled.notify_one();
    }

    /// Tells a job's study, if it has one, that the job has begun or ended.
    pub fn wake_study(&self, study: Option<Uuid>) {
        if let Some(study) = study {
            self.watchers.notify(study);
        }
    }

    pub fn job_ended(&self, id: Uuid, status: Status) {
        tracing::info!(job = %id, status = status.as_str(), "job ended");
        self.telemetry.job_ended(status);
        self.watchers.notify(id);
        self.queue_changed.notify_one();
    }

    /// Reads it until it has ended, or `wait` is over.
    pub async fn wait_for<T, F: Future<Output = Result<T>>>(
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
                || tokio::time::timeout_at(deadline, changed(&mut watch, &self.stopping)).await
                    != Ok(true)
            {
                return Ok(found);
            }
        }
    }

    /// `read` gives the events after a number, if there are any yet. The last event has no number.
    pub fn follow<E, F, R>(
        &self,
        id: Uuid,
        after: u32,
        read: R,
        number: fn(&E) -> Option<u32>,
    ) -> impl Stream<Item = Result<E>> + use<E, F, R>
    where
        F: Future<Output = Result<Vec<E>>>,
        R: Fn(u32) -> F,
    {
        let state = (read, self.watchers.watch(id), self.stopping.clone(), after);
        let batches = stream::try_unfold(Some(state), move |state| async move {
            let Some((read, mut watch, stopping, after)) = state else { return Ok(None) };
            let mut events = read(after).await?;
            while events.is_empty() && changed(&mut watch, &stopping).await {
                events = read(after).await?;
            }
            let state = events.last().and_then(number).map(|after| (read, watch, stopping, after));
            Ok::<_, Problem>(Some((stream::iter(events.into_iter().map(Ok)), state)))
        });
        batches.try_flatten()
    }
}

/// False if the service is stopping instead.
async fn changed(watch: &mut Watch, stopping: &CancellationToken) -> bool {
    stopping.run_until_cancelled(watch.changed()).await.is_some()
}
