//! An uploaded dataset, as the API shows it.

use fitwell_dataset::{ColumnProfile, Format, Warning};
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Document;

pub const IMAGES: &str = "images";

#[derive(Debug, Serialize, ToSchema)]
pub struct Dataset {
    pub id: Uuid,
    pub name: Option<String>,
    /// `table` or `images`.
    #[schema(example = "table")]
    pub kind: String,
    pub rows: u64,
    /// Of an image set: the height, width and channels that its images were brought to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<[usize; 3]>,
    /// Of an image set, sorted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classes: Option<Vec<String>>,
    /// What was skipped or repaired.
    #[schema(value_type = Vec<Warning>)]
    pub warnings: Document,
    /// In file order.
    #[schema(value_type = Vec<ColumnProfile>)]
    pub columns: Document,
    #[schema(value_type = Format)]
    pub format: Document,
    #[schema(format = DateTime)]
    pub created_at: String,
}
