//! One-hot columns of many levels, at the cost of a row's non-zeros.
//!
//! Multiplying by a one-hot vector picks one row of weights, so that row is added directly. A row is
//! updated only in steps whose batch has its level, and then pays the penalty for the steps that it
//! missed. In a full batch that is every step, exactly as for any other weight.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::strip::{Strip, StripState};
use super::{Trace, Update};
use crate::kernel::{Lanes, TILE_ROWS, prefetch, zeros};

/// One non-zero of a block's looked-up columns.
#[derive(Clone, Copy)]
pub struct Entry {
    pub row: u32,
    pub level: u32,
    /// 1, or its share under mixup.
    pub value: f32,
}

pub struct LookupState {
    /// The step of each level's last update, wrapping.
    pub updated_at: Vec<u32>,
    /// `[level][panel]`; all zero between steps.
    gradient: Vec<Lanes>,
}

impl LookupState {
    pub fn new(levels: usize, panels: usize) -> Self {
        Self { updated_at: vec![0; levels], gradient: zeros(levels * panels) }
    }
}

/// Adds each entry's weights to its row of `sums`.
pub fn forward(level: Level, strip: &Strip, entries: &[Entry], sums: &mut [Lanes]) {
    let rows = sums.len() / strip.panels;
    dispatch!(level, simd => for entry in entries {
        let weights = &strip.values[strip.level_at(entry.level as usize)..][..strip.panels];
        for (panel, weights) in weights.iter().enumerate() {
            let sum = &mut sums[panel * rows + entry.row as usize];
            sum.store(weights.load(simd).mul_add(entry.value, sum.load(simd)));
        }
    });
}

pub fn learn(
    level: Level,
    strip: &mut Strip,
    state: &mut StripState,
    traces: &[Trace],
    update: &Update,
) {
    let (panels, lookup) = (strip.panels, &mut state.lookup);
    for trace in traces {
        let rows = trace.rows.next_multiple_of(TILE_ROWS);
        let deltas = &trace.first_deltas[2 * strip.index * rows..];
        dispatch!(level, simd => for entry in &trace.entries {
            prefetch(&state.moments[strip.level_at(entry.level as usize)..][..panels]);
            let sums = &mut lookup.gradient[entry.level as usize * panels..][..panels];
            for (panel, sum) in sums.iter_mut().enumerate() {
                let delta = deltas[panel * rows + entry.row as usize].load(simd);
                sum.store(delta.mul_add(entry.value, sum.load(simd)));
            }
        });
    }
    for entry in traces.iter().flat_map(|trace| &trace.entries) {
        let (index, step) = (entry.level as usize, update.step as u32);
        let steps = step.wrapping_sub(std::mem::replace(&mut lookup.updated_at[index], step));
        if steps > 0 {
            let at = strip.level_at(index)..strip.level_at(index + 1);
            let gradient = &mut lookup.gradient[index * panels..][..panels];
            update.covering(steps).apply(
                level,
                &mut strip.values[at.clone()],
                &mut state.moments[at],
                gradient,
            );
            gradient.fill(Lanes::ZERO);
        }
    }
}
