//! One line in the log and one latency for each request.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;

use crate::domain::Problem;
use crate::service::Service;

const MAX_LOGGED_ID_BYTES: usize = 128;
/// Called every few seconds by machines, or by the dozen for the page, so logged only when they fail.
const QUIET_ROUTES: [&str; 7] = [
    "/healthz",
    "/readyz",
    "/metrics",
    "/page/{*path}",
    "/v1/workers/{id}/heartbeat",
    "/v1/workers/{id}/claim",
    "/v1/workers/{id}/report",
];

/// Neither headers nor the query are logged, so no token can be.
pub async fn observe(
    State(service): State<Arc<Service>>,
    request: Request,
    next: Next,
) -> Response {
    let id = request.headers().get("x-request-id").and_then(|id| id.to_str().ok()).unwrap_or("");
    let span =
        tracing::error_span!("request", request_id = &id[..id.len().min(MAX_LOGGED_ID_BYTES)]);
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    let (method, uri, started) = (request.method().clone(), request.uri().clone(), Instant::now());

    let response = next.run(request).instrument(span.clone()).await;

    let (status, took) = (response.status().as_u16(), started.elapsed());
    let method = match method.as_str() {
        method @ ("GET" | "HEAD" | "POST" | "DELETE") => method,
        _ => "OTHER",
    };
    service.telemetry().request_answered(method, route, status, took);
    if status >= 400 || !QUIET_ROUTES.contains(&route) {
        let code = response.extensions().get::<Problem>().map(|problem| problem.code.as_str());
        let (path, duration_ms) = (uri.path(), took.as_micros() as f64 / 1e3);
        span.in_scope(|| tracing::info!(method, path, status, code, duration_ms, "answered"));
    }
    response
}
