//! The verdict in plain words, with its numbers.

use super::gaps::Gaps;
use super::{DiagnosisMetric, Level, ReferenceSource, Verdict};
use crate::Warning;
use crate::spec::{Reference, Spec};

/// Three significant digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        1e-4..1e7 => {
            format!("{value:.*}", (2 - value.abs().log10().floor() as i32).max(0) as usize)
        }
        _ => format!("{value:.2e}"),
    }
}

pub fn summarise(verdict: Verdict, gaps: &Gaps) -> String {
    let metric = match gaps.metric {
        DiagnosisMetric::Loss => "loss",
        DiagnosisMetric::WeightedLoss => "weighted loss",
        DiagnosisMetric::ErrorRate => "error rate",
    };
    let (train, baseline) = (figure(gaps.losses.train), figure(gaps.losses.baseline));
    let Some(held_out) = gaps.losses.held_out().map(figure) else {
        return format!(
            "Training {metric} is {train}, against a baseline of {baseline}. With no validation rows, nothing shows how the model does on new ones."
        );
    };
    let side = if gaps.losses.train_dev.is_some() { "train_dev" } else { "validation" };
    let best = match (gaps.source, gaps.losses.reference.map(figure)) {
        (ReferenceSource::User, Some(reference))
            if gaps.losses.reference >= Some(gaps.losses.baseline) =>
        {
            format!("your reference of {reference} is no better, so it cannot show underfitting")
        }
        (ReferenceSource::User, Some(reference)) => format!("your reference is {reference}"),
        (_, Some(reference)) => format!("the best that we reached on unseen rows is {reference}"),
        (_, None) => "there is no reference".to_owned(),
    };
    let joint = if gaps.variance.level == Level::High { "but" } else { "and" };
    let meaning = match verdict {
        Verdict::GoodFit if gaps.has_no_signal => {
            "the model neither underfits nor overfits, but there was nothing to learn"
        }
        Verdict::GoodFit if gaps.excess.interval.is_some_and(|[low, _]| low > 0.0) => {
            "the model has learned most of what there is to learn, and it carries over to new rows"
        }
        Verdict::GoodFit => {
            "the model has learned what there is to learn, and it carries over to new rows"
        }
        Verdict::Underfit => {
            "the model underfits, missing patterns even in the rows that it was trained on"
        }
        Verdict::Overfit => {
            "the model overfits, learning things about its training rows that do not hold for new ones"
        }
        Verdict::UnderfitAndOverfit => {
            "the model misses real patterns, and also learns things that do not hold for new rows"
        }
        Verdict::DataLimited => {
            "the model fits its training rows better than new ones, yet nothing that we tried does clearly better, so the limit is the data"
        }
        Verdict::Inconclusive if gaps.bias.value.is_none() && gaps.variance.level == Level::Low => {
            "the model does not overfit, but without a usable reference nothing shows whether it underfits"
        }
        Verdict::Inconclusive if gaps.bias.level == Level::Low => {
            "the model does not underfit, but these rows are too few or too noisy to tell whether it overfits"
        }
        Verdict::Inconclusive if gaps.variance.level == Level::Low => {
            "the model does not overfit, but these rows are too few or too noisy to tell whether it underfits"
        }
        Verdict::Inconclusive => {
            "these rows are too few or too noisy to tell whether the model underfits or overfits"
        }
    };
    let outlook = match (verdict, gaps.source, gaps.excess.level) {
        // Paired on the same rows, the excess is often known where the other gaps are not.
        (Verdict::Inconclusive, ReferenceSource::Probe | ReferenceSource::Study, Level::Low) => {
            " Either way, other settings have little to gain."
        }
        (Verdict::Inconclusive, _, Level::High) => {
            " Either way, the model falls clearly short of that."
        }
        (Verdict::Underfit, ..) if gaps.variance.level == Level::Unknown => {
            " These rows are too few or too noisy to tell whether it also overfits."
        }
        (Verdict::Overfit | Verdict::DataLimited, ..)
            if gaps.bias.level == Level::Unknown && gaps.bias.value.is_some() =>
        {
            " These rows are too few or too noisy to tell whether it also underfits."
        }
        (Verdict::Overfit, ReferenceSource::Probe | ReferenceSource::Study, Level::Unknown) => {
            " These rows are too few or too noisy to tell whether other settings can do better, or only more data."
        }
        (Verdict::GoodFit, ..) if gaps.variance.value > Some(gaps.losses.train / 2.0) => {
            " Beside that gain, the gap between training and new rows is small."
        }
        _ => "",
    };
    let mismatch = match gaps.losses.validation.filter(|_| gaps.mismatch.is_some()) {
        Some(validation) => format!(
            " The validation rows are unlike the training rows, and score {}.",
            figure(validation)
        ),
        None => String::new(),
    };
    format!(
        "Training {metric} is {train} {joint} {side} {metric} is {held_out}: {meaning}. The baseline is {baseline} and {best}.{outlook}{mismatch}"
    )
}

/// What must be known before the verdict is taken at its word.
pub fn cautions(spec: &Spec, findings: &[Warning]) -> String {
    let has = |code: &str| findings.iter().any(|finding| finding.code == code);
    let lacks_probe = spec.diagnosis.reference == Reference::Auto
        && spec.has_validation()
        && spec.probe_key().is_none();
    let cautions = [
        (
            has("target_leakage"),
            " One column gives the target away, so these losses may be too good.",
        ),
        (
            has("duplicate_rows"),
            " Validation rows repeat training rows, so their loss may be too good.",
        ),
        (
            lacks_probe,
            " A fold, a fraction or a resample has no probe; give it a `diagnosis.reference`.",
        ),
    ];
    cautions.into_iter().filter(|(applies, _)| *applies).map(|(_, caution)| caution).collect()
}
