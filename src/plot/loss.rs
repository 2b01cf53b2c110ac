//! Which loss jobs are compared by, in the plots and on the command line. `src/page/api/loss.js` is
//! the page's twin.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ComparedLoss {
    Plain,
    Weighted,
}

impl ComparedLoss {
    /// From each job's `class_weights`. Losses under different weights measure different things, so
    /// the loss is weighted only if all jobs weigh the classes alike.
    pub fn under<'a>(class_weights: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut class_weights = class_weights.into_iter();
        match class_weights.next() {
            Some(first) if !first.is_null() && class_weights.all(|other| other == first) => {
                Self::Weighted
            }
            _ => Self::Plain,
        }
    }

    /// For a job by itself.
    pub fn of_job(spec: &Value) -> Self {
        Self::under([&spec["class_weights"]])
    }

    /// For one side of a job by itself, from its scores or its curves.
    pub fn of_scores(scores: &Value) -> Self {
        if scores[Self::Weighted.metric()].is_null() { Self::Plain } else { Self::Weighted }
    }

    /// From a study's `spec` and `result`. Only a sweep or a search can change its job's weights.
    pub fn of_study(spec: &Value, result: &Value) -> Self {
        let is_weights = |path: &str| path.split('.').next() == Some("class_weights");
        let listed = |list: &str| result[list].as_array().into_iter().flatten();
        let searched = spec["space"].as_object().into_iter().flat_map(|space| space.keys());
        let searched: Vec<_> = searched.filter(|path| is_weights(path)).collect();
        if spec["parameter"].as_str().is_some_and(is_weights) {
            Self::under(listed("points").map(|point| &point["value"]))
        } else if searched.is_empty() {
            Self::of_job(&spec["job"])
        } else {
            let under = |path| Self::under(listed("trials").map(|it| &it["parameters"][path]));
            let are_alike = searched.into_iter().all(|path| under(path) == Self::Weighted);
            if are_alike { Self::Weighted } else { Self::Plain }
        }
    }

    /// Its name among a job's scores.
    pub fn metric(self) -> &'static str {
        match self {
            Self::Plain => "loss",
            Self::Weighted => "weighted_loss",
        }
    }

    /// Its name in a sentence.
    pub fn words(self) -> &'static str {
        match self {
            Self::Plain => "loss",
            Self::Weighted => "weighted loss",
        }
    }
}
