//! Bias, variance and excess, each with its interval and its level.

use super::baseline::{baseline_rows, further_fit};
use super::estimate::{Difference, Estimate, Rows, Z_90};
use super::folds::Folds;
use super::probe::result::Probe;
use super::report::{DiagnosisMetric, Gap, Losses, ReferenceSource, Severity};
use crate::data::rows::LabelledRows;
use crate::spec::{Reference, Spec};
use crate::train::trained::{RowScores, Trained};

/// As shares of the span: a gap is high if surely above the first, and low if surely below the second.
pub const NOTICEABLE: f64 = 0.05;
const LARGE: f64 = 0.20;
/// Cross-validation has used every row, so there its estimate decides, unless its standard error is
/// over this share of the span.
const MAX_DECIDING_ERROR: f64 = 0.5;
/// The probe is the best of many tries on the held-out rows, so what it shows there must pass a stricter test.
const Z_CHOSEN: f64 = 2.6;
/// The best possible loss lies about this share of the way from the probe's held-out loss to its
/// training loss, give or take the second share.
const SHORTFALL: (f64, f64) = (0.7, 0.2);
/// Even a probe that does not overfit misses about this share of the span, give or take the second.
const LEAST_SHORTFALL: (f64, f64) = (0.007, 0.005);
/// That mark leans on the training rows too, so it has only this share of the held-out rows' luck.
const SHARED_LUCK: f64 = 0.8;
/// In standard errors: how much the rows that chose the epoch flatter it.
const EARLY_STOPPING_BIAS_SE: f64 = 0.3;

#[derive(Clone)]
pub struct Gaps {
    pub metric: DiagnosisMetric,
    pub losses: Losses,
    pub source: ReferenceSource,
    /// What the gaps are judged against.
    pub span: f64,
    pub has_no_signal: bool,
    pub bias: Gap,
    pub variance: Gap,
    pub excess: Gap,
    pub mismatch: Option<Mismatch>,
    /// The job does clearly worse on later rows than on unseen ones from its training period. That
    /// counts as a high variance does, and the excess is then of the later rows.
    pub drifts: bool,
    /// The training loss that epochs after the kept one reached, if only that keeps the bias low.
    pub later_fit: Option<f64>,
}

/// A model that scores clearly worse on the validation rows than on the `train_dev` rows.
#[derive(Clone, Copy)]
pub struct Mismatch {
    /// A job that learned little cannot show it, where the probe can.
    pub is_the_probes: bool,
    pub train_dev: f64,
    pub validation: f64,
}

/// What the gaps are made of, in the units of the network's own loss.
struct Figures {
    train: Estimate,
    /// Of unseen rows that are like the training rows, as are `baseline` and `probed`.
    held_out: Option<Estimate>,
    baseline: Estimate,
    probed: Option<Estimate>,
    /// The probe's held-out loss less its training loss.
    overfitting: f64,
    /// How much lower the training loss went after the kept epoch.
    further_fit: f64,
    /// `train` is then of the same rows as `held_out`.
    is_cross_validated: bool,
}

/// What a gap is judged against.
#[derive(Clone, Copy)]
struct Scale {
    span: f64,
    /// Turns the network's own loss into the reported one.
    unit: f64,
    is_cross_validated: bool,
}

impl Scale {
    /// No figure is reported as under `floor`.
    fn judge(self, difference: Option<Difference>, floor: f64) -> Gap {
        let Some(difference) = difference else { return Gap::UNKNOWN };
        let (span, [low, high]) = (self.span, difference.interval());
        let reported = |value: f64| value.max(floor) * self.unit;
        let value = Some(reported(difference.value));
        if !difference.error.is_finite() {
            return Gap { value, ..Gap::UNKNOWN };
        }
        let by_middle = |value: f64| match value >= (NOTICEABLE + LARGE) / 2.0 * span {
            true => Severity::High,
            false => Severity::Low,
        };
        let level = match (low > NOTICEABLE * span, high < LARGE * span) {
            _ if self.is_cross_validated && difference.error < MAX_DECIDING_ERROR * span => {
                by_middle(difference.value + difference.bias_correction / 2.0)
            }
            (true, true) => by_middle(difference.value),
            (false, true) => Severity::Low,
            (true, false) => Severity::High,
            (false, false) => Severity::Unknown,
        };
        Gap { level, value, interval: Some([low, high].map(reported)) }
    }
}

