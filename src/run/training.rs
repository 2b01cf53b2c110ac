//! The blocking half of a run: encode, train, probe and diagnose, on the job's own thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use fitwell_engine::{
    Data, Pilot, Probe, Record, Sources, Spec, StoppedBy, Trained, Trainer, cross_validate,
    diagnose,
};

use super::Shared;
use super::link::Link;
use crate::domain::{Claim, Ending, Hurdle, Result, document};

pub struct Work {
    pub shared: Arc<Shared>,
    pub link: Arc<Link>,
    pub claim: Claim,
    pub spec: Spec,
    pub sources: Sources,
}

impl Work {
    /// `None` if the run is to be left unfinished: the pool is stopping, or the lease has lapsed.
    pub fn train(&self, checkpoint: Option<Vec<u8>>) -> Result<Option<Trained>> {
        let (shared, link, started) = (&self.shared, &self.link, Instant::now());
        let time_limit_s = self.spec.time_limit_s.unwrap_or(f64::INFINITY);
        let pilot = self.pilot(time_limit_s / 2.0)?;
        if self.must_leave() {
            return Ok(None);
        }
        let (spec, time_limit_s) = match &pilot {
            Some(pilot) => (&pilot.spec, time_limit_s - started.elapsed().as_secs_f64()),
            None => (&self.spec, time_limit_s),
        };
        let prepare = || fitwell_engine::prepare(spec, &self.sources);
        let data = shared.data.get_or_build(spec.data_key(), prepare)?;
        link.begin_training(data.train_rows() as u64);
        let (mut trainer, mut epoch) = self.resume(spec, data, checkpoint);

        let stopped_by = loop {
            if let Some(reason) = trainer.stopped_by() {
                break reason;
            }
            let is_missed = |hurdle: &Hurdle| {
                hurdle.epoch == epoch && trainer.lowest_held_out_loss() > Some(hurdle.loss)
            };
            if epoch >= self.claim.reported_epoch && self.claim.hurdles.iter().any(is_missed) {
                break StoppedBy::Pruned;
            }
            if shared.stopping.is_cancelled() && epoch > self.claim.checkpoint_epoch {
                link.push_checkpoint(epoch, || trainer.checkpoint());
            }
            if self.must_leave() {
                return Ok(None);
            }

            // Clients have read the curves up to the reported epoch, so the weights catch up first.
            let is_replaying = epoch < self.claim.reported_epoch;
            let (started, left_s) = (Instant::now(), time_limit_s - trainer.elapsed_s());
            let reason_to_stop = || {
                let is_late = || left_s.is_finite() && started.elapsed().as_secs_f64() >= left_s;
                let reason = link.stop().or_else(|| is_late().then_some(StoppedBy::TimeLimit));
                reason.filter(|_| !is_replaying)
            };
            if let Some(reason) = reason_to_stop() {
                break reason;
            }
            let interrupt = || link.is_abandoned() || reason_to_stop().is_some();
            let Some(metrics) = trainer.epoch(shared.threads(spec), &interrupt)? else {
                match reason_to_stop() {
                    Some(reason) if !link.is_abandoned() => break reason,
                    _ => return Ok(None),
                }
            };

            epoch = metrics.epoch;
            let eta_s = trainer.eta_s().min(time_limit_s - metrics.elapsed_s).max(0.0);
            if link.push_epoch(metrics, eta_s) {
                link.push_checkpoint(epoch, || trainer.checkpoint());
            }
        };
        let threads = shared.threads(spec);
        Ok(Some(trainer.finish(stopped_by, threads)?.completed(pilot, threads)))
    }

    /// It gives the same each time, so a refit that resumes runs it again.
    fn pilot(&self, time_limit_s: f64) -> Result<Option<Pilot>> {
        let started = Instant::now();
        let interrupt = || self.must_end() || started.elapsed().as_secs_f64() >= time_limit_s;
        let threads = self.shared.threads(&self.spec);
        Ok(fitwell_engine::pilot(&self.spec, &self.sources, threads, &interrupt)?)
    }

    /// Whether work beside the job's own epochs is to end at once.
    fn must_end(&self) -> bool {
        self.must_leave() || self.link.stop().is_some()
    }

    /// `None` if it was interrupted or failed. The diagnosis then does without a reference.
    pub fn probe(&self, trained: &Trained) -> Option<Probe> {
        let interrupt = || self.must_end();
        let threads = self.shared.threads(&self.spec);
        let (spec, on_eta) = (&self.spec, |eta_s| self.link.expect_end_in(eta_s));
        unless_it_fails(|| {
            fitwell_engine::probe(spec, &self.sources, trained, threads, &interrupt, &on_eta)
        })
    }

    /// `None` if the run is to be left unfinished.
    pub fn conclude(&self, trained: &Trained, probe: Option<&Probe>) -> Result<Option<Ending>> {
        // A study's jobs are many, and it compares them on one split.
        let folds = probe.filter(|_| self.claim.study.is_none()).map(|probe| {
            let (threads, interrupt) = (self.shared.threads(&self.spec), || self.must_end());
            cross_validate(&self.spec, &self.sources, trained, probe, threads, &interrupt)
        });
        if matches!(folds, Some(None)) && self.must_leave() {
            return Ok(None);
        }
        let (model, result) = (Bytes::from(trained.model.to_bytes()), document(&trained.result)?);
        if matches!(self.link.stop(), Some(StoppedBy::Cancelled)) {
            return Ok(Some(Ending::Cancelled { model, result }));
        }
        let diagnosis = document(&diagnose(&self.spec, trained, probe, folds.flatten().as_ref()))?;
        let record = self.claim.study.map(|_| Record::of(trained).to_bytes().into());
        Ok(Some(Ending::Succeeded { model, result, diagnosis, record }))
    }

    pub fn must_leave(&self) -> bool {
        self.link.is_abandoned() || self.shared.stopping.is_cancelled()
    }

    /// The trainer, and the epochs behind it. Training from the start gives the same results as
    /// resuming, so a checkpoint that cannot be read only costs time.
    fn resume(&self, spec: &Spec, data: Arc<Data>, checkpoint: Option<Vec<u8>>) -> (Trainer, u32) {
        match checkpoint.map(|bytes| Trainer::resume(spec, data.clone(), &bytes)) {
            Some(Ok(trainer)) => {
                tracing::info!(epoch = self.claim.checkpoint_epoch, "resuming from a checkpoint");
                return (trainer, self.claim.checkpoint_epoch);
            }
            Some(Err(error)) => tracing::warn!(cause = error.detail, "ignoring a checkpoint"),
            None => {}
        }
        (Trainer::new(spec, data), 0)
    }
}

/// A job that has trained is worth keeping, whatever becomes of its probe.
fn unless_it_fails(
    probe: impl FnOnce() -> Result<Option<Probe>, fitwell_engine::Error>,
) -> Option<Probe> {
    // A panic has already been logged by the hook.
    catch_unwind(AssertUnwindSafe(probe)).ok()?.unwrap_or_else(|error| {
        tracing::warn!(cause = error.detail, "the probe failed");
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_that_panics_is_only_missing() {
        assert!(unless_it_fails(|| panic!("a bug")).is_none());
        assert!(unless_it_fails(|| Ok(Some(Probe::default()))).is_some());
    }
}
