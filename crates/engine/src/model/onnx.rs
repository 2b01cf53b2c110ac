//! A model as an ONNX file that goes from raw columns to probabilities or predictions.

use serde_json::json;
use uuid::Uuid;

use super::predict::Model;
use crate::base::error::Error;
use crate::features::image::ImageEncoder;
use crate::loss::kind::{Loss, with_loss};
use crate::onnx::graph::{Graph, Value};
use crate::onnx::proto::DataType;
use crate::score::calibration::Calibration;

impl Model {
    /// `job` goes into the metadata, to say where the file came from.
    pub fn to_onnx(&self, job: Uuid) -> Result<Vec<u8>, Error> {
        let target = &self.scorer.target;
        let is_regression = target.loss() == Loss::Regression;
        let graph = Graph::new(if is_regression { "predictions" } else { "probabilities" });

        let encoded = self.encoder.to_onnx(&graph)?;
        let mut outputs = self.predictor.to_onnx(&encoded);
        if let Some((effects, codes)) = self.entities.as_ref().zip(encoded.entities) {
            outputs = outputs + effects.to_onnx(codes, &encoded);
        }
        if let Some(intercept) = &self.intercept {
            outputs = outputs + intercept.to_onnx(&encoded);
        }
        let Calibration { temperature, offsets } = &self.calibration;
        if !offsets.is_empty() {
            outputs = outputs + graph.vector(offsets.iter().map(|offset| offset * temperature));
        }
        let outputs = with_loss!(target.loss(), L => L::to_onnx(outputs, temperature.recip()));

        let described =
            self.encoder.features.iter().zip(&encoded.inputs).map(|(feature, input)| {
                let reading = &feature.reading;
                let mut described =
                    json!({"name": input.name(), "column": reading.name, "type": reading.kind});
                for (key, value) in [
                    ("unit", reading.unit().map(str::to_owned)),
                    ("time_zone", reading.time_zone()),
                ] {
                    value.into_iter().for_each(|value| described[key] = value.into());
                }
                described
            });
        let described = described.chain(self.encoder.images.iter().map(|ImageEncoder { format, .. }| {
            json!({"name": "image", "type": "image", "shape": format.shape, "range": format.range})
        }));
        let mut metadata = vec![
            ("job", job.to_string()),
            ("task", if is_regression { "regression" } else { "classification" }.to_owned()),
            ("target", target.reading.name.clone()),
            ("inputs", json!(described.collect::<Vec<_>>()).to_string()),
        ];
        if is_regression {
            return graph.finish(self.decoded(outputs), DataType::Double, 1, metadata);
        }
        metadata.push(("classes", json!(target.classes).to_string()));
        if target.loss() == Loss::Binary {
            metadata.push(("positive_class", target.classes[self.scorer.positive].clone()));
        }
        if !offsets.is_empty() {
            let weights = json!(self.calibration.decision_weights());
            metadata.push(("decision_weights", weights.to_string()));
        }
        graph.finish(outputs, DataType::Float, target.classes.len(), metadata)
    }

    /// In the target's own units.
    fn decoded<'g>(&self, outputs: Value<'g>) -> Value<'g> {
        let (graph, target) = (outputs.graph, &self.scorer.target);
        let values = outputs.cast(DataType::Double) * graph.scalar(target.std_dev)
            + graph.scalar(target.mean);
        if target.log { values.op("Exp", []) } else { values }
    }
}
