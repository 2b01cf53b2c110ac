//! Matching the labels of one file to those that a model learned from another.

use std::collections::HashMap;

/// Finds a label among known ones: as it is spelled or, where only one could be meant, as the same
/// number (`1` and `1.0`) or in another case.
pub struct LevelFinder<'a> {
    known: &'a [String],
    loose: std::cell::OnceCell<HashMap<String, Option<usize>>>,
}

impl<'a> LevelFinder<'a> {
    /// `known` is sorted.
    pub fn new(known: &'a [String]) -> Self {
        Self { known, loose: std::cell::OnceCell::new() }
    }

    pub fn find(&self, label: &str) -> Option<usize> {
        let exact = self.known.binary_search_by(|known| known.as_str().cmp(label)).ok();
        exact.or_else(|| *self.loose.get_or_init(|| self.loose_index()).get(&loosely(label))?)
    }

    fn loose_index(&self) -> HashMap<String, Option<usize>> {
        let mut index = HashMap::new();
        for (position, known) in self.known.iter().enumerate() {
            index.entry(loosely(known)).and_modify(|found| *found = None).or_insert(Some(position));
        }
        index
    }
}

fn loosely(label: &str) -> String {
    // Past 15 digits two different numbers can be one f64.
    let number = label.parse::<f64>().ok().filter(|number| number.abs() < 1e15);
    number.map_or_else(|| label.to_lowercase(), |number| number.to_string())
}
