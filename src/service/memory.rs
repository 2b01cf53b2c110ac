//! The memory budget. Work reserves what it expects to need before it starts, and waits if that is
//! not free. Whoever fits goes first, so one that waits holds up nobody.
//!
//! Of the whole, the caches of idle data and of models get a sixteenth each. Jobs and requests share
//! the rest. Jobs may take three quarters of the whole, and the last 64th is kept for small requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fitwell_engine::Memory;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::domain::{Kind, Problem, Result, size};

const MAX_SMALL_BYTES: u64 = 1 << 20;
const MAX_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Budget(Arc<Ledger>);

#[derive(Debug)]
struct Ledger {
    bytes: u64,
    used: Mutex<Used>,
    /// For all that wait for a reservation.
    freed: Notify,
    /// For whoever claims jobs.
    queue_changed: Arc<Notify>,
}

#[derive(Debug, Default)]
struct Used {
    by_all: u64,
    by_jobs: u64,
    peak: u64,
    do_requests_crowd_jobs: bool,
}

/// Memory that is given back when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: Budget,
    is_job: bool,
    /// Changed only under the ledger's lock.
    bytes: AtomicU64,
}

impl Budget {
    pub(super) fn new(bytes: u64, queue_changed: Arc<Notify>) -> Self {
        Self(Arc::new(Ledger {
            bytes,
            used: Mutex::default(),
            freed: Notify::new(),
            queue_changed,
        }))
    }

    /// The size of each of the two caches.
    pub fn cache_bytes(&self) -> u64 {
        self.0.bytes / 16
    }

    pub(super) fn max_job_bytes(&self) -> u64 {
        self.0.bytes / 4 * 3
    }

    pub(super) fn max_request_bytes(&self) -> u64 {
        self.shared_bytes() - self.0.bytes / 64
    }

    fn shared_bytes(&self) -> u64 {
        self.0.bytes - 2 * self.cache_bytes()
    }

    /// The queue is told when this has grown.
    pub(super) fn free_job_bytes(&self) -> u64 {
        let mut used = self.0.used.lock();
        let (of_jobs, of_all) = (
            self.max_job_bytes() - used.by_jobs,
            self.max_request_bytes().saturating_sub(used.by_all),
        );
        used.do_requests_crowd_jobs = of_all < of_jobs;
        of_jobs.min(of_all)
    }

    /// Now, and at the most so far.
    pub(super) fn reserved_bytes(&self) -> (u64, u64) {
        let used = self.0.used.lock();
        (used.by_all, used.peak)
    }

    /// A refusal names the setting that would save the most.
    pub(super) fn check_job(&self, memory: &Memory) -> Result<()> {
        let limit = self.max_job_bytes();
        let (field, advice) = if memory.total() <= limit {
            return Ok(());
        } else if memory.total() - memory.diagnosis <= limit {
            (
                "diagnosis.reference",
                "it would fit without the probe, so set `diagnosis.reference` to \"none\"",
            )
        } else if memory.rows > memory.network {
            (
                "dataset",
                "most is for the rows, so upload fewer or name columns in `features.ignore`",
            )
        } else {
            (
                "model.hidden",
                "most is for the network, so use a smaller `model.hidden`, `model.conv`, `model.ensemble` or `optimizer.batch_size`, or fewer columns and categories",
            )
        };
        Err(self.job_too_large(memory.total(), advice).at(field))
    }

    pub(super) fn job_too_large(&self, bytes: u64, advice: &str) -> Problem {
        let (needed, limit) = (size(bytes), size(self.max_job_bytes()));
        let detail = format!(
            "the job needs about {needed} of memory, but this service allows a job {limit}; {advice}, or raise the service's `--memory`"
        );
        Problem::new(Kind::Invalid, "out_of_memory", detail)
    }

    /// `None` if it could never fit.
    pub(super) async fn reserve_for_job(&self, bytes: u64) -> Option<Reservation> {
        if bytes > self.max_job_bytes() { None } else { Some(self.reserve(bytes, true).await) }
    }

