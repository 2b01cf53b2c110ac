//! Each kind of study's own plot, from its `spec` and `result` as the API shows them.

use serde::Deserialize;
use serde_json::Value;

use super::axis::{Tick, number, spans_decades};
use super::{Axis, ComparedLoss, Figure, Mark, Point, Role, Series, Zone, in_words};
use crate::domain::StudyKind;

/// `result` may cover only some of the jobs, or be `null`.
pub fn of_study(kind: StudyKind, spec: &Value, result: &Value) -> Figure {
    let loss = ComparedLoss::of_study(spec, result);
    match kind {
        StudyKind::Sweep => sweep(spec["parameter"].as_str().unwrap_or_default(), result, loss),
        StudyKind::SizeCurve => size_curve(result, loss),
        StudyKind::CrossValidation => cross_validation(result, loss),
        StudyKind::BiasVariance => bias_variance(result),
        StudyKind::Search => search(result, loss),
        StudyKind::Improve => improve(result, loss),
    }
}

/// A job or an estimate of the result, with its place on the x axis.
struct Placed<'a> {
    item: &'a Value,
    x: f64,
    label: String,
}

impl Placed<'_> {
    /// `None` unless the job succeeded.
    fn point(&self, side: &str, loss: ComparedLoss) -> Option<Point> {
        Some(Point {
            label: Some(self.label.clone()),
            job_id: Deserialize::deserialize(&self.item["job_id"]).ok(),
            ..Point::at(self.x, self.item[side][loss.metric()].as_f64()?)
        })
    }
}

fn sweep(parameter: &str, result: &Value, loss: ComparedLoss) -> Figure {
    let name = if parameter == "regularization.lambda" { "λ" } else { parameter };
    let mut jobs = in_a_row(&result["points"], |_, job| spelled(&job["value"]));
    let values: Option<Vec<f64>> = jobs.iter().map(|job| job.item["value"].as_f64()).collect();
    let (x, mark) = match values {
        Some(values) => {
            let (x, places) = numeric_axis(name, &values);
            jobs.iter_mut().zip(places).for_each(|(job, place)| job.x = place);
            jobs.sort_by(|a, b| a.x.total_cmp(&b.x));
            (x, Mark::JoinedDots)
        }
        None => (Axis::named(name, &labels(&jobs)), Mark::Dots),
    };
    let zones = zones(&x, &jobs);
    let mut series = both_sides(&jobs, loss, mark);
    series.push(best(&jobs, result, loss, |label| format!("Best: {label}")));
    Figure { zones, ..loss_by(name, x, loss, series) }
}

/// With each value's place. A log scale has no 0, so that stands a decade before the rest.
fn numeric_axis(name: &str, values: &[f64]) -> (Axis, Vec<f64>) {
    let others: Vec<f64> = values.iter().copied().filter(|&value| value != 0.0).collect();
    if others.len() == values.len() || !spans_decades(&others) {
        return (Axis::fitted(name, values), values.to_vec());
    }
    let least = others.into_iter().fold(f64::INFINITY, f64::min);
    let zero = least / 10.0;
    let places: Vec<f64> = values.iter().map(|&value| value.max(zero)).collect();
    let mut axis = Axis::logarithmic(name, &places);
    axis.ticks.retain(|tick| tick.at > 0.9 * least);
    axis.ticks.insert(0, Tick { at: zero, label: "0".to_owned() });
    (axis, places)
}

