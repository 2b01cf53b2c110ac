//! Made-up tables whose truth the tests know, and readers for the numbers in answers.

use super::{Value, json, with};

/// A repeatable stream of numbers.
pub struct Draws(pub u64);

impl Draws {
    /// In (0, 1).
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.0 >> 11) as f64 + 0.5) / (1u64 << 53) as f64
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }
}

/// A CSV file with a line from `row` for each row's number.
pub fn csv(
    header: &str,
    n_rows: usize,
    mut row: impl FnMut(usize, &mut Draws) -> String,
) -> String {
    let mut draws = Draws(n_rows as u64);
    (0..n_rows).fold(format!("{header}\n"), |text, index| text + &row(index, &mut draws) + "\n")
}

/// Normal features `x0`, `x1`, … and a `y` that `label` makes from them.
pub fn task(
    n_rows: usize,
    n_features: usize,
    label: impl Fn(&[f64], &mut Draws) -> String,
) -> String {
    let header: String = (0..n_features).map(|feature| format!("x{feature},")).collect();
    csv(&format!("{header}y"), n_rows, |_, draws| {
        let x: Vec<f64> = (0..n_features).map(|_| draws.normal()).collect();
        x.iter().map(|value| format!("{value:.5},")).collect::<String>() + &label(&x, draws)
    })
}

/// Two classes along a line through ten features, with much overlap.
pub fn noisy_classes(n_rows: usize) -> String {
    task(n_rows, 10, |x, draws| class(x[0] + x[1] - x[2] + draws.normal() > 0.0))
}

/// A number that no straight line explains, with a little noise.
pub fn saddle(n_rows: usize) -> String {
    task(n_rows, 4, |x, draws| format!("{:.5}", x[0] * x[1] + 0.1 * draws.normal()))
}

pub fn class(is_yes: bool) -> String {
    if is_yes { "yes" } else { "no" }.to_owned()
}

/// A small `plain` job for `y` with no probe, with `changes` merged in.
pub fn plain_job(dataset: &str, changes: Value) -> Value {
    let job = json!({
        "dataset": dataset, "target": "y", "preset": "plain",
        "model": {"hidden": [32]},
        "optimizer": {"epochs": 8, "learning_rate": 0.01, "batch_size": 32},
        "diagnosis": {"reference": "none"},
    });
    with(job, changes)
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// All the numbers in a list, or in a list of lists.
#[track_caller]
pub fn numbers(value: &Value) -> Vec<f64> {
    value
        .as_array()
        .map_or_else(|| vec![number(value)], |items| items.iter().flat_map(numbers).collect())
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not within {tolerance} of {expected}"
    );
}

/// The `detail` of the warning or finding with this code.
pub fn detail<'a>(items: &'a Value, code: &str) -> Option<&'a str> {
    items.as_array()?.iter().find(|item| item["code"] == code)?["detail"].as_str()
}
