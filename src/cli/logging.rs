//! Structured logs on standard error.

use std::io::{self, BufWriter, IsTerminal, Stderr, Write};
use std::time::Duration;

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

/// Past this many unwritten lines, new ones are dropped: a stalled log must not stall the service.
const MAX_BUFFERED_LINES: usize = 16_384;
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub struct Logging {
    /// [default: text on a terminal, and otherwise json]
    #[arg(long, env = "FITWELL_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<Format>,

    /// off, error, warn, info or debug
    #[arg(long, env = "FITWELL_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Text,
}

impl Logging {
    /// For a command that has a service inside it: only the causes of that service's own faults.
    pub const FAULTS: Self = Self { log_format: Some(Format::Text), log_level: LevelFilter::ERROR };

    /// Dropping the guard writes what is still buffered.
    pub fn start(&self) -> WorkerGuard {
        let is_terminal = io::stderr().is_terminal();
        let (writer, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(MAX_BUFFERED_LINES)
            .finish(Batches(BufWriter::new(io::stderr())));
        let logs = (tracing_subscriber::fmt().with_writer(writer).with_target(false))
            .with_max_level(self.log_level)
            .with_ansi(is_terminal);
        match self.log_format.unwrap_or(if is_terminal { Format::Text } else { Format::Json }) {
            Format::Json => logs.json().flatten_event(true).with_span_list(false).init(),
            Format::Text => logs.init(),
        }
        std::panic::set_hook(Box::new(|panic| {
            let place = panic.location().map(tracing::field::display);
            tracing::error!(cause = panic.payload_as_str(), place, "panicked");
        }));
        guard
    }
}

/// The log's thread flushes whenever it has caught up. Pausing then lets lines gather, so that a busy
/// service does not wake that thread and make a system call for each one.
struct Batches(BufWriter<Stderr>);

impl Write for Batches {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map(|()| std::thread::sleep(PAUSE))
    }
}
