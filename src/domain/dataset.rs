//! An uploaded dataset, as the API shows it.

use fitwell_dataset::{ColumnProfile, Format, Warning};
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Document;

#[derive(Debug, Serialize, ToSchema)]
pub struct Dataset {
    pub id: Uuid,
    pub name: Option<String>,
    #[schema(example = "table")]
    pub kind: String,
    pub rows: u64,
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
