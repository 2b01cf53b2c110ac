//! The service's side of remote workers. JetStream decides who is offered which job and when; this
//! decides what each delivery comes to, and checks what a run sends before the local pool's own code
//! stores it.

use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use fitwell_engine::{Diagnosis, Probe, Spec};
use tokio::sync::{Mutex, RwLock};
use uuid::Uuid;

use super::core::{Core, blocking};
use super::memory::Reservation;
use super::roster::Roster;
use super::runs::Runs;
use crate::domain::wire::{MAX_HEAD_BYTES, invalid_report, unreadable};
use crate::domain::{
    Award, Bid, Digest, Directive, Ending, Heartbeat, Kind, Lease, Orders, Outcome, Page, Problem,
    Queue, Report, Result, Standing, Status, Worker, size,
};
use crate::run::{Coordinator, Probing};
use crate::store::{Download, LeasedJob};

/// A remote run whose lease was good a moment ago.
pub struct RemoteRun<'a> {
    runs: &'a Runs,
    lease: Lease,
    job: LeasedJob,
}

pub struct Workers {
    core: Arc<Core>,
    runs: Arc<Runs>,
    pub(super) roster: Roster,
    /// Shared from a remote claim's commit until the roster has heard of it.
    claiming: RwLock<()>,
    /// Held while a table is hashed.
    hashing: Mutex<()>,
}

impl Workers {
    pub(super) fn new(runs: Arc<Runs>, roster: Roster) -> Self {
        let core = runs.core.clone();
        Self { core, runs, roster, claiming: RwLock::default(), hashing: Mutex::default() }
    }

    pub async fn list(&self, after: Option<Uuid>, limit: usize) -> Result<Page<Worker, Uuid>> {
        Ok(self.roster.page(self.core.store.running().await?, after, limit))
    }

    /// Fails unless this service takes remote workers.
    pub fn queue(&self) -> Result<&Queue> {
        self.roster.queue()
    }

    pub async fn heartbeat(&self, worker: Uuid, mut heartbeat: Heartbeat) -> Result<Orders> {
        let tables = std::mem::take(&mut heartbeat.tables);
        let queue = self.roster.beat(worker, heartbeat)?.clone();
        // Trouble with the database must not cost a worker its jobs. The next beat asks again.
        Ok(Orders {
            queue,
            deleted_tables: self.core.store.unknown_tables(&tables).await.unwrap_or_default(),
        })
    }

    /// The jobs that it was running go back to the queue.
    pub async fn dismiss(&self, worker: Uuid) -> Result<()> {
        let mut leases = self.core.store.remote_leases().await?;
        leases.retain(|lease| lease.worker == Some(worker));
        self.release(&leases).await?;
        self.roster.remove(worker);
        Ok(())
    }

    pub async fn award(&self, worker: Uuid, bid: Bid) -> Result<Award> {
        let needed = match self.delivered(bid.job, Some(worker)).await? {
            Standing::Gone => return Ok(Award::Gone),
            Standing::Remote(_) => return Ok(Award::Elsewhere),
            Standing::Queued { memory_bytes } => memory_bytes,
        };
        // A job that fits nowhere is granted, and its worker fails it with the reason.
        if needed > bid.max_bytes {
            if self.roster.has_local_slots() || self.roster.may_fit_elsewhere(needed) {
                return Ok(Award::Elsewhere);
            }
        } else if needed > bid.free_bytes {
            return Ok(Award::NotNow);
        }
        // Under the lock, nobody finds the job claimed by a worker that was never heard from.
        let _claiming = self.claiming.read().await;
        let Some(claim) = self.core.store.claim_by_id(bid.job, worker).await? else {
            let is_queued =
                matches!(self.core.store.standing(bid.job).await?, Standing::Queued { .. });
            return Ok(if is_queued { Award::NotNow } else { Award::Elsewhere });
        };
        self.roster.hear(claim.lease);
        tracing::info!(job = %bid.job, attempt = claim.lease.attempt, %worker, "job claimed");
        self.core.signals.job_began(&claim);
        Ok(Award::Granted(claim))
    }

    /// JetStream has delivered a job's message, to a worker or to the service itself. If the job is
    /// out with a worker that has fallen silent, this is when it comes back.
    pub async fn delivered(&self, job: Uuid, to: Option<Uuid>) -> Result<Standing> {
        let standing = self.core.store.standing(job).await?;
        let Standing::Remote(lease) = standing else { return Ok(standing) };
        if lease.worker == to {
            // A worker does not bid for what it is running, so the grant never reached it.
            self.release(&[lease]).await?;
        } else if self.is_alive(lease).await {
            return Ok(standing);
        } else if let Some((status, study)) = self.core.store.lose(lease).await? {
            let worker = lease.worker.map(tracing::field::display);
            tracing::warn!(%job, worker, "taking a job back from a silent worker");
            match status {
                Status::Queued => self.core.signals.job_requeued(job),
                status => self.core.signals.job_ended(job, status),
            }
            self.core.signals.wake_study(study);
        }
        self.core.store.standing(job).await
    }

