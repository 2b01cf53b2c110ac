//! The verdict in plain words, with its numbers.

use super::case::Case;
use super::report::{ReferenceSource, Severity, Verdict};
use crate::Warning;
use crate::base::error::listed;
use crate::spec::Reference;

pub fn summarise(case: &Case, findings: &[Warning]) -> String {
    let Case { spec, gaps, wording, .. } = case;
    let (train, baseline) = (wording.is(gaps.losses.train), wording.figure(gaps.losses.baseline));
    let (metric, is_timed) = (wording.metric, spec.split.time.is_some());
    let held_out = if is_timed { gaps.losses.validation } else { gaps.losses.held_out() };
    let Some(held_out) = held_out.map(|loss| wording.figure(loss)) else {
        return format!(
            "Training {train}, against a baseline of {baseline}. With no validation rows, nothing shows how the model does on new ones.{}",
            cautions(case, findings)
        );
    };
    let side =
        if gaps.losses.train_dev.is_some() && !is_timed { "train_dev" } else { "validation" };
    let best = match (gaps.source, gaps.losses.reference.map(|loss| wording.figure(loss))) {
        (ReferenceSource::User, Some(reference))
            if gaps.losses.reference >= Some(gaps.losses.baseline) =>
        {
            format!("your reference of {reference} is no better, so it cannot show underfitting")
        }
        (ReferenceSource::User, Some(reference)) => format!("your reference is {reference}"),
        (_, Some(reference)) => format!("the best that we reached on unseen rows is {reference}"),
        (_, None) => "there is no reference".to_owned(),
    };
    let joint = if gaps.variance.level == Severity::High || gaps.drifts { "but" } else { "and" };
    let (opening, over, own_split) = match &case.own_split {
        Some((own, n_folds))
            if !is_timed && (own.train - gaps.losses.train).abs() <= 1e-9 * own.train =>
        {
            ("Training".to_owned(), format!(" over {n_folds} folds"), String::new())
        }
        Some((own, n_folds)) if !is_timed => (
            format!("Over {n_folds} folds, training"),
            String::new(),
            format!(
                " On this job's own split, training {} and {side} {}.",
                wording.is(own.train),
                wording.is(own.held_out().unwrap_or(f64::NAN))
            ),
        ),
        _ => ("Training".to_owned(), String::new(), String::new()),
    };
    let period = if is_timed { "Within the training period, the" } else { "The" };
    format!(
        "{opening} {train} {joint} {side} {metric} is {held_out}{over}: {}. {period} baseline is {baseline} and {best}.{own_split}{}{}{}",
        meaning(case),
        outlook(case),
        case.splits.in_words(spec),
        cautions(case, findings)
    )
}

fn meaning(case: &Case) -> &'static str {
    let (gaps, drifts) = (&case.gaps, case.gaps.drifts);
    let has_unread_prose = !case.trained.evidence.data.unread_prose.is_empty();
    let could_gain =
        gaps.excess.interval.is_some_and(|[low, _]| low > 0.0) || !case.better.is_empty();
    let holds_elsewhere = case.splits.leaks.is_empty() && gaps.mismatch.is_none();
    match case.verdict {
        Verdict::GoodFit if gaps.has_no_signal => {
            "the model neither underfits nor overfits, but found nothing to learn"
        }
        Verdict::GoodFit if has_unread_prose || !holds_elsewhere => {
            "the model neither underfits nor overfits on rows like its own"
        }
        Verdict::GoodFit if could_gain => {
            "the model has learned most of what there is to learn, and it carries over to new rows"
        }
        Verdict::GoodFit => {
            "the model has learned what there is to learn, and it carries over to new rows"
        }
        Verdict::Underfit => {
            "the model underfits, missing patterns even in the rows that it was trained on"
        }
        Verdict::Overfit if drifts => {
            "the model learns things about its training period that do not hold later"
        }
        Verdict::Overfit => {
            "the model overfits, learning things about its training rows that do not hold for new ones"
        }
        Verdict::UnderfitAndOverfit => {
            "the model misses real patterns, and also learns things that do not hold for new rows"
        }
        Verdict::DataLimited if drifts => {
            "the data changes over time, and nothing that we tried does clearly better on the later rows"
        }
        Verdict::DataLimited => {
            "the model fits its training rows better than new ones, yet nothing that we tried does clearly better, so the limit is the data"
        }
        Verdict::Inconclusive
            if gaps.bias.value.is_none() && gaps.variance.level == Severity::Low =>
        {
            "the model does not overfit, but without a usable reference nothing shows whether it underfits"
        }
        Verdict::Inconclusive if gaps.bias.level == Severity::Low => {
            "the model does not underfit, but these rows are too few or too noisy to tell whether it overfits"
        }
        Verdict::Inconclusive if gaps.variance.level == Severity::Low => {
            "the model does not overfit, but these rows are too few or too noisy to tell whether it underfits"
        }
        Verdict::Inconclusive => {
            "these rows are too few or too noisy to tell whether the model underfits or overfits"
        }
    }
}

