//! The metrics that look at every threshold: ROC AUC, average precision, and the best cut for F1.

use crate::loss::kind::Loss;
use crate::loss::outputs::Outputs;

/// One class's scores against the rest, each in falling order.
struct Ranking {
    positives: Vec<f32>,
    negatives: Vec<f32>,
}

/// Where the curves stand once all rows that score at least `score` are called positive.
struct Cut {
    score: f32,
    /// The positives with exactly this score.
    tied: f64,
    true_positives: f64,
    false_positives: f64,
    tied_negatives: f64,
}

impl Ranking {
    fn new(scores: impl Iterator<Item = f32>, targets: &[f32], class: usize) -> Self {
        let (mut positives, mut negatives) = (Vec::new(), Vec::with_capacity(targets.len()));
        for (score, &target) in scores.zip(targets) {
            if target == class as f32 { positives.push(score) } else { negatives.push(score) }
        }
        positives.sort_unstable_by(|a, b| b.total_cmp(a));
        // Negatives below every positive need no order, and for a good model that is most of them.
        let lowest = positives.last().copied().unwrap_or(f32::INFINITY);
        let total = negatives.len();
        negatives.retain(|&score| score >= lowest);
        negatives.sort_unstable_by(|a, b| b.total_cmp(a));
        negatives.resize(total, f32::NEG_INFINITY);
        Self { positives, negatives }
    }

    /// Logits rank as their probabilities do, without the ties that rounding to 1 would make.
    fn of_two(outputs: &Outputs, targets: &[f32], positive: usize) -> Self {
        let sign = if positive == 1 { 1.0 } else { -1.0 };
        Self::new(outputs.column(0).map(|logit| sign * logit), targets, positive)
    }

    fn cuts(&self) -> impl Iterator<Item = Cut> {
        let (mut true_positives, mut false_positives) = (0, 0);
        self.positives.chunk_by(|a, b| a == b).map(move |tied| {
            let score = tied[0];
            let above = false_positives
                + self.negatives[false_positives..]
                    .iter()
                    .take_while(|&&other| other > score)
                    .count();
            false_positives =
                above + self.negatives[above..].iter().take_while(|&&other| other == score).count();
            true_positives += tied.len();
            Cut {
                score,
                tied: tied.len() as f64,
                true_positives: true_positives as f64,
                false_positives: false_positives as f64,
                tied_negatives: (false_positives - above) as f64,
            }
        })
    }

    /// ROC AUC and average precision; NaN where the rows leave one undefined.
    fn areas(&self) -> (f64, f64) {
        let (positives, negatives) = (self.positives.len() as f64, self.negatives.len() as f64);
        let (mut ordered_pairs, mut precisions) = (0.0, 0.0);
        for cut in self.cuts() {
            ordered_pairs +=
                cut.tied * (negatives - cut.false_positives + cut.tied_negatives / 2.0);
            precisions +=
                cut.tied * cut.true_positives / (cut.true_positives + cut.false_positives);
        }
        (ordered_pairs / (positives * negatives), precisions / positives)
    }
}

/// ROC AUC and average precision: of the positive class, or the mean over the classes that occur of
/// each against the rest.
pub fn areas(outputs: Outputs, targets: &[f32], temperature: f32, positive: usize) -> (f64, f64) {
    let Loss::Multiclass(classes) = outputs.loss() else {
        return Ranking::of_two(&outputs, targets, positive).areas();
    };
    let probabilities = outputs.into_probabilities(temperature);
    let each =
        (0..classes).map(|class| Ranking::new(probabilities.column(class), targets, class).areas());
    let present: Vec<_> = each.filter(|(_, precision)| !precision.is_nan()).collect();
    let count = present.len() as f64;
    present
        .iter()
        .fold((0.0, 0.0), |means, areas| (means.0 + areas.0 / count, means.1 + areas.1 / count))
}

/// The cut on the positive class's probability that gives these rows their highest F1.
pub fn best_threshold(
    outputs: &Outputs,
    targets: &[f32],
    temperature: f32,
    positive: usize,
) -> Option<f64> {
    let ranking = Ranking::of_two(outputs, targets, positive);
    let f1 = |cut: &Cut| {
        cut.true_positives
            / (cut.true_positives + cut.false_positives + ranking.positives.len() as f64)
    };
    let best = ranking.cuts().max_by(|a, b| f1(a).total_cmp(&f1(b)))?;
    // Just under the row's own logit, so that rounding cannot put it on the other side.
    Some(1.0 / (1.0 + (1e-4 - f64::from(best.score / temperature)).exp()))
}
