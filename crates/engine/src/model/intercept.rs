//! Intercept correction, which calibrates a regression under a time split.
//!
//! The model has not seen the validation period, and the target's mean may have moved since. So rows
//! that are later than the training rows get the mean error on the latest validation rows added.
//! Rows from the training period stay as they are.

use ndarray::{Array1, Axis};
use serde::{Deserialize, Serialize};

use crate::base::statistics::mean_and_std;
use crate::data::prepared::{Data, TIME_STRETCHES};
use crate::features::encoder::Encoded;
use crate::features::transform::Transform;
use crate::kernel::RowMatrix;
use crate::loss::outputs::Outputs;
use crate::onnx::graph::Value;
use crate::onnx::proto::DataType;
use crate::spec::Spec;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InterceptCorrection {
    /// The time of the first validation row, the most significant part first: each one's place in a
    /// encoded row, and its value there.
    pub start: Vec<(usize, f32)>,
    /// Added to the standardised prediction.
    pub amount: f32,
}

impl InterceptCorrection {
    /// Scaled times that differ by less than this are the same, whatever rounded them.
    pub const TOLERANCE: f32 = 1e-5;

    /// `predictions` are those of the validation rows. `None` if the model does not read the time.
    pub fn fit(spec: &Spec, data: &Data, predictions: &[f32]) -> Option<Self> {
        let (side, first) = (data.validation.as_ref()?, data.first_later_row?);
        let scaled_place = |name: &String| {
            let feature = data.encoder.features.iter().find(|one| one.reading.name == *name)?;
            let (place, transform) = &feature.transforms[0];
            matches!(transform, Transform::Scale(_))
                .then(|| (*place, data.encoded.row(first)[*place]))
        };
        // A month's name has no order in an encoded row, so only the parts on one side of it can count.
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
        let (mean, std_dev) = mean_and_std(&means);
        // As much of it is kept as stands out from its standard error.
        let trust = mean.powi(2) / (mean.powi(2) + std_dev.powi(2) / (means.len() as f64 - 1.0));
        let amount = (mean * trust) as f32;
        (amount.is_finite() && !start.is_empty()).then_some(Self { start, amount })
    }

    /// Each part of the time outweighs all that follow it.
    pub fn weights(&self) -> impl Iterator<Item = f32> {
        (0..self.start.len()).map(|part| 0.5f32.powi(part as i32))
    }

    /// `outputs` are those of `rows`.
    pub fn add_to(&self, outputs: &mut Outputs, encoded: &RowMatrix, rows: &[u32]) {
        outputs.shift(|row, _| {
            let sign = |&(place, start): &(usize, f32)| {
                let since = encoded.row(rows[row])[place] - start;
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

    /// `[n, 1]`.
    pub fn to_onnx<'g>(&self, encoded: &Encoded<'g>) -> Value<'g> {
        let graph = encoded.graph;
        let is = |value: Value<'g>, comparison: &str, bound: f32| {
            value.op(comparison, [graph.scalar(bound)]).cast(DataType::Float)
        };
        let times = encoded.dense_at(self.start.iter().map(|&(place, _)| place));
        let since = times - graph.vector(self.start.iter().map(|&(_, start)| start));
        let signs = is(since, "Greater", Self::TOLERANCE) - is(since, "Less", -Self::TOLERANCE);
        let weights = Array1::from_iter(self.weights()).insert_axis(Axis(1));
        let is_earlier = is(signs.op("MatMul", [graph.constant(weights.view())]), "Less", 0.0);
        (graph.scalar(1f32) - is_earlier) * graph.scalar(self.amount)
    }
}
