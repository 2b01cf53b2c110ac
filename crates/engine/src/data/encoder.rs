//! From a table's columns to the records that a network reads.

use std::borrow::Cow;
use std::f64::consts::TAU;
use std::ops::Range;

use fitwell_dataset::{ColumnType, Labels, MISSING, Reading, Table};
use serde::{Deserialize, Serialize};

use super::fit::{category_steps, is_rounding, number_steps};
use super::images::ImageEncoder;
use crate::error::{counted, listed};
use crate::network::{RecordLayout, Records};
use crate::spec::Spec;
use crate::{Error, Warning};

/// An encoded value is held within this, so that one wild cell cannot overflow the network.
pub const MAX_VALUE: f64 = 1e12;
/// `robust` squeezes its values smoothly to within this.
pub const SQUEEZE: f64 = 3.0;
/// A number is far once it lies this share of the training range beyond that range.
const FAR_SHARE: f64 = 0.25;
/// Dates to predict for are expected to be later.
const FAR_SHARE_OF_DATES: f64 = 1.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Encoder {
    pub features: Vec<Feature>,
    pub layout: RecordLayout,
    /// In place of `features`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<ImageEncoder>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feature {
    pub reading: Reading,
    /// Each with its first place in a record.
    pub steps: Vec<(usize, Step)>,
    /// Of numbers or dates, the lowest and highest in the training rows.
    pub range: Option<[f64; 2]>,
    /// No row of the training file lacked it.
    #[serde(default)]
    pub was_complete: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// (x − center) · factor, with `fill` for a gap.
    Scale {
        fill: f64,
        center: f64,
        factor: f64,
        squeeze: bool,
    },
    /// sin(2π(x/period + phase)), or 0 for a gap.
    Cycle {
        period_s: f64,
        phase: f64,
    },
    IsMissing,
    /// `levels` is sorted, and "" is a gap. Any other label is all zeros.
    OneHot {
        levels: Vec<String>,
    },
    /// The number of x's bin plus how far along it x lies.
    Position {
        fill: f64,
        knots: Vec<f64>,
    },
    /// As `OneHot`, but as `first` plus the level's number, or −1.
    Lookup {
        levels: Vec<String>,
        first: usize,
    },
    /// The number of a training entity, or −1. The network does not read it; its effects do.
    Entity {
        levels: Vec<String>,
    },
}

impl Step {
    /// A record has its steps' values in this order.
    fn section(&self) -> u8 {
        match self {
            Self::Scale { .. } | Self::Cycle { .. } => 0,
            Self::IsMissing | Self::OneHot { .. } => 1,
            Self::Position { .. } => 2,
            Self::Entity { .. } => 3,
            Self::Lookup { .. } => 4,
        }
    }

    pub fn width(&self) -> usize {
        if let Self::OneHot { levels } = self { levels.len() } else { 1 }
    }

    /// What it wrote at the start of `cells`, as one number: a one-hot level's is its place, or −1.
    pub fn value_in(&self, cells: &[f32]) -> f32 {
        let Self::OneHot { levels } = self else { return cells[0] };
        cells[..levels.len()].iter().position(|&flag| flag > 0.0).map_or(-1.0, |level| level as f32)
    }

    pub fn of_numbers(&self, values: &[f64], rows: &[u32]) -> Vec<f32> {
        fn each(values: &[f64], rows: &[u32], encode: impl Fn(f64) -> f64) -> Vec<f32> {
            rows.iter().map(|&row| encode(values[row as usize]) as f32).collect()
        }
        let filled = |value: f64, fill: f64| if value.is_nan() { fill } else { value };
        match *self {
            Self::Scale { fill, center, factor, squeeze } => each(values, rows, |value| {
                let scaled = filled((filled(value, fill) - center) * factor, 0.0)
                    .clamp(-MAX_VALUE, MAX_VALUE);
                if squeeze { scaled / (1.0 + (scaled / SQUEEZE).powi(2)).sqrt() } else { scaled }
            }),
            Self::Cycle { period_s, phase } => each(values, rows, |time| {
                filled((TAU * (time.rem_euclid(period_s) / period_s + phase)).sin(), 0.0)
            }),
            Self::IsMissing => each(values, rows, |value| f64::from(value.is_nan())),
            Self::Position { fill, ref knots } => each(values, rows, |value| {
                let value = filled(value, fill);
                let bin = knots[1..knots.len() - 1].partition_point(|&knot| knot <= value);
                bin as f64
                    + filled((value - knots[bin]) / (knots[bin + 1] - knots[bin]), 0.0)
                        .clamp(0.0, 1.0)
            }),
            Self::OneHot { .. } | Self::Lookup { .. } | Self::Entity { .. } => {
                unreachable!("these steps take labels")
            }
        }
    }
}

