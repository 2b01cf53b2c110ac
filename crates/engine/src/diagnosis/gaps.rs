//! Bias, variance and excess, each with its interval and its level.

use super::{DiagnosisMetric, Gap, Level, Losses, Probe, ReferenceSource};
use crate::Trained;
use crate::data::Side;
use crate::score::Scorer;
use crate::spec::{Reference, Spec};
use crate::train::RowScores;

/// The normal quantile of a two-sided 90% interval.
pub const Z_90: f64 = 1.645;
/// As shares of the span: a gap is high if surely above the first, and low if surely below the second.
pub const NOTICEABLE: f64 = 0.05;
const LARGE: f64 = 0.20;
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
const FLATTERY: f64 = 0.3;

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
}

/// A model that scores clearly worse on the validation rows than on the `train_dev` rows.
pub struct Mismatch {
    /// A job that learned little cannot show it, where the probe can.
    pub is_the_probes: bool,
    pub train_dev: f64,
    pub validation: f64,
}

/// A mean over rows, with each row's part in its error.
#[derive(Clone)]
struct Estimate {
    mean: f64,
    /// Their squares sum to the variance of `mean`. None for a figure that is taken as exact.
    residuals: Vec<f32>,
}

/// A difference with its standard error.
#[derive(Clone, Copy)]
struct Difference {
    value: f64,
    error: f64,
    /// How far above `value` the truth is expected to lie.
    lean: f64,
}

impl Estimate {
    fn new(scorer: &Scorer, side: &Side, values: &[f32]) -> Self {
        let (mean, rows) = (scorer.weighted_mean(values, &side.targets), side.targets.len() as f64);
        let total_weight: f64 = side.targets.iter().map(|&target| scorer.weight(target)).sum();
        // One row has no spread to show, which must not pass for certainty.
        let scale = (rows / (rows - 1.0)).sqrt() / total_weight;
        let residual = |(&value, &target): (&f32, &f32)| {
            (scorer.weight(target) * (f64::from(value) - mean) * scale) as f32
        };
        Self { mean, residuals: values.iter().zip(&side.targets).map(residual).collect() }
    }

    fn variance(&self) -> f64 {
        self.residuals.iter().map(|&residual| f64::from(residual).powi(2)).sum()
    }

    /// Losses have a long upper tail, so a sample more often misses the large ones than has too many.
    /// This is the shift of the interval's ends that makes up for it (Cornish and Fisher).
    fn lean(&self) -> f64 {
        let cubes: f64 = self.residuals.iter().map(|&residual| f64::from(residual).powi(3)).sum();
        (cubes / self.variance() * (2.0 * Z_90 * Z_90 + 1.0) / 6.0).max(0.0)
    }

    /// For estimates from different rows.
    fn less_independent(&self, other: &Self) -> Difference {
        Difference {
            value: self.mean - other.mean,
            error: (self.variance() + other.variance()).sqrt(),
            lean: 0.0,
        }
    }

    /// For a training loss. `reference` is a fit's held-out loss, `overfitting` above its training
    /// loss. A fit gains on its own rows much as it loses on new ones, so the best lies between the two.
    fn less_best_possible(&self, reference: &Self, overfitting: f64, span: f64) -> Difference {
        let overfitting = overfitting.clamp(0.0, span);
        let doubt = SHORTFALL.1 * overfitting + LEAST_SHORTFALL.1 * span;
        Difference {
            value: self.mean - reference.mean,
            error: (SHARED_LUCK * reference.variance().sqrt()).hypot(doubt),
            lean: SHORTFALL.0 * overfitting + LEAST_SHORTFALL.0 * span,
        }
    }

    /// For estimates from the same rows, whose luck cancels.
    fn less_paired(&self, other: &Self) -> Difference {
        if other.residuals.is_empty() {
            return self.less_independent(other);
        }
        let squares = self
            .residuals
            .iter()
            .zip(&other.residuals)
            .map(|(own, other)| f64::from(own - other).powi(2));
        Difference { value: self.mean - other.mean, error: squares.sum::<f64>().sqrt(), lean: 0.0 }
    }
}

impl Difference {
    fn interval(self) -> [f64; 2] {
        let (middle, half) = (self.value + self.lean, Z_90 * self.error);
        [(middle - half).min(self.value), (middle + half).max(self.value)]
    }

