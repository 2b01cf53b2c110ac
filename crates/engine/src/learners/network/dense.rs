//! A dense layer: Y = dropout(activation(batch_norm(XW + b))), for X `[row × input]` and W `[input × output]`.
//!
//! Backprop takes dY to dZ, the gradient of the sums, and hands that to the layer below for dX = dZ · Wᵀ.
//! dW = Xᵀ · dZ is made only in the update, and is applied before it leaves the cache.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::activation::{self, Derivatives};
use super::lookup::{self, Entry, LookupSaved};
use super::optimizer::Update;
use super::strip::{LayerShape, LayerWeights, Strip, UnitParam, UnitParams, clear_padding, widest};
use super::{batch_norm, residual};
use crate::base::random::Key;
use crate::kernel::{
    self, Backend, LANES, Lanes, PackedColumns, PackedRows, STRIP, TILE_ROWS, Vector, flat,
    flat_mut, panels_in_strip, zeros,
};
use crate::onnx::graph::Value;
use crate::spec::Activation;

/// So many panels of inputs have their weights' gradient made at a time. It is even.
const GRADIENT_PANELS: usize = 4;

pub struct Dense {
    pub shape: LayerShape,
    /// `None` for the output layer.
    pub activation: Option<Activation>,
    /// In a residual network, the units that skip this layer.
    pub skip_width: Option<usize>,
    pub strips: Vec<Strip>,
    /// Whether something below it learns, and so needs dX.
    pub backpropagates: bool,
}

/// One thread's buffers, which all layers share. Matrices are `[panel][row]`.
pub struct Workspace {
    /// The strip being worked on.
    pub strip: Vec<Lanes>,
    /// The operand of the current layer, and that of the next as it is made.
    pub current: PackedRows,
    pub next: PackedRows,
    /// The output layer's sums, and later their gradients.
    pub outputs: Vec<Lanes>,
    pub residual_stream: Vec<Lanes>,
    pub entries: Vec<Entry>,
    weight_grads: Box<[Lanes; GRADIENT_PANELS * STRIP]>,
}

/// What a thread keeps of a layer between a block's forward and backward pass.
pub struct DenseCache {
    /// Of the outputs by the pre-activations, dropout included.
    derivatives: Vec<Lanes>,
    normalized: Vec<Lanes>,
}

/// What a block leaves of a layer for the update.
pub struct DenseSaved {
    n_rows: usize,
    pub inputs: PackedColumns,
    grads: PackedColumns,
    /// For each strip.
    units: Vec<UnitParams>,
    lookups: LookupSaved,
}

pub enum Pass<'a> {
    /// `saved` is this layer's and the next one's.
    Training { cache: &'a mut DenseCache, saved: &'a mut [DenseSaved], dropout: f32, key: Key },
    /// The closure is shown each hidden strip's activations.
    Inference(&'a mut dyn FnMut(&[Lanes])),
}

fn matrix(rows: usize, columns: usize) -> Vec<Lanes> {
    zeros(columns.div_ceil(LANES) * rows.next_multiple_of(LANES))
}

impl Workspace {
    /// For blocks of up to `rows` rows.
    pub fn new(backend: Backend, layers: &[Dense], rows: usize) -> Self {
        let widest = widest(layers.iter().map(|layer| layer.shape));
        let residual = layers
            .iter()
            .filter(|layer| layer.skip_width.is_some())
            .map(|layer| layer.shape.outputs);
        let [current, next] =
            [(); 2].map(|()| PackedRows::new(backend, rows.next_multiple_of(LANES), widest));
        Self {
            strip: matrix(rows, STRIP),
            current,
            next,
            outputs: matrix(rows, layers[layers.len() - 1].shape.outputs),
            residual_stream: matrix(rows, residual.max().unwrap_or(0)),
            entries: Vec::new(),
            weight_grads: Box::new([Lanes::ZERO; _]),
        }
    }
}

impl Dense {
    pub fn new_cache(&self, rows: usize) -> DenseCache {
        let units = |is_kept: bool| matrix(rows, if is_kept { self.shape.outputs } else { 0 });
        DenseCache {
            derivatives: units(self.activation.is_some()),
            normalized: units(self.shape.normalized),
        }
    }

