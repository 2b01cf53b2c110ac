//! The kinds of error. A problem is stored and sent with its HTTP status, and only this table knows which.

use serde::{Deserialize, Serialize};

macro_rules! kinds {
    ($($kind:ident = $status:literal $title:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(into = "u16", try_from = "u16")]
        pub enum Kind { $($kind = $status),* }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn title(self) -> &'static str {
                match self { $(Self::$kind => $title),* }
            }
        }
    };
}

kinds! {
    Malformed = 400 "Bad request",
    Unauthorized = 401 "Unauthorized",
    Forbidden = 403 "Forbidden",
    NotFound = 404 "Not found",
    WrongMethod = 405 "Method not allowed",
    TimedOut = 408 "Request timeout",
    Conflict = 409 "Conflict",
    TooLarge = 413 "Too large",
    Unsupported = 415 "Unsupported encoding",
    Invalid = 422 "Invalid request",
    TooMany = 429 "Too many requests",
    Internal = 500 "Internal error",
    Unavailable = 503 "Unavailable",
    OutOfSpace = 507 "Out of space",
}

impl Kind {
    /// Whether the same call may work later. The pool, remote workers and the command line all go by this.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::TimedOut | Self::TooMany | Self::Unavailable | Self::OutOfSpace)
    }

    /// Whether the request itself is at fault.
    pub fn is_refusal(self) -> bool {
        u16::from(self) < Self::Internal.into()
    }
}

impl From<Kind> for u16 {
    fn from(kind: Kind) -> Self {
        kind as Self
    }
}

/// A status that fitwell never sends, as a proxy may, gets the nearest kind.
impl TryFrom<u16> for Kind {
    type Error = String;

    fn try_from(status: u16) -> Result<Self, String> {
        let known = Self::ALL.iter().copied().find(|&kind| u16::from(kind) == status);
        match status {
            502 | 504 => Ok(Self::Unavailable),
            400..500 => Ok(known.unwrap_or(Self::Malformed)),
            500..600 => Ok(known.unwrap_or(Self::Internal)),
            _ => Err(format!("the status {status} is no error")),
        }
    }
}
