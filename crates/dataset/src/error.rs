//! Why a file was refused, and what was repaired in one that was not.

use std::{fmt, io};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Something that the user should know, but that did not stop the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    /// Stable, for programs.
    pub code: String,
    /// A sentence for people.
    pub detail: String,
}

impl Warning {
    pub fn new(code: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { code: code.into(), detail: detail.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    /// Stable, for programs.
    pub code: &'static str,
    /// The option that is at fault, or that would settle the matter.
    pub field: Option<String>,
    pub detail: String,
    pub kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The file or an option is at fault.
    Invalid,
    /// The file is past one of the [`Limits`](crate::Limits).
    TooLarge,
    /// The machine is at fault.
    Io(io::ErrorKind),
}

impl Error {
    pub(crate) fn invalid(code: &'static str, detail: impl Into<String>) -> Self {
        Self { code, field: None, detail: detail.into(), kind: ErrorKind::Invalid }
    }

    pub(crate) fn too_large(code: &'static str, detail: impl Into<String>) -> Self {
        Self { kind: ErrorKind::TooLarge, ..Self::invalid(code, detail) }
    }

    pub(crate) fn line_too_long(line: u64, limit: usize) -> Self {
        Self::too_large(
            "line_too_long",
            format!("line {line} is longer than the limit of {limit} bytes"),
        )
    }

    /// `cause` is in our own words: a library's speak of the format's insides.
    pub(crate) fn damaged(format: &str, cause: &str) -> Self {
        Self::invalid("damaged_file", format!("the {format} file cannot be read: {cause}"))
    }

    pub(crate) fn cut_short(format: &str) -> Self {
        Self::damaged(format, "the file is cut short; copy or download it again")
    }

    pub(crate) fn corrupt(format: &str) -> Self {
        Self::damaged(format, "its contents are corrupt; save or download it again")
    }

    /// A decoder has failed.
    pub(crate) fn undecodable(format: &str, cause: &io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => Self::cut_short(format),
            _ => Self::corrupt(format),
        }
    }

    /// `what` completes "the file is".
    pub(crate) fn unsupported(what: &str) -> Self {
        Self::invalid("unsupported_format", format!("the file is {what}"))
    }

    pub(crate) fn on(self, field: &str) -> Self {
        Self { field: Some(field.to_owned()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.detail)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    /// A reader can only fail with an `io::Error`, so ours travel inside one and come out here.
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self {
            code: "storage",
            field: None,
            detail: error.to_string(),
            kind: ErrorKind::Io(error.kind()),
        })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}

/// A user's text as a message shows it: in backticks, and cut short if it is long.
pub fn quoted(text: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// How many examples a message gives.
pub(crate) const EXAMPLES: usize = 5;

/// The first few of `total` items, and how many more there are.
pub fn listed(items: impl IntoIterator<Item = String>, total: usize) -> String {
    let shown: Vec<String> = items.into_iter().take(EXAMPLES).collect();
    match total.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// "1 row", "2 rows".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
