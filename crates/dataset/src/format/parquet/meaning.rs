//! From what Parquet stores to the values that it stands for.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::schema::types::ColumnDescriptor;

use crate::cell::duration::DAY_S;
use crate::format::native::Value;

/// What the integers or bytes of a column stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Itself,
    Unsigned,
    /// Days since 1970.
    Date,
    /// Since 1970 or since midnight, in this many parts of a second.
    Moment(f64),
    /// In this many parts of a second.
    Duration(f64),
    /// Months, days and milliseconds.
    Interval,
    Uuid,
    /// A number with this many decimal places.
    Decimal(i32),
    Half,
}

impl Meaning {
    pub fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType::*;
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(time) | LogicalType::Time(time)), _) => {
                Self::Moment(match time.unit {
                    TimeUnit::MILLIS => 1e3,
                    TimeUnit::MICROS => 1e6,
                    TimeUnit::NANOS => 1e9,
                })
            }
            (Some(LogicalType::Float16), _) => Self::Half,
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (_, INTERVAL) => Self::Interval,
            (_, TIMESTAMP_MILLIS | TIME_MILLIS) => Self::Moment(1e3),
            (_, TIMESTAMP_MICROS | TIME_MICROS) => Self::Moment(1e6),
            (_, DATE) => Self::Date,
            (_, DECIMAL) => Self::Decimal(column.type_scale()),
            (_, UINT_8 | UINT_16 | UINT_32 | UINT_64) => Self::Unsigned,
            _ => Self::Itself,
        }
    }

    /// As 0.1.0 took the column, for a model of that release.
    pub fn in_first_release(column: &ColumnDescriptor) -> Self {
        match Self::of(column) {
            Self::Interval | Self::Uuid => Self::Itself,
            Self::Decimal(_) if column.type_length() > 16 => Self::Itself,
            meaning => meaning,
        }
    }

    pub fn integer(self, signed: i64, unsigned: u64) -> Value<'static> {
        match self {
            Self::Unsigned => Value::Integer(unsigned.into()),
            Self::Date => Value::Moment(signed as f64 * DAY_S),
            Self::Moment(parts) => Value::Moment(signed as f64 / parts),
            Self::Duration(parts) => Value::Duration(signed as f64 / parts),
            Self::Decimal(places) => decimal(signed.into(), places),
            Self::Itself | Self::Half | Self::Interval | Self::Uuid => {
                Value::Integer(signed.into())
            }
        }
    }

    pub fn bytes(self, bytes: &[u8]) -> Value<'_> {
        match (self, bytes) {
            (Self::Half, &[low, high]) => {
                Value::Float(half::f16::from_le_bytes([low, high]).into())
            }
            // Big-endian two's complement.
            (Self::Decimal(places), [first, ..]) => {
                let sign = -i128::from(first >> 7);
                let exact = |sum: i128, &byte| sum.checked_mul(256)?.checked_add(i128::from(byte));
                bytes.iter().try_fold(sign, exact).map_or_else(
                    || {
                        let digits = bytes
                            .iter()
                            .fold(sign as f64, |sum, &byte| sum * 256.0 + f64::from(byte));
                        Value::Float(digits / 10f64.powi(places))
                    },
                    |digits| decimal(digits, places),
                )
            }
            (Self::Interval, _) if bytes.len() == 12 => {
                // A month has 30 days, as in the databases that write these.
                let units_s = [30.0 * DAY_S, DAY_S, 1e-3];
                let counts =
                    bytes.as_chunks().0.iter().map(|&count| f64::from(u32::from_le_bytes(count)));
                Value::Duration(counts.zip(units_s).map(|(count, unit_s)| count * unit_s).sum())
            }
            (Self::Uuid, _) if bytes.len() == 16 => {
                let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&bytes[group]));
                Value::Text(groups.join("-").into())
            }
            _ => Value::Text(str::from_utf8(bytes).map_or_else(|_| hex(bytes).into(), Into::into)),
        }
    }
}

fn decimal(digits: i128, places: i32) -> Value<'static> {
    // Long identifiers are often stored so, and keep their digits.
    if places == 0 {
        Value::Integer(digits)
    } else {
        Value::Float(digits as f64 / 10f64.powi(places))
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
