//! The web page: the files of `src/page`, which are built into the binary. They hold no data, and so
//! need no token.

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};
use xxhash_rust::xxh3::xxh3_64;

use super::App;
use super::error::unknown_route;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/page");

/// Nothing from elsewhere and nothing inline. With no trusted type allowed, a script that tried to
/// turn text into markup would be stopped too.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn router() -> Router<App> {
    Router::new().route("/", get(get_file)).route("/page/{*path}", get(get_file))
}

async fn get_file(uri: Uri, request: HeaderMap) -> Response {
    let path = uri.path().strip_prefix("/page/").unwrap_or("index.html");
    let Some(file) = FILES.get_file(path) else { return unknown_route(uri).await.into_response() };
    let tag = format!("\"{:016x}\"", xxh3_64(file.contents()));
    let headers = [
        (header::CONTENT_TYPE, media_type(path)),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        // The browser asks each time, so that it never mixes two releases' files.
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &tag),
    ];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, file.contents()).into_response()
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    }
}
