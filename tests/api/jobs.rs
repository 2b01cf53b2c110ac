//! A job's life: submitted, listed, run, stopped and deleted.

use crate::harness::*;

#[test]
fn a_dataset_and_a_target_are_enough_for_a_diagnosed_model() {
    let server = Server::start();
    let answer =
        server.post("/v1/jobs", &json!({"dataset": server.upload(PENGUINS), "target": "species"}));
    let accepted = answer.expect(202);
    assert_eq!(answer.header("location"), path(&accepted, ""));
    assert_eq!((&accepted["status"], &accepted["result"]), (&json!("queued"), &Value::Null));

    let job = server.wait(&accepted);
    assert_eq!((&job["status"], &job["error"]), (&json!("succeeded"), &Value::Null));
    assert_eq!(job["progress"]["phase"], "done");
    assert_eq!(job["progress"]["epoch"], job["result"]["epochs_run"]);
    assert!(job["result"]["validation"]["accuracy"].as_f64() > Some(0.95), "{job}");
    let time = |name: &str| job[name].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!([time("created_at"), time("started_at"), time("finished_at")].is_sorted());
    assert_eq!(server.get(&path(&job, "/diagnosis")).ok()["reference"]["source"], "probe");
}

#[test]
fn a_dry_run_stores_nothing_and_its_spec_can_be_posted() {
    let server = Server::start();
    let body = quick_job(&server.upload(PENGUINS));
    let spec = server.post("/v1/jobs?dry_run=true", &body).ok()["spec"].take();
    assert_eq!(server.all("/v1/jobs"), json!([]));

    let (first, again) = (server.train(&body), server.train(&spec));
    assert_eq!((&first["spec"], &again["spec"]), (&spec, &spec));
    assert_eq!(first["result"]["validation"], again["result"]["validation"]);
}

#[test]
fn a_probe_is_stored_once_for_jobs_on_the_same_rows_and_a_bad_one_fails_no_job() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let body = with(quick_job(&dataset), json!({"diagnosis": {"reference": "auto"}}));
    let diagnose = |body: &Value| server.get(&path(&server.train(body), "/diagnosis")).ok();
    // Storing a probe again would give it a new rowid.
    let probes =
        || sql(&server.data_dir(), "SELECT rowid || '' FROM artifacts WHERE name LIKE 'probe%'");

    let first = diagnose(&body);
    let stored = probes();
    diagnose(&with(body.clone(), json!({"regularization": {"lambda": 0.1}})));
    assert_eq!(diagnose(&body), first);
    assert_eq!((stored.len(), probes()), (1, stored));

    sql(&server.data_dir(), "UPDATE artifacts SET bytes = x'00' WHERE name LIKE 'probe%'");
    assert_eq!(diagnose(&body), first);
    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
    assert!(probes().is_empty());
}

#[test]
fn jobs_are_filtered_sorted_and_paged() {
    let server = Server::start();
    let (dataset, other) = (server.upload(PENGUINS), server.upload(PENGUINS));
    // More epochs give a lower loss, b and d tie, and e has no validation loss.
    let jobs = [
        json!({"name": "a", "tags": ["x"], "optimizer": {"epochs": 1}}),
        json!({"name": "b", "tags": ["x", "y z"], "optimizer": {"epochs": 4}}),
        json!({"name": "c", "optimizer": {"epochs": 20}}),
        json!({"name": "d", "tags": ["x"], "optimizer": {"epochs": 4}}),
        json!({"name": "e", "dataset": other, "split": {"validation": 0}}),
    ];
    for changes in jobs {
        server.train(&with(quick_job(&dataset), changes));
    }

    let cases = [
        ("", "edcba"),
        ("sort=created_at", "abcde"),
        ("sort=validation.loss", "cbdae"),
        ("sort=-validation.loss", "abdce"),
        ("tag=x", "dba"),
        ("tag=y+z", "b"),
        ("tag=x&sort=validation.loss", "bda"),
        ("name=c", "c"),
        (&format!("dataset={other}"), "e"),
        (&format!("dataset={dataset}&status=succeeded"), "dcba"),
        ("status=failed", ""),
        (&format!("study={UNKNOWN_ID}"), ""),
    ];
    for (query, expected) in cases {
        for limit in [1, 100] {
            let specs = pluck(&server.all(&format!("/v1/jobs?limit={limit}&{query}")), "spec");
            let expected: Value = expected.chars().map(String::from).collect();
            assert_eq!(pluck(&specs, "name"), expected, "{query}");
        }
    }
}

#[test]
fn a_cancelled_job_keeps_its_curves_and_its_weights() {
    let server = Server::start();
    let job = server.wait_for_epoch(&server.submit(&endless_job(&server.upload(PENGUINS))), 2);
    assert_eq!(
        (&job["status"], &job["progress"]["phase"]),
        (&json!("running"), &json!("training"))
    );
    assert!(job["progress"]["eta_s"].as_f64() > Some(0.0));
    server.predict(&job, PENGUINS).problem(409, "job_not_finished");
    server.get(&path(&job, "/diagnosis")).problem(409, "job_not_finished");

    server.send("POST", &path(&job, "/cancel"), &[], "").ok();
    let job = server.wait(&job);
    assert_eq!(
        (&job["status"], &job["result"]["stopped_by"]),
        (&json!("cancelled"), &json!("cancelled"))
    );
    let curves = server.get(&path(&job, "/curves")).ok();
    assert_eq!(curves["epoch"].as_array().unwrap().last(), Some(&job["result"]["epochs_run"]));
    assert_eq!(server.predict(&job, PENGUINS).ok()["predictions"][0], "Adelie");
    server.get(&path(&job, "/diagnosis")).problem(409, "no_diagnosis");
    assert_eq!(
        server.post(&path(&job, "/cancel"), &json!({})).ok(),
        job,
        "again, it changes nothing"
    );
}

