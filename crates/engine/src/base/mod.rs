//! What every other module may use. It knows no model.

pub mod container;
pub mod error;
pub mod interrupt;
pub mod random;
pub mod statistics;
