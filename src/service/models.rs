//! Using a trained model: predictions, scores on held-out rows, and export.

use std::io::Write;
use std::sync::Arc;

use fitwell_dataset::{
    ColumnType, FILE_COLUMN, Labels, Parsed, ReadOptions, Reading, Table, Warning,
};
use fitwell_engine::{
    EvaluateOptions, Evaluation, Model, Predictions, RowCounts, Sources, splitting_bytes,
};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use utoipa::ToSchema;
use uuid::Uuid;

use super::batching::Batcher;
use super::core::{Core, blocking};
use super::datasets::{Datasets, explain_deleted};
use super::upload::Upload;
use crate::cache::Cache;
use crate::domain::{Job, Kind, Problem, Result, Status};
use crate::store::Download;

/// Loading a model holds its bytes, its plain arrays, and the weights as they are and packed.
pub(super) const LOADING_FACTOR: u64 = 4;
/// A label that is echoed takes this besides its text.
const BYTES_PER_KEPT_LABEL: usize = 48;

pub struct PredictRequest {
    pub upload: Upload,
    pub options: ReadOptions,
    /// Each is a column's name, or several joined by commas.
    pub keep: Vec<String>,
    pub threshold: Option<f64>,
}

pub struct Predicted {
    /// Its warnings include those from reading the file.
    pub predictions: Predictions,
    /// The columns to echo, spelled as in the file.
    pub kept: Vec<(String, Labels)>,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EvaluateRequest {
    /// Score this dataset instead of the job's test split.
    pub dataset: Option<Uuid>,
    /// Of two classes, the probability from which the positive one is predicted.
    #[schema(minimum = 0, maximum = 1)]
    pub threshold: Option<f64>,
    /// Also measure how much each feature matters.
    #[serde(default)]
    pub importance: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Evaluated {
    #[serde(flatten)]
    evaluation: Evaluation,
    /// How often these rows have been scored, over all jobs, this time included.
    looks: u64,
}

pub struct Models {
    pub(super) core: Arc<Core>,
    pub(super) datasets: Datasets,
    cache: Cache<Uuid, Model>,
    /// Held while a model loads, so that a burst of requests does not load it once each.
    loading: Mutex<()>,
    batcher: Batcher,
}

impl Models {
    pub(super) fn new(datasets: Datasets) -> Self {
        let core = datasets.core.clone();
        let cache = Cache::new(core.budget.cache_bytes(), Model::bytes);
        Self { core, datasets, cache, loading: Mutex::default(), batcher: Batcher::default() }
    }

    pub(super) fn forget(&self, id: Uuid) {
        self.cache.remove(&id);
    }

    /// A few clean rows are answered on the async threads, and anything else as a file.
    pub async fn predict<T: Send + 'static>(
        &self,
        model: Arc<Model>,
        request: PredictRequest,
        render: impl FnOnce(Predicted) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let is_plain = request.keep.is_empty() && request.options == ReadOptions::default();
        let body = request.upload.bytes().filter(|_| is_plain);
        match body.and_then(|body| {
            model.encode_at_once(body, &self.core.settings.limits, request.threshold)
        }) {
            Some(rows) => {
                let predictions = self.batcher.predict(&model, rows).await?;
                render(Predicted { predictions, kept: Vec::new() })
            }
            // Boxed, or every request would copy its large state from layer to layer.
            None => Box::pin(self.predict_file(model, request, render)).await,
        }
    }

    /// `render` runs off the async threads too, and within the same reservation of memory.
    async fn predict_file<T: Send + 'static>(
        &self,
        model: Arc<Model>,
        request: PredictRequest,
        render: impl FnOnce(Predicted) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let PredictRequest { upload, mut options, keep, threshold } = request;
        options.expected = model.readings();
        let mut kept = Vec::new();
        if !keep.is_empty() {
            // Read apart and as text, a column is echoed exactly as written even if it is a feature.
            let mut as_text = options.clone();
            for name in keep.iter().flat_map(|names| names.split(',').chain([names.as_str()])) {
                match as_text.expected.iter_mut().find(|reading| reading.name == name) {
                    Some(feature) => feature.make_text(),
                    None => as_text.expected.push(Reading::new(name, ColumnType::Text)),
                }
            }
            let echo = move |parsed: Parsed| kept_columns(&parsed.table, &keep);
            kept = self
                .core
                .read(
                    upload.clone(),
                    as_text,
                    |n_rows| (n_rows * BYTES_PER_KEPT_LABEL) as u64,
                    echo,
                )
                .await?;
        }
        let labels = kept.iter().flat_map(|(_, labels)| &labels.levels);
        let kept_bytes = labels.map(|label| label.len() + BYTES_PER_KEPT_LABEL).sum::<usize>();
        let (sized, held_bytes) = (model.clone(), kept_bytes as u64 + self.uncached_bytes(&model));
        let more_bytes = move |n_rows| held_bytes + sized.predicting_bytes(n_rows);
        self.core.read(upload, options, more_bytes, move |parsed| {
            let mut predictions = model.predict(&parsed.table, threshold)?;
            let (Predictions::Numbers { warnings, .. } | Predictions::Classes { warnings, .. }) =
                &mut predictions;
            warnings.splice(0..0, parsed.warnings);
            // An unreadable image is left out, so only the paths tell which prediction is whose.
            if parsed.table.pixel_format().is_some()
                && let Some(column) = parsed.table.position(FILE_COLUMN)
                && kept.iter().all(|(name, _)| name != FILE_COLUMN)
            {
                kept.push((FILE_COLUMN.to_owned(), parsed.table.labels(column)?.into_owned()));
            }
            drop(parsed.table);
            render(Predicted { predictions, kept })
        })
        .await
    }

