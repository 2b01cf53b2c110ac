//! A model as stored.

use ndarray::Array3;
use serde::{Deserialize, Serialize};

use super::entities::EntityEffects;
use super::intercept::InterceptCorrection;
use super::predict::Model;
use crate::base::container::{Reader, Writer};
use crate::base::error::Error;
use crate::data::seen::Seen;
use crate::features::encoder::Encoder;
use crate::learners::choice;
use crate::score::calibration::Calibration;
use crate::score::scorer::Scorer;

/// Every later release must read every version up to its own. 2 added offsets, entities, the intercept
/// correction and skip connections.
const VERSION: u32 = 2;
const ENTITY_EFFECTS: &str = "entity_effects";

#[derive(Serialize, Deserialize)]
struct Description {
    encoder: Encoder,
    scorer: Scorer,
    seen: Seen,
    temperature: f32,
    #[serde(default)]
    offsets: Vec<f32>,
    #[serde(default, rename = "level")]
    intercept: Option<InterceptCorrection>,
    #[serde(flatten)]
    predictor: serde_json::Value,
}

impl Model {
    pub fn to_bytes(&self) -> Vec<u8> {
        let description = Description {
            encoder: self.encoder.clone(),
            scorer: self.scorer.clone(),
            seen: self.seen.clone(),
            temperature: self.calibration.temperature,
            offsets: self.calibration.offsets.clone(),
            intercept: self.intercept.clone(),
            predictor: self.predictor.describe(),
        };
        let mut file = Writer::new(VERSION, &description);
        self.predictor.save_arrays(&mut file);
        if let Some(EntityEffects { coefficients }) = &self.entities {
            file.add(ENTITY_EFFECTS, coefficients.shape(), coefficients);
        }
        file.finish()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (file, stored): (_, Description) = Reader::open(bytes, "model", VERSION)?;
        let effects = |(_, n_entities): (usize, usize)| {
            let (shape, values) = file.array(ENTITY_EFFECTS)?;
            let shape = (
                n_entities,
                shape.get(1).copied().unwrap_or(0),
                stored.scorer.target.loss().outputs(),
            );
            let coefficients = Array3::from_shape_vec(shape, values).map_err(Error::storage)?;
            Ok::<_, Error>(EntityEffects { coefficients })
        };
        let entities = stored.encoder.entity().map(effects).transpose()?;
        let calibration = Calibration { temperature: stored.temperature, offsets: stored.offsets };
        let predictor = choice::load(stored.predictor, &file)?;
        let model = Self::new(stored.encoder, stored.scorer, predictor, stored.seen);
        Ok(Self { calibration, entities, intercept: stored.intercept, ..model })
    }
}
