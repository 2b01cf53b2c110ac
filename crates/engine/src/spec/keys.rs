//! What two jobs must have in common to share their data or their probe.

use serde::Serialize;
use uuid::Uuid;

use super::choices::{Reference, Task, Threads};
use super::settings::Spec;

/// Raise it with any change that would give a probe other losses, so that stored ones are not used.
const PROBE_VERSION: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DatasetIds {
    pub main: Uuid,
    pub validation: Option<Uuid>,
    pub test: Option<Uuid>,
}

impl Spec {
    /// What the probe trains of the default job: for a table, one of its networks.
    pub(crate) fn probe_network(&self) -> Self {
        let mut spec = self.clone();
        if spec.features.image_shape.is_none() {
            spec.model.ensemble = 1;
        }
        spec
    }

    pub fn datasets(&self) -> DatasetIds {
        DatasetIds {
            main: self.dataset,
            validation: self.split.validation_dataset,
            test: self.split.test_dataset,
        }
    }

    /// Jobs with equal keys can train on one [`crate::Data`].
    pub fn data_key(&self) -> String {
        digest(&(
            self.problem(),
            &self.features,
            self.model.embedding_bins,
            self.stops_on_train_dev(),
        ))
    }

    /// Jobs with equal keys can share one [`crate::Probe`]. `None`: this job wants none.
    pub fn probe_key(&self) -> Option<String> {
        let split = &self.split;
        let is_resample =
            split.fold.is_some() || split.fraction.is_some() || split.bootstrap.is_some();
        let wanted =
            self.diagnosis.reference == Reference::Auto && self.has_validation() && !is_resample;
        let columns = (&self.features.ignore, &self.features.types, self.features.image_shape);
        wanted.then(|| digest(&(PROBE_VERSION, self.problem(), columns, &self.class_weights)))
    }

    /// Whether both specs, run to their end, give the same model.
    pub(crate) fn trains_like(&self, other: &Self) -> bool {
        let essentials = |spec: &Self| Self {
            name: None,
            tags: Vec::new(),
            positive_class: None,
            calibration: spec.calibration && spec.task == Task::Classification,
            threads: Threads::Auto,
            time_limit_s: None,
            ..spec.clone()
        };
        essentials(self) == essentials(other)
    }

    fn problem(&self) -> impl Serialize {
        (self.dataset, &self.target, self.task, self.target_transform, &self.split)
    }
}

/// A short name for a value that stays the same between releases.
pub fn digest(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("settings are plain data");
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&json))
}
