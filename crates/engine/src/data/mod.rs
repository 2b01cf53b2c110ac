//! The target, the split, and the encoded rows that a job trains on.

pub mod copies;
pub mod likeness;
pub mod prepared;
pub mod rows;
pub mod seen;
pub mod sources;
pub mod split;
pub mod target;
pub mod time;
