//! The one error type: what a refused request answers, and what a failed job holds.

use std::fmt::{self, Display};
use std::io;

use fitwell_dataset::ErrorKind;
use fitwell_engine::DatasetIds;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::Kind;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

const DAMAGED: &str = "damaged_data";

/// An error, as in RFC 9457.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// A URI that names the title and the code.
    #[serde(rename = "type", default, skip_serializing_if = "str::is_empty")]
    #[schema(value_type = String)]
    pub uri: Box<str>,
    /// The HTTP status.
    #[serde(rename = "status")]
    #[schema(value_type = u16)]
    pub kind: Kind,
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
    pub fn new(kind: Kind, code: &str, detail: impl Into<String>) -> Self {
        let (title, detail) = (kind.title(), detail.into());
        Self {
            uri: uri_of(title, code),
            kind,
            title: title.into(),
            code: code.into(),
            field: None,
            detail,
        }
    }

    pub fn at(self, field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    /// Says what was invalid. Other kinds of error keep their titles.
    pub fn titled(self, title: &str) -> Self {
        if self.kind == Kind::Invalid {
            Self { uri: uri_of(title, &self.code), title: title.into(), ..self }
        } else {
            self
        }
    }

    pub fn not_found(resource: &str, id: impl Display) -> Self {
        Self::new(Kind::NotFound, "not_found", format!("no {resource} has the id `{id}`"))
    }

    /// A job names a dataset, one of `named`, that does not exist.
    pub fn unknown_dataset(named: &DatasetIds, id: Uuid) -> Self {
        let field = match id {
            id if id == named.main => "dataset",
            id if Some(id) == named.validation => "split.validation_dataset",
            _ => "split.test_dataset",
        };
        Self::new(Kind::Invalid, "unknown_dataset", format!("no dataset has the id `{id}`"))
            .at(field)
    }

    pub fn invalid_parameter(name: &str, detail: impl Display) -> Self {
        Self::new(Kind::Malformed, "invalid_parameter", format!("`{name}`: {detail}")).at(name)
    }

    pub fn stopping() -> Self {
        Self::new(Kind::Unavailable, "stopping", "the service is shutting down")
    }

    pub fn lease_lapsed() -> Self {
        Self::new(
            Kind::Conflict,
            "lease_lapsed",
            "this worker is not running that attempt at the job",
        )
    }

    /// A fault of ours. The cause goes to the log, never to the client.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "internal error");
        Self::new(Kind::Internal, "internal", "the service failed; its log has the cause")
    }

    pub fn disk_full(cause: impl Display) -> Self {
        tracing::error!(%cause, "the disk is full");
        let detail = "the data directory's disk is full; free some space, or delete a dataset";
        Self::new(Kind::OutOfSpace, "disk_full", detail)
    }

    pub fn storage_unavailable(cause: impl Display) -> Self {
        tracing::error!(%cause, "storage is unavailable");
        let detail = "the data directory cannot be read or written just now; the log has the cause";
        Self::new(Kind::Unavailable, "storage_unavailable", detail)
    }

    /// Stored bytes are not what was written.
    pub fn damaged(cause: impl Display) -> Self {
        tracing::error!(%cause, "stored data is damaged");
        Self::new(
            Kind::Internal,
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
        self.kind == Kind::OutOfSpace
    }

    pub fn is_transient(&self) -> bool {
        self.kind.is_transient()
    }
}

/// A type has one title, and one code may come under several.
fn uri_of(title: &str, code: &str) -> Box<str> {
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
        let kind = match error.kind {
            ErrorKind::Invalid => Kind::Invalid,
            ErrorKind::TooLarge => Kind::TooLarge,
            ErrorKind::Io(kind) => return io::Error::new(kind, error.detail).into(),
        };
        let problem = Self::new(kind, error.code, error.detail).titled("Invalid file");
        Self { field: error.field, ..problem }
    }
}

impl From<fitwell_engine::Error> for Problem {
    fn from(error: fitwell_engine::Error) -> Self {
        match error.code {
            "storage" => Self::internal(error.detail),
            "damaged" => Self::damaged(error.detail),
            "interrupted" => Self::stopping(),
            code => Self { field: error.field, ..Self::new(Kind::Invalid, code, error.detail) },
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
