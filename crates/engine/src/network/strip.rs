//! Up to 32 of a layer's units: their parameters, and the update of them from a batch's traces.

use fearless_simd::Level;

use super::lookup::{self, LookupState};
use super::optimizer::{Moments, Update};
use super::scratch::UnitVectors;
use super::{LayerShape, Trace, norm};
use crate::kernel::{self, Backend, LANES, Lanes, PackedWeights, STRIP, panels_in_strip, zeros};

const GRADIENT_INPUT_PANELS: usize = 4;

/// Room for the part of a strip's gradient that is being worked on.
pub type Gradient = [Lanes; GRADIENT_INPUT_PANELS * STRIP];

pub struct Strip {
    pub shape: LayerShape,
    pub layer: usize,
    /// Which of its layer's strips this is.
    pub index: usize,
    pub panels: usize,
    /// The weights as `[input panel][panel][16 inputs]`, then the looked-up weights as
    /// `[level][panel]`, then `[UnitVector][panel]`. Padding is zero and stays zero.
    pub values: Vec<Lanes>,
    pub packed: PackedWeights,
}

/// What each unit has one of. Under batch normalisation the bias is added after it.
#[derive(Clone, Copy)]
pub enum UnitVector {
    Bias,
    Gain,
    Mean,
    Variance,
}

pub const UNIT_VECTORS: usize = 4;

/// What the optimiser remembers of a strip.
pub struct StripState {
    /// In the layout of [`Strip::values`].
    pub moments: Vec<Moments>,
    pub lookup: LookupState,
}

impl Strip {
    pub fn zeroed(
        backend: Backend,
        shape: LayerShape,
        layer: usize,
        index: usize,
        backward: bool,
    ) -> Self {
        let panels = panels_in_strip(shape.outputs, index);
        let outputs = (shape.outputs - index * STRIP).min(STRIP);
        let rows = shape.inputs.next_multiple_of(LANES) + shape.levels + UNIT_VECTORS;
        let packed = PackedWeights::new(backend, shape.inputs, outputs, backward);
        Self { shape, layer, index, panels, values: zeros(rows * panels), packed }
    }

    pub fn new_state(&self) -> StripState {
        let moments = vec![Moments::default(); self.values.len()];
        StripState { moments, lookup: LookupState::new(self.shape.levels, self.panels) }
    }

    /// Where the weight from `input` to the units of `panel` is.
    pub fn weight_at(&self, input: usize, panel: usize) -> usize {
        (input / LANES * self.panels + panel) * LANES + input % LANES
    }

    /// Where the looked-up weights of `level` start.
    pub fn level_at(&self, level: usize) -> usize {
        (self.shape.inputs.next_multiple_of(LANES) + level) * self.panels
    }

    pub fn vector_at(&self, vector: UnitVector) -> std::ops::Range<usize> {
        let start = self.level_at(self.shape.levels + vector as usize);
        start..start + self.panels
    }

    pub fn vector(&self, vector: UnitVector) -> &[Lanes] {
        &self.values[self.vector_at(vector)]
    }

    /// The values that λ applies to.
    pub fn penalized(&self) -> &[Lanes] {
        &self.values[..self.level_at(self.shape.levels)]
    }

    pub fn pack(&mut self, backend: Backend) {
        let weights = &self.values[..self.level_at(0)];
        for (input_panel, weights) in weights.chunks_exact(self.panels * LANES).enumerate() {
            self.packed.fill(backend, input_panel, weights);
        }
    }

    pub fn learn(
        &mut self,
        backend: Backend,
        state: &mut StripState,
        traces: &[Trace],
        update: &Update,
        gradient: &mut Gradient,
    ) {
        self.learn_weights(backend, &mut state.moments, traces, update, gradient);
        if self.shape.levels > 0 {
            lookup::learn(backend.level, self, state, traces, update);
        }
        let found = |trace: &Trace| trace.layers[self.layer].vectors[self.index];
        let (first, mut sums) = (found(&traces[0]), UnitVectors::default());
        for part in traces.iter().map(found) {
            let sums = kernel::flat_mut(sums.as_flattened_mut()).iter_mut();
            sums.zip(kernel::flat(part.as_flattened())).for_each(|(sum, part)| *sum += part);
        }
        self.learn_vectors(backend.level, &mut state.moments, &sums, update);
        if self.shape.normalized {
            norm::track_statistics(self, traces[0].rows, &first);
        }
    }

    /// Updates the bias, and the gain if there is one.
    pub fn learn_vectors(
        &mut self,
        level: Level,
        moments: &mut [Moments],
        gradients: &UnitVectors,
        update: &Update,
    ) {
        let learned = [UnitVector::Bias, UnitVector::Gain];
        for vector in learned.into_iter().take(if self.shape.normalized { 2 } else { 1 }) {
            let at = self.vector_at(vector);
            let (values, moments) = (&mut self.values[at.clone()], &mut moments[at]);
            update.without_penalty().apply(level, values, moments, &gradients[vector as usize]);
        }
    }

    /// Works a few inputs at a time, so that a gradient never leaves the first-level cache.
    fn learn_weights(
        &mut self,
        backend: Backend,
        moments: &mut [Moments],
        traces: &[Trace],
        update: &Update,
        gradient: &mut Gradient,
    ) {
        let (per_input_panel, end) = (self.panels * LANES, self.level_at(0));
        let blocks = traces
            .iter()
            .map(|trace| &trace.layers[self.layer])
            .map(|layer| (&layer.inputs, &layer.deltas));
        let chunk = GRADIENT_INPUT_PANELS * per_input_panel;
        for (index, (weights, moments)) in
            self.values[..end].chunks_mut(chunk).zip(moments.chunks_mut(chunk)).enumerate()
        {
            let (gradient, first) = (&mut gradient[..weights.len()], index * GRADIENT_INPUT_PANELS);
            let input_panels = first..first + weights.len() / per_input_panel;
            kernel::gradient(backend, gradient, blocks.clone(), input_panels.clone(), self.index);
            if input_panels.end * LANES > self.shape.inputs {
                clear_padding(self.shape.inputs, self.panels, gradient);
            }
            update.apply(backend.level, weights, moments, gradient);
            for (input_panel, weights) in input_panels.zip(weights.chunks_exact(per_input_panel)) {
                self.packed.fill(backend, input_panel, weights);
            }
        }
    }
}

/// Zeroes what lies past the last of `inputs` in a gradient that ends with the last input panel. A
/// padding unit may give a constant such as sigmoid(0), and nothing must learn from it.
pub fn clear_padding(inputs: usize, panels: usize, gradient: &mut [Lanes]) {
    let last = gradient.rchunks_exact_mut(LANES).take(panels);
    last.for_each(|panel| panel[(inputs - 1) % LANES + 1..].fill(Lanes::ZERO));
}

impl AsRef<PackedWeights> for Strip {
    #[inline(always)]
    fn as_ref(&self) -> &PackedWeights {
        &self.packed
    }
}
