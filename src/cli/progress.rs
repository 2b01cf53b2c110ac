//! Progress on standard error: a bar on a terminal, and now and then a plain line anywhere else.

use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use super::text;

const LINE_INTERVAL: Duration = Duration::from_secs(2);
/// Lines grow further apart, so that a log of a day's training is a few hundred long.
const LINES_PER_ELAPSED: u32 = 30;

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,

    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
}

pub struct Progress {
    style: Style,
    started: Instant,
    /// The phase of the last plain line, and its time.
    last_line: Option<(&'static str, Instant)>,
}

enum Style {
    Bar(ProgressBar),
    Lines,
    Quiet,
}

pub struct State {
    pub phase: &'static str,
    pub done: u64,
    pub total: Option<u64>,
    /// Such as "epoch 3 of 100".
    pub count: String,
    pub eta_s: Option<f64>,
    /// Comes last, where a narrow terminal cuts the line.
    pub detail: Option<String>,
}

impl Output {
    pub fn progress(self) -> Progress {
        let template = ProgressStyle::with_template("{prefix:>10} {bar:16.cyan} {wide_msg}");
        let bar = ProgressBar::no_length().with_style(template.expect("the template is valid"));
        let style = match (self.quiet, bar.is_hidden()) {
            (true, _) => Style::Quiet,
            (false, true) => Style::Lines,
            (false, false) => Style::Bar(bar.with_finish(ProgressFinish::AndClear)),
        };
        Progress { style, started: Instant::now(), last_line: None }
    }
}

impl Progress {
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn say(&self, line: &str) {
        match &self.style {
            Style::Bar(bar) => bar.suspend(|| text::tell(line)),
            Style::Lines => text::tell(line),
            Style::Quiet => {}
        }
    }

    pub fn show(&mut self, state: State) {
        let left = state.eta_s.and_then(|eta_s| Duration::try_from_secs_f64(eta_s.ceil()).ok());
        let left = left.map(|left| format!("ETA {:#}", HumanDuration(left)));
        let parts: Vec<_> = [Some(state.count), left, state.detail].into_iter().flatten().collect();
        let message = parts.join(", ");
        if let Style::Bar(bar) = &self.style {
            bar.update(|bar| {
                bar.set_len(state.total.unwrap_or(u64::MAX));
                bar.set_pos(state.done);
            });
            bar.set_prefix(state.phase);
            bar.set_message(message);
            return;
        }
        let interval = LINE_INTERVAL.max(self.elapsed() / LINES_PER_ELAPSED);
        if self.last_line.is_none_or(|(phase, at)| phase != state.phase || at.elapsed() >= interval)
        {
            self.say(&format!("{}: {message}", state.phase));
            self.last_line = Some((state.phase, Instant::now()));
        }
    }
}
