//! Wakes whoever is waiting on a job or a study when it changes, so that nobody polls the database.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;

#[derive(Clone, Default)]
pub struct Watchers(Arc<Mutex<HashMap<Uuid, watch::Sender<()>>>>);

/// Take it before reading the job, so that no change falls between the read and the wait.
pub struct Watch {
    job: Uuid,
    changes: watch::Receiver<()>,
    watchers: Watchers,
}

impl Watchers {
    pub fn watch(&self, job: Uuid) -> Watch {
        let changes = self.0.lock().entry(job).or_default().subscribe();
        Watch { job, changes, watchers: self.clone() }
    }

    pub fn notify(&self, job: Uuid) {
        if let Some(sender) = self.0.lock().get(&job) {
            sender.send_replace(());
        }
    }
}

impl Watch {
    pub async fn changed(&mut self) {
        // The sender stays in the map for as long as this receiver lives, so this cannot fail.
        self.changes.changed().await.ok();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut senders = self.watchers.0.lock();
        // Given up under the lock: two watches dropped at once must not each count the other.
        self.changes = watch::channel(()).1;
        if senders.get(&self.job).is_some_and(watch::Sender::is_closed) {
            senders.remove(&self.job);
        }
    }
}