impl Gap {
    const UNKNOWN: Self = Self { level: Severity::Unknown, value: None, interval: None };
}

/// Whether this `gain` over `baseline` is more than luck.
fn shows_signal(gain: Difference, baseline: &Estimate) -> bool {
    let is_beyond_luck = gain.value > baseline.mean / 3.0;
    gain.value > gain.error * if is_beyond_luck { Z_90 } else { Z_CHOSEN }
}

impl Figures {
    /// The training loss less the best possible. A fit gains on its own rows much as it loses on new
    /// ones, so the best lies between the reference's held-out loss and its training loss.
    fn over_best_possible(&self, reference: &Estimate, span: f64) -> Difference {
        let overfitting = self.overfitting.clamp(0.0, span);
        let doubt = SHORTFALL.1 * overfitting + LEAST_SHORTFALL.1 * span;
        let luck = match self.is_cross_validated {
            true => self.train.minus_paired(reference).error,
            false => SHARED_LUCK * reference.error(),
        };
        Difference {
            value: self.train.mean - reference.mean,
            error: luck.hypot(doubt),
            bias_correction: SHORTFALL.0 * overfitting + LEAST_SHORTFALL.0 * span,
        }
    }

    fn variance(&self, spec: &Spec) -> Option<Difference> {
        let own = self.held_out.as_ref()?;
        let chose_the_epoch = spec.early_stopping.rule().is_some()
            && !spec.split.may_shift()
            && !spec.stops_on_train_dev();
        // On one split the training loss is known exactly, and the loss on new rows is in doubt.
        let (error, skew) = match self.is_cross_validated {
            true => (own.minus_paired(&self.train).error, 0.0),
            false => (own.error(), own.bias_correction()),
        };
        let selection_bias =
            if chose_the_epoch { EARLY_STOPPING_BIAS_SE * own.error() } else { 0.0 };
        Some(Difference {
            value: own.mean - self.train.mean,
            error,
            bias_correction: skew + selection_bias,
        })
    }

