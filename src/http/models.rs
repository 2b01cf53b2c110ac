//! Using a job's model: predict, evaluate and export.

use std::sync::Arc;

use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use fitwell_dataset::ReadOptions;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::body::{FileBody, JsonBody};
use super::extract::{Id, Query, pairs};
use super::openapi::{File, FileForm, PredictRows};
use super::{App, answer, predictions};
use crate::domain::Result;
use crate::service::{EvaluateRequest, Evaluated, PredictRequest, Service};

pub fn router() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(predict)).routes(routes!(evaluate)).routes(routes!(export))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Answering {
    /// Of two classes, the probability from which the positive one is predicted.
    #[param(minimum = 0, maximum = 1)]
    threshold: Option<f64>,
    /// In CSV, write all text as it is, even what a spreadsheet would run as a formula.
    exact: Option<bool>,
}

/// Predict for new rows.
///
/// The body is `{"rows": [...]}` or any file that an upload takes. Columns are matched by name, and
/// extra ones are ignored. With `Accept: text/csv` the answer is CSV.
#[utoipa::path(post, path = "/v1/jobs/{id}/predict", tag = "models",
    params(Id, Answering, ReadOptions, ("keep" = Option<Vec<String>>, Query, nullable = false,
        description = "Columns to echo beside the predictions; repeat it, or join them by commas")),
    request_body(content((PredictRows = "application/json"), (File = "application/octet-stream"),
        (FileForm = "multipart/form-data"))),
    responses((status = 200, description = "One prediction a row, in row order",
        content((predictions::Predictions = "application/json"), (String = "text/csv")))))]
async fn predict(
    State(app): State<App>,
    Id(id): Id,
    Query(Answering { threshold, exact }): Query<Answering>,
    Query(options): Query<ReadOptions>,
    request: Request,
) -> Result<Response> {
    let keep = pairs(request.uri()).filter(|(name, _)| name == "keep");
    let keep = keep.map(|(_, columns)| columns.into_owned()).collect();
    let is_csv = prefers_csv(request.headers());
    // First, so that a large file is not taken in for a job that has no model.
    let model = app.service.models.get(id).await?;
    let upload = FileBody::from_request(request, &app).await?.upload;
    let answer = app.service.core.answer();
    let render = move |predicted| match is_csv {
        true => predictions::csv(predicted, exact.unwrap_or(false), answer),
        false => predictions::json(predicted, answer),
    };
    app.service
        .models
        .predict(model, PredictRequest { upload, options, keep, threshold }, render)
        .await
}

/// Score the model on its test split, or on another dataset.
///
/// Nothing else reads the test rows. `looks` counts how often they have been scored.
#[utoipa::path(post, path = "/v1/jobs/{id}/evaluate", tag = "models", params(Id),
    request_body = Option<EvaluateRequest>,
    responses((status = 200, description = "The scores", body = Evaluated)))]
async fn evaluate(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    body: JsonBody,
) -> Result<Response> {
    service.models.evaluate(id, body.or_default()?).await.and_then(answer::json)
}

/// The model as an ONNX file, with its preprocessing inside.
///
/// It has one input for each feature column, and the output `probabilities` or `predictions`.
#[utoipa::path(get, path = "/v1/jobs/{id}/model.onnx", tag = "models", params(Id),
    responses((status = 200, description = "The file", body = File,
        content_type = "application/octet-stream")))]
async fn export(State(service): State<Arc<Service>>, Id(id): Id) -> Result<Response> {
    let file = answer::binary(service.models.export(id).await?)?;
    let name = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.onnx\""))];
    Ok((name, file).into_response())
}

/// Whether `Accept` ranks CSV above JSON: by quality, and then by order.
fn prefers_csv(headers: &HeaderMap) -> bool {
    let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or("");
    let mut best = (false, 0.0);
    for range in accept.to_ascii_lowercase().split(',') {
        let mut parts = range.split(';').map(str::trim);
        let media_type = parts.next().unwrap_or_default();
        let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0);
        if matches!(media_type, "text/csv" | "application/json") && quality > best.1 {
            best = (media_type == "text/csv", quality);
        }
    }
    best.0
}
