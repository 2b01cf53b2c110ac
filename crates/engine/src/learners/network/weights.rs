//! A network's parameters as plain arrays: what is initialised, stored and exported.

use ndarray::{Array1, Array2, ArrayViewMutD, s};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::architecture::Architecture;
use super::residual;
use super::strip::{LayerShape, LayerWeights, UNIT_PARAMS};
use crate::base::random::Key;

#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    /// Their inputs run by kernel row, kernel column and channel.
    pub convs: Vec<LayerWeights>,
    pub layers: Vec<LayerWeights>,
    /// For each embedded number, `[bin × output]`.
    pub ramps: Vec<Array2<f32>>,
}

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
                if shape.normalized { UNIT_PARAMS.len() } else { 1 }
            ],
        };
        let layers = architecture.layers().into_iter().map(zeroed);
        let convs = architecture.conv_layers().into_iter().map(|conv| zeroed(conv.over_patch()));
        let ramps = architecture
            .layout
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
        let mut normal = |std_dev: f32| std_dev * generator.sample::<f32, _>(StandardNormal);
        let depth = architecture.hidden.len();
        for (index, layer) in initial.layers.iter_mut().enumerate().filter(|_| depth > 0) {
            let gain = match index {
                _ if index == depth => 0.25,
                1.. if architecture.residual => residual::initial_scale(depth),
                _ => 1.0,
            };
            let std_dev = |inputs: usize| gain * (2.0 / inputs as f32).sqrt();
            // A looked-up column is one non-zero input, however many levels it has; its weights
            // start small, since a rare level is seldom corrected.
            let (inputs, levels) = (layer.weights.nrows(), layer.lookup.nrows());
            let lookups = if index == 0 { architecture.layout.lookups } else { 0 };
            layer.weights.mapv_inplace(|_| normal(std_dev(inputs + lookups)));
            layer.lookup.mapv_inplace(|_| normal(std_dev(inputs + levels)));
        }
        for layer in &mut initial.convs {
            let std_dev = (2.0 / layer.weights.nrows() as f32).sqrt();
            layer.weights.mapv_inplace(|_| normal(std_dev));
        }
        for layer in initial.layers.iter_mut().chain(&mut initial.convs) {
            if let [_, gamma, _, variance] = &mut layer.vectors[..] {
                gamma.fill(1.0);
                variance.fill(1.0);
            }
        }
        initial.layers[0].weights.slice_mut(s![architecture.padding_inputs(), ..]).fill(0.0);
        for ramps in &mut initial.ramps {
            let std_dev = INITIAL_RISES[member % INITIAL_RISES.len()] / ramps.nrows() as f32;
            ramps.columns_mut().into_iter().for_each(|mut output| output.fill(normal(std_dev)));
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
            let vectors = UNIT_PARAMS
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
