//! A study's life: refusals, following, turns, cancelling, deleting and restarts.

use crate::harness::*;

fn sweep(job: Value, values: Value) -> Value {
    json!({"kind": "sweep", "job": job, "values": values})
}

/// Its first job ends at once, and the other five never do.
fn endless_study(dataset: &str) -> Value {
    let epochs = [2, 100_000, 100_000, 100_000, 100_000, 100_000];
    with(sweep(endless_job(dataset), json!(epochs)), json!({"parameter": "optimizer.epochs"}))
}

/// The study's jobs, once they have these statuses.
fn wait_for_statuses(server: &Server, study: &Value, statuses: &[&str]) -> Vec<Value> {
    let has_them = |jobs: &Vec<Value>| jobs.iter().map(|job| &job["status"]).eq(statuses);
    eventually(|| Some(server.jobs_of(study)).filter(has_them))
}

#[test]
fn a_study_is_checked_wholly_before_anything_is_stored() {
    let server = Server::start();
    let job = quick_job(&server.upload(PENGUINS));
    let search = |space| json!({"kind": "search", "space": space});
    let dropout = |dimension| search(json!({"regularization.dropout": dimension}));
    let cases = [
        (json!({"kind": "sweeep"}), "invalid_value", "kind"),
        (json!({"job": {"target": "Specie"}}), "unknown_column", "job.target"),
        (json!({"job": {"dataset": UNKNOWN_ID}}), "unknown_dataset", "job.dataset"),
        (json!({"job": 3}), "invalid_value", "job"),
        (json!({"folds": 3}), "unknown_field", "folds"),
        (json!({"values": "many"}), "invalid_value", "values"),
        (json!({"values": []}), "out_of_range", "values"),
        (json!({"values": vec![0; 201]}), "out_of_range", "values"),
        (json!({"values": [0, 1, -1]}), "out_of_range", "values"),
        (json!({"parameter": "lambda", "values": [0]}), "unknown_field", "parameter"),
        (json!({"parameter": "lambda"}), "unknown_field", "parameter"),
        (json!({"parameter": "seed"}), "missing_field", "values"),
        (json!({"parameter": "split.seed", "values": [1]}), "invalid_value", "parameter"),
        (json!({"parameter": "split", "values": [{}]}), "invalid_value", "parameter"),
        (json!({"parameter": "a.".repeat(9999), "values": [1]}), "invalid_value", "parameter"),
        (
            json!({"parameter": "model.hidden", "values": [[8], [9_000_000, 9_000_000]]}),
            "out_of_memory",
            "values",
        ),
        (
            json!({"job": {"split": {"validation": 0}}}),
            "conflicting_settings",
            "job.split.validation",
        ),
        (json!({"kind": "size_curve", "fractions": [0.5, 1.5]}), "out_of_range", "fractions"),
        (json!({"kind": "size_curve", "fractions": [0.001]}), "too_few_rows", "fractions"),
        (json!({"kind": "size_curve", "fractions": [1, 1]}), "invalid_value", "fractions"),
        (json!({"kind": "cross_validation", "folds": 1}), "out_of_range", "folds"),
        (json!({"kind": "cross_validation", "folds": 101}), "out_of_range", "folds"),
        (json!({"kind": "bias_variance", "rounds": 1001}), "out_of_range", "rounds"),
        (
            json!({"kind": "bias_variance", "job": {"split": {"bootstrap": 1}}}),
            "conflicting_settings",
            "job.split.bootstrap",
        ),
        (json!({"kind": "search", "trials": 0}), "out_of_range", "trials"),
        (json!({"kind": "improve", "time_limit_s": 0}), "out_of_range", "time_limit_s"),
        (search(json!({})), "out_of_range", "space"),
        (search(json!({"split.test": [0.1]})), "invalid_value", "space.split.test"),
        (search(json!({"dropout": [0.1]})), "unknown_field", "space.dropout"),
        (dropout(json!({"min": 0, "max": 1})), "out_of_range", "space.regularization.dropout"),
        (dropout(json!({"min": 0.2, "max": 0.1})), "out_of_range", "space.regularization.dropout"),
        (
            dropout(json!({"min": 0, "max": 0.2, "start": [0.1, 0.3]})),
            "out_of_range",
            "space.regularization.dropout",
        ),
        (dropout(json!({"min": 0})), "invalid_value", "space.regularization.dropout"),
        (
            dropout(json!({"min": 0, "max": 0.5, "log": true})),
            "out_of_range",
            "space.regularization.dropout",
        ),
    ];
    for (changes, code, field) in cases {
        let body = with(json!({"kind": "sweep", "job": job}), changes);
        let problem = server.post("/v1/studies", &body).problem(422, code);
        assert_eq!(problem["field"], field, "{problem}");
    }
    server.post("/v1/studies", &json!({"kind": "sweep"})).problem(422, "missing_field");
    assert_eq!([server.all("/v1/studies"), server.all("/v1/jobs")], [json!([]), json!([])]);
    server.get(&format!("/v1/studies/{UNKNOWN_ID}")).problem(404, "not_found");
}

