//! Whatever dies, stalls or is delivered twice, each job ends exactly once.

use rustix::process::Signal;

use crate::rig::*;

const RESUMING: &str = "resuming from a checkpoint";
const FENCED: &str = "no longer this worker's";

#[test]
fn a_killed_workers_job_is_resumed_by_another_bit_for_bit() {
    let cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let first = cluster.worker("first", &[]);
    let job = cluster.submit(&resumable_job(&cluster.upload(PENGUINS)));
    cluster.wait_for_a_checkpoint();
    drop(first);

    let second = cluster.worker("second", &[]);
    assert_eq!(learned(&cluster, &job), learned_locally(resumable_job));
    second.wait_for_log(RESUMING);
    cluster.assert_each_ended_once();
    eventually(|| cluster.listed("first").is_none().then_some(()));
}

#[test]
fn a_worker_that_stalls_past_ack_wait_is_fenced_when_it_continues() {
    let cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let stalled = cluster.worker("stalled", &[]);
    let dataset = cluster.upload(PENGUINS);
    let job = cluster.submit(&resumable_job(&dataset));
    cluster.wait_for_a_checkpoint();
    stalled.signal(Signal::STOP);

    let mut second = cluster.worker("second", &[]);
    second.wait_for_log(RESUMING);
    stalled.signal(Signal::CONT);
    stalled.wait_for_log(FENCED);
    assert_eq!(learned(&cluster, &job), learned_locally(resumable_job));
    assert_eq!(cluster.attempts(), ["2"]);

    second.terminate();
    cluster.train(&quick_job(&dataset));
    cluster.assert_each_ended_once();
}

#[test]
fn wiping_nats_loses_no_job_and_disturbs_no_run() {
    let mut cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let first = cluster.worker("first", &[]);
    let dataset = cluster.upload(PENGUINS);
    let running = cluster.wait_for_epoch(&cluster.submit(&endless_job(&dataset)), 1);
    let before = cluster.submit(&quick_job(&dataset));
    eventually(|| (cluster.nats.n_messages() == Some(2)).then_some(()));

    cluster.nats.kill();
    let meanwhile = cluster.submit(&quick_job(&dataset));
    cluster.nats.restart_wiped();
    let second = cluster.worker("second", &[]);
    for job in [before, meanwhile] {
        assert_eq!(cluster.wait(&job)["status"], "succeeded");
    }
    assert_eq!(cluster.attempts(), ["1"; 3]);

    // Only its new message can bring the running job back.
    drop(first);
    second.wait_for_log(RESUMING);
    assert_eq!(cluster.cancel_after_more_epochs(&running)["status"], "cancelled");
    cluster.assert_each_ended_once();
}

#[test]
fn a_service_and_a_worker_that_start_before_nats_wait_for_it() {
    let mut cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    cluster.nats.kill();
    cluster.server.restart();
    let _worker = cluster.worker("early", &[]);
    let job = cluster.submit(&quick_job(&cluster.upload(PENGUINS)));
    cluster.get("/readyz").ok();

    cluster.nats.restart_wiped();
    assert_eq!(cluster.wait(&job)["status"], "succeeded");
}

#[test]
fn restarting_the_service_leaves_remote_runs_alone() {
    let mut cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let worker = cluster.worker("one", &[]);
    let dataset = cluster.upload(PENGUINS);
    let running = cluster.wait_for_epoch(&cluster.submit(&endless_job(&dataset)), 1);
    let queued = cluster.submit(&quick_job(&dataset));

    cluster.server.kill();
    worker.wait_for_log("calling the service fails");
    cluster.server.restart();
    worker.wait_for_log("calling the service works again");
    assert!(cluster.server.terminate().success());
    cluster.server.restart();

    let listed = eventually(|| cluster.listed("one"));
    assert_eq!(listed["running"][0]["job_id"], running["id"]);
    assert_eq!(cluster.cancel_after_more_epochs(&running)["status"], "cancelled");
    assert_eq!(learned(&cluster, &queued), learned_locally(quick_job));
    cluster.assert_each_ended_once();
    assert_eq!(cluster.attempts(), ["1"; 2]);
}

/// A power cut can take the last commits of metrics with it, while the worker lives on.
#[test]
fn metrics_that_the_service_lost_are_trained_again() {
    let mut cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let _worker = cluster.worker("one", &["--checkpoint-interval=1000"]);
    let job = cluster.submit(&resumable_job(&cluster.upload(PENGUINS)));
    let reported = cluster.wait_for_epoch(&job, 1)["progress"]["epoch"].as_u64().unwrap();
    // The second report shows that the worker has had its answer to the first.
    cluster.wait_for_epoch(&job, reported + 1);
    cluster.server.kill();
    sql(&cluster.data_dir(), "DELETE FROM metrics; UPDATE jobs SET epoch = 0");
    cluster.server.restart();

    assert_eq!(learned(&cluster, &job), learned_locally(resumable_job));
    cluster.assert_each_ended_once();
    assert_eq!(cluster.attempts(), ["2"]);
}

