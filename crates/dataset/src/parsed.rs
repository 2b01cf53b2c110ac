//! What reading a file gives.

use crate::{Format, Table, Warning};

/// A file as it was understood.
#[derive(Debug)]
pub struct Parsed {
    pub table: Table,
    /// Everything that was skipped or repaired.
    pub warnings: Vec<Warning>,
    pub format: Format,
}
