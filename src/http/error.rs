//! Every error is `application/problem+json`, those of the router included.

use axum::Json;
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use crate::domain::{Kind, Problem};

pub const PROBLEM_JSON: &str = "application/problem+json";
const RETRY_AFTER_S: u32 = 5;

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status =
            StatusCode::from_u16(self.kind.into()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, super::content_type(PROBLEM_JSON), Json(&self)).into_response();
        let headers = response.headers_mut();
        match self.kind {
            Kind::Unauthorized => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            Kind::Unsupported => {
                headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"))
            }
            Kind::TooMany | Kind::Unavailable => {
                headers.insert(header::RETRY_AFTER, RETRY_AFTER_S.into())
            }
            _ => None,
        };
        // For the request's line in the log.
        response.extensions_mut().insert(self);
        response
    }
}

pub async fn unknown_route(uri: Uri) -> Problem {
    Problem::new(
        Kind::NotFound,
        "unknown_route",
        format!("nothing is at `{}`; see /docs", uri.path()),
    )
}

/// The router adds the `Allow` header.
pub async fn wrong_method(method: Method, uri: Uri) -> Problem {
    Problem::new(
        Kind::WrongMethod,
        "method_not_allowed",
        format!("`{}` does not take {method}", uri.path()),
    )
}

/// Swagger UI's own 404 has no body.
pub async fn explain_absence(uri: Uri, response: Response) -> Response {
    match response.status() {
        StatusCode::NOT_FOUND => unknown_route(uri).await.into_response(),
        _ => response,
    }
}
