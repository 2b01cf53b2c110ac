//! Which columns a job learns from, and as what.

use fitwell_dataset::{ColumnType, Reading, Table};

use crate::error::{find_column, listed};
use crate::spec::Spec;
use crate::{Error, Warning};

/// The feature columns in file order: each one's place, and its reading with the type to use.
pub fn select(
    spec: &Spec,
    table: &Table,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<(usize, Reading)>, Error> {
    let (features, split) = (&spec.features, &spec.split);
    let mut excluded = vec![false; table.columns().len()];
    for name in &features.ignore {
        excluded[find_column(table, "features.ignore", name)?] = true;
    }
    for name in features.types.keys() {
        find_column(table, "features.types", name)?;
    }
    if let Some(shape) = features.image_shape.filter(|_| table.pixel_format().is_some()) {
        if !matches!(shape[2], 1 | 3) {
            let detail = "the images of an image set have 1 channel or 3";
            return Err(Error::at("features.image_shape", "out_of_range", detail));
        }
        return Ok(vec![(0, table.reading(0))]);
    }
    let reserved =
        [Some(&spec.target), split.column.as_ref(), split.group.as_ref(), split.time.as_ref()];
    reserved
        .into_iter()
        .flatten()
        .filter_map(|name| table.position(name))
        .for_each(|column| excluded[column] = true);

    let (mut selected, mut left_out) = (Vec::new(), Vec::new());
    for (column, profile) in
        table.columns().iter().enumerate().filter(|(column, _)| !excluded[*column])
    {
        match (features.types.get(&profile.name), profile.kind) {
            (Some(ColumnType::Text), _) => {}
            (_, ColumnType::Empty) | (None, ColumnType::Text) => left_out.push(&profile.name),
            (None, _) if profile.identifier => left_out.push(&profile.name),
            (kind, read_as) => {
                let mut reading = table.reading(column);
                reading.kind = *kind.unwrap_or(&read_as);
                selected.push((column, reading));
            }
        }
    }
    let reason = format!(
        "{}: identifiers, row numbers, free text and empty columns teach nothing that carries over to new rows",
        listed(&left_out)
    );
    if selected.is_empty() {
        let why = if left_out.is_empty() { String::new() } else { format!(". Left out {reason}") };
        return Err(Error::at(
            "features",
            "no_features",
            format!("no column is left to learn from{why}"),
        ));
    }
    if let Some(shape) = features.image_shape
        && shape.iter().product::<usize>() != selected.len()
    {
        let (pixels, columns) = (shape.iter().product::<usize>(), selected.len());
        let detail = format!(
            "images of {shape:?} need {pixels} pixel columns, but there are {columns}; `features.ignore` leaves others out"
        );
        return Err(Error::at("features.image_shape", "conflicting_settings", detail));
    }
    if !left_out.is_empty() {
        warnings.push(Warning::new(
            "columns_left_out",
            format!("Left out {reason}. `features.types` brings one back."),
        ));
    }
    Ok(selected)
}