impl Feature {
    /// So far from all that training saw that the model can only guess.
    pub fn is_far(&self, value: f64) -> bool {
        self.range.is_some_and(|[low, high]| {
            let share = if self.reading.kind == ColumnType::Datetime {
                FAR_SHARE_OF_DATES
            } else {
                FAR_SHARE
            };
            let slack = share * (high - low);
            (value < low - slack || value > high + slack) && !is_rounding(&[low, value])
        })
    }

    fn warn_if_far(&self, values: &[f64], rows: &[u32]) -> Option<Warning> {
        let mut far =
            rows.iter().map(|&row| values[row as usize]).filter(|&value| self.is_far(value));
        let (example, [low, high]) = (far.next()?, self.range?);
        let [example, low, high] = [example, low, high].map(|value| self.reading.spell(value));
        let (rows, name) = (counted(1 + far.count(), "row"), &self.reading.name);
        let detail = format!(
            "In {rows}, `{name}` has a value such as {example}, but training saw only {low} to {high}, so the answer is a guess. Check its unit and its notation."
        );
        Some(Warning::new("far_from_training", detail))
    }

    fn warn_if_missing(&self, rows: &[u32], is_missing: impl Fn(usize) -> bool) -> Option<Warning> {
        let count = if self.was_complete {
            rows.iter().filter(|&&row| is_missing(row as usize)).count()
        } else {
            0
        };
        let (rows, name) = (counted(count, "row"), &self.reading.name);
        let detail = format!(
            "In {rows}, `{name}` is missing, which it never was in training, so the answer is a guess."
        );
        (count > 0).then(|| Warning::new("unseen_missing", detail))
    }

    /// If it is the entity: its place in a record, and the entities of the training rows.
    pub fn entity(&self) -> Option<(usize, &[String])> {
        if let [(place, Step::Entity { levels })] = &self.steps[..] {
            Some((*place, levels))
        } else {
            None
        }
    }

    /// Its places in a record.
    pub fn places(&self) -> impl Iterator<Item = Range<usize>> {
        self.steps.iter().map(|(place, step)| *place..place + step.width())
    }
}

impl Encoder {
    pub fn fit(
        spec: &Spec,
        table: &Table,
        selected: Vec<(usize, Reading)>,
        rows: &[u32],
    ) -> Result<Self, Error> {
        let mut features = Vec::new();
        if let Some(shape) = spec.features.image_shape {
            let images = Some(ImageEncoder::fit(shape, table, selected, rows)?);
            return Ok(Self { features, layout: RecordLayout::of_images(shape), images });
        }
        for (column, reading) in selected {
            let (steps, range) = match reading.kind {
                ColumnType::Category => {
                    let is_entity = spec.split.group.as_ref() == Some(&reading.name);
                    (category_steps(&table.labels_as(column, &reading)?, rows, is_entity), None)
                }
                kind => {
                    number_steps(spec, &table.numbers(column)?, rows, kind == ColumnType::Datetime)
                }
            };
            features.push(Feature {
                range,
                was_complete: table.columns()[column].missing == 0
                    && spec.split.group.as_ref() != Some(&reading.name),
                reading,
                steps: steps.into_iter().map(|step| (0, step)).collect(),
            });
        }
        let mut steps: Vec<_> =
            features.iter_mut().flat_map(|feature| &mut feature.steps).collect();
        steps.sort_by_key(|(_, step)| step.section());
        let mut layout = RecordLayout::default();
        for (place, step) in steps {
            *place = layout.width();
            match step {
                Step::Scale { .. } | Step::Cycle { .. } => {
                    (layout.dense, layout.continuous) = (*place + 1, *place + 1)
                }
                Step::IsMissing | Step::OneHot { .. } => layout.dense += step.width(),
                Step::Position { knots, .. } => layout.bins.push(knots.len() - 1),
                Step::Entity { .. } => layout.entities = 1,
                Step::Lookup { levels, first } => {
                    *first = layout.levels;
                    layout.levels += levels.len();
                    layout.lookups += 1;
                }
            }
        }
        Ok(Self { features, layout, images: None })
    }

    /// The entity's place in a record, and how many entities there are.
    pub fn entity(&self) -> Option<(usize, usize)> {
        self.features.iter().find_map(Feature::entity).map(|(place, levels)| (place, levels.len()))
    }

