//! Finding, in another table, the columns that a model was trained on.

use std::borrow::Cow;

use fitwell_dataset::{ColumnType, MISSING, Reading, Table};

use crate::Warning;
use crate::base::error::{Error, listed};

/// Where `table`, which the setting `field` brought, has each of these columns.
pub fn find_features<'a>(
    table: &Table,
    field: &str,
    readings: impl Iterator<Item = &'a Reading>,
) -> Result<Vec<usize>, Error> {
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for reading in readings {
        let is_image = |kind| kind == ColumnType::Image;
        let is_alike =
            |&column: &usize| is_image(table.columns()[column].kind) == is_image(reading.kind);
        match table.position(&reading.name).filter(is_alike) {
            Some(column) => {
                check_notation(table, column, field, reading)?;
                found.push(column);
            }
            None => missing.push(&reading.name),
        }
    }
    if missing.is_empty() {
        return Ok(found);
    }
    Err(Error::at(
        field,
        "missing_column",
        format!("the model needs {}, which these rows lack", listed(&missing)),
    ))
}

/// Another upload was read with no knowledge of the training file.
pub fn check_notation(
    table: &Table,
    column: usize,
    field: &str,
    trained: &Reading,
) -> Result<(), Error> {
    let conflict = table.conflict(column, trained);
    conflict.map_or(Ok(()), |detail| Err(Error::at(field, "other_notation", detail)))
}

/// A column as the numbers of `trained`. One that was not read as numbers must at least mostly hold them.
pub fn numbers<'a>(
    table: &'a Table,
    column: usize,
    trained: &Reading,
    field: &str,
    warnings: &mut Vec<Warning>,
) -> Result<Cow<'a, [f64]>, Error> {
    let (values, profile) =
        (table.numbers_as(column, trained, warnings)?, &table.columns()[column]);
    if !matches!(profile.kind, ColumnType::Category | ColumnType::Text) {
        return Ok(values);
    }
    let labels = table.labels(column)?;
    let mut strays = values
        .iter()
        .zip(&labels.codes)
        .filter(|(value, code)| value.is_nan() && **code != MISSING);
    if let Some((_, &code)) = strays.next() {
        let (count, present) = (1 + strays.count(), table.rows() - profile.missing);
        let (name, example) = (&profile.name, &labels.levels[code as usize]);
        let detail = format!(
            "`{name}` should hold numbers, but {count} of its {present} values, such as `{example}`, are not"
        );
        if 2 * count > present {
            return Err(Error::at(field, "not_a_number", detail));
        }
        warnings.push(Warning::new("not_a_number", format!("{detail}. They count as missing.")));
    }
    Ok(values)
}
