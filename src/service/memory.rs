//! The memory budget. Work reserves what it expects to need before it starts, and waits if that is
//! not free.
//!
//! Of the whole, the caches of idle data and of models get a sixteenth each. Jobs and requests share
//! the rest, of which jobs may take three quarters of the whole: requests always have an eighth.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::domain::{Problem, Result, size};

/// A semaphore hands out at most 2³² permits at once, so one permit stands for this many bytes.
const UNIT_BYTES: u64 = 16 << 10;
/// Requests this small reserve nothing, so that they never queue behind a large one.
const NEGLIGIBLE_BYTES: u64 = 1 << 20;
const MAX_WAIT: Duration = Duration::from_secs(60);

pub struct Budget {
    n_units: u32,
    shared: Arc<Semaphore>,
    jobs: Arc<Semaphore>,
    freed: Arc<Notify>,
}

/// Memory that is given back when this is dropped.
pub struct Reservation {
    permits: Vec<OwnedSemaphorePermit>,
    freed: Arc<Notify>,
}

impl Budget {
    /// `freed` is told whenever memory is given back.
    pub(super) fn new(bytes: u64, freed: Arc<Notify>) -> Self {
        let n_units = u32::try_from(bytes / UNIT_BYTES).unwrap_or(u32::MAX);
        let (shared, jobs) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
        let budget = Self { n_units, shared, jobs, freed };
        budget.shared.add_permits(budget.shared_units() as usize);
        budget.jobs.add_permits(budget.job_units() as usize);
        budget
    }

    /// The size of each of the two caches.
    pub fn cache_bytes(&self) -> u64 {
        u64::from(self.n_units / 16) * UNIT_BYTES
    }

    pub(super) fn max_job_bytes(&self) -> u64 {
        u64::from(self.job_units()) * UNIT_BYTES
    }

    pub(super) fn max_request_bytes(&self) -> u64 {
        u64::from(self.shared_units()) * UNIT_BYTES
    }

    pub(super) fn free_request_bytes(&self) -> u64 {
        self.shared.available_permits() as u64 * UNIT_BYTES
    }

    pub(super) fn free_job_bytes(&self) -> u64 {
        self.jobs.available_permits().min(self.shared.available_permits()) as u64 * UNIT_BYTES
    }

    pub(super) fn reserved_bytes(&self) -> u64 {
        self.max_request_bytes() - self.free_request_bytes()
    }

    pub(super) fn check_job(&self, bytes: u64) -> Result<()> {
        if bytes <= self.max_job_bytes() {
            return Ok(());
        }
        let detail = format!(
            "the job needs about {} of memory, but this service allows a job {}; use a smaller \
             `model.hidden`, `model.conv` or `optimizer.batch_size`, or raise the service's `--memory`",
            size(bytes),
            size(self.max_job_bytes())
        );
        Err(Problem::new(422, "out_of_memory", detail).at("model.hidden"))
    }

    pub(super) async fn reserve_for_job(&self, bytes: u64) -> Result<Reservation> {
        self.check_job(bytes)?;
        self.reserve(&[&self.jobs, &self.shared], units(bytes)).await
    }

    pub(super) async fn reserve_for_request(&self, bytes: u64) -> Result<Reservation> {
        if bytes <= NEGLIGIBLE_BYTES {
            return self.reserve(&[], 0).await;
        }
        if bytes > self.max_request_bytes() {
            let (needed, limit) = (size(bytes), size(self.max_request_bytes()));
            let detail = format!(
                "this needs about {needed} of memory, but the service's `--memory` allows a request {limit}"
            );
            return Err(Problem::new(422, "out_of_memory", detail));
        }
        let n_units = units(bytes);
        let reserved = tokio::time::timeout(MAX_WAIT, self.reserve(&[&self.shared], n_units)).await;
        reserved.unwrap_or_else(|_| {
            let detail = format!("other work holds the {} of memory that this needs", size(bytes));
            Err(Problem::new(503, "memory_busy", detail))
        })
    }

    async fn reserve(&self, from: &[&Arc<Semaphore>], n_units: u32) -> Result<Reservation> {
        let mut reservation = Reservation { permits: Vec::new(), freed: self.freed.clone() };
        for &semaphore in from {
            let permit = semaphore.clone().acquire_many_owned(n_units).await;
            reservation.permits.push(permit.map_err(Problem::internal)?);
        }
        Ok(reservation)
    }

    fn shared_units(&self) -> u32 {
        self.n_units / 8 * 7
    }

    fn job_units(&self) -> u32 {
        self.n_units / 4 * 3
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.permits.is_empty() {
            self.permits.clear();
            self.freed.notify_one();
        }
    }
}

fn units(bytes: u64) -> u32 {
    u32::try_from(bytes.div_ceil(UNIT_BYTES)).unwrap_or(u32::MAX)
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
