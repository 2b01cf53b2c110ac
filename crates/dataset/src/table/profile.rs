//! The summary of a column, and whether it only names its row.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cells, ColumnType, MISSING, Reading, identifier};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ColumnProfile {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ColumnType,
    pub missing: usize,
    /// Of a category or text column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distinct: Option<usize>,
    /// Of a number or datetime column, like `min` and `max`; datetimes are in Unix seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// A row number, an id of digits, or the file's own index, and so no feature unless the job says so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub identifier: bool,
    /// What its numbers count, such as `kg`, or `s` for durations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// Of a datetime column whose times are in one known zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// Numbers that were read as missing, such as −999.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_codes: Vec<f64>,
    /// Of the images of an image set: their height, width and channels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<[usize; 3]>,
    /// Of the labels of an image set, sorted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<Vec<String>>,
}

impl ColumnProfile {
    /// `given_name` is empty if the file had none for this column, as for an index that pandas wrote.
    pub(super) fn of(reading: &Reading, given_name: &str, cells: &Cells, rows: usize) -> Self {
        let mut profile = Self {
            name: reading.name.clone(),
            kind: reading.kind,
            missing: rows,
            distinct: None,
            mean: None,
            min: None,
            max: None,
            identifier: reading.is_index,
            unit: reading.unit().map(str::to_owned),
            time_zone: reading.time_zone(),
            missing_codes: reading.missing_codes.clone(),
            shape: reading.pixel_format().map(|format| format.shape),
            classes: None,
        };
        match (cells, reading.kind) {
            (Cells::Empty, _) => {}
            (Cells::Pixels(_), _) => profile.missing = 0,
            (Cells::Coded { levels, codes }, ColumnType::Category | ColumnType::Text) => {
                profile.missing = codes.iter().filter(|&&code| code == MISSING).count();
                profile.distinct = Some(levels.len());
            }
            _ => {
                let values = cells.numbers(reading, rows);
                profile.summarise(&values);
                profile.identifier |= reading.kind == ColumnType::Number
                    && identifier::is_identifier(given_name, cells, &values);
            }
        }
        profile
    }

    fn summarise(&mut self, values: &[f64]) {
        // Several running totals, so that no addition waits for the one before.
        const LANES: usize = 4;
        let (mut counts, mut sums) = ([0.0; LANES], [0.0; LANES]);
        let (mut lows, mut highs) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
        // A power of two scales exactly, and keeps the sum of huge values finite.
        let scale = 1.0 / values.len().next_power_of_two() as f64;
        let (blocks, rest) = values.as_chunks::<LANES>();
        let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(f64::NAN));
        for block in blocks.iter().chain([&last]) {
            for (lane, &value) in block.iter().enumerate() {
                counts[lane] += if value.is_nan() { 0.0 } else { 1.0 };
                sums[lane] += if value.is_nan() { 0.0 } else { value * scale };
                lows[lane] = if value < lows[lane] { value } else { lows[lane] };
                highs[lane] = if value > highs[lane] { value } else { highs[lane] };
            }
        }
        let count: f64 = counts.iter().sum();
        self.missing = values.len() - count as usize;
        if count > 0.0 {
            let (min, max) = (
                lows.into_iter().fold(lows[0], f64::min),
                highs.into_iter().fold(highs[0], f64::max),
            );
            self.mean = Some((sums.iter().sum::<f64>() / count / scale).clamp(min, max));
            (self.min, self.max) = (Some(min), Some(max));
        }
    }
}