    pub(super) async fn reserve_for_request(&self, bytes: u64) -> Result<Reservation> {
        if bytes > self.max_request_bytes() {
            let (needed, limit) = (size(bytes), size(self.max_request_bytes()));
            let detail = format!(
                "this needs about {needed} of memory, but the service's `--memory` allows a request {limit}"
            );
            return Err(Problem::new(Kind::Invalid, "out_of_memory", detail));
        }
        tokio::time::timeout(MAX_WAIT, self.reserve(bytes, false)).await.map_err(|_| {
            let detail = format!("other work holds the {} of memory that this needs", size(bytes));
            Problem::new(Kind::Unavailable, "memory_busy", detail)
        })
    }

    async fn reserve(&self, bytes: u64, is_job: bool) -> Reservation {
        let reservation = Reservation { budget: self.clone(), is_job, bytes: AtomicU64::new(0) };
        loop {
            // It hears of all that is freed from now on, even before it is awaited.
            let freed = self.0.freed.notified();
            if reservation.grow_to(bytes) {
                return reservation;
            }
            freed.await;
        }
    }
}

impl Reservation {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    /// False if that much is not free now. It never waits, since two that did could wait for each other.
    pub(super) fn grow_to(&self, bytes: u64) -> bool {
        if bytes <= self.bytes() {
            return true;
        }
        let (budget, mut used) = (&self.budget, self.budget.0.used.lock());
        let more = bytes.saturating_sub(self.bytes());
        let limit = if bytes <= MAX_SMALL_BYTES {
            budget.shared_bytes()
        } else {
            budget.max_request_bytes()
        };
        let by_jobs = used.by_jobs.saturating_add(if self.is_job { more } else { 0 });
        let fits = used.by_all.saturating_add(more) <= limit && by_jobs <= budget.max_job_bytes();
        if fits {
            (used.by_all, used.by_jobs) = (used.by_all + more, by_jobs);
            used.peak = used.peak.max(used.by_all);
            self.bytes.fetch_add(more, Ordering::Relaxed);
        }
        fits
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let (ledger, bytes) = (&self.budget.0, self.bytes());
        if bytes == 0 {
            return;
        }
        let mut used = ledger.used.lock();
        used.by_all -= bytes;
        used.by_jobs -= if self.is_job { bytes } else { 0 };
        if self.is_job || used.do_requests_crowd_jobs {
            ledger.queue_changed.notify_one();
        }
        ledger.freed.notify_waiters();
    }
}

/// The machine's memory, or the limit of this process's control group where that is lower.
pub fn machine_memory_bytes() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let of_process = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), false);
        system.process(pid)?.cgroup_limits()
    });
    let limit = of_process.or_else(|| system.cgroup_limits()).map(|limits| limits.total_memory);
    Some(system.total_memory().min(limit.unwrap_or(u64::MAX))).filter(|&bytes| bytes > 0)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MIB: u64 = 1 << 20;

    #[tokio::test]
    async fn one_that_waits_holds_up_nobody_and_goes_once_it_fits() {
        let budget = Budget::new(640 * MIB, Arc::default());
        let at_once = |bytes| budget.reserve_for_request(bytes).now_or_never().map(Result::unwrap);
        let job = budget.reserve_for_job(480 * MIB).await;
        let mut large = Box::pin(budget.reserve_for_request(100 * MIB));
        assert!((&mut large).now_or_never().is_none());

        let rest = at_once(70 * MIB).unwrap();
        assert!(at_once(2 * MIB).is_none() && !rest.grow_to(71 * MIB));
        let small = Vec::from_iter((0..11).map_while(|_| at_once(MIB)));
        assert_eq!(small.len(), 10);

        drop((job, small));
        assert_eq!(large.now_or_never().unwrap().unwrap().bytes(), 100 * MIB);
        assert!(rest.grow_to(71 * MIB));
        assert_eq!(budget.reserved_bytes(), (71 * MIB, 560 * MIB));
    }
}
