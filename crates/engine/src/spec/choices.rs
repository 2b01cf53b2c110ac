//! The settings that are one of several things.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::openapi::schema::{ObjectBuilder, OneOfBuilder, Type};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($(#[$variant_doc])* $variant),* }
    )*};
}

choices! {
    /// `tuned` is our best recipe, scaled to the data. `plain` is the textbook network.
    Preset { Tuned, Plain }
    Task { Auto, Classification, Regression }
    TargetTransform { None, Log }
    /// `auto` looks for the table's own sides, entities, time and copies. `rows` is a plain shuffle,
    /// and `copies` one that keeps the copies of a row together.
    SplitBy { Auto, Rows, Copies }
    /// `standard` uses the mean and standard deviation. `robust` uses the median and the interquartile range,
    /// then squeezes outliers smoothly into (−3, 3).
    Scaling { Standard, Robust, None }
    Activation { Relu, Tanh, Sigmoid, Gelu, Silu, Selu }
    OptimizerKind { Adam, Sgd }
    Schedule { Constant, Cosine }
    Penalty { L2, L1, ElasticNet }
    /// `sum` divides λ by the number of training rows.
    LambdaScale { Mean, Sum }
    /// Of training's matrix products. `auto` is the CPU's fastest, where that costs no accuracy.
    Precision { Auto, F32, Bf16, Int16 }
    Metric { Loss, WeightedLoss, Accuracy, Precision, Recall, F1, RocAuc, AveragePrecision, Rmse, Mae, R2 }
}

impl LambdaScale {
    /// λ in this convention is this many times the λ that goes with a mean loss.
    pub fn factor(self, train_rows: usize) -> f64 {
        if self == Self::Sum { train_rows as f64 } else { 1.0 }
    }
}

/// The best loss thought achievable: measured by a probe, unknown, or the user's own figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    Auto,
    None,
    Loss(f64),
    ErrorRate(f64),
}

/// One column, or several with the most significant first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a column's name, or a list of names")]
pub enum TimeColumns {
    One(String),
    Several(Vec<String>),
}

impl TimeColumns {
    pub(crate) fn of(names: &[String]) -> Self {
        if let [only] = names { Self::One(only.clone()) } else { Self::Several(names.to_vec()) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
pub struct StoppingRule {
    /// Stops once this many epochs in a row have not beaten the best value by more than `min_delta`.
    pub patience: u32,
    pub min_delta: f64,
    pub monitor: Metric,
    /// Epochs that do not count against the patience.
    pub warmup: u32,
}

impl StoppingRule {
    pub(crate) const USUAL: Self =
        Self { patience: 10, min_delta: 0.0, monitor: Metric::Loss, warmup: 0 };
}

/// `false`, or the rule. A request may also say `true`.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum EarlyStopping {
    Flag(bool),
    Rule(StoppingRule),
}

impl EarlyStopping {
    pub const OFF: Self = Self::Flag(false);

    pub(crate) fn after(patience: usize) -> Self {
        Self::Rule(StoppingRule { patience: patience as u32, ..StoppingRule::USUAL })
    }

    pub fn rule(&self) -> Option<&StoppingRule> {
        if let Self::Rule(rule) = self { Some(rule) } else { None }
    }
}

/// Written out because an untagged enum cannot say which field of the rule is at fault.
impl<'de> Deserialize<'de> for EarlyStopping {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FlagOrRule;

        impl<'de> Visitor<'de> for FlagOrRule {
            type Value = EarlyStopping;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("true, false or an object")
            }

            fn visit_bool<E>(self, flag: bool) -> Result<EarlyStopping, E> {
                Ok(EarlyStopping::Flag(flag))
            }

            fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<EarlyStopping, M::Error> {
                StoppingRule::deserialize(MapAccessDeserializer::new(map)).map(EarlyStopping::Rule)
            }
        }

        deserializer.deserialize_any(FlagOrRule)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[serde(expecting = "expected \"balanced\", or a weight for each class")]
pub enum ClassWeights {
    Balanced,
    /// A class that is not named weighs 1.
    #[serde(untagged)]
    ByName(BTreeMap<String, f64>),
    /// In the order of the sorted classes.
    #[serde(untagged)]
    InOrder(Vec<f64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[serde(expecting = "expected \"auto\" or a number of threads")]
pub enum Threads {
    Auto,
    #[serde(untagged)]
    AtMost(usize),
}

/// The derived schema would tag the variants that serde leaves untagged.
fn keyword_or(keyword: &str) -> OneOfBuilder {
    OneOfBuilder::new()
        .item(ObjectBuilder::new().schema_type(Type::String).enum_values(Some([keyword])))
}

impl ToSchema for ClassWeights {}

impl PartialSchema for ClassWeights {
    fn schema() -> RefOr<Schema> {
        keyword_or("balanced")
            .item(BTreeMap::<String, f64>::schema())
            .item(Vec::<f64>::schema())
            .into()
    }
}

impl ToSchema for Threads {}

impl PartialSchema for Threads {
    fn schema() -> RefOr<Schema> {
        keyword_or("auto").item(usize::schema()).into()
    }
}
