//! `fitwell study`: runs an experiment made of jobs, and lays out what it found.

use anyhow::Result;
use clap::Args;
use console::style;
use serde_json::{Value, json};

use super::connect::Destination;
use super::follow::{Submission, Work};
use super::outcome::{Interrupt, Outcome};
use super::progress::Output;
use super::recipe::Recipe;
use super::settings::{assign, assignment, finite};
use super::text::{interval, items, members, notes, number, table, text, words};
use crate::plot::ComparedLoss;

const KINDS: [&str; 6] =
    ["sweep", "size_curve", "cross_validation", "bias_variance", "search", "improve"];

#[derive(Args)]
// clap would put the group that holds FILE before KIND.
#[command(override_usage = "fitwell study [OPTIONS] <KIND> [FILE]")]
pub struct Study {
    /// The question to answer
    #[arg(value_parser = KINDS)]
    kind: String,

    #[command(flatten)]
    recipe: Recipe,

    #[command(flatten)]
    design: Design,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    destination: Destination,
}

#[derive(Args)]
#[command(next_help_heading = "The study")]
struct Design {
    /// sweep: the setting to vary [default: regularization.lambda]
    #[arg(long, value_name = "PATH")]
    parameter: Option<String>,

    /// sweep: its values, such as 0,0.01,0.1 or relu,tanh or [64],[64,64]
    #[arg(long, value_parser = list)]
    values: Option<Value>,

    /// size_curve: shares of the training rows, such as 0.25,0.5,1
    #[arg(long, value_parser = list)]
    fractions: Option<Value>,

    /// cross_validation: how many folds
    #[arg(long, value_name = "N")]
    folds: Option<u32>,

    /// bias_variance: how many refits
    #[arg(long, value_name = "N")]
    rounds: Option<u32>,

    /// search: how many trials
    #[arg(long, value_name = "N")]
    trials: Option<u32>,

    /// search: a setting and its choices or range, such as model.activation=["relu","tanh"] or
    /// regularization.lambda={"min":1e-6,"max":0.1}
    #[arg(long, value_parser = assignment, value_name = "PATH=JSON")]
    space: Vec<(String, Value)>,

    /// search, improve: stop the whole study after this long
    #[arg(long, value_parser = finite, value_name = "SECONDS")]
    study_time_limit: Option<f64>,

    /// Any other setting of the study, such as sampler=random
    #[arg(long, value_parser = assignment, value_name = "NAME=VALUE")]
    study_set: Vec<(String, Value)>,
}

impl Study {
    pub async fn run(&self, interrupt: &Interrupt) -> Result<Outcome> {
        let recipe = self.recipe.open().await?;
        let answer = self.destination.with_client(async |client| {
            let (job, upload) = recipe.job(client, self.output).await?;
            let body = self.design.body(&self.kind, job);
            let submission = Submission { work: Work::Study, body, upload: upload.as_ref() };
            Ok((submission.run(client, self.output, interrupt).await?, upload))
        });
        let (study, upload) = answer.await?;
        Outcome::of(&study, self.output.json, |study| describe(study, &upload.unwrap_or_default()))
            .ending_as(&study)
    }
}

impl Design {
    fn body(&self, kind: &str, job: Value) -> Value {
        let space = (!self.space.is_empty()).then(|| Value::from_iter(self.space.clone()));
        let named = [
            ("parameter", json!(self.parameter)),
            ("values", json!(self.values)),
            ("fractions", json!(self.fractions)),
            ("folds", json!(self.folds)),
            ("rounds", json!(self.rounds)),
            ("trials", json!(self.trials)),
            ("space", json!(space)),
            ("time_limit_s", json!(self.study_time_limit)),
        ];
        let mut body = json!({"kind": kind, "job": job});
        assign(&mut body, named, &self.study_set);
        body
    }
}

/// JSON values between commas, or else words, each of which may be a number such as `.5`.
fn list(text: &str) -> Result<Value, &'static str> {
    let item = |item: &str| finite(item).map_or_else(|_| json!(item), |number| json!(number));
    let of_words = || text.split(',').map(str::trim).map(item).collect();
    Ok(serde_json::from_str(&format!("[{text}]")).unwrap_or_else(|_| of_words()))
}

