//! Who may call: the token, and the checks that keep other sites' pages from driving a browser here.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};

use crate::domain::{Kind, Problem, Result};

#[derive(Clone, Default)]
pub struct Access {
    /// Any of these opens `/v1`. With none, only loopback host names are answered.
    pub tokens: Vec<String>,
    /// Other sites whose pages may call the API, such as `https://example.org`.
    pub origins: Vec<HeaderValue>,
}

pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let has_body = !request.body().is_end_stream();
    let mut response = match access.check(&request) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    // A refused body may be left unread, which ends the connection. A client that is not told would
    // lose its next request on it.
    if has_body && !response.status().is_success() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    // Answers hold users' text, which a browser must never take for a page or a script.
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    response
}

impl Access {
    pub(super) fn cors(&self) -> Option<CorsLayer> {
        let exposed = [
            "location",
            "retry-after",
            "x-request-id",
            super::WARNINGS_HEADER,
            super::DETAILS_HEADER,
        ];
        let layer = CorsLayer::new()
            .allow_origin(self.origins.clone())
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers(exposed.map(HeaderName::from_static));
        (!self.origins.is_empty()).then_some(layer)
    }

    fn check(&self, request: &Request) -> Result<()> {
        let (headers, is_open) = (request.headers(), self.tokens.is_empty());
        // A page can point its own name at 127.0.0.1, and would then be of the same origin.
        if is_open && !text(headers, "host").is_some_and(is_loopback) {
            let detail = "without a token this service answers only as localhost, 127.0.0.1 or \
                          [::1]; start it with `--token` to reach it under another name";
            return Err(Problem::new(Kind::Forbidden, "foreign_host", detail).at("Host"));
        }
        let is_write = !request.method().is_safe();
        if (is_write || is_open && headers.contains_key(header::ORIGIN)) && self.is_foreign(headers)
        {
            let detail =
                "another site's page may call this service only if `--allow-origin` names it";
            return Err(Problem::new(Kind::Forbidden, "foreign_origin", detail).at("Origin"));
        }
        if !is_open && request.uri().path().starts_with("/v1") && !self.has_token(headers) {
            let detail = "send the service's token as `Authorization: Bearer TOKEN`";
            return Err(Problem::new(Kind::Unauthorized, "unauthorized", detail));
        }
        Ok(())
    }

    /// Browsers set both of these headers, and a page can change neither.
    fn is_foreign(&self, headers: &HeaderMap) -> bool {
        let origin = headers.get(header::ORIGIN);
        if origin.is_some_and(|origin| self.origins.contains(origin)) {
            return false;
        }
        let names_this_host = |origin: &HeaderValue| {
            let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            (authority.zip(text(headers, "host")))
                .is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host))
        };
        match text(headers, "sec-fetch-site") {
            // This stays right behind a proxy that rewrites `Host`, which needs a token.
            Some("same-origin") if !self.tokens.is_empty() => false,
            Some("cross-site" | "same-site") => true,
            _ => origin.is_some_and(|origin| !names_this_host(origin)),
        }
    }

    fn has_token(&self, headers: &HeaderMap) -> bool {
        let credentials = text(headers, "authorization").and_then(|value| value.split_once(' '));
        credentials.is_some_and(|(scheme, given)| {
            let matches = |token: &String| token.as_bytes().ct_eq(given.trim().as_bytes()).into();
            scheme.eq_ignore_ascii_case("bearer") && self.tokens.iter().any(matches)
        })
    }
}

/// Leaves the tokens out, so that no log can hold them.
impl fmt::Debug for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Access").field("origins", &self.origins).finish_non_exhaustive()
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
    })
}
