//! Kills, crashes, panics and a full disk: nothing that was acknowledged is lost.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fitwell::domain::{Claim, Directive, Lease, Outcome, Report, Result};
use fitwell::run::{Coordinator, Inputs, Pool, PoolOptions};
use fitwell::service::{Scope, Service, Settings};
use fitwell::store::Directory;
use fitwell_engine::Spec;
use uuid::Uuid;

use crate::harness::*;

/// Long enough to be stopped in the middle. Dropout makes it depend on its random draws.
fn resumable_job(dataset: &str) -> Value {
    let changes = json!({"optimizer": {"epochs": 400}, "regularization": {"dropout": 0.2}});
    with(endless_job(dataset), changes)
}

/// All that a job learned: its curves, its scores and its predictions.
fn learned(server: &Server, job: &Value) -> [Value; 3] {
    let job = server.wait(job);
    assert_eq!(job["status"], "succeeded", "{job}");
    let curves = with(server.get(&path(&job, "/curves")).ok(), json!({"elapsed_s": null}));
    [curves, job["result"]["validation"].clone(), server.predict(&job, PENGUINS).ok()]
}

#[test]
fn a_killed_job_resumes_from_its_checkpoint_bit_for_bit() {
    let mut server = Server::with(&["--checkpoint-interval", "0.01"]);
    let body = resumable_job(&server.upload(PENGUINS));
    let job = server.submit(&body);
    for epoch in [60, 150] {
        server.wait_for_epoch(&job, epoch);
        server.restart();
    }
    let never_interrupted = server.submit(&body);
    assert_eq!(learned(&server, &job), learned(&server, &never_interrupted));
    assert!(server.log().contains("resuming from a checkpoint"));
    assert_eq!(server.n_files(), 1, "no checkpoint is left");
}

#[test]
fn sigterm_checkpoints_ends_every_wait_and_exits_cleanly() {
    let mut server = Server::with(&["--checkpoint-interval", "1000"]);
    let body = resumable_job(&server.upload(PENGUINS));
    let job = server.wait_for_epoch(&server.submit(&body), 1);
    let (api, route) = (Api::clone(&server), path(&job, "/events"));
    let follower = std::thread::spawn(move || api.get(&route));
    eventually(|| server.log().contains("/events").then_some(()));

    assert!(server.terminate().success());
    assert!(!follower.join().unwrap().text.contains("event: end"));
    let state = "SELECT concat_ws(' ', status, suspect, checkpoint_epoch = epoch) FROM jobs";
    assert_eq!(sql(&server.data_dir(), state), ["queued 0 1"]);
    server.restart();
    let never_interrupted = server.submit(&body);
    assert_eq!(learned(&server, &job), learned(&server, &never_interrupted));
}

#[test]
fn a_job_cancelled_between_runs_gets_the_weights_of_its_last_reported_epoch() {
    let mut server = Server::with(&["--checkpoint-interval", "1000"]);
    let job = server.wait_for_epoch(&server.submit(&endless_job(&server.upload(PENGUINS))), 3);
    server.flags = vec!["--workers=0".into()];
    server.restart();
    let requeued = server.get(&path(&job, "")).ok();
    assert_eq!(requeued["status"], "queued");
    server.post(&path(&job, "/cancel"), &json!({})).ok();

    server.flags.clear();
    server.restart();
    let job = server.wait(&job);
    assert_eq!(
        (&job["status"], &job["result"]["epochs_run"]),
        (&json!("cancelled"), &requeued["progress"]["epoch"])
    );
}

/// What the server has acknowledged. A resource whose deletion got no answer is in neither set.
#[derive(Default)]
struct Ledger {
    made: BTreeSet<String>,
    deleted: BTreeSet<String>,
}

