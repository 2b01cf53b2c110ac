//! One-hot columns of many levels, as an embedding table that is added to the first layer's sums.
//!
//! Multiplying by a one-hot vector picks one row of weights, so that row is added directly. Updates are
//! lazy: a row is updated only in steps whose batch has its level, and then catches up on the decay and the
//! penalty that it missed. In a full batch that is every step, exactly as for any other weight.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use ndarray::{Array1, Array2};

use super::batch::Block;
use super::optimizer::Update;
use super::strip::Strip;
use crate::features::layout::RowLayout;
use crate::kernel::{Lanes, prefetch};
use crate::onnx::graph::Value;

/// One non-zero of a block's looked-up columns.
#[derive(Clone, Copy)]
pub struct Entry {
    pub row: u32,
    pub level: u32,
    /// 1, or its share under mixup.
    pub value: f32,
}

/// What a block leaves for the update.
#[derive(Default)]
pub struct LookupSaved {
    pub entries: Vec<Entry>,
    /// The gradients of the layer's sums in f32, as `[panel][row]`, with `padded_rows` rows.
    pub grads: Vec<Lanes>,
    pub padded_rows: usize,
}

/// Lists the non-zeros of the looked-up columns.
pub fn gather(layout: &RowLayout, block: Block, entries: &mut Vec<Entry>) {
    entries.clear();
    if layout.lookups == 0 {
        return;
    }
    for (row, &source) in block.rows.iter().enumerate() {
        let other = block.mixup.get(row).map(|mixup| (mixup.row, mixup.share));
        let own = (source, 1.0 - other.map_or(0.0, |(_, share)| share));
        for (source, value) in std::iter::once(own).chain(other) {
            let levels = &block.encoded.row(source)[layout.width() - layout.lookups..];
            let present = levels.iter().filter(|&&level| level >= 0.0);
            entries.extend(present.map(|&level| Entry {
                row: row as u32,
                level: level as u32,
                value,
            }));
        }
    }
}

/// Adds each entry's weights to its row of `sums`.
pub fn forward(isa: Level, strip: &Strip, entries: &[Entry], sums: &mut [Lanes]) {
    let rows = sums.len() / strip.panels;
    dispatch!(isa, simd => for entry in entries {
        let weights = &strip.parameter.values[strip.level_at(entry.level as usize)..][..strip.panels];
        for (panel, weights) in weights.iter().enumerate() {
            let sum = &mut sums[panel * rows + entry.row as usize];
            sum.store(weights.load(simd).mul_add(entry.value, sum.load(simd)));
        }
    });
}

pub fn update<'a>(
    isa: Level,
    strip: &mut Strip,
    blocks: impl Iterator<Item = &'a LookupSaved> + Clone,
    update: &Update,
) {
    let (panels, first) = (strip.panels, strip.level_at(0));
    for LookupSaved { entries, grads, padded_rows: rows } in blocks.clone() {
        let grads = &grads[2 * strip.index * rows..];
        dispatch!(isa, simd => for entry in entries {
            let at = entry.level as usize * panels;
            prefetch(&strip.parameter.moments[first + at..][..panels]);
            for (panel, sum) in strip.lookup_grads[at..][..panels].iter_mut().enumerate() {
                let grad = grads[panel * rows + entry.row as usize].load(simd);
                sum.store(grad.mul_add(entry.value, sum.load(simd)));
            }
        });
    }
    for level in blocks.flat_map(|block| &block.entries).map(|entry| entry.level as usize) {
        let step = update.step as u32;
        let steps =
            step.wrapping_sub(std::mem::replace(&mut strip.parameter.updated_at[level], step));
        if steps > 0 {
            let gradient = &mut strip.lookup_grads[level * panels..][..panels];
            strip.parameter.update(
                isa,
                &update.catching_up(steps),
                first + level * panels,
                gradient,
            );
            gradient.fill(Lanes::ZERO);
        }
    }
}

/// `[n, outputs]` for each of `columns` of codes. One past the last level picks zeros.
pub fn to_onnx<'g>(columns: &[Value<'g>], weights: &Array2<f32>) -> Vec<Value<'g>> {
    let Some(graph) = columns.first().map(|codes| codes.graph) else { return Vec::new() };
    let mut table = weights.clone();
    table.push_row(Array1::zeros(table.ncols()).view()).expect("it is as wide as the others");
    let table = graph.constant(table.view());
    columns.iter().map(|codes| codes.look_up(table)).collect()
}
