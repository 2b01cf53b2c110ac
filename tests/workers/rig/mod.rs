//! A service with its NATS, and workers for it.

mod nats;
mod process;
mod relay;
pub mod secrets;

use std::ops::Deref;
use std::path::Path;

pub use nats::Nats;
pub use process::Process;
pub use relay::Relay;

pub use crate::harness::*;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// For tests that wait for a redelivery. The others keep the default, so that one which needed it
/// would stand out.
pub const SHORT_ACK_WAIT: &str = "--ack-wait=3";

/// The service trains nothing itself unless a flag says so.
pub struct Cluster {
    pub server: Server,
    pub nats: Nats,
}

impl Cluster {
    pub fn start(flags: &[&str]) -> Self {
        let nats = Nats::start("");
        let mut server = Server::stopped(flags);
        server.flags.push(format!("--nats={}", nats.url()));
        if !flags.iter().any(|flag| flag.starts_with("--workers")) {
            server.flags.push("--workers=0".into());
        }
        server.restart();
        // Workers must find it again after a restart.
        server.flags.push(format!("--bind={}", server.address));
        sql(
            &server.data_dir(),
            "CREATE TABLE endings (job INTEGER);
             CREATE TRIGGER note_ending AFTER UPDATE OF finished_at ON jobs
             BEGIN INSERT INTO endings VALUES (new.seq); END",
        );
        Self { server, nats }
    }

    /// A worker that has joined.
    pub fn worker(&self, name: &str, flags: &[&str]) -> Process {
        let worker = worker(&url(self), &self.nats.url(), name, flags);
        worker.wait_for_log("\"ready\"");
        worker
    }

    pub fn listed(&self, name: &str) -> Option<Value> {
        let workers = self.all("/v1/workers");
        workers.as_array().unwrap().iter().find(|worker| worker["name"] == name).cloned()
    }

    /// How often each job was claimed, the oldest first.
    pub fn attempts(&self) -> Vec<String> {
        sql(&self.data_dir(), "SELECT attempt || '' FROM jobs ORDER BY seq")
    }

    pub fn wait_for_a_checkpoint(&self) {
        let with_one = "SELECT status FROM jobs WHERE checkpoint_epoch > 0";
        eventually(|| sql(&self.data_dir(), with_one).pop());
    }

    /// Cancels a job once it has trained on from where it is now.
    pub fn cancel_after_more_epochs(&self, job: &Value) -> Value {
        let epoch = self.get(&path(job, "")).ok()["progress"]["epoch"].as_u64().unwrap();
        self.wait_for_epoch(job, epoch + 1);
        self.post(&path(job, "/cancel"), &json!({})).ok();
        self.wait(job)
    }

    /// Waits for every job. The database itself has counted their endings, whatever was killed.
    #[track_caller]
    pub fn assert_each_ended_once(&self) {
        let jobs = self.all("/v1/jobs");
        for job in jobs.as_array().unwrap() {
            let n_epochs = self.wait(job)["progress"]["epoch"].as_u64().unwrap();
            let epochs = pluck(&self.all(&path(job, "/metrics?limit=10000")), "epoch");
            assert_eq!(epochs, (1..=n_epochs).collect::<Value>());
        }
        eventually(|| (self.nats.n_messages() == Some(0)).then_some(()));
        let counts = "SELECT (SELECT count(*) FROM endings WHERE job = seq) || '' FROM jobs";
        assert_eq!(sql(&self.data_dir(), counts), vec!["1"; jobs.as_array().unwrap().len()]);
    }
}

impl Deref for Cluster {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

pub fn url(server: &Server) -> String {
    format!("http://{}", server.address)
}

/// It has one slot unless a flag says otherwise, and may not have joined yet.
pub fn worker(server: &str, nats: &str, name: &str, flags: &[&str]) -> Process {
    Process::start(|scratch| worker_command(scratch, server, nats, name, flags))
}

pub fn worker_command(
    scratch: &Path,
    server: &str,
    nats: &str,
    name: &str,
    flags: &[&str],
) -> std::process::Command {
    let mut command = fitwell(scratch);
    command.args(["worker", "--server", server, "--nats", nats, "--name", name]).args(flags);
    command.env("FITWELL_WORKERS", "1").env("FITWELL_CHECKPOINT_INTERVAL", "0.01");
    command
}

/// Outlasts several reports. Dropout makes it depend on its random draws.
pub fn resumable_job(dataset: &str) -> Value {
    let changes = json!({"optimizer": {"epochs": 4000}, "regularization": {"dropout": 0.2}});
    with(endless_job(dataset), changes)
}

/// All that a job learned, to the bit: its status, metrics, result and predictions for the penguins.
pub fn learned(server: &Server, job: &Value) -> Value {
    let job = server.wait(job);
    let mut metrics = server.all(&path(&job, "/metrics?limit=10000"));
    metrics.as_array_mut().unwrap().iter_mut().for_each(|epoch| drop(epoch["elapsed_s"].take()));
    let predictions = job["result"].is_object().then(|| server.predict(&job, PENGUINS).ok());
    json!([job["status"], job["error"], metrics, job["result"], predictions])
}

/// What the job learns on one machine, undisturbed.
pub fn learned_locally(job: fn(&str) -> Value) -> Value {
    let server = Server::start();
    learned(&server, &server.submit(&job(&server.upload(PENGUINS))))
}
