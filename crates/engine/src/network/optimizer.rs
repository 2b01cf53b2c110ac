//! SGD with momentum and Adam, with the penalties and decoupled decay.
//!
//! L2 joins the gradient before the moments. L1 is a soft threshold at each weight's own step size,
//! which is what makes the fixed points those of the documented cost, exact zeros included.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::strip::{Strip, StripState};
use super::{Crew, Network, Scratch, Trace};
use crate::kernel::{Lanes, Vector};

const ADAM_BETA1: f64 = 0.9;
const ADAM_EPSILON: f32 = 1e-8;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    first: Lanes,
    second: Lanes,
}

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Sgd {
        momentum: f32,
    },
    /// The biases are 1 − β₁ᵗ and √(1 − β₂ᵗ).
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

/// One step's rule.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub method: Method,
    /// From 1.
    pub step: u64,
    pub rate: f32,
    pub l2: f32,
    pub l1: f32,
    /// The share of a weight that decoupled decay leaves.
    pub kept: f32,
}

impl Update {
    pub(super) fn without_penalty(&self) -> Self {
        Self { l2: 0.0, l1: 0.0, kept: 1.0, ..*self }
    }

    /// The rule for weights last updated `steps` ago, which owe the penalty of every one of them.
    pub(super) fn covering(&self, steps: u32) -> Self {
        let (l1, kept) = (self.l1 * steps as f32, self.kept.powi(steps as i32));
        match self.method {
            Method::Adam { .. } => Self { l2: self.l2 * steps as f32, l1, kept, ..*self },
            // Adding the missed steps to the gradient would overshoot zero for a rare level.
            Method::Sgd { momentum } => {
                let missed = (1.0 - self.rate * self.l2 / (1.0 - momentum)).max(0.0);
                Self { l1, kept: kept * missed.powi(steps as i32 - 1), ..*self }
            }
        }
    }

    pub(super) fn apply(
        &self,
        level: Level,
        values: &mut [Lanes],
        moments: &mut [Moments],
        gradient: &[Lanes],
    ) {
        dispatch!(level, simd => if self.l1 > 0.0 {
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
        let Self { rate, l2, l1, kept, .. } = self;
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
                    let moved = velocity.mul_add(-rate, weight * kept);
                    value.store(if L1 { shrink(moved, threshold) } else { moved });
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
                    let moved = first.mul_add(own_step, weight * kept);
                    value.store(if L1 {
                        shrink(moved, own_step * (-l1 * first_bias))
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
fn shrink<S: Simd>(weight: Vector<S>, threshold: Vector<S>) -> Vector<S> {
    weight - weight.min(threshold).max(-threshold)
}

/// What the optimiser remembers of a network.
pub struct OptimizerState {
    strips: Vec<StripState>,
    pub(super) convs: Vec<StripState>,
    embedding: Vec<Moments>,
}

impl OptimizerState {
    pub fn new(network: &Network) -> Self {
        let ramps = network.embedding.as_ref().map_or(0, |embedding| embedding.ramps.len());
        let mut strips: Vec<_> = network.all_strips().map(Strip::new_state).collect();
        let convs = strips.split_off(network.strips.len());
        Self { strips, convs, embedding: vec![Moments::default(); ramps] }
    }

    /// All that a checkpoint must hold.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let strips = self.strips.iter().chain(&self.convs).flat_map(|strip| {
            [bytemuck::cast_slice(&strip.moments), bytemuck::cast_slice(&strip.lookup.updated_at)]
        });
        strips.chain([bytemuck::cast_slice(&self.embedding)])
    }

    /// In the order of [`Self::parts`].
    pub fn parts_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let strips = self.strips.iter_mut().chain(&mut self.convs).flat_map(|strip| {
            let moments = bytemuck::cast_slice_mut(&mut strip.moments);
            [moments, bytemuck::cast_slice_mut(&mut strip.lookup.updated_at)]
        });
        strips.chain([bytemuck::cast_slice_mut(&mut self.embedding)])
    }
}

impl Network {
    /// The second half of a step. Each thread of the crew takes some of the strips.
    pub(super) fn learn(
        &mut self,
        state: &mut OptimizerState,
        traces: &[Trace],
        update: &Update,
        Crew { team, is_shared }: Crew,
    ) {
        let backend = self.backend;
        let learn = |strip: &mut Strip, state: &mut StripState, scratch: &mut Scratch| {
            strip.learn(backend, state, traces, update, &mut scratch.gradient)
        };
        if is_shared {
            let strips = self.strips.par_iter_mut().zip(&mut state.strips).with_max_len(1);
            strips.for_each(|(strip, state)| {
                team.with_buffers(|scratch| learn(strip, state, scratch))
            });
        } else {
            let strips = self.strips.iter_mut().zip(&mut state.strips);
            team.with_buffers(|scratch| {
                strips.for_each(|(strip, state)| learn(strip, state, scratch))
            });
        }
        if let Some(embedding) = &mut self.embedding {
            embedding.learn(backend.level, &mut state.embedding, traces, update);
        }
    }
}
