//! `bias_variance`: refits on bootstrap samples, and splits their loss on the validation rows.
//!
//! A row's main prediction is the refits' mean, or their commonest class. Bias is the loss of that.
//! Variance is what a refit loses beyond it, so the two add up to the loss under either kind of loss.

use std::collections::BTreeMap;

use fitwell_engine::spec::Task;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::within;
use super::statistics::{Z_90, mean, variance_of_mean};
use super::{Base, Method, Planner, Records, StudyResult, try_out};
use crate::domain::{Member, Proposal, Result};

const BOOTSTRAP: &str = "split.bootstrap";
const MAX_ROUNDS: u32 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct BiasVariance {
    /// From 2 to 1,000.
    rounds: u32,
}

impl Default for BiasVariance {
    fn default() -> Self {
        Self { rounds: 30 }
    }
}

/// The estimates are `null` unless two refits succeeded.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct BiasVarianceResult {
    metric: DecomposedLoss,
    /// The refits that succeeded.
    rounds: usize,
    /// Exactly `bias` plus `variance`.
    loss: Option<Estimate>,
    /// It includes the noise of the labels.
    bias: Option<Estimate>,
    /// For classes, the net variance: `unbiased_variance` less `biased_variance`.
    variance: Option<Estimate>,
    /// Errors made by straying from a main prediction that is right.
    #[serde(skip_serializing_if = "Option::is_none")]
    unbiased_variance: Option<Estimate>,
    /// Errors avoided by straying from a main prediction that is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    biased_variance: Option<Estimate>,
    /// How often a refit strays from the main prediction.
    #[serde(skip_serializing_if = "Option::is_none")]
    disagreement: Option<Estimate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum DecomposedLoss {
    #[default]
    SquaredError,
    ErrorRate,
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
struct Estimate {
    value: f64,
    /// 90%, for the luck of both the validation rows and the resamples.
    interval: [f64; 2],
}

impl Method for BiasVariance {
    fn settle(&mut self, base: &Base, plan: Planner) -> Result<()> {
        within("rounds", "`rounds`", self.rounds, 2..=MAX_ROUNDS)?;
        base.require_validation()?;
        base.require_unset(BOOTSTRAP)?;
        // Resamples are all of one size, so one stands for the rest.
        try_out(plan, base.with([(BOOTSTRAP, 0.into())]), "job").map(drop)
    }

    fn next(&self, base: &Base, members: &[Member]) -> Option<Proposal> {
        let round = members.len() as u32;
        // Each refit also starts from its own weights, since that luck is part of the variance.
        let seed = base.spec.seed.wrapping_add(round.into());
        (round < self.rounds).then(|| base.with([(BOOTSTRAP, round.into()), ("seed", seed.into())]))
    }

    fn n_jobs(&self) -> Option<u32> {
        Some(self.rounds)
    }

    fn result(&self, base: &Base, members: &[Member], records: Records) -> Result<StudyResult> {
        let metric = match base.spec.task {
            Task::Regression => DecomposedLoss::SquaredError,
            _ => DecomposedLoss::ErrorRate,
        };
        let refits: Vec<_> = members.iter().filter(|member| member.success().is_some()).collect();
        let result = match refits[..] {
            [first, _, ..] => {
                let predictions = |round: usize| Ok(records(refits[round])?.predictions());
                decompose(metric, &records(first)?.targets(), refits.len(), &predictions)?
            }
            _ => BiasVarianceResult { metric, rounds: refits.len(), ..Default::default() },
        };
        Ok(StudyResult::BiasVariance(Box::new(result)))
    }
}

/// A round's prediction for each row. Each round is read twice, so that only one is held at a time.
type Rounds<'a> = &'a dyn Fn(usize) -> Result<Vec<f64>>;

fn decompose(
    metric: DecomposedLoss,
    targets: &[f64],
    rounds: usize,
    predictions: Rounds,
) -> Result<BiasVarianceResult> {
    let main = main_predictions(metric, targets.len(), rounds, predictions)?;
    let mut tallies: [Tally; 6] = std::array::from_fn(|_| Tally::new(rounds, targets.len()));
    for round in 0..rounds {
        for (row, predicted) in predictions(round)?.into_iter().enumerate() {
            let (main, target) = (main[row], targets[row]);
            let [loss, variance, harm, help, strays] = match metric {
                DecomposedLoss::SquaredError => {
                    [(predicted - target).powi(2), (predicted - main).powi(2), 0.0, 0.0, 0.0]
                }
                DecomposedLoss::ErrorRate => {
                    let strays = predicted != main;
                    let [loss, harm, help, strays] = [
                        predicted != target,
                        strays && main == target,
                        strays && predicted == target,
                        strays,
                    ]
                    .map(f64::from);
                    [loss, harm - help, harm, help, strays]
                }
            };
            let terms = [loss, loss - variance, variance, harm, help, strays];
            tallies.iter_mut().zip(terms).for_each(|(tally, term)| tally.add(round, row, term));
        }
    }
    let [loss, bias, variance, harm, help, strays] = tallies;
    let counts_errors = metric == DecomposedLoss::ErrorRate;
    let bias = bias.estimate(0.0);
    let variance = variance.estimate(if counts_errors { -1.0 } else { 0.0 });
    let of_classes = |tally: Tally| counts_errors.then(|| tally.estimate(0.0));
    Ok(BiasVarianceResult {
        metric,
        rounds,
        // The sum, so that rounding cannot part the two sides.
        loss: Some(Estimate { value: bias.value + variance.value, ..loss.estimate(0.0) }),
        bias: Some(bias),
        variance: Some(variance),
        unbiased_variance: of_classes(harm),
        biased_variance: of_classes(help),
        disagreement: of_classes(strays),
    })
}

/// Of classes that tie, the first.
fn main_predictions(
    metric: DecomposedLoss,
    n_rows: usize,
    rounds: usize,
    predictions: Rounds,
) -> Result<Vec<f64>> {
    let mut sums = vec![0.0; n_rows];
    let mut votes: BTreeMap<(u32, u32), u32> = BTreeMap::new();
    for round in 0..rounds {
        for (row, predicted) in predictions(round)?.into_iter().enumerate() {
            match metric {
                DecomposedLoss::SquaredError => sums[row] += predicted,
                DecomposedLoss::ErrorRate => {
                    *votes.entry((row as u32, predicted as u32)).or_default() += 1;
                }
            }
        }
    }
    let mut main: Vec<f64> = sums.into_iter().map(|sum| sum / rounds as f64).collect();
    let mut most_votes = vec![0; n_rows];
    for ((row, class), n_votes) in votes {
        if n_votes > most_votes[row as usize] {
            (most_votes[row as usize], main[row as usize]) = (n_votes, class.into());
        }
    }
    Ok(main)
}

/// A table of terms, rounds by rows, kept as its two margins.
struct Tally {
    by_round: Vec<f64>,
    by_row: Vec<f64>,
}

impl Tally {
    fn new(rounds: usize, rows: usize) -> Self {
        Self { by_round: vec![0.0; rounds], by_row: vec![0.0; rows] }
    }

    fn add(&mut self, round: usize, row: usize, term: f64) {
        self.by_round[round] += term;
        self.by_row[row] += term;
    }

    /// The mean term. Rounds and rows are drawn independently, so their errors add.
    fn estimate(self, floor: f64) -> Estimate {
        let (rounds, rows) = (self.by_round.len() as f64, self.by_row.len() as f64);
        let value = (mean(&self.by_round) / rows).max(floor);
        let variance = variance_of_mean(&self.by_round) / (rows * rows)
            + variance_of_mean(&self.by_row) / (rounds * rounds);
        let reach = Z_90 * variance.sqrt();
        Estimate { value, interval: [(value - reach).max(floor), value + reach] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Deserialize)]
    struct Case {
        counts_errors: bool,
        targets: Vec<f64>,
        predictions: Vec<Vec<f64>>,
        loss: f64,
        bias: f64,
        variance: f64,
    }

    #[test]
    fn the_same_predictions_give_the_values_of_mlxtend() {
        let cases = include_str!("../../tests/reference/mlxtend_decomposition.json");
        for case in serde_json::from_str::<Vec<Case>>(cases).unwrap() {
            let metric = match case.counts_errors {
                true => DecomposedLoss::ErrorRate,
                false => DecomposedLoss::SquaredError,
            };
            let predictions = |round: usize| Ok(case.predictions[round].clone());
            let found =
                decompose(metric, &case.targets, case.predictions.len(), &predictions).unwrap();
            // mlxtend's variance of classes is not the net one, and does not add up to the loss.
            let variance = found.disagreement.or(found.variance);
            for (found, expected) in
                [(found.loss, case.loss), (found.bias, case.bias), (variance, case.variance)]
            {
                let Estimate { value, interval: [low, high] } = found.unwrap();
                assert!((value - expected).abs() < 1e-12, "{value} for {expected}");
                assert!(low < value && value < high);
            }
        }
    }
}
