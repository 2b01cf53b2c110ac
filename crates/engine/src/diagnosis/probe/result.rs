//! What a probe found, as it is stored.

use serde::{Deserialize, Serialize};

use super::splits::SplitScore;
use crate::base::container::{Reader, Writer};
use crate::base::error::Error;
use crate::spec::Spec;

const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Probe {
    /// On each `train_dev` row, and then on each validation row.
    #[serde(skip)]
    pub(crate) losses: Vec<f32>,
    /// Its held-out loss less its training loss, in the units of `losses`.
    pub(crate) overfitting: f64,
    /// The same over the folds, if the held-out rows are few.
    pub(crate) pooled: Option<Pooled>,
    pub(crate) alternatives: Vec<Alternative>,
    pub(crate) other_splits: Vec<SplitScore>,
    /// What those are set against: the same network's loss under the job's own split, and its
    /// standard error.
    pub(crate) default_network: Option<(f64, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pooled {
    /// On the held-out rows of each fold in turn.
    pub losses: Vec<f32>,
    pub overfitting: f64,
}

/// A model that is known to reach a loss on these rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Alternative {
    /// The remedy that offers it.
    pub action: String,
    /// The subject of a sentence.
    pub description: String,
    /// `None` if no job can be this model.
    pub job: Option<Spec>,
    /// On each validation row, and then on those of any further folds.
    #[serde(skip)]
    pub losses: Vec<f32>,
}

impl Probe {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = Writer::new(VERSION, self);
        file.add("losses", &[self.losses.len()], &self.losses);
        for (number, Alternative { losses, .. }) in self.alternatives.iter().enumerate() {
            file.add(&format!("example{number}"), &[losses.len()], losses);
        }
        file.finish()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (file, mut probe): (_, Self) = Reader::open(bytes, "probe", VERSION)?;
        probe.losses = file.array("losses")?.1;
        for (number, alternative) in probe.alternatives.iter_mut().enumerate() {
            alternative.losses = file.array(&format!("example{number}"))?.1;
        }
        Ok(probe)
    }
}
