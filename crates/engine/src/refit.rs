//! A refit has no validation rows to stop on. A pilot run that has them finds how long to train, and
//! how to calibrate.

use std::sync::Arc;

use crate::data::{Sources, prepare};
use crate::score::calibration::Calibration;
use crate::spec::{EarlyStopping, Spec};
use crate::{Error, Interrupt, StoppedBy, Trainer};

pub struct Pilot {
    /// The refit, with the epochs that the pilot found.
    pub spec: Spec,
    pub(crate) calibration: Calibration,
}

/// `None` if `spec` needs none, if its rows are too few for one, or if it was interrupted within its
/// first epoch. An interrupt after that ends it with the best epoch so far.
pub fn pilot(
    spec: &Spec,
    sources: &Sources,
    threads: usize,
    interrupt: Interrupt,
) -> Result<Option<Pilot>, Error> {
    if !spec.needs_pilot() {
        return Ok(None);
    }
    let validated = Spec { split: spec.split.of_pilot(), ..spec.clone() };
    let data = match prepare(&validated, sources) {
        Err(error) if error.code == "too_few_rows" => return Ok(None),
        data => Arc::new(data?),
    };
    let mut trainer = Trainer::new(&validated, data);
    while trainer.stopped_by().is_none() && trainer.epoch(threads, interrupt)?.is_some() {}
    let trained = trainer.finish(StoppedBy::EarlyStopping, threads)?;
    Ok(trained.result.best_epoch.map(|epochs| {
        let mut spec = Spec { early_stopping: EarlyStopping::OFF, ..spec.clone() };
        spec.optimizer.epochs = validated.split.epochs_of_refit(&spec.split, epochs);
        Pilot { spec, calibration: trained.model.calibration }
    }))
}
