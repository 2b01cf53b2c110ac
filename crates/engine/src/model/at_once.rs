//! Predicting for a few clean rows with no table in between, in some tens of microseconds.

use std::ops::Range;

use fitwell_dataset::{Limits, read_clean_rows};
use ndarray::s;

use super::predict::{Model, Predictions};
use crate::kernel::RowMatrix;

/// Within these, the work is over in about the time that handing it to another thread would take.
const MAX_BODY_BYTES: usize = 16 << 10;
const MAX_MULTIPLY_ADDS: usize = 3_000_000;

/// A few rows, encoded for one model.
pub struct CleanRows {
    /// `[row][width]`.
    values: Vec<f32>,
    threshold: Option<f64>,
}

impl Model {
    /// The rows of the file `body`, if predicting for them is quick and brings no warning or error.
    pub fn encode_at_once(
        &self,
        body: &[u8],
        limits: &Limits,
        threshold: Option<f64>,
    ) -> Option<CleanRows> {
        let (features, max_rows) =
            (&self.encoder.features, MAX_MULTIPLY_ADDS / self.cost.work_per_row);
        if body.len() > MAX_BODY_BYTES || max_rows == 0 || self.encoder.images.is_some() {
            return None;
        }
        self.check_threshold(threshold).ok()?;
        let readings: Vec<_> = features.iter().map(|feature| &feature.reading).collect();
        let rows =
            read_clean_rows(body, &readings, limits).filter(|rows| rows.len() <= max_rows)?;
        let width = self.encoder.layout.width();
        let mut values = vec![0.0; rows.len() * width];
        for (cells, row) in rows.iter().zip(values.chunks_exact_mut(width)) {
            for (feature, cell) in features.iter().zip(cells) {
                feature.encode_cell(cell, row)?;
            }
        }
        Some(CleanRows { values, threshold })
    }

    /// What [`Model::predict`] would give for each of `requests`, from one pass over the weights.
    pub fn predict_together(&self, requests: &[&CleanRows]) -> Vec<Predictions> {
        if requests.is_empty() {
            return Vec::new();
        }
        let width = self.encoder.layout.width();
        let all = || requests.iter().flat_map(|request| request.values.chunks_exact(width));
        let rows: Vec<u32> = (0..all().count() as u32).collect();
        let mut encoded = RowMatrix::zeroed(rows.len(), width);
        all().enumerate().for_each(|(row, values)| encoded.row_mut(row).copy_from_slice(values));
        let (together, mut end) = (self.predict_encoded(encoded, &rows, None, Vec::new()), 0);
        let own_part = |request: &&CleanRows| {
            let start = end;
            end += request.values.len() / width;
            self.part(&together, start..end, request.threshold)
        };
        requests.iter().map(own_part).collect()
    }

    fn part(&self, all: &Predictions, rows: Range<usize>, threshold: Option<f64>) -> Predictions {
        let warnings = Vec::new();
        match all {
            Predictions::Numbers { values, .. } => {
                Predictions::Numbers { values: values[rows].to_vec(), warnings }
            }
            Predictions::Classes { classes, probabilities, .. } => {
                let probabilities = probabilities.slice(s![rows, ..]).to_owned();
                let predicted = self.decide(&probabilities, threshold);
                Predictions::Classes {
                    classes: classes.clone(),
                    predicted,
                    probabilities,
                    warnings,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
