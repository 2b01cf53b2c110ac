//! Lays out jobs, diagnoses and scores for a person at a terminal.

use console::style;
use fitwell_dataset::counted;
use serde_json::Value;

use super::curve;
use super::jobs::Details;
use super::text::{interval, items, members, notes, number, table, text, words, wrap};
use crate::plot::ComparedLoss;

/// A confusion matrix of more classes fits no terminal.
const MAX_CONFUSION_CLASSES: usize = 12;

pub fn of_job(Details { dataset, job, diagnosis, curves }: &Details) -> Vec<String> {
    let (id, result) = (text(&job["id"]), &job["result"]);
    let mut lines = vec![heading(dataset, &job["spec"])];
    lines.extend(notes(&dataset["warnings"]).chain(notes(&job["warnings"])));
    lines.extend(curve::draw(curves));
    if !result.is_null() {
        lines.extend([String::new(), wrap("", &ending(result))]);
        lines.extend(scores(result));
    }
    if !diagnosis.is_null() {
        lines.extend(of_diagnosis(diagnosis, &id));
    }
    let status = match text(&job["status"]).as_str() {
        status @ ("queued" | "running") => format!("is {status}."),
        "failed" => format!("failed: {}", text(&job["error"]["detail"])),
        "cancelled" => "was cancelled.".to_owned(),
        status => format!("{status}."),
    };
    lines.extend([String::new(), wrap("", &format!("Job {id} {status}"))]);
    lines
}

fn heading(dataset: &Value, spec: &Value) -> String {
    let (name, rows) = (style(text(&dataset["name"])).bold(), &dataset["rows"]);
    let data = match dataset["kind"].as_str() {
        Some("table") => {
            format!("{name}: {rows} rows, {} columns", items(&dataset["columns"]).count())
        }
        Some(_) => format!("{name}: {rows} images"),
        None => "A deleted dataset".to_owned(),
    };
    match (text(&spec["task"]), text(&spec["target"])) {
        (task, target) if target.is_empty() => format!("{data}; {task}"),
        (task, target) => format!("{data}; {task} of {}", style(target).bold()),
    }
}

fn ending(result: &Value) -> String {
    let reason = match result["stopped_by"].as_str() {
        Some("early_stopping") => ", then stopped early",
        Some("time_limit") => ", until the time limit",
        Some("cancelled") => ", until it was cancelled",
        Some("pruned") => ", until it was pruned",
        _ => "",
    };
    let best = result["best_epoch"].as_u64().map(|epoch| format!("; the best was epoch {epoch}"));
    format!(
        "Trained for {}{reason}{}.",
        counted(result["epochs_run"].as_u64().unwrap_or(0) as usize, "epoch"),
        best.unwrap_or_default()
    )
}

/// A row for each metric, and a column for each side.
fn scores(result: &Value) -> Vec<String> {
    const SIDES: [&str; 3] = ["train", "train_dev", "validation"];
    let rows = members(&result["train"]).map(|(metric, _)| {
        let cells = SIDES.map(|side| number(&result[side][metric]));
        [metric.clone()].into_iter().chain(cells).collect()
    });
    table(&[&[""], &SIDES[..]].concat(), rows)
}

pub fn of_diagnosis(diagnosis: &Value, job_id: &str) -> Vec<String> {
    let verdict = style(words(&diagnosis["verdict"])).bold();
    let verdict =
        if diagnosis["verdict"] == "good_fit" { verdict.green() } else { verdict.yellow() };
    let mut lines =
        vec![format!("\nDiagnosis: {verdict}"), wrap("  ", &text(&diagnosis["summary"]))];
    let gaps = ["bias", "variance"].into_iter().map(|name| {
        let gap = diagnosis["cross_validation"].get(name).unwrap_or(&diagnosis[name]);
        vec![name.into(), text(&gap["level"]), number(&gap["value"]), interval(&gap["interval"])]
    });
    let metric = words(&diagnosis["metric"]);
    lines.extend(table(&["", "level", &metric, "90% interval"], gaps));
    lines.extend(cross_validated(&diagnosis["cross_validation"], &metric));

    let (findings, remedies) = (&diagnosis["findings"], &diagnosis["remedies"]);
    lines.extend(findings.get(0).map(|_| "\nFindings:".to_owned()));
    lines.extend(items(findings).map(|finding| wrap("  - ", &text(&finding["detail"]))));
    lines.extend(remedies.get(0).map(|_| "\nWhat to try:".to_owned()));
    let numbered = || (1..).zip(items(remedies));
    lines.extend(numbered().map(|(n, remedy)| wrap(&format!("  {n}. "), &text(&remedy["detail"]))));
    if let Some((n, _)) = numbered().find(|(_, remedy)| remedy["job"].is_object()) {
        lines.push(format!("\n  fitwell train --from {job_id} --remedy {n}"));
    }
    lines
}

