//! `/v1/workers` on one machine. All that needs NATS is in `tests/workers`.

use crate::harness::*;

#[test]
fn the_local_pool_is_listed_with_its_running_jobs() {
    let server = Server::start();
    let body = with(endless_job(&server.upload(PENGUINS)), json!({"name": "long"}));
    let job = server.wait_for_epoch(&server.submit(&body), 1);

    let page = server.get("/v1/workers").ok();
    let [pool] = &page["items"].as_array().unwrap()[..] else { panic!("{page}") };
    let expected = json!({"remote": false, "slots": 2, "version": env!("CARGO_PKG_VERSION")});
    assert_eq!(*pool, with(pool.clone(), expected));
    let run = &pool["running"][0];
    let expected = json!({"job_id": id(&job), "name": "long", "epochs": 100_000});
    assert_eq!(*run, with(run.clone(), expected));
    assert!(run["epoch"].as_u64() >= Some(1) && page["next"].is_null(), "{page}");

    server.post(&path(&job, "/cancel"), &json!({})).ok();
    server.wait(&job);
    assert_eq!(server.get("/v1/workers").ok()["items"][0]["running"], json!([]));
}

#[test]
fn without_nats_nobody_can_act_as_a_worker() {
    let server = Server::with(&["--workers", "0"]);
    let job = server.submit(&quick_job(&server.upload(PENGUINS)));
    let bid = json!({"job": id(&job), "free_bytes": 1 << 30, "max_bytes": 1 << 30});
    let version = [("fitwell-version", env!("CARGO_PKG_VERSION"))];
    let route = format!("/v1/workers/{UNKNOWN_ID}/claim");
    server.send("POST", &route, &version, bid.to_string()).problem(409, "no_remote_workers");
    assert_eq!(server.get(&path(&job, "")).ok()["status"], "queued");
}
