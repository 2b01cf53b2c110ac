//! Temperature scaling: one divisor for all logits, fitted to held-out rows.

use super::Scorer;
use crate::network::Outputs;

/// The temperature stays within this factor of 1.
const BOUND: f64 = 4.0;
/// With this many wrong rows, the fitted temperature is trusted halfway. Without errors the
/// likeliest temperature is 0, which would make the first real mistake infinitely costly.
const HALF_TRUST_ERRORS: f64 = 5.0;

pub fn fit_temperature(scorer: &Scorer, outputs: &Outputs, targets: &[f32]) -> f32 {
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
