//! The learning curves, drawn small in characters that differ even without colour.

use console::style;
use serde_json::Value;

use super::text::{self, figure, items};
use crate::plot::ComparedLoss;

const ROWS: usize = 10;
const MAX_COLUMNS: usize = 64;
const LABEL_WIDTH: usize = 10;

/// Of `GET /v1/jobs/{id}/curves`. With fewer than two epochs there is nothing to draw.
pub fn draw(curves: &Value) -> Vec<String> {
    let compared = ComparedLoss::of_scores(&curves["train"]);
    let sides = [("train", style('·').cyan()), ("validation", style('•').yellow())];
    let sides = sides.map(|(side, mark)| {
        let losses = items(&curves[side][compared.metric()]);
        let losses = losses.map(|loss| loss.as_f64().unwrap_or(f64::NAN));
        (side, mark.to_string(), losses.collect::<Vec<_>>())
    });
    let all = || sides.iter().flat_map(|(_, _, losses)| losses).copied();
    let (low, high) = (all().fold(f64::NAN, f64::min), all().fold(f64::NAN, f64::max));
    let n_epochs = sides[0].2.len();
    if n_epochs < 2 || low.is_nan() {
        return Vec::new();
    }
    let is_log = crate::plot::spans_decades(&[low, high]);
    let scale = |loss: f64| if is_log { loss.ln() } else { loss };
    let depth = |loss: f64| (scale(high) - scale(loss)) / (scale(high) - scale(low));
    let columns = MAX_COLUMNS.min(text::width() - LABEL_WIDTH - 3);
    let epochs_per_column = (n_epochs - 1) as f64 / (columns - 1) as f64;

    let mut grid = vec![vec![" "; columns]; ROWS];
    let mut legend =
        vec![format!("{}{}:", compared.words(), if is_log { " (log scale)" } else { "" })];
    for (side, mark, losses) in sides.iter().filter(|(_, _, losses)| !losses.is_empty()) {
        legend.push(format!("{mark} {side}"));
        let curve = (0..columns).map(|column| at(losses, column as f64 * epochs_per_column));
        for (column, loss) in curve.enumerate().filter(|(_, loss)| !loss.is_nan()) {
            // A flat curve's depth is NaN, which the cast makes the top row.
            let row = (depth(loss) * (ROWS - 1) as f64).round() as usize;
            grid[row.min(ROWS - 1)][column] = mark;
        }
    }
    let mut axis = vec!['─'; columns];
    if let Some(best @ 1..) = curves["best_epoch"].as_u64() {
        let column = ((best - 1) as f64 / epochs_per_column).round() as usize;
        axis[column.min(columns - 1)] = '▲';
        legend.push("▲ best".to_owned());
    }

    let line = |label: &str, rest: String| format!("{label:>LABEL_WIDTH$} {}", rest.trim_end());
    let mut lines = vec![String::new(), format!("  {}", legend.join("  "))];
    lines.extend(grid.iter().enumerate().map(|(row, cells)| match row {
        0 => line(&figure(high), format!("┤{}", cells.concat())),
        row if row == ROWS - 1 => line(&figure(low), format!("┤{}", cells.concat())),
        _ => line("", format!("│{}", cells.concat())),
    }));
    lines.push(line("", format!("└{}", String::from_iter(axis))));
    lines.push(line("epoch", format!(" 1{n_epochs:>width$}", width = columns - 1)));
    lines
}

/// On the straight line between the values on either side.
fn at(values: &[f64], position: f64) -> f64 {
    let value = |index: f64| values[(index as usize).min(values.len() - 1)];
    let (before, after) = (value(position.floor()), value(position.ceil()));
    before + (after - before) * position.fract()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn drawn(curves: Value) -> Vec<String> {
        console::set_colors_enabled(false);
        draw(&curves)
    }

    #[test]
    fn the_best_epoch_is_marked_under_the_lowest_validation_loss() {
        let lines = drawn(json!({
            "train": {"loss": [0.9, 0.6, 0.3, 0.2]}, "validation": {"loss": [1.0, 0.5, 0.7, 0.9]},
            "best_epoch": 2,
        }));
        let best = lines[ROWS + 2].chars().position(|mark| mark == '▲').unwrap();
        let row_at_best = |line: &String| line.chars().nth(best) == Some('•');
        // 0.5 is five eighths of the way from 1 down to 0.2.
        assert_eq!(lines[2..].iter().position(row_at_best), Some(6), "{}", lines.join("\n"));
        assert!(lines[2].contains("1.0000 ┤•") && lines[ROWS + 1].contains("0.2000 ┤"));
        assert!(lines[ROWS + 1].ends_with('·') && lines[ROWS + 3].ends_with('4'));
    }

    #[test]
    fn flat_zero_and_broken_curves_are_drawn_and_empty_ones_are_not() {
        for losses in [json!([1, 1]), json!([1, 0, 0]), json!([1, 1e30, null])] {
            assert!(drawn(json!({"train": {"loss": losses}}))[2..].concat().contains('·'));
        }
        for losses in [json!([]), json!([1]), json!([null, null])] {
            assert!(drawn(json!({"train": {"loss": losses}})).is_empty());
        }
    }
}