#[test]
fn a_job_that_is_published_twice_runs_once() {
    let cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let job = cluster.submit(&endless_job(&cluster.upload(PENGUINS)));
    let subject = format!("fitwell.jobs.{}", id(&job));
    eventually(|| (cluster.nats.n_messages() == Some(1)).then_some(()));
    assert!(!cluster.nats.publish(&subject), "the stream holds one message a job");

    let _first = cluster.worker("first", &[]);
    cluster.wait_for_epoch(&job, 1);
    let _second = cluster.worker("second", &[]);
    cluster.nats.purge();
    cluster.nats.publish(&subject);
    let n_bids = || {
        let telemetry = cluster.get("/metrics").text;
        let is_of_bids = |line: &&str| line.contains("_count{") && line.contains("/claim\"");
        telemetry.lines().find(is_of_bids)?.rsplit(' ').next()?.parse::<u32>().ok()
    };
    eventually(|| n_bids().filter(|&n_bids| n_bids > 2));
    assert_eq!(cluster.cancel_after_more_epochs(&job)["status"], "cancelled");

    eventually(|| cluster.nats.publish(&subject).then_some(()));
    assert!(cluster.nats.publish("fitwell.jobs.no-such-id"));
    cluster.assert_each_ended_once();
    assert_eq!(cluster.attempts(), ["1"]);
}

#[test]
fn a_job_that_is_cancelled_while_queued_never_runs() {
    let cluster = Cluster::start(&[]);
    let dataset = cluster.upload(PENGUINS);
    let [cancelled, deleted, kept] = [(); 3].map(|()| cluster.submit(&quick_job(&dataset)));
    eventually(|| (cluster.nats.n_messages() == Some(3)).then_some(()));
    assert_eq!(cluster.post(&path(&cancelled, "/cancel"), &json!({})).ok()["status"], "cancelled");
    cluster.delete(&path(&deleted, "")).expect(204);

    let _worker = cluster.worker("one", &[]);
    assert_eq!(cluster.wait(&kept)["status"], "succeeded");
    cluster.assert_each_ended_once();
    assert_eq!(cluster.attempts(), ["0", "1"]);
}

/// The worker's memory is overstated, so the large job's allocation fails and aborts the process.
#[cfg(target_os = "linux")]
#[test]
fn a_job_that_always_crashes_its_worker_fails_and_its_neighbour_does_not() {
    let cluster = Cluster::start(&["--ack-wait=2", "--memory=10TiB"]);
    let dataset = cluster.upload(PENGUINS);
    let innocent = cluster.submit(&resumable_job(&dataset));
    let huge = json!({"model": {"hidden": [60_000, 60_000]}});
    let guilty = cluster.submit(&with(quick_job(&dataset), huge));

    let start = || {
        Process::start(|scratch| {
            let flags = ["--workers=2", "--memory=10TiB"];
            let worker = worker_command(scratch, &url(&cluster), &cluster.nats.url(), "w", &flags);
            let mut limited = std::process::Command::new("sh");
            limited.args(["-c", "ulimit -c 0; ulimit -v 12000000; exec \"$0\" \"$@\""]);
            limited.arg(worker.get_program()).args(worker.get_args()).env_clear();
            limited.envs(worker.get_envs().filter_map(|(name, value)| Some((name, value?))));
            limited
        })
    };
    let (mut worker, mut n_crashes) = (start(), 0);
    let error = eventually(|| {
        if worker.exit_status().is_some() {
            (worker, n_crashes) = (start(), n_crashes + 1);
        }
        Some(cluster.get(&path(&guilty, "")).ok()["error"].take()).filter(Value::is_object)
    });

    assert_eq!((&error["code"], n_crashes), (&json!("crashed"), 5));
    assert!(error["detail"].as_str().unwrap().contains("a worker was lost 4 times"), "{error}");
    assert_eq!(cluster.wait(&innocent)["status"], "succeeded");
    cluster.assert_each_ended_once();
}

#[test]
fn sigterm_hands_a_job_on_without_waiting_for_a_redelivery() {
    let cluster = Cluster::start(&["--ack-wait=1000"]);
    let mut first = cluster.worker("first", &["--checkpoint-interval=1000"]);
    let job = cluster.submit(&resumable_job(&cluster.upload(PENGUINS)));
    cluster.wait_for_epoch(&job, 1);
    first.terminate();
    let state = "SELECT concat_ws(' ', status, suspect, checkpoint_epoch = epoch) FROM jobs";
    assert_eq!(sql(&cluster.data_dir(), state), ["queued 0 1"]);

    let _second = cluster.worker("second", &[]);
    assert_eq!(learned(&cluster, &job), learned_locally(resumable_job));
    cluster.assert_each_ended_once();
}

#[test]
fn a_worker_that_reaches_nats_but_not_the_service_loses_its_job() {
    let cluster = Cluster::start(&[SHORT_ACK_WAIT]);
    let relay = Relay::start(&cluster.address, None, None);
    let _cut_off = worker(&relay.url, &cluster.nats.url(), "cut off", &[]);
    let job = cluster.submit(&resumable_job(&cluster.upload(PENGUINS)));
    cluster.wait_for_epoch(&job, 1);
    drop(relay);

    let _second = cluster.worker("second", &[]);
    assert_eq!(cluster.wait(&job)["status"], "succeeded");
    cluster.assert_each_ended_once();
}

#[test]
fn the_local_pool_takes_over_from_the_last_remote_worker() {
    for keeps_nats in [true, false] {
        let mut cluster = Cluster::start(&["--ack-wait=1000"]);
        let worker = cluster.worker("last", &[]);
        let job = cluster.submit(&endless_job(&cluster.upload(PENGUINS)));
        cluster.wait_for_a_checkpoint();
        drop(worker);

        // The shorter wait must reach the consumer that is already there.
        let with_nats = [format!("--nats={}", cluster.nats.url()), SHORT_ACK_WAIT.to_owned()];
        cluster.server.flags = with_nats.into_iter().filter(|_| keeps_nats).collect();
        cluster.server.restart();
        assert_eq!(cluster.cancel_after_more_epochs(&job)["status"], "cancelled");
        eventually(|| cluster.log().contains(RESUMING).then_some(()));
    }
}
