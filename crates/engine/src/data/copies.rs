//! Which rows are copies of each other: the same image, or the same value in every column that a
//! model could read. The label does not count.
//!
//! A stored job's split follows from this, so what counts as a copy never changes.

use fitwell_dataset::{ColumnType, Table};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::error::Error;
use crate::base::random::Key;

/// A row that fills over one in so many of the table's, such as one of all zeros, is a common value
/// that new rows will have too, and no copy. In a small table it must also be over the second count.
const COMMON_ROW_DIVISOR: usize = 50;
const MOST_COPIES_OF_FEW: usize = 20;

/// The columns that are compared. `skipped` names the target, and the column of sides if any.
pub fn compared_columns(table: &Table, skipped: &[&str]) -> Vec<usize> {
    let is_compared = |&column: &usize| {
        let profile = &table.columns()[column];
        matches!(profile.kind, ColumnType::Number | ColumnType::Category | ColumnType::Datetime)
            && !profile.identifier
            && !skipped.contains(&&*profile.name)
    };
    (0..table.columns().len()).filter(is_compared).collect()
}

/// For each row, the first of `rows` that it is a copy of, or else itself.
pub fn originals(table: &Table, skipped: &[&str], rows: &[u32]) -> Result<Vec<u32>, Error> {
    let mut hashes: Vec<(u64, u32)> = rows.iter().map(|&row| (0, row)).collect();
    if let Some(format) = table.pixel_format() {
        let mut pixels = vec![0; format.bytes()];
        for (hash, row) in &mut hashes {
            table.copy_image(*row as usize, &format, &mut pixels)?;
            *hash = xxh3_64(&pixels);
        }
    } else {
        for column in compared_columns(table, skipped) {
            let values = comparable_values(table, column)?;
            for (hash, row) in &mut hashes {
                *hash = Key(*hash ^ values[*row as usize].to_bits()).with(0).0;
            }
        }
    }
    hashes.sort_unstable();
    let mut originals: Vec<u32> = (0..table.rows() as u32).collect();
    let most = (rows.len() / COMMON_ROW_DIVISOR).max(MOST_COPIES_OF_FEW);
    for equal in hashes.chunk_by(|a, b| a.0 == b.0).filter(|equal| equal.len() <= most) {
        equal.iter().for_each(|&(_, row)| originals[row as usize] = equal[0].1);
    }
    Ok(originals)
}

/// A column as numbers whose bits are equal where its cells are. A missing value is NaN.
pub fn comparable_values(table: &Table, column: usize) -> Result<Vec<f64>, Error> {
    let kind = table.columns()[column].kind;
    if matches!(kind, ColumnType::Category | ColumnType::Text) {
        let labels = table.labels(column)?;
        let is_present = |code: u32| (code as usize) < labels.levels.len();
        let value = |&code: &u32| if is_present(code) { code.into() } else { f64::NAN };
        return Ok(labels.codes.iter().map(value).collect());
    }
    // Adding 0 turns −0 into 0.
    let value = |&value: &f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
    Ok(table.numbers(column)?.iter().map(value).collect())
}
