//! Skip connections (He et al., 2016): h ← h + f(h), round each hidden layer that follows another.
//!
//! Where the two widths differ, the units that both have are joined, which is the paper's "option A". So a
//! skip has no parameters, and its backward pass is the same addition as its forward pass.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::strip::LayerShape;
use crate::kernel::{LANES, Lanes, Vector};
use crate::onnx::graph::Value;

/// The units that a skip round hidden layer number `index` carries.
pub fn skip_width(hidden: &[usize], index: usize) -> usize {
    let below = index.checked_sub(1).and_then(|below| hidden.get(below));
    below.zip(hidden.get(index)).map_or(0, |(below, own)| *below.min(own))
}

/// Each branch would double the variance, so their initial weights are scaled by this.
pub fn initial_scale(n_hidden: usize) -> f32 {
    (n_hidden as f32).sqrt().recip()
}

/// Adds the first `width` units of `stream` to `values`, which are a strip, and leaves the sum in both.
/// The stream is `[panel][row]`, and holds a layer's outputs going forward and their gradients going back.
pub fn add(
    isa: Level,
    width: usize,
    strip: usize,
    rows: usize,
    values: &mut [Lanes],
    stream: &mut [Lanes],
) {
    let panels =
        values.chunks_exact_mut(rows).zip(stream[2 * strip * rows..].chunks_exact_mut(rows));
    dispatch!(isa, simd => for (panel, (values, stream)) in (2 * strip..).zip(panels) {
        let is_carried = Vector::from_fn(simd, |lane| (panel * LANES + lane) as f32).simd_lt(width as f32);
        for (value, carried) in values.iter_mut().zip(stream) {
            value.store(is_carried.select(value.load(simd) + carried.load(simd), value.load(simd)));
            *carried = *value;
        }
    });
}

/// `inputs` is `[n, shape.inputs]` and `outputs` is `[n, shape.outputs]`. A negative pad cuts.
pub fn to_onnx<'g>(inputs: Value<'g>, outputs: Value<'g>, shape: LayerShape) -> Value<'g> {
    match shape.outputs as i64 - shape.inputs as i64 {
        0 => outputs + inputs,
        more => outputs + inputs.op("Pad", [inputs.graph.vector([0, 0, 0, more])]),
    }
}
