//! The parameters of up to 32 units of a layer. A layer is worked on a strip at a time, so that a product,
//! its activation and the packing for the next product all happen in the first-level cache.

use fearless_simd::Level;
use ndarray::{Array1, Array2};

use super::optimizer::{Parameter, Role, Update};
use crate::kernel::{Backend, LANES, Lanes, PackedWeights, STRIP, panels_in_strip, zeros};

#[derive(Clone, Copy, Debug)]
pub struct LayerShape {
    pub inputs: usize,
    pub outputs: usize,
    /// The looked-up category levels, which only the first layer has.
    pub levels: usize,
    /// Whether it has batch normalisation.
    pub normalized: bool,
}

/// The most inputs or outputs that any of `layers` has.
pub fn widest(layers: impl IntoIterator<Item = LayerShape>) -> usize {
    layers.into_iter().map(|layer| layer.inputs.max(layer.outputs)).max().unwrap_or(0)
}

/// What each unit has one of. Under batch normalisation the bias is its β.
#[derive(Clone, Copy)]
pub enum UnitParam {
    Bias,
    Gamma,
    Mean,
    Variance,
}

/// With the names that they are stored under.
pub const UNIT_PARAMS: [(UnitParam, &str); 4] = [
    (UnitParam::Bias, "bias"),
    (UnitParam::Gamma, "gain"),
    (UnitParam::Mean, "mean"),
    (UnitParam::Variance, "variance"),
];

/// `[UnitParam][panel]`: the gradients of the bias and γ, and a batch's mean and variance.
pub type UnitParams = [[Lanes; 2]; UNIT_PARAMS.len()];

/// A layer as plain arrays.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerWeights {
    /// `[input × output]`.
    pub weights: Array2<f32>,
    /// `[level × output]`.
    pub lookup: Array2<f32>,
    /// In the order of [`UnitParam`]: the bias and, under batch normalisation, the other three.
    pub vectors: Vec<Array1<f32>>,
}

pub struct Strip {
    pub shape: LayerShape,
    /// Which of its layer's strips this is.
    pub index: usize,
    pub panels: usize,
    /// The weights as `[input panel][panel][16 inputs]`, then the looked-up weights as `[level][panel]`, then
    /// `[UnitParam][panel]`. Padding is zero and stays zero.
    pub parameter: Parameter,
    /// The weights again, as the products read them.
    pub packed: PackedWeights,
    /// `[level][panel]` while training; all zero between steps.
    pub lookup_grads: Vec<Lanes>,
}

impl Strip {
    /// All of a layer's. They are also packed transposed if gradients flow `backward` to its inputs.
    pub fn of_layer(backend: Backend, shape: LayerShape, role: Role, backward: bool) -> Vec<Self> {
        let strip = |index| {
            let panels = panels_in_strip(shape.outputs, index);
            let n_weights = (shape.inputs.next_multiple_of(LANES) + shape.levels) * panels;
            let trained_levels = if role == Role::Training { shape.levels } else { 0 };
            let mut parameter =
                Parameter::zeroed(n_weights + UNIT_PARAMS.len() * panels, n_weights, role);
            parameter.updated_at = vec![0; trained_levels];
            let packed = PackedWeights::new(
                backend,
                shape.inputs,
                (shape.outputs - index * STRIP).min(STRIP),
                backward,
            );
            Self {
                shape,
                index,
                panels,
                parameter,
                packed,
                lookup_grads: zeros(trained_levels * panels),
            }
        };
        (0..shape.outputs.div_ceil(STRIP)).map(strip).collect()
    }

    /// Where the weight from `input` to the units of `panel` is.
    pub fn weight_at(&self, input: usize, panel: usize) -> usize {
        (input / LANES * self.panels + panel) * LANES + input % LANES
    }

    /// Where the looked-up weights of `level` start.
    pub fn level_at(&self, level: usize) -> usize {
        (self.shape.inputs.next_multiple_of(LANES) + level) * self.panels
    }

    pub fn vector_at(&self, vector: UnitParam) -> std::ops::Range<usize> {
        let start = self.level_at(self.shape.levels + vector as usize);
        start..start + self.panels
    }

    pub fn vector(&self, vector: UnitParam) -> &[Lanes] {
        &self.parameter.values[self.vector_at(vector)]
    }

    /// What the product adds. Batch normalisation adds its own.
    pub fn added_bias(&self) -> &[Lanes] {
        if self.shape.normalized { &[Lanes::ZERO; 2] } else { self.vector(UnitParam::Bias) }
    }

    pub fn pack(&mut self, backend: Backend) {
        self.pack_inputs(backend, 0..self.shape.inputs.div_ceil(LANES));
    }

    /// Packs the weights from these panels of the inputs, of which the first starts a strip.
    pub fn pack_inputs(&mut self, backend: Backend, panels: std::ops::Range<usize>) {
        let per_panel = self.panels * LANES;
        let weights = &self.parameter.values[panels.start * per_panel..panels.end * per_panel];
        for (strip, weights) in (panels.start / 2..).zip(weights.chunks(2 * per_panel)) {
            self.packed.fill(backend, strip, weights);
        }
    }

    /// Updates the bias, and γ if there is one.
    pub fn update_units(&mut self, isa: Level, update: &Update, grads: &UnitParams) {
        for param in [UnitParam::Bias, UnitParam::Gamma]
            .into_iter()
            .take(1 + usize::from(self.shape.normalized))
        {
            let (start, gradient) =
                (self.vector_at(param).start, &grads[param as usize][..self.panels]);
            self.parameter.update(isa, &update.without_penalty(), start, gradient);
        }
    }

    /// Calls `visit` with the index of each of the strip's vectors and its numbers in `layer`.
    /// `place` is where the strip has each input of `layer`.
    pub fn pair_up(
        &self,
        layer: &mut LayerWeights,
        place: &dyn Fn(usize) -> usize,
        mut visit: impl FnMut(usize, &mut [f32]),
    ) {
        let mut visit_row = |row: Option<&mut [f32]>, at: &dyn Fn(usize) -> usize| {
            let panels = row.expect("rows are contiguous")[self.index * STRIP..].chunks_mut(LANES);
            panels.take(self.panels).enumerate().for_each(|(panel, plain)| visit(at(panel), plain));
        };
        for (input, row) in layer.weights.rows_mut().into_iter().enumerate() {
            visit_row(row.into_slice(), &|panel| self.weight_at(place(input), panel));
        }
        for (level, row) in layer.lookup.rows_mut().into_iter().enumerate() {
            visit_row(row.into_slice(), &|panel| self.level_at(level) + panel);
        }
        for ((vector, _), row) in UNIT_PARAMS.into_iter().zip(&mut layer.vectors) {
            visit_row(row.as_slice_mut(), &|panel| self.vector_at(vector).start + panel);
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
