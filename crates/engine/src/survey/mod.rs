//! What a table's rows have in common, and the split that `auto` makes of that.

pub mod choice;
pub mod entity;
pub mod sample;
pub mod structure;
pub mod time;
