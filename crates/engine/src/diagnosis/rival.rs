//! A job of a study is also judged against the study's best job, which may have beaten the probe.

use super::diagnose::diagnose;
use super::probe::result::{Alternative, Probe};
use super::report::{Diagnosis, ReferenceSource};
use crate::spec::{Reference, Spec};
use crate::train::record::Record;
use crate::train::trained::Trained;

/// The best job on the same validation rows.
pub struct Rival {
    pub spec: Spec,
    pub record: Record,
    /// Its [`super::Losses::held_out`].
    pub held_out: f64,
}

/// Like [`diagnose`], but a reference is never above what `rival` reached. A rival alone makes no
/// reference, since every job of a study may underfit alike.
pub fn diagnose_beside(
    spec: &Spec,
    trained: &Trained,
    probe: Option<&Probe>,
    rival: &Rival,
) -> Diagnosis {
    let alone = diagnose(spec, trained, probe, None);
    if alone.losses.reference.is_none_or(|reference| reference <= rival.held_out) {
        return alone;
    }
    let mut capped = spec.clone();
    if let Reference::Loss(given) | Reference::ErrorRate(given) = &mut capped.diagnosis.reference {
        *given = rival.held_out;
    }
    let Record { losses, train_dev_losses, .. } = &rival.record;
    let alternative = Alternative {
        action: "use_best".to_owned(),
        description: "The best job of this study".to_owned(),
        job: Some(Spec { name: None, ..rival.spec.clone() }),
        losses: losses.clone(),
    };
    let probe = Probe {
        losses: [&train_dev_losses[..], losses].concat(),
        alternatives: vec![alternative],
        ..probe.cloned().unwrap_or_default()
    };
    let mut diagnosis = diagnose(&capped, trained, Some(&probe), None);
    diagnosis.reference.source = ReferenceSource::Study;
    if alone.reference.source == ReferenceSource::User {
        diagnosis.summary += " The study's best job beat the given reference, and takes its place.";
    }
    diagnosis
}
