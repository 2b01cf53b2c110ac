//! When a trial is hopeless: at a few epochs, it must stay near the slowest of the leading trials.
//!
//! The leaders set the pace, not the median trial, because the settings that learn fastest at first
//! are often those that overfit. A trial takes its hurdles along, so that it is stopped at the very
//! epoch, however short epochs are.

use fitwell_engine::StoppedBy;

use super::results::ranked;
use crate::domain::{Hurdle, Member};

const LEAST_LEADERS: usize = 3;
/// One in this many of the trials that ran to their end is a leader.
const LEADER_DIVISOR: usize = 3;
/// As multiples of the leaders' median length.
const RUNGS: [f64; 6] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0];
/// The first epochs say more about the initial weights than about the settings.
const FIRST_EPOCH: usize = 3;
/// A well-regularised trial often trails by this much and still wins. With less slack, a search did
/// no better than a random one.
const SLACK: f64 = 1.3;

pub fn hurdles(members: &[Member]) -> Vec<Hurdle> {
    let ran_to_its_end = |member: &Member| {
        let stopped_by = member.success().map(|result| result.stopped_by);
        matches!(stopped_by, Some(StoppedBy::Epochs | StoppedBy::EarlyStopping))
    };
    let complete = ranked(members).into_iter().filter(|(member, _)| ran_to_its_end(member));
    from_curves(&complete.map(|(member, _)| &member.curve[..]).collect::<Vec<_>>())
}

/// `curves` has the best trial first.
fn from_curves(curves: &[&[f64]]) -> Vec<Hurdle> {
    if curves.len() <= LEAST_LEADERS {
        return Vec::new();
    }
    let leaders = &curves[..LEAST_LEADERS.max(curves.len() / LEADER_DIVISOR)];
    let mut lengths: Vec<usize> = leaders.iter().map(|curve| curve.len()).collect();
    lengths.sort_unstable();
    let epochs = RUNGS.map(|rung| (rung * lengths[lengths.len() / 2] as f64).ceil() as usize);
    let hurdle = |epoch: usize| {
        let lowest =
            |curve: &&[f64]| curve.iter().take(epoch).copied().fold(f64::INFINITY, f64::min);
        Hurdle { epoch: epoch as u32, loss: SLACK * leaders.iter().map(lowest).fold(0.0, f64::max) }
    };
    let hurdles = epochs.into_iter().filter(|&epoch| epoch >= FIRST_EPOCH).map(hurdle);
    hurdles.filter(|hurdle| hurdle.loss.is_finite()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_leader_sets_the_pace_and_a_laggard_does_not() {
        let curves: [&[f64]; 4] = [
            &[0.9, 0.8, 0.7, 0.6, 0.4, 0.1],
            &[0.5, 0.3, 0.2, 0.2, 0.2, 0.2],
            &[0.4, 0.3, 0.35],
            &[2.0, 2.0, 2.0, 2.0, 2.0, 2.0],
        ];
        let found: Vec<_> = from_curves(&curves).iter().map(|one| (one.epoch, one.loss)).collect();
        assert_eq!(found[..3], [(3, SLACK * 0.7), (6, SLACK * 0.3), (12, SLACK * 0.3)]);
        assert!(from_curves(&curves[..3]).is_empty());
    }
}
