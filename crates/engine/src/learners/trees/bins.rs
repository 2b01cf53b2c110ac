//! Encoded rows as trees read them: a column at a time, each value as the number of its bin.

use std::cmp::Reverse;

use crate::data::prepared::Data;
use crate::features::transform::Transform;

pub const MAX_BINS: usize = 64;

pub struct Column {
    /// Its place among the encoder's features.
    pub feature: usize,
    /// A split parts one bin from the others, rather than the lower bins from the higher.
    pub is_category: bool,
    pub n_bins: usize,
    pub bins: Vec<u8>,
}

/// The columns of `rows` that vary. The bins are fitted to the first `n_train`.
pub fn columns(data: &Data, rows: &[u32], n_train: usize) -> Vec<Column> {
    let mut columns = Vec::new();
    for (feature, one) in data.encoder.features.iter().enumerate() {
        for (place, transform) in &one.transforms {
            let is_category = match transform {
                Transform::Position(_) | Transform::Entity(_) => continue,
                transform => matches!(transform, Transform::OneHot(_) | Transform::Lookup(_)),
            };
            let value = |&row: &u32| transform.read(&data.encoded.row(row)[*place..]);
            let values: Vec<f32> = rows.iter().map(value).collect();
            let mut sorted = values[..n_train].to_vec();
            sorted.sort_unstable_by(f32::total_cmp);
            let (n_bins, bins) =
                if is_category { by_level(&sorted, &values) } else { by_size(&sorted, &values) };
            if sorted.first() < sorted.last() {
                columns.push(Column { feature, is_category, n_bins, bins });
            }
        }
    }
    columns
}

/// Bins that hold about as many rows each, or one for each value if there are few.
fn by_size(sorted: &[f32], values: &[f32]) -> (usize, Vec<u8>) {
    let (mut edges, mut below, mut last_bin) = (Vec::new(), 0, 0);
    let runs: Vec<&[f32]> = sorted.chunk_by(|a, b| a == b).collect();
    for pair in runs.windows(2) {
        below += pair[0].len();
        let bin = below * MAX_BINS / sorted.len();
        // The highest value may fill every bin by itself, and a column needs two.
        let is_last_chance = edges.is_empty() && below + pair[1].len() == sorted.len();
        if bin > last_bin || runs.len() <= MAX_BINS || is_last_chance {
            edges.push(pair[0][0].midpoint(pair[1][0]));
        }
        last_bin = bin;
    }
    let bin = |value: &f32| edges.partition_point(|edge| edge < value) as u8;
    (edges.len() + 1, values.iter().map(bin).collect())
}

/// A bin for each of the commonest levels, and one for all others.
fn by_level(sorted: &[f32], values: &[f32]) -> (usize, Vec<u8>) {
    let mut runs: Vec<&[f32]> = sorted.chunk_by(|a, b| a == b).collect();
    runs.sort_by_key(|run| Reverse(run.len()));
    runs.truncate(MAX_BINS - 1);
    let bin =
        |value: &f32| runs.iter().position(|run| run[0] == *value).unwrap_or(runs.len()) as u8;
    (runs.len() + 1, values.iter().map(bin).collect())
}
