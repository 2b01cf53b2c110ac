//! The OpenAPI description: generated from the handlers and types, then given what all routes share.

use std::collections::BTreeMap;

use fitwell_engine::EpochMetrics;
use serde_json::{Value, json};
use utoipa::{OpenApi, ToSchema};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::error::PROBLEM_JSON;
use crate::domain::{Dataset, Job, Problem, Study, Worker};
use crate::study::StudyResult;

const SCHEMA_PREFIX: &str = "#/components/schemas/";

#[derive(OpenApi)]
#[openapi(
    info(title = "fitwell", license(name = "MIT OR Apache-2.0", identifier = "MIT OR Apache-2.0")),
    components(schemas(Problem, StudyResult)),
    tags(
        (name = "datasets", description = "The tables to learn from."),
        (name = "jobs", description = "Training, and what it found."),
        (name = "models", description = "Using what a job trained."),
        (name = "studies", description = "Experiments made of jobs."),
        (name = "operations", description = "Running the service."),
        (name = "workers", description = "What `fitwell worker` calls. It may change in any release."),
    )
)]
struct Base;

pub fn base() -> utoipa::openapi::OpenApi {
    Base::openapi()
}

/// `/openapi.json`, and the page at `/docs`, which loads nothing from elsewhere.
pub fn docs(description: Value) -> SwaggerUi {
    let config = Config::from("/openapi.json").validator_url("none").use_base_layout();
    SwaggerUi::new("/docs").external_url_unchecked("/openapi.json", description).config(config)
}

/// Adds the errors, the token, the job request's schema and those within a study.
pub fn complete(generated: &utoipa::openapi::OpenApi) -> Value {
    let mut description = json!(generated);
    let problem = json!({PROBLEM_JSON: {"schema": {"$ref": format!("{SCHEMA_PREFIX}Problem")}}});
    for (route, item) in description["paths"].as_object_mut().into_iter().flatten() {
        for (_, operation) in item.as_object_mut().into_iter().flatten() {
            for (statuses, meaning) in [("4XX", "The request is refused"), ("5XX", "A fault here")]
            {
                operation["responses"][statuses] =
                    json!({"description": meaning, "content": problem});
            }
            if route.starts_with("/v1/") {
                // The empty alternative is a service on loopback that has no token.
                operation["security"] = json!([{"token": []}, {}]);
            }
        }
    }
    let components = &mut description["components"];
    components["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    let mut request = optional(&components["schemas"]["Spec"], &components["schemas"]);
    request["required"] = json!(["dataset"]);
    request["description"] =
        json!("A job's settings. One that is left out comes from the `preset`.");
    components["schemas"]["JobRequest"] = request;
    let schema = |name| json!({"$ref": format!("{SCHEMA_PREFIX}{name}")});
    let study = &mut components["schemas"]["Study"]["properties"];
    study["spec"] = schema("StudySpec");
    study["result"] = json!({"anyOf": [{"type": "null"}, schema("StudyResult")]});
    description
}

/// A copy of `schema` in which no field is required, at any depth. Variants that were told apart by
/// a required field may now overlap, so `oneOf` becomes `anyOf`.
fn optional(schema: &Value, schemas: &Value) -> Value {
    let Some(members) = schema.as_object() else {
        let Some(items) = schema.as_array() else { return schema.clone() };
        return items.iter().map(|item| optional(item, schemas)).collect();
    };
    let name = schema["$ref"].as_str().and_then(|path| path.strip_prefix(SCHEMA_PREFIX));
    let mut copy = name.map_or_else(|| json!({}), |name| optional(&schemas[name], schemas));
    for (key, value) in members {
        match key.as_str() {
            "$ref" | "required" => {}
            "oneOf" => copy["anyOf"] = optional(value, schemas),
            key => copy[key] = optional(value, schemas),
        }
    }
    copy
}

// The types below only describe bodies: nothing is ever made of them.

/// Stands in for the schema that [`complete`] derives from `Spec`.
#[derive(ToSchema)]
pub struct JobRequest {}

/// A file in any format that an upload takes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code)]
pub struct File(Vec<u8>);

/// In a format of fitwell's own.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code)]
pub struct Binary(Vec<u8>);

#[derive(ToSchema)]
#[expect(dead_code)]
pub struct FileForm {
    #[schema(inline)]
    file: File,
}

#[derive(ToSchema)]
#[expect(dead_code)]
pub struct PredictRows {
    /// Each row's values by column name.
    rows: Vec<BTreeMap<String, Value>>,
}

macro_rules! page {
    ($name:ident, $item:ty, $cursor:ident) => {
        #[derive(ToSchema)]
        #[expect(dead_code)]
        pub struct $name {
            items: Vec<$item>,
            /// Pass it as `after` for the next page. `null` on the last.
            #[schema(required)]
            next: Option<$cursor>,
        }
    };
}

page!(DatasetPage, Dataset, String);
page!(JobPage, Job, String);
page!(StudyPage, Study, String);
page!(WorkerPage, Worker, String);
page!(MetricsPage, EpochMetrics, u32);
page!(RowPage, BTreeMap<String, Value>, u64);
