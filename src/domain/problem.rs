//! The one error type: what a refused request answers, and what a failed job holds.

use std::fmt::{self, Display};
use std::io;

use fitwell_dataset::ErrorKind;
use fitwell_engine::DatasetIds;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

const DAMAGED: &str = "damaged_data";

/// An error, as in RFC 9457.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// A URI that names the title and the code.
    #[serde(rename = "type", default, skip_serializing_if = "str::is_empty")]
    #[schema(value_type = String)]
    pub kind: Box<str>,
    /// The HTTP status.
    pub status: u16,
    pub title: String,
    /// Stable, for programs.
    pub code: String,
    /// The setting, parameter or header at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// A sentence for people.
    pub detail: String,
}

impl Problem {
    pub fn new(status: u16, code: &str, detail: impl Into<String>) -> Self {
        let title = match status {
            400 => "Bad request",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "Not found",
            405 => "Method not allowed",
            408 => "Request timeout",
            409 => "Conflict",
            413 => "Too large",
            415 => "Unsupported encoding",
            422 => "Invalid request",
            429 => "Too many requests",
            503 => "Unavailable",
            507 => "Out of space",
            _ => "Internal error",
        };
        let (kind, detail) = (kind_of(title, code), detail.into());
        Self { kind, status, title: title.into(), code: code.into(), field: None, detail }
    }

    pub fn at(self, field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    /// Says what was invalid. Other kinds of error keep their titles.
    pub fn titled(self, title: &str) -> Self {
        if self.status == 422 {
            Self { kind: kind_of(title, &self.code), title: title.into(), ..self }
        } else {
            self
        }
    }

    pub fn not_found(resource: &str, id: impl Display) -> Self {
        Self::new(404, "not_found", format!("no {resource} has the id `{id}`"))
    }

    /// A job names a dataset, one of `named`, that does not exist.
    pub fn unknown_dataset(named: &DatasetIds, id: Uuid) -> Self {
        let field = match id {
            id if id == named.main => "dataset",
            id if Some(id) == named.validation => "split.validation_dataset",
            _ => "split.test_dataset",
        };
        Self::new(422, "unknown_dataset", format!("no dataset has the id `{id}`")).at(field)
    }

    pub fn invalid_parameter(name: &str, detail: impl Display) -> Self {
        Self::new(400, "invalid_parameter", format!("`{name}`: {detail}")).at(name)
    }

    pub fn stopping() -> Self {
        Self::new(503, "stopping", "the service is shutting down")
    }

    pub fn lease_lapsed() -> Self {
        Self::new(409, "lease_lapsed", "this worker is not running that attempt at the job")
    }

    /// A fault of ours. The cause goes to the log, never to the client.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "internal error");
        Self::new(500, "internal", "the service failed; its log has the cause")
    }

    pub fn disk_full(cause: impl Display) -> Self {
        tracing::error!(%cause, "the disk is full");
        let detail = "the data directory's disk is full; free some space, or delete a dataset";
        Self::new(507, "disk_full", detail)
    }

    pub fn storage_unavailable(cause: impl Display) -> Self {
        tracing::error!(%cause, "storage is unavailable");
        let detail = "the data directory cannot be read or written just now; the log has the cause";
        Self::new(503, "storage_unavailable", detail)
    }

    /// Stored bytes are not what was written.
    pub fn damaged(cause: impl Display) -> Self {
        tracing::error!(%cause, "stored data is damaged");
        Self::new(
            500,
            DAMAGED,
            format!(
                "{cause}; `fitwell check` lists all damage, and `fitwell restore` brings back a backup"
            ),
        )
    }

    /// A stored file cannot be read. Unless the machine is short of something, waiting will not help.
    pub fn unreadable(what: impl Display, error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            NotFound | InvalidData | UnexpectedEof | Unsupported | PermissionDenied
            | IsADirectory => Self::damaged(format_args!("{what} cannot be read: {error}")),
            _ => Self::storage_unavailable(error),
        }
    }

    pub fn is_damage(&self) -> bool {
        self.code == DAMAGED
    }

    pub fn is_disk_full(&self) -> bool {
        self.status == 507
    }

    /// Whether the same call may work later.
    pub fn is_transient(&self) -> bool {
        matches!(self.status, 503 | 507)
    }
}

/// A type has one title, and one code may come under several.
fn kind_of(title: &str, code: &str) -> Box<str> {
    format!("urn:fitwell:problem:{}:{code}", title.to_lowercase().replace(' ', "_")).into()
}

impl Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) if !self.detail.contains(field.as_str()) => {
                write!(formatter, "{field}: {}", self.detail)
            }
            _ => formatter.write_str(&self.detail),
        }
    }
}

impl std::error::Error for Problem {}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::disk_full(error),
            InvalidData => Self::damaged(error),
            NotFound | UnexpectedEof => Self::internal(error),
            _ => Self::storage_unavailable(error),
        }
    }
}

impl From<fitwell_dataset::Error> for Problem {
    fn from(error: fitwell_dataset::Error) -> Self {
        let status = match error.kind {
            ErrorKind::Invalid => 422,
            ErrorKind::TooLarge => 413,
            ErrorKind::Io(kind) => return io::Error::new(kind, error.detail).into(),
        };
        let problem = Self::new(status, error.code, error.detail).titled("Invalid file");
        Self { field: error.field, ..problem }
    }
}

impl From<fitwell_engine::Error> for Problem {
    fn from(error: fitwell_engine::Error) -> Self {
        match error.code {
            "storage" => Self::internal(error.detail),
            "damaged" => Self::damaged(error.detail),
            "interrupted" => Self::stopping(),
            code => Self { field: error.field, ..Self::new(422, code, error.detail) },
        }
    }
}

/// For JSON of our own making. A client's is parsed where it arrives.
impl From<serde_json::Error> for Problem {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error)
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}
