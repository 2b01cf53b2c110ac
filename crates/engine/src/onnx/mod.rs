//! Writing ONNX files. Each transform, layer and loss adds its own nodes.

pub mod graph;
pub mod proto;
