//! What a job has learned so far: metrics, events, curves and the diagnosis.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use fitwell_engine::Diagnosis;
use futures_util::TryStreamExt;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::events::{event_stream, last_event_id, named};
use super::extract::{Id, Limit, Query};
use super::openapi::MetricsPage;
use super::{App, answer};
use crate::domain::{Document, Result};
use crate::service::{Curves, Event, Service};

const EPOCHS_AT_ONCE: usize = 1000;

pub fn router() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_metrics))
        .routes(routes!(stream_events))
        .routes(routes!(get_curves))
        .routes(routes!(get_diagnosis))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AfterEpoch {
    /// Leave out the epochs up to this one.
    after: Option<u32>,
}

/// Read each epoch's metrics, in order. The list only grows, and can be read while the job runs.
#[utoipa::path(get, path = "/v1/jobs/{id}/metrics", tag = "jobs", params(Id, AfterEpoch, Limit),
    responses((status = 200, description = "A page of epochs", body = MetricsPage)))]
async fn list_metrics(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    Query(AfterEpoch { after }): Query<AfterEpoch>,
    Query(limit): Query<Limit>,
) -> Result<Response> {
    let read = |after: Option<u32>, limit| service.jobs.metrics(id, after.unwrap_or(0), limit);
    answer::page(&service, after, (limit.get()?, EPOCHS_AT_ONCE), read).await
}

/// Follow a job as server-sent events.
///
/// An `epoch` event holds that epoch's metrics, and its id is the epoch. The stream closes after an
/// `end` event, which holds the ended job, or after a `problem` event if the job is deleted.
#[utoipa::path(get, path = "/v1/jobs/{id}/events", tag = "jobs",
    params(Id, AfterEpoch, ("Last-Event-ID" = Option<u32>, Header, nullable = false,
        description = "Takes the place of `after`")),
    responses((status = 200, description = "The events", content_type = "text/event-stream")))]
async fn stream_events(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    Query(AfterEpoch { after }): Query<AfterEpoch>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let after = last_event_id(&headers)?.or(after).unwrap_or(0);
    Ok(event_stream(service.jobs.events(id, after).await?.map_ok(|event| match event {
        Event::Epoch { epoch, metrics } => {
            Ok(named("epoch").id(epoch.to_string()).data(metrics.get()))
        }
        Event::End(job) => named("end").json_data(job),
    })))
}

/// Read the learning curves: the metrics as columns.
#[utoipa::path(get, path = "/v1/jobs/{id}/curves", tag = "jobs", params(Id),
    responses((status = 200, description = "The curves so far", body = Curves)))]
async fn get_curves(State(service): State<Arc<Service>>, Id(id): Id) -> Result<Response> {
    let answer = service.core.answer();
    answer::json(service.jobs.curves(id, None, |curves| answer.json(&curves)).await?)
}

/// Read whether the job underfits or overfits, and what to try next.
///
/// It is 409 unless the job has succeeded.
#[utoipa::path(get, path = "/v1/jobs/{id}/diagnosis", tag = "jobs", params(Id),
    responses((status = 200, description = "The diagnosis", body = Diagnosis)))]
async fn get_diagnosis(State(service): State<Arc<Service>>, Id(id): Id) -> Result<Json<Document>> {
    service.jobs.diagnosis(id).await.map(Json)
}