/// Each run of jobs with one bad verdict, out to halfway to its neighbours.
fn zones(x: &Axis, jobs: &[Placed]) -> Vec<Zone> {
    let edge = |before: usize| match before {
        0 => x.range[0],
        _ if before == jobs.len() => x.range[1],
        _ => x.midway(jobs[before - 1].x, jobs[before].x),
    };
    let mut end = 0;
    let zone = |run: &[Placed]| {
        end += run.len();
        let (name, role) = match run[0].item["verdict"].as_str()? {
            "underfit" => ("Underfits", Role::Underfit),
            "overfit" => ("Overfits", Role::Overfit),
            "underfit_and_overfit" => ("Both", Role::Aside),
            _ => return None,
        };
        Some(Zone { name, role, from: edge(end - run.len()), to: edge(end) })
    };
    jobs.chunk_by(|a, b| a.item["verdict"] == b.item["verdict"]).filter_map(zone).collect()
}

fn size_curve(result: &Value, loss: ComparedLoss) -> Figure {
    fn place(item: &Value) -> Option<Placed<'_>> {
        item["rows"].as_f64().map(|x| Placed { item, x, label: format!("{x} rows") })
    }
    let jobs: Vec<_> = items(&result["points"]).iter().filter_map(place).collect();
    let ahead = items(&result["forecast"]).iter().filter_map(place);
    let ahead: Vec<_> = ahead.filter_map(|at| estimate(&at, "loss")).collect();
    let rows: Vec<f64> = jobs.iter().map(|job| job.x).chain(ahead.iter().map(|at| at.x)).collect();
    let last = jobs.iter().rev().find_map(|job| job.point("validation", loss));
    let onwards = last.filter(|_| !ahead.is_empty()).into_iter().chain(ahead.iter().cloned());
    let mut series = both_sides(&jobs, loss, Mark::JoinedDots);
    series.push(Series::new(
        "Forecast, with 90% intervals",
        Role::Validation,
        Mark::Dashes,
        onwards,
    ));
    loss_by("training rows", Axis::logarithmic("Training rows", &rows), loss, series)
}

fn cross_validation(result: &Value, loss: ComparedLoss) -> Figure {
    let jobs = in_a_row(&result["folds"], |number, _| format!("Fold {number}"));
    let x = Axis::named("", &[labels(&jobs), vec!["Mean".to_owned()]].concat());
    let [mean, deviation] = ["mean", "deviation"].map(|name| result[name][loss.metric()].as_f64());
    let summary = mean.map(|mean| Point {
        interval: deviation.map(|deviation| [mean - deviation, mean + deviation]),
        label: Some("Mean".to_owned()),
        ..Point::at(jobs.len() as f64 + 1.0, mean)
    });
    let mut series = both_sides(&jobs, loss, Mark::Dots);
    series.push(Series::new("Mean ± deviation", Role::Best, Mark::Dots, summary));
    loss_by("fold", x, loss, series)
}

fn bias_variance(result: &Value) -> Figure {
    let all = ["loss", "bias", "variance", "unbiased_variance", "biased_variance"];
    let parts: Vec<_> = (1..)
        .zip(all.into_iter().filter(|part| !result[part].is_null()))
        .map(|(x, part)| Placed { item: &result[part], x: f64::from(x), label: in_words(part) })
        .collect();
    let bars = parts.iter().filter_map(|part| estimate(part, "value"));
    let name = "On the validation rows, with 90% intervals";
    let series = vec![Series::new(name, Role::Validation, Mark::Bars, bars)];
    let metric = in_words(result["metric"].as_str().unwrap_or("loss"));
    Figure::new("Loss = bias + variance", Axis::named("", &labels(&parts)), &metric, series)
}

fn search(result: &Value, loss: ComparedLoss) -> Figure {
    let jobs = in_a_row(&result["trials"], |number, _| format!("Trial {number}"));
    let trials = |pruned: bool| {
        let trials = jobs.iter().filter(move |job| (job.item["stopped_by"] == "pruned") == pruned);
        trials.filter_map(|job| job.point("validation", loss))
    };
    let series = vec![
        lowest_so_far(&jobs, loss),
        Series::new("Pruned", Role::Aside, Mark::Dots, trials(true)),
        Series::new("Run to the end", Role::Validation, Mark::Dots, trials(false)),
        best(&jobs, result, loss, |label| format!("Best: {}", label.to_lowercase())),
    ];
    validation_loss_by("trial", Axis::counting("Trial", jobs.len()), loss, series)
}

