//! Calibrating a number under a time split.
//!
//! The model has not seen the validation period, and the target's level may have moved since. So rows
//! that are later than the training rows get the mean error on the latest validation rows added, as a
//! forecaster corrects an intercept. Rows from the training period stay as they are.

use serde::{Deserialize, Serialize};

use crate::data::encoder::Step;
use crate::data::fit::mean_and_deviation;
use crate::data::{Data, TIME_STRETCHES};
use crate::network::{Outputs, Records};
use crate::spec::Spec;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LevelShift {
    /// The time of the first validation row, the most significant part first: each one's place in a
    /// record, and its value there.
    pub start: Vec<(usize, f32)>,
    /// Added to the standardised prediction.
    pub amount: f32,
}

impl LevelShift {
    /// Scaled times that differ by less than this are the same, whatever rounded them.
    pub const TOLERANCE: f32 = 1e-5;

    /// `predictions` are those of the validation rows. `None` if the model does not read the time.
    pub fn fit(spec: &Spec, data: &Data, predictions: &[f32]) -> Option<Self> {
        let (side, first) = (data.validation.as_ref()?, data.first_later_record?);
        let scaled_place = |name: &String| {
            let feature = data.encoder.features.iter().find(|one| one.reading.name == *name)?;
            let (place, step) = &feature.steps[0];
            matches!(step, Step::Scale { .. }).then(|| (*place, data.records.row(first)[*place]))
        };
        // A month's name has no order in a record, so only the parts on one side of it can count.
        let parts = spec.split.time_columns().iter().map(scaled_place);
        let start: Vec<_> = parts.skip_while(Option::is_none).map_while(|part| part).collect();

        let mut stretches = [(0.0, 0.0); TIME_STRETCHES];
        let errors =
            side.targets.iter().zip(predictions).map(|(actual, own)| f64::from(actual - own));
        for (error, stretch) in errors.zip(data.clusters_of(side)) {
            let (sum, count) = &mut stretches[stretch as usize];
            (*sum, *count) = (*sum + error, *count + 1.0);
        }
        let latest = stretches[TIME_STRETCHES / 2..].iter().filter(|(_, count)| *count > 0.0);
        let means: Vec<f64> = latest.map(|(sum, count)| sum / count).collect();
        let (mean, deviation) = mean_and_deviation(&means);
        // As much of it is kept as stands out from its standard error.
        let trust = mean.powi(2) / (mean.powi(2) + deviation.powi(2) / (means.len() as f64 - 1.0));
        let amount = (mean * trust) as f32;
        (amount.is_finite() && !start.is_empty()).then_some(Self { start, amount })
    }

    /// Each part of the time outweighs all that follow it.
    pub fn weights(&self) -> impl Iterator<Item = f32> {
        (0..self.start.len()).map(|part| 0.5f32.powi(part as i32))
    }

    /// `outputs` are those of `rows`.
    pub fn add_to(&self, outputs: &mut Outputs, records: &Records, rows: &[u32]) {
        outputs.shift(|row, _| {
            let sign = |&(place, start): &(usize, f32)| {
                let since = records.row(rows[row])[place] - start;
                f32::from(since > Self::TOLERANCE) - f32::from(since < -Self::TOLERANCE)
            };
            let signs = self.start.iter().map(sign).zip(self.weights());
            if signs.map(|(sign, weight)| sign * weight).sum::<f32>() < 0.0 {
                0.0
            } else {
                self.amount
            }
        });
    }
}
