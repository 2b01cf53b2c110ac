//! The real binary, serving a temporary data directory on a free loopback port.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};
use tempfile::TempDir;

use super::{Api, eventually};

/// It is killed when dropped. It has two workers unless a flag says otherwise.
pub struct Server {
    /// Used from the next start on.
    pub flags: Vec<String>,
    /// Arguments for `ulimit`, such as `-f 1024`, used from the next start on.
    pub ulimit: Option<&'static str>,
    /// What the last start printed before it listened.
    pub greeting: String,
    api: Api,
    process: Option<Child>,
    scratch: TempDir,
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(flags: &[&str]) -> Self {
        let mut server = Self::stopped(flags);
        server.restart();
        server
    }

    /// For a test that prepares the data directory before it calls [`Server::restart`].
    pub fn stopped(flags: &[&str]) -> Self {
        Self {
            flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
            ulimit: None,
            greeting: String::new(),
            api: Api::new(String::new()),
            process: None,
            scratch: TempDir::new().unwrap(),
        }
    }

    /// Kills the server if it is running, and starts it on the same data directory.
    #[track_caller]
    pub fn restart(&mut self) {
        assert!(self.try_restart(), "the server did not start:\n{}", self.log());
    }

    /// False if it exited instead of listening.
    pub fn try_restart(&mut self) -> bool {
        self.kill();
        let log = File::options().create(true).append(true).open(self.scratch("log")).unwrap();
        let mut command = command(self.ulimit, &self.data_dir());
        command.arg("serve").args(&self.flags).stdout(Stdio::piped()).stderr(log);
        command.env("FITWELL_BIND", "127.0.0.1:0").env("FITWELL_WORKERS", "2");
        let output = self.process.insert(command.spawn().unwrap()).stdout.take().unwrap();
        self.greeting.clear();
        for line in BufReader::new(output).lines().map(Result::unwrap) {
            if let Some((_, port)) = line.rsplit_once(':').filter(|_| line.contains("listening on"))
            {
                self.api = Api::new(format!("127.0.0.1:{port}"));
                return true;
            }
            self.greeting += &format!("{line}\n");
        }
        self.wait_for_exit();
        false
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// As `docker stop` does.
    pub fn terminate(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::TERM).unwrap();
        self.wait_for_exit()
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually(|| self.process.as_mut().unwrap().try_wait().unwrap())
    }

    pub fn data_dir(&self) -> PathBuf {
        self.scratch("data")
    }

    /// A path that is removed with the server.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The number of stored tables, large models and checkpoints, and uploads under way.
    pub fn n_files(&self) -> usize {
        fs::read_dir(self.data_dir().join("files")).unwrap().count()
    }

    /// Of every start so far. It is written a moment after the events that it tells of.
    pub fn log(&self) -> String {
        fs::read_to_string(self.scratch("log")).unwrap()
    }
}

impl Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() && self.scratch("log").exists() {
            let log = self.log();
            let notable: Vec<_> = log.lines().filter(|line| !line.contains("\"INFO\"")).collect();
            eprintln!("the server's warnings and errors:\n{}", notable.join("\n"));
        }
    }
}

/// The binary on this data directory, ready for its arguments.
pub fn fitwell(data_dir: &Path) -> Command {
    command(None, data_dir)
}

fn command(ulimit: Option<&str>, data_dir: &Path) -> Command {
    let binary = env!("CARGO_BIN_EXE_fitwell");
    let mut command = Command::new(if ulimit.is_some() { "sh" } else { binary });
    if let Some(limit) = ulimit {
        command.args(["-c", &format!("ulimit -c 0; ulimit {limit}; exec \"$0\" \"$@\""), binary]);
    }
    // The developer's own FITWELL_SERVER or FITWELL_TOKEN must not reach a test.
    command.env_clear().env("FITWELL_DATA_DIR", data_dir).stdin(Stdio::null());
    command
}

/// Runs a statement on a data directory's database, and returns its one column of text.
pub fn sql(data_dir: &Path, statement: &'static str) -> Vec<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let options = SqliteConnectOptions::new().filename(data_dir.join("fitwell.db"));
        let mut connection = options.connect().await.unwrap();
        let rows = sqlx::query_scalar(statement).fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows
    })
}

/// As `cp -r from/* to` does.
pub fn copy_directory(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_directory(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}
