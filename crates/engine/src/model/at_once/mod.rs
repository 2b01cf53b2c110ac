//! Predicting for a few clean rows with no table in between, in some tens of microseconds.

use fitwell_dataset::{Cell, Limits, read_clean_rows};

use super::{Model, Predictions};
use crate::data::encoder::{Feature, Step};
use crate::network::Records;

/// Within these, the work is over in about the time that handing it to another thread would take.
const MAX_BODY_BYTES: usize = 16 << 10;
const MAX_MULTIPLY_ADDS: usize = 3_000_000;

impl Model {
    /// What [`Model::predict`] would give for the file `body`, if that is quick to tell and comes
    /// with no warning or error.
    pub fn predict_at_once(
        &self,
        body: &[u8],
        limits: &Limits,
        threshold: Option<f64>,
    ) -> Option<Predictions> {
        let (features, max_rows) =
            (&self.encoder.features, MAX_MULTIPLY_ADDS / self.work_per_row());
        if body.len() > MAX_BODY_BYTES || max_rows == 0 || self.encoder.images.is_some() {
            return None;
        }
        self.check_threshold(threshold).ok()?;
        let readings: Vec<_> = features.iter().map(|feature| &feature.reading).collect();
        let rows =
            read_clean_rows(body, &readings, limits).filter(|rows| rows.len() <= max_rows)?;
        let mut records = Records::zeroed(rows.len(), self.encoder.layout.width());
        for (index, cells) in rows.iter().enumerate() {
            for (feature, cell) in features.iter().zip(cells) {
                encode(feature, cell, records.row_mut(index))?;
            }
        }
        let rows: Vec<u32> = (0..rows.len() as u32).collect();
        Some(self.predict_records(records, &rows, threshold, Vec::new()))
    }
}

/// `None` for a label that training did not have.
fn encode(feature: &Feature, cell: &Cell, record: &mut [f32]) -> Option<()> {
    let level = |levels: &[String]| {
        let find = |label: &str| levels.binary_search_by(|level| (**level).cmp(label)).ok();
        match cell {
            Cell::Label(label) => find(label).map(Some),
            _ => Some(find("")),
        }
    };
    for (place, step) in &feature.steps {
        match step {
            Step::OneHot { levels } => {
                if let Some(level) = level(levels)? {
                    record[place + level] = 1.0;
                }
            }
            Step::Lookup { levels, first } => {
                record[*place] = level(levels)?.map_or(-1.0, |level| (first + level) as f32);
            }
            step => {
                let number = if let Cell::Number(number) = cell { *number } else { f64::NAN };
                record[*place] = step.of_numbers(&[number], &[0])[0];
            }
        }
    }
    Some(())
}

#[cfg(test)]
mod tests;
