//! With nothing going wrong, a remote worker does all that the local pool does.

use std::io::Write;

use crate::rig::tables::*;
use crate::rig::*;

#[test]
fn results_equal_the_local_ones_bit_for_bit() {
    let outcomes = |server: &Server| {
        let dataset = server.upload(PENGUINS);
        // One target value leaves r2 undefined, which must stay `null` rather than go missing.
        let of_one_year = PENGUINS.lines().filter(|line| !line.ends_with(['8', '9']));
        let of_one_year = server.upload(of_one_year.collect::<Vec<_>>().join("\n"));
        let changes = [
            json!({"preset": "tuned", "diagnosis": {"reference": "auto"}}),
            json!({"target": "year", "task": "regression", "split": {"validation_dataset": of_one_year}}),
            json!({"model": {"hidden": [512, 512]}, "diagnosis": {"reference": "auto"}}),
            json!({"target": "body_mass_g", "optimizer": {"kind": "sgd", "learning_rate": 100}}),
        ];
        changes.map(|changes| {
            let job = server.wait(&server.submit(&with(quick_job(&dataset), changes)));
            let diagnosis = server.get(&path(&job, "/diagnosis")).text;
            let diagnosis = diagnosis.replace(&dataset, "").replace(&of_one_year, "");
            (learned(server, &job), diagnosis)
        })
    };
    let cluster = Cluster::start(&[]);
    let _worker = cluster.worker("one", &[]);

    let remote = outcomes(&cluster);
    assert_eq!(remote, outcomes(&Server::start()));
    assert_eq!(remote[1].0[2][0]["validation"].get("r2"), Some(&Value::Null));
    assert_eq!(remote[3].0[1]["code"], "diverged");
    cluster.assert_each_ended_once();
}

#[test]
fn an_image_job_equals_the_local_one() {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let mut draws = Draws(0);
    for n in 0..60 {
        let pixels: Vec<u8> = (0..64).map(|_| (draws.uniform() * 255.0) as u8).collect();
        let options = zip::write::SimpleFileOptions::default();
        zip.start_file(format!("{}/{n}.png", class(pixels[0] > 127)), options).unwrap();
        zip.write_all(&fitwell_dataset::png([8, 8, 1], &pixels)).unwrap();
    }
    let images = zip.finish().unwrap().into_inner();
    let outcome = |server: &Server| {
        let body = json!({"dataset": server.upload(&images), "optimizer": {"epochs": 3}});
        let job = server.train(&body);
        [job["result"].clone(), server.predict(&job, &images).ok()]
    };
    let cluster = Cluster::start(&[]);
    // With no room in the cache, the run reads a file that has already been removed.
    let _worker = cluster.worker("one", &["--cache-size=0"]);
    assert_eq!(outcome(&cluster), outcome(&Server::start()));
}

#[test]
fn a_run_is_listed_followed_cancelled_and_deleted_while_it_trains() {
    let cluster = Cluster::start(&[]);
    let mut worker = cluster.worker("rack 7", &["--workers=2"]);
    let dataset = cluster.upload(PENGUINS);
    let jobs = [(); 2].map(|()| cluster.wait_for_epoch(&cluster.submit(&endless_job(&dataset)), 2));
    assert_eq!(cluster.get(&path(&jobs[0], "/metrics")).ok()["items"][1]["epoch"], 2);

    let listed = cluster.listed("rack 7").unwrap();
    assert_eq!(
        listed,
        with(listed.clone(), json!({"remote": true, "slots": 2, "version": VERSION}))
    );
    assert_eq!(pluck(&listed["running"], "job_id"), pluck(&json!(jobs), "id"));
    assert_eq!(pluck(&cluster.all("/v1/workers?limit=1"), "remote"), json!([true, false]));
    assert!(cluster.get("/metrics").text.contains("fitwell_remote_workers 1\n"));

    let cancelled = cluster.cancel_after_more_epochs(&jobs[0]);
    assert_eq!(cancelled["status"], "cancelled");
    assert_eq!(cancelled["result"]["epochs_run"], cancelled["progress"]["epoch"]);
    cluster.predict(&cancelled, PENGUINS).ok();
    cluster.delete(&path(&jobs[1], "")).expect(204);
    worker.wait_for_log("no longer this worker's");

    worker.terminate();
    assert_eq!(cluster.listed("rack 7"), None);
}