    fn judge(&self, spec: &Spec, unit: f64) -> Gaps {
        let Self { train, baseline, .. } = self;
        let held_out = self.held_out.as_ref();
        let (source, reference) = match (spec.diagnosis.reference, &self.probed, held_out) {
            (Reference::Loss(figure) | Reference::ErrorRate(figure), ..) => {
                (ReferenceSource::User, Some(Estimate::exact(figure / unit)))
            }
            (Reference::Auto, Some(probed), Some(own)) => {
                let tried = [probed, own, baseline].into_iter();
                (ReferenceSource::Probe, tried.min_by(|a, b| a.mean.total_cmp(&b.mean)).cloned())
            }
            _ => (ReferenceSource::None, None),
        };
        let gain = match (&reference, held_out) {
            (Some(reference), _) => baseline.minus_paired(reference),
            (None, Some(own)) if own.mean < train.mean => baseline.minus_paired(own),
            (None, _) => baseline.minus_independent(train),
        };
        let is_gain_clear = shows_signal(gain, baseline);
        let span = if is_gain_clear { gain.value } else { baseline.mean };
        let scale = Scale { span, unit, is_cross_validated: self.is_cross_validated };

        // A user's reference may be no better than the baseline although the model plainly is.
        let has_own_gain =
            held_out.is_some_and(|own| shows_signal(baseline.minus_paired(own), baseline));
        // Nothing can be judged against a figure that the baseline itself beats.
        let is_reference_void = source == ReferenceSource::User
            && (gain.value < -NOTICEABLE * baseline.mean || (gain.value <= 0.0 && has_own_gain));
        let usable = reference.as_ref().filter(|_| !is_reference_void);
        let has_no_signal = usable.is_some() && !is_gain_clear && !has_own_gain;

        let over_reference = usable.filter(|_| held_out.is_some()).map(|reference| match source {
            ReferenceSource::Probe => self.over_best_possible(reference, span),
            _ => train.minus_independent(reference),
        });
        let excess = held_out.zip(usable).map(|(own, reference)| own.minus_paired(reference));
        let excess = scale.judge(excess, f64::NEG_INFINITY);
        let mut bias = scale.judge(over_reference, 0.0);
        let mut variance = scale.judge(self.variance(spec), f64::NEG_INFINITY);
        // With nothing to learn, this only shows that the training rows are the more scattered.
        if has_no_signal && bias.level == Severity::High && excess.level != Severity::High {
            bias.level = Severity::Unknown;
        }
        // A model that went on to fit its rows is not too small. Early stopping traded that fit away,
        // because it did not hold for new rows.
        let level_after = |difference: Option<Difference>, change: f64| {
            scale.judge(difference.map(|difference| difference.plus(change)), 0.0).level
        };
        let can_fit = bias.level == Severity::High
            && self.further_fit > NOTICEABLE * span
            && level_after(over_reference, -self.further_fit) != Severity::High;
        if can_fit {
            bias.level = Severity::Low;
            variance.level = level_after(self.variance(spec), self.further_fit);
        }
        Gaps {
            metric: match spec.diagnosis.reference {
                Reference::ErrorRate(_) => DiagnosisMetric::ErrorRate,
                _ if spec.class_weights.is_some() => DiagnosisMetric::WeightedLoss,
                _ => DiagnosisMetric::Loss,
            },
            source,
            span: span * unit,
            has_no_signal,
            bias,
            variance,
            excess,
            mismatch: None,
            drifts: false,
            later_fit: can_fit.then(|| (train.mean - self.further_fit).max(0.0) * unit),
            losses: Losses {
                baseline: baseline.mean * unit,
                reference: match spec.diagnosis.reference {
                    Reference::Loss(figure) => Some(figure),
                    _ => reference.map(|reference| reference.mean * unit),
                },
                train: train.mean * unit,
                train_dev: None,
                validation: held_out.map(|own| own.mean * unit),
            },
        }
    }
}

