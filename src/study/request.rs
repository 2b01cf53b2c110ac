//! A study's body: reading it, and the checks that several kinds share.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::bias_variance::BiasVariance;
use super::cross_validation::CrossValidation;
use super::improve::Improve;
use super::search::Search;
use super::size_curve::SizeCurve;
use super::sweep::Sweep;
use super::{Method, refusal};
use crate::domain::{Kind, Problem, Result, StudyKind};

/// Changing one of these changes the rows or the loss, so the jobs could not be compared.
const DEFINE_THE_PROBLEM: [&str; 6] =
    ["split", "dataset", "target", "task", "target_transform", "diagnosis"];
const DO_NOT_TRAIN: [&str; 3] = ["name", "tags", "threads"];
/// No setting lies deeper, and a path of any depth would make a body of that depth.
const MAX_PATH_PARTS: usize = 3;
const MAX_TIME_LIMIT_S: f64 = 1e9;

/// A study's settings. In an answer the defaults are filled in, and it can be posted again.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct StudySpec {
    #[serde(flatten)]
    pub design: Design,
    /// The job to vary: a body for `POST /v1/jobs`.
    #[schema(value_type = Object)]
    pub job: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Design {
    Sweep(Sweep),
    SizeCurve(SizeCurve),
    CrossValidation(CrossValidation),
    BiasVariance(BiasVariance),
    Search(Search),
    Improve(Improve),
}

macro_rules! method {
    ($design:expr) => {
        match $design {
            Design::Sweep(method) => method,
            Design::SizeCurve(method) => method,
            Design::CrossValidation(method) => method,
            Design::BiasVariance(method) => method,
            Design::Search(method) => method,
            Design::Improve(method) => method,
        }
    };
}

impl Design {
    pub(super) fn method(&self) -> &dyn Method {
        method!(self)
    }

    pub(super) fn method_mut(&mut self) -> &mut dyn Method {
        method!(self)
    }
}

impl StudySpec {
    pub fn parse(body: Value) -> Result<Self> {
        let Value::Object(mut given) = body else {
            return Err(Problem::new(Kind::Invalid, "invalid_value", "a study is a JSON object"));
        };
        let mut required = |field: &str| {
            let missing = || refusal("missing_field", field, format!("`{field}` is required"));
            given.shift_remove(field).ok_or_else(missing)
        };
        let (kind, job) = (required("kind")?, required("job")?);
        let kind = StudyKind::deserialize(&kind)
            .map_err(|error| refusal("invalid_value", "kind", format!("`kind`: {error}")))?;
        let design = match kind {
            StudyKind::Sweep => Design::Sweep(settings(given)?),
            StudyKind::SizeCurve => Design::SizeCurve(settings(given)?),
            StudyKind::CrossValidation => Design::CrossValidation(settings(given)?),
            StudyKind::BiasVariance => Design::BiasVariance(settings(given)?),
            StudyKind::Search => Design::Search(settings(given)?),
            StudyKind::Improve => Design::Improve(settings(given)?),
        };
        Ok(Self { design, job })
    }
}

fn settings<T: Default + Serialize + DeserializeOwned>(given: Map<String, Value>) -> Result<T> {
    let defaults = json!(T::default());
    let known = || defaults.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    if let Some(name) = given.keys().find(|name| defaults.get(name).is_none()) {
        let detail = format!(
            "this kind of study takes `kind`, `job`, `{}`, but no `{name}`{}",
            known().collect::<Vec<_>>().join("`, `"),
            fitwell_engine::did_you_mean(name, known())
        );
        return Err(refusal("unknown_field", name, detail));
    }
    serde_path_to_error::deserialize(Value::Object(given)).map_err(|error| {
        let field = error.path().to_string();
        refusal("invalid_value", &field, format!("`{field}`: {}", error.inner()))
    })
}

/// `subject` is what the message calls the value.
pub(super) fn within<T: PartialOrd + Display>(
    field: &str,
    subject: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    let detail = format!("{subject} must be from {low} to {high}, but is {value}");
    Err(refusal("out_of_range", field, detail))
}

pub(super) fn check_time_limit(limit_s: Option<f64>) -> Result<()> {
    let check = |limit| within("time_limit_s", "`time_limit_s`", limit, 0.001..=MAX_TIME_LIMIT_S);
    limit_s.map_or(Ok(()), check)
}

/// Refuses a setting that a sweep or a search may not vary. Whether it exists is the planner's to say.
pub(super) fn check_variable(field: &str, path: &str) -> Result<()> {
    let first = path.split('.').next().unwrap_or_default();
    let reason = if DEFINE_THE_PROBLEM.contains(&first) {
        format!("jobs that differ in `{first}` cannot be compared")
    } else if DO_NOT_TRAIN.contains(&first) {
        "it has no effect on what is learned".to_owned()
    } else if path.split('.').count() > MAX_PATH_PARTS {
        "no setting lies that deep".to_owned()
    } else {
        return Ok(());
    };
    Err(refusal("invalid_value", field, format!("a study cannot vary `{path}`: {reason}")))
}
