//! A client of the API. Commands use nothing else, so they behave alike against a server and against
//! a router in their own process.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum::body::Body;
use axum::http::{Method, Request, Response, header};
use bytes::Bytes;
use serde_json::Value;
use tokio_util::io::ReaderStream;
use tower::ServiceExt;

use crate::domain::Problem;

const UPLOAD_CHUNK_BYTES: usize = 256 << 10;

pub struct Client {
    transport: Transport,
    token: Option<String>,
}

enum Transport {
    InProcess(Router),
    Remote { http: reqwest::Client, url: String },
}

impl Client {
    pub fn in_process(router: Router) -> Self {
        Self { transport: Transport::InProcess(router), token: None }
    }

    pub fn remote(url: &str, token: Option<String>) -> Result<Self> {
        let http = http_client(url).build()?;
        let url = url.trim_end_matches('/').to_owned();
        Ok(Self { transport: Transport::Remote { http, url }, token })
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        json(self.send(Method::GET, path, Body::empty()).await?)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        json(self.send(Method::POST, path, body.to_string().into()).await?)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, Body::empty()).await.map(drop)
    }

    /// Streams a file as the body.
    pub async fn post_file(&self, path: &str, file: &Path) -> Result<Value> {
        let unreadable = || format!("cannot read {}", file.display());
        let opened = tokio::fs::File::open(file).await.with_context(unreadable)?;
        anyhow::ensure!(!opened.metadata().await?.is_dir(), "{}: it is a directory", unreadable());
        let body = Body::from_stream(ReaderStream::with_capacity(opened, UPLOAD_CHUNK_BYTES));
        json(self.send(Method::POST, path, body).await?)
    }

    /// The body of a successful answer. A refusal becomes an error that holds the [`Problem`].
    async fn send(&self, method: Method, path: &str, body: Body) -> Result<Bytes> {
        let mut request = Request::builder().method(method);
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let response = match &self.transport {
            Transport::InProcess(router) => {
                let request = request.uri(path).header(header::HOST, "localhost").body(body)?;
                router.clone().oneshot(request).await?
            }
            Transport::Remote { http, url } => {
                let body = reqwest::Body::wrap_stream(body.into_data_stream());
                let request = request.uri(format!("{url}{path}")).body(body)?;
                let response = http.execute(request.try_into()?).await;
                Response::from(response.with_context(|| format!("cannot reach {url}"))?)
                    .map(Body::new)
            }
        };
        let status = response.status();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await?;
        if status.is_success() {
            return Ok(body);
        }
        let problem = serde_json::from_slice::<Problem>(&body);
        Err(problem.map_or_else(|_| anyhow!("the server answered {status}"), Into::into))
    }
}

/// It connects directly: a proxy from the environment must not be handed the token.
pub(crate) fn http_client(url: &str) -> reqwest::ClientBuilder {
    // Only the first call installs it; later ones find it there.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy();
    // Loading the system's certificates fails on a machine that has none.
    if url.starts_with("http://") { builder.tls_certs_only([]) } else { builder }
}

fn json(body: Bytes) -> Result<Value> {
    serde_json::from_slice(&body).context("the server's answer is not JSON")
}