    /// Writes `rows` of `table` to the records from `first_record` on.
    pub fn encode(
        &self,
        table: &Table,
        rows: &[u32],
        records: &mut Records,
        first_record: usize,
    ) -> Result<Vec<Warning>, Error> {
        if let Some(images) = &self.images {
            return images.encode(table, rows, records, first_record);
        }
        let read = || self.features.iter().filter(|feature| feature.entity().is_none());
        let columns = find_features(table, "rows", read().map(|feature| &feature.reading))?;
        // Records are written a few columns at a time: one would touch every cache line for four
        // bytes, and all would double the memory.
        let group = (self.layout.width() / 8).clamp(1, 16);
        let (mut pending, mut warnings) = (Vec::new(), Vec::new());
        for feature in &self.features {
            if let Some((place, levels)) = feature.entity() {
                let entities =
                    entity_numbers(&feature.reading, levels, table, rows, &mut warnings)?;
                pending.push((place, &feature.steps[0].1, entities));
            }
        }
        let n_read = columns.len();
        for (index, (feature, column)) in read().zip(columns).enumerate() {
            if let [(place, step @ (Step::OneHot { levels } | Step::Lookup { levels, .. }))] =
                &feature.steps[..]
            {
                let first = if let Step::Lookup { first, .. } = step { *first } else { 0 };
                let (name, labels) =
                    (&feature.reading.name, table.labels_as(column, &feature.reading)?);
                let codes = level_numbers(name, levels, first, &labels, rows, &mut warnings);
                warnings.extend(feature.warn_if_missing(rows, |row| labels.codes[row] == MISSING));
                pending.push((*place, step, codes));
            } else {
                let values = numbers(table, column, &feature.reading, "rows", &mut warnings)?;
                warnings.extend(feature.warn_if_missing(rows, |row| values[row].is_nan()));
                warnings.extend(feature.warn_if_far(&values, rows));
                pending.extend(
                    feature
                        .steps
                        .iter()
                        .map(|(place, step)| (*place, step, step.of_numbers(&values, rows))),
                );
            }
            if pending.len() >= group || index + 1 == n_read {
                write_columns(&pending, records, first_record..first_record + rows.len());
                pending.clear();
            }
        }
        Ok(warnings)
    }
}

/// Each column is its place, its step, and its values or, if one-hot, its levels.
fn write_columns(columns: &[(usize, &Step, Vec<f32>)], records: &mut Records, range: Range<usize>) {
    for (row, record) in range.enumerate() {
        let record = records.row_mut(record);
        for (place, step, values) in columns {
            match (step, values[row]) {
                (Step::OneHot { .. }, level @ 0.0..) => record[place + level as usize] = 1.0,
                (Step::OneHot { .. }, _) => {}
                (_, value) => record[*place] = value,
            }
        }
    }
}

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

/// New entities are expected, so they bring no warning, and their rows need not even name them.
fn entity_numbers(
    reading: &Reading,
    levels: &[String],
    table: &Table,
    rows: &[u32],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<f32>, Error> {
    let name = &reading.name;
    let Some(column) = table.position(name) else {
        let detail = format!("These rows have no `{name}`, so each is taken for a new one's.");
        warnings.push(Warning::new("no_entity", detail));
        return Ok(vec![-1.0; rows.len()]);
    };
    Ok(level_numbers(name, levels, 0, &table.labels_as(column, reading)?, rows, &mut Vec::new()))
}

/// For each of `rows`, `first` plus its label's place in `levels`, or −1.
fn level_numbers(
    name: &str,
    levels: &[String],
    first: usize,
    labels: &Labels,
    rows: &[u32],
    warnings: &mut Vec<Warning>,
) -> Vec<f32> {
    let number = |label| levels.binary_search(label).map_or(-1.0, |level| (first + level) as f32);
    let numbers: Vec<f32> = labels.levels.iter().map(number).collect();
    let gap = if levels.first().is_some_and(String::is_empty) { first as f32 } else { -1.0 };
    let mut unseen_rows = vec![0; numbers.len()];
    let encode = |&row: &u32| match labels.codes[row as usize] {
        MISSING => gap,
        code => {
            unseen_rows[code as usize] += usize::from(numbers[code as usize] < 0.0);
            numbers[code as usize]
        }
    };
    let encoded = rows.iter().map(encode).collect();
    let unseen: Vec<_> = labels
        .levels
        .iter()
        .zip(&unseen_rows)
        .filter(|(_, rows)| **rows > 0)
        .map(|(label, _)| label)
        .collect();
    if !unseen.is_empty() {
        let rows = counted(unseen_rows.iter().sum(), "row");
        let detail = format!(
            "In {rows}, `{name}` has a value that training never saw, which counts for nothing: {}.",
            listed(&unseen)
        );
        warnings.push(Warning::new("unseen_category", detail));
    }
    encoded
}
