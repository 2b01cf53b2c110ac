//! Writes predictions as JSON or CSV, straight from the engine's arrays.

use std::borrow::Cow;
use std::collections::BTreeMap;

use axum::response::{IntoResponse, Response};
use fitwell_dataset::{Labels, Warning};
use fitwell_engine::Predictions as Raw;
use serde::{Serialize, Serializer};
use serde_json::Number;
use utoipa::ToSchema;

use super::answer;
use crate::domain::{Problem, Result};
use crate::service::{Answer, Predicted};

/// CSV has no place for warnings, so this header lists their codes.
pub const WARNINGS_HEADER: &str = "fitwell-warnings";
/// And this one has the first details, form-encoded by their codes.
pub const DETAILS_HEADER: &str = "fitwell-warning-details";
/// A proxy may allow no more than 4 KiB for all the headers.
const MAX_DETAILS_BYTES: usize = 2048;

#[derive(Serialize, ToSchema)]
pub struct Predictions<'a> {
    /// Classes as strings, or numbers.
    #[schema(value_type = Vec<Value>)]
    predictions: Predicteds<'a>,
    /// Sorted, and spelled as in the training file. Regression has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>, nullable = false)]
    classes: Option<&'a [String]>,
    /// For each row, one probability a class, in the order of `classes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Vec<Option<f32>>>>, nullable = false)]
    probabilities: Option<Vec<&'a [f32]>>,
    /// The columns that `keep` named.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, Vec<Value>>, required = false)]
    keep: BTreeMap<&'a str, Echo<'a>>,
    #[schema(value_type = Vec<Warning>)]
    warnings: &'a [Warning],
}

#[derive(Serialize)]
#[serde(untagged)]
enum Predicteds<'a> {
    Numbers(&'a [f64]),
    Classes(Vec<&'a str>),
}

/// A kept column: numbers if every cell is spelled as JSON would spell it, and otherwise strings, so
/// that "007" keeps its zeros.
struct Echo<'a>(&'a Labels);

impl Serialize for Echo<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Labels { levels, codes } = self.0;
        let number =
            |level: &String| level.parse::<Number>().ok().filter(|n| n.to_string() == *level);
        match levels.iter().map(number).collect::<Option<Vec<_>>>() {
            Some(numbers) => serializer.collect_seq(codes.iter().map(|&c| numbers.get(c as usize))),
            None => serializer.collect_seq(codes.iter().map(|&code| levels.get(code as usize))),
        }
    }
}

pub fn json(Predicted { predictions, kept }: Predicted, answer: Answer) -> Result<Response> {
    let keep = kept.iter().map(|(name, labels)| (name.as_str(), Echo(labels))).collect();
    let json = match &predictions {
        Raw::Numbers { values, warnings } => {
            let predictions = Predicteds::Numbers(values);
            let (classes, probabilities) = (None, None);
            answer.json(&Predictions { predictions, classes, probabilities, keep, warnings })
        }
        Raw::Classes { classes, predicted, probabilities, warnings } => {
            let names = predicted.iter().map(|&class| classes[class as usize].as_str());
            let probabilities = probabilities.as_standard_layout();
            let rows = probabilities.as_slice().unwrap_or_default().chunks(classes.len());
            answer.json(&Predictions {
                predictions: Predicteds::Classes(names.collect()),
                classes: Some(classes),
                probabilities: Some(rows.collect()),
                keep,
                warnings,
            })
        }
    };
    answer::json(json?)
}

/// The kept columns, `prediction`, and `probability_CLASS` for each class.
pub fn csv(predicted: Predicted, is_exact: bool, mut answer: Answer) -> Result<Response> {
    let (Raw::Numbers { warnings, .. } | Raw::Classes { warnings, .. }) = &predicted.predictions;
    let codes: Vec<_> = warnings.iter().map(|warning| warning.code.as_str()).collect();
    let mut length = 0;
    let details = warnings.iter().map(|warning| {
        form_urlencoded::Serializer::new(String::new())
            .append_pair(&warning.code, &warning.detail)
            .finish()
    });
    let details: Vec<_> = details
        .take_while(|pair| {
            length += pair.len();
            length <= MAX_DETAILS_BYTES
        })
        .collect();
    let warnings = (!codes.is_empty())
        .then(|| [(WARNINGS_HEADER, codes.join(", ")), (DETAILS_HEADER, details.join("&"))]);
    write_csv(&predicted, if is_exact { |cell| cell.into() } else { inert }, answer.writer())
        .map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error.into(),
            other => Problem::internal(format_args!("{other:?}")),
        })?;
    Ok((warnings, answer::sent_as("text/csv; charset=utf-8", answer.finish()?)?).into_response())
}

fn write_csv(
    Predicted { predictions, kept }: &Predicted,
    spell: fn(&str) -> Cow<str>,
    to: impl std::io::Write,
) -> csv::Result<()> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(to);
    let mut header: Vec<_> = kept.iter().map(|(name, _)| spell(name)).collect();
    header.push("prediction".into());
    let write_kept = |writer: &mut csv::Writer<_>, row| {
        let mut cells = kept.iter().map(|(_, labels)| labels.get(row).unwrap_or_default());
        cells.try_for_each(|cell| writer.write_field(&*spell(cell)))
    };
    match predictions {
        Raw::Numbers { values, .. } => {
            writer.serialize(header)?;
            for (row, value) in values.iter().enumerate() {
                write_kept(&mut writer, row)?;
                writer.serialize([Some(value).filter(|value| value.is_finite())])?;
            }
        }
        Raw::Classes { classes, predicted, probabilities, .. } => {
            header.extend(classes.iter().map(|class| format!("probability_{class}").into()));
            writer.serialize(header)?;
            let classes: Vec<_> = classes.iter().map(|class| spell(class)).collect();
            let probabilities = probabilities.as_standard_layout();
            for (row, (&class, of_row)) in predicted.iter().zip(probabilities.rows()).enumerate() {
                write_kept(&mut writer, row)?;
                writer.serialize((&classes[class as usize], of_row.as_slice()))?;
            }
        }
    }
    Ok(writer.flush()?)
}

/// Puts an apostrophe before text that a spreadsheet could run as a formula. After a sign or an `@`,
/// a number or mere words have no function, operator or other cell to run.
fn inert(cell: &str) -> Cow<'_, str> {
    let text = cell.trim_start();
    let rest = text.trim_start_matches(['+', '-', '@']);
    let is_number = || text.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite);
    let is_handle = text.starts_with('@');
    let is_plain = |character: char| {
        character.is_alphanumeric() || "_. ".contains(character) || (is_handle && character == '-')
    };
    // Such as `A1`.
    let is_reference = || {
        let letters = rest.trim().trim_end_matches(|character: char| character.is_ascii_digit());
        (1..=3).contains(&letters.len())
            && letters.len() < rest.trim().len()
            && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let could_run = match rest.len() < text.len() {
        true => !is_number() && (!rest.chars().all(is_plain) || (!is_handle && is_reference())),
        false => text.starts_with('=') && text.len() > 1,
    };
    if could_run || cell.starts_with(['\t', '\r']) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}
