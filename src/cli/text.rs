//! The pieces that the API's answers are laid out with, for a person at a terminal.

use std::io::{self, Write};

use console::{Term, style};
use serde_json::Value;
use textwrap::core::display_width;

const MAX_WIDTH: usize = 96;
const MIN_WIDTH: usize = 40;

/// The columns that prose and plots may take.
pub fn width() -> usize {
    let columns = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    columns.unwrap_or(MAX_WIDTH).clamp(MIN_WIDTH, MAX_WIDTH)
}

/// One line on standard error, which may be closed.
pub fn tell(line: &str) {
    writeln!(io::stderr(), "{}", printable(line)).ok();
}

/// Names and labels come from files, and must not be able to send a terminal commands.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// A string as it is, nothing for `null`, and anything else as JSON.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text),
        other => printable(&other.to_string()),
    }
}

/// A name such as `good_fit`, for prose.
pub fn words(value: &Value) -> String {
    text(value).replace('_', " ")
}

pub fn number(value: &Value) -> String {
    value.as_f64().map_or("-".to_owned(), figure)
}

pub fn figure(x: f64) -> String {
    match x.abs() {
        0.0 | 1e-3..1e3 => format!("{x:.4}"),
        1e3..1e7 => format!("{x:.1}"),
        _ => format!("{x:.2e}"),
    }
}

/// "0.1 to 0.2", or nothing.
pub fn interval(value: &Value) -> String {
    items(value).map(number).collect::<Vec<_>>().join(" to ")
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A paragraph whose lines all start where the first does after `bullet`.
pub fn wrap(bullet: &str, text: &str) -> String {
    let indent = " ".repeat(bullet.len());
    let options = textwrap::Options::new(width()).initial_indent(bullet).subsequent_indent(&indent);
    // An id or a name must stay whole, to be copied.
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options)
}

pub fn notes(warnings: &Value) -> impl Iterator<Item = String> {
    items(warnings).map(|warning| wrap("  note: ", &text(&warning["detail"])))
}

/// An empty line, and then the table. A column of numbers is set right, and an empty one is left out.
pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let rows: Vec<_> = rows.collect();
    let mut lines = vec![String::new(); rows.len() + 1];
    for (column, title) in header.iter().enumerate() {
        let cells = || rows.iter().map(|row| row[column].as_str());
        let mut filled = cells().filter(|cell| !matches!(*cell, "" | "-")).peekable();
        if filled.peek().is_none() {
            continue;
        }
        let is_numbers = filled.all(|cell| cell.parse::<f64>().is_ok());
        let cells = || [*title].into_iter().chain(cells());
        let widest = cells().map(display_width).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells()) {
            let gap = " ".repeat(widest - display_width(cell));
            line.extend(if is_numbers { ["  ", &gap, cell] } else { ["  ", cell, &gap] });
        }
    }
    lines.iter_mut().for_each(|line| line.truncate(line.trim_end().len()));
    lines[0] = style(&lines[0]).bold().to_string();
    lines.insert(0, String::new());
    lines
}
