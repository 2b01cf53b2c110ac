//! SGD with momentum, and Adam (Kingma and Ba, 2015), with decoupled weight decay (AdamW).
//!
//! L2 is added to the gradient before the moments. L1 is a proximal step: a soft threshold at each weight's
//! own step size. That makes the fixed points those of the documented cost, exact zeros included.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::kernel::{Lanes, Vector, zeros};

const ADAM_BETA1: f64 = 0.9;
const ADAM_EPSILON: f32 = 1e-8;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    first: Lanes,
    second: Lanes,
}

/// Trainable values, with all that the optimiser keeps for them.
#[derive(Default)]
pub struct Parameter {
    /// The first `n_penalized` are weights, to which λ and weight decay apply.
    pub values: Vec<Lanes>,
    pub n_penalized: usize,
    /// One for each value while training, and otherwise none.
    pub moments: Vec<Moments>,
    /// The step at which each lazily updated row was last updated, wrapping.
    pub updated_at: Vec<u32>,
}

/// What a network's buffers are made for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Training,
    Inference,
}

impl Parameter {
    pub fn zeroed(len: usize, n_penalized: usize, role: Role) -> Self {
        let moments = vec![Moments::default(); if role == Role::Training { len } else { 0 }];
        Self { values: zeros(len), n_penalized, moments, updated_at: Vec::new() }
    }

    /// Updates the values from `start` on, one for each of `gradient`.
    pub fn update(&mut self, isa: Level, update: &Update, start: usize, gradient: &[Lanes]) {
        update.apply(isa, &mut self.values[start..], &mut self.moments[start..], gradient);
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Sgd {
        momentum: f32,
    },
    /// The bias corrections are 1 − β₁ᵗ and √(1 − β₂ᵗ).
    Adam {
        beta2: f32,
        first_bias: f32,
        second_bias: f32,
    },
}

impl Method {
    /// Adam at step number `step`, from 1.
    pub fn adam(beta2: f64, step: u64) -> Self {
        let first_bias = (1.0 - ADAM_BETA1.powf(step as f64)) as f32;
        let second_bias = (1.0 - beta2.powf(step as f64)).sqrt() as f32;
        Self::Adam { beta2: beta2 as f32, first_bias, second_bias }
    }
}

/// The hyperparameters of one optimiser step.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub method: Method,
    /// From 1.
    pub step: u64,
    pub rate: f32,
    pub l2: f32,
    pub l1: f32,
    /// The share of a weight that decoupled decay leaves.
    pub decay_factor: f32,
}

impl Update {
    pub fn without_penalty(&self) -> Self {
        Self { l2: 0.0, l1: 0.0, decay_factor: 1.0, ..*self }
    }

    /// The rule for weights last updated `steps` ago, which owe the penalty of every one of them.
    pub fn catching_up(&self, steps: u32) -> Self {
        let (l1, decay_factor) = (self.l1 * steps as f32, self.decay_factor.powi(steps as i32));
        match self.method {
            Method::Adam { .. } => Self { l2: self.l2 * steps as f32, l1, decay_factor, ..*self },
            // Adding the missed steps to the gradient would overshoot zero for a rare level.
            Method::Sgd { momentum } => {
                let missed = (1.0 - self.rate * self.l2 / (1.0 - momentum)).max(0.0);
                let left = missed.powi(steps as i32 - 1);
                // This step's L2 is on what the missed steps left of the weight.
                Self { l1, l2: self.l2 * left, decay_factor: decay_factor * left, ..*self }
            }
        }
    }

    fn apply(&self, isa: Level, values: &mut [Lanes], moments: &mut [Moments], gradient: &[Lanes]) {
        dispatch!(isa, simd => if self.l1 > 0.0 {
            self.apply_in::<_, true>(simd, values, moments, gradient);
        } else {
            self.apply_in::<_, false>(simd, values, moments, gradient);
        });
    }

    #[inline(always)]
    fn apply_in<S: Simd, const L1: bool>(
        self,
        simd: S,
        values: &mut [Lanes],
        moments: &mut [Moments],
        gradient: &[Lanes],
    ) {
        let Self { rate, l2, l1, decay_factor, .. } = self;
        let each = values.iter_mut().zip(moments).zip(gradient);
        match self.method {
            Method::Sgd { momentum } => {
                let threshold = Vector::splat(simd, rate * l1 / (1.0 - momentum));
                for ((value, moments), gradient) in each {
                    let weight = value.load(simd);
                    let velocity = moments
                        .first
                        .load(simd)
                        .mul_add(momentum, weight.mul_add(l2, gradient.load(simd)));
                    moments.first.store(velocity);
                    let moved = velocity.mul_add(-rate, weight * decay_factor);
                    value.store(if L1 { soft_threshold(moved, threshold) } else { moved });
                }
            }
            Method::Adam { beta2, first_bias, second_bias } => {
                // The bias corrections are folded into these constants.
                let step_size = Vector::splat(simd, -rate * second_bias / first_bias);
                let epsilon = ADAM_EPSILON * second_bias;
                for ((value, moments), gradient) in each {
                    let weight = value.load(simd);
                    let gradient = weight.mul_add(l2, gradient.load(simd));
                    let (first, second) = (moments.first.load(simd), moments.second.load(simd));
                    let first = (gradient - first).mul_add(1.0 - ADAM_BETA1 as f32, first);
                    let second = gradient.mul_sub(gradient, second).mul_add(1.0 - beta2, second);
                    moments.first.store(first);
                    moments.second.store(second);
                    let own_step = step_size / (second.sqrt() + epsilon);
                    let moved = first.mul_add(own_step, weight * decay_factor);
                    value.store(if L1 {
                        soft_threshold(moved, own_step * (-l1 * first_bias))
                    } else {
                        moved
                    });
                }
            }
        }
    }
}

/// Moves `weight` towards zero by `threshold`, and no further.
#[inline(always)]
fn soft_threshold<S: Simd>(weight: Vector<S>, threshold: Vector<S>) -> Vector<S> {
    weight - weight.min(threshold).max(-threshold)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A weight of 1 after `steps` steps without a gradient from the data: one by one, or all at the last.
    fn eager_and_lazy(update: Update, steps: u32) -> [f32; 2] {
        [(update, steps), (update.catching_up(steps), 1)].map(|(update, times)| {
            let mut weight = Parameter::zeroed(1, 1, Role::Training);
            weight.values[0].0[0] = 1.0;
            (0..times).for_each(|_| weight.update(Level::new(), &update, 0, &[Lanes::ZERO]));
            weight.values[0].0[0]
        })
    }

    #[test]
    fn a_rare_level_pays_the_decay_and_the_penalties_of_the_steps_that_it_missed() {
        let sgd = Update {
            method: Method::Sgd { momentum: 0.0 },
            step: 1,
            rate: 0.1,
            l2: 0.0,
            l1: 0.0,
            decay_factor: 1.0,
        };
        let cases = [
            (Update { decay_factor: 0.99, ..sgd }, 0.99f32.powi(50)),
            (
                Update { decay_factor: 0.99, method: Method::adam(0.999, 1), ..sgd },
                0.99f32.powi(50),
            ),
            (Update { l2: 0.5, ..sgd }, 0.95f32.powi(50)),
            (Update { l1: 0.1, ..sgd }, 0.5),
            (Update { l1: 0.3, ..sgd }, 0.0),
        ];
        for (update, expected) in cases {
            let found = eager_and_lazy(update, 50);
            assert!(
                found.iter().all(|weight| (weight - expected).abs() < 1e-5),
                "{update:?}: {found:?}"
            );
        }
    }
}
