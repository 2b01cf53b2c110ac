//! Why a job or a prediction cannot go ahead.

use std::{fmt, io};

pub(crate) use fitwell_dataset::counted;
use fitwell_dataset::{ErrorKind, Table, quoted};

/// The fault of the request or its data, unless `code` is `storage`, `damaged` or `interrupted`.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub code: &'static str,
    pub field: Option<String>,
    pub detail: String,
}

impl Error {
    pub(crate) fn new(code: &'static str, detail: impl Into<String>) -> Self {
        Self { code, field: None, detail: detail.into() }
    }

    pub(crate) fn at(field: &str, code: &'static str, detail: impl Into<String>) -> Self {
        Self { code, field: Some(field.to_owned()), detail: detail.into() }
    }

    pub(crate) fn interrupted() -> Self {
        Self::new("interrupted", "it is no longer wanted")
    }

    /// Something that we stored cannot be read back.
    pub(crate) fn storage(cause: impl fmt::Display) -> Self {
        Self::new("storage", cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.field {
            Some(field) => write!(formatter, "{field}: {}", self.detail),
            None => formatter.write_str(&self.detail),
        }
    }
}

impl std::error::Error for Error {}

impl From<fitwell_dataset::Error> for Error {
    fn from(error: fitwell_dataset::Error) -> Self {
        let code = match error.kind {
            ErrorKind::Io(io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) => "damaged",
            ErrorKind::Io(_) => "storage",
            _ => error.code,
        };
        Self { code, field: error.field, detail: error.detail }
    }
}

/// How alike two names are, from 0 to 1, or `None` if one is no plausible slip for the other.
pub(crate) fn likeness(written: &str, known: &str) -> Option<f64> {
    // The distance is quadratic in the lengths, and a very long name is no slip.
    if written.len().max(known.len()) > 200 {
        return None;
    }
    Some(strsim::jaro_winkler(&written.to_lowercase(), &known.to_lowercase()))
        .filter(|&score| score >= 0.8)
}

/// "; did you mean `x`?" for the closest of `known`, or nothing if none is close.
pub fn did_you_mean<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    hint_at_likeliest(known.into_iter().map(|name| (name, likeness(written, name))))
}

/// Like [`did_you_mean`], for names that each come with their [`likeness`].
pub(crate) fn hint_at_likeliest<'a>(
    candidates: impl Iterator<Item = (&'a str, Option<f64>)>,
) -> String {
    let plausible = candidates.filter_map(|(name, score)| Some((name, score?)));
    let best = plausible.reduce(|best, next| if next.1 > best.1 { next } else { best });
    best.map(|(name, _)| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// Finds the column that the setting `field` names.
pub(crate) fn find_column(table: &Table, field: &str, name: &str) -> Result<usize, Error> {
    table.position(name).ok_or_else(|| {
        let hint = did_you_mean(name, table.columns().iter().map(|column| &*column.name));
        Error::at(field, "unknown_column", format!("no column is named `{name}`{hint}"))
    })
}

/// The first few of `names`, quoted, for a message.
pub(crate) fn listed(names: &[impl AsRef<str>]) -> String {
    fitwell_dataset::listed(names.iter().map(|name| quoted(name.as_ref())), names.len())
}
