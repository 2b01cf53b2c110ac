//! Gradient-boosted trees that leave a column alone until it gains more than chance would.
//!
//! The trees are oblivious: all nodes of a level share one split, so a row's leaf is a few bits. A
//! leaf's step is ΣG/(ΣH + λ), for the rows' gradients G and curvatures H, and a split gains the rise
//! in Σ (ΣG)²/(ΣH + λ) over the leaves. No tree is kept, only its effect on the rows.

use ndarray::Array2;

use super::bins::{Column, MAX_BINS, columns};
use super::panel::Slot;
use super::{Contender, Example, mean_loss, row_losses, unseen};
use crate::Interrupt;
use crate::data::{Data, Side};
use crate::network::{Head, Outputs};
use crate::random::{Key, Purpose};
use crate::score::Scorer;

/// Each stage's depth, and how far past chance a new column must get. A stage goes on from the best
/// round so far, so that what stumps can explain is not left to deep trees.
const STAGES: [(usize, f32); 4] = [(1, 2.0), (3, 2.0), (3, 0.8), (5, 0.8)];
const RATE: f32 = 0.2;
const L2: f32 = 3.0;
/// A stage ends after so many rounds without a gain of a 2000th.
const PATIENCE: usize = 12;
const MAX_ROUNDS: usize = 300;
/// Unused columns are looked at in one of so many rounds.
const ROUNDS_PER_LOOK: usize = 3;
const LEAST_LEAF_ROWS: usize = 6;
/// Beyond these the trees learn from a sample of the training rows.
const MAX_ROWS: usize = 50_000;
const MAX_OUTPUT_CELLS: usize = 1_000_000;
/// The cells that could be looked at in the time of one row's loss or gradient for one output.
const CELLS_PER_OUTPUT: usize = 8;

