//! A whole service in this process: the data directory, a pool of workers, and the router.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;

use crate::domain::{Queue, Result};
use crate::http;
use crate::run::{Pool, PoolOptions, STOP_GRACE, cores};
use crate::service::{Scope, Service, Settings, Staff};
use crate::store::Ownership;

const REPORT_INTERVAL: Duration = Duration::from_millis(100);

pub struct Config {
    pub settings: Settings,
    pub scope: Scope,
    pub http: http::Options,
    pub workers: usize,
    pub checkpoint_interval: Duration,
}

pub struct Instance {
    pub service: Arc<Service>,
    pub router: Router,
    pool: Pool,
}

impl Instance {
    pub async fn start(ownership: Ownership, config: Config) -> anyhow::Result<Self> {
        Self::start_with(ownership, config, None).await
    }

    /// With a `queue`, it also takes remote workers.
    pub async fn start_with(
        ownership: Ownership,
        config: Config,
        queue: Option<Queue>,
    ) -> anyhow::Result<Self> {
        let staff = Staff { local_slots: config.workers, queue };
        let service = Service::open(ownership, config.settings, config.scope, staff).await?;
        let options = PoolOptions {
            workers: config.workers,
            cores: cores(),
            report_interval: REPORT_INTERVAL,
            checkpoint_interval: config.checkpoint_interval,
            cache_bytes: service.core.budget.cache_bytes(),
        };
        let pool = Pool::start(service.runs.clone(), options);
        Ok(Self { router: http::router(service.clone(), config.http), service, pool })
    }

    /// Checkpoints the running jobs and puts them back in the queue. The database stays open until
    /// `requests` is done, or the grace has run out.
    pub async fn stop(&self, requests: impl Future) -> Result<()> {
        self.service.begin_stopping();
        let (_, ()) =
            tokio::join!(tokio::time::timeout(STOP_GRACE, requests), self.pool.stop(STOP_GRACE));
        self.service.close().await
    }
}
