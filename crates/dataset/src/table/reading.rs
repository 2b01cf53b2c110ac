//! How a column was read, so that a later file can be read the same way.

use serde::{Deserialize, Serialize};

use super::ColumnType;
use crate::cell::number::{self, Decimal};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub name: String,
    pub kind: ColumnType,
    #[serde(default)]
    pub(crate) decimal: Decimal,
}

impl Reading {
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        Self { name: name.into(), kind, decimal: Decimal::Point }
    }

    /// The number that a label stands for, or NaN.
    pub(crate) fn value(&self, label: &str) -> f64 {
        number::parse(label, self.decimal).unwrap_or(f64::NAN)
    }
}
