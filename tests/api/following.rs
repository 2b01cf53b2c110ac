//! Following a job: waiting, metrics, events and curves.

use crate::harness::*;

#[test]
fn metrics_page_by_epoch_and_curves_hold_the_same_numbers() {
    let server = Server::start();
    let body = with(quick_job(&server.upload(PENGUINS)), json!({"optimizer": {"epochs": 700}}));
    let job = server.train(&body);

    let metrics = server.all(&path(&job, "/metrics"));
    assert_eq!(pluck(&metrics, "epoch"), (1..=700).collect::<Value>());
    for limit in [7, 256, 700] {
        assert_eq!(server.all(&path(&job, &format!("/metrics?limit={limit}"))), metrics);
    }
    let page = server.get(&path(&job, "/metrics?after=255&limit=2")).ok();
    assert_eq!((pluck(&page["items"], "epoch"), &page["next"]), (json!([256, 257]), &json!(257)));
    let rest = server.get(&path(&job, "/metrics?after=700")).ok();
    assert_eq!(rest, json!({"items": [], "next": null}));

    let curves = server.get(&path(&job, "/curves")).ok();
    assert_eq!(curves["best_epoch"], job["result"]["best_epoch"]);
    for column in ["epoch", "penalty", "weight_norm", "learning_rate", "elapsed_s"] {
        assert_eq!(curves[column], pluck(&metrics, column));
    }
    for (side, metric) in [("train", "loss"), ("validation", "loss"), ("validation", "f1")] {
        assert_eq!(curves[side][metric], pluck(&pluck(&metrics, side), metric));
    }
}

#[test]
fn metrics_only_grow_while_the_job_runs() {
    let server = Server::start();
    let job = server.wait_for_epoch(&server.submit(&endless_job(&server.upload(PENGUINS))), 1);
    let read = || {
        server.get(&path(&job, "/metrics?limit=10000")).ok()["items"].as_array().unwrap().clone()
    };

    let earlier = read();
    server.wait_for_epoch(&job, earlier.len() as u64 + 1);
    let later = read();
    assert!(later.len() > earlier.len() && later.starts_with(&earlier));
}

#[test]
fn a_queued_job_has_empty_curves_and_a_wait_for_it_runs_out() {
    let server = Server::with(&["--workers", "0"]);
    let job = server.submit(&quick_job(&server.upload(PENGUINS)));

    let started = std::time::Instant::now();
    assert_eq!(server.get(&path(&job, "?wait=0.3")).ok(), job);
    assert!(started.elapsed().as_secs_f64() >= 0.3);
    assert_eq!(server.all(&path(&job, "/metrics")), json!([]));
    let curves = server.get(&path(&job, "/curves")).ok();
    assert_eq!((&curves["epoch"], &curves["validation"]["loss"]), (&json!([]), &json!([])));
}

#[test]
fn events_follow_a_live_job_to_its_end_and_resume_after_the_last_one_seen() {
    let server = Server::start();
    let job =
        server.submit(&with(endless_job(&server.upload(PENGUINS)), json!({"time_limit_s": 0.5})));

    let live = events(&server.get(&path(&job, "/events")));
    let mut expected = server.all(&path(&job, "/metrics?limit=10000")).as_array().unwrap().clone();
    expected.push(server.get(&path(&job, "")).ok());
    assert_eq!(pluck(&live, "data"), json!(expected));
    let live = live.as_array().unwrap();
    assert_eq!((&live[0]["event"], &live[0]["id"]), (&json!("epoch"), &json!("1")));
    assert_eq!(live.last().unwrap()["event"], "end");

    let resumed = server.send("GET", &path(&job, "/events"), &[("last-event-id", "1")], "");
    assert_eq!(events(&resumed), json!(live[1..]));
}

#[test]
fn whoever_waits_is_told_when_the_job_is_cancelled_or_deleted() {
    let server = Server::with(&["--workers", "0"]);
    let body = quick_job(&server.upload(PENGUINS));
    let [cancelled, deleted] = [(); 2].map(|()| server.submit(&body));
    let routes =
        [path(&cancelled, "?wait=60"), path(&deleted, "?wait=60"), path(&deleted, "/events")];

    let [cancelled, deleted, stream] = std::thread::scope(|scope| {
        let waiters = routes.each_ref().map(|route| scope.spawn(|| server.get(route)));
        // A stream is logged as soon as it has begun.
        eventually(|| server.log().contains(&routes[2]).then_some(()));
        server.post(&path(&cancelled, "/cancel"), &json!({})).ok();
        server.delete(&path(&deleted, "")).expect(204);
        waiters.map(|waiter| waiter.join().unwrap())
    });
    assert_eq!(cancelled.ok()["status"], "cancelled");
    deleted.problem(404, "not_found");
    assert_eq!(pluck(&events(&stream), "event"), json!(["problem"]));
}
