//! `/v1/jobs`: submit, read, cancel and delete.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::body::JsonBody;
use super::extract::{After, Id, IdempotencyKey, Limit, Query, Wait};
use super::openapi::{JobPage, JobRequest};
use super::{App, answer, created};
use crate::domain::{Job, JobFilter, Result};
use crate::service::{Resolved, Service};

const JOBS_AT_ONCE: usize = 100;

pub fn router() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(create_job, list_jobs))
        .routes(routes!(get_job, delete_job))
        .routes(routes!(cancel_job))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct DryRun {
    /// Check the job and resolve its settings, but store and train nothing.
    dry_run: Option<bool>,
}

/// Submit a job.
///
/// Only `dataset` and `target` are required; the rest comes from the `preset`.
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", params(DryRun, IdempotencyKey),
    request_body = JobRequest,
    responses(
        (status = 202, description = "The queued job", body = Job, headers(("Location" = String))),
        (status = 200, description = "The outcome of a dry run", body = Resolved)))]
async fn create_job(
    State(service): State<Arc<Service>>,
    Query(DryRun { dry_run }): Query<DryRun>,
    key: IdempotencyKey,
    body: JsonBody,
) -> Result<Response> {
    let body = body.required()?;
    if dry_run == Some(true) {
        return Ok(Json(service.jobs.dry_run(body).await?).into_response());
    }
    let idempotency = key.of_json(&body);
    let job = service.jobs.submit(body, idempotency).await?;
    Ok(created(StatusCode::ACCEPTED, format!("/v1/jobs/{}", job.id), job))
}

/// List jobs.
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", params(JobFilter, Limit, After),
    responses((status = 200, description = "A page of jobs", body = JobPage)))]
async fn list_jobs(
    State(service): State<Arc<Service>>,
    Query(filter): Query<JobFilter>,
    Query(limit): Query<Limit>,
    Query(After { after }): Query<After>,
) -> Result<Response> {
    let read = |after, limit| service.jobs.list(&filter, after, limit);
    answer::page(&service, after, (limit.get()?, JOBS_AT_ONCE), read).await
}

/// Read a job, or wait for it to end.
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "jobs", params(Id, Wait),
    responses((status = 200, description = "The job", body = Job)))]
async fn get_job(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    Query(wait): Query<Wait>,
) -> Result<Json<Job>> {
    service.jobs.get(id, wait.get()?).await.map(Json)
}

/// Cancel a job. It keeps its curves and its weights so far.
///
/// The answer waits up to five seconds for the job to end. It is 409 if the job had already
/// succeeded or failed.
#[utoipa::path(post, path = "/v1/jobs/{id}/cancel", tag = "jobs", params(Id),
    responses((status = 200, description = "The job", body = Job)))]
async fn cancel_job(State(service): State<Arc<Service>>, Id(id): Id) -> Result<Json<Job>> {
    service.jobs.cancel(id).await.map(Json)
}

/// Delete a job with its metrics and model, stopping it if it is running.
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "jobs", params(Id),
    responses((status = 204, description = "It is gone")))]
async fn delete_job(State(service): State<Arc<Service>>, Id(id): Id) -> Result<StatusCode> {
    service.jobs.delete(id).await.map(|()| StatusCode::NO_CONTENT)
}
