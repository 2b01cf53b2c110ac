//! How many cells may fail to be numbers or dates before their column is one of labels.

use super::Distinct;
use crate::cell::missing::{is_failed_calculation, is_missing_value};

/// With more distinct values than this, a column measures something rather than naming classes.
pub const MOST_CLASSES: usize = 20;
/// So few distinct words among many distinct numbers are codes for "no value".
const MOST_PLACEHOLDERS: usize = 3;

/// The cells of a column that are values, and those that are neither values nor missing.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub values: usize,
    pub distinct_values: usize,
    pub strays: usize,
    pub distinct_strays: usize,
}

impl Tally {
    /// Counts the levels that `is_value` accepts. `None` if the column is one of labels, which
    /// usually shows within a few levels.
    pub fn of<'a>(
        distinct: &'a Distinct,
        mut is_value: impl FnMut(&'a str, usize) -> bool,
    ) -> Option<Self> {
        let filled = distinct.filled();
        let mut tally = Self::default();
        for (level, count) in distinct.iter() {
            if is_value(level, count) {
                tally.values += count;
                tally.distinct_values += 1;
            } else if !is_missing_value(level) && !is_failed_calculation(level) {
                tally.strays += count;
                tally.distinct_strays += 1;
                if tally.distinct_strays > MOST_PLACEHOLDERS && tally.strays * 20 > filled {
                    return None;
                }
            }
        }
        tally.is_column_of_values().then_some(tally)
    }

    pub fn is_column_of_values(self) -> bool {
        let cells = self.values + self.strays;
        let are_slips =
            self.strays <= 2 && self.strays == self.distinct_strays && self.strays * 4 <= cells;
        // Several words that fill nearly all of a column are its labels, and the numbers the slips.
        let are_placeholders = self.distinct_strays == 1
            || (self.distinct_strays <= MOST_PLACEHOLDERS && self.strays <= 4 * self.values);
        let are_rare = match self.distinct_values > MOST_CLASSES {
            true => self.strays * 20 <= cells || are_placeholders,
            // Among a few classes, a word that recurs is one more of them: `0, 1, 2, 3+`.
            false => self.strays * 20 <= cells && self.strays <= 2 * self.distinct_strays,
        };
        self.values > 0 && (self.strays == 0 || are_slips || are_rare)
    }
}