impl Ledger {
    /// Uploads, submits and deletes until the server dies.
    fn churn(&mut self, api: &Api, dataset: &str) -> Result<(), ureq::Error> {
        let (job, mut n_rounds) = (quick_job(dataset).to_string(), 0);
        loop {
            n_rounds += 1;
            for (route, body, status) in [("/v1/datasets", PENGUINS, 201), ("/v1/jobs", &job, 202)]
            {
                let made = api.try_send("POST", route, &[], body)?.expect(status);
                let location = format!("{route}/{}", id(&made));
                if n_rounds % 2 == 0 {
                    api.try_send("DELETE", &location, &[], "")?.expect(204);
                    self.deleted.insert(location);
                } else {
                    self.made.insert(location);
                }
            }
        }
    }
}

#[test]
fn whatever_was_acknowledged_survives_kills_at_any_moment() {
    let mut server = Server::start();
    let (dataset, mut ledger) = (server.upload(PENGUINS), Ledger::default());
    for kill in 1..=12 {
        let api = Api::clone(&server);
        std::thread::scope(|scope| {
            scope.spawn(|| ledger.churn(&api, &dataset));
            std::thread::sleep(Duration::from_millis(50 + kill * 7919 % 200));
            server.kill();
        });
        server.restart();
        // Lets the suspects clear themselves, however slow this machine is.
        let suspects = "SELECT status FROM jobs WHERE suspect > 0 AND finished_at ISNULL";
        eventually(|| sql(&server.data_dir(), suspects).is_empty().then_some(()));
    }

    assert!(!ledger.made.is_empty() && !ledger.deleted.is_empty());
    let expected = learned(&server, &server.submit(&quick_job(&dataset)));
    for location in &ledger.made {
        let resource = server.get(location).ok();
        if location.contains("jobs") {
            assert_eq!(learned(&server, &resource), expected);
        } else {
            assert_eq!(
                server.get(&format!("{location}/rows?after=343")).ok()["items"][0]["year"],
                2009
            );
        }
    }
    for location in &ledger.deleted {
        server.get(location).problem(404, "not_found");
    }
    assert_eq!(server.n_files(), server.all("/v1/datasets").as_array().unwrap().len());
    assert_eq!(sql(&server.data_dir(), "PRAGMA integrity_check"), ["ok"]);
}

/// The budget is overstated, so the large job's allocation fails and aborts the process.
#[cfg(target_os = "linux")]
#[test]
fn a_job_that_keeps_killing_the_process_fails_and_its_neighbour_does_not() {
    let mut server = Server::with(&["--workers", "0", "--memory", "10TiB"]);
    let dataset = server.upload(PENGUINS);
    let innocent = server.submit(&resumable_job(&dataset));
    let guilty =
        server.submit(&with(quick_job(&dataset), json!({"model": {"hidden": [60_000, 60_000]}})));

    server.flags.drain(..2);
    server.ulimit = Some("-v 12000000");
    let has_ended = |server: &Server, job| {
        let answer = server.try_send("GET", &path(job, "?wait=60"), &[], "");
        answer.is_ok_and(|answer| !answer.ok()["finished_at"].is_null())
    };
    let n_starts = (1..20).find(|_| server.try_restart() && has_ended(&server, &guilty));

    assert!(n_starts > Some(2), "{n_starts:?}");
    assert_eq!(server.wait(&guilty)["error"]["code"], "crashed");
    assert_eq!(server.wait(&innocent)["status"], "succeeded");
}

/// A limit on file size fails a write as a full disk does. `bench/faults.py` fills a real one.
#[test]
fn a_write_that_finds_no_room_is_a_clear_error_and_harms_nothing() {
    let mut server = Server::stopped(&[]);
    // In blocks of 512 or 1024 bytes, by the shell.
    server.ulimit = Some("-f 3000");
    server.restart();
    let dataset = server.upload(PENGUINS);

    server.send("POST", "/v1/datasets", &[], long_table(200_000)).problem(507, "disk_full");
    assert_eq!(server.n_files(), 1);
    let large_model =
        server.submit(&with(quick_job(&dataset), json!({"model": {"hidden": [1024, 1024]}})));
    eventually(|| (server.log().matches("the disk is full").count() > 1).then_some(()));
    server.train(&quick_job(&dataset));
    assert_eq!(server.get(&path(&large_model, "")).ok()["status"], "running", "it waits for room");

    server.ulimit = None;
    server.restart();
    assert_eq!(server.wait(&large_model)["status"], "succeeded");
}

