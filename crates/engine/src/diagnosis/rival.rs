//! A job of a study is also judged against the study's best job, which may have beaten the probe.

use super::summary::figure;
use super::{Diagnosis, Probe, ReferenceSource, Remedy, diagnose};
use crate::spec::{Reference, Spec};
use crate::{Record, Trained};

/// The best job on the same validation rows.
pub struct Rival {
    pub spec: Spec,
    pub record: Record,
    /// Its [`Diagnosis::held_out`].
    pub held_out: f64,
}

impl Diagnosis {
    /// The job's own figure on the rows that the reference is measured on.
    pub fn held_out(&self) -> Option<f64> {
        self.losses.train_dev.or(self.losses.validation)
    }
}

/// Like [`diagnose`], but a reference is never above what `rival` reached. A rival alone makes no
/// reference, since every job of a study may underfit alike.
pub fn diagnose_beside(
    spec: &Spec,
    trained: &Trained,
    probe: Option<&Probe>,
    rival: &Rival,
) -> Diagnosis {
    let alone = diagnose(spec, trained, probe);
    if alone.losses.reference.is_none_or(|reference| reference <= rival.held_out) {
        return alone;
    }
    let mut capped = spec.clone();
    if let Reference::Loss(given) | Reference::ErrorRate(given) = &mut capped.diagnosis.reference {
        *given = rival.held_out;
    }
    let Record { losses, train_dev_losses, .. } = &rival.record;
    let losses = if alone.losses.train_dev.is_some() { train_dev_losses } else { losses };
    let mut diagnosis = diagnose(&capped, trained, Some(&Probe { losses: losses.clone() }));
    diagnosis.reference.source = ReferenceSource::Study;
    if alone.reference.source == ReferenceSource::User {
        diagnosis.summary += " The study's best job beat the given reference, and takes its place.";
    }
    // That remedy names the job that set the reference, which is no longer the probe.
    for remedy in diagnosis.remedies.iter_mut().filter(|remedy| remedy.action == "use_tuned") {
        let job = Spec { name: None, ..rival.spec.clone() };
        *remedy = Remedy {
            action: "use_best".to_owned(),
            detail: format!(
                "The best job of this study reached {} on these rows.",
                figure(rival.held_out)
            ),
            job: Some(serde_json::to_value(job).expect("settings are plain data")),
        };
    }
    diagnosis
}