    async fn is_alive(&self, lease: Lease) -> bool {
        self.roster.is_alive(lease) || {
            drop(self.claiming.write().await);
            self.roster.is_alive(lease)
        }
    }

    /// `None` if the lease has lapsed.
    pub async fn remote_run(&self, lease: Lease) -> Result<Option<RemoteRun<'_>>> {
        let Some(job) = self.core.store.leased_job(lease).await? else { return Ok(None) };
        self.roster.hear(lease);
        Ok(Some(RemoteRun { runs: &self.runs, lease, job }))
    }

    /// Worked out when it is first asked for, so that a service with no remote workers never pays for it.
    pub async fn table_digest(&self, dataset: Uuid) -> Result<Digest> {
        let (path, mut hash) = self.core.store.table_file(dataset).await?;
        let mut _hashing = None;
        if hash.is_none() {
            // All the workers of a new study ask at once.
            _hashing = Some(self.hashing.lock().await);
            hash = self.core.store.table_file(dataset).await?.1;
        }
        if let Some(hash) = hash {
            return Ok(Digest { hash, bytes: tokio::fs::metadata(&path).await?.len() });
        }
        let unreadable = move |error| Problem::unreadable(format_args!("dataset {dataset}"), error);
        let digest =
            blocking(move || File::open(path).and_then(Digest::of).map_err(unreadable)).await?;
        self.core.store.keep_table_hash(dataset, &digest.hash).await?;
        Ok(digest)
    }

    pub async fn table_download(&self, dataset: Uuid) -> Result<Download> {
        Ok(Download::File(File::open(self.core.store.table_file(dataset).await?.0)?))
    }

    /// Returns once a job may have been queued since the last call.
    pub async fn job_was_added(&self) {
        self.core.signals.job_added.notified().await;
    }

    /// The `seq` and id of queued jobs, in order.
    pub async fn queued_after(&self, seq: i64, limit: u32) -> Result<Vec<(i64, Uuid)>> {
        self.core.store.queued_after(seq, limit).await
    }

    pub async fn remote_jobs(&self) -> Result<Vec<Uuid>> {
        Ok(self.core.store.remote_leases().await?.into_iter().map(|lease| lease.job).collect())
    }

    /// Takes them off the list. Their jobs come back only when JetStream redelivers them.
    pub fn forget_silent_workers(&self) {
        self.roster.forget_the_silent();
    }

    async fn release(&self, leases: &[Lease]) -> Result<()> {
        if !leases.is_empty() {
            self.core.store.release(leases).await?;
        }
        leases.iter().for_each(|lease| self.core.signals.job_requeued(lease.job));
        Ok(())
    }
}

impl RemoteRun<'_> {
    /// Makes room for a body. Whatever a run sends was in its memory, which bounds the size.
    pub async fn admit(&self, n_bytes: u64) -> Result<Reservation> {
        let max_bytes = self.job.memory_bytes.saturating_add(MAX_HEAD_BYTES as u64);
        if n_bytes > max_bytes {
            let detail = format!("a run of this job may send at most {}", size(max_bytes));
            return Err(Problem::new(Kind::TooLarge, "body_too_large", detail));
        }
        let budget = &self.runs.core.budget;
        // Checking a model loads it.
        budget.reserve_for_request((2 * n_bytes).min(budget.max_request_bytes())).await
    }

    /// Empty if there is none.
    pub async fn checkpoint(&self) -> Result<Download> {
        self.runs.core.store.open_checkpoint(self.lease.job).await
    }

    pub async fn report(&self, body: Bytes) -> Result<Directive> {
        self.runs.report(self.lease, &Report::decode(body)?).await
    }

    pub async fn fetch_probe(&self) -> Result<Probing> {
        self.runs.fetch_probe(self.lease, &self.spec()?).await
    }

    pub async fn upload_probe(&self, body: Bytes) -> Result<()> {
        let probe = body.clone();
        blocking(move || Probe::from_bytes(&probe).map_err(|error| unreadable("the probe", error)))
            .await?;
        self.runs.upload_probe(self.lease, &self.spec()?, &body).await
    }

    /// `Abandon` if the lease lapsed meanwhile.
    pub async fn finish(&self, body: Bytes) -> Result<Directive> {
        let outcome = blocking(move || Outcome::decode(body)).await?;
        // A study reads both of these back.
        if let (Some(_), Ending::Succeeded { diagnosis, record, .. }) =
            (self.job.study, &outcome.ending)
        {
            serde_json::from_str::<Diagnosis>(diagnosis.get()).map_err(invalid_report)?;
            record.as_ref().ok_or_else(|| invalid_report("a study's job needs a record"))?;
        }
        self.runs.end_run(self.lease, &outcome).await
    }

    fn spec(&self) -> Result<Spec> {
        Ok(serde_json::from_str(self.job.spec.get())?)
    }
}
