//! The calls of a worker to its service, and what each kind of failure means for a run.

use std::convert::Infallible;
use std::sync::OnceLock;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::client::http_client;
use crate::domain::{Kind, Lease, Problem, Result, VERSION, VERSION_HEADER};
use crate::run::Outage;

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
        let mut headers = HeaderMap::new();
        headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
        let (server, http) = http_client(server, token, headers)?;
        Ok(Self {
            http,
            server,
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
            return Err(match status {
                reqwest::StatusCode::PAYLOAD_TOO_LARGE => {
                    let detail =
                        "a proxy before the service refused the worker's upload as too large";
                    Problem::new(Kind::TooLarge, "body_too_large", detail)
                }
                _ => self.trouble(format!("the answer, {status}, is not fitwell's")),
            });
        };
        let server = &self.server;
        Err(match (problem.kind, problem.code.as_str()) {
            (Kind::Unauthorized, _) => self.give_up(format!(
                "{server} refuses this worker's token; give it the service's own, as FITWELL_TOKEN"
            )),
            (Kind::Forbidden, _)
            | (_, "version_mismatch" | "no_remote_workers" | "unknown_route") => {
                self.give_up(format!("{server} refuses this worker: {problem}"))
            }
            (kind, code) if kind.is_transient() || code == "incomplete_body" => {
                self.trouble(problem.detail)
            }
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
        Problem::new(Kind::Unavailable, "unreachable", cause)
    }

    /// For what is this worker's fault, and no job's. The worker stops, and its runs wait until it has.
    pub fn give_up(&self, cause: String) -> Problem {
        self.fault.set(cause.clone()).ok();
        self.faulted.cancel();
        Problem::new(Kind::Unavailable, "stopping", cause)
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
