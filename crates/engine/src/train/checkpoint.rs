//! A trainer between two epochs as bytes, from which it carries on bit for bit.
//!
//! It is a safetensors file of the raw buffers, in the order that the spec fixes.

use std::collections::HashMap;
use std::sync::Arc;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::Trainer;
use crate::Error;
use crate::data::Data;
use crate::network::Network;
use crate::spec::Spec;

/// Raise it with any change to the buffers' layout. A run with an older checkpoint starts over.
const VERSION: &str = "1";

impl Trainer {
    pub fn checkpoint(&self) -> Vec<u8> {
        let progress = serde_json::to_vec(&self.progress).expect("progress is plain data");
        let mut parts: Vec<&[u8]> = Vec::new();
        for learner in &self.learners {
            let networks = std::iter::once(&learner.network).chain(&learner.average);
            parts.extend(networks.flat_map(Network::parameters).map(bytemuck::cast_slice));
            parts.extend(learner.state.parts());
        }
        parts.extend(self.best.iter().flat_map(Network::parameters).map(bytemuck::cast_slice));
        let named = parts.into_iter().enumerate().map(|(index, part)| (index.to_string(), part));
        let tensors = named.chain([("progress".to_owned(), &progress[..])]).map(|(name, part)| {
            (
                name,
                TensorView::new(Dtype::U8, vec![part.len()], part).expect("bytes have any length"),
            )
        });
        let metadata = HashMap::from([("version".to_owned(), VERSION.to_owned())]);
        safetensors::serialize(tensors, Some(metadata)).expect("the views are consistent")
    }

    pub fn resume(spec: &Spec, data: Arc<Data>, checkpoint: &[u8]) -> Result<Self, Error> {
        let (_, header) = SafeTensors::read_metadata(checkpoint).map_err(Error::storage)?;
        if header
            .metadata()
            .as_ref()
            .and_then(|metadata| metadata.get("version"))
            .is_none_or(|version| version != VERSION)
        {
            return Err(Error::storage("the checkpoint is from another release"));
        }
        let stored = SafeTensors::deserialize(checkpoint).map_err(Error::storage)?;
        let mut trainer = Self::new(spec, data);
        let mut parts: Vec<&mut [u8]> = Vec::new();
        for learner in &mut trainer.learners {
            let networks = std::iter::once(&mut learner.network).chain(&mut learner.average);
            parts.extend(networks.flat_map(Network::parameters_mut).map(bytemuck::cast_slice_mut));
            parts.extend(learner.state.parts_mut());
        }
        parts.extend(
            trainer.best.iter_mut().flat_map(Network::parameters_mut).map(bytemuck::cast_slice_mut),
        );
        for (index, part) in parts.into_iter().enumerate() {
            let bytes = stored.tensor(&index.to_string()).map_err(Error::storage)?.data();
            if bytes.len() != part.len() {
                return Err(Error::storage("the checkpoint is of another network"));
            }
            part.copy_from_slice(bytes);
        }
        let progress = stored.tensor("progress").map_err(Error::storage)?;
        trainer.progress = serde_json::from_slice(progress.data()).map_err(Error::storage)?;
        trainer.repack();
        Ok(trainer)
    }
}
