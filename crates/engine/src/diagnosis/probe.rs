//! The probe: the `tuned` recipe on the same training rows, as a measure of what can be reached.

use std::sync::Arc;

use crate::data::{Sources, prepare};
use crate::spec::Spec;
use crate::{Error, Interrupt, StoppedBy, Trained, Trainer, plan};

const MAGIC: &[u8; 8] = b"FWPROBE1";

/// The probe's loss on each held-out row.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub(super) losses: Vec<f32>,
}

impl Probe {
    pub fn to_bytes(&self) -> Vec<u8> {
        MAGIC
            .iter()
            .copied()
            .chain(self.losses.iter().flat_map(|loss| loss.to_le_bytes()))
            .collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let losses = bytes
            .strip_prefix(MAGIC)
            .ok_or_else(|| Error::storage("the probe is from another release"))?;
        Ok(Self {
            losses: losses.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect(),
        })
    }
}

/// Trains the probe for `spec`, unless the job itself was one. `None`: it was interrupted.
pub fn probe(
    spec: &Spec,
    sources: &Sources,
    trained: &Trained,
    threads: usize,
    interrupt: Interrupt,
) -> Result<Option<Probe>, Error> {
    let own = plan(&spec.probe_request(), sources)?.spec;
    let is_complete =
        matches!(trained.result.stopped_by, StoppedBy::Epochs | StoppedBy::EarlyStopping);
    if is_complete && spec.trains_like(&own) {
        return Ok(Some(Probe { losses: trained.evidence.as_probe.clone() }));
    }
    let shares_data = own.data_key() == spec.data_key();
    let data = if shares_data {
        Arc::clone(&trained.evidence.data)
    } else {
        Arc::new(prepare(&own, sources)?)
    };
    let mut trainer = Trainer::new(&own, data);
    loop {
        if let Some(stopped_by) = trainer.stopped_by() {
            return Ok(Some(Probe {
                losses: trainer.finish(stopped_by, threads)?.evidence.as_probe,
            }));
        }
        if trainer.epoch(threads, interrupt)?.is_none() {
            return Ok(None);
        }
    }
}
