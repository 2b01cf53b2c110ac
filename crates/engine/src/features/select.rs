//! Which columns a job learns from, and as what.

use fitwell_dataset::{ColumnType, Reading, Table};

use crate::Warning;
use crate::base::error::{Error, find_column, listed};
use crate::spec::Spec;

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
    let held_out_by = split.group.iter().chain(split.time_columns());
    let reserved = [&spec.target].into_iter().chain(&split.column);
    reserved
        .chain(held_out_by.filter(|_| split.as_feature != Some(true)))
        .filter_map(|name| table.position(name))
        .for_each(|column| excluded[column] = true);

    let (mut selected, mut left_out) = (Vec::new(), Vec::new());
    for (column, profile) in
        table.columns().iter().enumerate().filter(|(column, _)| !excluded[*column])
    {
        let given = features.types.get(&profile.name);
        let is_entity =
            split.group.as_ref() == Some(&profile.name) && given != Some(&ColumnType::Text);
        match (if is_entity { Some(&ColumnType::Category) } else { given }, profile.kind) {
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
    // The network does not read the entity, so that alone is not enough.
    if selected.iter().all(|(_, reading)| split.group.as_ref() == Some(&reading.name)) {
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

/// The columns of prose that are left out although the job did not ask for that.
pub fn unread_prose(spec: &Spec, table: &Table) -> Result<Vec<String>, Error> {
    const SAMPLE_CELLS: usize = 200;
    // Several words, or a long run of a script that has no spaces. An identifier is neither.
    let is_prose = |text: &&String| {
        text.split_whitespace().count() >= 3 || text.chars().filter(|c| !c.is_ascii()).count() >= 10
    };
    let mut names = Vec::new();
    for (column, profile) in table.columns().iter().enumerate() {
        let name = &profile.name;
        let is_settled = spec.features.ignore.contains(name)
            || spec.features.types.contains_key(name)
            || spec.features.image_shape.is_some()
            || [Some(&spec.target), spec.split.group.as_ref()].contains(&Some(name));
        if profile.kind == ColumnType::Text && !is_settled {
            let labels = table.labels(column)?;
            let sample = &labels.levels[..labels.levels.len().min(SAMPLE_CELLS)];
            if 2 * sample.iter().filter(is_prose).count() > sample.len() {
                names.push(name.clone());
            }
        }
    }
    Ok(names)
}
