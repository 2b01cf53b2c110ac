//! What the text of one cell can mean: a number, a date, a duration, a label, or nothing.

pub mod date;
pub mod duration;
pub mod label;
pub mod missing;
pub mod number;
pub mod short;
pub mod zone;
