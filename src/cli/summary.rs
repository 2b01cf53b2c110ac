//! Lays out the API's answers for a person at a terminal.

use console::style;
use serde_json::Value;

const WIDTH: usize = 96;

pub fn of_training(dataset: &Value, job: &Value, diagnosis: &Value) -> String {
    let (spec, result) = (&job["spec"], &job["result"]);
    let mut lines = vec![format!(
        "{}: {} rows, {} columns; {} of {}",
        style(text(&dataset["name"])).bold(),
        dataset["rows"],
        items(&dataset["columns"]).count(),
        text(&spec["task"]),
        style(text(&spec["target"])).bold(),
    )];
    for warning in items(&dataset["warnings"]).chain(items(&job["warnings"])) {
        lines.push(wrap(&format!("note: {}", text(&warning["detail"])), "  ", "        "));
    }
    if !result.is_null() {
        lines.extend([String::new(), ending(result), String::new()]);
        lines.extend(scores(result));
    }
    if !diagnosis.is_null() {
        lines.push(String::new());
        lines.extend(of_diagnosis(diagnosis));
    }
    lines.push(format!("\nJob {} {}.\n", text(&job["id"]), text(&job["status"])));
    lines.join("\n")
}

fn ending(result: &Value) -> String {
    let reason = match result["stopped_by"].as_str() {
        Some("early_stopping") => ", then stopped early",
        Some("time_limit") => ", until the time limit",
        Some("cancelled") => ", until it was cancelled",
        _ => "",
    };
    let best = result["best_epoch"].as_u64().map(|epoch| format!("; the best was epoch {epoch}"));
    format!("Trained for {} epochs{reason}{}.", result["epochs_run"], best.unwrap_or_default())
}

/// A row for each metric, and a column for each side.
fn scores(result: &Value) -> Vec<String> {
    let sides = ["train", "train_dev", "validation"].map(|side| (side, &result[side]));
    let sides: Vec<_> = sides.into_iter().filter(|(_, scores)| scores.is_object()).collect();
    let header: String = sides.iter().map(|(side, _)| format!("{side:>12}")).collect();
    let metrics = result["train"].as_object().into_iter().flatten();
    let rows = metrics.filter(|(_, value)| value.is_number()).map(|(metric, _)| {
        let cells = sides.iter().map(|(_, scores)| format!("{:>12}", number(&scores[metric])));
        format!("  {metric:<18}{}", cells.collect::<String>())
    });
    [format!("  {:<18}{}", "", style(header).bold())].into_iter().chain(rows).collect()
}

fn of_diagnosis(diagnosis: &Value) -> Vec<String> {
    let verdict = style(text(&diagnosis["verdict"]).replace('_', " ")).bold();
    let verdict =
        if diagnosis["verdict"] == "good_fit" { verdict.green() } else { verdict.yellow() };
    let mut lines =
        vec![format!("Diagnosis: {verdict}"), wrap(&text(&diagnosis["summary"]), "  ", "  ")];
    lines.push(String::new());
    for name in ["bias", "variance"] {
        let (level, value) = (text(&diagnosis[name]["level"]), number(&diagnosis[name]["value"]));
        let interval = match diagnosis[name]["interval"].as_array().map(Vec::as_slice) {
            Some([low, high]) => format!("  (90% interval {} to {})", number(low), number(high)),
            _ => String::new(),
        };
        lines.push(format!("  {name:<10}{level:<8}{value:>12}{interval}"));
    }
    for (heading, list) in [("Findings", "findings"), ("What to try", "remedies")] {
        let details =
            items(&diagnosis[list]).map(|item| wrap(&text(&item["detail"]), "  - ", "    "));
        let details: Vec<_> = details.collect();
        if !details.is_empty() {
            lines.push(format!("\n{heading}:"));
            lines.extend(details);
        }
    }
    lines
}

/// Names and labels come from files, and must not be able to send a terminal commands.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn text(value: &Value) -> String {
    printable(value.as_str().unwrap_or_default())
}

fn number(value: &Value) -> String {
    match value.as_f64() {
        None => "-".to_owned(),
        Some(x) if x == 0.0 || (1e-3..1e3).contains(&x.abs()) => format!("{x:.4}"),
        Some(x) if (1e3..1e7).contains(&x.abs()) => format!("{x:.1}"),
        Some(x) => format!("{x:.2e}"),
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn wrap(text: &str, first_indent: &str, indent: &str) -> String {
    let options =
        textwrap::Options::new(WIDTH).initial_indent(first_indent).subsequent_indent(indent);
    textwrap::fill(text, options)
}
