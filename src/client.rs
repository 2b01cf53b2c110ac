//! A client of the API. Commands use nothing else, so they behave alike against a server and against
//! a router in their own process.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, HeaderValue, Request, Response, header};
use bytes::Bytes;
use reqwest::Url;
use reqwest::redirect::Policy;
use serde::Deserialize;
use serde_json::Value;
use tower::ServiceExt;
use uuid::Uuid;

use crate::domain::{Kind, Problem};

/// A transfer may take any time, so only connecting has a limit. The client's TCP keepalive and user
/// timeout end a connection whose peer has vanished.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Client {
    transport: Transport,
}

enum Transport {
    InProcess(Router),
    Remote { http: reqwest::Client, url: String },
}

impl Client {
    pub fn in_process(router: Router) -> Self {
        Self { transport: Transport::InProcess(router) }
    }

    pub fn remote(url: &str, token: Option<String>) -> Result<Self> {
        let (url, http) = http_client(url, token.as_deref(), HeaderMap::new())?;
        Ok(Self { transport: Transport::Remote { http, url } })
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        json(self.download(path).await?)
    }

    pub async fn download(&self, path: &str) -> Result<Bytes> {
        Ok(self.send(Request::get(path).body(Body::empty())?).await?.into_body())
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        json(self.send(Request::post(path).body(body.to_string().into())?).await?.into_body())
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.send(Request::delete(path).body(Body::empty())?).await.map(drop)
    }

    /// The request's URI is only a path. A refusal becomes an error that holds the [`Problem`].
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Bytes>> {
        let (head, body) = match &self.transport {
            Transport::InProcess(router) => {
                request.headers_mut().insert(header::HOST, HeaderValue::from_static("localhost"));
                let (head, body) = router.clone().oneshot(request).await?.into_parts();
                (head, axum::body::to_bytes(body, usize::MAX).await?)
            }
            Transport::Remote { http, url } => {
                let (head, body) = request.into_parts();
                let mut request = http.request(head.method, format!("{url}{}", head.uri));
                // Some proxies refuse a GET that has a body, even an empty one.
                if !body.is_end_stream() {
                    request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
                }
                let lost = |error: reqwest::Error| {
                    anyhow::Error::new(error.without_url()).context(format!("cannot reach {url}"))
                };
                let response = request.headers(head.headers).send().await.map_err(lost)?;
                let (head, body) = Response::from(response).into_parts();
                (head, reqwest::Response::from(Response::new(body)).bytes().await.map_err(lost)?)
            }
        };
        let status = head.status;
        if status.is_success() {
            return Ok(Response::from_parts(head, body));
        }
        if let Some(location) = head.headers.get(header::LOCATION) {
            bail!("the server redirects to {}; name that server instead", location.to_str()?);
        }
        let foreign = |_| {
            let detail = format!("the server answered {status}, and not as fitwell does");
            Problem::new(
                status.as_u16().try_into().unwrap_or(Kind::Internal),
                "unexpected_answer",
                detail,
            )
        };
        Err(serde_json::from_slice(&body).unwrap_or_else(foreign).into())
    }
}

/// Whether the server could not be reached or was too busy, so that a later try may work.
pub fn is_unavailable(error: &anyhow::Error) -> bool {
    error.is::<reqwest::Error>() || error.downcast_ref().is_some_and(Problem::is_transient)
}

pub fn id(resource: &Value) -> Result<Uuid> {
    Uuid::deserialize(&resource["id"]).context("the server's answer has no id")
}

pub fn with_query<'a>(route: &str, pairs: impl Iterator<Item = (&'a str, String)>) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    format!("{route}?{query}")
}

/// The server's URL with no slash at its end, and a client that sends `headers` and the token there.
///
/// It connects directly: a proxy from the environment must not be handed the token.
pub(crate) fn http_client(
    server: &str,
    token: Option<&str>,
    mut headers: HeaderMap,
) -> Result<(String, reqwest::Client)> {
    // Messages show the URL, so it must hold no secret.
    let is_bare = |url: &Url| {
        let has_secret = !url.username().is_empty() || url.password().is_some();
        let has_more = url.query().is_some() || url.fragment().is_some();
        matches!(url.scheme(), "http" | "https") && !has_secret && !has_more
    };
    let url = Url::parse(server).ok().filter(is_bare);
    let url = url.context("--server is not a URL such as http://HOST:PORT or https://HOST:PORT, with no password or query")?;
    if let Some(token) = token {
        let value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .ok()
            .filter(|_| token.is_ascii());
        let mut value =
            value.context("the token must be printable ASCII, to be sent in a header")?;
        value.set_sensitive(true);
        headers.insert(header::AUTHORIZATION, value);
    }
    // Only the first call installs it; later ones find it there.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().default_headers(headers);
    // Following a redirect would turn a POST into a GET.
    let builder = builder.redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    // Loading the system's certificates fails on a machine that has none.
    let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
    Ok((url.as_str().trim_end_matches('/').to_owned(), builder.build()?))
}

pub fn json(body: Bytes) -> Result<Value> {
    serde_json::from_slice(&body).context("the server's answer is not JSON")
}
