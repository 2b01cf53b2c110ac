//! The figures that Prometheus scrapes.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::domain::{Problem, Report, Result, Status};

type Label = [(&'static str, &'static str); 1];
type RequestLabels = [(&'static str, String); 3];

pub struct Telemetry {
    registry: Registry,
    queue_depth: Gauge,
    jobs: Family<Label, Gauge>,
    jobs_finished: Family<Label, Counter>,
    trained_rows: Counter,
    rows_per_second: Gauge<f64, AtomicU64>,
    reserved_bytes: Gauge,
    reserved_peak_bytes: Gauge,
    pub(super) remote_workers: Gauge,
    requests: Family<RequestLabels, Histogram, fn() -> Histogram>,
}

impl Default for Telemetry {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("fitwell");
        // From a quarter of a millisecond to a minute, the longest `?wait=`.
        let latencies: fn() -> Histogram = || Histogram::new(exponential_buckets(0.00025, 2.0, 19));
        macro_rules! register {
            ($name:literal, $help:literal) => {
                register!($name, $help, Default::default())
            };
            ($name:literal, $help:literal, $metric:expr) => {
                registered(&mut registry, $name, $help, $metric)
            };
        }
        let telemetry = Self {
            queue_depth: register!("queue_depth", "Jobs that are waiting for a worker"),
            jobs: register!("jobs", "Stored jobs, by status"),
            jobs_finished: register!("jobs_finished", "Jobs ended since the start, by outcome"),
            trained_rows: register!("trained_rows", "Training rows, counted once an epoch"),
            rows_per_second: register!("rows_per_second", "Speed of the job that reported last"),
            reserved_bytes: register!("memory_reserved_bytes", "Held by jobs and requests"),
            reserved_peak_bytes: register!(
                "memory_reserved_peak_bytes",
                "The most since the start"
            ),
            remote_workers: register!("remote_workers", "Remote workers that were heard lately"),
            requests: register!(
                "http_request_duration_seconds",
                "Time until the answer began, by route",
                Family::new_with_constructor(latencies)
            ),
            registry,
        };
        // A series that starts at 0 lets `increase()` see its first job.
        for outcome in [Status::Succeeded, Status::Failed, Status::Cancelled] {
            drop(telemetry.jobs_finished.get_or_create(&[("outcome", outcome.as_str())]));
        }
        telemetry
    }
}

impl Telemetry {
    /// `method` and `route` must come from a fixed set, or the series would grow without bound.
    pub fn request_answered(&self, method: &str, route: &str, status: u16, took: Duration) {
        let labels =
            [("method", method.into()), ("route", route.into()), ("status", status.to_string())];
        self.requests.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub(super) fn job_ended(&self, status: Status) {
        self.jobs_finished.get_or_create(&[("outcome", status.as_str())]).inc();
    }

    pub(super) fn epochs_trained(&self, report: &Report, n_new_epochs: usize) {
        self.trained_rows.inc_by(report.rows_per_epoch * n_new_epochs as u64);
        if let Some(last) = report.epochs.last().filter(|last| last.elapsed_s > 0.0) {
            let n_rows = report.rows_per_epoch as f64 * f64::from(last.number);
            self.rows_per_second.set(n_rows / last.elapsed_s);
        }
    }

    pub(super) fn render(
        &self,
        counts: &[(Status, i64)],
        (reserved, peak): (u64, u64),
    ) -> Result<String> {
        for &(status, n_jobs) in counts {
            self.jobs.get_or_create(&[("status", status.as_str())]).set(n_jobs);
            if status == Status::Queued {
                self.queue_depth.set(n_jobs);
            }
        }
        self.reserved_bytes.set(reserved as i64);
        self.reserved_peak_bytes.set(peak as i64);
        let mut text = String::new();
        encode(&mut text, &self.registry).map_err(Problem::internal)?;
        Ok(text)
    }
}

fn registered<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}