    pub fn new_saved(&self, backend: Backend, rows: usize, max_entries: usize) -> DenseSaved {
        let LayerShape { inputs, outputs, levels, .. } = self.shape;
        let lookups = || LookupSaved {
            entries: Vec::with_capacity(max_entries),
            grads: matrix(rows, outputs),
            padded_rows: 0,
        };
        DenseSaved {
            n_rows: 0,
            inputs: PackedColumns::new(backend, rows, inputs),
            grads: PackedColumns::new(backend, rows, outputs),
            units: vec![UnitParams::default(); self.strips.len()],
            lookups: (levels > 0).then(lookups).unwrap_or_default(),
        }
    }

    /// Its numbers for each row: those that a batch saves, and those that a thread holds.
    pub fn numbers_per_row(shape: LayerShape) -> [usize; 2] {
        let [inputs, outputs] =
            [shape.inputs, shape.outputs].map(|width| width.next_multiple_of(LANES));
        [inputs + outputs, 2 * outputs]
    }

    /// From the inputs in `work.next` to the outputs there, or for the output layer in `work.outputs`.
    pub fn forward(
        &self,
        backend: Backend,
        n_rows: usize,
        work: &mut Workspace,
        mut pass: Pass,
        prefetch: &mut impl FnMut(),
    ) {
        let (isa, rows) = (backend.isa, n_rows.next_multiple_of(TILE_ROWS));
        // In int16 the rows of a tile share a scale, so none may be left as it was.
        let is_alone = n_rows == 1 && backend.is_f32() && matches!(pass, Pass::Inference(_));
        let product = if is_alone { kernel::forward_one_row } else { kernel::forward };
        std::mem::swap(&mut work.current, &mut work.next);
        work.next.set_columns(backend, self.shape.outputs);
        for strip in &self.strips {
            prefetch();
            let start = 2 * strip.index * rows;
            let values = if self.activation.is_some() {
                &mut work.strip
            } else {
                &mut work.outputs[start..]
            };
            let values = &mut values[..strip.panels * rows];
            product(backend, values, rows, &work.current, &strip.packed, strip.added_bias());
            if self.shape.levels > 0 {
                lookup::forward(isa, strip, &work.entries, values);
            }
            let Some(function) = self.activation else { continue };
            match &mut pass {
                Pass::Training { cache, saved, dropout, key } => {
                    if self.shape.normalized {
                        let (normalized, of_batch) =
                            (&mut cache.normalized[start..], &mut saved[0].units[strip.index]);
                        batch_norm::forward_training(
                            isa, strip, values, n_rows, normalized, of_batch,
                        );
                    }
                    let (derivatives, key) =
                        (&mut cache.derivatives[start..], key.with(strip.index));
                    activation::forward(
                        isa,
                        function,
                        values,
                        Some(Derivatives { derivatives, dropout: *dropout, key }),
                    );
                }
                Pass::Inference(watch) => {
                    if self.shape.normalized {
                        batch_norm::forward_inference(isa, strip, values);
                    }
                    activation::forward(isa, function, values, None);
                    watch(values);
                }
            }
            if let Some(width) = self.skip_width {
                residual::add(isa, width, strip.index, rows, values, &mut work.residual_stream);
            }
            if let Pass::Training { saved, .. } = &mut pass {
                saved[1].inputs.fill(backend, strip.index, values, n_rows);
            }
            work.next.fill(backend, strip.index, values, rows);
        }
    }

    /// From dZ of the layer `above` in `work.current`, or the loss's gradient in `work.outputs`, to its own dZ.
    pub fn backward(
        &self,
        backend: Backend,
        above: Option<&Self>,
        (n_rows, dropout): (usize, f32),
        work: &mut Workspace,
        cache: &DenseCache,
        saved: &mut DenseSaved,
    ) {
        let (isa, rows) = (backend.isa, n_rows.next_multiple_of(TILE_ROWS));
        saved.n_rows = n_rows;
        if self.shape.levels > 0 {
            saved.lookups.entries.clone_from(&work.entries);
            saved.lookups.padded_rows = rows;
        }
        work.next.set_columns(backend, self.shape.outputs);
        for strip in &self.strips {
            let (grads, start) = (&mut work.strip[..strip.panels * rows], 2 * strip.index * rows);
            if let Some((above, function)) = above.zip(self.activation) {
                kernel::backward(backend, grads, rows, &work.current, &above.strips, strip.index);
                if self.skip_width.is_some() {
                    let width = above.skip_width.unwrap_or(0);
                    residual::add(isa, width, strip.index, rows, grads, &mut work.residual_stream);
                }
                activation::backward(isa, function, dropout, grads, &cache.derivatives[start..]);
            } else {
                grads.copy_from_slice(&work.outputs[start..][..grads.len()]);
            }
            let units = &mut saved.units[strip.index];
            sum_rows(isa, grads, rows, &mut units[UnitParam::Bias as usize]);
            if self.shape.normalized {
                batch_norm::backward(isa, strip, grads, n_rows, &cache.normalized[start..], units);
            }
            saved.grads.fill(backend, strip.index, grads, n_rows);
            if self.backpropagates {
                work.next.fill(backend, strip.index, grads, rows);
            }
            if self.shape.levels > 0 {
                saved.lookups.grads[start..][..grads.len()].copy_from_slice(grads);
            }
        }
        std::mem::swap(&mut work.current, &mut work.next);
    }

