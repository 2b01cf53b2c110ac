//! A trained model as users meet it: predicting, scoring, storing and exporting.

pub mod at_once;
pub mod entities;
pub mod evaluate;
pub mod fit;
pub mod format;
pub mod importance;
pub mod intercept;
pub mod onnx;
pub mod predict;
