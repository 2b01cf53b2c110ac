//! Newton boosting (as in XGBoost) of oblivious trees (as in CatBoost), on histograms.
//!
//! All nodes at one depth share a split, so a row's leaf is a few bits. A leaf's value is ΣG/(ΣH + λ), for its
//! rows' negative gradients G and Hessians H, and a split gains the rise in Σ (ΣG)²/(ΣH + λ) over the leaves.
//! A column that no tree has used must gain more than it would by chance.

use ndarray::Array2;

use super::bins::{Column, MAX_BINS, columns};
use crate::base::interrupt::Interrupt;
use crate::base::random::{Key, Purpose};
use crate::data::prepared::Data;
use crate::loss::kind::with_loss;
use crate::loss::outputs::Outputs;
use crate::score::scorer::Scorer;

/// Each stage's depth, and how far past chance a new column must get. A stage goes on from the best
/// round so far, so that what stumps can explain is not left to deep trees.
const STAGES: [(usize, f32); 4] = [(1, 2.0), (3, 2.0), (3, 0.8), (5, 0.8)];
const LEARNING_RATE: f32 = 0.2;
const L2: f32 = 3.0;
/// A stage ends after so many rounds without a gain of a 2000th.
const PATIENCE: usize = 12;
const MAX_ROUNDS: usize = 300;
/// Unused columns are looked at in one of so many rounds.
const ROUNDS_PER_RETRY: usize = 3;
const LEAST_LEAF_ROWS: usize = 6;
/// Beyond these the trees learn from a sample of the training rows.
const MAX_ROWS: usize = 50_000;
const MAX_OUTPUT_CELLS: usize = 1_000_000;
/// The cells that could be looked at in the time of one row's loss or gradient for one output.
const CELLS_PER_OUTPUT: usize = 8;

/// All that a round changes.
#[derive(Clone)]
struct State {
    /// `[row × output]`.
    train: Array2<f32>,
    unseen: Array2<f32>,
    /// By column.
    is_used: Vec<bool>,
}

struct Booster<'a> {
    scorer: &'a Scorer,
    /// The training rows, then the unseen rows.
    columns: Vec<Column>,
    targets: &'a [f32],
    /// The cells looked at so far.
    work: usize,
}

/// `[row × output]`. The gradients are negated.
struct Gradients {
    gradients: Array2<f32>,
    hessians: Array2<f32>,
    /// What a split at random gains in one leaf and output.
    null_gain: f32,
    l2: f32,
}

pub struct Boosted {
    /// `[unseen row × output]`.
    pub outputs: Array2<f32>,
    pub train_loss: f64,
    /// For each of the encoder's features.
    pub is_used: Vec<bool>,
}

/// Stops early on the held-out rows, or after about `budget` cells of histograms.
pub fn boost(data: &Data, scorer: &Scorer, budget: usize, interrupt: Interrupt) -> Boosted {
    let (side, outputs) = (data.held_out(), scorer.target.loss().outputs());
    let n_train = MAX_ROWS.min(MAX_OUTPUT_CELLS.div_ceil(outputs));
    let train = data.train.sample(n_train, Key::new(0, Purpose::TrainSample));
    let unseen_rows = data.unseen().rows;
    let columns = columns(data, &[&train.rows[..], &unseen_rows].concat(), train.rows.len());
    let log_prior =
        scorer.prior(&data.class_counts).iter().map(|share| share.ln() as f32).collect();
    let prior = with_loss!(scorer.target.loss(), L => L::baseline(log_prior));
    let start = |rows| Array2::from_shape_fn((rows, outputs), |(_, output)| prior[output]);
    let mut best = State {
        train: start(train.rows.len()),
        unseen: start(unseen_rows.len()),
        is_used: vec![false; columns.len()],
    };
    let mut lowest = scorer.mean_loss(&best.unseen, &side.targets);
    let mut booster = Booster { scorer, columns, targets: &train.targets, work: 0 };

    for (stage, (max_depth, strictness)) in STAGES.into_iter().enumerate() {
        if stage > 0 && train.rows.len() >> max_depth < LEAST_LEAF_ROWS {
            break;
        }
        let allowance = booster.work + budget.saturating_sub(booster.work) / (STAGES.len() - stage);
        let (mut fit, mut last_gain) = (best.clone(), 0);
        for round in 0..MAX_ROUNDS {
            if round > last_gain + PATIENCE || booster.work > allowance || interrupt() {
                break;
            }
            booster.add_tree(&mut fit, round, max_depth, strictness);
            let loss = scorer.mean_loss(&fit.unseen, &side.targets);
            if loss < 0.9995 * lowest {
                (lowest, last_gain, best) = (loss, round, fit.clone());
            }
        }
    }
    let mut is_used = vec![false; data.encoder.features.len()];
    for (column, used) in booster.columns.iter().zip(best.is_used) {
        is_used[column.feature] |= used;
    }
    Boosted {
        train_loss: scorer.mean_loss(&best.train, &train.targets),
        outputs: best.unseen,
        is_used,
    }
}

