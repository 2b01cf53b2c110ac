//! A child process with a scratch directory and a log. It is killed when dropped.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::eventually;

pub struct Process {
    child: Child,
    scratch: TempDir,
}

impl Process {
    pub fn start(command: impl FnOnce(&Path) -> Command) -> Self {
        let scratch = TempDir::new().unwrap();
        let log = File::create(scratch.path().join("log")).unwrap();
        let mut command = command(scratch.path());
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let program = command.get_program().display();
        Self { child: child.unwrap_or_else(|error| panic!("{program}: {error}")), scratch }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(|| self.log().contains(text).then_some(()));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// As `docker stop` does.
    #[track_caller]
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
        assert!(eventually(|| self.exit_status()).success());
    }

    /// Waits for it to exit with an error that says this, and returns all that it printed.
    #[track_caller]
    pub fn fails_with(mut self, cause: &str) -> String {
        assert_eq!(eventually(|| self.exit_status()).code(), Some(1));
        let log = self.log();
        assert!(
            log.lines().any(|line| line.starts_with("error: ") && line.contains(cause)),
            "{log}"
        );
        log
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(25).collect();
            eprintln!("the end of a process's log, the last line first:\n{}", last.join("\n"));
        }
    }
}