    /// An [`Evaluated`], as JSON.
    pub async fn evaluate(&self, id: Uuid, request: EvaluateRequest) -> Result<Download> {
        let (model, job) = (self.get(id).await?, self.core.store.job(id).await?);
        let (spec, EvaluateRequest { dataset, threshold, importance }) = (job.settings()?, request);
        let datasets = spec.datasets();
        let scoring_bytes =
            |n_rows| model.scoring_bytes(n_rows, importance) + self.uncached_bytes(&model);

        let (evaluation, test_id) = match dataset {
            None => {
                let sources = self.datasets.sources(&datasets).await.map_err(explain_deleted)?;
                let bytes =
                    sources.splitting_bytes() + scoring_bytes(most_test_rows(&job, &sources)?);
                let score = self.core.compute(bytes, move |interrupt| {
                    let options = EvaluateOptions { threshold, importance, interrupt };
                    Ok(model.evaluate_test(&spec, &sources, &options)?)
                });
                (score.await?, job.test_id)
            }
            Some(dataset) => {
                let unknown =
                    || Problem::new(Kind::Invalid, "unknown_dataset", no_dataset(dataset));
                let table =
                    self.datasets.table(dataset).await?.ok_or_else(|| unknown().at("dataset"))?;
                let digest = table.digest()?;
                let trained_on =
                    self.datasets.table(datasets.main).await?.map(|main| main.digest());
                let is_training_file = trained_on.transpose()?.as_ref() == Some(&digest);
                let bytes = splitting_bytes(&table) + scoring_bytes(table.rows());
                let score = self.core.compute(bytes, move |interrupt| {
                    Ok(model
                        .evaluate(&table, &EvaluateOptions { threshold, importance, interrupt })?)
                });
                let mut evaluation = score.await?;
                let has_training_rows = is_training_file || evaluation.has_training_rows;
                if has_training_rows {
                    let detail =
                        "The model was trained on many of these rows, so the scores are too good.";
                    evaluation.warnings.push(Warning::new("training_rows", detail));
                }
                // Scoring the whole of the file that holds the test rows is a look at them too.
                let holds_test_rows = has_training_rows && datasets.test.is_none();
                (evaluation, if holds_test_rows { job.test_id } else { digest })
            }
        };
        let (looks, answer) = (self.core.store.count_look(&test_id).await?, self.core.answer());
        blocking(move || answer.json(&Evaluated { evaluation, looks })).await
    }

