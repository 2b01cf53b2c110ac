//! From a table's columns to rows of numbers. Each kind of column has one file, which fits its transform to
//! the training rows, applies it, and writes it as ONNX.

pub mod augment;
pub mod bins;
pub mod category;
pub mod columns;
pub mod date;
pub mod encoder;
pub mod feature;
pub mod image;
pub mod layout;
pub mod number;
pub mod select;
pub mod transform;
