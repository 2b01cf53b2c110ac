//! What a model knows of the entities that it was trained on, when the split holds entities out.
//!
//! The network never reads the entity, so its scores hold for new ones. Afterwards each training
//! entity gets a correction of its own, a·1 + b·x over the first inputs x, fitted to the network's
//! errors on its rows: the random intercepts and slopes of a mixed model. A new entity gets none.

use ndarray::{Array2, Array3, ArrayView1, Axis, s};

use crate::base::random::Key;
use crate::data::prepared::Data;
use crate::features::encoder::Encoded;
use crate::kernel::RowMatrix;
use crate::loss::outputs::Outputs;
use crate::onnx::graph::Value;
use crate::score::ridge;
use crate::score::scorer::Scorer;

const MAX_SLOPES: usize = 24;
/// There are fewer slopes where more would make the table larger than this.
const MAX_COEFFICIENTS: usize = 4_000_000;
/// The penalties are chosen on the entities that make up about this many outputs.
const TUNING_OUTPUTS: usize = 20_000;
/// Tried in turn for as long as each does better.
const PENALTIES: [f32; 10] = [1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03];

pub struct EntityEffects {
    /// `[entity × (1 + input) × output]`, added to the outputs before any temperature.
    pub coefficients: Array3<f32>,
}

struct Fitter<'a> {
    data: &'a Data,
    scorer: &'a Scorer,
    /// `[training row × output]`, after the temperature.
    outputs: Array2<f32>,
    n_slopes: usize,
}

impl EntityEffects {
    /// `outputs` are those of the training rows. `None` if the encoded rows have no entity.
    pub fn fit(
        data: &Data,
        scorer: &Scorer,
        outputs: impl FnOnce() -> Outputs,
        temperature: f32,
    ) -> Option<Self> {
        let (place, n_entities) = data.encoder.entity()?;
        let mut rows_of = vec![Vec::new(); n_entities];
        for &row in &data.train.rows {
            if let entity @ 0.0.. = data.encoded.row(row)[place] {
                rows_of[entity as usize].push(row);
            }
        }
        let n_outputs = scorer.target.loss().outputs();
        let room = (MAX_COEFFICIENTS / (n_entities * n_outputs).max(1)).saturating_sub(1);
        let n_slopes = data.encoder.layout.dense.min(MAX_SLOPES).min(room);
        let fitter = Fitter { data, scorer, outputs: outputs().to_array() / temperature, n_slopes };

        let penalties = fitter.choose_penalties(&rows_of);
        let n_kept = if penalties[1].is_finite() { 1 + n_slopes } else { 1 };
        let mut coefficients = Array3::zeros((n_entities, n_kept, n_outputs));
        for (mut own, rows) in coefficients.outer_iter_mut().zip(&rows_of) {
            own.assign(&(&fitter.fit(rows, penalties).slice(s![..n_kept, ..]) * temperature));
        }
        Some(Self { coefficients })
    }

    /// `outputs` are those of `rows`, whose entities are at `place` in their encoded rows.
    pub fn add_to(&self, outputs: &mut Outputs, encoded: &RowMatrix, rows: &[u32], place: usize) {
        outputs.shift(|row, output| {
            let record = encoded.row(rows[row]);
            let entity @ 0.0.. = record[place] else { return 0.0 };
            let own = self.coefficients.slice(s![entity as usize, .., output]);
            own[0] + own.slice(s![1..]).dot(&ArrayView1::from(&record[..own.len() - 1]))
        });
    }

    /// `[n, outputs]`, for the entities of these `codes`.
    pub fn to_onnx<'g>(&self, codes: Value<'g>, encoded: &Encoded<'g>) -> Value<'g> {
        let (graph, mut table) = (encoded.graph, self.coefficients.clone());
        let (_, n_inputs, n_outputs) = table.dim();
        let of_a_new_entity = Array2::zeros((n_inputs, n_outputs));
        table.push(Axis(0), of_a_new_entity.view()).expect("it has the others' shape");
        let intercepts = codes.look_up(graph.constant(table.slice(s![.., 0, ..])));
        if n_inputs == 1 {
            return intercepts;
        }
        let inputs = encoded.dense_at(0..n_inputs - 1);
        let derivatives = codes.look_up(graph.constant(table.slice(s![.., 1.., ..])));
        intercepts
            + inputs.op("Unsqueeze", [graph.vector([1i64])]).op("MatMul", [derivatives]).flatten()
    }
}

impl Fitter<'_> {
    /// The intercepts' λ and the slopes' that best predict a quarter of each entity's rows from
    /// the rest.
    fn choose_penalties(&self, rows_of: &[Vec<u32>]) -> [f32; 2] {
        let step = self.outputs.len().div_ceil(TUNING_OUTPUTS);
        let is_fitted = |&row: &u32| Key(0).with(row as usize).unit() >= 0.25;
        let halves: Vec<(Vec<u32>, Vec<u32>)> = (rows_of.iter().step_by(step))
            .map(|rows| rows.iter().copied().partition(is_fitted))
            .collect();
        let loss = |penalties: [f32; 2]| -> f64 {
            let of_entity = |(fitted, scored): &(Vec<u32>, Vec<u32>)| {
                let (outputs, inputs, targets) = self.gather(scored);
                let outputs = outputs + inputs.dot(&self.fit(fitted, penalties));
                let outputs = Outputs::from_array(self.scorer.target.loss(), outputs.view());
                let (losses, _) = outputs.losses_and_predictions(&targets, 1.0);
                let weighted = losses.iter().zip(&targets);
                weighted.map(|(&loss, &of)| f64::from(loss) * self.scorer.weight(of)).sum::<f64>()
            };
            halves.iter().map(of_entity).sum()
        };
        let mut best = [f32::INFINITY; 2];
        let mut lowest = loss(best);
        for which in 0..2 {
            for penalty in PENALTIES {
                let mut tried = best;
                tried[which] = penalty;
                let reached = loss(tried);
                if reached >= lowest {
                    break;
                }
                (best, lowest) = (tried, reached);
            }
        }
        best
    }

    fn fit(&self, rows: &[u32], [intercept, slope]: [f32; 2]) -> Array2<f32> {
        let (outputs, inputs, targets) = self.gather(rows);
        let rows = ridge::Rows {
            loss_fn: self.scorer.target.loss(),
            outputs: outputs.view(),
            inputs: inputs.view(),
            targets: &targets,
            class_weights: &self.scorer.class_weights,
        };
        let mut penalties = vec![slope; 1 + self.n_slopes];
        penalties[0] = intercept;
        ridge::fit(&rows, &penalties)
    }

    /// The rows' outputs, their inputs after a 1 for the intercept, and their targets.
    fn gather(&self, rows: &[u32]) -> (Array2<f32>, Array2<f32>, Vec<f32>) {
        let places: Vec<usize> = rows.iter().map(|&row| row as usize).collect();
        let input = |(row, input): (usize, usize)| match input {
            0 => 1.0,
            _ => self.data.encoded.row(rows[row])[input - 1],
        };
        (
            self.outputs.select(Axis(0), &places),
            Array2::from_shape_fn((rows.len(), 1 + self.n_slopes), input),
            places.iter().map(|&row| self.data.train.targets[row]).collect(),
        )
    }
}
