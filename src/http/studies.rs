//! `/v1/studies`: submit, read, follow, cancel and delete.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::body::JsonBody;
use super::events::{event_stream, last_event_id, named};
use super::extract::{After, Id, IdempotencyKey, Limit, Query, Wait};
use super::openapi::StudyPage;
use super::{App, answer, created};
use crate::domain::{Result, Study, StudyFilter};
use crate::service::{Service, StudyEvent};
use crate::study::StudySpec;

const STUDIES_AT_ONCE: usize = 20;

pub fn router() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(create_study, list_studies))
        .routes(routes!(get_study, delete_study))
        .routes(routes!(stream_study_events))
        .routes(routes!(cancel_study))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AfterJobs {
    /// Leave out this many jobs, those that ended first.
    after: Option<u32>,
}

/// Submit a study: an experiment made of ordinary jobs.
#[utoipa::path(post, path = "/v1/studies", tag = "studies", params(IdempotencyKey),
    request_body = StudySpec,
    responses((status = 202, description = "The queued study", body = Study,
        headers(("Location" = String)))))]
async fn create_study(
    State(service): State<Arc<Service>>,
    key: IdempotencyKey,
    body: JsonBody,
) -> Result<Response> {
    let body = body.required()?;
    let idempotency = key.of_json(&body);
    let study = service.studies.submit(body, idempotency).await?;
    Ok(created(StatusCode::ACCEPTED, format!("/v1/studies/{}", study.id), study))
}

/// List studies, the newest first.
#[utoipa::path(get, path = "/v1/studies", tag = "studies", params(StudyFilter, Limit, After),
    responses((status = 200, description = "A page of studies", body = StudyPage)))]
async fn list_studies(
    State(service): State<Arc<Service>>,
    Query(filter): Query<StudyFilter>,
    Query(limit): Query<Limit>,
    Query(After { after }): Query<After>,
) -> Result<Response> {
    let read = |after, limit| service.studies.list(&filter, after, limit);
    answer::page(&service, after, (limit.get()?, STUDIES_AT_ONCE), read).await
}

/// Read a study, or wait for it to end.
#[utoipa::path(get, path = "/v1/studies/{id}", tag = "studies", params(Id, Wait),
    responses((status = 200, description = "The study", body = Study)))]
async fn get_study(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    Query(wait): Query<Wait>,
) -> Result<Json<Study>> {
    service.studies.get(id, wait.get()?).await.map(Json)
}

/// Follow a study as server-sent events.
///
/// A `job` event holds a job that has ended, and its id counts them. The stream closes after an
/// `end` event, which holds the ended study, or after a `problem` event if the study is deleted.
#[utoipa::path(get, path = "/v1/studies/{id}/events", tag = "studies",
    params(Id, AfterJobs, ("Last-Event-ID" = Option<u32>, Header, nullable = false,
        description = "Takes the place of `after`")),
    responses((status = 200, description = "The events", content_type = "text/event-stream")))]
async fn stream_study_events(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    Query(AfterJobs { after }): Query<AfterJobs>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let after = last_event_id(&headers)?.or(after).unwrap_or(0);
    Ok(event_stream(service.studies.events(id, after).await?.map_ok(|event| match event {
        StudyEvent::Job { n_ended, job } => named("job").id(n_ended.to_string()).json_data(job),
        StudyEvent::End(study) => named("end").json_data(study),
    })))
}

/// Cancel a study and its unfinished jobs. It keeps the result of those that succeeded.
///
/// The answer waits up to five seconds for the study to end. It is 409 if the study had already
/// succeeded or failed.
#[utoipa::path(post, path = "/v1/studies/{id}/cancel", tag = "studies", params(Id),
    responses((status = 200, description = "The study", body = Study)))]
async fn cancel_study(State(service): State<Arc<Service>>, Id(id): Id) -> Result<Json<Study>> {
    service.studies.cancel(id).await.map(Json)
}

/// Delete a study with all its jobs and their models, stopping any that are running.
#[utoipa::path(delete, path = "/v1/studies/{id}", tag = "studies", params(Id),
    responses((status = 204, description = "It is gone")))]
async fn delete_study(State(service): State<Arc<Service>>, Id(id): Id) -> Result<StatusCode> {
    service.studies.delete(id).await.map(|()| StatusCode::NO_CONTENT)
}