/// What the verdict leaves open, or would not be expected from its numbers.
fn outlook(case: &Case) -> String {
    let Case { gaps, wording, .. } = case;
    let mut text = match (case.verdict, gaps.source, gaps.excess.level) {
        // Paired on the same rows, the excess is often known where the other gaps are not.
        (Verdict::Inconclusive, ReferenceSource::Probe | ReferenceSource::Study, Severity::Low)
            if case.better.is_empty() =>
        {
            " Either way, other settings have little to gain."
        }
        (Verdict::Inconclusive, _, Severity::High) => {
            " Either way, the model falls clearly short of that."
        }
        (Verdict::Underfit, ..) if gaps.variance.level == Severity::Unknown => {
            " These rows are too few or too noisy to tell whether it also overfits."
        }
        _ if gaps.drifts => "",
        (Verdict::Overfit | Verdict::DataLimited, ..)
            if gaps.bias.level == Severity::Unknown && gaps.bias.value.is_some() =>
        {
            " These rows are too few or too noisy to tell whether it also underfits."
        }
        (Verdict::Overfit, ReferenceSource::Probe | ReferenceSource::Study, Severity::Unknown) => {
            " These rows are too few or too noisy to tell whether other settings can do better, or only more data."
        }
        (Verdict::GoodFit, ..) if gaps.variance.value > Some(gaps.losses.train / 2.0) => {
            " It fits its training rows clearly better than new ones, so more rows would still help."
        }
        _ => "",
    }
    .to_owned();
    if let Some(loss) = gaps.later_fit {
        text += &format!(
            " Later epochs took the training {} to {} and did worse on new rows, so the model is not too small.",
            wording.metric,
            wording.figure(loss)
        );
    }
    let is_other_upload = gaps.mismatch.is_some() && case.spec.split.time.is_none();
    if let Some(loss) = gaps.losses.validation.filter(|_| is_other_upload) {
        let loss = wording.is(loss);
        text += &format!(" The validation rows are unlike the training rows, and their {loss}.");
    }
    text
}

/// What must be known before the verdict is taken at its word.
fn cautions(Case { spec, trained, .. }: &Case, findings: &[Warning]) -> String {
    let has = |code: &str| findings.iter().any(|finding| finding.code == code);
    let lacks_probe = spec.diagnosis.reference == Reference::Auto
        && spec.has_validation()
        && spec.probe_key().is_none();
    let unread = format!(
        " The text in {} was left out, and a model that reads it may do better.",
        listed(&trained.evidence.data.unread_prose)
    );
    let cautions = [
        (
            has("target_leakage"),
            " One column gives the target away, so these losses may be too good.",
        ),
        (
            has("duplicate_rows"),
            " Validation rows repeat training rows, so their loss may be too good.",
        ),
        (has("unread_text"), &unread),
        (
            lacks_probe,
            " A fold, a fraction or a resample has no probe; give it a `diagnosis.reference`.",
        ),
    ];
    cautions.into_iter().filter(|(applies, _)| *applies).map(|(_, caution)| caution).collect()
}
