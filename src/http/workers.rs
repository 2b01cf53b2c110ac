//! `/v1/workers`: who is running what, and the calls that `fitwell worker` makes.

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::TryStreamExt;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use super::body::{JsonBody, chunks};
use super::extract::{Id, Limit, Query};
use super::openapi::{Binary, WorkerPage};
use super::{App, answer};
use crate::domain::{
    Award, Bid, Digest, Directive, Heartbeat, Kind, Lease, Orders, Page, Problem, Result, Run,
    VERSION, VERSION_HEADER, Worker,
};
use crate::run::Probing;
use crate::service::{RemoteRun, Service};

pub fn router() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_workers))
        .routes(routes!(dismiss_worker))
        .routes(routes!(send_heartbeat))
        .routes(routes!(claim_job))
        .routes(routes!(get_table_digest))
        .routes(routes!(get_table))
        .routes(routes!(get_checkpoint))
        .routes(routes!(send_report))
        .routes(routes!(claim_probe))
        .routes(routes!(send_probe))
        .routes(routes!(send_outcome))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AfterWorker {
    /// The `next` of the page before.
    after: Option<Uuid>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OfDataset {
    dataset: Uuid,
}

/// A worker of this release, calling a service that takes workers.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
struct Admitted {
    /// The worker's release, which must be the service's.
    #[param(rename = "Fitwell-Version", value_type = String)]
    _version: (),
}

impl FromRequestParts<App> for Admitted {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        app.service.workers.queue()?;
        let version = parts.headers.get(VERSION_HEADER).and_then(|value| value.to_str().ok());
        if version != Some(VERSION) {
            let detail = format!(
                "the service is fitwell {VERSION} but the worker is {:.40}; run one release on both",
                version.unwrap_or("of no known release")
            );
            return Err(
                Problem::new(Kind::Conflict, "version_mismatch", detail).at("Fitwell-Version")
            );
        }
        Ok(Self { _version: () })
    }
}

/// The lease that a request names, which may have lapsed.
struct Leasing(Lease);

impl FromRequestParts<App> for Leasing {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Admitted::from_request_parts(parts, app).await?;
        let Id(worker) = Id::from_request_parts(parts, app).await?;
        let Query(run) = Query::from_request_parts(parts, app).await?;
        Ok(Self(Lease::of(worker, run)))
    }
}

impl Leasing {
    async fn run(self, service: &Service) -> Result<RemoteRun<'_>> {
        service.workers.remote_run(self.0).await?.ok_or_else(Problem::lease_lapsed)
    }
}

/// List the workers, with the jobs that each is running.
///
/// The service's own pool is always one of them.
#[utoipa::path(get, path = "/v1/workers", tag = "operations", params(Limit, AfterWorker),
    responses((status = 200, description = "A page of workers", body = WorkerPage)))]
async fn list_workers(
    State(service): State<Arc<Service>>,
    Query(limit): Query<Limit>,
    Query(AfterWorker { after }): Query<AfterWorker>,
) -> Result<Json<Page<Worker, Uuid>>> {
    service.workers.list(after, limit.get()?).await.map(Json)
}

/// Join, or stay on the list and vouch for runs.
#[utoipa::path(post, path = "/v1/workers/{id}/heartbeat", tag = "workers", params(Id, Admitted),
    request_body = Heartbeat,
    responses((status = 200, description = "Where the jobs are handed out", body = Orders)))]
async fn send_heartbeat(
    State(service): State<Arc<Service>>,
    _: Admitted,
    Id(id): Id,
    body: JsonBody,
) -> Result<Json<Orders>> {
    service.workers.heartbeat(id, body.parsed()?).await.map(Json)
}

/// Leave, and put the jobs that were running back in the queue.
#[utoipa::path(post, path = "/v1/workers/{id}/leave", tag = "workers", params(Id, Admitted),
    responses((status = 204, description = "It has left")))]
async fn dismiss_worker(
    State(service): State<Arc<Service>>,
    _: Admitted,
    Id(id): Id,
) -> Result<StatusCode> {
    service.workers.dismiss(id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Ask to run a job whose id JetStream delivered.
#[utoipa::path(post, path = "/v1/workers/{id}/claim", tag = "workers", params(Id, Admitted),
    request_body = Bid,
    responses((status = 200, description = "The job, or why not", body = Award)))]
async fn claim_job(
    State(service): State<Arc<Service>>,
    _: Admitted,
    Id(id): Id,
    body: JsonBody,
) -> Result<Json<Award>> {
    service.workers.award(id, body.parsed()?).await.map(Json)
}

