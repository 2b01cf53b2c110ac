//! The async half of a run: it starts each stage on a thread, reports while that works, and commits
//! the outcome. A panic in either half fails this job alone.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fitwell_engine::{Probe, Spec, StoppedBy, Trained};
use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::link::Link;
use super::training::Work;
use super::{Coordinator, Inputs, Probing, Shared, persist};
use crate::domain::{Claim, Directive, Ending, Kind, Lease, Outcome, Problem, Report, Result};

pub async fn run<C: Coordinator>(coordinator: &C, shared: &Arc<Shared>, claim: Claim) {
    let link = Arc::new(Link::new(shared.options.checkpoint_interval));
    let report_interval = shared.options.report_interval;
    let attempt = Attempt { coordinator, lease: claim.lease, link, report_interval };
    if claim.cancel_requested {
        attempt.link.direct(Directive::Stop(StoppedBy::Cancelled));
    }
    let ending = AssertUnwindSafe(attempt.execute(shared.clone(), claim)).catch_unwind().await;
    match ending.unwrap_or_else(|_| Err(panicked())) {
        _ if attempt.link.is_abandoned() => {}
        Ok(None) => drop(attempt.report().await),
        Ok(Some(ending)) => attempt.finish(ending).await,
        Err(problem) => attempt.finish(Ending::Failed(problem.titled("Job failed"))).await,
    }
}

struct Attempt<'a, C> {
    coordinator: &'a C,
    lease: Lease,
    link: Arc<Link>,
    report_interval: Duration,
}

impl<C: Coordinator> Attempt<'_, C> {
    /// `None` if the run is left unfinished.
    async fn execute(&self, shared: Arc<Shared>, claim: Claim) -> Result<Option<Ending>> {
        let spec: Spec = serde_json::from_str(claim.spec.get())?;
        let Inputs { sources, checkpoint } = tokio::select! {
            biased;
            inputs = persist(|| self.coordinator.fetch(&claim, &spec)) => inputs?,
            // A download can take minutes, in which the job may be deleted or the pool be stopped.
            () = shared.stopping.cancelled() => return Ok(None),
            lapsed = self.report_until_abandoned() => return lapsed.map(|()| None),
        };
        let work = Arc::new(Work { shared, link: self.link.clone(), claim, spec, sources });

        let Some(trained) = self.stage(&work, |work| work.train(checkpoint)).await? else {
            return Ok(None);
        };
        self.link.begin_diagnosing();
        let is_cancelled = self.link.stop() == Some(StoppedBy::Cancelled);
        match work.spec.probe_key().filter(|_| !is_cancelled) {
            Some(_) => self.probe_and_conclude(&work, trained).await,
            None => self.stage(&work, move |work| work.conclude(&trained, None)).await,
        }
    }

    /// The cache only saves time, so trouble with it fails nothing.
    async fn probe_and_conclude(
        &self,
        work: &Arc<Work>,
        trained: Trained,
    ) -> Result<Option<Ending>> {
        // Asked for only now, because another job may have stored it while this one trained.
        let probing = persist(|| self.coordinator.fetch_probe(self.lease, &work.spec)).await;
        let may_probe = !matches!(probing, Ok(Probing::Elsewhere));
        let stage = self.stage(work, move |work| {
            if let Ok(Probing::Stored(bytes)) = probing
                && let Ok(probe) = Probe::from_bytes(&bytes)
            {
                return Ok((work.conclude(&trained, Some(&probe))?, None));
            }
            let probe = may_probe.then(|| work.probe(&trained)).flatten();
            if probe.is_none() && work.must_leave() {
                return Ok((None, None));
            }
            let ending = work.conclude(&trained, probe.as_ref())?;
            Ok((ending, probe.map(|probe| Bytes::from(probe.to_bytes()))))
        });
        let (ending, new_probe) = stage.await?;
        if let Some(probe) = new_probe {
            persist(|| self.coordinator.upload_probe(self.lease, &work.spec, &probe)).await.ok();
        }
        Ok(ending)
    }

    /// Runs `step` on a thread of its own, and reports until it is done.
    async fn stage<T: Send + 'static>(
        &self,
        work: &Arc<Work>,
        step: impl FnOnce(&Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, mut done) = oneshot::channel();
        let (work, span) = (work.clone(), tracing::Span::current());
        std::thread::Builder::new().name("fitwell-job".into()).spawn(move || {
            lower_priority();
            sender.send(span.in_scope(|| step(&work))).ok();
        })?;
        loop {
            match tokio::time::timeout(self.report_interval, &mut done).await {
                Ok(result) => return result.unwrap_or_else(|_| Err(panicked())),
                Err(_still_working) => self.report().await?,
            }
        }
    }

    async fn report_until_abandoned(&self) -> Result<()> {
        while !self.link.is_abandoned() {
            tokio::time::sleep(self.report_interval).await;
            self.report().await?;
        }
        Ok(())
    }

    async fn report(&self) -> Result<()> {
        if self.link.is_abandoned() {
            return Ok(());
        }
        let (report, started) = (self.link.take_report()?, Instant::now());
        self.link.direct(persist(|| self.coordinator.report(self.lease, &report)).await?);
        if report.checkpoint.is_some() {
            self.link.checkpoint_stored(started.elapsed());
        }
        Ok(())
    }

    async fn finish(&self, ending: Ending) {
        let last_report =
            Report { checkpoint: None, ..self.link.take_report().unwrap_or_default() };
        let commit = |outcome: Outcome| async move {
            persist(|| self.coordinator.finish(self.lease, &outcome)).await
        };
        if let Err(problem) = commit(Outcome { last_report, ending }).await {
            let ending = Ending::Failed(problem);
            commit(Outcome { last_report: Report::default(), ending }).await.ok();
        }
    }
}

/// However the attempt ends, its thread must not train on.
impl<C> Drop for Attempt<'_, C> {
    fn drop(&mut self) {
        self.link.direct(Directive::Abandon);
    }
}

fn panicked() -> Problem {
    Problem::new(
        Kind::Internal,
        "panicked",
        "the job met a bug in fitwell; its worker's log has the place",
    )
}

/// Lets requests go first. Only on Linux is niceness a thread's own, rather than the process's.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(10) {
        tracing::debug!(%error, "cannot lower the priority of a job's thread");
    }
}
