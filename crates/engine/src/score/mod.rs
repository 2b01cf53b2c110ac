//! Metrics and calibration.

pub mod calibration;
pub mod confusion;
pub mod ranking;
pub mod ridge;
pub mod scorer;
