//! `search`: trials whose settings a tree-structured Parzen estimator draws from the trials so far.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tpe::TpeOptimizerBuilder;
use utoipa::ToSchema;

use super::pruning::hurdles;
use super::request::{check_time_limit, check_variable, within};
use super::results::{JobSummary, best, ranked};
use super::space::{Dimension, Space, default_space};
use super::{Base, Method, Planner, Records, StudyResult, setting, try_out};
use crate::domain::{Member, Proposal, Result, Status};

const DEFAULT_TRIALS: u32 = 30;
const MAX_TRIALS: u32 = 1000;
const MAX_DIMENSIONS: usize = 20;
/// Until this many trials have ended, draws go by no results.
const STARTUP_TRIALS: usize = 6;
/// The best share of the trials, near which the sampler draws.
const GOOD_SHARE: f64 = 0.2;
/// Of these draws the most promising is tried. With the usual 24, a short search settles too soon.
const CANDIDATES: usize = 5;
/// However many workers there are, a search takes this many turns, so that later trials can learn.
const LEAST_TURNS: u32 = 4;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Search {
    /// Up to 20 settings by dotted path. By default the regularisers and the learning rate.
    #[schema(value_type = Option<std::collections::BTreeMap<String, Dimension>>)]
    space: Option<Space>,
    /// Up to 1,000. By default 30, or with a time limit as many as fit.
    #[schema(default = json!(DEFAULT_TRIALS))]
    trials: Option<u32>,
    /// By the clock, from the start of the first trial.
    time_limit_s: Option<f64>,
    sampler: Sampler,
    /// Stops a trial that trails all the leading ones.
    prune: bool,
    /// Of the sampler.
    seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Sampler {
    Tpe,
    Random,
}

impl Default for Search {
    fn default() -> Self {
        let sampler = Sampler::Tpe;
        Self { space: None, trials: None, time_limit_s: None, sampler, prune: true, seed: 0 }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SearchResult {
    trials: Vec<Trial>,
    /// The trial with the lowest validation loss.
    best: Option<Trial>,
}

#[derive(Debug, Serialize, ToSchema)]
struct Trial {
    /// By dotted path.
    #[schema(value_type = Object)]
    parameters: Map<String, Value>,
    #[serde(flatten)]
    job: JobSummary,
}

impl Method for Search {
    fn settle(&mut self, base: &Base, plan: Planner) -> Result<()> {
        check_time_limit(self.time_limit_s)?;
        if self.time_limit_s.is_none() {
            self.trials.get_or_insert(DEFAULT_TRIALS);
        }
        within("trials", "`trials`", self.max_trials(), 1..=MAX_TRIALS)?;
        base.require_validation()?;
        let space = self.space.get_or_insert_with(|| default_space(base));
        within("space", "the number of settings in `space`", space.len(), 1..=MAX_DIMENSIONS)?;
        for (path, dimension) in space.iter_mut() {
            check_variable(&format!("space.{path}"), path)?;
            dimension.settle(path, base, plan)?;
        }
        // Each is fine alone. A pair that clashes only here and there costs just those trials.
        try_out(plan, self.first_trial(base), "space")?;
        let split = &base.spec.split;
        // In these cases two trials' curves are not of one and the same loss.
        self.prune &= split.fold.is_none()
            && split.bootstrap.is_none()
            && !self.dimensions().any(|(path, _)| path.starts_with("class_weights"));
        Ok(())
    }

    fn next(&self, base: &Base, members: &[Member]) -> Option<Proposal> {
        let n_open = members.iter().filter(|member| !member.status.has_ended()).count();
        let max_open = (self.max_trials() / LEAST_TURNS) as usize;
        let is_learning = self.sampler == Sampler::Tpe && n_open >= max_open.max(STARTUP_TRIALS);
        if members.len() >= self.max_trials() as usize || is_learning {
            return None;
        }
        if members.is_empty() {
            return Some(self.first_trial(base));
        }
        let mut random = StdRng::seed_from_u64(self.seed.rotate_left(32) ^ members.len() as u64);
        let failed = members.iter().filter(|member| member.status == Status::Failed);
        let mut seen = ranked(members);
        seen.extend(failed.map(|member| (member, f64::INFINITY)));
        let is_informed = seen.len() >= STARTUP_TRIALS;
        let mut strata = StdRng::seed_from_u64(self.seed.rotate_left(32));
        let draws = self.dimensions().map(|(path, dimension)| {
            let place = |member: &Member| dimension.place_of(&member.proposal.changes[path]);
            let seen = seen.iter().map(|&(member, loss)| (place(member), loss));
            let drawn = match self.sampler {
                Sampler::Random => None,
                Sampler::Tpe if is_informed => draw(dimension, seen, &mut random),
                Sampler::Tpe => spread(members.len() - 1, &mut strata, &mut random)
                    .map(|share| dimension.starting_place(share)),
            };
            (path, dimension.value_at(drawn.unwrap_or_else(|| random.random())))
        });
        let hurdles = if self.prune { hurdles(members) } else { Vec::new() };
        Some(Proposal { hurdles, ..base.with(draws) })
    }

    fn n_jobs(&self) -> Option<u32> {
        self.trials
    }

    fn result(&self, _: &Base, members: &[Member], _: Records) -> Result<StudyResult> {
        let trial = |member: &Member| Trial {
            parameters: member.proposal.changes.clone(),
            job: member.into(),
        };
        let trials = members.iter().map(trial).collect();
        Ok(StudyResult::Search(Box::new(SearchResult { trials, best: best(members).map(trial) })))
    }

    /// A trial that waits was drawn without the results that come in meanwhile.
    fn max_queued(&self) -> usize {
        1
    }

    fn time_limit_s(&self) -> Option<f64> {
        self.time_limit_s
    }

    fn needs_curves(&self) -> bool {
        self.prune
    }
}

impl Search {
    fn max_trials(&self) -> u32 {
        self.trials.unwrap_or(MAX_TRIALS)
    }

    fn dimensions(&self) -> impl Iterator<Item = (&str, &Dimension)> {
        self.space.iter().flatten().map(|(path, dimension)| (path.as_str(), dimension))
    }

    /// The job's own settings, as far as the space has them.
    fn first_trial(&self, base: &Base) -> Proposal {
        let own = |(path, dimension): (_, &Dimension)| {
            (path, dimension.nearest(&setting(&base.spec, path)))
        };
        base.with(self.dimensions().map(own))
    }
}

/// Start-up draw number `index`, from 0 to 1. Each falls in another part of that range, in an order
/// that `strata` gives, so that the first trials cannot crowd together (a Latin hypercube).
fn spread(index: usize, strata: &mut StdRng, random: &mut StdRng) -> Option<f64> {
    let mut stretches: Vec<usize> = (0..STARTUP_TRIALS - 1).collect();
    stretches.shuffle(strata);
    Some((*stretches.get(index)? as f64 + random.random::<f64>()) / stretches.len() as f64)
}

/// A place that is likelier among the good trials than among the rest. `seen` has places and losses.
fn draw(
    dimension: &Dimension,
    seen: impl Iterator<Item = (f64, f64)>,
    random: &mut StdRng,
) -> Option<f64> {
    let (estimator, width) = match dimension.n_choices() {
        Some(n_choices) => (tpe::histogram_estimator(), n_choices as f64),
        None => (tpe::parzen_estimator(), 1.0),
    };
    let range = tpe::range(0.0, width).ok()?;
    let mut sampler = TpeOptimizerBuilder::new()
        .gamma(GOOD_SHARE)
        .candidates(CANDIDATES)
        .build(estimator, range)
        .ok()?;
    for (place, loss) in seen {
        // The range leaves out its upper end, and a choice is told by its index.
        let point = (place * width).min(width.next_down());
        sampler.tell(dimension.n_choices().map_or(point, |_| point.floor()), loss).ok()?;
    }
    let point = sampler.ask(random).ok()?;
    Some(dimension.n_choices().map_or(point, |_| (point.floor() + 0.5) / width))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_draws_cover_the_range() {
        let mut random = StdRng::seed_from_u64(0);
        let places =
            (0..).map_while(|index| spread(index, &mut StdRng::seed_from_u64(1), &mut random));
        let mut fifths: Vec<_> = places.map(|place| (5.0 * place) as u8).collect();
        fifths.sort_unstable();
        assert_eq!(fifths, [0, 1, 2, 3, 4]);
    }

    #[test]
    fn draws_gather_where_the_loss_is_low() {
        let range = Dimension::Range { min: 0.0, max: 1.0, log: None, integer: None, start: None };
        let choices = Dimension::Choices((0..5).map(|choice| json!(choice)).collect());
        for dimension in [range, choices] {
            let seen = (0..=40).map(|step| f64::from(step) / 40.0);
            let seen = seen.map(|place| (place, (place - 0.7).abs()));
            let mut random = StdRng::seed_from_u64(0);
            let draws = (0..50).map(|_| draw(&dimension, seen.clone(), &mut random).unwrap());
            assert!(draws.filter(|place| (0.6..0.8).contains(place)).count() >= 40);
        }
    }
}
