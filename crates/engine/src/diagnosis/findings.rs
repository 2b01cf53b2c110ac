//! Why a gap is high: the causes that the curves, the weights and the settings show.

use super::better::is_far_better;
use super::faults;
use super::gaps::{Gaps, Mismatch, NOTICEABLE};
use super::report::{DiagnosisMetric, Severity};
use super::wording::Wording;
use crate::Warning;
use crate::spec::Spec;
use crate::train::epoch::{CurvePoint, StoppedBy};
use crate::train::trained::Trained;

/// Fewer validation rows than this give scores that move a lot with the split.
const FEW_VALIDATION_ROWS: usize = 100;
/// With this many, an unknown severity is no longer the validation split's fault.
const ENOUGH_VALIDATION_ROWS: usize = 300;
const MOSTLY_DEAD: f64 = 0.5;

pub struct Causes {
    pub overtrained: Option<Overtrained>,
    pub undertrained: bool,
    pub too_strong: Vec<Regularizer>,
    pub unstable: bool,
    pub dead_units: bool,
}

/// The kept weights are much worse than those of an earlier epoch.
#[derive(Clone, Copy)]
pub struct Overtrained {
    pub epoch: usize,
    /// The held-out loss then, and at the end.
    pub losses: (f64, f64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Regularizer {
    Lambda,
    WeightDecay,
    Dropout,
    LabelSmoothing,
    Noise,
    Mixup,
    ImageChanges,
}

impl Regularizer {
    pub fn path(self) -> &'static str {
        match self {
            Self::Lambda => "regularization.lambda",
            Self::WeightDecay => "regularization.weight_decay",
            Self::Dropout => "regularization.dropout",
            Self::LabelSmoothing => "regularization.label_smoothing",
            Self::Noise => "augmentation.noise",
            Self::Mixup => "augmentation.mixup",
            Self::ImageChanges => "augmentation",
        }
    }
}

impl Causes {
    pub fn find(spec: &Spec, trained: &Trained, gaps: &Gaps) -> Self {
        let (curve, is_biased) = (&trained.evidence.curve[..], gaps.bias.level == Severity::High);
        let span = span_of_curves(trained, gaps);
        let too_strong = if is_biased { too_strong(spec, trained, gaps, span) } else { Vec::new() };
        let unstable = is_unstable(curve, span);
        let was_cut_short = trained.result.stopped_by != StoppedBy::EarlyStopping;
        let could_gain_by_fitting = is_biased
            || (gaps.excess.level != Severity::Low && gaps.variance.level != Severity::High);
        let bias = gaps
            .bias
            .value
            .filter(|_| is_biased && too_strong.is_empty())
            .map(|bias| bias / gaps.span * span);
        Self {
            overtrained: overtrained(spec, trained, gaps),
            undertrained: was_cut_short
                && !unstable
                && could_gain_by_fitting
                && is_still_falling(curve, span, bias),
            dead_units: trained.evidence.dead_share > MOSTLY_DEAD
                && gaps.bias.level != Severity::Low,
            too_strong,
            unstable,
        }
    }

