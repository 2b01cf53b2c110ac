//! The losses. Each is one file that implements [`traits::LossFn`]; [`kind::Loss`] chooses among them.

pub mod kind;
pub mod logistic;
pub mod outputs;
pub mod softmax;
pub mod squared_error;
pub mod traits;
