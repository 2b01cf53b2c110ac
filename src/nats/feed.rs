//! The service's side of the stream. It publishes each job after its commit, and at every beat repairs
//! whatever JetStream has lost and looks at the messages that no worker has pulled.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy};
use async_nats::jetstream::{self, Context, ErrorCode};
use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

use super::connection::require_connected;
use super::{CONSUMER, Inbox, subject};
use crate::domain::Queue;
use crate::domain::Standing;
use crate::run::Outage;
use crate::service::Service;

/// Jobs that are published before their confirmations are awaited. So many of the queue's head are
/// also published again at each beat, which then costs the same however long the queue is.
const BATCH: u32 = 500;
/// Each worker with a free slot has one pull waiting. JetStream's default is 512.
const MAX_WAITING_PULLS: i64 = 16_384;

struct Feed {
    service: Arc<Service>,
    jetstream: Context,
    queue: Queue,
}

/// How far the queue has been published.
#[derive(Default)]
struct Cursor {
    seq: i64,
    /// When the stream was made. Another time means that it has been wiped.
    stream_created_ns: i128,
}

/// Fails if NATS is there but cannot hold the stream. The future that it returns never ends.
pub async fn feed(service: Arc<Service>, jetstream: Context) -> Result<impl Future<Output = ()>> {
    let feed = Feed { queue: service.workers.queue()?.clone(), service, jetstream };
    if require_connected(&feed.jetstream).is_ok()
        && let Err(error) = feed.prepare().await
        && error.downcast_ref().map(CreateStreamError::kind)
            != Some(CreateStreamErrorKind::TimedOut)
    {
        return Err(error);
    }
    Ok(async move {
        tokio::join!(feed.keep_publishing(), feed.keep_sweeping());
    })
}

impl Feed {
    async fn keep_publishing(&self) {
        let (mut cursor, outage) = (Cursor::default(), Outage::new("publishing jobs to NATS"));
        loop {
            self.service.workers.forget_silent_workers();
            if outage.note(self.publish_for_a_beat(&mut cursor).await).is_none() {
                sleep(self.queue.retry_delay()).await;
            }
        }
    }

    async fn publish_for_a_beat(&self, cursor: &mut Cursor) -> Result<()> {
        let next_beat = Instant::now() + self.queue.beat();
        let stream_created_ns = self.prepare().await?;
        if stream_created_ns != cursor.stream_created_ns {
            *cursor = Cursor { seq: 0, stream_created_ns };
        }
        // A running job needs its message too: redelivering that is how its worker's loss is noticed.
        let head =
            self.service.workers.queued_after(0, BATCH).await?.into_iter().map(|(_, job)| job);
        let unfinished: Vec<_> =
            self.service.workers.remote_jobs().await?.into_iter().chain(head).collect();
        for jobs in unfinished.chunks(BATCH as usize) {
            self.publish(jobs).await?;
        }
        while Instant::now() < next_beat {
            let new = self.service.workers.queued_after(cursor.seq, BATCH).await?;
            let (seqs, jobs): (Vec<_>, Vec<_>) = new.into_iter().unzip();
            match seqs.last() {
                Some(&last) => cursor.seq = self.publish(&jobs).await.map(|()| last)?,
                None => drop(timeout_at(next_beat, self.service.workers.job_was_added()).await),
            }
        }
        Ok(())
    }

    /// A job that already has its message is left as it is.
    async fn publish(&self, jobs: &[Uuid]) -> Result<()> {
        require_connected(&self.jetstream)?;
        let mut confirmations = Vec::new();
        for job in jobs {
            let id = job.to_string();
            confirmations.push(self.jetstream.publish(subject(&self.queue, job), id.into()).await?);
        }
        for confirmation in confirmations {
            match confirmation.await {
                Err(error) if !is_duplicate(&error) => return Err(anyhow!("{error}")),
                _ => {}
            }
        }
        Ok(())
    }

    /// Makes the stream and the consumer if they are missing. Returns when the stream was made.
    async fn prepare(&self) -> Result<i128> {
        require_connected(&self.jetstream)?;
        let name = &self.queue.stream;
        let wanted = stream::Config {
            name: name.clone(),
            subjects: vec![subject(&self.queue, "*")],
            retention: RetentionPolicy::WorkQueue,
            max_messages_per_subject: 1,
            discard: DiscardPolicy::New,
            discard_new_per_subject: true,
            ..Default::default()
        };
        let stream = self.jetstream.get_or_create_stream(wanted.clone()).await;
        let stream = stream.with_context(|| {
            format!("cannot make the stream `{name}`; NATS must be 2.9 or later, with JetStream on")
        })?;
        // Its storage and replicas are the operator's to choose.
        let essence = |config: &stream::Config| {
            let stream::Config { retention, max_messages_per_subject, .. } = *config;
            let subjects = config.subjects.clone();
            (subjects, retention, max_messages_per_subject, config.discard_new_per_subject)
        };
        ensure!(
            essence(&stream.cached_info().config) == essence(&wanted),
            "NATS has a stream `{name}` that is not a queue of fitwell's; choose another --nats-stream"
        );

        // `max_deliver` stays unlimited: a message past it would sit in the stream unseen.
        let wanted = pull::Config {
            durable_name: Some(CONSUMER.to_owned()),
            ack_wait: self.queue.ack_wait(),
            max_ack_pending: -1,
            max_waiting: MAX_WAITING_PULLS,
            ..Default::default()
        };
        let consumer = stream.get_or_create_consumer(CONSUMER, wanted.clone()).await?;
        if consumer.cached_info().config.ack_wait != wanted.ack_wait {
            stream.create_consumer(wanted).await?;
        }
        Ok(stream.cached_info().created.unix_timestamp_nanos())
    }

    async fn keep_sweeping(&self) {
        loop {
            sleep(self.queue.beat()).await;
            // Whatever makes this fail also stops the publishing, which says so.
            if let Err(error) = self.sweep().await {
                tracing::debug!(%error, "cannot sweep the stream");
            }
        }
    }

    /// Takes the deliveries that no worker was free for, up to the first job that waits for one. So
    /// a lost worker's job comes back even if that was the last worker, and the messages of jobs
    /// that ran in the local pool do not pile up.
    async fn sweep(&self) -> Result<()> {
        let inbox = Inbox::open(&self.jetstream, &self.queue).await?;
        while let Some(delivery) = inbox.next(Duration::ZERO).await? {
            match self.service.workers.delivered(delivery.job, None).await? {
                Standing::Gone => delivery.spend().await,
                Standing::Remote(_) => delivery.put_off(self.queue.ack_wait()).await,
                Standing::Queued { .. } => {
                    delivery.give_back().await;
                    break;
                }
            }
        }
        Ok(())
    }
}

/// The code alone also stands for a full stream and a failing disk.
fn is_duplicate(error: &impl Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<jetstream::Error>());
    cause.is_some_and(|cause| {
        cause.error_code() == ErrorCode::STREAM_STORE_FAILED
            && cause.to_string().contains("maximum messages per subject exceeded")
    })
}
