//! Early stopping: which epoch is the best so far, and whether patience has run out.

use serde::{Deserialize, Serialize};

use crate::spec::StoppingRule;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stopper {
    best: Option<(u32, f64)>,
    stale_epochs: u32,
}

impl Stopper {
    /// Takes in an epoch's monitored value, lower being better. Returns whether it is the best yet.
    pub fn observe(
        &mut self,
        epoch: u32,
        lower_is_better: f64,
        rule: Option<&StoppingRule>,
    ) -> bool {
        let gain = self.best.map_or(f64::INFINITY, |(_, best)| best - lower_is_better);
        let is_stale = rule.is_some_and(|rule| gain <= rule.min_delta && epoch > rule.warmup);
        self.stale_epochs = if is_stale { self.stale_epochs + 1 } else { 0 };
        if gain > 0.0 {
            self.best = Some((epoch, lower_is_better));
        }
        gain > 0.0
    }

    pub fn best_epoch(&self) -> Option<u32> {
        self.best.map(|(epoch, _)| epoch)
    }

    pub fn is_out_of_patience(&self, rule: &StoppingRule) -> bool {
        self.stale_epochs >= rule.patience
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Metric;

    /// Returns the epoch at which training stops, if it does, and the best epoch.
    fn run(patience: u32, min_delta: f64, warmup: u32, losses: &[f64]) -> (Option<u32>, u32) {
        let (rule, mut stopper) = (
            StoppingRule { patience, min_delta, monitor: Metric::Loss, warmup },
            Stopper::default(),
        );
        let stopped = (1..).zip(losses).find(|&(epoch, &loss)| {
            stopper.observe(epoch, loss, Some(&rule));
            stopper.is_out_of_patience(&rule)
        });
        (stopped.map(|(epoch, _)| epoch), stopper.best_epoch().unwrap())
    }

    #[test]
    fn the_best_epoch_is_kept_not_the_last() {
        assert_eq!(run(2, 0.0, 0, &[0.9, 0.5, 0.6, 0.7, 0.1]), (Some(4), 2));
    }

    #[test]
    fn an_improvement_renews_the_patience_and_a_tie_does_not() {
        assert_eq!(run(2, 0.0, 0, &[0.9, 1.0, 0.8, 0.9, 0.7]), (None, 5));
        assert_eq!(run(2, 0.0, 0, &[0.5, 0.5, 0.5]), (Some(3), 1));
    }

    #[test]
    fn a_gain_under_min_delta_is_the_best_but_buys_no_time() {
        assert_eq!(run(2, 0.1, 0, &[0.9, 0.85, 0.8, 0.1]), (Some(3), 3));
    }

    #[test]
    fn warmup_epochs_do_not_count_against_the_patience() {
        assert_eq!(run(2, 0.0, 3, &[0.1, 0.2, 0.3, 0.4, 0.5, 0.6]), (Some(5), 1));
    }
}
