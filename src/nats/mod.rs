//! Hands job ids to remote workers through NATS JetStream, which does the balancing and the
//! redelivery. A message is only a hint: the database says whether its job is still to be run.
//!
//! The stream is a work queue with one subject a job, `STREAM.jobs.ID`, and room for one message on
//! each. Every worker pulls from the one consumer.

mod connection;
mod feed;

use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::{AckKind, Context, Message};
pub use connection::{Address, Secrets, connect};
pub use feed::feed;
use futures_util::TryStreamExt;
use uuid::Uuid;

use crate::domain::Queue;

const CONSUMER: &str = "workers";

/// Pulls one message at a time, so that no job waits in the buffer of a busy worker.
pub struct Inbox(PullConsumer);

/// A message that is ours until it is answered, or `ack_wait` passes. An answer that gets lost only
/// leads to another delivery, so none of them fails.
#[derive(Clone)]
pub struct Delivery {
    pub job: Uuid,
    message: Message,
}

impl Inbox {
    pub async fn open(jetstream: &Context, queue: &Queue) -> Result<Self> {
        connection::require_connected(jetstream)?;
        Ok(Self(jetstream.get_consumer_from_stream(CONSUMER, &queue.stream).await?))
    }

    /// `None` if nothing came within `wait`.
    pub async fn next(&self, wait: Duration) -> Result<Option<Delivery>> {
        let mut batch = match wait {
            Duration::ZERO => self.0.fetch().max_messages(1).expires(wait).messages().await?,
            _ => self.0.batch().max_messages(1).expires(wait).messages().await?,
        };
        let Some(message) = batch.try_next().await.map_err(|error| anyhow!(error))? else {
            return Ok(None);
        };
        // One that names no job is treated like that of a deleted job.
        let job = message.subject.rsplit('.').next().and_then(|id| id.parse().ok());
        Ok(Some(Delivery { job: job.unwrap_or_default(), message }))
    }
}

impl Delivery {
    /// Starts `ack_wait` afresh.
    pub async fn keep(&self) {
        self.message.ack_with(AckKind::Progress).await.ok();
    }

    /// Removes the message, even if it has since been delivered to somebody else.
    pub async fn spend(&self) {
        self.answer(AckKind::Ack).await;
    }

    /// For the next free worker, ahead of newer jobs.
    pub async fn give_back(&self) {
        self.answer(AckKind::Nak(None)).await;
    }

    pub async fn put_off(&self, delay: Duration) {
        self.answer(AckKind::Nak(Some(delay))).await;
    }

    async fn answer(&self, kind: AckKind) {
        // Waiting for a confirmation that cannot come would hold up a slot.
        if connection::require_connected(&self.message.context).is_ok() {
            self.message.double_ack_with(kind).await.ok();
        }
    }
}

fn subject(queue: &Queue, job: impl std::fmt::Display) -> String {
    format!("{}.jobs.{job}", queue.stream)
}
