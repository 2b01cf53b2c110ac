//! What the text of one cell can mean: a number, a date, or nothing.

pub mod date;
pub mod number;
