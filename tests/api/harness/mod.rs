//! Starts servers on loopback and talks to them.
//!
//! ```text
//! let server = Server::start();
//! let dataset = server.upload(PENGUINS);
//! let job = server.train(&json!({"dataset": dataset, "target": "species"}));
//! let diagnosis = server.get(&path(&job, "/diagnosis")).ok();
//! ```

mod api;
mod server;
pub mod tables;

use std::time::{Duration, Instant};

pub use api::{Answer, Api};
pub use serde_json::{Value, json};
pub use server::{Server, copy_directory, fitwell, sql};

pub const PENGUINS: &str = include_str!("../../../examples/penguins.csv");
pub const UNKNOWN_ID: &str = "01890000-0000-7000-8000-000000000000";
/// Only there so that a hang fails. No test measures speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn id(resource: &Value) -> &str {
    resource["id"].as_str().unwrap_or_else(|| panic!("no id in {resource}"))
}

/// A route of a job, such as `path(&job, "/curves")`.
pub fn path(job: &Value, rest: &str) -> String {
    format!("/v1/jobs/{}{rest}", id(job))
}

/// A route of a study, such as `study_path(&study, "/cancel")`.
pub fn study_path(study: &Value, rest: &str) -> String {
    format!("/v1/studies/{}{rest}", id(study))
}

/// Each server-sent event's name, id and data.
pub fn events(answer: &Answer) -> Value {
    assert_eq!((answer.status, answer.header("content-type")), (200, "text/event-stream"));
    let event = |lines: &str| {
        let field = |name| lines.lines().find_map(|line| line.strip_prefix(name));
        let data: Value = serde_json::from_str(field("data: ")?).unwrap();
        Some(json!({"event": field("event: "), "id": field("id: "), "data": data}))
    };
    answer.text.split("\n\n").filter_map(event).collect()
}

/// `base` with `changes` merged in, field by field.
pub fn with(mut base: Value, changes: Value) -> Value {
    let (true, Value::Object(members)) = (base.is_object(), &changes) else { return changes };
    for (name, change) in members {
        base[name] = with(base[name].take(), change.clone());
    }
    base
}

/// A job on the penguins that takes a few milliseconds.
pub fn quick_job(dataset: &str) -> Value {
    json!({
        "dataset": dataset, "target": "species", "preset": "plain",
        "model": {"hidden": [16]},
        "optimizer": {"epochs": 5, "learning_rate": 0.03},
        "diagnosis": {"reference": "none"},
    })
}

/// A job on the penguins that outlasts any test.
pub fn endless_job(dataset: &str) -> Value {
    let changes = json!({
        "model": {"hidden": [256, 256]},
        "optimizer": {"epochs": 100_000, "learning_rate": 0.0001, "batch_size": 16},
        "threads": 1,
    });
    with(quick_job(dataset), changes)
}

/// A table of `x` and `y` with about 30 bytes a row.
pub fn long_table(n_rows: usize) -> String {
    let row = |row| format!("{},{}\n", (row as f64).sin(), (row as f64).sin() as f32 * 2.0);
    ["x,y\n".to_owned()].into_iter().chain((0..n_rows).map(row)).collect()
}

/// One field of each item in a list.
pub fn pluck(items: &Value, field: &str) -> Value {
    items.as_array().expect("a list").iter().map(|item| item[field].clone()).collect()
}

/// Asks until there is an answer.
#[track_caller]
pub fn eventually<T>(mut ask: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(started.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