impl Booster<'_> {
    fn add_tree(&mut self, fit: &mut State, round: usize, max_depth: usize, strictness: f32) {
        let of_rows = self.gradients_of(&fit.train);
        let (n_train, outputs) = fit.train.dim();
        let mut leaves = vec![0u8; n_train + fit.unseen.nrows()];
        self.work += leaves.len() * outputs * CELLS_PER_OUTPUT;
        let grow = if outputs == 1 { Self::grow::<2> } else { Self::grow::<8> };
        grow(self, &of_rows, &mut leaves, &mut fit.is_used, round, max_depth, strictness);

        let mut sums = vec![(0.0, of_rows.l2); outputs << max_depth];
        let rows = of_rows.gradients.outer_iter().zip(of_rows.hessians.outer_iter());
        for ((gradients, hessians), &leaf) in rows.zip(&leaves) {
            let leaf = &mut sums[usize::from(leaf) * outputs..];
            for ((sum, gradient), hessian) in leaf.iter_mut().zip(gradients).zip(hessians) {
                *sum = (sum.0 + gradient, sum.1 + hessian);
            }
        }
        let steps: Vec<f32> = sums.iter().map(|sum| LEARNING_RATE * sum.0 / sum.1).collect();
        let rows = fit.train.outer_iter_mut().chain(fit.unseen.outer_iter_mut());
        for (row, &leaf) in rows.zip(&leaves) {
            let steps = &steps[usize::from(leaf) * outputs..];
            row.into_iter().zip(steps).for_each(|(output, step)| *output += step);
        }
    }

    fn gradients_of(&self, outputs: &Array2<f32>) -> Gradients {
        let loss_fn = self.scorer.target.loss();
        let mut gradients =
            Outputs::from_array(loss_fn, outputs.view()).into_probabilities(1.0).to_array();
        let mut hessians = gradients.clone();
        let rows = gradients.outer_iter_mut().zip(hessians.outer_iter_mut());
        for ((gradients, hessians), &target) in rows.zip(self.targets) {
            let weight = self.scorer.weight(target) as f32;
            for (output, (gradient, hessian)) in gradients.into_iter().zip(hessians).enumerate() {
                let (residual, curvature) =
                    with_loss!(loss_fn, L => L::residual_and_hessian(output, *gradient, target));
                (*gradient, *hessian) = (weight * residual, weight * curvature);
            }
        }
        let hessian = hessians.sum().max(1e-6);
        Gradients {
            null_gain: gradients.fold(0.0, |sum, gradient| sum + gradient * gradient) / hessian,
            l2: L2 * (hessian / hessians.len() as f32).sqrt(),
            gradients,
            hessians,
        }
    }

    /// Chooses a split for each depth, by `W` − 1 of the outputs, and sorts the rows into `leaves`.
    fn grow<const W: usize>(
        &mut self,
        of_rows: &Gradients,
        leaves: &mut [u8],
        is_used: &mut [bool],
        round: usize,
        max_depth: usize,
        strictness: f32,
    ) {
        let cells = of_rows.cells::<W>(round);
        let degrees_of_freedom = (of_rows.gradients.ncols() - 1).clamp(1, W - 1);
        // The most that chance gains in all columns and bins is like the tail of a χ².
        let tail = strictness * ((self.columns.len() as f32).ln() + 2.0);
        let mut histogram = Vec::new();
        for depth in 0..max_depth {
            let new_feature_penalty =
                of_rows.null_gain * (tail + (tail * (degrees_of_freedom << depth) as f32).sqrt());
            let mut best: Option<(usize, u8, f32)> = None;
            for (index, column) in self.columns.iter().enumerate() {
                if !is_used[index] && !round.is_multiple_of(ROUNDS_PER_RETRY) {
                    continue;
                }
                histogram.clear();
                histogram.resize(MAX_BINS << depth, [0.0; W]);
                for ((&bin, &leaf), cell) in column.bins.iter().zip(&*leaves).zip(&cells) {
                    add(&mut histogram[usize::from(leaf) * MAX_BINS + usize::from(bin)], cell);
                }
                self.work += (cells.len() + 2 * (column.n_bins << depth)) * W.ilog2() as usize;
                let (bin, gain) = best_split(&histogram, column, of_rows.l2);
                let gain = if is_used[index] { gain } else { gain - new_feature_penalty };
                if best.is_none_or(|(.., highest)| gain > highest) {
                    best = Some((index, bin, gain));
                }
            }
            let Some((index, split, _)) = best else { return };
            let column = &self.columns[index];
            is_used[index] = true;
            for (leaf, &bin) in leaves.iter_mut().zip(&column.bins) {
                let goes_right = if column.is_category { bin != split } else { bin > split };
                *leaf |= u8::from(goes_right) << depth;
            }
        }
    }
}

