//! A `nats-server` on a free loopback port, with JetStream in a scratch directory.

use std::process::Command;

use async_nats::jetstream::{self, Context, stream};

use super::{Process, eventually};

const LISTENING: &str = "Listening for client connections on 127.0.0.1:";

pub struct Nats {
    pub port: u16,
    config: String,
    process: Option<Process>,
}

impl Nats {
    /// `config` is added to its configuration file.
    pub fn start(config: &str) -> Self {
        Self::bare(&format!("jetstream {{ store_dir: \"store\" }}\n{config}"))
    }

    pub fn bare(config: &str) -> Self {
        let mut nats = Self { port: 0, config: config.to_owned(), process: None };
        nats.restart_wiped();
        nats
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// Its storage goes with it.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart_wiped(&mut self) {
        self.kill();
        let port = if self.port == 0 { "-1".to_owned() } else { self.port.to_string() };
        let mut process = Process::start(|scratch| {
            std::fs::write(scratch.join("config"), &self.config).unwrap();
            let mut command = Command::new("nats-server");
            command.args(["--config", "config", "--addr", "127.0.0.1", "--port", &port]);
            command.current_dir(scratch);
            command
        });
        self.port = eventually(|| {
            assert_eq!(process.exit_status(), None);
            process.log().split_once(LISTENING)?.1.split_once('\n')?.0.parse().ok()
        });
        self.process = Some(process);
    }

    /// `None` while there is no stream.
    pub fn n_messages(&self) -> Option<u64> {
        self.with(async |jetstream| {
            Some(jetstream.get_stream("fitwell").await.ok()?.cached_info().state.messages)
        })
    }

    /// Whether the stream took it.
    pub fn publish(&self, subject: &str) -> bool {
        self.with(async |jetstream| {
            jetstream.publish(subject.to_owned(), "".into()).await.unwrap().await.is_ok()
        })
    }

    pub fn purge(&self) {
        self.with(async |jetstream| {
            jetstream.get_stream("fitwell").await.unwrap().purge().await.unwrap();
        });
    }

    pub fn create_stream(&self, name: &str) {
        self.with(async |jetstream| {
            jetstream.create_stream(stream::Config::from(name)).await.unwrap();
        });
    }

    fn with<T>(&self, work: impl AsyncFnOnce(Context) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            work(jetstream::new(async_nats::connect(self.url()).await.unwrap())).await
        })
    }
}
