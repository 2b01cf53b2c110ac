//! A model as stored: a safetensors file of plain f32 arrays, with the rest as JSON in one more.

use serde::{Deserialize, Serialize};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::Model;
use crate::Error;
use crate::data::encoder::Encoder;
use crate::kernel::Backend;
use crate::network::{Architecture, Network, Role, Weights};
use crate::score::Scorer;

/// Every later release must read every version up to its own.
const VERSION: u32 = 1;
/// Not in the file's header, whose size is limited and a model's categories are not.
const DESCRIPTION: &str = "description.json";

#[derive(Serialize, Deserialize)]
struct Description {
    version: u32,
    encoder: Encoder,
    scorer: Scorer,
    architecture: Architecture,
    members: usize,
    temperature: f32,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Model {
    pub fn to_bytes(&self) -> Vec<u8> {
        let description = Description {
            version: VERSION,
            encoder: self.encoder.clone(),
            scorer: self.scorer.clone(),
            architecture: self.members[0].architecture().clone(),
            members: self.members.len(),
            temperature: self.temperature,
        };
        let json = serde_json::to_vec(&description).expect("a description is plain data");
        let mut parts = vec![(DESCRIPTION.to_owned(), Dtype::U8, vec![json.len()], json)];
        for (member, network) in self.members.iter().enumerate() {
            for (name, array) in network.weights().named_mut() {
                let bytes = array.iter().flat_map(|value| value.to_le_bytes()).collect();
                parts.push((
                    format!("member{member}.{name}"),
                    Dtype::F32,
                    array.shape().to_vec(),
                    bytes,
                ));
            }
        }
        let tensors = parts.iter().map(|(name, kind, shape, bytes)| {
            (
                name,
                TensorView::new(*kind, shape.clone(), bytes)
                    .expect("the bytes have the array's shape"),
            )
        });
        safetensors::serialize(tensors, None).expect("the views are consistent")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let stored = SafeTensors::deserialize(bytes).map_err(Error::storage)?;
        let json = stored.tensor(DESCRIPTION).map_err(Error::storage)?.data();
        let Versioned { version } = serde_json::from_slice(json).map_err(Error::storage)?;
        if version > VERSION {
            return Err(Error::storage(format!(
                "the model has format {version}, from a newer release"
            )));
        }
        let Description { encoder, scorer, architecture, members, temperature, .. } =
            serde_json::from_slice(json).map_err(Error::storage)?;
        let member = |member: usize| {
            let mut weights = Weights::zeroed(&architecture);
            for (name, mut array) in weights.named_mut() {
                let tensor =
                    stored.tensor(&format!("member{member}.{name}")).map_err(Error::storage)?;
                if tensor.shape() != array.shape() {
                    return Err(Error::storage(format!(
                        "the model's `{name}` has the wrong shape"
                    )));
                }
                array
                    .iter_mut()
                    .zip(tensor.data().as_chunks().0)
                    .for_each(|(value, bytes)| *value = f32::from_le_bytes(*bytes));
            }
            Ok(Network::from_weights(&architecture, weights, Backend::f32(), Role::Predicting))
        };
        Ok(Self {
            encoder,
            scorer,
            members: (0..members).map(member).collect::<Result<_, _>>()?,
            temperature,
        })
    }
}
