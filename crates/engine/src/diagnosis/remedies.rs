//! What to run next. A remedy follows from the cause, and changes what it names.

mod images;
mod rows;

pub use rows::refit;

use super::baseline::further_fit;
use super::better::Better;
use super::case::Case;
use super::faults;
use super::findings::Regularizer;
use super::gaps::NOTICEABLE;
use super::report::{Remedy, Severity, Verdict, body};
use super::wording::{Wording, figure};
use crate::data::prepared::Data;
use crate::learners::choice::cost_on;
use crate::spec::{EarlyStopping, MAX_EPOCHS, Metric, OptimizerKind, Scaling, Spec, StoppingRule};

/// A run that is meant to converge gets at least this many steps.
const AMPLE_STEPS: usize = 5000;
/// And waits at least this many for an improvement.
const PATIENT_STEPS: usize = 200;
const AMPLE_WEIGHTS_PER_ROW: usize = 10;
const WIDE_ENOUGH: usize = 64;
const WIDEST: usize = 1024;

struct Advisor<'a> {
    spec: &'a Spec,
    train_rows: usize,
    remedies: Vec<Remedy>,
}

pub(super) fn remedies(case: &Case) -> Vec<Remedy> {
    let Case { spec, trained, gaps, causes, verdict, .. } = case;
    let data = &trained.evidence.data;
    let mut advisor = Advisor { spec, train_rows: trained.result.rows.train, remedies: Vec::new() };
    advisor.mend_split(&case.splits);
    if gaps.mismatch.is_some() && spec.split.time.is_none() {
        advisor.advise("match_data", "Add training rows that are like the validation rows; more of the present kind will not close this gap.");
    }
    if gaps.has_no_signal {
        advisor.advise("add_features", "Look for columns that bear on the target, and check that the labels belong to their rows.");
    } else if *verdict == Verdict::DataLimited && gaps.mismatch.is_none() {
        advisor.advise(
            "add_data",
            "More training rows are the surest gain: the model already fits the ones that it has.",
        );
    }
    advisor.mend_training(case);
    if !gaps.has_no_signal {
        advisor.follow(&case.better, case.wording);
    }
    if gaps.bias.level != Severity::High {
        advisor.drop_memorised(&faults::of(data).memorised_columns);
    }
    if gaps.variance.level == Severity::High && !gaps.has_no_signal {
        advisor.regularize_images();
        // The probe's models span the regularisers, so if none did better, these will not either.
        if gaps.excess.level != Severity::Low {
            advisor.regularize(data, causes.overtrained.is_some() || !case.better.is_empty());
        }
        if *verdict == Verdict::Overfit {
            advisor.advise(
                "add_data",
                "More training rows narrow the gap between training and validation loss.",
            );
        }
    }
    advisor.use_latest_rows(trained);
    if gaps.mismatch.is_some() && spec.split.time.is_some() {
        advisor.advise("match_data", "The data changes over time, so train again as new rows come in, and add columns that explain the change.");
    }
    if !gaps.has_no_signal {
        advisor.lower_threshold(trained);
        advisor.take_logarithm(trained);
    }
    let has_both_gaps = gaps.variance.value.is_some() && gaps.bias.value.is_some();
    if *verdict == Verdict::Inconclusive && has_both_gaps && case.own_split.is_none() {
        advisor.advise(
            "add_validation_data",
            "More validation rows would narrow the intervals enough for a verdict: raise `split.validation`, or upload more rows.",
        );
    }
    advisor.remedies
}

impl Remedy {
    fn new(action: &str, detail: impl Into<String>, job: Option<serde_json::Value>) -> Self {
        Self { action: action.to_owned(), detail: detail.into(), job, threshold: None }
    }
}

