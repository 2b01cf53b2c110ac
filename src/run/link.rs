//! What passes between a job's own thread and the task that reports for it. The thread only ever
//! takes an uncontended lock, unless reporting has fallen a whole buffer behind.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fitwell_engine::{EpochMetrics, StoppedBy};
use parking_lot::{Condvar, Mutex};

use crate::domain::{Checkpoint, Directive, Epoch, Phase, Report, Result};

/// Each takes about a kilobyte, which no reservation covers.
const MAX_BUFFERED_EPOCHS: usize = 1 << 12;
/// Checkpoints are this many times their own cost apart, so they take about 2% of a run.
const CHECKPOINT_SPACING: u32 = 50;
/// A checkpoint that waited out a full disk says nothing about the cost of the next.
const MAX_CHECKPOINT_SPACING: Duration = Duration::from_secs(600);

pub struct Link {
    outbox: Mutex<Outbox>,
    emptied: Condvar,
    stop: OnceLock<StoppedBy>,
    abandoned: AtomicBool,
    checkpoint_interval: Duration,
}

struct Outbox {
    /// Its epochs are kept apart, so that the job's thread does not write their JSON.
    report: Report,
    epochs: Vec<EpochMetrics>,
    /// `None` from the making of a checkpoint until it is stored.
    next_checkpoint: Option<Instant>,
    making_cost: Duration,
}

impl Link {
    pub fn new(checkpoint_interval: Duration) -> Self {
        let outbox = Outbox {
            report: Report::default(),
            epochs: Vec::new(),
            next_checkpoint: Some(Instant::now() + checkpoint_interval),
            making_cost: Duration::ZERO,
        };
        Self {
            outbox: Mutex::new(outbox),
            emptied: Condvar::new(),
            stop: OnceLock::new(),
            abandoned: AtomicBool::new(false),
            checkpoint_interval,
        }
    }

    pub fn stop(&self) -> Option<StoppedBy> {
        self.stop.get().copied()
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }

    pub fn begin_training(&self, rows_per_epoch: u64) {
        let report = &mut self.outbox.lock().report;
        (report.phase, report.rows_per_epoch) = (Some(Phase::Training), rows_per_epoch);
    }

    pub fn begin_diagnosing(&self) {
        let report = &mut self.outbox.lock().report;
        (report.phase, report.eta_s) = (Some(Phase::Diagnosing), Some(0.0));
    }

    pub fn expect_end_in(&self, eta_s: f64) {
        self.outbox.lock().report.eta_s = Some(eta_s);
    }

    /// Returns whether a checkpoint is due.
    pub fn push_epoch(&self, metrics: EpochMetrics, eta_s: f64) -> bool {
        let mut outbox = self.outbox.lock();
        while outbox.epochs.len() >= MAX_BUFFERED_EPOCHS && !self.is_abandoned() {
            self.emptied.wait(&mut outbox);
        }
        outbox.epochs.push(metrics);
        outbox.report.eta_s = Some(eta_s);
        outbox.next_checkpoint.is_some_and(|due| Instant::now() >= due)
    }

    pub fn push_checkpoint(&self, epoch: u32, make: impl FnOnce() -> Vec<u8>) {
        let started = Instant::now();
        let checkpoint = Checkpoint { epoch, bytes: make().into() };
        let mut outbox = self.outbox.lock();
        outbox.report.checkpoint = Some(checkpoint);
        (outbox.next_checkpoint, outbox.making_cost) = (None, started.elapsed());
    }

    pub fn take_report(&self) -> Result<Report> {
        let mut outbox = self.outbox.lock();
        let next = Report { rows_per_epoch: outbox.report.rows_per_epoch, ..Report::default() };
        let report = std::mem::replace(&mut outbox.report, next);
        let epochs = std::mem::take(&mut outbox.epochs);
        self.emptied.notify_one();
        drop(outbox);
        Ok(Report { epochs: epochs.iter().map(Epoch::of).collect::<Result<_>>()?, ..report })
    }

    pub fn checkpoint_stored(&self, storing_cost: Duration) {
        let mut outbox = self.outbox.lock();
        let spacing = (outbox.making_cost + storing_cost) * CHECKPOINT_SPACING;
        let delay = spacing.min(MAX_CHECKPOINT_SPACING).max(self.checkpoint_interval);
        outbox.next_checkpoint = Some(Instant::now() + delay);
    }

    pub fn direct(&self, directive: Directive) {
        match directive {
            Directive::Continue => {}
            Directive::Stop(reason) => drop(self.stop.set(reason)),
            Directive::Abandon => {
                // Under the lock, so that a thread about to wait for room cannot miss it.
                let _outbox = self.outbox.lock();
                self.abandoned.store(true, Ordering::Relaxed);
                self.emptied.notify_one();
            }
        }
    }
}
