//! One input column: which transforms it gets, and what to warn of when it is unlike its training rows.

use std::ops::Range;

use fitwell_dataset::{Cell, ColumnType, MISSING, Reading, Table};
use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::category::{Category, MAX_ONE_HOT_LEVELS, UNSEEN};
use super::columns::numbers;
use super::date::Cycle;
use super::number::{Scale, is_rounding, sorted_sample};
use super::transform::Transform;
use crate::Warning;
use crate::base::error::{Error, counted};
use crate::spec::{Scaling, Spec};

/// A number is far once it lies this share of the training range beyond that range.
const FAR_SHARE: f64 = 0.25;
/// Dates to predict for are expected to be later.
const FAR_SHARE_OF_DATES: f64 = 1.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feature {
    pub reading: Reading,
    /// Each with its first place in an encoded row.
    #[serde(rename = "steps")]
    pub transforms: Vec<(usize, Transform)>,
    /// Of numbers or dates, the lowest and highest in the training rows.
    range: Option<[f64; 2]>,
    /// No row of the training file lacked it.
    #[serde(default)]
    was_complete: bool,
}

impl Feature {
    /// Learns from `rows` alone. The encoder then sets the places.
    pub fn fit(
        spec: &Spec,
        table: &Table,
        column: usize,
        reading: Reading,
        rows: &[u32],
    ) -> Result<Self, Error> {
        let is_entity = spec.split.group.as_ref() == Some(&reading.name);
        let (transforms, range) = if reading.kind == ColumnType::Category {
            // Rows that name no entity have nothing in common.
            let category = Category::fit(&table.labels_as(column, &reading)?, rows, !is_entity);
            let transform = match category.levels.len() {
                _ if is_entity => Transform::Entity(category),
                ..=MAX_ONE_HOT_LEVELS => Transform::OneHot(category),
                _ => Transform::Lookup(category),
            };
            (vec![transform], None)
        } else {
            fit_number(spec, &table.numbers(column)?, rows, reading.kind == ColumnType::Datetime)
        };
        let was_complete = table.columns()[column].missing == 0 && !is_entity;
        let transforms = transforms.into_iter().map(|transform| (0, transform)).collect();
        Ok(Self { reading, transforms, range, was_complete })
    }

    /// For each transform, the value or the code of each of `rows`. Only an entity may lack its `column`.
    pub fn encode(
        &self,
        table: &Table,
        column: Option<usize>,
        rows: &[u32],
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let name = &self.reading.name;
        let Some(column) = column else {
            let detail = format!("These rows have no `{name}`, so each is taken for a new one's.");
            warnings.push(Warning::new("no_entity", detail));
            return Ok(vec![vec![UNSEEN; rows.len()]]);
        };
        if let Some(category) = self.transforms[0].1.category() {
            // New entities are expected.
            let warnings = if self.entity().is_some() { &mut Vec::new() } else { warnings };
            let labels = table.labels_as(column, &self.reading)?;
            let codes = category.encode(name, &labels, rows, warnings);
            warnings.extend(self.warn_if_missing(rows, |row| labels.codes[row] == MISSING));
            return Ok(vec![codes]);
        }
        let values = numbers(table, column, &self.reading, "rows", warnings)?;
        warnings.extend(self.warn_if_missing(rows, |row| values[row].is_nan()));
        warnings.extend(self.warn_if_far(&values, rows));
        let picked = || rows.iter().map(|&row| values[row as usize]);
        Ok(self.transforms.iter().map(|(_, transform)| transform.encode(picked())).collect())
    }

    /// Writes one cell to an encoded `row` of zeros. `None` for a cell unlike any that training had.
    pub fn encode_cell(&self, cell: &Cell, row: &mut [f32]) -> Option<()> {
        let number = if let Cell::Number(number) = cell { *number } else { f64::NAN };
        if self.is_far(number) || (*cell == Cell::Missing && self.was_complete) {
            return None;
        }
        for (place, transform) in &self.transforms {
            let value = match (transform.category(), cell) {
                (Some(category), Cell::Label(label)) => {
                    Some(category.code(label)).filter(|&code| code != UNSEEN)?
                }
                (Some(category), _) => category.code(""),
                (None, _) => transform.encode([number].into_iter())[0],
            };
            transform.write(value, &mut row[*place..]);
        }
        Some(())
    }

    /// If it is the entity: its place in an encoded row, and the entities of the training rows.
    pub fn entity(&self) -> Option<(usize, &[String])> {
        if let [(place, Transform::Entity(one))] = &self.transforms[..] {
            Some((*place, &one.levels))
        } else {
            None
        }
    }

    pub fn places(&self) -> impl Iterator<Item = Range<usize>> {
        self.transforms.iter().map(|(place, transform)| *place..place + transform.width())
    }

    /// So far from all that training saw that the model can only guess.
    fn is_far(&self, value: f64) -> bool {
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
}

/// The transforms of a number or a date, and its range in `rows`.
fn fit_number(
    spec: &Spec,
    values: &[f64],
    rows: &[u32],
    is_date: bool,
) -> (Vec<Transform>, Option<[f64; 2]>) {
    let present = Vec::from_iter(
        rows.iter().map(|&row| values[row as usize]).filter(|value| !value.is_nan()),
    );
    let Some(&first) = present.first() else {
        return (vec![Transform::Scale(Scale::default())], None);
    };
    let [low, high] =
        present.iter().fold([first; 2], |[low, high], &value| [low.min(value), high.max(value)]);
    let scaling = match spec.features.scaling {
        // Unix seconds are too large to be of use as they are.
        Scaling::None if is_date => Scaling::Standard,
        scaling => scaling,
    };
    let max_bins = if is_rounding(&present) { 0 } else { spec.model.embedding_bins };
    let sorted = if scaling == Scaling::Robust || max_bins > 0 {
        sorted_sample(&present)
    } else {
        Vec::new()
    };
    let scale = Scale::fit(scaling, &present, &sorted);
    let bins = (max_bins > 0).then(|| Bins::fit(&sorted, max_bins, scale.fill)).flatten();

    let mut transforms = vec![Transform::Scale(scale)];
    transforms.extend(bins.map(Transform::Position));
    transforms.extend(
        (spec.features.missing_indicators && present.len() < rows.len())
            .then_some(Transform::IsMissing),
    );
    if is_date {
        transforms.extend(Cycle::fit(&present, high - low).map(Transform::Cycle));
    }
    (transforms, Some([low, high]))
}
