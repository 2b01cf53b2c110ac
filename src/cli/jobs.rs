//! `fitwell jobs` and `fitwell diagnose`, and the ways to name a job.

use std::convert::Infallible;
use std::str::FromStr;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::connect::Destination;
use super::outcome::Outcome;
use super::progress::Output;
use super::text::text;
use super::{curve, summary};
use crate::client::{Client, id, with_query};
use crate::domain::{Kind, Problem};

#[derive(Clone)]
pub enum JobName {
    Id(Uuid),
    Last,
    /// The newest of this name.
    Named(String),
}

impl FromStr for JobName {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.parse() {
            Ok(id) => Self::Id(id),
            Err(_) if text == "last" => Self::Last,
            Err(_) => Self::Named(text.to_owned()),
        })
    }
}

impl JobName {
    pub async fn id(&self, client: &Client) -> Result<Uuid> {
        let (filter, none) = match self {
            Self::Id(id) => return Ok(*id),
            Self::Last => (None, "there is no job yet".to_owned()),
            Self::Named(name) => {
                (Some(("name", name.clone())), format!("no job has the id or the name `{name}`"))
            }
        };
        let query = filter.into_iter().chain([("limit", "1".to_owned())]);
        let page = client.get(&with_query("/v1/jobs", query)).await?;
        let newest =
            page["items"].get(0).ok_or_else(|| Problem::new(Kind::NotFound, "not_found", none))?;
        let Some(study) = newest["study"].as_str() else { return id(newest) };
        // Which of a study's jobs came last means nothing.
        let found = client.get(&format!("/v1/studies/{study}")).await?;
        let best = found["result"]["best"]["job_id"].as_str().and_then(|id| id.parse().ok());
        let detail = format!(
            "that job is one of the study {study}, which has no best job; give a job's id or name"
        );
        let best = best.ok_or_else(|| Problem::new(Kind::NotFound, "not_found", detail))?;
        super::text::tell(&format!("Using job {best}, the best of its study."));
        Ok(best)
    }

    pub async fn path(&self, client: &Client) -> Result<String> {
        Ok(format!("/v1/jobs/{}", self.id(client).await?))
    }
}

/// All that there is to say of a job. What it lacks is `null`.
#[derive(Serialize)]
pub struct Details {
    pub dataset: Value,
    pub job: Value,
    pub diagnosis: Value,
    pub curves: Value,
}

impl Details {
    pub async fn of(client: &Client, job: Value) -> Result<Self> {
        let path = format!("/v1/jobs/{}", id(&job)?);
        let diagnosis = match job["status"] == "succeeded" {
            true => client.get(&format!("{path}/diagnosis")).await?,
            false => Value::Null,
        };
        let curves = client.get(&format!("{path}/curves")).await?;
        // It may have been deleted.
        let dataset = client.get(&format!("/v1/datasets/{}", text(&job["spec"]["dataset"]))).await;
        Ok(Self { dataset: dataset.unwrap_or_default(), job, diagnosis, curves })
    }
}

#[derive(Args)]
pub struct Jobs {
    /// Show this job instead of a list: its id, its name, or "last"
    #[arg(conflicts_with = "Filter")]
    job: Option<JobName>,

    /// Cancel that job. It keeps its curves and its weights so far
    #[arg(long, requires = "job")]
    cancel: bool,

    /// Delete that job and its model
    #[arg(long, requires = "job", conflicts_with = "cancel")]
    delete: bool,

    #[command(flatten)]
    filter: Filter,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    destination: Destination,
}

/// Named as the API's parameters are.
#[derive(Args, Serialize)]
#[command(next_help_heading = "The list")]
struct Filter {
    /// Only jobs that are queued, running, succeeded, failed or cancelled
    #[arg(long)]
    status: Option<String>,

    /// Only jobs on this dataset
    #[arg(long, value_name = "ID")]
    dataset: Option<Uuid>,

    /// Only jobs of this study
    #[arg(long, value_name = "ID")]
    study: Option<Uuid>,

    /// Only jobs of this name
    #[arg(long)]
    name: Option<String>,

    /// Only jobs with this tag
    #[arg(long)]
    tag: Option<String>,

    /// A score such as validation.loss; a leading - puts the largest first [default: -created_at]
    #[arg(long, allow_hyphen_values = true, value_name = "KEY")]
    sort: Option<String>,

    /// The most jobs to list
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: u32,

    /// Go on from where an earlier list ended
    #[arg(long, allow_hyphen_values = true, value_name = "CURSOR")]
    after: Option<String>,
}

impl Jobs {
    pub async fn run(&self) -> Result<Outcome> {
        let as_json = self.output.json;
        let act = async |client: &Client| {
            let Some(job) = &self.job else {
                let query = serde_urlencoded::to_string(&self.filter)?;
                let page = client.get(&format!("/v1/jobs?{query}")).await?;
                let sort = self.filter.sort.as_deref().unwrap_or_default();
                return Ok(Outcome::of(&page, as_json, |page| summary::of_jobs(page, sort)));
            };
            let id = job.id(client).await?;
            let path = format!("/v1/jobs/{id}");
            if self.delete {
                client.delete(&path).await?;
                let describe = |_: &Value| vec![format!("Job {id} is deleted.")];
                return Ok(Outcome::of(&json!({"deleted": id}), as_json, describe));
            }
            let job = match self.cancel {
                true => client.post(&format!("{path}/cancel"), &json!({})).await?,
                false => client.get(&path).await?,
            };
            let details = Details::of(client, job).await?;
            Ok(Outcome::of(&json!(details), as_json, |_| summary::of_job(&details)))
        };
        self.destination.existing()?.with_client(act).await
    }
}

#[derive(Args)]
pub struct Diagnose {
    /// The job's id, its name, or "last"
    job: JobName,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    destination: Destination,
}

impl Diagnose {
    pub async fn run(&self) -> Result<Outcome> {
        let diagnose = async |client: &Client| {
            let id = self.job.id(client).await?;
            let diagnosis = client.get(&format!("/v1/jobs/{id}/diagnosis")).await?;
            let curves = client.get(&format!("/v1/jobs/{id}/curves")).await?;
            Ok(Outcome::of(&diagnosis, self.output.json, |diagnosis| {
                let heading = vec![format!("Job {id}")];
                let diagnosis = summary::of_diagnosis(diagnosis, &id.to_string());
                [heading, curve::draw(&curves), diagnosis].concat()
            }))
        };
        self.destination.existing()?.with_client(diagnose).await
    }
}
