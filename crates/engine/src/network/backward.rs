//! The first half of a step: a block of rows forward, then the loss's gradient back through the layers.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::forward::Pass;
use super::strip::{Strip, UnitVector};
use super::{Batch, Network, Noise, Objective, Scratch, Trace, activation, norm};
use crate::kernel::{self, LANES, Lanes, STRIP, Vector, panels_in_strip};

impl Network {
    /// Fills `trace` with what the weights need to learn from `batch`, whose rows the dense layers
    /// see as `inputs`.
    pub(super) fn trace(
        &self,
        inputs: Batch,
        batch: Batch,
        objective: &Objective,
        noise: &Noise,
        scratch: &mut Scratch,
        trace: &mut Trace,
    ) {
        let (backend, rows) = (self.backend, batch.padded_rows());
        trace.rows = batch.rows.len();
        self.forward(inputs, scratch, &mut Pass::Learning { trace, noise });
        trace.entries.clone_from(&scratch.entries);
        objective.replace_outputs_with_deltas(
            backend.level,
            self.architecture.head,
            batch,
            scratch,
        );

        for (index, layer) in self.layers.iter().enumerate().rev() {
            scratch.next.set_columns(backend, layer.shape.outputs);
            for strip in self.strips_of(index) {
                let (deltas, start) =
                    (&mut scratch.strip[..strip.panels * rows], 2 * strip.index * rows);
                if index + 1 == self.layers.len() {
                    deltas.copy_from_slice(&scratch.outputs[start..][..deltas.len()]);
                } else {
                    kernel::backward(
                        backend,
                        deltas,
                        rows,
                        &scratch.current,
                        self.strips_of(index + 1),
                        strip.index,
                    );
                    let slopes = &scratch.slopes[index][start..];
                    activation::backward(
                        backend.level,
                        self.architecture.activation,
                        noise.dropout,
                        deltas,
                        slopes,
                    );
                }
                self.record_deltas(strip, scratch, trace, rows);
            }
            std::mem::swap(&mut scratch.current, &mut scratch.next);
        }

        let inputs = self.layers[0].shape.inputs;
        for strip in (0..inputs.div_ceil(STRIP)).take_while(|_| !self.convs.is_empty()) {
            let deltas = &mut scratch.strip[..panels_in_strip(inputs, strip) * rows];
            kernel::backward(backend, deltas, rows, &scratch.current, self.strips_of(0), strip);
            for (panel, deltas) in (2 * strip..).zip(deltas.chunks_exact(rows)) {
                for (row, lanes) in deltas[..trace.rows].iter().enumerate() {
                    trace.input_deltas.row_mut(row)[panel * LANES..][..LANES]
                        .copy_from_slice(&lanes.0);
                }
            }
        }
        if let Some(embedding) = &self.embedding {
            trace.embedding_sums.fill(Lanes::ZERO);
            for strip in embedding.first_strip()..inputs.div_ceil(STRIP) {
                let deltas = &mut scratch.strip[..panels_in_strip(inputs, strip) * rows];
                kernel::backward(backend, deltas, rows, &scratch.current, self.strips_of(0), strip);
                embedding.backward(
                    strip,
                    &scratch.positions,
                    deltas,
                    rows,
                    &mut trace.embedding_sums,
                );
            }
        }
    }

    /// Hands the deltas in `scratch.strip` to the trace, and to the layer below.
    fn record_deltas(&self, strip: &Strip, scratch: &mut Scratch, trace: &mut Trace, rows: usize) {
        let (backend, layer) = (self.backend, &mut trace.layers[strip.layer]);
        let (deltas, start) = (&mut scratch.strip[..strip.panels * rows], 2 * strip.index * rows);
        let found = &mut layer.vectors[strip.index];
        sum_rows(backend.level, deltas, rows, &mut found[UnitVector::Bias as usize]);
        if strip.shape.normalized {
            norm::backward(
                backend.level,
                strip,
                deltas,
                trace.rows,
                &scratch.normalized[strip.layer][start..],
                found,
            );
        }
        layer.deltas.fill(backend, strip.index, deltas, trace.rows);
        if strip.layer > 0 || self.learns_inputs() {
            scratch.next.fill(backend, strip.index, deltas, rows);
        }
        if strip.shape.levels > 0 {
            trace.first_deltas[start..][..deltas.len()].copy_from_slice(deltas);
        }
    }
}

fn sum_rows(level: Level, values: &[Lanes], rows: usize, sums: &mut [Lanes]) {
    dispatch!(level, simd => for (panel, sum) in values.chunks_exact(rows).zip(sums) {
        let mut total = Vector::splat(simd, 0.0);
        // Adding in fours keeps the chain of dependent additions short.
        for [a, b, c, d] in panel.as_chunks().0 {
            total += (a.load(simd) + b.load(simd)) + (c.load(simd) + d.load(simd));
        }
        sum.store(total);
    });
}
