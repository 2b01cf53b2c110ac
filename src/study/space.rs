//! What a search may choose from. The sampler sees each dimension as a place from 0 to 1.

use std::collections::BTreeMap;

use fitwell_engine::spec::{OptimizerKind, Penalty};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::request::within;
use super::{Base, Planner, refusal, rounded, setting, try_out};
use crate::domain::Result;

const MAX_CHOICES: usize = 50;
/// A range that spans this factor is searched on a log scale, unless it says otherwise.
const LOG_SPAN: f64 = 100.0;

/// By the setting's dotted path.
pub type Space = BTreeMap<String, Dimension>;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "expected a list of choices, or {\"min\", \"max\"} with an optional \"log\" and \"start\""
)]
pub enum Dimension {
    Choices(Vec<Value>),
    Range {
        #[serde(alias = "low")]
        min: f64,
        #[serde(alias = "high")]
        max: f64,
        /// By default, whether `max` is at least 100 times a positive `min`.
        log: Option<bool>,
        /// By default, whether the setting is a whole number.
        integer: Option<bool>,
        /// The stretch in which the first trials fall. By default the whole range.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        start: Option<[f64; 2]>,
    },
}

/// The regularisers and the learning rate, each wide enough to take in the job's own value.
///
/// The first trials pair a high rate, which makes them short, with averaged weights, which take out
/// its noise. Dropout and an ensemble make a trial long, so they are left for later.
pub fn default_space(base: &Base) -> Space {
    let (optimizer, regularization) = (&base.spec.optimizer, &base.spec.regularization);
    let mut space = Space::new();
    let mut add = |path: &str, own: f64, [min, max]: [f64; 2], start: Option<[f64; 2]>| {
        let (min, max) = (if own > 0.0 { min.min(own) } else { min }, max.max(own));
        let range = Dimension::Range { min, max, log: Some(min > 0.0), integer: None, start };
        space.insert(path.to_owned(), range);
    };
    let rate_factor = match optimizer.kind {
        OptimizerKind::Adam => 1.0,
        OptimizerKind::Sgd => 10.0 * (1.0 - optimizer.momentum),
    };
    let [low, high, highest] = [3e-4, 3e-3, 3e-2].map(|rate| rounded(rate * rate_factor));
    add("optimizer.learning_rate", optimizer.learning_rate, [low, highest], Some([high, highest]));
    add("optimizer.averaging", optimizer.averaging, [0.0, 0.3], Some([0.1, 0.1]));
    let [lambdas, likely] =
        [[1e-6, 0.1], [1e-5, 0.01]].map(|ends| ends.map(|lambda| base.in_own_scale(lambda)));
    add("regularization.lambda", regularization.lambda, lambdas, Some(likely));
    // Under SGD, decay is λ by another name.
    if optimizer.kind == OptimizerKind::Adam {
        add("regularization.weight_decay", regularization.weight_decay, [1e-3, 1.0], None);
    }
    if !base.spec.model.hidden.is_empty() {
        add("regularization.dropout", regularization.dropout, [0.0, 0.5], Some([0.0, 0.0]));
    }
    let model = &base.spec.model;
    if model.ensemble > 1 {
        let (max, start) = (model.ensemble as f64, Some([1.0, 1.0]));
        let members = Dimension::Range { min: 1.0, max, log: None, integer: None, start };
        space.insert("model.ensemble".to_owned(), members);
    }
    // On a smooth pattern and few rows, embeddings overfit more than any penalty makes up for.
    if model.embedding_bins > 0 && base.spec.features.image_shape.is_none() {
        let choices = vec![model.embedding_bins.into(), 0.into()];
        space.insert("model.embedding_bins".to_owned(), Dimension::Choices(choices));
    }
    let mut penalties = vec![Penalty::L2, Penalty::L1];
    penalties.extend(Some(regularization.penalty).filter(|own| !penalties.contains(own)));
    let penalties = penalties.into_iter().map(|penalty| json!(penalty)).collect();
    space.insert("regularization.penalty".to_owned(), Dimension::Choices(penalties));
    space
}

