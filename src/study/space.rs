//! What a search may choose from. The sampler sees each dimension as a place from 0 to 1.

use std::collections::BTreeMap;

use fitwell_engine::spec::OptimizerKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;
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
#[serde(expecting = "expected a list of choices, or {\"min\", \"max\"} with an optional \"log\"")]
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
    },
}

/// The regularisers and the learning rate, each wide enough to take in the job's own value.
pub fn default_space(base: &Base) -> Space {
    let (optimizer, regularization) = (&base.spec.optimizer, &base.spec.regularization);
    let mut space = Space::new();
    let mut add = |path: &str, own: f64, (min, max): (f64, f64)| {
        let min = if own > 0.0 { min.min(own) } else { min };
        let range =
            Dimension::Range { min, max: max.max(own), log: Some(min > 0.0), integer: None };
        space.insert(path.to_owned(), range);
    };
    let rates = match optimizer.kind {
        OptimizerKind::Adam => (3e-4, 3e-2),
        OptimizerKind::Sgd => {
            let damping = 1.0 - optimizer.momentum;
            (rounded(3e-3 * damping), rounded(0.3 * damping))
        }
    };
    add("optimizer.learning_rate", optimizer.learning_rate, rates);
    let lambdas = (base.in_own_scale(1e-6), base.in_own_scale(0.1));
    add("regularization.lambda", regularization.lambda, lambdas);
    // Under SGD, decay is λ by another name.
    if optimizer.kind == OptimizerKind::Adam {
        add("regularization.weight_decay", regularization.weight_decay, (1e-3, 1.0));
    }
    if !base.spec.model.hidden.is_empty() {
        add("regularization.dropout", regularization.dropout, (0.0, 0.5));
    }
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
            Self::Range { min, max, log, integer } => {
                if min >= max {
                    let detail = format!("`min` must be below `max`, but they are {min} and {max}");
                    return Err(refusal("out_of_range", field, detail));
                }
                if *log.get_or_insert(*min > 0.0 && *max >= LOG_SPAN * *min) && *min <= 0.0 {
                    let detail = format!("on a log scale `min` must be above 0, but is {min}");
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