#[test]
fn a_study_is_made_once_under_a_key_and_can_be_listed_followed_and_posted_again() {
    let server = Server::start();
    let body = sweep(quick_job(&server.upload(PENGUINS)), json!([0, 0.01, 0.1]));
    let post = |body: &Value| {
        server.send("POST", "/v1/studies", &[("idempotency-key", "one")], body.to_string())
    };
    let answer = post(&body);
    let study = answer.expect(202);
    assert_eq!(answer.header("location"), study_path(&study, ""));
    assert_eq!(study["progress"]["jobs"], 3);
    assert_eq!(post(&body).expect(202)["id"], study["id"]);
    post(&with(body, json!({"values": [1]}))).problem(422, "idempotency_key_reused");

    let followed = events(&server.get(&study_path(&study, "/events")));
    let study = server.wait_for_study(&study);
    assert_eq!(pluck(&followed, "event"), json!(["job", "job", "job", "end"]));
    assert_eq!(pluck(&followed, "id"), json!(["1", "2", "3", null]));
    assert_eq!((&followed[0]["data"]["study"], &followed[3]["data"]), (&study["id"], &study));
    assert_eq!(
        study["progress"],
        json!({"phase": "done", "jobs_ended": 3, "jobs": 3, "eta_s": 0.0})
    );
    let rest = server.send("GET", &study_path(&study, "/events"), &[("last-event-id", "2")], "");
    assert_eq!(events(&rest), json!([followed[2], followed[3]]));

    let again = server.study(&study["spec"]);
    let scores = |study: &Value| pluck(&study["result"]["points"], "validation");
    assert_eq!(scores(&again), scores(&study));
    assert_eq!(server.all("/v1/studies?limit=1&kind=sweep"), json!([again, study]));
    assert_eq!(server.all("/v1/studies?kind=search"), json!([]));
    assert_eq!(server.all("/v1/studies?status=running"), json!([]));
    server.post(&study_path(&study, "/cancel"), &json!({})).problem(409, "study_finished");
}

#[test]
fn a_study_fills_the_workers_but_not_the_queue() {
    let server = Server::with(&["--workers", "3"]);
    let dataset = server.upload(PENGUINS);
    let study = server.submit_study(&sweep(endless_job(&dataset), json!(vec![0; 20])));
    let jobs =
        wait_for_statuses(&server, &study, &["running", "running", "running", "queued", "queued"]);
    let other = server.submit(&quick_job(&dataset));
    for job in &jobs[..3] {
        server.post(&path(job, "/cancel"), &json!({})).ok();
    }
    assert_eq!(server.wait(&other)["status"], "succeeded");
    assert_eq!(server.get(&study_path(&study, "")).ok()["status"], "running");
}

#[test]
fn a_cancelled_study_stops_its_jobs_and_keeps_what_was_found() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let study = server.submit_study(&endless_study(&dataset));
    let jobs = wait_for_statuses(
        &server,
        &study,
        &["succeeded", "running", "running", "queued", "queued"],
    );
    server.delete(&path(&jobs[0], "")).problem(409, "job_in_use");

    server.post(&study_path(&study, "/cancel"), &json!({})).ok();
    let study = server.wait_for_study(&study);
    assert_eq!((&study["status"], &study["error"]), (&json!("cancelled"), &Value::Null));
    let statuses = json!(["succeeded", "cancelled", "cancelled", "cancelled", "cancelled"]);
    assert_eq!(pluck(&server.jobs_of(&study).into(), "status"), statuses);
    assert_eq!(pluck(&study["result"]["points"], "status"), statuses);
    assert_eq!(study["result"]["best"]["job_id"], jobs[0]["id"]);
    assert_eq!(server.post(&study_path(&study, "/cancel"), &json!({})).ok(), study);
    server.delete(&path(&jobs[1], "")).expect(204);
    server.delete(&format!("/v1/datasets/{dataset}")).expect(204);
}

