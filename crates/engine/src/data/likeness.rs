//! Whether rows of one group have more alike targets than chance would give.
//!
//! This is a one-way analysis of variance. With k groups of n rows in all, F is the mean square
//! between groups over that within them, and the intraclass correlation is (F − 1)/(F − 1 + n/k).
//! A class is taken as its one-hot vector.

/// A number's outliers are held within this many standard deviations, so that none decides alone.
const MAX_DEVIATIONS: f64 = 4.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Likeness {
    /// The share of the target's variance that lies between the groups.
    pub correlation: f64,
    /// How many standard errors F lies above 1.
    pub z: f64,
}

impl Likeness {
    /// Each group is its rows' targets: classes' numbers, or else standardised values.
    pub fn of(groups: impl Iterator<Item = Vec<f64>>, has_classes: bool) -> Self {
        let scatter = if has_classes { class_scatter } else { number_scatter };
        let (mut all, mut within, mut n_groups) = (Vec::new(), 0.0, 0.0);
        for mut group in groups.filter(|group| group.len() > 1) {
            within += scatter(&mut group);
            n_groups += 1.0;
            all.append(&mut group);
        }
        let n_rows = all.len() as f64;
        let between = scatter(&mut all) - within;
        if n_groups < 2.0 || between <= 0.0 {
            return Self::default();
        }
        let (between_freedom, within_freedom) = (n_groups - 1.0, n_rows - n_groups);
        let f = (between / between_freedom) / (within / within_freedom).max(1e-12);
        Self {
            correlation: (f - 1.0) / (f - 1.0 + n_rows / n_groups),
            // Fisher's z: ln F is close to normal.
            z: f.ln() / (2.0 / between_freedom + 2.0 / within_freedom).sqrt(),
        }
    }

    /// Beyond chance even as the best of many tries, and large enough to move a score.
    pub fn is_clear(self) -> bool {
        self.z >= 3.5 && self.correlation >= 0.02
    }
}

/// The sum of the squared distances from the mean.
fn number_scatter(values: &mut [f64]) -> f64 {
    let held = || values.iter().map(|value| value.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS));
    let mean = held().sum::<f64>() / values.len() as f64;
    held().map(|value| (value - mean).powi(2)).sum()
}

fn class_scatter(classes: &mut [f64]) -> f64 {
    classes.sort_unstable_by(f64::total_cmp);
    let squares = classes.chunk_by(|a, b| a == b).map(|same| (same.len() as f64).powi(2));
    classes.len() as f64 - squares.sum::<f64>() / classes.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_closed_form_of_a_small_table() {
        // The means are −1, 0 and 1, so the mean squares are 2 between and 0.5 within: F is 4.
        let groups = [vec![-1.5, -0.5], vec![-0.5, 0.5], vec![0.5, 1.5]];
        let found = Likeness::of(groups.into_iter(), false);
        assert!((found.correlation - 0.6).abs() < 1e-12);

        let [pure, mixed] = [[vec![0.0; 20], vec![1.0; 20]], [vec![0.0, 1.0], vec![1.0, 0.0]]]
            .map(|groups| Likeness::of(groups.into_iter(), true));
        assert!(pure.correlation > 0.999 && pure.is_clear() && !mixed.is_clear());
    }
}
