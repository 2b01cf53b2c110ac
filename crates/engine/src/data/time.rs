//! The time of each row, from one column or from several such as year, month and day.

use fitwell_dataset::{ColumnType, Table};

use crate::base::error::{Error, find_column};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Numbers that order the rows by `names`, the most significant first. NaN where a part is missing.
pub fn row_times(table: &Table, names: &[String]) -> Result<Vec<f64>, Error> {
    let refusal = |detail: String| Error::at("split.time", "invalid_split", detail);
    let mut times: Vec<f64> = Vec::new();
    for (place, name) in names.iter().enumerate() {
        let Some(values) = time_part(table, find_column(table, "split.time", name)?)? else {
            return Err(refusal(format!("`{name}` holds neither dates nor numbers")));
        };
        if place + 1 < names.len() && values.iter().any(|value| value.fract().abs() > 0.0) {
            let detail = format!("`{name}` has fractions, so it can only come last");
            return Err(refusal(detail));
        }
        if place == 0 {
            times = values;
            continue;
        }
        // Each part is a digit of one number, in a base that is just larger than its range.
        let lowest = values.iter().copied().fold(f64::NAN, f64::min);
        let base = values.iter().copied().fold(f64::NAN, f64::max) - lowest + 1.0;
        times.iter_mut().zip(values).for_each(|(time, part)| *time = *time * base + part - lowest);
    }
    Ok(times)
}

/// A column's numbers, dates or months' names as numbers. `None` if it holds anything else.
pub fn time_part(table: &Table, column: usize) -> Result<Option<Vec<f64>>, Error> {
    if matches!(table.columns()[column].kind, ColumnType::Number | ColumnType::Datetime) {
        return Ok(Some(table.numbers(column)?.into_owned()));
    }
    let labels = table.labels(column)?;
    let month = |label: &String| {
        let start = label.trim_end_matches('.').to_lowercase();
        MONTHS.iter().position(|month| start.len() >= 3 && month.starts_with(&start))
    };
    let months: Option<Vec<usize>> = labels.levels.iter().map(month).collect();
    Ok(months.filter(|months| !months.is_empty()).map(|months| {
        let number = |&code: &u32| months.get(code as usize).map_or(f64::NAN, |&at| at as f64);
        labels.codes.iter().map(number).collect()
    }))
}
