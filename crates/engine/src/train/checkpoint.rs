//! A trainer between two epochs as bytes, from which it carries on bit for bit: a safetensors file of its
//! progress and the learner's raw buffers.

use std::collections::HashMap;
use std::sync::Arc;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::epoch::CurvePoint;
use super::trainer::Trainer;
use crate::base::error::Error;
use crate::data::prepared::Data;
use crate::spec::Spec;

/// Raise it with any change to the buffers' layout. A run with an older checkpoint starts over.
const VERSION: &str = "2";

impl Trainer {
    pub fn checkpoint(&mut self) -> Vec<u8> {
        let mut progress = serde_json::to_vec(&self.progress).expect("progress is plain data");
        let pair = |point: &CurvePoint| [point.train, point.held_out.unwrap_or(f64::NAN)];
        let mut curve = Vec::from_iter(self.progress.curve.iter().map(pair));
        let parts = [&mut progress[..], bytemuck::cast_slice_mut(&mut curve)]
            .into_iter()
            .chain(self.learner.state());
        let tensors = parts.enumerate().map(|(index, part)| {
            (
                index.to_string(),
                TensorView::new(Dtype::U8, vec![part.len()], part).expect("bytes have any length"),
            )
        });
        safetensors::serialize(tensors, Some(metadata())).expect("the views are consistent")
    }

    pub fn resume(spec: &Spec, data: Arc<Data>, checkpoint: &[u8]) -> Result<Self, Error> {
        let (_, header) = SafeTensors::read_metadata(checkpoint).map_err(Error::storage)?;
        if *header.metadata() != Some(metadata()) {
            return Err(Error::storage("the checkpoint is from another release"));
        }
        let stored = SafeTensors::deserialize(checkpoint).map_err(Error::storage)?;
        let part = |index: usize| {
            stored.tensor(&index.to_string()).map(|view| view.data()).map_err(Error::storage)
        };
        let mut trainer = Self::new(spec, data);
        trainer.progress = serde_json::from_slice(part(0)?).map_err(Error::storage)?;
        for pair in part(1)?.chunks_exact(size_of::<[f64; 2]>()) {
            let [train, held_out]: [f64; 2] = bytemuck::pod_read_unaligned(pair);
            let held_out = Some(held_out).filter(|loss| !loss.is_nan());
            trainer.progress.curve.push(CurvePoint { train, held_out });
        }
        for (index, buffer) in (2..).zip(trainer.learner.state()) {
            let bytes = Some(part(index)?).filter(|bytes| bytes.len() == buffer.len());
            buffer.copy_from_slice(
                bytes.ok_or_else(|| Error::storage("the checkpoint is of another model"))?,
            );
        }
        trainer.learner.resume();
        Ok(trainer)
    }
}

fn metadata() -> HashMap<String, String> {
    [("version".to_owned(), VERSION.to_owned())].into()
}