/// All that a round changes.
#[derive(Clone)]
struct Fit {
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

/// `[row × output]`, pointing downhill.
struct Slopes {
    gradients: Array2<f32>,
    curvatures: Array2<f32>,
    /// What a split at random gains in one leaf and output.
    chance: f32,
    l2: f32,
}

/// The trees, and whether they used each of the encoder's features. They look at about `budget` cells
/// at most.
pub fn fit(
    data: &Data,
    scorer: &Scorer,
    budget: usize,
    interrupt: Interrupt,
) -> (Contender, Vec<bool>) {
    let (side, outputs) = (data.held_out(), scorer.target.head().outputs());
    let n_train = MAX_ROWS.min(MAX_OUTPUT_CELLS.div_ceil(outputs));
    let train = data.train.sample(n_train, Key::new(0, Purpose::TrainSample));
    let Side { rows: unseen_rows, targets: unseen_targets } = unseen(data);
    let columns = columns(data, &[&train.rows[..], &unseen_rows].concat(), train.rows.len());
    let prior = prior(scorer, &data.class_counts);
    let start = |rows| Array2::from_shape_fn((rows, outputs), |(_, output)| prior[output]);
    let mut best = Fit {
        train: start(train.rows.len()),
        unseen: start(unseen_rows.len()),
        is_used: vec![false; columns.len()],
    };
    let mut lowest = mean_loss(scorer, &best.unseen, &side.targets);
    let mut booster = Booster { scorer, columns, targets: &train.targets, work: 0 };

    for (stage, (depth, strictness)) in STAGES.into_iter().enumerate() {
        if stage > 0 && train.rows.len() >> depth < LEAST_LEAF_ROWS {
            break;
        }
        let allowance = booster.work + budget.saturating_sub(booster.work) / (STAGES.len() - stage);
        let (mut fit, mut last_gain) = (best.clone(), 0);
        for round in 0..MAX_ROUNDS {
            if round > last_gain + PATIENCE || booster.work > allowance || interrupt() {
                break;
            }
            booster.add_tree(&mut fit, round, depth, strictness);
            let loss = mean_loss(scorer, &fit.unseen, &side.targets);
            if loss < 0.9995 * lowest {
                (lowest, last_gain, best) = (loss, round, fit.clone());
            }
        }
    }
    let mut is_used = vec![false; data.encoder.features.len()];
    for (column, used) in booster.columns.iter().zip(best.is_used) {
        is_used[column.feature] |= used;
    }
    let train_loss = mean_loss(scorer, &best.train, &train.targets);
    let n_train_dev = data.train_dev.as_ref().map_or(0, |side| side.rows.len());
    let example = Example {
        action: "use_trees".to_owned(),
        description: "Boosted trees, which fitwell does not train as a job,".to_owned(),
        job: None,
        losses: row_losses(scorer, &best.unseen, &unseen_targets).split_off(n_train_dev),
    };
    (
        Contender {
            slot: Slot::TREES,
            outputs: best.unseen,
            train_loss,
            columns: Vec::new(),
            example,
        },
        is_used,
    )
}

/// The outputs that know nothing of the features.
fn prior(scorer: &Scorer, class_counts: &[usize]) -> Vec<f32> {
    let logs: Vec<f32> = scorer.prior(class_counts).iter().map(|share| share.ln() as f32).collect();
    match scorer.target.head() {
        Head::Regression => vec![0.0],
        Head::Binary => vec![logs[1] - logs[0]],
        Head::Multiclass(_) => logs,
    }
}

impl Booster<'_> {
    fn add_tree(&mut self, fit: &mut Fit, round: usize, depth: usize, strictness: f32) {
        let slopes = self.slopes(&fit.train);
        let (n_train, outputs) = fit.train.dim();
        let mut leaves = vec![0u8; n_train + fit.unseen.nrows()];
        self.work += leaves.len() * outputs * CELLS_PER_OUTPUT;
        let grow = if outputs == 1 { Self::grow::<2> } else { Self::grow::<8> };
        grow(self, &slopes, &mut leaves, &mut fit.is_used, round, depth, strictness);

        let mut sums = vec![(0.0, slopes.l2); outputs << depth];
        let rows = slopes.gradients.outer_iter().zip(slopes.curvatures.outer_iter());
        for ((gradients, curvatures), &leaf) in rows.zip(&leaves) {
            let leaf = &mut sums[usize::from(leaf) * outputs..];
            for ((sum, gradient), curvature) in leaf.iter_mut().zip(gradients).zip(curvatures) {
                *sum = (sum.0 + gradient, sum.1 + curvature);
            }
        }
        let steps: Vec<f32> = sums.iter().map(|sum| RATE * sum.0 / sum.1).collect();
        let rows = fit.train.outer_iter_mut().chain(fit.unseen.outer_iter_mut());
        for (row, &leaf) in rows.zip(&leaves) {
            let steps = &steps[usize::from(leaf) * outputs..];
            row.into_iter().zip(steps).for_each(|(output, step)| *output += step);
        }
    }

    fn slopes(&self, outputs: &Array2<f32>) -> Slopes {
        let head = self.scorer.target.head();
        let mut gradients =
            Outputs::from_array(head, outputs.view()).into_probabilities(1.0).to_array();
        let mut curvatures = gradients.clone();
        let rows = gradients.outer_iter_mut().zip(curvatures.outer_iter_mut());
        for ((gradients, curvatures), &target) in rows.zip(self.targets) {
            let weight = self.scorer.weight(target) as f32;
            for (output, (gradient, curvature)) in gradients.into_iter().zip(curvatures).enumerate()
            {
                let (residual, hessian) = head.residual_and_hessian(output, *gradient, target);
                (*gradient, *curvature) = (weight * residual, weight * hessian);
            }
        }
        let curvature = curvatures.sum().max(1e-6);
        Slopes {
            chance: gradients.fold(0.0, |sum, gradient| sum + gradient * gradient) / curvature,
            l2: L2 * (curvature / curvatures.len() as f32).sqrt(),
            gradients,
            curvatures,
        }
    }

