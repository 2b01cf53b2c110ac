//! What a job's augmentation does to its images.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Id, Query};
use super::openapi::File;
use super::{App, content_type};
use crate::domain::{Kind, Problem, Result};
use crate::service::Service;

const MOST: usize = 16;

pub fn router() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(augmented))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Sheet {
    /// Training images, a row each.
    #[param(minimum = 1, maximum = 16, default = 8)]
    images: Option<usize>,
    /// Augmented versions of each.
    #[param(minimum = 1, maximum = 16, default = 7)]
    draws: Option<usize>,
}

/// See the augmented images.
///
/// Each row of the picture is a training image, and then some of the forms that training gives it.
/// The job may be in any status.
#[utoipa::path(get, path = "/v1/jobs/{id}/augmented.png", tag = "jobs", params(Id, Sheet),
    responses((status = 200, description = "The picture", body = File, content_type = "image/png")))]
async fn augmented(
    State(service): State<Arc<Service>>,
    Id(id): Id,
    Query(sheet): Query<Sheet>,
) -> Result<Response> {
    let count = |field: &str, count: usize| match count {
        1..=MOST => Ok(count),
        _ => {
            let detail = format!("`{field}` must be from 1 to {MOST}, but is {count}");
            Err(Problem::new(Kind::Invalid, "out_of_range", detail).at(field))
        }
    };
    let images = count("images", sheet.images.unwrap_or(8))?;
    let file =
        service.datasets.augmented(id, images, count("draws", sheet.draws.unwrap_or(7))?).await?;
    Ok((content_type("image/png"), file).into_response())
}
