//! How a command that uses the API ends: what it prints, what Ctrl-C does to it, and its exit code.

use std::cell::Cell;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{stop_signal, text};
use crate::client::is_unavailable;
use crate::domain::{Problem, Status};

// 2 is a wrong command line, which clap reports.
const EXIT_REFUSED: u8 = 3;
const EXIT_JOB_FAILED: u8 = 4;
const EXIT_UNAVAILABLE: u8 = 5;
/// What shells use for a command that SIGINT ended.
const EXIT_CANCELLED: u8 = 130;

/// It is printed only once the data directory is free again, since a pager may take its time.
pub struct Outcome {
    output: Vec<u8>,
    failure: Option<Problem>,
    code: u8,
}

impl Outcome {
    pub fn new(output: impl Into<Vec<u8>>) -> Self {
        Self { output: output.into(), failure: None, code: 0 }
    }

    /// `answer` as JSON, or else as the lines that `describe` makes of it.
    pub fn of(answer: &Value, as_json: bool, describe: impl FnOnce(&Value) -> Vec<String>) -> Self {
        let text = if as_json { format!("{answer:#}") } else { describe(answer).join("\n") };
        Self::new(text + "\n")
    }

    /// Takes its exit code from how a job or a study ended.
    pub fn ending_as(self, resource: &Value) -> Result<Self> {
        let code = match Status::deserialize(&resource["status"])? {
            Status::Failed => EXIT_JOB_FAILED,
            Status::Cancelled => EXIT_CANCELLED,
            _ => 0,
        };
        let failure = Option::deserialize(&resource["error"])?.filter(|_| code == EXIT_JOB_FAILED);
        Ok(Self { code, failure, ..self })
    }

    fn print(self) -> Result<ExitCode> {
        match io::stdout().write_all(&self.output).and_then(|()| io::stdout().flush()) {
            // A reader such as `head` has all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            written => written.context("cannot write to standard output")?,
        }
        if let Some(failure) = self.failure {
            text::tell(&format!("error: {failure}"));
        }
        Ok(self.code.into())
    }
}

/// Ctrl-C ends a command at once, unless it has said that it has something to cancel first.
#[derive(Default)]
pub struct Interrupt {
    is_deferred: Cell<bool>,
    requested: CancellationToken,
}

impl Interrupt {
    /// From this call on, the first Ctrl-C only completes the future. A second ends the command.
    pub fn defer(&self) -> impl Future<Output = ()> {
        self.is_deferred.set(true);
        self.requested.cancelled()
    }

    pub async fn run(&self, command: impl Future<Output = Result<Outcome>>) -> Result<ExitCode> {
        let first = stop_signal()?;
        let insisted = async {
            first.await;
            if self.is_deferred.get() {
                let second = stop_signal()?;
                self.requested.cancel();
                second.await;
            }
            Ok(EXIT_CANCELLED.into())
        };
        let printed = async {
            let outcome = command.await?;
            tokio::task::spawn_blocking(|| outcome.print()).await?
        };
        tokio::select! {
            code = printed => code,
            code = insisted => code,
        }
    }
}

pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    match error.downcast_ref() {
        _ if is_unavailable(error) => EXIT_UNAVAILABLE.into(),
        Some(Problem { kind, .. }) if kind.is_refusal() => EXIT_REFUSED.into(),
        _ => ExitCode::FAILURE,
    }
}