#[test]
fn workers_share_a_sweep_and_only_one_trains_its_probe() {
    let sweep = |server: &Server| {
        let dataset = server.upload(noisy_classes(2000));
        let job = plain_job(&dataset, json!({"diagnosis": {"reference": "auto"}}));
        let values = [0.0, 1e-5, 1e-4, 1e-3, 3e-3, 0.01, 0.1, 1.0];
        let study = server.study(&json!({"kind": "sweep", "job": job, "values": values}));
        let judged = |job: &Value| server.get(&path(job, "/diagnosis")).ok()["losses"].take();
        let losses: Vec<_> = server.jobs_of(&study).iter().map(judged).collect();
        (pluck(&study["result"]["points"], "validation"), losses)
    };
    let cluster = Cluster::start(&[]);
    let workers = ["one", "two"].map(|name| cluster.worker(name, &[]));

    assert_eq!(sweep(&cluster), sweep(&Server::start()));
    workers.iter().for_each(|worker| worker.wait_for_log("job ended"));
    assert_eq!(cluster.log().matches("/probe\"").count(), 1);
    cluster.assert_each_ended_once();
}

#[test]
fn a_search_prunes_its_remote_trials() {
    let cluster = Cluster::start(&[]);
    let _worker = cluster.worker("one", &[]);
    let job = plain_job(&cluster.upload(saddle(600)), json!({"optimizer": {"epochs": 24}}));
    let study = cluster.study(&json!({"kind": "search", "job": job, "trials": 24}));

    let jobs = cluster.jobs_of(&study);
    let mut pruned = jobs.iter().filter(|job| job["result"]["stopped_by"] == "pruned");
    assert!(pruned.any(|job| job["progress"]["epoch"].as_u64() < Some(24)));
    cluster.assert_each_ended_once();
}

#[test]
fn the_local_pool_works_beside_remote_workers() {
    let cluster = Cluster::start(&["--workers=1", SHORT_ACK_WAIT]);
    let _worker = cluster.worker("one", &[]);
    let dataset = cluster.upload(PENGUINS);
    let long = [(); 2].map(|()| cluster.submit(&endless_job(&dataset)));
    let quick = [(); 30].map(|()| cluster.submit(&quick_job(&dataset)));

    long.iter().for_each(|job| drop(cluster.wait_for_epoch(job, 1)));
    for running in pluck(&cluster.all("/v1/workers"), "running").as_array().unwrap() {
        assert_eq!(running.as_array().unwrap().len(), 1);
    }
    long.iter().for_each(|job| drop(cluster.cancel_after_more_epochs(job)));
    let expected = learned_locally(quick_job);
    quick.iter().for_each(|job| assert_eq!(learned(&cluster, job), expected));
    cluster.assert_each_ended_once();
    assert_eq!(cluster.attempts(), ["1"; 32]);
}

#[test]
fn a_job_goes_to_a_worker_with_room_and_fails_if_none_could_ever_have_it() {
    let cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let small = cluster.worker("small", &["--memory=8MiB"]);
    let mut large = cluster.worker("large", &[]);
    let dataset = cluster.upload(PENGUINS);
    let body = with(quick_job(&dataset), json!({"model": {"hidden": [1024, 1024]}}));
    for _ in 0..3 {
        cluster.train(&body);
    }
    assert!(!small.log().contains("claimed a job"));

    large.terminate();
    let error = cluster.wait(&cluster.submit(&body))["error"].take();
    assert_eq!(error["code"], "out_of_memory");
    assert!(error["detail"].as_str().unwrap().contains("`small` allows 7.50 MiB"), "{error}");
}

#[test]
fn two_services_share_one_nats_under_their_own_streams() {
    let cluster = Cluster::start(&[]);
    let nats = cluster.nats.url();
    let other = Server::with(&["--workers=0", "--nats", &nats, "--nats-stream=other"]);
    let _workers = [cluster.worker("one", &[]), worker(&url(&other), &nats, "two", &[])];
    for server in [&other, &cluster.server] {
        server.train(&quick_job(&server.upload(PENGUINS)));
    }
}
