//! Kills, crashes, panics and a full disk: nothing that was acknowledged is lost.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::harness::*;

/// Long enough to be stopped in the middle. Dropout makes it depend on its random draws.
fn resumable_job(dataset: &str) -> Value {
    let changes = json!({"optimizer": {"epochs": 2000}, "regularization": {"dropout": 0.2}});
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
    // It needs no worker.
    server.post(&path(&job, "/cancel"), &json!({})).ok();
    let job = server.wait(&job);
    assert_eq!(
        (&job["status"], &job["result"]["epochs_run"]),
        (&json!("cancelled"), &requeued["progress"]["epoch"])
    );
}

#[test]
fn a_job_cancelled_between_runs_ends_even_if_there_is_no_memory_for_its_weights() {
    let mut server = Server::start();
    let body =
        with(endless_job(&server.upload(PENGUINS)), json!({"model": {"hidden": [1024, 1024]}}));
    let job = server.wait_for_epoch(&server.submit(&body), 1);
    server.flags = vec!["--workers=0".into(), "--memory=20MB".into()];
    server.restart();
    server.post(&path(&job, "/cancel"), &json!({})).ok();
    assert_eq!(server.wait(&job)["status"], "cancelled");
    server.predict(&job, PENGUINS).problem(409, "no_model");
}

#[test]
fn a_trial_is_pruned_after_a_restart_too() {
    let mut server = Server::with(&["--checkpoint-interval", "0.01"]);
    let job = server.wait_for_epoch(&server.submit(&resumable_job(&server.upload(PENGUINS))), 2);
    server.terminate();
    let hurdle =
        "UPDATE jobs SET hurdles = json_array(json_object('epoch', epoch + 2, 'loss', 1e-30))
                  WHERE checkpoint_epoch > 0 RETURNING (epoch + 2) || ''";
    let hurdle = sql(&server.data_dir(), hurdle);
    server.restart();
    let result = &server.wait(&job)["result"];
    assert_eq!(
        (&result["stopped_by"], result["epochs_run"].to_string()),
        (&json!("pruned"), hurdle[0].clone())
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

/// The engine trusts a spec that it has checked, so changing a stored one plants a bug.
#[test]
fn a_panic_fails_one_job_and_no_other() {
    let mut server = Server::with(&["--workers", "0"]);
    let body = quick_job(&server.upload(PENGUINS));
    let body = with(body, json!({"diagnosis": {"reference": "auto"}}));
    let [panicking, unharmed] = [(); 2].map(|()| server.submit(&body));
    let sabotage =
        "UPDATE jobs SET spec = json_set(spec, '$.optimizer.batch_size', 0) WHERE seq = 1";
    sql(&server.data_dir(), sabotage);
    server.flags = vec!["--workers=1".into()];
    server.restart();

    assert_eq!(server.wait(&panicking)["error"]["code"], "panicked");
    let diagnosis = server.get(&path(&server.wait(&unharmed), "/diagnosis")).ok();
    assert!(diagnosis["losses"]["reference"].is_number(), "{diagnosis}");
}
