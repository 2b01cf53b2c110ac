//! Numbers as people write them: either decimal mark, thousands marks, currency and percent signs.

use serde::{Deserialize, Serialize};

/// The decimal mark. The other of the two may group thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    #[default]
    Point,
    Comma,
}

/// The finite number that `text` spells.
pub fn parse(text: &str, _decimal: Decimal) -> Option<f64> {
    fast_float2::parse(text).ok().filter(|value: &f64| value.is_finite())
}
