//! A model's raw outputs for many rows: logits, or standardised values.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::{Array2, ArrayView2};

use super::kind::{Loss, with_loss};
use crate::kernel::{LANES, Lanes, zeros};

#[derive(Clone)]
pub struct Outputs {
    loss_fn: Loss,
    rows: usize,
    /// `[group of 16 rows][output]`, with a row in each lane.
    pub values: Vec<Lanes>,
}

impl Outputs {
    pub fn zeroed(loss_fn: Loss, rows: usize) -> Self {
        Self { loss_fn, rows, values: zeros(rows.div_ceil(LANES) * loss_fn.outputs()) }
    }

    pub fn loss(&self) -> Loss {
        self.loss_fn
    }

    /// One output, for every row in order.
    pub fn column(&self, output: usize) -> impl Iterator<Item = f32> {
        let groups = self.values.iter().skip(output).step_by(self.loss_fn.outputs());
        groups.flat_map(|lanes| lanes.0).take(self.rows)
    }

    /// Each row's loss and prediction (a class's number or a standardised value) at a temperature.
    pub fn losses_and_predictions(
        &self,
        targets: &[f32],
        temperature: f32,
    ) -> (Vec<f32>, Vec<f32>) {
        let groups = self.values.chunks_exact(self.loss_fn.outputs()).zip(targets.chunks(LANES));
        let padded = self.rows.next_multiple_of(LANES);
        let (mut losses, mut predictions) =
            (Vec::with_capacity(padded), Vec::with_capacity(padded));
        dispatch!(crate::kernel::isa(), simd => for (outputs, targets) in groups {
            let mut target = Lanes::ZERO;
            target.0[..targets.len()].copy_from_slice(targets);
            let [loss, prediction] = with_loss!(self.loss_fn, L => L::value_and_prediction(outputs, temperature.recip(), target.load(simd)));
            losses.extend(loss.to_array());
            predictions.extend(prediction.to_array());
        });
        losses.truncate(self.rows);
        predictions.truncate(self.rows);
        (losses, predictions)
    }

    /// Replaces the logits with probabilities at a temperature.
    pub fn into_probabilities(mut self, temperature: f32) -> Self {
        dispatch!(crate::kernel::isa(), simd => for outputs in self.values.chunks_exact_mut(self.loss_fn.outputs()) {
            for output in &mut *outputs {
                output.store(output.load(simd) / temperature);
            }
            with_loss!(self.loss_fn, L => L::inverse_link(simd, outputs));
        });
        self
    }

    /// Adds to each output what `amount` gives for its row and its number.
    pub fn shift(&mut self, amount: impl Fn(usize, usize) -> f32) {
        let outputs = self.loss_fn.outputs();
        for row in 0..self.rows {
            let own = &mut self.values[row / LANES * outputs..][..outputs];
            (0..).zip(own).for_each(|(output, lanes)| lanes.0[row % LANES] += amount(row, output));
        }
    }

    /// The reverse of [`Self::to_array`].
    pub fn from_array(loss_fn: Loss, array: ArrayView2<f32>) -> Self {
        let mut outputs = Self::zeroed(loss_fn, array.nrows());
        for ((row, output), &value) in array.indexed_iter() {
            outputs.values[row / LANES * array.ncols() + output].0[row % LANES] = value;
        }
        outputs
    }

    /// `[row × output]`.
    pub fn to_array(&self) -> Array2<f32> {
        let outputs = self.loss_fn.outputs();
        Array2::from_shape_fn((self.rows, outputs), |(row, output)| {
            self.values[row / LANES * outputs + output].0[row % LANES]
        })
    }
}
