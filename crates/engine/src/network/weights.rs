//! A network's parameters as plain arrays: what is initialised, stored and exported.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::{Array1, Array2, ArrayViewMutD, s};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::strip::{Strip, UNIT_VECTORS, UnitVector};
use super::{Architecture, LayerShape, Network, Role};
use crate::kernel::{Backend, LANES, STRIP, Vector, flat, flat_mut};
use crate::random::Key;

#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    /// Their inputs run by kernel row, kernel column and channel.
    pub convs: Vec<LayerWeights>,
    pub layers: Vec<LayerWeights>,
    /// For each embedded number, `[bin × output]`.
    pub ramps: Vec<Array2<f32>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LayerWeights {
    /// `[input × output]`.
    pub weights: Array2<f32>,
    /// `[level × output]`.
    pub lookup: Array2<f32>,
    /// In the order of [`UnitVector`]: the bias and, under batch normalisation, the other three.
    pub vectors: Vec<Array1<f32>>,
}

const VECTORS: [(UnitVector, &str); UNIT_VECTORS] = [
    (UnitVector::Bias, "bias"),
    (UnitVector::Gain, "gain"),
    (UnitVector::Mean, "mean"),
    (UnitVector::Variance, "variance"),
];

/// How far an embedding's line rises from end to end at first, for each member of an ensemble in
/// turn. Tables differ in which suits them, and unlike members make a better average.
const INITIAL_RISES: [f32; 4] = [2.0, 4.0, 0.7, 7.0];

impl Weights {
    pub fn zeroed(architecture: &Architecture) -> Self {
        let zeroed = |shape: LayerShape| LayerWeights {
            weights: Array2::zeros((shape.inputs, shape.outputs)),
            lookup: Array2::zeros((shape.levels, shape.outputs)),
            vectors: vec![
                Array1::zeros(shape.outputs);
                if shape.normalized { UNIT_VECTORS } else { 1 }
            ],
        };
        let layers = architecture.layers().into_iter().map(zeroed);
        let convs = architecture.conv_layers().into_iter().map(|conv| zeroed(conv.over_patch()));
        let ramps = architecture
            .records
            .bins
            .iter()
            .map(|&bins| Array2::zeros((bins, architecture.embedding_width)));
        Self { convs: convs.collect(), layers: layers.collect(), ramps: ramps.collect() }
    }

    /// Hidden weights are He normal, the last layer's a quarter of that, and a linear model's zero.
    /// Each embedding starts as a straight line.
    pub fn initial(architecture: &Architecture, key: Key, member: usize) -> Self {
        let (mut initial, mut generator) =
            (Self::zeroed(architecture), key.with(member).generator());
        let mut normal = |deviation: f32| deviation * generator.sample::<f32, _>(StandardNormal);
        let depth = architecture.hidden.len();
        for (index, layer) in initial.layers.iter_mut().enumerate().filter(|_| depth > 0) {
            let gain = if index < depth { 1.0 } else { 0.25 };
            let deviation = |inputs: usize| gain * (2.0 / inputs as f32).sqrt();
            // A looked-up column is one non-zero input, however many levels it has; its weights
            // start small, since a rare level is seldom corrected.
            let (inputs, levels) = (layer.weights.nrows(), layer.lookup.nrows());
            let lookups = if index == 0 { architecture.records.lookups } else { 0 };
            layer.weights.mapv_inplace(|_| normal(deviation(inputs + lookups)));
            layer.lookup.mapv_inplace(|_| normal(deviation(inputs + levels)));
        }
        for layer in &mut initial.convs {
            let deviation = (2.0 / layer.weights.nrows() as f32).sqrt();
            layer.weights.mapv_inplace(|_| normal(deviation));
        }
        for layer in initial.layers.iter_mut().chain(&mut initial.convs) {
            if let [_, gain, _, variance] = &mut layer.vectors[..] {
                gain.fill(1.0);
                variance.fill(1.0);
            }
        }
        initial.layers[0].weights.slice_mut(s![architecture.padding_inputs(), ..]).fill(0.0);
        for ramps in &mut initial.ramps {
            let deviation = INITIAL_RISES[member % INITIAL_RISES.len()] / ramps.nrows() as f32;
            ramps.columns_mut().into_iter().for_each(|mut output| output.fill(normal(deviation)));
        }
        initial
    }

    /// Every array, under the name that it is stored by.
    pub fn named_mut(&mut self) -> Vec<(String, ArrayViewMutD<'_, f32>)> {
        let mut arrays = Vec::new();
        let [convs, layers] =
            [("conv", &mut self.convs), ("layer", &mut self.layers)].map(|(kind, layers)| {
                layers.iter_mut().enumerate().map(move |(index, layer)| (kind, index, layer))
            });
        for (kind, index, layer) in convs.chain(layers) {
            let matrices = [("weights", &mut layer.weights), ("lookup", &mut layer.lookup)];
            let matrices =
                matrices.into_iter().map(|(name, array)| (name, array.view_mut().into_dyn()));
            let vectors = VECTORS
                .iter()
                .zip(&mut layer.vectors)
                .map(|((_, name), array)| (*name, array.view_mut().into_dyn()));
            let present = matrices.chain(vectors).filter(|(_, array)| !array.is_empty());
            arrays.extend(present.map(|(name, array)| (format!("{kind}{index}.{name}"), array)));
        }
        let ramps = self.ramps.iter_mut().enumerate();
        arrays.extend(
            ramps.map(|(index, array)| (format!("embedding{index}"), array.view_mut().into_dyn())),
        );
        arrays
    }
}

