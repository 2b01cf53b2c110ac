//! The workers' routes, called directly: they are guarded, and store nothing that they cannot use.

use crate::rig::*;

const WORKER: &str = "01890000-0000-7000-8000-00000000000a";
const OTHER_WORKER: &str = "01890000-0000-7000-8000-00000000000b";
const HEADERS: [(&str, &str); 1] = [("fitwell-version", VERSION)];
const PLENTY: u64 = 1 << 40;

fn call(server: &Server, worker: &str, route: &str, body: impl AsRef<[u8]>) -> Answer {
    server.send("POST", &format!("/v1/workers/{worker}/{route}"), &HEADERS, body)
}

fn bid(server: &Server, worker: &str, job: &Value, free_bytes: u64) -> Value {
    let bid = json!({"job": id(job), "free_bytes": free_bytes, "max_bytes": PLENTY});
    call(server, worker, "claim", bid.to_string()).ok()
}

fn leased(route: &str, job: &Value, attempt: u32) -> String {
    format!("{route}?job={}&attempt={attempt}", id(job))
}

fn epoch(epoch: u32) -> Value {
    json!({"epoch": epoch, "train": {"loss": 1.0}, "validation": null, "penalty": 0.0,
           "weight_norm": 1.0, "learning_rate": 0.1, "best_epoch": null, "elapsed_s": 0.1})
}

fn report(changes: Value) -> Value {
    with(json!({"epochs": [], "rows_per_epoch": 1}), changes)
}

#[test]
fn every_route_is_behind_the_token_the_origin_check_and_the_version() {
    let cluster = Cluster::start(&["--token=sesame"]);
    let description = cluster.get("/openapi.json").ok();
    let routes = description["paths"].as_object().unwrap().iter();
    let routes: Vec<_> = routes.filter(|(route, _)| route.starts_with("/v1/workers/")).collect();
    assert_eq!(routes.len(), 10);
    let token = ("authorization", "Bearer sesame");
    for (route, operations) in routes {
        let method = if operations.get("post").is_some() { "POST" } else { "GET" };
        let send =
            |headers: &[_]| cluster.send(method, &route.replace("{id}", WORKER), headers, "");
        send(&HEADERS).problem(401, "unauthorized");
        send(&[token]).problem(409, "version_mismatch");
        if method == "POST" {
            let origin = ("origin", "https://example.org");
            send(&[token, HEADERS[0], origin]).problem(403, "foreign_origin");
        }
    }
}

#[test]
fn a_heartbeat_is_checked() {
    let cluster = Cluster::start(&[]);
    let heartbeat = json!({"name": "w", "slots": 1, "memory_bytes": 1, "runs": []});
    let beat =
        |changes| call(&cluster, WORKER, "heartbeat", with(heartbeat.clone(), changes).to_string());
    for (field, value) in [
        ("name", json!("")),
        ("name", json!("two\nlines")),
        ("name", json!("x".repeat(256))),
        ("slots", json!(0)),
        ("slots", json!(5000)),
        ("memory_bytes", json!(-1)),
    ] {
        assert_eq!(beat(json!({field: value})).refusal(422)["field"], field);
    }
    assert_eq!(cluster.listed("w"), None);
    assert_eq!(
        beat(json!({})).ok(),
        json!({"stream": "fitwell", "ack_wait_ms": 30_000, "deleted_tables": []})
    );
}

#[test]
fn only_the_latest_claim_may_write() {
    let cluster = Cluster::start(&[]);
    let job = cluster.submit(&quick_job(&cluster.upload(PENGUINS)));
    assert_eq!(bid(&cluster, WORKER, &job, 1), "not_now");
    // The second is what a worker sends if the first one's answer is lost.
    for attempt in [1, 2] {
        assert_eq!(bid(&cluster, WORKER, &job, PLENTY)["granted"]["lease"]["attempt"], attempt);
    }
    assert_eq!(bid(&cluster, OTHER_WORKER, &job, PLENTY), "elsewhere");

    let body = format!("{}\n", report(json!({"epochs": [epoch(1)]})));
    for (worker, attempt) in [(WORKER, 1), (OTHER_WORKER, 2)] {
        for route in ["report", "finish", "probe", "claim-probe"] {
            call(&cluster, worker, &leased(route, &job, attempt), &body)
                .problem(409, "lease_lapsed");
        }
    }
    for _ in 0..2 {
        assert_eq!(call(&cluster, WORKER, &leased("report", &job, 2), &body).ok(), "continue");
    }
    assert_eq!(cluster.all(&path(&job, "/metrics")), json!([epoch(1)]));
}

