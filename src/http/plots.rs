//! The plots of jobs and studies, and the rows to plot a model's fit from.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use fitwell_engine::Fit;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Id, Query};
use super::{App, answer};
use crate::domain::Result;
use crate::plot::{ComparedLoss, Figure};
use crate::service::Service;

pub fn router() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(draw_job))
        .routes(routes!(get_fit))
        .routes(routes!(draw_study))
        .routes(routes!(get_study_curves))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Metric {
    /// Any score that the job's metrics have. By default `loss`, or with class weights
    /// `weighted_loss`.
    metric: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Importance {
    /// Also measure how much each feature matters.
    importance: Option<bool>,
}

/// Draw the learning curves, with the best epoch and the reference.
#[utoipa::path(get, path = "/v1/jobs/{id}/curves.svg", tag = "jobs", params(Id, Metric),
    responses((status = 200, description = "The curves so far", body = String,
        content_type = "image/svg+xml")))]
async fn draw_job(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    Query(Metric { metric }): Query<Metric>,
) -> Result<Response> {
    let metric = match metric {
        Some(metric) => metric,
        None => {
            let spec =
                serde_json::from_str(service.jobs.get(id, Duration::ZERO).await?.spec.get())?;
            ComparedLoss::of_job(&spec).metric().to_owned()
        }
    };
    picture(&service.jobs.figure(id, metric).await?)
}

/// Read how the model fits its training and validation rows.
///
/// It reads no test row, and so is not counted in `looks`.
#[utoipa::path(get, path = "/v1/jobs/{id}/fit", tag = "models", params(Id, Importance),
    responses((status = 200, description = "Validation scores, and samples of rows", body = Fit)))]
async fn get_fit(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    Query(Importance { importance }): Query<Importance>,
) -> Result<Response> {
    service.models.fit(id, importance == Some(true)).await.and_then(answer::json)
}

/// Draw the plot that suits the study's kind.
#[utoipa::path(get, path = "/v1/studies/{id}/curves.svg", tag = "studies", params(Id),
    responses((status = 200, description = "The plot so far", body = String,
        content_type = "image/svg+xml")))]
async fn draw_study(State(service): State<Arc<Service>>, Id(id): Id) -> Result<Response> {
    picture(&service.studies.figure(id).await?)
}

/// Read the study's plot as axes and series, to draw it yourself.
#[utoipa::path(get, path = "/v1/studies/{id}/curves", tag = "studies", params(Id),
    responses((status = 200, description = "The plot so far", body = Figure)))]
async fn get_study_curves(State(service): State<Arc<Service>>, Id(id): Id) -> Result<Json<Figure>> {
    service.studies.figure(id).await.map(Json)
}

/// A browser treats SVG as a document, so it is told to run and load nothing for this one.
fn picture(figure: &Figure) -> Result<Response> {
    let policy = [(header::CONTENT_SECURITY_POLICY, "default-src 'none'")];
    Ok((super::content_type("image/svg+xml"), policy, figure.to_svg()?).into_response())
}
