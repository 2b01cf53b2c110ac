//! Extends a size curve. With N the largest size measured, the loss on n rows is taken to be
//!
//! L(n) = L(N) · [(1 − s) + s · (n/N)^−b],
//!
//! where s is the share of L(N) that more rows could remove, and b is how fast they do. A few noisy
//! points cannot settle s and b, so every pair on a grid has a say, by how well it fits ln L.

use super::statistics::Z_90;

const N_SHARES: u32 = 50;
/// The exponent runs over these tenths.
const EXPONENTS: std::ops::RangeInclusive<u32> = 2..=15;
/// Before any point is seen, ln L(N) is thought to scatter between runs by this much, with the
/// weight of this many points.
const PRIOR_SCATTER: f64 = 0.03;
const PRIOR_POINTS: f64 = 2.0;
/// A real curve is no exact power law: this share of the change that is forecast counts as doubt.
const MISFIT: f64 = 0.25;
/// Keeps the logarithm of a perfect fit finite.
const LEAST_LOSS: f64 = 1e-300;

pub struct Curve {
    largest_rows: f64,
    /// The sum of the points' weights.
    support: f64,
    candidates: Vec<Candidate>,
}

struct Candidate {
    share: f64,
    exponent: f64,
    /// ln L(N).
    level: f64,
    /// The variance of one run's ln L(N).
    scatter: f64,
    likelihood: f64,
}

fn log_shape(share: f64, exponent: f64, size: f64) -> f64 {
    (1.0 - share + share * size.powf(-exponent)).ln()
}

impl Curve {
    /// From pairs of rows and loss, by rising rows. `None` unless there are two sizes.
    pub fn fit(points: &[(f64, f64)]) -> Option<Self> {
        let largest_rows = points.last()?.0;
        if points[0].0 == largest_rows {
            return None;
        }
        // A point's size is also its weight: a small run is noisier, and further from the question.
        let points: Vec<_> = (points.iter())
            .map(|&(rows, loss)| (rows / largest_rows, loss.max(LEAST_LOSS).ln()))
            .collect();
        let support: f64 = points.iter().map(|&(size, _)| size).sum();
        let freedom = PRIOR_POINTS + points.len() as f64 - 1.0;
        let candidate = |share: f64, exponent: f64| {
            let levels = || {
                points.iter().map(|&(size, loss)| (size, loss - log_shape(share, exponent, size)))
            };
            let level = levels().map(|(weight, level)| weight * level).sum::<f64>() / support;
            let misses: f64 = levels().map(|(weight, own)| weight * (own - level).powi(2)).sum();
            let squares = PRIOR_POINTS * PRIOR_SCATTER.powi(2) + misses;
            // With the unknown scatter integrated out, the likelihood is Student's.
            let likelihood = -freedom / 2.0 * squares.ln();
            Candidate { share, exponent, level, scatter: squares / (freedom - 1.0), likelihood }
        };
        let mut candidates = Vec::new();
        // Squared, because a curve that is nearly flat is common, and needs the finer steps.
        for share in (0..=N_SHARES).map(|step| (f64::from(step) / f64::from(N_SHARES)).powi(2)) {
            candidates.extend(EXPONENTS.map(|tenths| candidate(share, f64::from(tenths) / 10.0)));
        }
        let highest = candidates.iter().map(|one| one.likelihood).fold(f64::MIN, f64::max);
        candidates.iter_mut().for_each(|one| one.likelihood = (one.likelihood - highest).exp());
        Some(Self { largest_rows, support, candidates })
    }

    /// The loss and its 90% interval. `luck` is the standard error of a validation loss as a share of
    /// it: all points have the same validation rows, so their scatter does not show it.
    pub fn at(&self, rows: f64, luck: f64) -> (f64, [f64; 2]) {
        let size = rows / self.largest_rows;
        let change = |one: &Candidate| log_shape(one.share, one.exponent, size);
        let total: f64 = self.candidates.iter().map(|one| one.likelihood).sum();
        let expected = |of: &dyn Fn(&Candidate) -> f64| {
            self.candidates.iter().map(|one| one.likelihood * of(one)).sum::<f64>() / total
        };
        let centre = expected(&|one| one.level + change(one));
        let variance = expected(&|one| {
            (one.level + change(one) - centre).powi(2)
                + one.scatter * (1.0 / self.support + 1.0 / size)
                + (MISFIT * change(one)).powi(2)
        });
        let reach = Z_90 * (variance + luck * luck).sqrt();
        (centre.exp(), [(centre - reach).exp(), (centre + reach).exp()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_law_is_extended_and_doubt_grows_with_distance() {
        let laws: [fn(f64) -> f64; 3] =
            [|rows| 0.2 + 6.0 * rows.powf(-0.5), |rows| 0.3 + 30.0 / rows, |_| 0.69];
        for law in laws {
            let points = [50.0, 100.0, 250.0, 500.0, 1000.0].map(|rows| (rows, law(rows)));
            let curve = Curve::fit(&points).unwrap();
            let [near, far] = [2000.0, 10_000.0].map(|rows| {
                let (loss, [low, high]) = curve.at(rows, 0.0);
                assert!((loss / law(rows) - 1.0).abs() < 0.1, "{loss} for {}", law(rows));
                assert!((low..high).contains(&law(rows)));
                high / low
            });
            assert!(far > near || law(1.0) == law(2.0));
        }
    }

    #[test]
    fn one_size_is_no_curve() {
        assert!(Curve::fit(&[(100.0, 0.5), (100.0, 0.4)]).is_none());
        assert!(Curve::fit(&[]).is_none());
    }
}
