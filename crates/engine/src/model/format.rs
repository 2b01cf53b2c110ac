//! A model as stored.

use ndarray::Array3;
use serde::{Deserialize, Serialize};

use super::{EntityEffects, LevelShift, Model};
use crate::Error;
use crate::container::{Reader, Writer};
use crate::data::encoder::Encoder;
use crate::data::seen::Seen;
use crate::kernel::Backend;
use crate::network::{Architecture, Network, Role, Weights};
use crate::score::Scorer;
use crate::score::calibration::Calibration;

/// Every later release must read every version up to its own. 2 added offsets, entities and the level.
const VERSION: u32 = 2;
const ENTITY_EFFECTS: &str = "entity_effects";

#[derive(Serialize, Deserialize)]
struct Description {
    encoder: Encoder,
    scorer: Scorer,
    architecture: Architecture,
    members: usize,
    seen: Seen,
    temperature: f32,
    #[serde(default)]
    offsets: Vec<f32>,
    #[serde(default)]
    level: Option<LevelShift>,
}

impl Model {
    pub fn to_bytes(&self) -> Vec<u8> {
        let description = Description {
            encoder: self.encoder.clone(),
            scorer: self.scorer.clone(),
            architecture: self.members[0].architecture().clone(),
            members: self.members.len(),
            seen: self.seen.clone(),
            temperature: self.calibration.temperature,
            offsets: self.calibration.offsets.clone(),
            level: self.level.clone(),
        };
        let mut file = Writer::new(VERSION, &description);
        for (member, network) in self.members.iter().enumerate() {
            for (name, array) in network.weights().named_mut() {
                file.add(&format!("member{member}.{name}"), array.shape(), &array);
            }
        }
        if let Some(EntityEffects { coefficients }) = &self.entities {
            file.add(ENTITY_EFFECTS, coefficients.shape(), coefficients);
        }
        file.finish()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (
            file,
            Description {
                encoder,
                scorer,
                architecture,
                members,
                seen,
                temperature,
                offsets,
                level,
            },
        ) = Reader::open(bytes, "model", VERSION)?;
        let member = |member: usize| {
            let mut weights = Weights::zeroed(&architecture);
            for (name, mut array) in weights.named_mut() {
                let (shape, values) = file.array(&format!("member{member}.{name}"))?;
                if shape != array.shape() {
                    return Err(Error::storage(format!(
                        "the model's `{name}` has the wrong shape"
                    )));
                }
                array.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
            }
            Ok(Network::from_weights(&architecture, weights, Backend::f32(), Role::Predicting))
        };
        let members = (0..members).map(member).collect::<Result<_, _>>()?;
        let effects = |(_, n_entities): (usize, usize)| {
            let (shape, values) = file.array(ENTITY_EFFECTS)?;
            let n_inputs = shape.get(1).copied().unwrap_or(0);
            let shape = (n_entities, n_inputs, architecture.head.outputs());
            let coefficients = Array3::from_shape_vec(shape, values).map_err(Error::storage)?;
            Ok::<_, Error>(EntityEffects { coefficients })
        };
        let entities = encoder.entity().map(effects).transpose()?;
        let calibration = Calibration { temperature, offsets };
        Ok(Self { encoder, scorer, members, seen, calibration, entities, level })
    }
}
