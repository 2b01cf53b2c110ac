//! Bad input gets a 4xx that names its cause, and leaves nothing behind.

use crate::datasets::{FORM, form};
use crate::harness::*;

#[test]
fn bad_jobs_are_refused_at_submission() {
    let server = Server::start();
    let dataset = server.upload(PENGUINS);
    let one_class =
        server.upload(PENGUINS.replace("Gentoo", "Adelie").replace("Chinstrap", "Adelie"));

    // The change to a good job, the field at fault, and words that the sentence must have.
    let cases = [
        (json!({"lambda": 0.1}), "lambda", "regularization.lambda"),
        (json!({"optimizer": {"epoch": 3}}), "optimizer.epoch", "epochs"),
        (json!({"optimizer": {"epochs": "many"}}), "optimizer.epochs", "many"),
        (json!({"regularization": {"lambda": -1}}), "regularization.lambda", "-1"),
        (json!({"target": "Specie"}), "target", "did you mean `species`"),
        (json!({"dataset": one_class}), "target", "Adelie"),
        (json!({"dataset": UNKNOWN_ID}), "dataset", UNKNOWN_ID),
        (json!({"split": {"test_dataset": UNKNOWN_ID}}), "split.test_dataset", UNKNOWN_ID),
        (json!({"model": {"hidden": vec![60_000; 30]}}), "model.hidden", "memory"),
    ];
    for (change, field, words) in cases {
        for route in ["/v1/jobs", "/v1/jobs?dry_run=true"] {
            let problem =
                server.post(route, &with(quick_job(&dataset), change.clone())).refusal(422);
            assert_eq!(
                (&problem["field"], &problem["title"]),
                (&json!(field), &json!("Invalid job"))
            );
            assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
        }
    }
    assert_eq!((server.n_files(), server.all("/v1/jobs")), (2, json!([])));
}

#[test]
fn bodies_that_are_not_a_json_object_are_refused() {
    let server = Server::start();
    let post = |body: &str| server.send("POST", "/v1/jobs", &[], body);

    let broken = post("{\"target\": \n").problem(400, "invalid_json");
    assert!(broken["detail"].as_str().unwrap().contains("line 2"), "{broken}");
    post("").problem(400, "invalid_json");
    post("{\"seed\": NaN}").problem(400, "invalid_json");
    post(&"[".repeat(100_000)).problem(400, "invalid_json");
    post(&json!({"name": "n".repeat(8 << 20)}).to_string()).problem(413, "body_too_large");
    post("[]").refusal(422);
    assert_eq!(post("{}").refusal(422)["field"], "dataset");
    assert_eq!(server.all("/v1/jobs"), json!([]));
}

#[test]
fn bad_files_are_refused() {
    let server = Server::start();
    let post = |headers: &[_], body: &[u8]| server.send("POST", "/v1/datasets", headers, body);

    let empty = post(&[], b"").refusal(422);
    assert!(empty["detail"].as_str().unwrap().contains("empty"), "{empty}");
    post(&[], b"\x1f\x8b\x08\0\0\0\0\0\0\x03 cut short").refusal(422);
    let whole = form(&[("file", PENGUINS)]);
    let forms = [
        form(&[]),
        form(&[("data", PENGUINS)]),
        form(&[("file", PENGUINS), ("file", PENGUINS)]),
        form(&[("file", PENGUINS), ("delimiter", ";")]),
        whole[..whole.len() / 2].to_owned(),
        "no boundary ".repeat(2 << 20),
    ];
    for form in forms {
        post(&[FORM], form.as_bytes()).problem(400, "invalid_multipart");
    }
    assert_eq!((server.n_files(), server.all("/v1/datasets")), (0, json!([])));
}

#[test]
fn bad_parameters_are_named() {
    let server = Server::start();
    let job = format!("/v1/jobs/{UNKNOWN_ID}");
    let cases = [
        ("/v1/jobs", "limit", "0"),
        ("/v1/jobs", "limit", "10001"),
        ("/v1/datasets", "limit", "ten"),
        ("/v1/jobs", "after", "yesterday"),
        ("/v1/jobs", "after", "3_1e0"),
        ("/v1/jobs", "status", "done"),
        ("/v1/jobs", "dataset", "penguins"),
        ("/v1/jobs", "sort", "validation.loss');--"),
        (&job, "wait", "-1"),
        (&job, "wait", "NaN"),
        (&format!("{job}/metrics"), "after", "-1"),
    ];
    for (route, name, value) in cases {
        let problem =
            server.get(&format!("{route}?{name}={value}")).problem(400, "invalid_parameter");
        assert_eq!(problem["field"], name);
    }

    let misspelt =
        server.post("/v1/jobs?dryrun=true", &json!({})).problem(400, "unknown_parameter");
    assert_eq!(misspelt["field"], "dryrun");
    assert!(misspelt["detail"].as_str().unwrap().contains("did you mean `dry_run`"));
}

#[test]
fn what_does_not_exist_is_a_problem_too() {
    let server = Server::start();
    server.get("/v1/nothing").problem(404, "unknown_route");
    server.get("/nothing").problem(404, "unknown_route");
    server.get("/docs/nothing").problem(404, "unknown_route");
    let wrong_method = server.send("PUT", "/v1/jobs", &[], "");
    wrong_method.problem(405, "method_not_allowed");
    assert!(wrong_method.header("allow").contains("POST"));

    for id in [UNKNOWN_ID, "seven", "%ff", "..%2F..%2Ffitwell.db"] {
        for rest in ["", "?wait=30", "/metrics", "/events", "/curves", "/diagnosis"] {
            server.get(&format!("/v1/jobs/{id}{rest}")).problem(404, "not_found");
        }
        for action in ["cancel", "predict", "evaluate"] {
            server.post(&format!("/v1/jobs/{id}/{action}"), &json!({})).problem(404, "not_found");
        }
        for resource in ["jobs", "datasets"] {
            server.delete(&format!("/v1/{resource}/{id}")).problem(404, "not_found");
        }
    }
}
