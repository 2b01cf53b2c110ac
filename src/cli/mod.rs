//! The command line. Apart from `serve` and the upkeep of a data directory, a command is a client of
//! the API.

mod connect;
mod logging;
mod nats;
mod options;
mod serve;
mod settings;
mod summary;
mod train;
mod upkeep;
mod worker;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Train on a file, and print the scores and the diagnosis
    Train(Box<train::Train>),
    /// Run the HTTP service
    Serve(Box<serve::Serve>),
    /// Train for a service on another machine
    Worker(Box<worker::Worker>),
    /// Copy a data directory, consistently, even while it is being served
    Backup(upkeep::Backup),
    /// Show the token that the service made for itself
    Token(options::DataDir),
    /// Exit with 0 if the service on a data directory is ready
    Health(options::DataDir),
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    run(command).unwrap_or_else(|error| {
        eprintln!("error: {}", summary::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        // With a handler, passing `ulimit -f` fails the write instead of killing the process.
        let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        match command {
            Command::Train(train) => return train.run().await,
            Command::Serve(serve) => serve.run().await?,
            Command::Worker(worker) => worker.run().await?,
            Command::Backup(backup) => backup.run().await?,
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