#[test]
fn a_queued_job_is_cancelled_at_once_and_deleting_a_running_one_frees_its_worker() {
    let server = Server::with(&["--workers", "1", "--checkpoint-interval", "0.01"]);
    let dataset = server.upload(PENGUINS);
    let running = server.wait_for_epoch(&server.submit(&endless_job(&dataset)), 1);
    let [queued, last] = [(); 2].map(|()| server.submit(&quick_job(&dataset)));

    let cancelled = server.post(&path(&queued, "/cancel"), &json!({})).ok();
    assert_eq!(
        (&cancelled["status"], &cancelled["started_at"]),
        (&json!("cancelled"), &Value::Null)
    );
    server.predict(&queued, PENGUINS).problem(409, "no_model");

    eventually(|| (server.n_files() > 1).then_some(()));
    server.delete(&path(&running, "")).expect(204);
    server.get(&path(&running, "/metrics")).problem(404, "not_found");
    assert_eq!(server.wait(&last)["status"], "succeeded");
    assert_eq!(server.n_files(), 1, "its checkpoint went with it");
    server.post(&path(&last, "/cancel"), &json!({})).problem(409, "job_finished");
}

#[test]
fn a_job_that_meets_its_time_limit_succeeds_with_a_diagnosis() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    // The second ends before its first epoch does.
    for limit_s in [0.2, 1e-6] {
        let job = server.train(&with(endless_job(&dataset), json!({"time_limit_s": limit_s})));
        assert_eq!(job["result"]["stopped_by"], "time_limit");
        assert_eq!(job["progress"]["epoch"], job["result"]["epochs_run"]);
        assert!(server.get(&path(&job, "/diagnosis")).ok()["verdict"].is_string());
    }
}

#[test]
fn a_diverging_job_fails_with_a_problem_and_keeps_its_curves() {
    let server = Server::start();
    let unstable = json!({
        "target": "body_mass_g", "model": {"hidden": []},
        "optimizer": {"kind": "sgd", "learning_rate": 3, "epochs": 1000},
    });
    let job = server.wait(&server.submit(&with(quick_job(&server.upload(PENGUINS)), unstable)));

    assert_eq!((&job["status"], &job["error"]["code"]), (&json!("failed"), &json!("diverged")));
    assert!(job["error"]["detail"].is_string() && job["error"]["status"].is_number());
    let losses = server.get(&path(&job, "/curves")).ok()["train"]["loss"].take();
    assert!(losses[1].as_f64() > losses[0].as_f64(), "{losses}");
    server.predict(&job, PENGUINS).problem(409, "no_model");
}

#[test]
fn many_writers_at_once_never_find_the_database_locked() {
    let server = Server::with(&["--workers", "4"]);
    let body = quick_job(&server.upload(PENGUINS));
    let train_some = || [(); 5].map(|()| server.train(&body)["result"]["validation"].take());
    let scores = std::thread::scope(|scope| {
        [(); 16].map(|()| scope.spawn(train_some)).map(|client| client.join().unwrap())
    });
    assert!(scores.as_flattened().iter().all(|score| *score == scores[0][0]));
}

#[test]
fn a_full_queue_says_when_to_come_back() {
    let server = Server::with(&["--workers", "0", "--max-queued", "2"]);
    let body = quick_job(&server.upload(PENGUINS));
    let [first, _] = [(); 2].map(|()| server.submit(&body));

    let refused = server.post("/v1/jobs", &body);
    refused.problem(429, "queue_full");
    assert!(refused.header("retry-after").parse::<u32>().is_ok());
    server.delete(&path(&first, "")).expect(204);
    server.submit(&body);
}

#[test]
fn a_job_waits_for_memory_and_fails_if_a_restart_leaves_too_little() {
    let mut server = Server::with(&["--workers", "0"]);
    let body =
        with(endless_job(&server.upload(PENGUINS)), json!({"model": {"hidden": [1024, 1024]}}));
    let jobs = [(); 3].map(|()| server.submit(&body));
    let needed = &sql(&server.data_dir(), "SELECT memory_bytes || '' FROM jobs")[0];
    let needed: u64 = needed.parse().unwrap();

    // Jobs get three quarters of the budget, so there is room for one and a half.
    server.flags =
        ["--workers", "3", "--memory", &(needed * 2).to_string()].map(String::from).into();
    server.restart();
    server.wait_for_epoch(&jobs[0], 2);
    assert_eq!(server.get(&path(&jobs[1], "")).ok()["status"], "queued");
    server.delete(&path(&jobs[0], "")).expect(204);
    server.wait_for_epoch(&jobs[1], 1);

    server.flags = ["--memory", &needed.to_string()].map(String::from).into();
    server.restart();
    assert_eq!(server.wait(&jobs[2])["error"]["code"], "out_of_memory");
    assert_eq!(
        server.post("/v1/jobs", &body).problem(422, "out_of_memory")["field"],
        "model.hidden"
    );
}
