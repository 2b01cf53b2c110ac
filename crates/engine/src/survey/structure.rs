//! What a table's rows have in common that a shuffled split would leak: repeated entities, order in
//! time, and copies. It depends on the table and the target alone, so every job finds the same.

use fitwell_dataset::{ColumnType, MISSING, Table, side_named};

use super::entity::{self, Entity, Naming};
use super::sample::Sample;
use super::time::{self, Time};
use crate::base::error::Error;
use crate::data::copies;
use crate::data::rows::labelled;
use crate::spec::{Spec, Task};

/// Copies stay together from this share of the rows on. Below it, a table's repeats are mostly real
/// ones, which new rows will have too; the same image twice hardly ever is.
const MIN_COPIED_ROWS: f64 = 0.1;
const MIN_COPIED_IMAGES: f64 = 0.02;
/// And only if they are this many times what chance gives: a coarse table's are just data.
pub const COPIES_OVER_CHANCE: f64 = 20.0;

#[derive(Default)]
pub struct Survey {
    /// The table's own column of `train`, `validation` and `test`.
    pub(super) sides: Option<String>,
    /// The likeliest first.
    pub entities: Vec<Entity>,
    pub time: Option<Time>,
    /// The share of the rows that repeat an earlier one, if that is far more than chance.
    pub(super) copied_share: Option<f64>,
    /// Number columns that name things rather than measure them.
    pub(super) numbered: Vec<String>,
}

impl Survey {
    /// `labels` is NaN for a row that takes no part.
    pub fn of(spec: &Spec, table: &Table, labels: &[f64]) -> Result<Self, Error> {
        let rows = labelled(labels);
        let mut survey = Self { sides: find_sides(spec, table, &rows)?, ..Self::default() };
        let skipped = [&*spec.target, survey.sides.as_deref().unwrap_or(&spec.target)];
        let originals = copies::originals(table, &skipped, &rows)?;
        let n_copies = rows.iter().filter(|&&row| originals[row as usize] != row).count();
        let copied_share = n_copies as f64 / rows.len() as f64;
        if table.pixel_format().is_some() {
            survey.copied_share = Some(copied_share).filter(|&share| share >= MIN_COPIED_IMAGES);
            return Ok(survey);
        }

        let has_classes = spec.task == Task::Classification;
        let sample = Sample::draw(table, &spec.target, labels, &rows, has_classes)?;
        let compared = copies::compared_columns(table, &skipped);
        let columns =
            sample.columns.iter().filter(|one| compared.binary_search(&one.index).is_ok());
        let match_chance: f64 = columns.map(|column| column.tie_chance).product();
        let least = MIN_COPIED_ROWS.max(COPIES_OVER_CHANCE * match_chance * rows.len() as f64);
        survey.copied_share = Some(copied_share).filter(|&share| share >= least);
        if spec.features.image_shape.is_some() {
            return Ok(survey);
        }

        survey.entities = entity::find(&sample);
        survey.time = time::find(table, &sample)?;
        let numbered = sample.columns.iter().filter(|column| {
            let is_entity = survey.entities.iter().any(|entity| entity.column == column.index);
            let is_key = entity::naming(column) != Naming::Other && !time::is_time_name(column);
            column.profile.kind == ColumnType::Number
                && !column.profile.identifier
                && (is_entity || (is_key && column.is_whole()))
        });
        survey.numbered = numbered.map(|column| column.profile.name.clone()).collect();
        Ok(survey)
    }

    /// Whether a shuffled split of these rows could flatter a model.
    pub fn has_structure(&self) -> bool {
        !self.entities.is_empty()
            || self.copied_share.is_some()
            || self.time.as_ref().is_some_and(|time| time.matters)
    }
}

/// A column that puts each of `rows` on a side, and not all on one.
fn find_sides(spec: &Spec, table: &Table, rows: &[u32]) -> Result<Option<String>, Error> {
    // An image set's folders decide before this, unless the job has set its `column` to null.
    if table.pixel_format().is_some() {
        return Ok(None);
    }
    for (column, profile) in table.columns().iter().enumerate() {
        if profile.name == spec.target || !matches!(profile.distinct, Some(2..=6)) {
            continue;
        }
        let labels = table.labels(column)?;
        let sides: Vec<_> = labels.levels.iter().map(|label| side_named(label)).collect();
        let side_of = |&row: &u32| match labels.codes[row as usize] {
            MISSING => None,
            code => sides[code as usize],
        };
        let n_train = rows.iter().filter(|row| side_of(row) == Some("train")).count();
        if (1..rows.len()).contains(&n_train) && rows.iter().all(|row| side_of(row).is_some()) {
            return Ok(Some(profile.name.clone()));
        }
    }
    Ok(None)
}
