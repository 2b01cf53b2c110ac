//! Counts of actual against predicted classes, and the rates that follow from them.

use ndarray::Array2;

/// `[actual × predicted]`.
pub struct Confusion(pub Array2<usize>);

/// A rate with nothing to divide by is 0.
#[derive(Clone, Copy)]
pub struct Rates {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
}

impl Confusion {
    pub fn new(classes: usize, predictions: &[f32], targets: &[f32]) -> Self {
        let mut counts = Array2::zeros((classes, classes));
        for (&predicted, &actual) in predictions.iter().zip(targets) {
            counts[(actual as u16 as usize, predicted as u16 as usize)] += 1;
        }
        Self(counts)
    }

    pub fn accuracy(&self) -> f64 {
        self.0.diag().sum() as f64 / self.0.sum() as f64
    }

    pub fn rates(&self, class: usize) -> Rates {
        let (hits, actual, predicted) =
            (self.0[(class, class)], self.0.row(class).sum(), self.0.column(class).sum());
        let ratio = |above: usize, below: usize| above as f64 / below.max(1) as f64;
        Rates {
            precision: ratio(hits, predicted),
            recall: ratio(hits, actual),
            f1: ratio(2 * hits, actual + predicted),
        }
    }

    /// The mean over the classes that occur or are predicted.
    pub fn macro_rates(&self) -> Rates {
        let present = (0..self.0.nrows())
            .filter(|&class| self.0.row(class).sum() + self.0.column(class).sum() > 0);
        let rates: Vec<Rates> = present.map(|class| self.rates(class)).collect();
        let mean =
            |rate: fn(&Rates) -> f64| rates.iter().map(rate).sum::<f64>() / rates.len() as f64;
        Rates {
            precision: mean(|rates| rates.precision),
            recall: mean(|rates| rates.recall),
            f1: mean(|rates| rates.f1),
        }
    }
}