#[test]
fn a_study_holds_its_dataset_and_takes_its_jobs_with_it() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let study = server.submit_study(&endless_study(&dataset));
    let problem = server.delete(&format!("/v1/datasets/{dataset}")).problem(409, "dataset_in_use");
    assert!(problem["detail"].as_str().unwrap().contains(id(&study)));
    wait_for_statuses(&server, &study, &["succeeded", "running", "running", "queued", "queued"]);

    server.delete(&study_path(&study, "")).expect(204);
    server.get(&study_path(&study, "")).problem(404, "not_found");
    server.delete(&study_path(&study, "")).problem(404, "not_found");
    assert_eq!(server.all("/v1/jobs"), json!([]));
    assert_eq!(sql(&server.data_dir(), "SELECT name FROM artifacts"), [""; 0]);
    assert_eq!(sql(&server.data_dir(), "SELECT proposal FROM proposals"), [""; 0]);
    server.train(&quick_job(&dataset));
}

#[test]
fn a_study_carries_on_after_any_stop_and_finds_the_same() {
    let mut server = Server::start();
    let job = with(quick_job(&server.upload(PENGUINS)), json!({"optimizer": {"epochs": 300}}));
    let body = json!({"kind": "bias_variance", "job": job, "rounds": 24});
    let undisturbed = server.study(&body);

    let study = server.submit_study(&body);
    for (n_ended, is_clean) in [(0, false), (3, false), (8, true), (13, false)] {
        let progress = || server.get(&study_path(&study, "")).ok()["progress"].take();
        eventually(|| (progress()["jobs_ended"].as_u64() >= Some(n_ended)).then_some(()));
        if is_clean {
            assert!(server.terminate().success());
        }
        server.restart();
    }
    assert_eq!(server.wait_for_study(&study)["result"], undisturbed["result"]);
    assert_eq!(server.jobs_of(&study).len(), 24);
}

#[test]
fn a_job_that_diverges_is_a_point_and_only_all_of_them_fail_the_study() {
    let server = Server::start();
    let changes = json!({"target": "body_mass_g", "optimizer": {"kind": "sgd", "epochs": 30}});
    let job = with(quick_job(&server.upload(PENGUINS)), changes);
    let rates =
        |rates| with(sweep(job.clone(), rates), json!({"parameter": "optimizer.learning_rate"}));

    let result = server.study(&rates(json!([1e6, 0.01]))).take()["result"].take();
    assert_eq!(result["points"][0]["error"]["code"], "diverged");
    assert_eq!(
        (&result["points"][0]["validation"], &result["best"]["value"]),
        (&Value::Null, &json!(0.01))
    );
    let failed = server.wait_for_study(&server.submit_study(&rates(json!([1e6, 1e7]))));
    assert_eq!(
        (&failed["status"], &failed["error"]["code"]),
        (&json!("failed"), &json!("diverged"))
    );

    let wild = with(job, json!({"optimizer": {"learning_rate": 100}}));
    let rescued = server.study(&json!({"kind": "improve", "job": wild}));
    assert_eq!(rescued["result"]["steps"][1]["action"], "lower_learning_rate");
}

#[test]
fn a_trial_whose_settings_clash_costs_only_itself() {
    let server = Server::start();
    let job = with(quick_job(&server.upload(PENGUINS)), json!({"optimizer": {"kind": "sgd"}}));
    let space = json!({"optimizer.kind": ["sgd", "adam"], "optimizer.momentum": [0, 0.9]});
    let body =
        json!({"kind": "search", "job": job, "space": space, "trials": 20, "sampler": "random"});
    let study = server.study(&body);
    let trials = study["result"]["trials"].as_array().unwrap();
    let refused: Vec<_> = trials.iter().filter(|trial| trial["job_id"].is_null()).collect();
    assert!(trials.len() == 20 && !refused.is_empty());
    assert!(refused.iter().all(|trial| trial["error"]["code"] == "conflicting_settings"));
    assert_eq!(server.jobs_of(&study).len(), 20 - refused.len());
}

#[test]
fn a_time_limit_ends_the_running_jobs_with_their_weights_so_far() {
    let server = Server::start();
    let job = endless_job(&server.upload(PENGUINS));
    for kind in ["search", "improve"] {
        let study = server.study(&json!({"kind": kind, "job": job, "time_limit_s": 0.5}));
        for job in server.jobs_of(&study) {
            assert_eq!(job["result"]["stopped_by"], "time_limit", "{job}");
        }
        let best = json!({"id": study["result"]["best"]["job_id"]});
        server.predict(&best, PENGUINS).ok();
    }
}
