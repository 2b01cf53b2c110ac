//! The effects of known entities as nodes.

use ndarray::{Array2, Axis, s};

use super::columns::Encoded;
use super::graph::{Attribute, Value};
use crate::model::EntityEffects;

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
    // The graph has the dense inputs in another order than a record does.
    let column_of = |place| encoded.places.iter().position(|&at| at == place).map(|at| at as i64);
    let columns = graph.vector((0..n_inputs - 1).filter_map(column_of));
    let dense = graph.concat(&encoded.dense);
    let inputs = graph.node("Gather", &[dense, columns], [("axis", Attribute::Int(1))]);
    let slopes = numbers.look_up(graph.constant(table.slice(s![.., 1.., ..])));
    intercepts + inputs.op("Unsqueeze", [graph.vector([1i64])]).op("MatMul", [slopes]).flatten()
}
