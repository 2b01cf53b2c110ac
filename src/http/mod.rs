//! The HTTP API: routes, guards, and the translation of requests and errors. No SQL and no training.

mod answer;
mod augmented;
mod body;
mod datasets;
mod error;
mod events;
mod extract;
mod following;
mod guard;
mod health;
mod jobs;
mod listener;
mod models;
mod observe;
mod openapi;
mod page;
mod plots;
mod predictions;
mod studies;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRef, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
pub use guard::Access;
pub use listener::serve;
pub use predictions::{DETAILS_HEADER, WARNINGS_HEADER};
use serde::Serialize;
use tower::ServiceBuilder;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};
use tracing::Instrument;
use utoipa_axum::router::OpenApiRouter;

use crate::domain::Problem;
use crate::service::Service;

#[derive(Clone, Debug)]
pub struct Options {
    pub access: Access,
    /// How long a client may stall while it sends a request or takes an answer.
    pub client_timeout: Duration,
}

#[derive(Clone)]
struct App {
    service: Arc<Service>,
    client_timeout: Duration,
}

impl FromRef<App> for Arc<Service> {
    fn from_ref(app: &App) -> Self {
        app.service.clone()
    }
}

pub fn router(service: Arc<Service>, options: Options) -> Router {
    let (routes, description) = OpenApiRouter::with_openapi(openapi::base())
        .merge(datasets::router())
        .merge(jobs::router())
        .merge(following::router())
        .merge(models::router())
        .merge(augmented::router())
        .merge(studies::router())
        .merge(plots::router())
        .merge(workers::router())
        .merge(health::router())
        .split_for_parts();
    let description = openapi::complete(&description);
    let parameters = Arc::new(extract::Parameters::of(&description));
    let access = Arc::new(options.access);

    // The first listed is the outermost.
    let layers = ServiceBuilder::new()
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(from_fn_with_state(service.clone(), observe::observe))
        .option_layer(access.cors())
        .layer(from_fn_with_state(access, guard::guard))
        .layer(from_fn_with_state(parameters, extract::refuse_unknown_parameters))
        .layer(from_fn(run_to_the_end))
        .layer(CatchPanicLayer::custom(|_| {
            Problem::internal("a request panicked").into_response()
        }));
    routes
        .merge(Router::from(openapi::docs(description)).layer(map_response(error::explain_absence)))
        .merge(page::router())
        .fallback(error::unknown_route)
        .method_not_allowed_fallback(error::wrong_method)
        .layer(layers)
        .with_state(App { service, client_timeout: options.client_timeout })
}

/// A handler is dropped when its client hangs up. One that writes must not be: it could commit a job
/// and never wake a worker for it. Using a model is worth nothing to a client that has left.
async fn run_to_the_end(request: Request, next: Next) -> Response {
    let uses_a_model =
        ["/predict", "/evaluate"].iter().any(|end| request.uri().path().ends_with(end));
    if request.method().is_safe() || uses_a_model {
        return next.run(request).await;
    }
    let handled = tokio::spawn(next.run(request).in_current_span()).await;
    handled.unwrap_or_else(|error| Problem::from(error).into_response())
}

/// The answer to a creating `POST`.
fn created(status: StatusCode, location: String, resource: impl Serialize) -> Response {
    (status, [(header::LOCATION, location)], Json(resource)).into_response()
}

fn content_type(value: &'static str) -> [(header::HeaderName, HeaderValue); 1] {
    [(header::CONTENT_TYPE, HeaderValue::from_static(value))]
}
