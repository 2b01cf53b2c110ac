//! The uploads that a job reads.

use std::sync::Arc;

use fitwell_dataset::Table;

/// Labels, row numbers, sort keys and losses, at their peak.
pub(crate) const BOOKKEEPING_BYTES_PER_ROW: usize = 32;

/// The uploads that a job names.
#[derive(Clone)]
pub struct Sources {
    pub main: Arc<Table>,
    pub validation: Option<Arc<Table>>,
    pub test: Option<Arc<Table>>,
}

impl Sources {
    /// At least as many as a job trains and validates on.
    pub fn rows(&self) -> usize {
        self.main.rows() + self.validation.as_ref().map_or(0, |table| table.rows())
    }

    /// The memory that it takes to check a job against them, or to split them again.
    pub fn splitting_bytes(&self) -> u64 {
        self.with_fields().map(|(_, table)| splitting_bytes(table)).sum()
    }

    /// Each table with the setting that names it.
    pub(crate) fn with_fields(&self) -> impl Iterator<Item = (&'static str, &Table)> {
        let tables = [
            ("dataset", Some(&self.main)),
            ("split.validation_dataset", self.validation.as_ref()),
            ("split.test_dataset", self.test.as_ref()),
        ];
        tables.into_iter().filter_map(|(field, table)| Some((field, &**table?)))
    }
}

/// The memory that it takes to read a table's labels and to choose rows by them.
pub fn splitting_bytes(table: &Table) -> u64 {
    (table.rows() * BOOKKEEPING_BYTES_PER_ROW + table.reading_bytes()) as u64
}
