//! The calls of a worker to its service, and what each kind of failure means for a run.

use std::convert::Infallible;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::client::http_client;
use crate::domain::{Lease, Problem, Result, VERSION, VERSION_HEADER};
use crate::run::Outage;

/// A transfer may take any time, so only connecting has a limit. The client's TCP keepalive and user
/// timeout end a connection whose peer has vanished.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Api {
    http: reqwest::Client,
    server: String,
    worker: Uuid,
    outage: Outage,
    /// Why this worker cannot go on.
    fault: OnceLock<String>,
    faulted: CancellationToken,
}

impl Api {
    pub fn new(server: &str, token: Option<&str>, worker: Uuid) -> anyhow::Result<Self> {
        let is_bare = |url: &Url| {
            let has_secret = !url.username().is_empty() || url.password().is_some();
            let has_more = url.query().is_some() || url.fragment().is_some();
            matches!(url.scheme(), "http" | "https") && !has_secret && !has_more
        };
        let url = Url::parse(server).ok().filter(is_bare);
        let url = url.context("--server: expected http://HOST:PORT or https://HOST:PORT")?;
        let mut headers = HeaderMap::new();
        headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
        if let Some(token) = token {
            ensure!(token.is_ascii(), "the token must be printable ASCII, to be sent in a header");
            let mut value = HeaderValue::try_from(format!("Bearer {token}"))?;
            value.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, value);
        }
        let http = http_client(url.as_str()).default_headers(headers);
        let http = http.redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            http: http.connect_timeout(CONNECT_TIMEOUT).build()?,
            server: url.as_str().trim_end_matches('/').to_owned(),
            worker,
            outage: Outage::new("calling the service"),
            fault: OnceLock::new(),
            faulted: CancellationToken::new(),
        })
    }

    /// `call` is the end of a route, with its query.
    pub fn get(&self, call: &str) -> RequestBuilder {
        self.http.get(self.url(call))
    }

    pub fn post(&self, call: &str, body: Vec<Bytes>) -> RequestBuilder {
        let length: usize = body.iter().map(Bytes::len).sum();
        let pieces = futures_util::stream::iter(body.into_iter().map(Ok::<_, Infallible>));
        let request = self.http.post(self.url(call)).header(header::CONTENT_LENGTH, length);
        request.body(reqwest::Body::wrap_stream(pieces))
    }

    pub fn post_json(&self, call: &str, body: &impl Serialize) -> Result<RequestBuilder> {
        Ok(self.post(call, vec![serde_json::to_vec(body)?.into()]))
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let body = self.bytes(self.send(request).await?).await?;
        serde_json::from_slice(&body).map_err(|error| self.trouble(format!("no fitwell: {error}")))
    }

    pub async fn bytes(&self, response: Response) -> Result<Bytes> {
        response.bytes().await.map_err(|error| self.broken(error))
    }

    /// Only the service's own refusal of this very call is an error for good, and so can fail a job.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.broken(error))?;
        let status = response.status();
        if status.is_success() {
            self.outage.end();
            return Ok(response);
        }
        let Ok(problem) = serde_json::from_slice::<Problem>(&self.bytes(response).await?) else {
            // A proxy answers with all sorts of statuses while the service behind it restarts.
            return Err(match status.as_u16() {
                413 => {
                    let detail =
                        "a proxy before the service refused the worker's upload as too large";
                    Problem::new(413, "body_too_large", detail)
                }
                _ => self.trouble(format!("the answer, {status}, is not fitwell's")),
            });
        };
        let server = &self.server;
        Err(match (problem.status, problem.code.as_str()) {
            (401, _) => self.give_up(format!(
                "{server} refuses this worker's token; give it the service's own, as FITWELL_TOKEN"
            )),
            (403, _) | (_, "version_mismatch" | "no_remote_workers" | "unknown_route") => {
                self.give_up(format!("{server} refuses this worker: {problem}"))
            }
            (408 | 429 | 503 | 507, _) | (_, "incomplete_body") => self.trouble(problem.detail),
            _ => problem,
        })
    }

    pub fn broken(&self, error: reqwest::Error) -> Problem {
        self.trouble(format!("{:#}", anyhow::Error::from(error.without_url())))
    }

    /// For what may pass. The call is made again.
    pub fn trouble(&self, cause: String) -> Problem {
        let cause = format!("{}: {cause}", self.server);
        self.outage.begin(&cause);
        Problem::new(503, "unreachable", cause)
    }

    /// For what is this worker's fault, and no job's. The worker stops, and its runs wait until it has.
    pub fn give_up(&self, cause: String) -> Problem {
        self.fault.set(cause.clone()).ok();
        self.faulted.cancel();
        Problem::new(503, "stopping", cause)
    }

    /// Waits until the worker cannot go on, and says why.
    pub async fn fault(&self) -> anyhow::Error {
        self.faulted.cancelled().await;
        anyhow::Error::msg(self.fault.get().cloned().unwrap_or_default())
    }

    fn url(&self, call: &str) -> String {
        format!("{}/v1/workers/{}/{call}", self.server, self.worker)
    }
}

/// A call that is made under a lease.
pub fn leased(call: &str, lease: Lease) -> String {
    format!("{call}?job={}&attempt={}", lease.job, lease.attempt)
}
