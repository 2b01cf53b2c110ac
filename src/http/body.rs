//! Reads request bodies: JSON whatever its `Content-Type`, and files, raw or in a multipart form.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::header;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::PartialSchema;

use super::App;
use crate::domain::{Kind, Problem, Result, size};
use crate::service::{Spool, Upload};

const MAX_JSON_BYTES: usize = 1 << 20;
/// The multipart parser buffers whatever lies outside a part, so that must be bounded here.
const MAX_FORM_OVERHEAD_BYTES: usize = 16 << 20;

/// `None` if the body is empty. serde_json refuses nesting past 128 levels.
pub struct JsonBody(pub Option<Value>);

impl FromRequest<App> for JsonBody {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        check_encoding(&request, &[])?;
        let chunks = chunks(request.into_body(), app.client_timeout);
        let read = chunks.try_fold(Vec::new(), async |mut bytes, chunk| {
            if bytes.len() + chunk.len() > MAX_JSON_BYTES {
                let detail = format!("a JSON body may be at most {}", size(MAX_JSON_BYTES as u64));
                return Err(Problem::new(Kind::TooLarge, "body_too_large", detail));
            }
            bytes.extend_from_slice(&chunk);
            Ok(bytes)
        });
        // A body this small has no reason to trickle, so the limit covers the whole of it.
        let bytes =
            tokio::time::timeout(app.client_timeout, read).await.map_err(|_| too_slow())??;
        // Windows tools put a byte order mark before UTF-8.
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        if text.trim_ascii().is_empty() {
            return Ok(Self(None));
        }
        serde_json::from_slice(text).map(|value| Self(Some(value))).map_err(|error| {
            Problem::new(
                Kind::Malformed,
                "invalid_json",
                format!("the body is not valid JSON: {error}"),
            )
        })
    }
}

impl JsonBody {
    pub fn required(self) -> Result<Value> {
        self.0.ok_or_else(|| {
            Problem::new(Kind::Malformed, "invalid_json", "the body is empty; send a JSON object")
        })
    }

    pub fn or_default<T: DeserializeOwned + PartialSchema + Default>(self) -> Result<T> {
        if self.0.is_none() { Ok(T::default()) } else { self.parsed() }
    }

    pub fn parsed<T: DeserializeOwned + PartialSchema>(self) -> Result<T> {
        let value = self.required()?;
        // serde would also read a struct from an array, by position.
        if !value.is_object() {
            return Err(Problem::new(
                Kind::Invalid,
                "invalid_type",
                "the body must be a JSON object",
            ));
        }
        serde_path_to_error::deserialize(&value).map_err(|error| {
            let (field, schema) = (error.path().to_string(), serde_json::json!(T::schema()));
            let is_unknown =
                value.get(&field).is_some() && schema["properties"].get(&field).is_none();
            let code = if is_unknown { "unknown_field" } else { "invalid_type" };
            Problem::new(Kind::Invalid, code, error.inner().to_string()).at(field)
        })
    }
}

/// The body itself, or the part `file` of a multipart form.
pub struct FileBody {
    pub upload: Upload,
    /// A form's part `name`, or else its file's name.
    pub name: Option<String>,
}

impl FromRequest<App> for FileBody {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let content_type = request.headers().get(header::CONTENT_TYPE);
        let boundary =
            content_type.and_then(|value| multer::parse_boundary(value.to_str().ok()?).ok());
        // The reader knows these by their bytes, and unpacks them within its limits.
        check_encoding(
            &request,
            if boundary.is_none() { &["gzip", "x-gzip", "zstd"] } else { &[] },
        )?;
        let mut spool = app.service.core.spool();
        spool.check_size(request.body().size_hint().lower())?;

        let mut chunks = chunks(request.into_body(), app.client_timeout).boxed();
        let mut name = None;
        match boundary {
            Some(boundary) => name = Box::pin(read_form(chunks, boundary, &mut spool)).await?,
            None => {
                while let Some(chunk) = chunks.try_next().await? {
                    spool.push(&chunk).await?;
                }
            }
        }
        Ok(Self { upload: spool.finish().await?, name })
    }
}

