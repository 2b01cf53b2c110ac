//! A network as nodes, in f32.

use std::f32::consts::SQRT_2;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::columns::{Encoded, Positions};
use super::graph::{Attribute, Value};
use super::images;
use crate::network::{NORM_EPSILON, Network};
use crate::spec::Activation;

/// `[n, outputs]`: the logits, or the standardised value.
pub fn forward<'g>(
    encoded: &Encoded<'g>,
    pixels: Option<Value<'g>>,
    network: &Network,
) -> Value<'g> {
    let (graph, architecture, weights) = (encoded.graph, network.architecture(), network.weights());
    let (first, later) = weights.layers.split_first().expect("there is an output layer");

    // Rows of the first layer are picked to suit the order of its inputs, which also drops its padding.
    let (mut inputs, mut rows) = (encoded.dense.clone(), encoded.places.clone());
    if let Some(pixels) = pixels {
        inputs.push(images::features(pixels, architecture, &weights));
        rows.extend(0..first.weights.nrows());
    }
    if let Some(positions) = encoded.positions {
        inputs.push(embed(positions, &weights.ramps));
        rows.extend(architecture.first_embedded_input()..first.weights.nrows());
    }
    let mut terms = Vec::new();
    if !inputs.is_empty() {
        let weights = first.weights.select(Axis(0), &rows);
        terms.push(product(graph.concat(&inputs), weights.view()));
    }
    if !encoded.lookups.is_empty() {
        let mut table = first.lookup.clone();
        table.push_row(Array1::zeros(table.ncols()).view()).expect("it is as wide as the others");
        let table = graph.constant(table.view());
        terms.extend(encoded.lookups.iter().map(|levels| levels.look_up(table)));
    }
    let sums = terms.into_iter().reduce(|sum, term| sum + term).expect("there is a feature");

    later.iter().fold(shift(sums, &first.vectors), |sums, layer| {
        let inputs = activate(sums, architecture.activation);
        shift(product(inputs, layer.weights.view()), &layer.vectors)
    })
}

/// `[n, number × output]`. Each number's curve rises by a ramp in each bin, and its knots average 0.
fn embed<'g>(positions: Positions<'g>, ramps: &[Array2<f32>]) -> Value<'g> {
    let starts: Vec<_> = (ramps.iter())
        .map(|ramps| {
            let mut ends = ramps.clone();
            ends.accumulate_axis_inplace(Axis(0), |&below, end| *end += below);
            let mean = ends.sum_axis(Axis(0)) / (ramps.nrows() + 1) as f32;
            ends - ramps - mean
        })
        .collect();
    let of_bin = |tables: &[Array2<f32>]| {
        let views: Vec<_> = tables.iter().map(|table| table.view()).collect();
        let table = ndarray::concatenate(Axis(0), &views).expect("embeddings have one width");
        positions.bins.look_up(positions.bins.graph.constant(table.view()))
    };
    (of_bin(&starts) + of_bin(ramps) * positions.fractions).flatten()
}

fn product<'g>(inputs: Value<'g>, weights: ArrayView2<f32>) -> Value<'g> {
    inputs.op("MatMul", [inputs.graph.constant(weights)])
}

/// Adds a layer's bias or, if it has the other three vectors too, normalises.
pub fn shift<'g>(sums: Value<'g>, vectors: &[Array1<f32>]) -> Value<'g> {
    let graph = sums.graph;
    match vectors.iter().map(|vector| graph.constant(vector.view())).collect::<Vec<_>>()[..] {
        [bias, gain, mean, variance] => graph.node(
            "BatchNormalization",
            &[sums, gain, bias, mean, variance],
            [("epsilon", Attribute::Float(NORM_EPSILON))],
        ),
        ref bias => sums + bias[0],
    }
}

pub fn activate(x: Value, activation: Activation) -> Value {
    let number = |number: f32| x.graph.scalar(number);
    match activation {
        Activation::Relu => x.op("Relu", []),
        Activation::Tanh => x.op("Tanh", []),
        Activation::Sigmoid => x.op("Sigmoid", []),
        // `Gelu` came only with opset 20. Runtimes recognise this form and fuse it.
        Activation::Gelu => x * ((x / number(SQRT_2)).op("Erf", []) + number(1.0)) * number(0.5),
        Activation::Silu => x * x.op("Sigmoid", []),
        Activation::Selu => x.op("Selu", []),
    }
}
