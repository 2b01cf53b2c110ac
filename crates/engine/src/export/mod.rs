//! A model as an ONNX file that goes from raw columns to probabilities or predictions.
//!
//! `columns` is the encoder's twin, and `images` and `layers` are the network's, all written with `graph`.

mod columns;
mod corrections;
mod graph;
mod images;
mod labels;
mod layers;
mod proto;

use serde_json::json;
use uuid::Uuid;

use crate::data::images::ImageEncoder;
use crate::network::Head;
use crate::score::calibration::Calibration;
use crate::{Error, Model};
use graph::{DataType, Graph, Value};

impl Model {
    /// `job` goes into the metadata, to say where the file came from.
    pub fn to_onnx(&self, job: Uuid) -> Result<Vec<u8>, Error> {
        let target = &self.scorer.target;
        let is_regression = target.head() == Head::Regression;
        let graph = Graph::new(if is_regression { "predictions" } else { "probabilities" });

        let (features, inputs) = (&self.encoder.features, columns::inputs(&graph, &self.encoder));
        let images = self.encoder.images.as_ref().zip(self.encoder.layout.image.as_ref());
        let pixels = images.map(|(encoder, input)| images::scaled(&graph, encoder, input));
        let encoded = columns::encode(&graph, &self.encoder, &inputs)?;
        let members = self.members.iter().map(|member| layers::forward(&encoded, pixels, member));
        let mut outputs = match &members.collect::<Vec<_>>()[..] {
            [only] => *only,
            members => graph.node("Mean", members, []),
        };
        if let Some((effects, numbers)) = self.entities.as_ref().zip(encoded.entities) {
            outputs = outputs + corrections::effects(effects, numbers, &encoded);
        }
        if let Some(level) = &self.level {
            outputs = outputs + corrections::level(level, &encoded);
        }

        let described = features.iter().zip(&inputs).map(|(feature, input)| {
            let reading = &feature.reading;
            let mut described =
                json!({"name": input.name(), "column": reading.name, "type": reading.kind});
            for (key, value) in
                [("unit", reading.unit().map(str::to_owned)), ("time_zone", reading.time_zone())]
            {
                value.into_iter().for_each(|value| described[key] = value.into());
            }
            described
        });
        let described = described.chain(images.map(|(ImageEncoder { format, .. }, _)| {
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
        if target.head() == Head::Binary {
            metadata.push(("positive_class", target.classes[self.scorer.positive].clone()));
        }
        if !self.calibration.offsets.is_empty() {
            let weights = json!(self.calibration.decision_weights());
            metadata.push(("decision_weights", weights.to_string()));
        }
        graph.finish(self.softmax(outputs), DataType::Float, target.classes.len(), metadata)
    }

    /// In the target's own units.
    fn decoded<'g>(&self, outputs: Value<'g>) -> Value<'g> {
        let (graph, target) = (outputs.graph, &self.scorer.target);
        let values = outputs.cast(DataType::Double) * graph.scalar(target.deviation)
            + graph.scalar(target.mean);
        if target.log { values.op("Exp", []) } else { values }
    }

    fn softmax<'g>(&self, logits: Value<'g>) -> Value<'g> {
        let Calibration { temperature, offsets } = &self.calibration;
        let (graph, factor) = (logits.graph, temperature.recip());
        let logits = match &offsets[..] {
            [] => logits,
            offsets => logits + graph.vector(offsets.iter().map(|offset| offset * temperature)),
        };
        let factors = match self.scorer.target.head() {
            // The one logit is the second class's, against 0 for the first.
            Head::Binary => graph.vector([0.0, factor]),
            _ => graph.scalar(factor),
        };
        (logits * factors).op("Softmax", [])
    }
}
