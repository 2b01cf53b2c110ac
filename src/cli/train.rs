//! `fitwell train`: upload, submit, follow, and print.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connect::Destination;
use super::settings::Settings;
use super::summary;
use crate::client::Client;
use crate::domain::{Phase, Problem, Progress, Status};

/// What shells use for a command that SIGINT ended.
const EXIT_CANCELLED: u8 = 130;
const PROGRESS_INTERVAL_S: f64 = 0.1;

#[derive(Args)]
pub struct Train {
    /// The table to learn from, in any format that an upload takes
    file: PathBuf,

    /// How to read the file, where that cannot be told: delimiter=tab, decimal=comma, header=false,
    /// encoding=latin1, date_format=dmy or sheet=NAME
    #[arg(long, value_name = "OPTION=VALUE")]
    read: Vec<String>,

    /// Print the dataset, the job and the diagnosis as one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    destination: Destination,
}

impl Train {
    pub async fn run(self) -> Result<ExitCode> {
        let connection = self.destination.connect().await?;
        let trained = self.train(&connection.client).await;
        let closed = connection.close().await;
        trained.and_then(|code| closed.map(|()| code))
    }

    async fn train(&self, client: &Client) -> Result<ExitCode> {
        let dataset = client.post_file(&self.upload_path(), &self.file).await?;
        // From here on there is a job to cancel, so Ctrl-C must not simply end the process.
        let stop_signal = super::stop_signal()?;
        let job = match client.post("/v1/jobs", &self.settings.job(id(&dataset)?)).await {
            Ok(job) => job,
            Err(refusal) => {
                client.delete(&format!("/v1/datasets/{}", id(&dataset)?)).await.ok();
                return Err(refusal);
            }
        };
        let path = format!("/v1/jobs/{}", id(&job)?);
        let job = tokio::select! {
            job = follow(client, &path) => job?,
            () = stop_signal => {
                // It is refused if the job has just ended by itself, which `follow` then finds.
                client.post(&format!("{path}/cancel"), &json!({})).await.ok();
                follow(client, &path).await?
            }
        };

        let status = Status::deserialize(&job["status"])?;
        let diagnosis = match status {
            Status::Succeeded => client.get(&format!("{path}/diagnosis")).await?,
            _ => Value::Null,
        };
        let text = if self.json {
            format!("{:#}\n", json!({"dataset": dataset, "job": job, "diagnosis": diagnosis}))
        } else {
            summary::of_training(&dataset, &job, &diagnosis)
        };
        io::stdout().write_all(text.as_bytes())?;
        match status {
            Status::Failed => Err(Problem::deserialize(&job["error"])?.into()),
            Status::Cancelled => Ok(EXIT_CANCELLED.into()),
            _ => Ok(ExitCode::SUCCESS),
        }
    }

    fn upload_path(&self) -> String {
        let name = self.file.file_name().unwrap_or_default().to_string_lossy();
        let options = self.read.iter().map(|option| option.split_once('=').unwrap_or((option, "")));
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("/v1/datasets?{}", query.append_pair("name", &name).extend_pairs(options).finish())
    }
}

/// The job once it has ended. Meanwhile a terminal shows a progress bar.
async fn follow(client: &Client, path: &str) -> Result<Value> {
    let style = ProgressStyle::with_template("{prefix:>10} {bar:32} epoch {pos}/{len} {msg}")?;
    let bar = ProgressBar::no_length().with_style(style);
    loop {
        let job = client.get(&format!("{path}?wait={PROGRESS_INTERVAL_S}")).await?;
        let Progress { phase, epoch, epochs, eta_s } = Progress::deserialize(&job["progress"])?;
        if phase == Phase::Done {
            return Ok(job);
        }
        bar.set_length(epochs.into());
        bar.set_position(epoch.into());
        bar.set_prefix(phase.as_str());
        let eta_s = eta_s.filter(|_| phase == Phase::Training);
        bar.set_message(eta_s.map_or(String::new(), |s| format!("(at most {s:.0} s left)")));
    }
}

fn id(resource: &Value) -> Result<&str> {
    resource["id"].as_str().context("the server's answer has no id")
}
