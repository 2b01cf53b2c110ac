//! Turns flags into a job's body. The service checks it, so nothing here knows the valid values.

use clap::Args;
use fitwell_engine::spec::set_at;
use serde_json::{Value, json};

#[derive(Args)]
#[command(next_help_heading = "The job", allow_negative_numbers = true)]
pub struct Settings {
    /// The column to predict; a set of images needs none
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,

    /// λ, the strength of the penalty on the weights
    #[arg(long, value_parser = finite)]
    lambda: Option<f64>,

    /// l2, l1 or elastic_net
    #[arg(long)]
    penalty: Option<String>,

    /// The share of hidden units to drop while training
    #[arg(long, value_parser = finite, value_name = "RATE")]
    dropout: Option<f64>,

    /// Stop after this many epochs with no gain on the validation rows
    #[arg(long, value_name = "EPOCHS")]
    patience: Option<u32>,

    /// The most epochs to train for
    #[arg(long, value_name = "N")]
    epochs: Option<u32>,

    /// The hidden layers' widths, such as 128,64; "" is a linear model
    #[arg(long, value_parser = widths, value_name = "WIDTHS")]
    hidden: Option<Value>,

    /// The optimiser's step size
    #[arg(long, value_parser = finite, value_name = "RATE")]
    learning_rate: Option<f64>,

    /// Columns that are not features
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    ignore: Option<Vec<String>>,

    /// How to hold rows out: auto, rows (a shuffle) or copies (a shuffle that keeps a row's copies
    /// together) [default: auto]
    #[arg(long, value_name = "WAY")]
    split_by: Option<String>,

    /// Hold out whole groups: rows with equal values here stay on one side
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,

    /// Hold out the latest rows, by a date or by columns such as year,month,day
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    time: Option<Vec<String>>,

    /// classification or regression [default: told from the target]
    #[arg(long)]
    task: Option<String>,

    /// Where the other settings come from: tuned or plain [default: tuned]
    #[arg(long)]
    preset: Option<String>,

    /// Seeds the first weights and the order of the rows
    #[arg(long)]
    seed: Option<u64>,

    /// Stop training after this long
    #[arg(long, value_parser = finite, value_name = "SECONDS")]
    time_limit: Option<f64>,

    /// A label for the job, by which other commands can name it
    #[arg(long)]
    name: Option<String>,

    /// Any other setting, such as split.test=0; the value is JSON, or else a string
    #[arg(long, value_parser = assignment, value_name = "PATH=VALUE")]
    set: Vec<(String, Value)>,
}

impl Settings {
    /// Changes `job` wherever a flag was given.
    pub fn apply(&self, job: &mut Value) {
        let time = match self.time.as_deref() {
            Some([column]) => json!(column),
            columns => json!(columns),
        };
        let named = [
            ("target", json!(self.target)),
            ("regularization.lambda", json!(self.lambda)),
            ("regularization.penalty", json!(self.penalty)),
            ("regularization.dropout", json!(self.dropout)),
            ("early_stopping.patience", json!(self.patience)),
            ("optimizer.epochs", json!(self.epochs)),
            ("optimizer.learning_rate", json!(self.learning_rate)),
            ("model.hidden", json!(self.hidden)),
            ("features.ignore", json!(self.ignore)),
            ("split.by", json!(self.split_by)),
            ("split.group", json!(self.group)),
            ("split.time", time),
            ("task", json!(self.task)),
            ("preset", json!(self.preset)),
            ("seed", json!(self.seed)),
            ("time_limit_s", json!(self.time_limit)),
            ("name", json!(self.name)),
        ];
        assign(job, named, &self.set);
    }
}

/// Sets the `named` paths that are not `null`, and then all of `others`.
pub fn assign<const N: usize>(
    body: &mut Value,
    named: [(&str, Value); N],
    others: &[(String, Value)],
) {
    let named = named.into_iter().filter(|(_, value)| !value.is_null());
    for (path, value) in named.chain(others.iter().map(|(path, value)| (&**path, value.clone()))) {
        set_at(body, path, value);
    }
}

/// JSON would turn NaN into `null`, and the flag would be silently ignored.
pub fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("expected a number")
}

fn widths(text: &str) -> Result<Value, &'static str> {
    let widths = text.split(',').map(str::trim).filter(|width| !width.is_empty());
    let widths: Result<Vec<u32>, _> = widths.map(str::parse).collect();
    widths.map(Value::from).map_err(|_| "expected whole numbers, such as 128,64")
}

pub fn assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (path, value) = text.split_once('=').ok_or("expected PATH=VALUE, such as split.test=0")?;
    Ok((path.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}
