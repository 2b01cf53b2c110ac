//! A pool that trains for a service in another process. It keeps nothing but a cache, so it may be
//! killed at any moment.

mod api;
mod coordinator;
mod tables;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use uuid::Uuid;

use crate::domain::Queue;
use crate::run::{Pool, PoolOptions, STOP_GRACE, cores};
use api::Api;
use coordinator::Remote;
use tables::Tables;

/// Longer than the local pool's, because reports are what limits the workers that a service can have.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// Paces the first heartbeat, whose answer has the service's own.
const FIRST_ACK_WAIT_MS: u64 = 30_000;

pub struct Config {
    pub server: String,
    pub token: Option<String>,
    pub name: String,
    pub slots: usize,
    pub memory_bytes: u64,
    pub checkpoint_interval: Duration,
    pub cache: PathBuf,
    pub cache_bytes: u64,
}

/// Trains until `stop`, or until the service refuses this worker. Then each run checkpoints, and its
/// job goes back to the queue.
pub async fn run(
    config: Config,
    jetstream: async_nats::jetstream::Context,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let (id, idle_data_bytes) = (Uuid::now_v7(), config.memory_bytes / 16);
    let api = Api::new(&config.server, config.token.as_deref(), id)?;
    let tables = Tables::open(&config.cache, config.cache_bytes)
        .with_context(|| format!("cannot use {} as the cache", config.cache.display()))?;
    let remote = Arc::new(Remote {
        api,
        tables,
        jetstream,
        name: config.name,
        slots: config.slots,
        memory_bytes: config.memory_bytes - idle_data_bytes,
        queue: Mutex::new(Queue { stream: String::new(), ack_wait_ms: FIRST_ACK_WAIT_MS }),
        inbox: Mutex::default(),
        runs: Arc::default(),
    });
    let mut ended = std::pin::pin!(async {
        tokio::select! {
            () = stop => Ok(()),
            fault = remote.api.fault() => Err(fault),
        }
    });
    tokio::select! {
        () = beat_until_heard(&remote) => {}
        result = &mut ended => return result,
    }

    tracing::info!(worker = %id, name = remote.name, slots = remote.slots, "ready");
    let options = PoolOptions {
        workers: config.slots,
        cores: cores(),
        report_interval: REPORT_INTERVAL,
        checkpoint_interval: config.checkpoint_interval,
        cache_bytes: idle_data_bytes,
    };
    let pool = Pool::start(remote.clone(), options);
    let work = async {
        let result = ended.await;
        tracing::info!("stopping");
        pool.stop(STOP_GRACE).await;
        result
    };
    let result = tokio::select! {
        result = work => result,
        never = keep_beating(&remote) => match never {},
    };
    remote.leave().await;
    result
}

async fn keep_beating(remote: &Remote) -> std::convert::Infallible {
    let mut last = Instant::now();
    loop {
        sleep_until(last + remote.queue().beat()).await;
        last = Instant::now();
        beat_until_heard(remote).await;
    }
}

async fn beat_until_heard(remote: &Remote) {
    while let Err(problem) = remote.beat().await {
        if !problem.is_transient() {
            remote.api.give_up(format!("the service refuses this worker: {problem}"));
        }
        sleep(remote.queue().retry_delay()).await;
    }
}
