//! A model's outputs for many rows: the mean of its members' logits or standardised values.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use ndarray::{Array2, ArrayView2};

use super::forward::Pass;
use super::{Batch, Head, Network, Records, Role, Scratch};
use crate::kernel::{LANES, Lanes, flat, zeros};
use crate::spec::Activation;
use crate::team::Team;

#[derive(Clone)]
pub struct Outputs {
    head: Head,
    rows: usize,
    /// `[group of 16 rows][output]`, with a row in each lane.
    values: Vec<Lanes>,
}

impl Outputs {
    /// The rows of a block when predicting: enough to pay for fetching the weights.
    pub const BLOCK_ROWS: usize = 128;

    /// Sends `rows` through each of `members`. A thread's scratch must hold a block, or all the rows.
    pub fn of(members: &[&Network], records: &Records, rows: &[u32], team: &Team<Scratch>) -> Self {
        let (head, level) = (members[0].architecture.head, members[0].backend.level);
        let mut values = zeros(rows.len().div_ceil(LANES) * head.outputs());
        let share = 1.0 / members.len() as f32;
        team.for_each_chunk(&mut values, Self::BLOCK_ROWS / LANES * head.outputs(), |block, values, scratch| {
            let mut blocks = rows[block * Self::BLOCK_ROWS..].chunks(Self::BLOCK_ROWS);
            let (rows, mut upcoming) = (blocks.next().unwrap_or_default(), blocks.next().unwrap_or_default());
            for member in members {
                let batch = Batch { records, rows, mixup: &[], upcoming: std::mem::take(&mut upcoming) };
                member.predict(batch, scratch, &mut Pass::Predicting);
                for (group, values) in values.chunks_exact_mut(head.outputs()).enumerate() {
                    scratch.transpose_outputs(level, batch.padded_rows(), group * LANES);
                    dispatch!(level, simd => for (sum, output) in values.iter_mut().zip(&scratch.by_output) {
                        sum.store(output.load(simd).mul_add(share, sum.load(simd)));
                    });
                }
            }
        });
        Self { head, rows: rows.len(), values }
    }

    pub fn head(&self) -> Head {
        self.head
    }

    /// One output, for every row in order.
    pub fn column(&self, output: usize) -> impl Iterator<Item = f32> {
        let groups = self.values.iter().skip(output).step_by(self.head.outputs());
        groups.flat_map(|lanes| lanes.0).take(self.rows)
    }

    /// Each row's loss and prediction (a class's number or a standardised value) at a temperature.
    pub fn losses_and_predictions(
        &self,
        targets: &[f32],
        temperature: f32,
    ) -> (Vec<f32>, Vec<f32>) {
        let groups = self.values.chunks_exact(self.head.outputs()).zip(targets.chunks(LANES));
        let padded = self.rows.next_multiple_of(LANES);
        let (mut losses, mut predictions) =
            (Vec::with_capacity(padded), Vec::with_capacity(padded));
        dispatch!(Level::new(), simd => for (outputs, targets) in groups {
            let mut target = Lanes::ZERO;
            target.0[..targets.len()].copy_from_slice(targets);
            let (loss, prediction) = self.head.loss_and_prediction(outputs, temperature.recip(), target.load(simd));
            losses.extend(loss.to_array());
            predictions.extend(prediction.to_array());
        });
        losses.truncate(self.rows);
        predictions.truncate(self.rows);
        (losses, predictions)
    }

    /// Replaces the logits with probabilities at a temperature.
    pub fn into_probabilities(mut self, temperature: f32) -> Self {
        dispatch!(Level::new(), simd => for outputs in self.values.chunks_exact_mut(self.head.outputs()) {
            for output in &mut *outputs {
                output.store(output.load(simd) / temperature);
            }
            self.head.to_probabilities(simd, outputs);
        });
        self
    }

    /// Adds to each output what `amount` gives for its row and its number.
    pub fn shift(&mut self, amount: impl Fn(usize, usize) -> f32) {
        let outputs = self.head.outputs();
        for row in 0..self.rows {
            let own = &mut self.values[row / LANES * outputs..][..outputs];
            (0..).zip(own).for_each(|(output, lanes)| lanes.0[row % LANES] += amount(row, output));
        }
    }

    /// The reverse of [`Self::to_array`].
    pub fn from_array(head: Head, array: ArrayView2<f32>) -> Self {
        let (rows, outputs) = array.dim();
        let mut values = zeros(rows.div_ceil(LANES) * outputs);
        for ((row, output), &value) in array.indexed_iter() {
            values[row / LANES * outputs + output].0[row % LANES] = value;
        }
        Self { head, rows, values }
    }

    /// `[row × output]`.
    pub fn to_array(&self) -> Array2<f32> {
        let outputs = self.head.outputs();
        Array2::from_shape_fn((self.rows, outputs), |(row, output)| {
            self.values[row / LANES * outputs + output].0[row % LANES]
        })
    }
}

impl Network {
    /// The share of the ReLU units that none of `rows` activates; 0 under any other activation.
    pub fn dead_share(&self, records: &Records, rows: &[u32]) -> f64 {
        let units: usize = self.architecture.hidden.iter().sum();
        if units == 0 || self.architecture.activation != Activation::Relu {
            return 0.0;
        }
        let mut scratch = Scratch::new(self, Outputs::BLOCK_ROWS, Role::Predicting);
        let mut highest = zeros(2 * self.strips.len());
        for rows in rows.chunks(Outputs::BLOCK_ROWS) {
            let batch = Batch { records, rows, mixup: &[], upcoming: &[] };
            let mut watch = |strip: usize, values: &[Lanes]| {
                let panels =
                    values.chunks_exact(batch.padded_rows()).zip(&mut highest[2 * strip..]);
                dispatch!(self.backend.level, simd => for (panel, highest) in panels {
                    for value in &panel[..rows.len()] {
                        highest.store(highest.load(simd).max(value.load(simd)));
                    }
                });
            };
            self.predict(batch, &mut scratch, &mut Pass::Watching(&mut watch));
        }
        let alive = flat(&highest).iter().filter(|&&value| value > 0.0).count();
        1.0 - alive as f64 / units as f64
    }
}
