//! A refit has no validation rows to stop on. A pilot run that has them finds how long to train, and
//! how to calibrate.

use std::sync::Arc;

use crate::base::error::Error;
use crate::base::interrupt::Interrupt;
use crate::data::prepared::prepare;
use crate::data::sources::Sources;
use crate::learners::traits::Parallelism;
use crate::model::entities::EntityEffects;
use crate::score::calibration::Calibration;
use crate::spec::{EarlyStopping, Spec};
use crate::train::epoch::StoppedBy;
use crate::train::trained::Trained;
use crate::train::trainer::Trainer;

pub struct Pilot {
    /// The refit, with the epochs that the pilot found.
    pub spec: Spec,
    pub(crate) calibration: Calibration,
}

impl Trained {
    /// Adds what a model needs before it is stored and used, and what no score in `result` depends on:
    /// a refit's calibration, and the effects of the training entities.
    pub fn completed(mut self, pilot: Option<Pilot>, threads: usize) -> Self {
        let (model, data) = (&mut self.model, &self.evidence.data);
        if let Some(pilot) = pilot {
            model.calibration = pilot.calibration;
        }
        let outputs =
            || model.predictor.outputs(&data.encoded, &data.train.rows, Parallelism::Own(threads));
        model.entities =
            EntityEffects::fit(data, &model.scorer, outputs, model.calibration.temperature);
        self
    }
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
