//! A block of rows through the layers, a strip of units at a time.

use super::activation::{self, Slopes};
use super::strip::{Strip, UnitVector};
use super::{Batch, Network, Noise, Scratch, Trace, lookup, norm};
use crate::kernel::{self, Lanes, STRIP, panels_in_strip};

/// Why the rows go through.
pub enum Pass<'a> {
    Learning {
        trace: &'a mut Trace,
        noise: &'a Noise,
    },
    Predicting,
    /// Predicting, showing each hidden strip's activations to the closure with the strip's number.
    Watching(&'a mut dyn FnMut(usize, &[Lanes])),
}

impl Network {
    /// Like [`Self::forward`], but from the records as they were encoded, even if they are images.
    pub(super) fn predict(&self, batch: Batch, scratch: &mut Scratch, pass: &mut Pass) {
        let Some((images, mut own)) = self.architecture.images.as_ref().zip(scratch.images.take())
        else {
            return self.forward(batch, scratch, pass);
        };
        self.extract(&images.input, batch.records, batch.rows, &mut own);
        self.forward(own.features.batch(0..batch.rows.len()), scratch, pass);
        scratch.images = Some(own);
    }

    /// Leaves the last layer's outputs in `scratch`.
    pub(super) fn forward(&self, batch: Batch, scratch: &mut Scratch, pass: &mut Pass) {
        let (backend, rows) = (self.backend, batch.padded_rows());
        let noise = if let Pass::Learning { noise, .. } = pass { Some(*noise) } else { None };
        batch.stream_wide_rows();
        self.gather_positions(batch, noise, &mut scratch.positions);
        self.gather_entries(batch, &mut scratch.entries);

        let inputs = self.layers[0].shape.inputs;
        scratch.next.set_columns(backend, inputs);
        for strip in 0..inputs.div_ceil(STRIP) {
            let values = &mut scratch.strip[..panels_in_strip(inputs, strip) * rows];
            self.gather(batch, noise, &scratch.positions, strip, values);
            scratch.next.fill(backend, strip, values, rows);
            if let Pass::Learning { trace, .. } = pass {
                trace.layers[0].inputs.fill(backend, strip, values, batch.rows.len());
            }
        }

        for (index, layer) in self.layers.iter().enumerate() {
            std::mem::swap(&mut scratch.current, &mut scratch.next);
            scratch.next.set_columns(backend, layer.shape.outputs);
            for number in layer.strips.clone() {
                batch.prefetch_upcoming(number, self.strips.len());

                let (strip, is_hidden) = (&self.strips[number], index + 1 < self.layers.len());
                let sums = if is_hidden {
                    &mut scratch.strip
                } else {
                    &mut scratch.outputs[2 * strip.index * rows..]
                };
                let sums = &mut sums[..strip.panels * rows];
                let bias = if layer.shape.normalized {
                    &[Lanes::ZERO; 2]
                } else {
                    strip.vector(UnitVector::Bias)
                };
                let is_alone = batch.rows.len() == 1 && matches!(pass, Pass::Predicting);
                let product = if is_alone { kernel::forward_one_row } else { kernel::forward };
                product(backend, sums, rows, &scratch.current, &strip.packed, bias);
                if layer.shape.levels > 0 {
                    lookup::forward(backend.level, strip, &scratch.entries, sums);
                }
                if is_hidden {
                    self.activate(strip, batch, scratch, pass);
                    if let Pass::Watching(watch) = pass {
                        watch(number, &scratch.strip[..strip.panels * rows]);
                    }
                }
            }
        }
    }

    /// Turns the sums in `scratch.strip` into a part of the next layer's inputs.
    fn activate(&self, strip: &Strip, batch: Batch, scratch: &mut Scratch, pass: &mut Pass) {
        let (backend, rows) = (self.backend, batch.padded_rows());
        let (level, function) = (backend.level, self.architecture.activation);
        let (values, start) = (&mut scratch.strip[..strip.panels * rows], 2 * strip.index * rows);
        if let Pass::Learning { trace, noise } = pass {
            if strip.shape.normalized {
                let normalized = &mut scratch.normalized[strip.layer][start..];
                let found = &mut trace.layers[strip.layer].vectors[strip.index];
                norm::forward_learning(level, strip, values, batch.rows.len(), normalized, found);
            }
            let (slopes, key) = (
                &mut scratch.slopes[strip.layer][start..],
                noise.dropout_key(strip.layer).with(strip.index),
            );
            activation::forward(
                level,
                function,
                values,
                Some(Slopes { slopes, dropout: noise.dropout, key }),
            );
            trace.layers[strip.layer + 1].inputs.fill(
                backend,
                strip.index,
                values,
                batch.rows.len(),
            );
        } else {
            if strip.shape.normalized {
                norm::forward_predicting(level, strip, values);
            }
            activation::forward(level, function, values, None);
        }
        scratch.next.fill(backend, strip.index, values, rows);
    }
}