impl Dimension {
    /// Fills in the defaults, and tries each choice, or both ends of the range.
    pub fn settle(&mut self, path: &str, base: &Base, plan: Planner) -> Result<()> {
        let field = &format!("space.{path}");
        let check = |value: Value| try_out(plan, base.with([(path, value)]), field);
        match self {
            Self::Choices(choices) => {
                within(field, "the number of choices", choices.len(), 1..=MAX_CHOICES)?;
                choices.iter().try_for_each(|choice| check(choice.clone()).map(drop))
            }
            Self::Range { min, max, log, integer, start } => {
                if min >= max {
                    let detail = format!("`min` must be below `max`, but they are {min} and {max}");
                    return Err(refusal("out_of_range", field, detail));
                }
                if *log.get_or_insert(*min > 0.0 && *max >= LOG_SPAN * *min) && *min <= 0.0 {
                    let detail = format!("on a log scale `min` must be above 0, but is {min}");
                    return Err(refusal("out_of_range", field, detail));
                }
                if start.is_some_and(|[low, high]| ![*min, low, high, *max].is_sorted()) {
                    let detail = format!("`start` must be a stretch within {min} to {max}");
                    return Err(refusal("out_of_range", field, detail));
                }
                check(number(*min))?;
                let is_whole = setting(&check(number(*max))?.spec, path).is_u64();
                *integer = Some(is_whole || *integer == Some(true));
                Ok(())
            }
        }
    }

    pub fn n_choices(&self) -> Option<usize> {
        if let Self::Choices(choices) = self { Some(choices.len()) } else { None }
    }

    pub fn value_at(&self, place: f64) -> Value {
        match *self {
            Self::Choices(ref choices) => {
                choices[((place * choices.len() as f64) as usize).min(choices.len() - 1)].clone()
            }
            Self::Range { min, max, integer, .. } => {
                let (low, high) = self.scaled_ends();
                let value = low + place * (high - low);
                let value = if self.is_log() { value.exp() } else { value };
                // A range as narrow as 0.999 to 0.9999 needs more than three digits.
                let is_narrow = max - min < 0.2 * max.abs();
                let value = match (integer, is_narrow) {
                    (Some(true), _) => value.round(),
                    (_, true) => value,
                    (_, false) => rounded(value),
                };
                number(value.clamp(min, max))
            }
        }
    }

    /// The middle of the stretch that gives `value`, or of the nearest one.
    pub fn place_of(&self, value: &Value) -> f64 {
        if let Self::Choices(choices) = self {
            let index = choices.iter().position(|choice| is_same(choice, value)).unwrap_or(0);
            return (index as f64 + 0.5) / choices.len() as f64;
        }
        let ((low, high), value) = (self.scaled_ends(), value.as_f64().unwrap_or(0.0));
        let value = if self.is_log() { value.max(0.0).ln() } else { value };
        ((value - low) / (high - low)).clamp(0.0, 1.0)
    }

    /// The place that is `share` of the way through the stretch of the first trials.
    pub fn starting_place(&self, share: f64) -> f64 {
        let &Self::Range { start: Some(ends), .. } = self else { return share };
        let [low, high] = ends.map(|end| self.place_of(&end.into()));
        low + share * (high - low)
    }

    /// `own` itself if it lies in this dimension.
    pub fn nearest(&self, own: &Value) -> Value {
        match (self, own.as_f64()) {
            (&Self::Range { min, max, .. }, Some(own)) => number(own.clamp(min, max)),
            _ => self.value_at(self.place_of(own)),
        }
    }

    fn is_log(&self) -> bool {
        matches!(self, Self::Range { log: Some(true), .. })
    }

    /// Whole numbers get half a step beyond each end, so that the ends are as likely as the rest.
    fn scaled_ends(&self) -> (f64, f64) {
        let &Self::Range { min, max, integer, .. } = self else { return (0.0, 1.0) };
        let margin = if integer == Some(true) { 0.5 } else { 0.0 };
        if self.is_log() {
            ((min - margin).max(min / 2.0).ln(), (max + margin).ln())
        } else {
            (min - margin, max + margin)
        }
    }
}

/// Whole if it can be, since a setting that takes any number also takes that.
fn number(value: f64) -> Value {
    if value == f64::from(value as u32) { (value as u32).into() } else { value.into() }
}

/// JSON has 0 and 0.0 differ.
fn is_same(a: &Value, b: &Value) -> bool {
    a == b || a.as_f64().is_some_and(|a| b.as_f64() == Some(a))
}