fn describe(study: &Value, dataset: &Value) -> Vec<String> {
    let (kind, result) = (text(&study["kind"]), &study["result"]);
    let mut lines = vec![format!("Study: {}", style(words(&study["kind"])).bold())];
    lines.extend(notes(&dataset["warnings"]).chain(notes(&study["warnings"])));
    let (best, parameter) = (&result["best"]["job_id"], text(&study["spec"]["parameter"]));
    let loss = ComparedLoss::of_study(&study["spec"], result);
    let jobs = |list: &str, titles: &[&str], cells: &dyn Fn(usize, &Value) -> Vec<String>| {
        job_table(&result[list], best, loss, titles, cells)
    };
    match kind.as_str() {
        _ if result.is_null() => {}
        "sweep" => {
            lines.extend(jobs("points", &[&parameter], &|_, point| vec![text(&point["value"])]));
        }
        "size_curve" => {
            lines.extend(jobs("points", &["rows"], &|_, point| vec![text(&point["rows"])]));
            lines.extend(forecast(&result["forecast"], loss));
        }
        "cross_validation" => {
            lines.extend(jobs("folds", &["fold"], &|fold, _| vec![(fold + 1).to_string()]));
            let spread = members(&result["mean"]).map(|(metric, mean)| {
                vec![metric.clone(), number(mean), number(&result["deviation"][metric])]
            });
            lines.extend(table(&["validation", "mean", "deviation"], spread));
        }
        "bias_variance" => {
            let estimates = members(result).filter(|(_, estimate)| estimate.is_object());
            let rows = estimates.map(|(name, estimate)| {
                vec![name.clone(), number(&estimate["value"]), interval(&estimate["interval"])]
            });
            lines.extend(table(&[&words(&result["metric"]), "value", "90% interval"], rows));
        }
        "search" => {
            let paths: Vec<_> = members(&study["spec"]["space"]).map(|(path, _)| path).collect();
            let titles: Vec<_> = paths.iter().filter_map(|path| path.rsplit('.').next()).collect();
            let value = |value: &Value| if value.is_f64() { number(value) } else { text(value) };
            lines.extend(jobs("trials", &titles, &|_, trial| {
                paths.iter().map(|path| value(&trial["parameters"][path])).collect()
            }));
        }
        _ => lines.extend(jobs("steps", &["remedy", "kept"], &|_, step| {
            vec![words(&step["action"]), if step["kept"] == true { "yes" } else { "no" }.to_owned()]
        })),
    }
    lines.push(format!("\nStudy {} {}.", text(&study["id"]), text(&study["status"])));
    if !best.is_null() {
        lines.push(format!("Its best job (*) is {}.", text(best)));
    }
    lines
}

/// A row for each job: the cells that say which it is, and then how it did.
fn job_table(
    jobs: &Value,
    best: &Value,
    loss: ComparedLoss,
    titles: &[&str],
    cells: &dyn Fn(usize, &Value) -> Vec<String>,
) -> Vec<String> {
    const SIDES: [&str; 2] = ["train", "validation"];
    let rows = items(jobs).enumerate().map(|(index, job)| {
        let mark = if !best.is_null() && job["job_id"] == *best { "*" } else { "" };
        let ending = match (job["status"] == "succeeded", job["stopped_by"] == "pruned") {
            (true, true) => &job["stopped_by"],
            (true, false) => &job["verdict"],
            (false, _) => &job["status"],
        };
        let losses = SIDES.map(|side| number(&job[side][loss.metric()]));
        [&[mark.to_owned()], &cells(index, job)[..], &losses, &[words(ending)]].concat()
    });
    let [train, validation] = SIDES.map(|side| format!("{side} {}", loss.words()));
    table(&[&[""], titles, &[&train, &validation, "verdict"]].concat(), rows)
}

fn forecast(forecast: &Value, loss: ComparedLoss) -> Vec<String> {
    if forecast.is_null() {
        return Vec::new();
    }
    let rows = items(forecast)
        .map(|size| vec![text(&size["rows"]), number(&size["loss"]), interval(&size["interval"])]);
    table(&["rows", &format!("forecast {}", loss.words()), "90% interval"], rows)
}
