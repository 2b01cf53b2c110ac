//! The types of column, and the limits of their values.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The code of a missing label.
pub const MISSING: u32 = u32::MAX;

/// Whole numbers up to this one are exact in an `f64`.
pub(crate) const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    Number,
    Category,
    Datetime,
    /// Free text or an identifier.
    Text,
    Empty,
    /// The pixels of an image set.
    Image,
}