fn improve(result: &Value, loss: ComparedLoss) -> Figure {
    let jobs =
        in_a_row(&result["steps"], |_, job| in_words(job["action"].as_str().unwrap_or("as given")));
    let steps = |kept: bool| {
        let steps = jobs.iter().filter(move |job| job.item["kept"] == kept);
        steps.filter_map(|job| job.point("validation", loss))
    };
    let series = vec![
        lowest_so_far(&jobs, loss),
        Series::new("Kept", Role::Validation, Mark::Dots, steps(true)),
        Series::new("Tried", Role::Aside, Mark::Dots, steps(false)),
        best(&jobs, result, loss, |label| format!("Best: {}", label.to_lowercase())),
    ];
    let named = Axis::named("Step", &labels(&jobs));
    // With some names left out, the rest would seem to stand for their neighbours too.
    let x =
        if named.ticks.len() == jobs.len() { named } else { Axis::counting("Step", jobs.len()) };
    validation_loss_by("remedy", x, loss, series)
}

fn loss_by(what: &str, x: Axis, loss: ComparedLoss, series: Vec<Series>) -> Figure {
    let name = in_words(loss.metric());
    Figure::new(&format!("{name} by {what}"), x, &name, series)
}

fn validation_loss_by(what: &str, x: Axis, loss: ComparedLoss, series: Vec<Series>) -> Figure {
    let title = format!("{} by {what}", in_words(loss.metric()));
    Figure::new(&title, x, &format!("Validation {}", loss.words()), series)
}

/// At 1, 2, …, which `label` is also given.
fn in_a_row(jobs: &Value, label: impl Fn(u32, &Value) -> String) -> Vec<Placed<'_>> {
    let place =
        |(number, job)| Placed { item: job, x: f64::from(number), label: label(number, job) };
    (1..).zip(items(jobs)).map(place).collect()
}

fn both_sides(jobs: &[Placed], loss: ComparedLoss, mark: Mark) -> Vec<Series> {
    let losses = |side| jobs.iter().filter_map(move |job| job.point(side, loss));
    vec![
        Series::new("Training", Role::Train, mark, losses("train")),
        Series::new("Validation", Role::Validation, mark, losses("validation")),
    ]
}

fn lowest_so_far(jobs: &[Placed], loss: ComparedLoss) -> Series {
    let mut steps: Vec<Point> = Vec::new();
    for Point { x, y, .. } in jobs.iter().filter_map(|job| job.point("validation", loss)) {
        let before = steps.last().map_or(y, |step| step.y);
        steps.extend([Point::at(x, before), Point::at(x, before.min(y))]);
    }
    Series::new("Lowest so far", Role::Best, Mark::Line, steps)
}

fn best(
    jobs: &[Placed],
    result: &Value,
    loss: ComparedLoss,
    name: impl Fn(&str) -> String,
) -> Series {
    let best = jobs.iter().find(|job| job.item["job_id"] == result["best"]["job_id"]);
    let name = super::shortened(&name(best.map_or("", |job| &job.label)), 40);
    Series::new(&name, Role::Best, Mark::Rings, best.and_then(|job| job.point("validation", loss)))
}

/// From an object with a figure in `field`, and its `interval`.
fn estimate(at: &Placed, field: &str) -> Option<Point> {
    Some(Point {
        interval: Deserialize::deserialize(&at.item["interval"]).ok(),
        label: Some(at.label.clone()),
        ..Point::at(at.x, at.item[field].as_f64()?)
    })
}

fn labels(jobs: &[Placed]) -> Vec<String> {
    jobs.iter().map(|job| job.label.clone()).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn spelled(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        _ => value.as_f64().map_or_else(|| value.to_string(), number),
    }
}
