//! Scoring a model on labelled rows, with what a practitioner looks at next.

use fitwell_dataset::Table;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::importance::Importance;
use super::predict::Model;
use crate::Warning;
use crate::base::error::{Error, listed};
use crate::base::interrupt::Interrupt;
use crate::base::statistics::{mean_and_std, quantile};
use crate::data::rows::{LabelledRows, labelled, pick};
use crate::data::sources::Sources;
use crate::data::split::split;
use crate::score::confusion::Confusion;
use crate::score::scorer::Scores;
use crate::spec::Spec;

#[derive(Clone, Copy)]
pub struct EvaluateOptions<'a> {
    pub threshold: Option<f64>,
    pub importance: bool,
    /// Ends the measuring of importance with the error `interrupted`.
    pub interrupt: Interrupt<'a>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Evaluation {
    #[serde(flatten)]
    pub scores: Scores,
    /// The rows that were scored.
    pub rows: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    /// A row for each actual class and a column for each predicted one, in the order of `classes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confusion: Vec<Vec<usize>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub per_class: Vec<ClassScores>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub residuals: Option<Residuals>,
    /// The most important first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub importance: Vec<Importance>,
    pub warnings: Vec<Warning>,
    /// Far more of the rows are training rows than chance would give.
    #[serde(skip)]
    pub has_training_rows: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ClassScores {
    pub class: String,
    pub rows: usize,
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
}

/// Of actual less predicted, in the target's units.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Residuals {
    pub mean: f64,
    #[serde(rename = "deviation")]
    pub std_dev: f64,
    pub min: f64,
    pub p05: f64,
    pub p25: f64,
    pub median: f64,
    pub p75: f64,
    pub p95: f64,
    pub max: f64,
}

impl Model {
    /// What scoring so many rows allocates, once they are chosen.
    pub fn scoring_bytes(&self, n_rows: usize, importance: bool) -> u64 {
        // The confusion matrix is held as an array, as rows, and as text.
        let confusion = 20 * self.n_classes().pow(2);
        let extra = 4 * self.n_classes() * n_rows + confusion;
        let importance = if importance { self.importance_bytes(n_rows) } else { 0 };
        self.predicting_bytes(n_rows) + extra as u64 + importance
    }

    /// Scores every labelled row of `table`.
    pub fn evaluate(&self, table: &Table, options: &EvaluateOptions) -> Result<Evaluation, Error> {
        let (labels, name) =
            (self.scorer.target.labels(table, "dataset")?, &self.scorer.target.reading.name);
        if !labels.unknown.is_empty() {
            // Leaving those rows out would flatter the model, and their loss is infinite.
            let detail = format!(
                "`{name}` has classes that the model does not know: {}",
                listed(&labels.unknown)
            );
            return Err(Error::at("dataset", "unknown_class", detail));
        }
        let rows = labelled(&labels.values);
        if rows.is_empty() {
            return Err(Error::at("dataset", "empty_target", format!("no row has a `{name}`")));
        }
        let mut evaluation = self.evaluate_rows(table, &labels.values, &rows, options)?;
        evaluation.warnings.extend(self.scorer.target.unlabelled(table.rows() - rows.len(), ""));
        Ok(evaluation)
    }

    /// Scores the sealed test rows of the job that made this model.
    pub fn evaluate_test(
        &self,
        spec: &Spec,
        sources: &Sources,
        options: &EvaluateOptions,
    ) -> Result<Evaluation, Error> {
        if let Some(upload) = &sources.test {
            return self.evaluate(upload, options);
        }
        let labels = self.scorer.target.labels(&sources.main, "target")?.values;
        let rows = split(spec, &sources.main, &labels, &mut Vec::new())?.test;
        if rows.is_empty() {
            let detail = "this job has no test rows; score other rows instead, such as an upload named as `dataset`";
            return Err(Error::at("split.test", "no_test_rows", detail));
        }
        self.evaluate_rows(&sources.main, &labels, &rows, options)
    }

    pub(super) fn evaluate_rows(
        &self,
        table: &Table,
        labels: &[f64],
        rows: &[u32],
        options: &EvaluateOptions,
    ) -> Result<Evaluation, Error> {
        self.check_threshold(options.threshold)?;
        let (scorer, target) = (&self.scorer, &self.scorer.target);
        let ((encoded, warnings), side) =
            (self.encode(table, rows)?, LabelledRows::new(0, pick(labels, rows), target));
        let outputs = self.outputs(&encoded, &side.rows);
        let mut scored = self.calibration.score(scorer, outputs.clone(), &side.targets);
        if options.threshold.is_some() {
            let decided = self.decide(&self.probabilities(outputs), options.threshold);
            scored.predictions = decided.into_iter().map(|class| class as f32).collect();
            let Scores { loss, roc_auc, average_precision, .. } = scored.scores;
            scored.scores = Scores {
                loss,
                roc_auc,
                average_precision,
                ..scorer.summarise(&scored.losses, &scored.predictions, &side.targets)
            };
        }
        let mut evaluation = Evaluation {
            scores: scored.scores,
            rows: rows.len(),
            classes: target.classes.clone(),
            confusion: Vec::new(),
            per_class: Vec::new(),
            residuals: None,
            importance: if options.importance && self.encoder.images.is_none() {
                self.importance(&encoded, &side, options.interrupt)?
            } else {
                Vec::new()
            },
            warnings,
            has_training_rows: self.seen.recognises(&encoded, &side),
        };
        if target.classes.is_empty() {
            let pairs = side.targets.iter().zip(&scored.predictions);
            evaluation.residuals = Some(Residuals::of(
                pairs
                    .map(|(&actual, &predicted)| target.decode(actual) - target.decode(predicted))
                    .collect(),
            ));
        } else {
            let confusion =
                Confusion::new(target.classes.len(), &scored.predictions, &side.targets);
            for (class, (name, counts)) in target.classes.iter().zip(confusion.0.rows()).enumerate()
            {
                let (rates, class) = (confusion.rates(class), name.clone());
                evaluation.per_class.push(ClassScores {
                    class,
                    rows: counts.sum(),
                    precision: rates.precision,
                    recall: rates.recall,
                    f1: rates.f1,
                });
                evaluation.confusion.push(counts.to_vec());
            }
        }
        Ok(evaluation)
    }
}

impl Residuals {
    fn of(mut residuals: Vec<f64>) -> Self {
        let (mean, std_dev) = mean_and_std(&residuals);
        residuals.sort_unstable_by(f64::total_cmp);
        let [min, p05, p25, median, p75, p95, max] =
            [0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0].map(|share| quantile(&residuals, share));
        Self { mean, std_dev, min, p05, p25, median, p75, p95, max }
    }
}
