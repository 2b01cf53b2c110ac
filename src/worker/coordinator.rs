//! The [`Coordinator`] of a pool in another process: job ids come from JetStream, and everything else
//! goes over HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::Context;
use bytes::Bytes;
use fitwell_engine::Spec;
use parking_lot::Mutex;
use reqwest::StatusCode;
use uuid::Uuid;

use super::api::{Api, leased};
use super::tables::Tables;
use crate::domain::{
    Award, Bid, Claim, Directive, Heartbeat, Kind, Lease, Orders, Outcome, Problem, Queue, Report,
    Result, Run, size,
};
use crate::nats::{Delivery, Inbox};
use crate::run::{Coordinator, Inputs, Outage, Probing, open_sources, persist};

/// A pull is lost when NATS restarts, which shows only once it has expired.
const MAX_PULL_WAIT: Duration = Duration::from_secs(5);
/// After giving a job back, so that a freer worker gets it.
const YIELD: Duration = Duration::from_millis(250);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Remote {
    pub api: Api,
    pub tables: Tables,
    pub jetstream: Context,
    pub name: String,
    pub slots: usize,
    /// What its jobs may need together.
    pub memory_bytes: u64,
    /// As of the last heartbeat.
    pub queue: Mutex<Queue>,
    /// Kept between pulls, and opened again after one that brought nothing.
    pub inbox: Mutex<Option<Inbox>>,
    pub runs: Arc<Mutex<Runs>>,
}

#[derive(Default)]
pub struct Runs {
    running: HashMap<Uuid, Running>,
    /// Of the runs that left their jobs unfinished, because the pool is stopping.
    unfinished: Vec<Delivery>,
}

struct Running {
    attempt: u32,
    memory_bytes: u64,
    /// `None` once it is spent, or the lease has lapsed. NATS does not fence: a late answer would
    /// remove the message from under the job's next worker.
    delivery: Option<Delivery>,
}

/// A job's place among the [`Runs`].
pub struct Hold(Arc<Mutex<Runs>>, Uuid);

impl Drop for Hold {
    fn drop(&mut self) {
        let mut runs = self.0.lock();
        let delivery = runs.running.remove(&self.1).and_then(|run| run.delivery);
        runs.unfinished.extend(delivery);
    }
}

impl Remote {
    /// Vouches for the runs to the service, and only then to JetStream: a worker that is cut off from
    /// the service must lose its jobs.
    pub async fn beat(&self) -> Result<()> {
        let run = |(&job, run): (&Uuid, &Running)| Run { job, attempt: run.attempt };
        let tables = self.tables.hashes().await;
        let heartbeat = Heartbeat {
            name: self.name.clone(),
            slots: self.slots,
            memory_bytes: self.memory_bytes,
            runs: self.runs.lock().running.iter().map(run).collect(),
            tables,
        };
        let request = self.api.post_json("heartbeat", &heartbeat)?.timeout(self.queue().beat());
        let Orders { queue, deleted_tables } = self.api.json(request).await?;
        *self.queue.lock() = queue;
        self.tables.remove(&deleted_tables);
        // While NATS is down, its client's buffer can fill up, and the next beat must not wait for that.
        let keep =
            futures_util::future::join_all(self.deliveries().into_iter().map(async |delivery| {
                delivery.keep().await;
            }));
        tokio::time::timeout(self.queue().beat() / 4, keep).await.ok();
        Ok(())
    }

    /// Call it once the pool has stopped. If it fails, the jobs come back after `ack_wait`.
    pub async fn leave(&self) {
        let leave = async {
            self.api.send(self.api.post("leave", Vec::new())).await?;
            let unfinished = std::mem::take(&mut self.runs.lock().unfinished);
            for delivery in unfinished.into_iter().chain(self.deliveries()) {
                delivery.give_back().await;
            }
            Ok::<_, Problem>(())
        };
        tokio::time::timeout(LEAVE_TIMEOUT, leave).await.ok();
    }

    pub fn queue(&self) -> Queue {
        self.queue.lock().clone()
    }

    fn deliveries(&self) -> Vec<Delivery> {
        self.runs.lock().running.values().filter_map(|run| run.delivery.clone()).collect()
    }

    async fn next_delivery(&self) -> Delivery {
        let outage = Outage::new("pulling jobs from the NATS that the service publishes to");
        loop {
            let queue = self.queue();
            let pull = async {
                let kept = self.inbox.lock().take();
                let inbox = match kept {
                    Some(inbox) => inbox,
                    None => Inbox::open(&self.jetstream, &queue).await?,
                };
                // A stalled worker's pull must be over before its job is redelivered.
                let delivery = inbox.next(queue.beat().min(MAX_PULL_WAIT)).await?;
                *self.inbox.lock() = delivery.is_some().then_some(inbox);
                Ok(delivery)
            };
            match outage.note(pull.await) {
                Some(Some(delivery)) => return delivery,
                Some(None) => {}
                None => tokio::time::sleep(queue.retry_delay()).await,
            }
        }
    }