#[test]
fn a_suspect_shares_a_worker_only_with_jobs_that_are_under_way() {
    let cluster = Cluster::start(&[]);
    let dataset = cluster.upload(PENGUINS);
    let [fresh, suspect, third] = [(); 3].map(|()| cluster.submit(&quick_job(&dataset)));
    sql(&cluster.data_dir(), "UPDATE jobs SET suspect = 1 WHERE seq = 2");
    let is_granted = |job| bid(&cluster, WORKER, job, PLENTY).get("granted").is_some();
    let body = format!("{}\n", report(json!({"epochs": [epoch(1)]})));
    let advance = |job| call(&cluster, WORKER, &leased("report", job, 1), &body).ok();

    assert!(is_granted(&fresh) && !is_granted(&suspect));
    advance(&fresh);
    assert!(is_granted(&suspect) && !is_granted(&third));
    advance(&suspect);
    assert!(is_granted(&third));
}

#[test]
fn what_cannot_be_used_is_refused_and_leaves_the_job_as_it_was() {
    let mut cluster = Cluster::start(&["--workers=1"]);
    let dataset = cluster.upload(PENGUINS);
    let result = cluster.train(&quick_job(&dataset))["result"].take();
    cluster.server.flags[0] = "--workers=0".into();
    cluster.server.restart();
    let job = cluster.submit(&quick_job(&dataset));
    bid(&cluster, WORKER, &job, PLENTY);
    let before = cluster.get(&path(&job, "")).ok();

    let reporting = |changes, bytes| ("report", format!("{}\n{bytes}", report(changes)));
    let ending = |ending| {
        (
            "finish",
            format!("{}\nweights", json!({"last_report": report(json!({})), "ending": ending})),
        )
    };
    let succeeded = |model_bytes, verdict| {
        let diagnosis = json!({"verdict": verdict});
        json!({"succeeded": {"result": result, "diagnosis": diagnosis, "model_bytes": model_bytes}})
    };
    let cases = [
        (("report", String::new()), "a line of JSON"),
        (("report", format!("{:#}\n", report(json!({})))), "EOF"),
        (reporting(json!({"epochs": [epoch(1), epoch(3)]}), ""), "not consecutive"),
        (reporting(json!({"epochs": [{"epoch": 1}]}), ""), "an epoch cannot be read"),
        (
            reporting(json!({"epochs": (1..=6).map(epoch).collect::<Value>()}), ""),
            "cannot have reached",
        ),
        (
            reporting(json!({"epochs": [epoch(1)], "checkpoint_epoch": 2}), "x"),
            "cannot have reached",
        ),
        (reporting(json!({}), "stray bytes"), "both its epoch and its bytes"),
        (reporting(json!({"phase": "done"}), ""), "its phase"),
        (("probe", "noise".to_owned()), "the probe cannot be read"),
        (ending(succeeded(8, "good_fit")), "cut short"),
        (ending(succeeded(7, "splendid")), "the diagnosis cannot be read"),
        (ending(succeeded(7, "good_fit")), "the model cannot be read"),
        (ending(succeeded(3, "good_fit")), "the record cannot be read"),
        (ending(json!({"cancelled": {"result": {}}})), "the result cannot be read"),
        (
            ending(json!({"failed": {"status": 200, "title": "", "code": "", "detail": ""}})),
            "no error",
        ),
    ];
    for ((route, body), cause) in cases {
        let problem =
            call(&cluster, WORKER, &leased(route, &job, 1), body).problem(422, "invalid_report");
        assert!(problem["detail"].as_str().unwrap().contains(cause), "{problem}");
    }

    let head = |framing| {
        format!(
            "POST /v1/workers/{WORKER}/{} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\
             fitwell-version: {VERSION}\r\n{framing}",
            leased("report", &job, 1)
        )
    };
    assert!(
        cluster.send_raw(&head("content-length: 1000000000\r\n\r\n")).contains("body_too_large")
    );
    let unbounded = head("transfer-encoding: chunked\r\n\r\n0\r\n\r\n");
    assert!(cluster.send_raw(&unbounded).contains("length_required"));
    assert_eq!(cluster.get(&path(&job, "")).ok(), before);
}