impl Architecture {
    /// The first layer's inputs that are always zero.
    fn padding_inputs(&self) -> std::ops::Range<usize> {
        let dense = self.records.dense;
        dense..if self.records.bins.is_empty() { dense.max(1) } else { self.first_embedded_input() }
    }

    /// How many weights λ applies to.
    pub fn weight_count(&self) -> usize {
        let layers = self.layers();
        let convs = self.conv_layers().into_iter().map(|conv| conv.over_patch());
        let in_layers: usize = layers
            .iter()
            .copied()
            .chain(convs)
            .map(|layer| (layer.inputs + layer.levels) * layer.outputs)
            .sum();
        let ramps = self.records.bins.iter().sum::<usize>() * self.embedding_width;
        in_layers - self.padding_inputs().len() * layers[0].outputs + ramps
    }
}

/// Sums over the weights that λ applies to.
#[derive(Clone, Copy, Default)]
pub struct Magnitudes {
    pub squares: f64,
    pub absolutes: f64,
}

impl Network {
    pub fn from_weights(
        architecture: &Architecture,
        mut weights: Weights,
        backend: Backend,
        role: Role,
    ) -> Self {
        let mut network = Self::zeroed(architecture, backend, role);
        let fill = |strip: &mut Strip, layer: &mut LayerWeights, place: &dyn Fn(usize) -> usize| {
            let mut values = std::mem::take(&mut strip.values);
            strip.pair_up(layer, place, |at, plain| {
                values[at].0[..plain.len()].copy_from_slice(plain)
            });
            strip.values = values;
        };
        for strip in &mut network.strips {
            fill(strip, &mut weights.layers[strip.layer], &|input| input);
        }
        for (conv, layer) in network.convs.iter_mut().zip(&mut weights.convs) {
            for strip in &mut conv.strips {
                fill(strip, layer, &|input| conv.shape.padded_input(input));
            }
        }
        if let Some(embedding) = &mut network.embedding {
            for (slots, ramps) in embedding.slots.iter().zip(&weights.ramps) {
                let values = &mut flat_mut(&mut embedding.ramps)[slots.start * ramps.ncols()..];
                values.iter_mut().zip(ramps).for_each(|(value, ramp)| *value = *ramp);
            }
        }
        network.pack();
        network
    }

    pub fn weights(&self) -> Weights {
        let mut weights = Weights::zeroed(&self.architecture);
        let read = |strip: &Strip, layer: &mut LayerWeights, place: &dyn Fn(usize) -> usize| {
            strip.pair_up(layer, place, |at, plain| {
                plain.copy_from_slice(&strip.values[at].0[..plain.len()])
            });
        };
        for strip in &self.strips {
            read(strip, &mut weights.layers[strip.layer], &|input| input);
        }
        for (conv, layer) in self.convs.iter().zip(&mut weights.convs) {
            for strip in &conv.strips {
                read(strip, layer, &|input| conv.shape.padded_input(input));
            }
        }
        if let Some(embedding) = &self.embedding {
            for (slots, ramps) in embedding.slots.iter().zip(&mut weights.ramps) {
                let values = &flat(&embedding.ramps)[slots.start * ramps.ncols()..];
                ramps.iter_mut().zip(values).for_each(|(ramp, value)| *ramp = *value);
            }
        }
        weights
    }

    fn penalized(&self) -> impl Iterator<Item = &[crate::kernel::Lanes]> {
        self.all_strips()
            .map(Strip::penalized)
            .chain(self.embedding.iter().map(|embedding| &embedding.ramps[..]))
    }

    pub fn magnitudes(&self) -> Magnitudes {
        let mut sums = Magnitudes::default();
        // Short runs keep f32's rounding out of the sums.
        dispatch!(self.backend.level, simd => for run in self.penalized().flat_map(|values| values.chunks(64)) {
            let (mut squares, mut absolutes) = (Vector::splat(simd, 0.0), Vector::splat(simd, 0.0));
            for lanes in run {
                squares = lanes.load(simd).mul_add(lanes.load(simd), squares);
                absolutes += lanes.load(simd).abs();
            }
            sums.squares += f64::from(squares.reduce_sum());
            sums.absolutes += f64::from(absolutes.reduce_sum());
        });
        sums
    }

    /// The share of the weights that are exactly zero.
    pub fn sparsity(&self) -> f64 {
        let non_zero = self.penalized().flat_map(flat).filter(|&&weight| weight != 0.0).count();
        1.0 - non_zero as f64 / self.architecture.weight_count() as f64
    }
}

impl Strip {
    /// Calls `visit` with the index of each of the strip's vectors and its numbers in `layer`.
    /// `place` is where the strip has each input of `layer`.
    fn pair_up(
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
        for ((vector, _), row) in VECTORS.into_iter().zip(&mut layer.vectors) {
            visit_row(row.as_slice_mut(), &|panel| self.vector_at(vector).start + panel);
        }
    }
}