/// Read the hash and size of a dataset's stored table.
#[utoipa::path(get, path = "/v1/workers/{id}/digest", tag = "workers",
    params(Id, Admitted, OfDataset),
    responses((status = 200, description = "The digest", body = Digest)))]
async fn get_table_digest(
    State(service): State<Arc<Service>>,
    _: Admitted,
    Query(OfDataset { dataset }): Query<OfDataset>,
) -> Result<Json<Digest>> {
    service.workers.table_digest(dataset).await.map(Json)
}

/// Download a dataset's stored table.
#[utoipa::path(get, path = "/v1/workers/{id}/table", tag = "workers",
    params(Id, Admitted, OfDataset),
    responses((status = 200, description = "The file", body = Binary,
        content_type = "application/octet-stream")))]
async fn get_table(
    State(service): State<Arc<Service>>,
    _: Admitted,
    Query(OfDataset { dataset }): Query<OfDataset>,
) -> Result<Response> {
    service.workers.table_download(dataset).await.and_then(answer::binary)
}

/// Download the job's last checkpoint, whoever made it.
#[utoipa::path(get, path = "/v1/workers/{id}/checkpoint", tag = "workers",
    params(Id, Admitted, Run),
    responses((status = 200, description = "The checkpoint; empty if there is none", body = Binary,
        content_type = "application/octet-stream")))]
async fn get_checkpoint(State(service): State<Arc<Service>>, lease: Leasing) -> Result<Response> {
    lease.run(&service).await?.checkpoint().await.and_then(answer::binary)
}

/// Report new epochs and perhaps a checkpoint, and learn whether to stop.
#[utoipa::path(post, path = "/v1/workers/{id}/report", tag = "workers", params(Id, Admitted, Run),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = 200, description = "What the run is to do", body = Directive)))]
async fn send_report(
    State(app): State<App>,
    lease: Leasing,
    body: Body,
) -> Result<Json<Directive>> {
    let run = lease.run(&app.service).await?;
    let (body, _memory) = receive(&app, &run, body).await?;
    run.report(body).await.map(Json)
}

/// Ask for the job's probe, or for the turn to train it.
#[utoipa::path(post, path = "/v1/workers/{id}/claim-probe", tag = "workers",
    params(Id, Admitted, Run),
    responses(
        (status = 200, description = "The stored probe", body = Binary,
            content_type = "application/octet-stream"),
        (status = 202, description = "Another job of the study is training it"),
        (status = 204, description = "There is none, and this run is to train it")))]
async fn claim_probe(State(service): State<Arc<Service>>, lease: Leasing) -> Result<Response> {
    Ok(match lease.run(&service).await?.fetch_probe().await? {
        Probing::Stored(probe) => probe.into_response(),
        Probing::Elsewhere => StatusCode::ACCEPTED.into_response(),
        Probing::Wanted => StatusCode::NO_CONTENT.into_response(),
    })
}

/// Store the job's probe for other jobs to use.
#[utoipa::path(post, path = "/v1/workers/{id}/probe", tag = "workers", params(Id, Admitted, Run),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = 204, description = "It is stored")))]
async fn send_probe(State(app): State<App>, lease: Leasing, body: Body) -> Result<StatusCode> {
    let run = lease.run(&app.service).await?;
    let (body, _memory) = receive(&app, &run, body).await?;
    run.upload_probe(body).await.map(|()| StatusCode::NO_CONTENT)
}

/// End the job, with its model and result or with its error.
#[utoipa::path(post, path = "/v1/workers/{id}/finish", tag = "workers", params(Id, Admitted, Run),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = 200, description = "`abandon` if nothing was stored", body = Directive)))]
async fn send_outcome(
    State(app): State<App>,
    lease: Leasing,
    body: Body,
) -> Result<Json<Directive>> {
    let run = lease.run(&app.service).await?;
    let (body, _memory) = receive(&app, &run, body).await?;
    run.finish(body).await.map(Json)
}

/// The body, and the memory that is reserved for it. Its size is judged before any of it is read.
async fn receive(app: &App, run: &RemoteRun<'_>, body: Body) -> Result<(Bytes, impl Send + use<>)> {
    let n_bytes = body.size_hint().exact().ok_or_else(|| {
        Problem::new(Kind::Malformed, "length_required", "say how long the body is")
            .at("Content-Length")
    })?;
    let memory = run.admit(n_bytes).await?;
    let append = async |mut bytes: Vec<u8>, chunk: Bytes| {
        bytes.extend_from_slice(&chunk);
        Ok(bytes)
    };
    let empty = Vec::with_capacity(n_bytes as usize);
    Ok((chunks(body, app.client_timeout).try_fold(empty, append).await?.into(), memory))
}
