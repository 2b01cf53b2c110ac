//! What `train` and `study` share: the data, and a job's body made of up to three layers. Flags
//! overrule a settings file, which overrules an earlier job.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use fitwell_engine::spec::{merge, set_at};
use serde_json::{Value, json};
use uuid::Uuid;

use super::input::{Input, ReadOptions, read_with};
use super::jobs::JobName;
use super::progress::Output;
use super::settings::Settings;
use crate::client::{Client, id};
use crate::domain::{Kind, Problem};

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true).multiple(true))]
pub struct Recipe {
    /// The data to learn from, in any format that an upload takes; - is standard input
    #[arg(group = "source")]
    file: Option<PathBuf>,

    #[command(flatten)]
    reading: ReadOptions,

    /// Learn from a dataset that is already uploaded
    #[arg(long, group = "source", conflicts_with = "file", value_name = "ID")]
    dataset: Option<Uuid>,

    /// A JSON file of settings, as for POST /v1/jobs; flags overrule it
    #[arg(long = "settings", group = "source", value_name = "FILE")]
    settings_file: Option<PathBuf>,

    /// Start from the data and the settings of an earlier job, but for its name
    #[arg(long, group = "source", conflicts_with = "preset", value_name = "JOB")]
    from: Option<JobName>,

    /// Apply the remedy with this number in that job's diagnosis
    #[arg(long, requires = "from", value_name = "N")]
    remedy: Option<usize>,

    /// Train that job again on its training and validation rows together
    #[arg(long, requires = "from", conflicts_with = "remedy")]
    refit: bool,

    #[command(flatten)]
    settings: Settings,
}

/// A recipe whose files have been opened.
pub struct Opened<'a> {
    recipe: &'a Recipe,
    input: Option<Input>,
    from_file: Value,
}

impl Recipe {
    pub async fn open(&self) -> Result<Opened<'_>> {
        let mut from_file = json!({});
        if let Some(path) = &self.settings_file {
            let text = read_with(path, io::read_to_string).await?;
            // Windows tools put a byte order mark before UTF-8.
            from_file = serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .with_context(|| format!("{} is not valid JSON", path.display()))?;
            ensure!(from_file.is_object(), "{} must hold a JSON object", path.display());
        }
        let input = match &self.file {
            Some(path) => Some(self.reading.open(path).await?),
            None => None,
        };
        Ok(Opened { recipe: self, input, from_file })
    }

    /// `changes` are the settings that will be laid over these.
    async fn earlier_settings(&self, client: &Client, changes: &Value) -> Result<Value> {
        let Some(job) = &self.from else { return Ok(json!({})) };
        let path = job.path(client).await?;
        let diagnosis = async || client.get(&format!("{path}/diagnosis")).await;
        if let Some(number) = self.remedy {
            return remedy(&diagnosis().await?, number);
        }
        if self.refit {
            let detail = "the diagnosis offers no refit; try --set split.validation=0";
            let refit = Some(diagnosis().await?["refit"].take()).filter(Value::is_object);
            return Ok(refit.ok_or_else(|| Problem::new(Kind::Invalid, "no_refit", detail))?);
        }
        let mut job = client.get(&path).await?;
        let mut spec = job["spec"].take();
        if changes["split"]["validation"].as_f64() != Some(0.0) {
            return Ok(spec);
        }
        // The spec has the most epochs that the job might have run, not those that it kept.
        if job["status"] == "succeeded"
            && let mut refit @ Value::Object(_) = diagnosis().await?["refit"].take()
        {
            set_at(&mut refit, "split.test", spec["split"]["test"].take());
            return Ok(refit);
        }
        // A cancelled job offers no refit, nor does one that 0.1.0 diagnosed. `tuned` finds its epoch.
        let best_epoch = &job["result"]["best_epoch"];
        if spec["preset"] == "plain" && spec["early_stopping"].is_object() && best_epoch.is_u64() {
            merge(
                &mut spec,
                &json!({"optimizer": {"epochs": best_epoch}, "early_stopping": false}),
            );
        }
        Ok(spec)
    }
}

fn remedy(diagnosis: &Value, number: usize) -> Result<Value> {
    let remedy = &diagnosis["remedies"][number.wrapping_sub(1)];
    let detail = match (remedy.is_null(), &remedy["job"]) {
        (true, _) => format!("the diagnosis has no remedy {number}"),
        (_, Value::Null) => format!("remedy {number} is advice, not a job that can be run"),
        (_, job) => return Ok(job.clone()),
    };
    Err(Problem::new(Kind::Invalid, "unknown_remedy", detail).into())
}

/// A job is split in one way, so a `layer` that gives one replaces that of the layers below it.
fn clear_overruled_split(job: &mut Value, layer: &Value) {
    let gives_way = |body: &Value| {
        ["by", "column", "group", "time"].iter().any(|name| body["split"].get(name).is_some())
    };
    if gives_way(layer) && gives_way(job) {
        for name in ["column", "group", "time", "as_feature"] {
            job["split"][name] = Value::Null;
        }
    }
}

impl Opened<'_> {
    /// The job's body, and the dataset if one had to be uploaded.
    pub async fn job(self, client: &Client, output: Output) -> Result<(Value, Option<Value>)> {
        let mut from_flags = json!({});
        self.recipe.settings.apply(&mut from_flags);
        let mut changes = self.from_file.clone();
        merge(&mut changes, &from_flags);

        let mut job = self.recipe.earlier_settings(client, &changes).await?;
        if self.recipe.from.is_some() {
            // A name stands for its newest job, and must go on standing for the earlier one.
            job["name"] = Value::Null;
        }
        clear_overruled_split(&mut job, &self.from_file);
        merge(&mut job, &self.from_file);
        clear_overruled_split(&mut job, &from_flags);
        // Not merged: `--set` replaces an object, such as the class weights, as a whole.
        self.recipe.settings.apply(&mut job);
        let upload = match self.input {
            Some(input) => Some(input.upload(client, output).await?),
            None => None,
        };
        if let Some(dataset) = upload.as_ref().map(id).transpose()?.or(self.recipe.dataset) {
            job["dataset"] = json!(dataset);
        }
        Ok((job, upload))
    }
}
