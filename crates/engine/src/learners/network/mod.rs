//! A feed-forward network: input stages (`conv`, `embedding`, `inputs`), `dense` layers, and the `head`.
//!
//! Each kind of layer has one file with its parameters, its forward and backward pass, its memory and its
//! ONNX. `sequential` strings them together, `learner` trains an ensemble of those, and `ensemble` predicts.

pub mod activation;
pub mod architecture;
pub mod batch;
pub mod batch_norm;
pub mod conv;
pub mod cut;
pub mod dense;
pub mod embedding;
pub mod ensemble;
pub mod head;
pub mod inputs;
pub mod learner;
pub mod lookup;
pub mod optimizer;
pub mod recipe;
pub mod residual;
pub mod sequential;
pub mod strip;
#[cfg(test)]
mod torch_tests;
pub mod weights;