/// Hands some jobs, by name, what makes their runs panic.
struct Saboteur(Arc<Service>);

impl Coordinator for Saboteur {
    type Hold = <Service as Coordinator>::Hold;

    async fn fetch(&self, claim: &Claim, spec: &Spec) -> Result<Inputs> {
        use fitwell_dataset::{Table, Values};
        let mut inputs = self.0.fetch(claim, spec).await?;
        match spec.name.as_deref() {
            Some("in the task") => panic!("sabotage"),
            Some("on the thread" | "in the probe") => {
                // Labels with codes that stand for no level, which the engine has no reason to check.
                let table = &inputs.sources.main;
                let column = |(at, column): (usize, &fitwell_dataset::ColumnProfile)| {
                    let mut labels = table.labels(at).unwrap().into_owned();
                    labels.codes[0] = 1_000_000;
                    (column.name.clone(), Values::Category(labels))
                };
                let columns = table.columns().iter().enumerate().map(column).collect();
                inputs.sources.main = Arc::new(Table::from_columns(columns));
            }
            _ => {}
        }
        Ok(inputs)
    }

    async fn claim(&self) -> Result<(Claim, Self::Hold)> {
        self.0.claim().await
    }

    async fn report(&self, lease: Lease, report: &Report) -> Result<Directive> {
        self.0.report(lease, report).await
    }

    async fn fetch_probe(&self, dataset: Uuid, key: &str) -> Result<Option<Vec<u8>>> {
        self.0.fetch_probe(dataset, key).await
    }

    async fn upload_probe(&self, dataset: Uuid, key: &str, probe: &Bytes) -> Result<()> {
        self.0.upload_probe(dataset, key, probe).await
    }

    async fn finish(&self, lease: Lease, outcome: &Outcome) -> Result<()> {
        self.0.finish(lease, outcome).await
    }
}

#[test]
fn a_panic_fails_one_job_and_a_panic_in_the_probe_fails_none() {
    let mut server = Server::with(&["--workers", "0"]);
    let dataset = server.upload(PENGUINS);
    // The last trains on the encoded data of the one before, so only its probe meets the sabotage.
    let names = ["in the task", "on the thread", "unharmed", "in the probe"];
    let jobs = names.map(|name| {
        let reference = if name == "unharmed" { "none" } else { "auto" };
        let changes = json!({
            "name": name, "features": {"scaling": "none"}, "diagnosis": {"reference": reference},
        });
        server.submit(&with(quick_job(&dataset), changes))
    });
    server.kill();

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let ownership = eventually(|| Directory::new(server.data_dir()).try_own().unwrap());
        let (memory_bytes, limits) = (1 << 30, Default::default());
        let settings = Settings { memory_bytes, max_upload_bytes: 0, max_queued_jobs: 0, limits };
        let service = Service::open(ownership, settings, Scope::AllJobs).await.unwrap();
        let options = PoolOptions {
            workers: 1,
            cores: 1,
            checkpoint_interval: PATIENCE,
            cache_bytes: 1 << 20,
        };
        let pool = Pool::start(Arc::new(Saboteur(service.clone())), options);
        service.job(id(&jobs[3]).parse().unwrap(), PATIENCE).await.unwrap();
        pool.stop(PATIENCE).await;
        service.close().await.unwrap();
    });

    server.restart();
    let jobs: Value = jobs.iter().map(|job| server.get(&path(job, "")).ok()).collect();
    assert_eq!(pluck(&jobs, "status"), json!(["failed", "failed", "succeeded", "succeeded"]));
    assert_eq!(pluck(&pluck(&jobs, "error"), "code"), json!(["panicked", "panicked", null, null]));
    assert_eq!(server.get(&path(&jobs[3], "/diagnosis")).ok()["bias"]["level"], "unknown");
}
