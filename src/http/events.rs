//! What the streams of server-sent events have in common.

use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{Stream, StreamExt};

use crate::domain::{Problem, Result};

pub fn named(name: &str) -> Event {
    Event::default().event(name)
}

/// Where a client that reconnects left off.
pub fn last_event_id(headers: &HeaderMap) -> Result<Option<u32>> {
    let last_seen = headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| {
        let number = id.to_str().ok().and_then(|id| id.parse().ok());
        number.ok_or_else(|| Problem::invalid_parameter("Last-Event-ID", "must be an event's id"))
    });
    last_seen.transpose()
}

/// An error becomes a `problem` event.
pub fn event_stream(
    events: impl Stream<Item = Result<Result<Event, axum::Error>>> + Send + 'static,
) -> impl IntoResponse {
    let events =
        events.map(|event| event.unwrap_or_else(|problem| named("problem").json_data(problem)));
    // The header keeps nginx from holding events back.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default()))
}