fn check_encoding(request: &Request, accepted: &[&str]) -> Result<()> {
    let given = request.headers().get_all(header::CONTENT_ENCODING).into_iter();
    let codings = given.flat_map(|value| value.to_str().unwrap_or("?").split(','));
    let is_read = |coding: &&str| {
        ["", "identity"].iter().chain(accepted).any(|one| one.eq_ignore_ascii_case(coding))
    };
    codings.map(str::trim).find(|coding| !is_read(coding)).map_or(Ok(()), |coding| {
        let detail = format!("a body in `{coding}` is not read here; only a file that is the whole body may be in `gzip` or `zstd`");
        Err(Problem::new(Kind::Unsupported, "unsupported_encoding", detail).at("Content-Encoding"))
    })
}

/// Spools the part `file`, and returns the name that the form gives it.
async fn read_form(
    chunks: impl Stream<Item = Result<Bytes>> + Send,
    boundary: String,
    spool: &mut Spool,
) -> Result<Option<String>> {
    let n_unspooled = AtomicUsize::new(0);
    let bounded = chunks.map(|chunk| {
        let chunk = chunk?;
        match n_unspooled.fetch_add(chunk.len(), Ordering::Relaxed) {
            ..MAX_FORM_OVERHEAD_BYTES => Ok(chunk),
            _ => Err(invalid_form("it has too much besides its part `file`")),
        }
    });
    // The parser reads on for as long as the stream is ready, and can mistake a first chunk that
    // comes together with the end for a cut-off form. Yielding makes it take one thing at a time.
    let paced = stream::unfold(bounded.boxed(), async |mut chunks| {
        tokio::task::yield_now().await;
        Some((chunks.next().await?, chunks))
    });

    let mut form = multer::Multipart::new(paced, boundary);
    let (mut name, mut file_name, mut has_file) = (None, None, false);
    while let Some(mut part) = form.next_field().await? {
        match part.name().unwrap_or_default() {
            "file" if !has_file => {
                (has_file, file_name) = (true, part.file_name().map(str::to_owned));
                while let Some(chunk) = part.chunk().await? {
                    n_unspooled.fetch_sub(chunk.len(), Ordering::Relaxed);
                    spool.push(&chunk).await?;
                }
            }
            "file" => return Err(invalid_form("it has two parts named `file`")),
            "name" => name = Some(String::from_utf8_lossy(&part.bytes().await?).into_owned()),
            other => {
                return Err(invalid_form(format_args!(
                    "it has a part named `{other}`; the file goes in `file`, and options in the query"
                )));
            }
        }
    }
    if has_file { Ok(name.or(file_name)) } else { Err(invalid_form("it has no part named `file`")) }
}

/// The body's chunks, each of which must come within `timeout` of being asked for.
pub fn chunks(body: Body, timeout: Duration) -> impl Stream<Item = Result<Bytes>> + Send {
    stream::try_unfold(body.into_data_stream(), move |mut body| async move {
        let next = tokio::time::timeout(timeout, body.try_next()).await.map_err(|_| too_slow())?;
        let chunk = next.map_err(|error| {
            Problem::new(Kind::Malformed, "incomplete_body", format!("the body broke off: {error}"))
        })?;
        Ok(chunk.map(|chunk| (chunk, body)))
    })
}

fn too_slow() -> Problem {
    Problem::new(Kind::TimedOut, "request_timeout", "the body did not arrive in time")
}

fn invalid_form(cause: impl std::fmt::Display) -> Problem {
    Problem::new(Kind::Malformed, "invalid_multipart", format!("the form cannot be used: {cause}"))
        .at("file")
}

impl From<multer::Error> for Problem {
    fn from(error: multer::Error) -> Self {
        match error {
            multer::Error::StreamReadFailed(cause) => {
                cause.downcast().map_or_else(invalid_form, |problem| *problem)
            }
            other => invalid_form(other),
        }
    }
}