/// Nothing, unless the verdict rests on folds.
fn cross_validated(cross_validation: &Value, metric: &str) -> Vec<String> {
    const LOSSES: [&str; 5] = ["baseline", "reference", "train", "train_dev", "validation"];
    if cross_validation.is_null() {
        return Vec::new();
    }
    let title = format!("{} rows in {} folds", cross_validation["rows"], cross_validation["folds"]);
    let losses = LOSSES.map(|name| number(&cross_validation["losses"][name]));
    let row = [&[format!("cross-validated {metric}")], &losses[..]].concat();
    table(&[&[title.as_str()], &LOSSES[..]].concat(), [row].into_iter())
}

/// A list that is sorted by a loss shows that loss.
pub fn of_jobs(page: &Value, sort: &str) -> Vec<String> {
    if page["items"].get(0).is_none() {
        return vec!["No jobs.".to_owned()];
    }
    let class_weights = items(&page["items"]).map(|job| &job["spec"]["class_weights"]);
    let loss = [ComparedLoss::Weighted, ComparedLoss::Plain]
        .into_iter()
        .find(|loss| sort.ends_with(loss.metric()))
        .unwrap_or_else(|| ComparedLoss::under(class_weights));
    let rows = items(&page["items"]).map(|job| {
        let (spec, scores) = (&job["spec"], &job["result"]["validation"]);
        let labels = [&job["id"], &job["status"], &spec["name"], &spec["target"]].map(text);
        let figures = [loss.metric(), "accuracy", "rmse"].map(|metric| number(&scores[metric]));
        [&labels[..], &[text(&job["progress"]["epoch"])], &figures].concat()
    });
    let loss_title = format!("val. {}", loss.words());
    let header = ["id", "status", "name", "target", "epochs", &loss_title, "accuracy", "rmse"];
    let mut lines = table(&header, rows).split_off(1);
    if !page["next"].is_null() {
        lines.push(format!("\nFor more, add --after {}", text(&page["next"])));
    }
    lines
}

pub fn of_evaluation(evaluation: &Value) -> Vec<String> {
    let (rows, looks) = (&evaluation["rows"], evaluation["looks"].as_u64().unwrap_or(0));
    let mut lines = vec![match looks {
        ..=1 => format!("Scored {rows} rows."),
        _ => format!("Scored {rows} rows, which have now been looked at {looks} times."),
    }];
    lines.extend(notes(&evaluation["warnings"]));
    let figures = |of: &Value| -> Vec<Vec<String>> {
        let figures = members(of).filter(|(_, value)| value.is_f64());
        figures.map(|(name, value)| vec![name.clone(), number(value)]).collect()
    };
    lines.extend(table(&["score", ""], figures(evaluation).into_iter()));
    if evaluation["residuals"].is_object() {
        lines.extend(table(&["residuals", ""], figures(&evaluation["residuals"]).into_iter()));
    } else {
        lines.extend(by_class(evaluation));
    }
    if evaluation["importance"].is_array() {
        let rows = items(&evaluation["importance"])
            .map(|feature| vec![text(&feature["column"]), number(&feature["loss_increase"])]);
        lines.extend(table(&["shuffling", "adds to the loss"], rows));
    }
    lines
}

fn by_class(evaluation: &Value) -> Vec<String> {
    let rows = items(&evaluation["per_class"]).map(|class| {
        let scores = ["precision", "recall", "f1"].map(|metric| number(&class[metric]));
        [&[text(&class["class"]), text(&class["rows"])], &scores[..]].concat()
    });
    let mut lines = table(&["class", "rows", "precision", "recall", "f1"], rows);
    let classes: Vec<_> = items(&evaluation["classes"]).map(text).collect();
    if classes.len() <= MAX_CONFUSION_CLASSES {
        let header = ["actual \\ predicted"].into_iter().chain(classes.iter().map(String::as_str));
        let rows = (classes.iter().zip(items(&evaluation["confusion"])))
            .map(|(class, row)| [class.clone()].into_iter().chain(items(row).map(text)).collect());
        lines.extend(table(&header.collect::<Vec<_>>(), rows));
    }
    lines
}
