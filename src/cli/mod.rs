//! The command line. Apart from `serve` and the upkeep of a data directory, a command is a client of
//! the API.

mod allocator;
mod connect;
mod curve;
mod follow;
mod input;
mod jobs;
mod logging;
mod models;
mod nats;
mod options;
mod outcome;
mod progress;
mod recipe;
mod serve;
mod settings;
mod study;
mod summary;
mod text;
mod train;
mod upkeep;
mod worker;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use outcome::{Interrupt, Outcome};
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Use no later instructions than these, to get another machine's numbers or speed
    #[arg(long, env = "FITWELL_MAX_ISA", global = true, value_name = "NAME", value_parser = ["avx2"])]
    #[arg(hide_short_help = true)]
    max_isa: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Client(Box<ClientCommand>),
    /// Run the HTTP service
    Serve(Box<serve::Serve>),
    /// Train for a service on another machine
    Worker(Box<worker::Worker>),
    /// Copy a data directory, consistently, even while it is being served
    Backup(upkeep::Backup),
    /// Make a stopped data directory a copy of a backup, and keep what it held aside
    Restore(upkeep::Restore),
    /// Read all that a data directory holds, and list what is damaged
    Check(options::DataDir),
    /// Show the token that the service made for itself
    Token(options::DataDir),
    /// Exit with 0 if the service on a data directory is ready
    Health(options::DataDir),
}

#[derive(Subcommand)]
enum ClientCommand {
    /// Train on a file, and print the curves, the scores and the diagnosis
    Train(Box<train::Train>),
    /// Predict for the rows of a file, as CSV
    Predict(models::Predict),
    /// Score a job's model on its test rows, or on a file
    Evaluate(models::Evaluate),
    /// List jobs, or show, cancel or delete one
    Jobs(jobs::Jobs),
    /// Say whether a job underfits or overfits, and what to try
    Diagnose(jobs::Diagnose),
    /// Run an experiment made of jobs, such as a sweep over λ
    Study(Box<study::Study>),
    /// Save a job's model as ONNX, its curves as SVG, or its settings
    Export(models::Export),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

impl ClientCommand {
    async fn run(&self, interrupt: &Interrupt) -> anyhow::Result<Outcome> {
        match self {
            Self::Train(train) => train.run(interrupt).await,
            Self::Predict(predict) => predict.run().await,
            Self::Evaluate(evaluate) => evaluate.run().await,
            Self::Jobs(jobs) => jobs.run().await,
            Self::Diagnose(diagnose) => diagnose.run().await,
            Self::Study(study) => study.run(interrupt).await,
            Self::Export(export) => export.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Cli::command(), "fitwell", &mut script);
                Ok(Outcome::new(script))
            }
        }
    }
}

pub fn main() -> ExitCode {
    allocator::release_freed_memory();
    let Cli { command, max_isa } = Cli::parse();
    if max_isa.is_some() {
        fitwell_engine::limit_to_avx2();
    }
    let is_client = matches!(command, Command::Client(_));
    run(command).unwrap_or_else(|error| {
        text::tell(&format!("error: {error:#}"));
        // Docker's health check knows only 0 and 1.
        if is_client { outcome::exit_code(&error) } else { ExitCode::FAILURE }
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        // With a handler, passing `ulimit -f` fails the write instead of killing the process.
        let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        match command {
            Command::Client(command) => {
                let interrupt = Interrupt::default();
                return interrupt.run(command.run(&interrupt)).await;
            }
            Command::Serve(serve) => serve.run().await?,
            Command::Worker(worker) => worker.run().await?,
            Command::Backup(backup) => backup.run().await?,
            Command::Restore(restore) => restore.run().await?,
            Command::Check(data) => upkeep::check(&data).await?,
            Command::Token(data) => upkeep::show_token(&data)?,
            Command::Health(data) => upkeep::check_health(&data).await?,
        }
        Ok(ExitCode::SUCCESS)
    });
    // Dropping the runtime would wait for a file that is still being parsed for nobody.
    runtime.shutdown_background();
    result
}

/// Completes at SIGINT or SIGTERM. Both are caught from this call on.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
