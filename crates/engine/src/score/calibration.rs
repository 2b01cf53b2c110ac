//! From logits to probabilities that hold on held-out rows: one temperature divides them all, and
//! under class weights an offset for each takes the weights' pull out again.

use ndarray::Array2;

use super::ridge;
use super::scorer::{Scored, Scorer, Scores};
use crate::loss::kind::Loss;
use crate::loss::outputs::Outputs;

/// The temperature stays within this factor of 1.
const BOUND: f64 = 4.0;
/// With this many wrong rows, the fitted temperature is trusted halfway. Without errors the
/// likeliest temperature is 0, which would make the first real mistake infinitely costly.
const HALF_TRUST_ERRORS: f64 = 5.0;

/// In theory the weights move each logit by their logarithm. Held-out rows overrule that once they
/// carry more information than this.
const OFFSET_PENALTY: f32 = 2.0;

#[derive(Clone)]
pub struct Calibration {
    pub temperature: f32,
    /// Added to each logit after the temperature. None without class weights.
    pub offsets: Vec<f32>,
}

impl Calibration {
    pub const NONE: Self = Self { temperature: 1.0, offsets: Vec::new() };

    pub fn fit(scorer: &Scorer, outputs: &Outputs, targets: &[f32]) -> Self {
        let (temperature, loss_fn) = (fit_temperature(scorer, outputs, targets), outputs.loss());
        let mut offsets: Vec<f32> = match (&scorer.class_weights[..], loss_fn) {
            ([], _) => return Self { temperature, offsets: Vec::new() },
            ([first, second], Loss::Binary) => vec![(first / second).ln()],
            (weights, _) => weights.iter().map(|weight| -weight.ln()).collect(),
        };
        let outputs = outputs.to_array() / temperature + ndarray::aview1(&offsets);
        let inputs = Array2::ones((targets.len(), 1));
        let (outputs, inputs) = (outputs.view(), inputs.view());
        let rows = ridge::Rows { loss_fn, outputs, inputs, targets, class_weights: &[] };
        let corrections = ridge::fit(&rows, &[OFFSET_PENALTY]);
        offsets.iter_mut().zip(corrections).for_each(|(offset, correction)| *offset += correction);
        Self { temperature, offsets }
    }

    /// With the offsets, and still to be divided by the temperature.
    pub fn unweighted(&self, mut outputs: Outputs) -> Outputs {
        if !self.offsets.is_empty() {
            outputs.shift(|_, output| self.offsets[output] * self.temperature);
        }
        outputs
    }

    /// The predicted class has the highest probability times this, which undoes the offsets. One for
    /// each class, or none.
    pub fn decision_weights(&self) -> Vec<f32> {
        let weights = self.offsets.iter().map(|offset| (-offset).exp());
        (self.offsets.len() == 1).then_some(1.0).into_iter().chain(weights).collect()
    }

    /// The predicted classes and `weighted_loss` follow the class weights; the scores of the
    /// probabilities do not.
    pub fn score(&self, scorer: &Scorer, outputs: Outputs, targets: &[f32]) -> Scored {
        if self.offsets.is_empty() {
            return scorer.score_fully(outputs, targets, self.temperature);
        }
        let weighted = scorer.score(&outputs, targets, self.temperature);
        let Scores { loss, roc_auc, average_precision, .. } =
            scorer.score_fully(self.unweighted(outputs), targets, self.temperature).scores;
        Scored {
            scores: Scores { loss, roc_auc, average_precision, ..weighted.scores },
            ..weighted
        }
    }
}

fn fit_temperature(scorer: &Scorer, outputs: &Outputs, targets: &[f32]) -> f32 {
    let loss = |log_temperature: f64| {
        let (losses, _) = outputs.losses_and_predictions(targets, log_temperature.exp() as f32);
        scorer.weighted_mean(&losses, targets)
    };
    // The loss is convex in 1/temperature, so it has one valley.
    let (mut low, mut high) = (-BOUND.ln(), BOUND.ln());
    for _ in 0..10 {
        let middle = (low + high) / 2.0;
        if loss(middle - 0.01) < loss(middle + 0.01) { high = middle } else { low = middle }
    }
    let (_, predictions) = outputs.losses_and_predictions(targets, 1.0);
    let errors =
        predictions.iter().zip(targets).filter(|(predicted, actual)| predicted != actual).count()
            as f64;
    ((low + high) / 2.0 * errors / (errors + HALF_TRUST_ERRORS)).exp() as f32
}