impl Gaps {
    /// On the job's own split.
    pub fn measure(spec: &Spec, trained: &Trained, probe: Option<&Probe>) -> Self {
        let (evidence, data, scorer) =
            (&trained.evidence, &trained.evidence.data, &trained.model.scorer);
        let counts_errors = matches!(spec.diagnosis.reference, Reference::ErrorRate(_));
        let of_losses =
            |side: &LabelledRows, losses: &[f32]| Rows::of(data, scorer, side).estimate(losses);
        let estimate = |side: &LabelledRows, rows: &RowScores| {
            if !counts_errors {
                return of_losses(side, &rows.losses);
            }
            let pairs = rows.predictions.iter().zip(&side.targets);
            of_losses(side, &pairs.map(|(a, b)| f32::from(a != b)).collect::<Vec<_>>())
        };
        let [validation, train_dev] =
            [(&data.validation, &evidence.validation), (&data.train_dev, &evidence.train_dev)]
                .map(|(side, rows)| Some(estimate(side.as_ref()?, rows.as_ref()?)));
        // A slice that chose the epoch flatters the model, and says nothing of another distribution.
        let train_dev = train_dev.filter(|_| spec.split.may_shift());
        let side = data.train_dev.as_ref().filter(|_| train_dev.is_some());
        let side = side.or(data.validation.as_ref()).unwrap_or(&data.train);

        let probe = probe.filter(|_| spec.diagnosis.reference == Reference::Auto);
        let probe_losses = probe.and_then(|probe| probe.losses.split_at_checked(side.rows.len()));
        let unit = scorer.loss_scale();
        let figures = Figures {
            train: estimate(&data.train, &evidence.train),
            held_out: train_dev.as_ref().or(validation.as_ref()).cloned(),
            baseline: estimate(side, &baseline_rows(scorer, &data.class_counts, side)),
            probed: probe_losses.map(|(losses, _)| of_losses(side, losses)),
            overfitting: probe.map_or(0.0, |probe| probe.overfitting),
            further_fit: if counts_errors { 0.0 } else { further_fit(spec, trained) / unit },
            is_cross_validated: false,
        };
        let mut gaps = figures.judge(spec, unit);
        let Some((train_dev, validation)) = train_dev.zip(validation) else { return gaps };

        let scale = Scale { span: gaps.span / unit, unit, is_cross_validated: false };
        let mismatch = |dev: &Estimate, validation: &Estimate, is_the_probes: bool| {
            let mut difference = validation.minus_independent(dev);
            // The probe was chosen on the `train_dev` rows.
            difference.error *= if is_the_probes { Z_CHOSEN / Z_90 } else { 1.0 };
            let (train_dev, validation) = (dev.mean * unit, validation.mean * unit);
            let is_high = scale.judge(Some(difference), 0.0).level == Severity::High;
            is_high.then_some(Mismatch { is_the_probes, train_dev, validation })
        };
        let sides = data.validation.as_ref().zip(probe_losses);
        let probed_later = sides.map(|(side, (_, losses))| of_losses(side, losses));
        gaps.mismatch = mismatch(&train_dev, &validation, false)
            .or_else(|| mismatch(figures.probed.as_ref()?, probed_later.as_ref()?, true));
        gaps.drifts =
            spec.split.time.is_some() && gaps.mismatch.is_some_and(|one| !one.is_the_probes);
        if let Some(probed) = probed_later.filter(|_| gaps.drifts) {
            let best = if probed.mean < validation.mean { &probed } else { &validation };
            gaps.excess = scale.judge(Some(validation.minus_paired(best)), 0.0);
        }
        gaps.losses.train_dev = Some(train_dev.mean * unit);
        gaps.losses.validation = Some(validation.mean * unit);
        gaps
    }

    /// The same gaps over all `folds`. A mismatch is still that of the job's own split.
    pub fn cross_validated(
        &self,
        spec: &Spec,
        folds: &Folds,
        probe: &Probe,
        unit: f64,
    ) -> Option<Self> {
        let (pooled, rows) = (probe.pooled.as_ref()?, &folds.rows);
        let mut figures = Figures {
            train: rows.estimate(&folds.trained_on),
            held_out: Some(rows.estimate(&folds.held_out)),
            baseline: rows.estimate(&folds.baseline),
            probed: Some(rows.estimate(&pooled.losses)),
            overfitting: pooled.overfitting,
            further_fit: folds.further_fit / unit,
            is_cross_validated: true,
        };
        let of_folds = figures.judge(spec, unit);
        // A model that underfits trains much alike in every fold. Its own training loss then differs
        // from theirs by the luck of its rows, which is part of its variance.
        figures.train.mean = self.losses.train / unit;
        let of_own = figures.judge(spec, unit);
        let underfits = [&of_folds, &of_own].iter().all(|gaps| gaps.bias.level == Severity::High);
        let judged = if underfits { of_own } else { of_folds };
        let mut gaps = Self { mismatch: self.mismatch, drifts: self.drifts, ..judged };
        if self.drifts {
            gaps.excess = self.excess.clone();
        }
        if self.losses.train_dev.is_some() {
            gaps.losses.train_dev = gaps.losses.validation;
            gaps.losses.validation = self.losses.validation;
        }
        Some(gaps)
    }
}
