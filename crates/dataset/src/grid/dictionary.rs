//! Distinct strings, each with a code, with no allocation per string.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::table::Strings;

#[derive(Clone, Default)]
pub struct Dictionary {
    pub levels: Strings,
    /// Each code with its hash, so that growing the table does not read every string again.
    codes: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Dictionary {
    #[inline]
    pub fn code(&mut self, level: &str) -> u32 {
        let hash = self.hasher.hash_one(level) as u32;
        let is_level =
            |&(code, other): &(u32, u32)| other == hash && self.levels.get(code as usize) == level;
        if let Some(&(code, _)) = self.codes.find(widen(hash), is_level) {
            return code;
        }
        let code = self.levels.push(level);
        self.codes.insert_unique(widen(hash), (code, hash), |&(_, hash)| widen(hash));
        code
    }

    pub fn into_levels(self) -> Strings {
        self.levels
    }

    pub fn bytes(&self) -> usize {
        self.levels.bytes() + self.codes.allocation_size()
    }
}

/// The table uses both the lowest and the highest bits of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