impl Advisor<'_> {
    fn advise(&mut self, action: &str, detail: &str) {
        self.remedies.push(Remedy::new(action, detail, None));
    }

    /// For the causes that the curves and the settings show.
    fn mend_training(&mut self, Case { spec, trained, gaps, causes, .. }: &Case) {
        let is_biased = gaps.bias.level == Severity::High;
        let is_unscaled =
            spec.features.scaling == Scaling::None && spec.features.image_shape.is_none();
        if is_unscaled && (causes.unstable || is_biased) {
            let detail = "Standardise the numbers, so that no column drowns the others.".to_owned();
            self.offer("scale_features", detail, |job| job.features.scaling = Scaling::Standard);
        }
        if causes.unstable || (causes.dead_units && causes.too_strong.is_empty()) {
            self.lower_learning_rate();
        }
        if let Some(overtrained) = causes.overtrained {
            let detail = format!(
                "Stop when the validation loss stops falling, near epoch {}, and keep the best weights.",
                overtrained.epoch
            );
            self.offer("stop_early", detail, |_| {});
        }
        causes.too_strong.iter().for_each(|&regularizer| self.weaken(regularizer));
        if causes.undertrained {
            self.train_longer();
        }
        // A larger model would be held back just the same, by a regulariser or by early stopping.
        let was_still_fitting = further_fit(spec, trained) > NOTICEABLE * gaps.span;
        if is_biased && causes.too_strong.is_empty() && !was_still_fitting {
            self.add_image_capacity();
            if !self.is_large_for(&trained.evidence.data) {
                self.add_capacity();
            }
        }
    }

    /// Whether its dense layers are wide, and have many weights for each training row.
    fn is_large_for(&self, data: &Data) -> bool {
        let n_weights = cost_on(self.spec, data).work_per_row;
        self.spec.features.image_shape.is_none()
            && self.spec.model.hidden.iter().min().is_some_and(|&units| units >= WIDE_ENOUGH)
            && n_weights > AMPLE_WEIGHTS_PER_ROW * self.train_rows
    }

    /// Every offered job stops early, so that what it adds cannot turn into overfitting.
    fn offer(&mut self, action: &str, detail: String, change: impl FnOnce(&mut Spec)) {
        let mut job = Spec { name: None, ..self.spec.clone() };
        if job.early_stopping.rule().is_none() && job.has_validation() {
            let patience = PATIENT_STEPS.div_ceil(self.steps_per_epoch()).clamp(10, 100) as u32;
            job.early_stopping = EarlyStopping::Rule(StoppingRule {
                patience,
                min_delta: 0.0,
                monitor: Metric::Loss,
                warmup: 0,
            });
        }
        change(&mut job);
        self.remedies.push(Remedy::new(action, detail, Some(body(&job))));
    }

    fn steps_per_epoch(&self) -> usize {
        self.train_rows.div_ceil(self.spec.optimizer.batch_size)
    }

    fn ample_epochs(&self) -> u32 {
        self.spec.optimizer.epochs.max(AMPLE_STEPS.div_ceil(self.steps_per_epoch()) as u32)
    }

    /// The rate that suits most networks under this optimiser.
    fn usual_rate(&self) -> f64 {
        match self.spec.optimizer.kind {
            OptimizerKind::Adam => 0.001,
            OptimizerKind::Sgd => 0.05 * (1.0 - self.spec.optimizer.momentum),
        }
    }

    fn lower_learning_rate(&mut self) {
        let rate = (self.spec.optimizer.learning_rate / 5.0).min(5.0 * self.usual_rate());
        self.offer(
            "lower_learning_rate",
            format!("Lower the learning rate to {}.", figure(rate)),
            |job| job.optimizer.learning_rate = rate,
        );
    }

    fn train_longer(&mut self) {
        let optimizer = &self.spec.optimizer;
        let epochs = self.ample_epochs().max(4 * optimizer.epochs).min(MAX_EPOCHS);
        let rate = optimizer.learning_rate.max(self.usual_rate());
        let faster = if rate > optimizer.learning_rate {
            format!(" at a learning rate of {}", figure(rate))
        } else {
            String::new()
        };
        self.offer(
            "train_longer",
            format!(
                "Train for up to {epochs} epochs{faster}, stopping early once that stops helping."
            ),
            |job| {
                (job.optimizer.epochs, job.optimizer.learning_rate, job.time_limit_s) =
                    (epochs, rate, None);
            },
        );
    }

    /// λ under `scale: "mean"`, in the job's own convention.
    fn in_own_scale(&self, lambda: f64) -> f64 {
        lambda * self.spec.regularization.scale.factor(self.train_rows)
    }

    fn weaken(&mut self, regularizer: Regularizer) {
        let (settings, augmentation) = (&self.spec.regularization, &self.spec.augmentation);
        let (action, value, setting): (_, _, fn(&mut Spec) -> &mut f64) = match regularizer {
            Regularizer::Lambda => {
                ("lower_lambda", (settings.lambda / 10.0).min(self.in_own_scale(1e-3)), |job| {
                    &mut job.regularization.lambda
                })
            }
            Regularizer::WeightDecay => {
                ("lower_weight_decay", 0.05, |job| &mut job.regularization.weight_decay)
            }
            Regularizer::Dropout => ("lower_dropout", 0.1, |job| &mut job.regularization.dropout),
            Regularizer::LabelSmoothing => {
                ("lower_label_smoothing", 0.0, |job| &mut job.regularization.label_smoothing)
            }
            Regularizer::Noise => ("lower_noise", (augmentation.noise / 5.0).min(0.1), |job| {
                &mut job.augmentation.noise
            }),
            Regularizer::ImageChanges => return self.soften_image_changes(),
            Regularizer::Mixup => ("lower_mixup", 0.0, |job| &mut job.augmentation.mixup),
        };
        self.offer(
            action,
            format!("Lower `{}` to {}.", regularizer.path(), figure(value)),
            |job| *setting(job) = value,
        );
    }

    fn add_capacity(&mut self) {
        let hidden = &self.spec.model.hidden;
        let wider: Vec<usize> =
            hidden.iter().map(|&units| (2 * units).clamp(WIDE_ENOUGH, WIDEST.max(units))).collect();
        let deeper: Vec<usize> = match hidden.iter().max() {
            None => vec![WIDE_ENOUGH; 2],
            Some(&widest) => vec![widest.max(WIDE_ENOUGH); hidden.len() + 1],
        };
        let (epochs, rate) =
            (self.ample_epochs(), self.spec.optimizer.learning_rate.min(10.0 * self.usual_rate()));
        for (action, layers) in [("widen", wider), ("deepen", deeper)]
            .into_iter()
            .filter(|(_, layers)| layers != hidden && layers.len() <= 8)
        {
            self.offer(action, format!("Use hidden layers of {layers:?}, with up to {epochs} epochs and early stopping."), |job| {
                (job.model.hidden, job.optimizer.epochs, job.optimizer.learning_rate) = (layers, epochs, rate);
            });
        }
    }

    /// Beside a cure that was measured, it offers only the two usual ones.
    fn regularize(&mut self, data: &Data, has_a_cure: bool) {
        let (spec, epochs) = (self.spec, self.ample_epochs());
        // A Gaussian prior of fixed width is a λ that falls with the number of rows.
        let lambda =
            (3.0 * spec.regularization.lambda).max(self.in_own_scale(1.0 / self.train_rows as f64));
        self.offer(
            "raise_lambda",
            format!("Raise λ to {}, which keeps the weights small.", figure(lambda)),
            |job| {
                (job.regularization.lambda, job.optimizer.epochs) = (lambda, epochs);
            },
        );
        if !spec.model.hidden.is_empty() && spec.regularization.dropout < 0.5 {
            let dropout = (((spec.regularization.dropout + 0.2) * 100.0).round() / 100.0).min(0.5);
            self.offer(
                "add_dropout",
                format!("Drop {:.0}% of the hidden units at each step.", 100.0 * dropout),
                |job| {
                    (job.regularization.dropout, job.optimizer.epochs) = (dropout, epochs);
                },
            );
        }
        if has_a_cure {
            return;
        }
        let is_mostly_numbers = 2 * data.encoder.layout.continuous > data.encoder.features.len();
        if spec.augmentation.noise < 0.3 && is_mostly_numbers {
            let noise = ((spec.augmentation.noise + 0.1) * 100.0).round() / 100.0;
            self.offer(
                "augment",
                format!("Add noise of {noise} deviations to the numbers, afresh in each epoch."),
                |job| {
                    (job.augmentation.noise, job.optimizer.epochs) = (noise, epochs);
                },
            );
        }
        if self.is_large_for(data) {
            let layers: Vec<usize> =
                spec.model.hidden.iter().map(|&units| (units / 4).max(16.min(units))).collect();
            self.offer(
                "shrink_model",
                format!("Use hidden layers of {layers:?}, which can memorise less."),
                |job| {
                    (job.model.hidden, job.optimizer.epochs) = (layers, epochs);
                },
            );
        }
    }

    fn follow(&mut self, better: &[Better], wording: Wording) {
        for Better { alternative, own, reached, is_cross_validated } in better {
            let detail = format!(
                "{} reached {} {}, where this job's {}.",
                alternative.description,
                wording.figure(*reached),
                if *is_cross_validated { "in cross-validation" } else { "on the validation rows" },
                wording.is(*own),
            );
            self.remedies.push(Remedy::new(
                &alternative.action,
                detail,
                alternative.job.as_ref().map(body),
            ));
        }
    }
}
