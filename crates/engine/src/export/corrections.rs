//! What is added to the network's outputs, as nodes: known entities' effects, and a later level.

use ndarray::{Array1, Array2, Axis, s};

use super::columns::Encoded;
use super::graph::{Attribute, DataType, Value};
use crate::model::{EntityEffects, LevelShift};

/// `[n, outputs]`, for the entities of these `numbers`.
pub fn effects<'g>(
    effects: &EntityEffects,
    numbers: Value<'g>,
    encoded: &Encoded<'g>,
) -> Value<'g> {
    let (graph, mut table) = (encoded.graph, effects.coefficients.clone());
    let (_, n_inputs, n_outputs) = table.dim();
    let of_a_new_entity = Array2::zeros((n_inputs, n_outputs));
    table.push(Axis(0), of_a_new_entity.view()).expect("it has the others' shape");
    let intercepts = numbers.look_up(graph.constant(table.slice(s![.., 0, ..])));
    if n_inputs == 1 {
        return intercepts;
    }
    let inputs = dense_inputs(encoded, 0..n_inputs - 1);
    let slopes = numbers.look_up(graph.constant(table.slice(s![.., 1.., ..])));
    intercepts + inputs.op("Unsqueeze", [graph.vector([1i64])]).op("MatMul", [slopes]).flatten()
}

/// `[n, 1]`.
pub fn level<'g>(level: &LevelShift, encoded: &Encoded<'g>) -> Value<'g> {
    let graph = encoded.graph;
    let is = |value: Value<'g>, comparison: &str, bound: f32| {
        value.op(comparison, [graph.scalar(bound)]).cast(DataType::Float)
    };
    let times = dense_inputs(encoded, level.start.iter().map(|&(place, _)| place));
    let since = times - graph.vector(level.start.iter().map(|&(_, start)| start));
    let signs =
        is(since, "Greater", LevelShift::TOLERANCE) - is(since, "Less", -LevelShift::TOLERANCE);
    let weights = Array1::from_iter(level.weights()).insert_axis(Axis(1));
    let is_earlier = is(signs.op("MatMul", [graph.constant(weights.view())]), "Less", 0.0);
    (graph.scalar(1f32) - is_earlier) * graph.scalar(level.amount)
}

/// `[n, place]`. The graph has the dense inputs in another order than a record does.
fn dense_inputs<'g>(encoded: &Encoded<'g>, places: impl Iterator<Item = usize>) -> Value<'g> {
    let graph = encoded.graph;
    let column_of = |place| encoded.places.iter().position(|&at| at == place).map(|at| at as i64);
    let inputs = [graph.concat(&encoded.dense), graph.vector(places.filter_map(column_of))];
    graph.node("Gather", &inputs, [("axis", Attribute::Int(1))])
}
