//! `fitwell predict`, `fitwell evaluate` and `fitwell export`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, HeaderValue};
use bytes::Bytes;
use clap::{Args, ValueEnum};
use serde_json::json;
use uuid::Uuid;

use super::connect::Destination;
use super::input::ReadOptions;
use super::jobs::JobName;
use super::outcome::Outcome;
use super::progress::Output;
use super::settings::finite;
use super::{summary, text};
use crate::client::{Client, id};
use crate::http::{DETAILS_HEADER, WARNINGS_HEADER};

#[derive(Args)]
pub struct Predict {
    /// The job's id, its name, or "last"
    job: JobName,

    /// The rows to predict for, in any format that an upload takes; - is standard input
    file: PathBuf,

    #[command(flatten)]
    reading: ReadOptions,

    /// Columns to copy beside the predictions
    #[arg(long, value_name = "COLUMNS")]
    keep: Vec<String>,

    /// Of two classes, the probability from which the positive one is predicted
    #[arg(long, value_parser = finite, value_name = "P")]
    threshold: Option<f64>,

    /// Write all text as it is, even what a spreadsheet would run as a formula
    #[arg(long)]
    exact: bool,

    /// Write to this file instead of standard output
    #[arg(long = "output", short = 'o', value_name = "FILE")]
    to: Option<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    destination: Destination,
}

impl Predict {
    pub async fn run(&self) -> Result<Outcome> {
        let to = self.to.as_deref().filter(|to| !is_standard_output(to));
        if let Some(Ok(to)) = to.map(Path::canonicalize) {
            let is_input = self.file.canonicalize().is_ok_and(|file| file == to);
            ensure!(!is_input, "--output names the input, which would be lost");
        }
        let input = self.reading.open(&self.file).await?;
        let keep = self.keep.iter().map(|columns| ("keep", columns.clone()));
        let threshold = self.threshold.map(|p| ("threshold", p.to_string()));
        let query =
            keep.chain(threshold).chain(self.exact.then(|| ("exact", "true".to_owned()))).collect();
        let accept = if self.output.json { "application/json" } else { "text/csv" };
        let answer = self.destination.existing()?.with_client(async |client| {
            let route = format!("{}/predict", self.job.path(client).await?);
            input.post(client, &route, query, accept, self.output).await
        });
        let (answer, body) = answer.await?.into_parts();
        tell_warnings(&answer.headers)?;
        let mut body = Vec::from(body);
        body.extend(self.output.json.then_some(b'\n'));
        match to {
            Some(path) => save(path, body.into()).await.map(|()| Outcome::new("")),
            None => Ok(Outcome::new(body)),
        }
    }
}

/// Those of an answer in CSV.
fn tell_warnings(headers: &HeaderMap) -> Result<()> {
    let header = |name| headers.get(name).map_or(Ok(""), HeaderValue::to_str);
    let mut details = form_urlencoded::parse(header(DETAILS_HEADER)?.as_bytes());
    for code in header(WARNINGS_HEADER)?.split_terminator(", ") {
        let detail = details.next().map_or("--json has the details".into(), |(_, detail)| detail);
        text::tell(&format!("warning: {code}: {detail}"));
    }
    Ok(())
}

#[derive(Args)]
pub struct Evaluate {
    /// The job's id, its name, or "last"
    job: JobName,

    /// Labelled rows to score; - is standard input [default: the job's test split]
    file: Option<PathBuf>,

    #[command(flatten)]
    reading: ReadOptions,

    /// Score a dataset that is already uploaded
    #[arg(long, conflicts_with = "file", value_name = "ID")]
    dataset: Option<Uuid>,

    /// Of two classes, the probability from which the positive one is predicted
    #[arg(long, value_parser = finite, value_name = "P")]
    threshold: Option<f64>,

    /// Also measure how much each feature matters
    #[arg(long)]
    importance: bool,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    destination: Destination,
}

impl Evaluate {
    pub async fn run(&self) -> Result<Outcome> {
        let input = match &self.file {
            Some(path) => Some(self.reading.open(path).await?),
            None => None,
        };
        let evaluation = self.destination.existing()?.with_client(async |client| {
            let route = format!("{}/evaluate", self.job.path(client).await?);
            let score = async |dataset: Option<Uuid>| {
                let Self { threshold, importance, .. } = self;
                let body =
                    json!({"dataset": dataset, "threshold": threshold, "importance": importance});
                client.post(&route, &body).await
            };
            let Some(input) = input else { return score(self.dataset).await };
            let upload = input.upload(client, self.output).await?;
            let evaluation = score(Some(id(&upload)?)).await;
            client.delete(&format!("/v1/datasets/{}", id(&upload)?)).await.ok();
            // How the file was read bears on the scores, and the dataset that says so is gone.
            let mut evaluation = evaluation?;
            let all = text::items(&upload["warnings"]).chain(text::items(&evaluation["warnings"]));
            evaluation["warnings"] = all.cloned().collect();
            Ok(evaluation)
        });
        Ok(Outcome::of(&evaluation.await?, self.output.json, summary::of_evaluation))
    }
}

#[derive(Args)]
pub struct Export {
    /// The job's id, its name, or "last"
    job: JobName,

    /// What to export [default: told from the ending of --output, or else onnx]
    #[arg(long)]
    format: Option<Format>,

    /// The file to write; - is standard output [default: the job's id and the format]
    #[arg(long = "output", short = 'o', value_name = "FILE")]
    to: Option<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    destination: Destination,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// The model, with its preprocessing
    Onnx,
    /// The learning curves, drawn
    Svg,
    /// The job's settings, for --settings
    Json,
}

impl Export {
    pub async fn run(&self) -> Result<Outcome> {
        let of_ending = || Format::from_str(self.to.as_ref()?.extension()?.to_str()?, true).ok();
        let format = self.format.or_else(of_ending).unwrap_or(Format::Onnx);
        let is_printed = self.to.as_deref().is_some_and(is_standard_output);
        ensure!(
            !(is_printed && format == Format::Onnx && io::stdout().is_terminal()),
            "an ONNX file is not text; send it to a file or a pipe"
        );
        let fetch = async |client: &Client| {
            let id = self.job.id(client).await?;
            let path = format!("/v1/jobs/{id}");
            let (ending, file) = match format {
                Format::Onnx => ("onnx", client.download(&format!("{path}/model.onnx")).await?),
                Format::Svg => ("svg", client.download(&format!("{path}/curves.svg")).await?),
                Format::Json => {
                    ("json", format!("{:#}\n", client.get(&path).await?["spec"]).into())
                }
            };
            Ok((id, ending, file))
        };
        let (id, ending, file) = self.destination.existing()?.with_client(fetch).await?;
        if is_printed {
            return Ok(Outcome::new(file));
        }
        let path = self.to.clone().unwrap_or_else(|| format!("{id}.{ending}").into());
        let written = json!({"job": id, "file": path.to_string_lossy(), "bytes": file.len()});
        save(&path, file).await?;
        Ok(Outcome::of(&written, self.output.json, |written| vec![text::text(&written["file"])]))
    }
}

fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-")
}

/// The whole answer is here by now, so a refusal or a broken connection leaves an older file as it was.
async fn save(path: &Path, bytes: Bytes) -> Result<()> {
    tokio::fs::write(path, bytes).await.with_context(|| format!("cannot write {}", path.display()))
}
