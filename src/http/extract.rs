//! Reads ids, query parameters and headers, and refuses bad ones with a [`Problem`].

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, MatchedPath, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, Uri};
use axum::middleware::Next;
use axum::response::Response;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::IntoParams;
use uuid::Uuid;

use crate::domain::{Cursor, Idempotency, Kind, Problem, Result};

const MAX_KEY_BYTES: usize = 255;
const MAX_WAIT_S: f64 = 60.0;

/// The `{id}` of a path. One that is no UUID names nothing, and so is a 404 like any other.
#[derive(IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
pub struct Id(pub Uuid);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let id = Path::from_request_parts(parts, state).await.map_err(|_| {
            let detail = format!("nothing is at `{}`: an id is a UUID", parts.uri.path());
            Problem::new(Kind::NotFound, "not_found", detail).at("id")
        })?;
        Ok(Self(id.0))
    }
}

/// The parameters that `T` has fields for. A handler may take several of these.
pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let parameters = serde_urlencoded::Deserializer::new(pairs(&parts.uri));
        serde_path_to_error::deserialize(parameters).map(Self).map_err(|error| {
            match error.path().iter().next() {
                Some(name) => Problem::invalid_parameter(&name.to_string(), error.inner()),
                None => {
                    Problem::new(Kind::Malformed, "invalid_parameter", error.inner().to_string())
                }
            }
        })
    }
}

pub fn pairs(uri: &Uri) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Limit {
    /// The most items on the page.
    #[param(minimum = 1, maximum = 10_000, default = 100)]
    limit: Option<usize>,
}

impl Limit {
    pub fn get(&self) -> Result<usize> {
        match self.limit.unwrap_or(100) {
            limit @ 1..=10_000 => Ok(limit),
            limit => {
                let detail = format_args!("must be from 1 to 10000, but is {limit}");
                Err(Problem::invalid_parameter("limit", detail))
            }
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct After {
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub after: Option<Cursor>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Answer as soon as it has ended, or after this many seconds. More than 60 counts as 60.
    #[param(minimum = 0)]
    wait: Option<f64>,
}

impl Wait {
    pub fn get(&self) -> Result<Duration> {
        match self.wait.unwrap_or(0.0) {
            seconds @ 0.0.. => Ok(Duration::from_secs_f64(seconds.min(MAX_WAIT_S))),
            other => Err(Problem::invalid_parameter(
                "wait",
                format_args!("must be at least 0, but is {other}"),
            )),
        }
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct IdempotencyKey {
    /// Repeating a request under the same key answers with what the first one made.
    #[param(rename = "Idempotency-Key", value_type = String, required = false, max_length = 255)]
    key: Option<String>,
}

impl IdempotencyKey {
    /// `request` spells out all that makes the request what it is.
    pub fn of(self, request: impl FnOnce() -> String) -> Option<Idempotency> {
        let key = self.key?;
        let fingerprint = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(request().as_bytes()));
        Some(Idempotency { key, fingerprint })
    }

    /// The order of an object's members makes no difference.
    pub fn of_json(self, body: &Value) -> Option<Idempotency> {
        self.of(|| {
            let mut canonical = body.clone();
            canonical.sort_all_objects();
            canonical.to_string()
        })
    }
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        match parts.headers.get("idempotency-key").map(|key| key.to_str()) {
            None => Ok(Self { key: None }),
            Some(Ok(key)) if (1..=MAX_KEY_BYTES).contains(&key.len()) => {
                Ok(Self { key: Some(key.to_owned()) })
            }
            Some(_) => {
                let detail = format_args!("must be 1 to {MAX_KEY_BYTES} ASCII characters");
                Err(Problem::invalid_parameter("Idempotency-Key", detail))
            }
        }
    }
}

/// The query parameters of each route and method under `/v1`. They are read from the OpenAPI
/// description, so what is documented and what is accepted cannot differ.
pub struct Parameters(HashMap<String, HashMap<Method, Vec<String>>>);

impl Parameters {
    pub fn of(description: &Value) -> Self {
        let members = |value: &Value| value.as_object().cloned().unwrap_or_default().into_iter();
        let of_operation = |(method, operation): (String, Value)| {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let names = (parameters.filter(|parameter| parameter["in"] == "query"))
                .filter_map(|parameter| parameter["name"].as_str().map(str::to_owned));
            Some((method.to_uppercase().parse().ok()?, names.collect()))
        };
        let routes = members(&description["paths"]).filter(|(route, _)| route.starts_with("/v1/"));
        let of_route = |(route, item)| (route, members(&item).filter_map(of_operation).collect());
        Self(routes.map(of_route).collect())
    }
}

/// A misspelt parameter is an error rather than a silent default.
pub async fn refuse_unknown_parameters(
    State(parameters): State<Arc<Parameters>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let route = request.extensions().get::<MatchedPath>();
    let known = route.and_then(|route| parameters.0.get(route.as_str())?.get(request.method()));
    if let Some(known) = known
        && let Some((name, _)) =
            pairs(request.uri()).find(|(name, _)| known.iter().all(|k| k != name))
    {
        let hint = fitwell_engine::did_you_mean(&name, known.iter().map(String::as_str));
        let detail = format!("this route takes no parameter named `{name}`{hint}");
        return Err(Problem::new(Kind::Malformed, "unknown_parameter", detail).at(name));
    }
    Ok(next.run(request).await)
}
