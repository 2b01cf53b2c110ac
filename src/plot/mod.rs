//! Plots. A [`Figure`] says what to draw, down to its ticks, so that `curves.svg` and the page show
//! the same thing and neither knows one kind of study from another.

mod axis;
mod job;
mod loss;
mod study;
mod svg;

pub use axis::{Axis, spans_decades};
pub use job::{Learning, of_job};
pub use loss::ComparedLoss;
use serde::Serialize;
pub use study::of_study;
use utoipa::ToSchema;
use uuid::Uuid;

/// Users' text is cut to this many characters, so that it stays within the picture.
const MAX_TITLE_CHARS: usize = 80;

#[derive(Debug, Serialize, ToSchema)]
pub struct Figure {
    title: String,
    x: Axis,
    y: Axis,
    /// In the order of drawing. None is empty.
    series: Vec<Series>,
    zones: Vec<Zone>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Series {
    name: String,
    role: Role,
    mark: Mark,
    points: Vec<Point>,
}

/// What a series or a zone stands for, which decides its colour.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Train,
    TrainDev,
    Validation,
    Best,
    Aside,
    Underfit,
    Overfit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Line,
    Dashes,
    Dots,
    JoinedDots,
    Rings,
    /// From 0.
    Bars,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Point {
    x: f64,
    y: f64,
    /// Of `y`.
    #[serde(skip_serializing_if = "Option::is_none")]
    interval: Option<[f64; 2]>,
    /// What `x` stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<Uuid>,
}

/// A shaded stretch of the x axis.
#[derive(Debug, Serialize, ToSchema)]
pub struct Zone {
    name: &'static str,
    role: Role,
    from: f64,
    to: f64,
}

impl Figure {
    /// The y axis is fitted to the series.
    fn new(title: &str, x: Axis, y_label: &str, mut series: Vec<Series>) -> Self {
        series.retain(|series| !series.points.is_empty());
        let points = series.iter().flat_map(|series| &series.points);
        let mut heights: Vec<f64> = points
            .flat_map(|point| point.interval.into_iter().flatten().chain([point.y]))
            .collect();
        if series.iter().any(|series| series.mark == Mark::Bars) {
            heights.push(0.0);
        }
        let (title, y) = (shortened(title, MAX_TITLE_CHARS), Axis::fitted(y_label, &heights));
        Self { title, x, y, series, zones: Vec::new() }
    }
}

impl Series {
    fn new(name: &str, role: Role, mark: Mark, points: impl IntoIterator<Item = Point>) -> Self {
        Self { name: name.to_owned(), role, mark, points: points.into_iter().collect() }
    }

    /// A dashed line across the whole of `x`, if there is a height for it.
    fn level(name: &str, x: &Axis, y: Option<f64>) -> Self {
        let ends = y.into_iter().flat_map(|y| x.range.map(|x| Point::at(x, y)));
        Self::new(name, Role::Aside, Mark::Dashes, ends)
    }
}

impl Point {
    fn at(x: f64, y: f64) -> Self {
        Self { x, y, ..Self::default() }
    }
}

/// `stop_early` as "Stop early".
fn in_words(name: &str) -> String {
    let mut characters = name.chars().map(|c| if c == '_' { ' ' } else { c });
    characters
        .next()
        .map(|first| first.to_ascii_uppercase())
        .into_iter()
        .chain(characters)
        .collect()
}

/// One line, without the characters that XML cannot hold even when they are escaped.
fn shortened(text: &str, max_chars: usize) -> String {
    let is_illegal = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let mut characters = text.chars().map(|c| if is_illegal(c) { ' ' } else { c });
    let kept: String = characters.by_ref().take(max_chars).collect();
    if characters.next().is_some() { kept + "…" } else { kept }
}