    /// dX for one strip of its inputs, after [`Self::backward`].
    pub fn input_grads<'w>(
        &self,
        backend: Backend,
        strip: usize,
        rows: usize,
        work: &'w mut Workspace,
    ) -> &'w [Lanes] {
        let grads = &mut work.strip[..panels_in_strip(self.shape.inputs, strip) * rows];
        kernel::backward(backend, grads, rows, &work.current, &self.strips, strip);
        grads
    }

    /// From `[n, outputs]` sums to the layer's outputs. `inputs` are those of any layer but the first.
    pub fn to_onnx<'g>(
        &self,
        inputs: Option<Value<'g>>,
        sums: Value<'g>,
        weights: &LayerWeights,
    ) -> Value<'g> {
        let shifted = batch_norm::to_onnx(sums, &weights.vectors);
        let outputs =
            self.activation.map_or(shifted, |function| activation::to_onnx(shifted, function));
        let skipped = inputs.filter(|_| self.skip_width.is_some());
        skipped.map_or(outputs, |inputs| residual::to_onnx(inputs, outputs, self.shape))
    }
}

/// One optimiser step for a strip, from what each of a batch's `blocks` saved of its layer, summed in order.
pub fn update<'a>(
    backend: Backend,
    strip: &mut Strip,
    blocks: impl Iterator<Item = &'a DenseSaved> + Clone,
    update: &Update,
    work: &mut Workspace,
) {
    let (per_panel, n_panels) = (strip.panels * LANES, strip.shape.inputs.div_ceil(LANES));
    for first in (0..n_panels).step_by(GRADIENT_PANELS) {
        let input_panels = first..n_panels.min(first + GRADIENT_PANELS);
        let gradient = &mut work.weight_grads[..input_panels.len() * per_panel];
        let operands = blocks.clone().map(|block| (&block.inputs, &block.grads));
        kernel::gradient(backend, gradient, operands, input_panels.clone(), strip.index);
        if input_panels.end * LANES > strip.shape.inputs {
            clear_padding(strip.shape.inputs, strip.panels, gradient);
        }
        strip.parameter.update(backend.isa, update, first * per_panel, gradient);
        strip.pack_inputs(backend, input_panels);
    }
    if strip.shape.levels > 0 {
        lookup::update(backend.isa, strip, blocks.clone().map(|block| &block.lookups), update);
    }
    let mut sums = UnitParams::default();
    for block in blocks.clone() {
        let own = flat(block.units[strip.index].as_flattened());
        flat_mut(sums.as_flattened_mut()).iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
    }
    strip.update_units(backend.isa, update, &sums);
    if let Some(whole_batch) = blocks.clone().next().filter(|_| strip.shape.normalized) {
        batch_norm::track_statistics(strip, whole_batch.n_rows, &whole_batch.units[strip.index]);
    }
}

fn sum_rows(isa: Level, values: &[Lanes], rows: usize, sums: &mut [Lanes]) {
    dispatch!(isa, simd => for (panel, sum) in values.chunks_exact(rows).zip(sums) {
        let mut total = Vector::splat(simd, 0.0);
        // Adding in fours keeps the chain of dependent additions short.
        for [a, b, c, d] in panel.as_chunks().0 {
            total += (a.load(simd) + b.load(simd)) + (c.load(simd) + d.load(simd));
        }
        sum.store(total);
    });
}