    /// Chooses a split for each level, by `W` − 1 of the outputs, and sorts the rows into `leaves`.
    fn grow<const W: usize>(
        &mut self,
        slopes: &Slopes,
        leaves: &mut [u8],
        is_used: &mut [bool],
        round: usize,
        depth: usize,
        strictness: f32,
    ) {
        let cells = slopes.cells::<W>(round);
        let freedom = (slopes.gradients.ncols() - 1).clamp(1, W - 1);
        // The most that chance gains in all columns and bins is like the tail of a χ².
        let tail = strictness * ((self.columns.len() as f32).ln() + 2.0);
        let mut histogram = Vec::new();
        for level in 0..depth {
            let toll = slopes.chance * (tail + (tail * (freedom << level) as f32).sqrt());
            let mut best: Option<(usize, u8, f32)> = None;
            for (index, column) in self.columns.iter().enumerate() {
                if !is_used[index] && !round.is_multiple_of(ROUNDS_PER_LOOK) {
                    continue;
                }
                histogram.clear();
                histogram.resize(MAX_BINS << level, [0.0; W]);
                for ((&bin, &leaf), cell) in column.bins.iter().zip(&*leaves).zip(&cells) {
                    add(&mut histogram[usize::from(leaf) * MAX_BINS + usize::from(bin)], cell);
                }
                self.work += (cells.len() + 2 * (column.n_bins << level)) * W.ilog2() as usize;
                let (bin, gain) = best_split(&histogram, column, slopes.l2);
                let gain = if is_used[index] { gain } else { gain - toll };
                if best.is_none_or(|(.., highest)| gain > highest) {
                    best = Some((index, bin, gain));
                }
            }
            let Some((index, split, _)) = best else { return };
            let column = &self.columns[index];
            is_used[index] = true;
            for (leaf, &bin) in leaves.iter_mut().zip(&column.bins) {
                let goes_right = if column.is_category { bin != split } else { bin > split };
                *leaf |= u8::from(goes_right) << level;
            }
        }
    }
}

impl Slopes {
    /// For each row, the gradients of `W` − 1 outputs, which take turns, and then their curvature.
    fn cells<const W: usize>(&self, round: usize) -> Vec<[f32; W]> {
        let outputs = self.gradients.ncols();
        let chosen: Vec<usize> =
            (0..outputs.min(W - 1)).map(|place| (round * (W - 1) + place) % outputs).collect();
        let cell = |row: usize| {
            let mut cell = [0.0; W];
            for (place, &output) in chosen.iter().enumerate() {
                cell[place] = self.gradients[[row, output]];
                cell[W - 1] += self.curvatures[[row, output]] / chosen.len() as f32;
            }
            cell
        };
        (0..self.gradients.nrows()).map(cell).collect()
    }
}

/// The bin to split at, and its gain over all the leaves. `histogram` is `[leaf × bin]`.
fn best_split<const W: usize>(histogram: &[[f32; W]], column: &Column, l2: f32) -> (u8, f32) {
    let worth = |sums: [f32; W]| {
        sums[..W - 1].iter().map(|sum| sum * sum).sum::<f32>() / (sums[W - 1].max(0.0) + l2)
    };
    let mut gains = [0.0; MAX_BINS];
    for leaf in histogram.chunks_exact(MAX_BINS) {
        let (mut total, mut left) = ([0.0; W], [0.0; W]);
        leaf[..column.n_bins].iter().for_each(|cell| add(&mut total, cell));
        let unsplit = worth(total);
        for (gain, cell) in gains.iter_mut().zip(&leaf[..column.n_bins - 1]) {
            if column.is_category {
                left = *cell;
            } else {
                add(&mut left, cell);
            }
            let right = std::array::from_fn(|place| total[place] - left[place]);
            *gain += worth(left) + worth(right) - unsplit;
        }
    }
    let splits = (0..).zip(gains).take(column.n_bins - 1);
    splits.max_by(|a, b| a.1.total_cmp(&b.1)).expect("a column has two bins at least")
}

#[inline(always)]
fn add<const W: usize>(sums: &mut [f32; W], cell: &[f32; W]) {
    sums.iter_mut().zip(cell).for_each(|(sum, value)| *sum += value);
}