    async fn bid(&self, job: Uuid) -> Result<Award> {
        let reserved = {
            let running = &self.runs.lock().running;
            if running.contains_key(&job) {
                return Ok(Award::Elsewhere);
            }
            running.values().fold(0, |sum: u64, run| sum.saturating_add(run.memory_bytes))
        };
        let max_bytes = self.memory_bytes;
        let bid = Bid { job, free_bytes: max_bytes.saturating_sub(reserved), max_bytes };
        self.api.json(self.api.post_json("claim", &bid)?).await
    }

    /// Sends a report or an outcome. If the lease has lapsed, nothing more is sent for its message.
    async fn tell(&self, call: &str, lease: Lease, body: Vec<Bytes>) -> Result<Directive> {
        let directive = match self.api.json(self.api.post(&leased(call, lease), body)).await {
            Err(problem) if problem == Problem::lease_lapsed() => Directive::Abandon,
            answer => answer?,
        };
        if matches!(directive, Directive::Abandon) && self.take_delivery(lease).is_some() {
            tracing::info!("the job is no longer this worker's");
        }
        Ok(directive)
    }

    fn take_delivery(&self, lease: Lease) -> Option<Delivery> {
        self.runs.lock().running.get_mut(&lease.job)?.delivery.take()
    }
}

impl Coordinator for Remote {
    type Hold = Hold;

    async fn claim(&self) -> Result<(Claim, Hold)> {
        loop {
            let delivery = self.next_delivery().await;
            let job = delivery.job;
            match persist(|| self.bid(job)).await? {
                Award::Granted(claim) => {
                    let (attempt, memory_bytes) = (claim.lease.attempt, claim.memory_bytes);
                    let running = Running { attempt, memory_bytes, delivery: Some(delivery) };
                    self.runs.lock().running.insert(job, running);
                    tracing::info!(%job, attempt, "claimed a job");
                    return Ok((claim, Hold(self.runs.clone(), job)));
                }
                Award::Gone => delivery.spend().await,
                // Past the end of this worker's next pull, or that would be the first in line again.
                Award::Elsewhere => delivery.put_off(self.queue().beat() + YIELD).await,
                Award::NotNow => {
                    delivery.give_back().await;
                    tokio::time::sleep(YIELD).await;
                }
            }
        }
    }

    async fn fetch(&self, claim: &Claim, spec: &Spec) -> Result<Inputs> {
        if claim.memory_bytes > self.memory_bytes {
            let detail = format!(
                "the job needs about {} of memory, which no worker has: `{}` allows {}; use a \
                 smaller `model.hidden` or `optimizer.batch_size`, or raise a worker's `--memory`",
                size(claim.memory_bytes),
                self.name,
                size(self.memory_bytes)
            );
            return Err(Problem::new(Kind::Invalid, "out_of_memory", detail).at("model.hidden"));
        }
        let api = &self.api;
        let sources = open_sources(&spec.datasets(), |id| self.tables.get(api, id)).await?;
        let mut checkpoint = None;
        if claim.checkpoint_epoch > 0 {
            let response = api.send(api.get(&leased("checkpoint", claim.lease))).await?;
            checkpoint = Some(api.bytes(response).await?.into());
        }
        Ok(Inputs { sources, checkpoint })
    }

    async fn report(&self, lease: Lease, report: &Report) -> Result<Directive> {
        self.tell("report", lease, report.encode()?).await
    }

    async fn fetch_probe(&self, lease: Lease, _: &Spec) -> Result<Probing> {
        let request = self.api.post(&leased("claim-probe", lease), Vec::new());
        let response = self.api.send(request).await?;
        Ok(match response.status() {
            StatusCode::NO_CONTENT => Probing::Wanted,
            StatusCode::ACCEPTED => Probing::Elsewhere,
            _ => Probing::Stored(self.api.bytes(response).await?.into()),
        })
    }

    async fn upload_probe(&self, lease: Lease, _: &Spec, probe: &Bytes) -> Result<()> {
        self.api.send(self.api.post(&leased("probe", lease), vec![probe.clone()])).await.map(drop)
    }

    async fn finish(&self, lease: Lease, outcome: &Outcome) -> Result<()> {
        self.tell("finish", lease, outcome.encode()?).await?;
        if let Some(delivery) = self.take_delivery(lease) {
            tracing::info!(status = outcome.ending.status().as_str(), "job ended");
            delivery.spend().await;
        }
        Ok(())
    }
}
