//! Numbers with few decimals, stored exactly in half the space: as `i32` counts of a power of ten.

use crate::cell::short::POWERS_OF_TEN;

const MISSING: i32 = i32::MIN;
const MOST_DECIMALS: u8 = 9;
/// Adding this leaves a number rounded, with its integer in the low bits. Unlike `round`, it
/// becomes vector code on every CPU.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// The fewest decimals that hold every value exactly, if any do.
pub fn decimals(values: &[f64]) -> Option<u8> {
    let mut decimals = 0;
    let mut blocks = values.chunks(1024);
    while let Some(block) = blocks.next() {
        if !fits(block, decimals) {
            decimals = (decimals + 1..=MOST_DECIMALS).find(|&more| fits(block, more))?;
            // Earlier values may be too large for more decimals.
            blocks = values.chunks(1024);
        }
    }
    Some(decimals)
}

fn fits(values: &[f64], decimals: u8) -> bool {
    let scale = POWERS_OF_TEN[usize::from(decimals)];
    let fits = |value: f64| {
        let count = (value * scale + ROUNDER) - ROUNDER;
        value.is_nan() | ((count / scale == value) & (count.abs() <= f64::from(i32::MAX)))
    };
    values.iter().fold(true, |all, &value| all & fits(value))
}

pub fn pack(values: &[f64], decimals: u8) -> Vec<i32> {
    let scale = POWERS_OF_TEN[usize::from(decimals)];
    let count = |value: f64| (value * scale + ROUNDER).to_bits() as i32;
    values.iter().map(|&value| if value.is_nan() { MISSING } else { count(value) }).collect()
}

/// `None` for more decimals than are ever stored.
pub fn unpack(counts: &[i32], decimals: u8) -> Option<Vec<f64>> {
    let scale = *POWERS_OF_TEN.get(usize::from(decimals))?;
    let value = |&count| if count == MISSING { f64::NAN } else { f64::from(count) / scale };
    Some(counts.iter().map(value).collect())
}