    /// For a gain over `baseline`.
    fn shows_signal(self, baseline: &Estimate) -> bool {
        let is_beyond_luck = self.value > baseline.mean / 3.0;
        self.value > self.error * if is_beyond_luck { Z_90 } else { Z_CHOSEN }
    }

    /// `unit` turns the network's own loss into the reported one.
    fn judged(self, span: f64, floor: f64, unit: f64) -> Gap {
        let [low, high] = self.interval();
        if !self.error.is_finite() {
            return Gap { value: Some(self.value.max(floor) * unit), ..Gap::UNKNOWN };
        }
        let level = match (low > NOTICEABLE * span, high < LARGE * span) {
            (true, true) if self.value >= (NOTICEABLE + LARGE) / 2.0 * span => Level::High,
            (_, true) => Level::Low,
            (true, false) => Level::High,
            (false, false) => Level::Unknown,
        };
        let reported = |value: f64| value.max(floor) * unit;
        Gap { level, value: Some(reported(self.value)), interval: Some([low, high].map(reported)) }
    }
}

impl Gap {
    const UNKNOWN: Self = Self { level: Level::Unknown, value: None, interval: None };
}

impl Gaps {
    pub fn measure(spec: &Spec, trained: &Trained, probe: Option<&Probe>) -> Self {
        let (evidence, data, scorer) =
            (&trained.evidence, &trained.evidence.data, &trained.model.scorer);
        let metric = match spec.diagnosis.reference {
            Reference::ErrorRate(_) => DiagnosisMetric::ErrorRate,
            _ if spec.class_weights.is_some() => DiagnosisMetric::WeightedLoss,
            _ => DiagnosisMetric::Loss,
        };
        let (counts_errors, unit) = (metric == DiagnosisMetric::ErrorRate, scorer.loss_scale());
        let estimate = |side: &Side, rows: &RowScores| {
            if !counts_errors {
                return Estimate::new(scorer, side, &rows.losses);
            }
            let errors: Vec<f32> = rows
                .predictions
                .iter()
                .zip(&side.targets)
                .map(|(a, b)| f32::from(a != b))
                .collect();
            Estimate::new(scorer, side, &errors)
        };
        let train = estimate(&data.train, &evidence.train);
        let [validation, train_dev] =
            [(&data.validation, &evidence.validation), (&data.train_dev, &evidence.train_dev)]
                .map(|(side, rows)| Some(estimate(side.as_ref()?, rows.as_ref()?)));
        // A slice that chose the epoch flatters the model, and says nothing of another distribution.
        let shifts = spec.split.time.is_some() || spec.split.validation_dataset.is_some();
        let (held_out, side) = match (&train_dev, &data.train_dev) {
            (Some(estimate), Some(side)) if shifts => (Some(estimate), side),
            _ => (validation.as_ref(), data.validation.as_ref().unwrap_or(&data.train)),
        };
        let baseline = estimate(side, &baseline_rows(scorer, &data.class_counts, side));

        let probe = probe.filter(|_| spec.diagnosis.reference == Reference::Auto);
        let probe_losses = probe.and_then(|probe| probe.losses.split_at_checked(side.rows.len()));
        let probed = probe_losses.map(|(losses, _)| Estimate::new(scorer, side, losses));

        let (source, reference) = match (spec.diagnosis.reference, &probed, held_out) {
            (Reference::Loss(figure) | Reference::ErrorRate(figure), ..) => (
                ReferenceSource::User,
                Some(Estimate { mean: figure / unit, residuals: Vec::new() }),
            ),
            (Reference::Auto, Some(probed), Some(own)) => {
                let tried = [probed, own, &baseline];
                (
                    ReferenceSource::Probe,
                    tried.into_iter().min_by(|a, b| a.mean.total_cmp(&b.mean)).cloned(),
                )
            }
            _ => (ReferenceSource::None, None),
        };
        let gain = match (&reference, held_out) {
            (Some(reference), _) => baseline.less_paired(reference),
            (None, Some(own)) if own.mean < train.mean => baseline.less_paired(own),
            (None, _) => baseline.less_independent(&train),
        };
        let is_gain_clear = gain.shows_signal(&baseline);
        let span = if is_gain_clear { gain.value } else { baseline.mean };

        let judge = |difference: Option<Difference>, floor| {
            difference.map_or(Gap::UNKNOWN, |difference| difference.judged(span, floor, unit))
        };
        let bias = reference.as_ref().filter(|_| held_out.is_some()).map(|reference| match probe {
            Some(probe) => train.less_best_possible(reference, probe.overfitting, span),
            None => train.less_independent(reference),
        });
        let chose_the_epoch =
            spec.early_stopping.rule().is_some() && !shifts && !spec.stops_on_train_dev();
        // The training loss is known exactly. What is in doubt is the loss on new rows.
        let variance = held_out.map(|own| {
            let error = own.variance().sqrt();
            let flattery = if chose_the_epoch { FLATTERY * error } else { 0.0 };
            Difference { value: own.mean - train.mean, error, lean: own.lean() + flattery }
        });
        let reported = |estimate: &Estimate| estimate.mean * unit;
        let mismatch = |dev: &Estimate, validation: &Estimate, is_the_probes: bool| {
            let mut difference = validation.less_independent(dev);
            // The probe was chosen on the `train_dev` rows.
            difference.error *= if is_the_probes { Z_CHOSEN / Z_90 } else { 1.0 };
            let (train_dev, validation) = (reported(dev), reported(validation));
            (judge(Some(difference), 0.0).level == Level::High).then_some(Mismatch {
                is_the_probes,
                train_dev,
                validation,
            })
        };
        let own_mismatch = || mismatch(train_dev.as_ref()?, validation.as_ref()?, false);
        let probes_mismatch = || {
            let (side, (_, losses)) = (data.validation.as_ref()?, probe_losses?);
            mismatch(probed.as_ref()?, &Estimate::new(scorer, side, losses), true)
        };
        // A user's reference may be no better than the baseline although the model plainly is.
        let has_own_gain =
            held_out.is_some_and(|own| baseline.less_paired(own).shows_signal(&baseline));
        // Nothing can be judged against a figure that the baseline itself beats.
        let is_reference_void = source == ReferenceSource::User
            && (gain.value < -NOTICEABLE * baseline.mean || (gain.value <= 0.0 && has_own_gain));
        let has_no_signal =
            reference.is_some() && !is_gain_clear && !has_own_gain && !is_reference_void;
        let mut excess = judge(
            held_out.zip(reference.as_ref()).map(|(own, reference)| own.less_paired(reference)),
            f64::NEG_INFINITY,
        );
        let mut bias = judge(bias, 0.0);
        if is_reference_void {
            (bias, excess) = (Gap::UNKNOWN, Gap::UNKNOWN);
        }
        // With nothing to learn, this only shows that the training rows are the more scattered.
        if has_no_signal && bias.level == Level::High && excess.level != Level::High {
            bias.level = Level::Unknown;
        }
        Self {
            metric,
            source,
            span: span * unit,
            has_no_signal,
            bias,
            variance: judge(variance, f64::NEG_INFINITY),
            excess,
            mismatch: shifts.then(|| own_mismatch().or_else(probes_mismatch)).flatten(),
            losses: Losses {
                baseline: reported(&baseline),
                reference: match spec.diagnosis.reference {
                    Reference::Loss(figure) => Some(figure),
                    _ => reference.as_ref().map(reported),
                },
                train: reported(&train),
                train_dev: train_dev.as_ref().filter(|_| shifts).map(reported),
                validation: validation.as_ref().map(reported),
            },
        }
    }
}

/// The rows' scores under the training mean, or the (weighted) training prior.
fn baseline_rows(scorer: &Scorer, class_counts: &[usize], side: &Side) -> RowScores {
    if class_counts.is_empty() {
        return RowScores {
            losses: side.targets.iter().map(|target| target * target).collect(),
            predictions: Vec::new(),
        };
    }
    let prior = scorer.prior(class_counts);
    let surprises: Vec<f32> = prior.iter().map(|share| -share.ln() as f32).collect();
    let commonest = (0..prior.len()).max_by(|&a, &b| prior[a].total_cmp(&prior[b])).unwrap_or(0);
    RowScores {
        losses: side.targets.iter().map(|&class| surprises[class as usize]).collect(),
        predictions: vec![commonest as f32; side.targets.len()],
    }
}
