//! What an orchestrator and Prometheus ask. None of it needs the token.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use crate::domain::Result;
use crate::service::Service;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn router() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(check_health))
        .routes(routes!(check_readiness))
        .routes(routes!(get_telemetry))
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
    version: &'static str,
}

const HEALTHY: Health = Health { status: "ok", version: env!("CARGO_PKG_VERSION") };

/// Whether the process answers at all.
#[utoipa::path(get, path = "/healthz", tag = "operations",
    responses((status = 200, description = "It does", body = Health)))]
async fn check_health() -> Json<Health> {
    Json(HEALTHY)
}

/// Whether a job could be accepted now.
///
/// It is 503 if the database cannot be written, the disk is full, or the service is stopping.
#[utoipa::path(get, path = "/readyz", tag = "operations",
    responses((status = 200, description = "It could", body = Health)))]
async fn check_readiness(State(service): State<Arc<Service>>) -> Result<Json<Health>> {
    service.check_ready().await?;
    Ok(Json(HEALTHY))
}

/// The service's own metrics, for Prometheus.
#[utoipa::path(get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "The metrics", body = String,
        content_type = "application/openmetrics-text")))]
async fn get_telemetry(State(service): State<Arc<Service>>) -> Result<impl IntoResponse> {
    Ok((super::content_type(OPEN_METRICS), service.render_telemetry().await?))
}