impl Gradients {
    /// For each row, the gradients of `W` − 1 outputs, which take turns, and then their Hessian.
    fn cells<const W: usize>(&self, round: usize) -> Vec<[f32; W]> {
        let outputs = self.gradients.ncols();
        let chosen: Vec<usize> =
            (0..outputs.min(W - 1)).map(|place| (round * (W - 1) + place) % outputs).collect();
        let cell = |row: usize| {
            let mut cell = [0.0; W];
            for (place, &output) in chosen.iter().enumerate() {
                cell[place] = self.gradients[[row, output]];
                cell[W - 1] += self.hessians[[row, output]] / chosen.len() as f32;
            }
            cell
        };
        (0..self.gradients.nrows()).map(cell).collect()
    }
}

/// The bin to split at, and its gain over all the leaves. `histogram` is `[leaf × bin]`.
fn best_split<const W: usize>(histogram: &[[f32; W]], column: &Column, l2: f32) -> (u8, f32) {
    let score = |sums: [f32; W]| {
        sums[..W - 1].iter().map(|sum| sum * sum).sum::<f32>() / (sums[W - 1].max(0.0) + l2)
    };
    let mut gains = [0.0; MAX_BINS];
    for leaf in histogram.chunks_exact(MAX_BINS) {
        let (mut total, mut left) = ([0.0; W], [0.0; W]);
        leaf[..column.n_bins].iter().for_each(|cell| add(&mut total, cell));
        let unsplit = score(total);
        for (gain, cell) in gains.iter_mut().zip(&leaf[..column.n_bins - 1]) {
            if column.is_category {
                left = *cell;
            } else {
                add(&mut left, cell);
            }
            let right = std::array::from_fn(|place| total[place] - left[place]);
            *gain += score(left) + score(right) - unsplit;
        }
    }
    let splits = (0..).zip(gains).take(column.n_bins - 1);
    splits.max_by(|a, b| a.1.total_cmp(&b.1)).expect("a column has two bins at least")
}

#[inline(always)]
fn add<const W: usize>(sums: &mut [f32; W], cell: &[f32; W]) {
    sums.iter_mut().zip(cell).for_each(|(sum, value)| *sum += value);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fitwell_dataset::{Table, Values};
    use serde_json::json;

    use super::*;
    use crate::{Request, Sources, plan, prepare};

    fn uniform(column: usize) -> impl Iterator<Item = f64> {
        (0..4000).map(move |row| Key(5).with(column).with(row).unit())
    }

    /// On 30 uniform columns. It also gives the held-out loss, as losses are reported.
    fn boosted(target: Values) -> (Boosted, f64) {
        let columns =
            (0..30).map(|column| (format!("x{column}"), Values::Number(uniform(column).collect())));
        let main =
            Arc::new(Table::from_columns(columns.chain([("y".to_owned(), target)]).collect()));
        let sources = Sources { main, validation: None, test: None };
        let body = json!({"dataset": uuid::Uuid::nil(), "target": "y", "split": {"by": "rows"}});
        let spec = plan(&Request::parse(body).unwrap(), &sources).unwrap().spec;
        let data = prepare(&spec, &sources).unwrap();
        let scorer = Scorer::new(&spec, &data);
        let boosted = boost(&data, &scorer, usize::MAX / 2, &|| false);
        let loss =
            scorer.mean_loss(&boosted.outputs, &data.held_out().targets) * scorer.loss_scale();
        (boosted, loss)
    }

    #[test]
    fn steps_and_their_product_are_learned_down_to_the_noise_and_most_idle_columns_are_left() {
        let rows = uniform(1).zip(uniform(4)).zip(uniform(99));
        let target = rows
            .map(|((a, b), noise)| f64::from(a > 0.5) * (1.0 + 2.0 * f64::from(b > 0.25)) + noise);
        let (boosted, loss) = boosted(Values::Number(target.collect()));
        let used = Vec::from_iter((0..30).filter(|&column| boosted.is_used[column]));
        // The last stages let in a few columns by chance.
        assert!(used.contains(&1) && used.contains(&4) && used.len() <= 2 + 28 / 4, "{used:?}");
        // A uniform number's variance is 1/12.
        assert!((0.9..1.35).contains(&(12.0 * loss)), "{loss}");
    }

    #[test]
    fn classes_reach_their_entropy_and_noise_stays_at_the_prior() {
        let class = |(x, noise): (f64, f64)| {
            ["a", "b", "c"][if x < 0.5 { 0 } else { 1 + usize::from(noise < 0.5) }]
        };
        let (_, loss) = boosted(Values::Category(uniform(2).zip(uniform(99)).map(class).collect()));
        assert!((loss - 2f64.ln() / 2.0).abs() < 0.05, "{loss}");
        let (_, loss) = boosted(Values::Category(
            uniform(99).map(|x| if x < 0.25 { "a" } else { "b" }).collect(),
        ));
        assert!((loss + 0.25 * 0.25f64.ln() + 0.75 * 0.75f64.ln()).abs() < 0.02, "{loss}");
    }
}
