//! A network cut after its first layer's sums, for permutation importance. Each value of a row adds to those
//! sums on its own, so a change to one column costs the same however many others there are.

use std::ops::Range;

use ndarray::{Array2, ArrayView1};

use super::architecture::Architecture;
use super::optimizer::Role;
use super::sequential::Network;
use super::strip::LayerWeights;
use crate::features::layout::RowLayout;

pub struct Cut<'a> {
    whole: &'a Network,
    first: LayerWeights,
    /// It takes the sums as its rows.
    pub rest: Network,
}

impl<'a> Cut<'a> {
    /// Whether the rest is much less work than the whole.
    pub fn pays(architecture: &Architecture) -> bool {
        2 * Self::rest_of(architecture).work_per_row() < architecture.work_per_row()
    }

    pub fn rest_of(whole: &Architecture) -> Architecture {
        let layout = RowLayout { dense: whole.layers()[0].outputs, ..RowLayout::default() };
        Architecture { layout, images: None, ..whole.clone() }
    }

    /// `whole` reads a table.
    pub fn of(whole: &'a Network) -> Self {
        let (mut weights, architecture) = (whole.weights(), Self::rest_of(&whole.architecture));
        let width = architecture.layout.dense;
        let passing_on = LayerWeights {
            weights: Array2::eye(width),
            lookup: Array2::zeros((0, width)),
            vectors: weights.layers[0].vectors.clone(),
        };
        let first = std::mem::replace(&mut weights.layers[0], passing_on);
        weights.ramps.clear();
        let rest = Network::from_weights(&architecture, weights, whole.backend, Role::Inference);
        Self { whole, first, rest }
    }

    /// The number of sums.
    pub fn width(&self) -> usize {
        self.first.weights.ncols()
    }

    /// Adds to `sums` what `row` has at `places`, times `sign`.
    pub fn add(&self, sums: &mut [f32], row: &[f32], places: Range<usize>, sign: f32) {
        let (architecture, first) = (&self.whole.architecture, &self.first);
        let RowLayout { dense, ref bins, entities, .. } = architecture.layout;
        let mut add = |input: f32, weights: ArrayView1<f32>| {
            let weights = weights.to_slice().expect("rows are contiguous");
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += sign * input * weight);
        };
        for (place, &value) in places.clone().zip(&row[places]) {
            match (place.checked_sub(dense), &self.whole.embedding) {
                (None, _) if value != 0.0 => add(value, first.weights.row(place)),
                (Some(number), Some(embedding)) if number < bins.len() => {
                    let inputs = architecture.first_embedded_input()
                        + number * architecture.embedding_width..;
                    for (input, output) in inputs.zip(embedding.outputs_at(number, value)) {
                        add(output, first.weights.row(input));
                    }
                }
                (Some(after), _) if after >= bins.len() + entities && value >= 0.0 => {
                    add(1.0, first.lookup.row(value as usize));
                }
                _ => {}
            }
        }
    }
}