    /// The model as an ONNX file.
    pub async fn export(&self, id: Uuid) -> Result<Download> {
        let (model, mut answer) = (self.get(id).await?, self.core.answer());
        // The plain arrays, the graph and the file each hold the weights once.
        let bytes = 3 * self.core.store.model_bytes(id).await? + self.uncached_bytes(&model);
        self.core
            .compute(bytes, move |_| {
                answer.writer().write_all(&model.to_onnx(id)?)?;
                answer.finish()
            })
            .await
    }

    /// What a request must reserve to hold a model that is too large for the cache.
    pub(super) fn uncached_bytes(&self, model: &Model) -> u64 {
        (model.bytes() as u64).saturating_sub(self.core.budget.cache_bytes())
    }

    /// A model that is in use stays loaded, and then costs no query.
    pub async fn get(&self, id: Uuid) -> Result<Arc<Model>> {
        match self.cache.get(&id) {
            Some(model) => Ok(model),
            None => Box::pin(self.load_model(id)).await,
        }
    }

    async fn load_model(&self, id: Uuid) -> Result<Arc<Model>> {
        self.cache.trim();
        let needed = LOADING_FACTOR * self.core.store.model_bytes(id).await?;
        let _memory = self.core.budget.reserve_for_request(needed).await?;
        let _loading = self.loading.lock().await;
        if let Some(model) = self.cache.get(&id) {
            return Ok(model);
        }
        let status = self.core.store.job(id).await?.status;
        let bytes = self.core.store.model(id).await?.ok_or_else(|| lacking("model", status))?;
        let load =
            move || Model::from_bytes(&bytes).map_err(|error| Problem::internal(error.detail));
        let model = blocking(load).await?;
        let model = self.cache.get_or_build(id, || Ok::<_, Problem>(model))?;
        self.cache.trim();
        // A deletion during the load found nothing to evict.
        self.core.store.job(id).await.inspect_err(|_| self.cache.remove(&id))?;
        Ok(model)
    }
}

/// All that the job did not use.
fn most_test_rows(job: &Job, sources: &Sources) -> Result<usize> {
    let RowCounts { train, validation, train_dev } = job.row_counts()?;
    let unused = sources.rows().saturating_sub(train + validation + train_dev);
    Ok(sources.test.as_ref().map_or(unused, |table| table.rows()))
}

fn kept_columns(table: &Table, keep: &[String]) -> Result<Vec<(String, Labels)>> {
    let mut kept: Vec<(String, Labels)> = Vec::new();
    for names in keep {
        let is_one_name = table.position(names).is_some();
        for name in names.split(|character| character == ',' && !is_one_name) {
            let Some(column) = table.position(name) else {
                let hint = fitwell_engine::did_you_mean(
                    name,
                    table.columns().iter().map(|column| &*column.name),
                );
                let detail = format!("no column is named `{name}`{hint}");
                return Err(Problem::new(Kind::Invalid, "unknown_column", detail).at("keep"));
            };
            if kept.iter().all(|(earlier, _)| earlier != name) {
                kept.push((name.to_owned(), table.labels(column)?.into_owned()));
            }
        }
    }
    Ok(kept)
}

fn no_dataset(id: Uuid) -> String {
    Problem::not_found("dataset", id).detail
}

/// Says why a job has no model or no diagnosis.
pub(super) fn lacking(what: &str, status: Status) -> Problem {
    let name = status.as_str();
    if status.has_ended() {
        Problem::new(
            Kind::Conflict,
            &format!("no_{what}"),
            format!("the job ended as {name}, with no {what}"),
        )
    } else {
        Problem::new(
            Kind::Conflict,
            "job_not_finished",
            format!("the job is {name}, and has no {what} yet"),
        )
    }
}