    pub fn findings(
        &self,
        trained: &Trained,
        gaps: &Gaps,
        wording: Wording,
        is_cross_validated: bool,
    ) -> Vec<Warning> {
        let (evidence, epochs) = (&trained.evidence, trained.result.epochs_run);
        let mut findings = Vec::new();
        let mut add = |is_found: bool, code: &str, detail: String| {
            findings.extend(is_found.then(|| Warning::new(code, detail)))
        };
        add(
            gaps.has_no_signal,
            "no_signal",
            format!(
                "Nothing did measurably better than the baseline, whose {}: on these rows, the features say little or nothing of the target.",
                wording.is(gaps.losses.baseline)
            ),
        );
        add(self.unstable, "unstable_training", "Training loss jumps up and down between epochs, which a learning rate that is too high does.".into());
        add(
            self.overtrained.is_some(),
            "overtrained",
            format!(
                "Validation loss was lowest at epoch {} of {epochs}.",
                self.overtrained.map_or(0, |overtrained| overtrained.epoch)
            ),
        );
        let settings: Vec<_> =
            self.too_strong.iter().map(|regularizer| format!("`{}`", regularizer.path())).collect();
        add(
            !settings.is_empty(),
            "over_regularized",
            format!(
                "The model is held back from fitting even its training rows by {}.",
                settings.join(" and ")
            ),
        );
        add(
            self.undertrained,
            "undertrained",
            if epochs < 2 {
                "Training ended when it had hardly begun.".into()
            } else {
                format!("The loss was still falling when training ended at epoch {epochs}.")
            },
        );
        add(
            self.dead_units,
            "dead_units",
            format!(
                "{:.0}% of the hidden units give 0 for every row, so they add nothing.",
                100.0 * evidence.dead_share
            ),
        );
        if let Some(Mismatch { is_the_probes, train_dev, validation }) = gaps.mismatch {
            let whose = if is_the_probes { "The probe's" } else { "The" };
            add(
                true,
                "distribution_mismatch",
                format!(
                    "{whose} {} on unseen rows like the training rows, but {} on the validation rows: they come from another distribution, \
                 and no regulariser closes that gap.",
                    wording.is(train_dev),
                    wording.figure(validation)
                ),
            );
        }
        let rows = trained.result.rows.validation;
        let is_unsure = [&gaps.bias, &gaps.variance]
            .iter()
            .any(|gap| gap.level == Severity::Unknown && gap.value.is_some());
        let is_small = rows > 0
            && (rows < FEW_VALIDATION_ROWS || (is_unsure && rows < ENOUGH_VALIDATION_ROWS));
        let comfort = if is_cross_validated { " The verdict is cross-validated." } else { "" };
        add(
            is_small,
            "small_validation_set",
            format!(
                "With {rows} validation rows, the scores depend much on which rows those are.{comfort}"
            ),
        );
        findings.extend_from_slice(&faults::of(&evidence.data).findings);
        findings
    }
}

/// The curves are losses even when the gaps are error rates.
fn span_of_curves(trained: &Trained, gaps: &Gaps) -> f64 {
    match gaps.metric {
        DiagnosisMetric::ErrorRate => (trained.evidence.data.class_counts.len() as f64).ln(),
        DiagnosisMetric::Loss | DiagnosisMetric::WeightedLoss => gaps.span,
    }
}

pub fn overtrained(spec: &Spec, trained: &Trained, gaps: &Gaps) -> Option<Overtrained> {
    let (curve, span) = (&trained.evidence.curve, span_of_curves(trained, gaps));
    let held_out = (1..).zip(curve).filter_map(|(epoch, point)| Some((epoch, point.held_out?)));
    let (epoch, lowest) = held_out.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let last = curve.last().filter(|_| spec.early_stopping.rule().is_none())?;
    let kept = last.held_out?;
    let is_much_better = kept - lowest > NOTICEABLE * span || is_far_better(trained, lowest, kept);
    (is_much_better && last.train < curve[epoch - 1].train && !is_unstable(curve, span))
        .then_some(Overtrained { epoch, losses: (lowest, kept) })
}

/// Whether the end of the run still gained enough for a longer one to matter.
fn is_still_falling(curve: &[CurvePoint], span: f64, bias: Option<f64>) -> bool {
    let Some(last) = curve.last() else { return true };
    let [middle, late] = [2, 3].map(|quarters| curve[(curve.len() - 1) * quarters / 4]);
    let held_out_gain =
        |then: CurvePoint| then.held_out.zip(last.held_out).map_or(0.0, |(then, now)| then - now);
    match bias {
        Some(bias) => {
            curve.len() < 4
                || (held_out_gain(middle) > 0.0 && middle.train - last.train > 0.03 * bias)
        }
        None => held_out_gain(late) > NOTICEABLE / 2.0 * span,
    }
}

fn is_unstable(curve: &[CurvePoint], span: f64) -> bool {
    let late = &curve[curve.len() / 2..];
    let rises: f64 = late.windows(2).map(|pair| (pair[1].train - pair[0].train).max(0.0)).sum();
    late.len() >= 3 && rises / (late.len() - 1) as f64 > 0.03 * span
}

/// The regularisers that are strong enough to explain a high bias.
fn too_strong(spec: &Spec, trained: &Trained, gaps: &Gaps, span: f64) -> Vec<Regularizer> {
    let (settings, rows) = (&spec.regularization, trained.result.rows.train);
    let (l2, l1) = settings.l2_and_l1(rows);
    // A run that overfitting or other rows stopped early still has the penalty of its first weights.
    let was_held_back = trained.result.stopped_by != StoppedBy::EarlyStopping
        || (gaps.variance.level != Severity::High && gaps.mismatch.is_none());
    let penalty = trained.evidence.penalty * trained.model.scorer.loss_scale();
    let is_costly = was_held_back && penalty > 2.0 * NOTICEABLE * span;
    let strengths = [
        // A λ that crushes the weights leaves no penalty to see, so its size counts too.
        (Regularizer::Lambda, is_costly || l2 >= 0.03 || l1 >= 0.005),
        (Regularizer::WeightDecay, settings.weight_decay >= 1.0),
        (Regularizer::Dropout, settings.dropout > 0.5 && !spec.model.hidden.is_empty()),
        (Regularizer::LabelSmoothing, settings.label_smoothing >= 0.2),
        (Regularizer::Noise, spec.augmentation.noise >= 0.4),
        (Regularizer::Mixup, spec.augmentation.mixup >= 1.0),
        (Regularizer::ImageChanges, spec.distorts_images()),
    ];
    strengths
        .into_iter()
        .filter(|(_, is_strong)| *is_strong)
        .map(|(regularizer, _)| regularizer)
        .collect()
}
