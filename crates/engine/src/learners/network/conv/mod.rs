//! Convolutional layers, ahead of the dense ones. What the last leaves is flattened by row, column and
//! channel into the rows that the dense layers read.

pub mod layer;
pub mod pool;
pub mod shape;
pub mod stack;
pub mod step;
