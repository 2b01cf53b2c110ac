//! `/v1/datasets`: upload, read and delete.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use fitwell_dataset::ReadOptions;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::body::FileBody;
use super::extract::{After, Id, IdempotencyKey, Limit, Query};
use super::openapi::{DatasetPage, File, FileForm, RowPage};
use super::{App, answer, created};
use crate::domain::{Dataset, Problem, Result};
use crate::service::Service;

const MAX_NAME_CHARS: usize = 255;
/// The profile of a wide table takes megabytes.
const DATASETS_AT_ONCE: usize = 4;

pub fn router() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(create_dataset, list_datasets))
        .routes(routes!(get_dataset, delete_dataset))
        .routes(routes!(list_rows))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Naming {
    /// Only a label. In a multipart form it defaults to the file's name.
    #[param(max_length = 255)]
    name: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AfterRow {
    /// The number of rows to skip.
    after: Option<usize>,
}

/// Upload a dataset.
///
/// The body is the file itself, whatever its `Content-Type`, or a multipart form with a part `file`.
/// The format is told from the bytes.
#[utoipa::path(post, path = "/v1/datasets", tag = "datasets",
    params(Naming, ReadOptions, IdempotencyKey),
    request_body(content((File = "application/octet-stream"), (FileForm = "multipart/form-data"))),
    responses((status = 201, description = "The dataset", body = Dataset,
        headers(("Location" = String)))))]
async fn create_dataset(
    State(service): State<Arc<Service>>,
    Query(naming): Query<Naming>,
    Query(options): Query<ReadOptions>,
    key: IdempotencyKey,
    file: FileBody,
) -> Result<Response> {
    let name = naming.name.or(file.name);
    if name.as_ref().is_some_and(|name| name.chars().count() > MAX_NAME_CHARS) {
        let detail = format_args!("must be at most {MAX_NAME_CHARS} characters");
        return Err(Problem::invalid_parameter("name", detail));
    }
    let idempotency =
        key.of(|| serde_json::json!([file.upload.hash().to_string(), name, options]).to_string());
    let dataset = service.datasets.create(file.upload, name, options, idempotency).await?;
    Ok(created(StatusCode::CREATED, format!("/v1/datasets/{}", dataset.id), dataset))
}

/// List datasets, newest first.
#[utoipa::path(get, path = "/v1/datasets", tag = "datasets", params(Limit, After),
    responses((status = 200, description = "A page of datasets", body = DatasetPage)))]
async fn list_datasets(
    State(service): State<Arc<Service>>,
    Query(limit): Query<Limit>,
    Query(After { after }): Query<After>,
) -> Result<Response> {
    let read = |after, limit| service.datasets.list(after, limit);
    answer::page(&service, after, (limit.get()?, DATASETS_AT_ONCE), read).await
}

/// Read a dataset's profile.
#[utoipa::path(get, path = "/v1/datasets/{id}", tag = "datasets", params(Id),
    responses((status = 200, description = "The dataset", body = Dataset)))]
async fn get_dataset(State(service): State<Arc<Service>>, Id(id): Id) -> Result<Json<Dataset>> {
    service.datasets.get(id).await.map(Json)
}

/// Read a dataset's rows as they were understood, in file order.
#[utoipa::path(get, path = "/v1/datasets/{id}/rows", tag = "datasets", params(Id, Limit, AfterRow),
    responses((status = 200, description = "A page of rows", body = RowPage)))]
async fn list_rows(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    Query(limit): Query<Limit>,
    Query(AfterRow { after }): Query<AfterRow>,
) -> Result<Response> {
    service.datasets.rows(id, after.unwrap_or(0), limit.get()?).await.and_then(answer::json)
}

/// Delete a dataset.
///
/// It is 409 while an unfinished job needs it. Finished jobs keep their results and still predict.
#[utoipa::path(delete, path = "/v1/datasets/{id}", tag = "datasets", params(Id),
    responses((status = 204, description = "It is gone")))]
async fn delete_dataset(State(service): State<Arc<Service>>, Id(id): Id) -> Result<StatusCode> {
    service.datasets.delete(id).await.map(|()| StatusCode::NO_CONTENT)
}
