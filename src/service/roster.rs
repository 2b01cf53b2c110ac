//! Who is training: the local pool, and the remote workers that were heard from lately. It is kept in
//! memory only, since each worker says who it is at every beat.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use uuid::Uuid;

use crate::domain::{
    Heartbeat, Kind, Lease, MAX_SLOTS, Page, Problem, Queue, Result, RunningJob, VERSION, Worker,
    host_name, now,
};

const MAX_WORKERS: usize = 10_000;
const MAX_NAME_BYTES: usize = 255;
/// A worker stays on the list for this many times `ack_wait` after its last word.
const LISTED_ACK_WAITS: u32 = 2;

/// Who may train a service's jobs.
#[derive(Clone, Debug)]
pub struct Staff {
    pub local_slots: usize,
    /// `None`: there are no remote workers.
    pub queue: Option<Queue>,
}

pub struct Roster {
    queue: Option<Queue>,
    local: Worker,
    started: Instant,
    remote: Mutex<BTreeMap<Uuid, Listed>>,
    /// When each remote run was last vouched for.
    heard: Mutex<HashMap<Lease, Instant>>,
}

struct Listed {
    worker: Worker,
    memory_bytes: u64,
    seen: Instant,
}

impl Roster {
    /// The `running` could not be heard while the service was down, so they start afresh.
    pub fn new(staff: Staff, running: &[Lease]) -> Self {
        let started = Instant::now();
        Self {
            queue: staff.queue,
            local: worker(Uuid::now_v7(), host_name(), false, staff.local_slots),
            started,
            remote: Mutex::default(),
            heard: Mutex::new(running.iter().map(|&lease| (lease, started)).collect()),
        }
    }

    pub fn queue(&self) -> Result<&Queue> {
        self.queue.as_ref().ok_or_else(|| {
            let detail = "this service takes no remote workers: it was started without `--nats`";
            Problem::new(Kind::Conflict, "no_remote_workers", detail)
        })
    }

    pub fn beat(&self, id: Uuid, heartbeat: Heartbeat) -> Result<&Queue> {
        let (queue, Heartbeat { name, slots, memory_bytes, runs, .. }) = (self.queue()?, heartbeat);
        let refusal =
            |field, detail| Err(Problem::new(Kind::Invalid, "out_of_range", detail).at(field));
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            let detail =
                format!("a worker's name is 1 to {MAX_NAME_BYTES} bytes of printable text");
            return refusal("name", detail);
        }
        if !(1..=MAX_SLOTS).contains(&slots) {
            return refusal("slots", format!("must be from 1 to {MAX_SLOTS}, but is {slots}"));
        }
        if id == self.local.id {
            return refusal("id", "this is the id of the service's own pool".to_owned());
        }

        let (mut remote, seen) = (self.remote.lock(), Instant::now());
        if !remote.contains_key(&id) {
            if remote.len() >= MAX_WORKERS {
                let detail = format!("this service already has {MAX_WORKERS} workers");
                return Err(Problem::new(Kind::TooMany, "too_many_workers", detail));
            }
            tracing::info!(worker = %id, name, slots, "a worker joined");
        }
        remote.insert(id, Listed { worker: worker(id, name, true, slots), memory_bytes, seen });
        let mut heard = self.heard.lock();
        // Only leases that the database has confirmed are there, which bounds their number.
        for lease in runs.into_iter().map(|run| Lease::of(id, run)) {
            heard.entry(lease).and_modify(|last| *last = seen);
        }
        Ok(queue)
    }

    pub fn remove(&self, id: Uuid) {
        if let Some(Listed { worker, .. }) = self.remote.lock().remove(&id) {
            tracing::info!(worker = %id, name = worker.name, "a worker left");
        }
    }

    pub fn hear(&self, lease: Lease) {
        self.heard.lock().insert(lease, Instant::now());
    }

    /// JetStream redelivers at least two thirds of `ack_wait` after a worker's last word, and a live
    /// worker speaks every third. Half tells a lost worker from a message that was published twice.
    pub fn is_alive(&self, lease: Lease) -> bool {
        self.heard.lock().get(&lease).is_some_and(|last| last.elapsed() < self.ack_wait() / 2)
    }

    /// Whether another remote worker has this much memory, or one may not have called yet.
    pub fn may_fit_elsewhere(&self, memory_bytes: u64) -> bool {
        self.started.elapsed() < self.ack_wait()
            || self.remote.lock().values().any(|listed| listed.memory_bytes >= memory_bytes)
    }

    pub fn has_local_slots(&self) -> bool {
        self.local.slots > 0
    }

    pub fn n_remote(&self) -> usize {
        self.remote.lock().len()
    }

    pub fn forget_the_silent(&self) {
        let is_recent = |last: &Instant| last.elapsed() < self.ack_wait() * LISTED_ACK_WAITS;
        self.heard.lock().retain(|_, last| is_recent(last));
        self.remote.lock().retain(|id, Listed { worker, seen, .. }| {
            let is_listed = is_recent(seen);
            if !is_listed {
                tracing::warn!(worker = %id, name = worker.name, "a worker fell silent");
            }
            is_listed
        });
    }

    /// The newest first. The cursor is a worker's id.
    pub fn page(
        &self,
        running: Vec<(Lease, RunningJob)>,
        after: Option<Uuid>,
        limit: usize,
    ) -> Page<Worker, Uuid> {
        let Self { local, remote, .. } = self;
        let mut workers: BTreeMap<_, _> =
            remote.lock().iter().map(|(&id, listed)| (id, listed.worker.clone())).collect();
        workers.insert(local.id, Worker { last_seen_at: now(), ..local.clone() });
        for (lease, job) in running {
            if let Some(worker) = workers.get_mut(&lease.worker.unwrap_or(local.id)) {
                worker.running.push(job);
            }
        }
        let older = workers.into_iter().rev().filter(|&(id, _)| after.is_none_or(|last| id < last));
        Page::of(older.take(limit + 1).collect(), limit)
    }

    fn ack_wait(&self) -> Duration {
        self.queue.as_ref().map_or(Duration::ZERO, Queue::ack_wait)
    }
}

fn worker(id: Uuid, name: String, remote: bool, slots: usize) -> Worker {
    Worker { id, name, remote, slots, version: VERSION, last_seen_at: now(), running: Vec::new() }
}
