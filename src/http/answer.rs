//! Sends answers that may be large.

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tokio_util::io::ReaderStream;

use super::content_type;
use crate::domain::{Page, Result};
use crate::service::{Download, Service};

const CHUNK_BYTES: usize = 256 << 10;

pub fn sent_as(media_type: &'static str, download: Download) -> Result<Response> {
    let media_type = content_type(media_type);
    Ok(match download {
        Download::Bytes(bytes) => (media_type, bytes).into_response(),
        Download::File(file) => {
            let length = [(header::CONTENT_LENGTH, file.metadata()?.len())];
            let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES);
            (media_type, length, Body::from_stream(chunks)).into_response()
        }
    })
}

pub fn json(download: Download) -> Result<Response> {
    sent_as("application/json", download)
}

pub fn binary(download: Download) -> Result<Response> {
    sent_as("application/octet-stream", download)
}

/// A page of up to `limit` items, of which only `at_once` are in memory at a time.
pub async fn page<T: Serialize, C: Serialize, F: Future<Output = Result<Page<T, C>>>>(
    service: &Service,
    mut after: Option<C>,
    (mut limit, at_once): (usize, usize),
    read: impl Fn(Option<C>, usize) -> F,
) -> Result<Response> {
    let mut page = service.core.answer().page()?;
    loop {
        let Page { items, next } = read(after, limit.min(at_once)).await?;
        items.iter().try_for_each(|item| page.push(item))?;
        (after, limit) = (next, limit - items.len());
        if after.is_none() || limit == 0 {
            return json(page.finish(after)?);
        }
    }
}
