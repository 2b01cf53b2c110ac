//! The metrics of a model's outputs. Each follows scikit-learn's function of the same name.

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::confusion::Confusion;
use super::ranking;
use crate::data::prepared::Data;
use crate::data::target::Target;
use crate::loss::kind::Loss;
use crate::loss::outputs::Outputs;
use crate::spec::{Metric, Spec};

/// Classes have `accuracy` to `average_precision`; numbers have `rmse`, `mae` and `r2`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Scores {
    /// Mean cross-entropy in nats, or mean squared error.
    pub loss: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weighted_loss: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub precision: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recall: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub f1: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roc_auc: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub average_precision: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rmse: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mae: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r2: Option<f64>,
}

impl Scores {
    /// The loss that training, early stopping and the diagnosis go by.
    pub fn cost(&self) -> f64 {
        self.weighted_loss.unwrap_or(self.loss)
    }

    /// `metric`, signed so that lower is better.
    pub(crate) fn lower_is_better(&self, metric: Metric) -> f64 {
        let negated = |score: Option<f64>| score.map(|score| -score);
        let value = match metric {
            Metric::Loss | Metric::WeightedLoss => Some(self.cost()),
            Metric::Rmse => self.rmse,
            Metric::Mae => self.mae,
            Metric::Accuracy => negated(self.accuracy),
            Metric::Precision => negated(self.precision),
            Metric::Recall => negated(self.recall),
            Metric::F1 => negated(self.f1),
            Metric::RocAuc => negated(self.roc_auc),
            Metric::AveragePrecision => negated(self.average_precision),
            Metric::R2 => negated(self.r2),
        };
        // A metric that these rows leave undefined, such as the AUC of one class, cannot choose.
        value.filter(|value| value.is_finite()).unwrap_or(self.cost())
    }
}

/// All that turns a network's outputs into scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scorer {
    pub target: Target,
    /// Of two classes.
    pub positive: usize,
    /// One for each class, or none.
    pub class_weights: Vec<f32>,
}

/// Scores with the rows behind them.
pub(crate) struct Scored {
    pub scores: Scores,
    /// A regression's are of the standardised target.
    pub losses: Vec<f32>,
    pub predictions: Vec<f32>,
}

impl Scorer {
    pub fn new(spec: &Spec, data: &Data) -> Self {
        let (target, checked) = (data.target.clone(), "the plan checked the classes");
        let positive = spec
            .positive_class
            .as_ref()
            .map_or(0, |name| target.find_class("", name).expect(checked));
        let class_weights =
            target.class_weights(spec.class_weights.as_ref(), &data.class_counts).expect(checked);
        Self { target, positive, class_weights }
    }

    /// What a row with this target weighs.
    pub fn weight(&self, target: f32) -> f64 {
        if self.class_weights.is_empty() { 1.0 } else { self.class_weights[target as usize].into() }
    }

    /// Each class's (weighted) share of the training rows. A class that has none counts half a row,
    /// which keeps its loss finite.
    pub fn prior(&self, class_counts: &[usize]) -> Vec<f64> {
        let masses = (0..)
            .zip(class_counts)
            .map(|(class, &count): (u32, _)| (count as f64).max(0.5) * self.weight(class as f32));
        let total: f64 = masses.clone().sum();
        masses.map(|mass| mass / total).collect()
    }

    /// The reported loss over that of the network, which predicts a standardised target.
    pub fn loss_scale(&self) -> f64 {
        self.target.std_dev.powi(2)
    }

    /// Everything but the metrics that need a sort.
    pub fn score(&self, outputs: &Outputs, targets: &[f32], temperature: f32) -> Scored {
        let (losses, predictions) = outputs.losses_and_predictions(targets, temperature);
        Scored { scores: self.summarise(&losses, &predictions, targets), losses, predictions }
    }

    /// With `roc_auc` and `average_precision`.
    pub fn score_fully(&self, outputs: Outputs, targets: &[f32], temperature: f32) -> Scored {
        let mut scored = self.score(&outputs, targets, temperature);
        if outputs.loss() != Loss::Regression {
            let (roc_auc, average_precision) =
                ranking::areas(outputs, targets, temperature, self.positive);
            (scored.scores.roc_auc, scored.scores.average_precision) =
                (Some(roc_auc), Some(average_precision));
        }
        scored
    }

    pub fn summarise(&self, losses: &[f32], predictions: &[f32], targets: &[f32]) -> Scores {
        let rows = targets.len() as f64;
        let loss = sum(losses) / rows * self.loss_scale();
        if self.target.classes.is_empty() {
            let (mut squared, mut absolute, mut offsets, mut squared_offsets) =
                (0.0, 0.0, 0.0, 0.0);
            let origin = self.target.decode(targets[0]);
            for (&prediction, &target) in predictions.iter().zip(targets) {
                let truth = self.target.decode(target);
                let error = self.target.decode(prediction) - truth;
                (squared, absolute) = (squared + error * error, absolute + error.abs());
                (offsets, squared_offsets) =
                    (offsets + (truth - origin), squared_offsets + (truth - origin).powi(2));
            }
            let r2 = 1.0 - squared / (squared_offsets - offsets * offsets / rows);
            return Scores {
                loss,
                rmse: Some((squared / rows).sqrt()),
                mae: Some(absolute / rows),
                r2: Some(r2),
                ..Scores::default()
            };
        }
        let confusion = Confusion::new(self.target.classes.len(), predictions, targets);
        let rates = if self.target.loss() == Loss::Binary {
            confusion.rates(self.positive)
        } else {
            confusion.macro_rates()
        };
        Scores {
            loss,
            weighted_loss: (!self.class_weights.is_empty())
                .then(|| self.weighted_mean(losses, targets)),
            accuracy: Some(confusion.accuracy()),
            precision: Some(rates.precision),
            recall: Some(rates.recall),
            f1: Some(rates.f1),
            ..Scores::default()
        }
    }

    /// `outputs` is `[row × output]`, of which as many rows count as there are `targets`.
    pub fn row_losses(&self, outputs: &Array2<f32>, targets: &[f32]) -> Vec<f32> {
        let outputs =
            Outputs::from_array(self.target.loss(), outputs.slice(s![..targets.len(), ..]));
        outputs.losses_and_predictions(targets, 1.0).0
    }

    pub fn mean_loss(&self, outputs: &Array2<f32>, targets: &[f32]) -> f64 {
        self.weighted_mean(&self.row_losses(outputs, targets), targets)
    }

    pub fn weighted_mean(&self, values: &[f32], targets: &[f32]) -> f64 {
        let weighted = values
            .iter()
            .zip(targets)
            .map(|(&value, &target)| (f64::from(value), self.weight(target)));
        let (total, weights) = weighted
            .fold((0.0, 0.0), |sums, (value, weight)| (sums.0 + value * weight, sums.1 + weight));
        total / weights
    }
}

/// In f64, as eight sums that the compiler can keep in vectors.
fn sum(values: &[f32]) -> f64 {
    let (groups, rest) = values.as_chunks::<8>();
    let sums = groups
        .iter()
        .fold([0.0; 8], |sums, group| std::array::from_fn(|at| sums[at] + f64::from(group[at])));
    sums.into_iter().chain(rest.iter().map(|&value| f64::from(value))).sum()
}
