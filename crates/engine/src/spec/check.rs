//! The range of each setting, and which settings exclude each other.

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use fitwell_dataset::ColumnType;

use super::choices::{ClassWeights, OptimizerKind, Reference};
use super::settings::Spec;
use crate::base::error::Error;

pub const MAX_EPOCHS: u32 = 1_000_000;
const MAX_LAYERS: f64 = 1000.0;
const MAX_UNITS: f64 = 16_777_216.0;
const MAX_CONV_LAYERS: f64 = 100.0;
const MAX_CHANNELS: f64 = 2048.0;
const MAX_KERNEL: f64 = 15.0;
const MAX_SIDE: f64 = 1024.0;
/// One vector holds a pixel.
const MAX_IMAGE_CHANNELS: f64 = 16.0;
const MAX_LABEL_BYTES: f64 = 200.0;
/// From the year down to the second.
const MAX_TIME_COLUMNS: f64 = 6.0;
const MAX_TAGS: f64 = 50.0;
/// Far above any use, and far enough below f32's largest number to be squared.
const HUGE: f64 = 1e12;

type Range = (Bound<f64>, Bound<f64>);
const SHARE: Range = (Included(0.0), Excluded(1.0));
const AT_LEAST_ZERO: Range = (Included(0.0), Unbounded);
const POSITIVE: Range = (Excluded(0.0), Unbounded);

fn from_to(lowest: f64, highest: f64) -> Range {
    (Included(lowest), Included(highest))
}

impl Spec {
    pub(super) fn check(&self) -> Result<(), Error> {
        self.check_ranges()?;
        self.check_image_ranges()?;
        self.check_conflicts()
    }

    fn check_ranges(&self) -> Result<(), Error> {
        let Self { split, model, optimizer, regularization, augmentation, .. } = self;
        let mut numbers = vec![
            ("split.validation", split.validation, SHARE),
            ("split.test", split.test, SHARE),
            ("model.ensemble", model.ensemble as f64, from_to(1.0, 64.0)),
            ("model.embedding_bins", model.embedding_bins as f64, from_to(0.0, 255.0)),
            ("optimizer.learning_rate", optimizer.learning_rate, POSITIVE),
            ("optimizer.batch_size", optimizer.batch_size as f64, from_to(1.0, HUGE)),
            ("optimizer.epochs", optimizer.epochs.into(), from_to(1.0, MAX_EPOCHS.into())),
            ("optimizer.momentum", optimizer.momentum, SHARE),
            ("optimizer.beta2", optimizer.beta2, SHARE),
            ("optimizer.averaging", optimizer.averaging, from_to(0.0, 1.0)),
            ("regularization.lambda", regularization.lambda, from_to(0.0, HUGE)),
            ("regularization.l1_ratio", regularization.l1_ratio, from_to(0.0, 1.0)),
            ("regularization.weight_decay", regularization.weight_decay, from_to(0.0, HUGE)),
            ("regularization.dropout", regularization.dropout, SHARE),
            ("regularization.label_smoothing", regularization.label_smoothing, SHARE),
            ("augmentation.noise", augmentation.noise, from_to(0.0, HUGE)),
            ("augmentation.mixup", augmentation.mixup, from_to(0.0, 1000.0)),
            ("augmentation.shift", augmentation.shift as f64, from_to(0.0, MAX_SIDE)),
            ("augmentation.rotate", augmentation.rotate, from_to(0.0, 180.0)),
            ("augmentation.erase", augmentation.erase, from_to(0.0, 1.0)),
        ];
        numbers.extend(
            model
                .hidden
                .iter()
                .map(|&units| ("model.hidden", units as f64, from_to(1.0, MAX_UNITS))),
        );
        numbers.extend(
            split.fraction.map(|share| ("split.fraction", share, (Excluded(0.0), Included(1.0)))),
        );
        numbers.extend(
            self.max_threads().map(|threads| ("threads", threads as f64, from_to(1.0, 4096.0))),
        );
        numbers.extend(
            self.time_limit_s.map(|limit| ("time_limit_s", limit, (Excluded(0.0), Included(1e9)))),
        );
        if let Some(fold) = split.fold {
            numbers.push(("split.fold.of", fold.of.into(), from_to(2.0, 1000.0)));
            numbers.push((
                "split.fold.index",
                fold.index.into(),
                (Included(0.0), Excluded(fold.of.into())),
            ));
        }
        if let Some(rule) = self.early_stopping.rule() {
            numbers.push((
                "early_stopping.patience",
                rule.patience.into(),
                (Included(1.0), Unbounded),
            ));
            numbers.push(("early_stopping.min_delta", rule.min_delta, AT_LEAST_ZERO));
        }
        match self.diagnosis.reference {
            Reference::Loss(loss) => {
                numbers.push(("diagnosis.reference.loss", loss, AT_LEAST_ZERO))
            }
            Reference::ErrorRate(rate) => {
                numbers.push(("diagnosis.reference.error_rate", rate, SHARE))
            }
            Reference::Auto | Reference::None => {}
        }
        let weights = match &self.class_weights {
            Some(ClassWeights::ByName(weights)) => weights.values().copied().collect(),
            Some(ClassWeights::InOrder(weights)) => weights.clone(),
            Some(ClassWeights::Balanced) | None => Vec::new(),
        };
        numbers.extend(
            weights
                .into_iter()
                .map(|weight| ("class_weights", weight, (Excluded(0.0), Included(HUGE)))),
        );
        for (field, value, range) in numbers {
            within(field, &format!("`{field}`"), value, range)?;
        }

        within(
            "model.hidden",
            "the number of layers",
            model.hidden.len() as f64,
            from_to(0.0, MAX_LAYERS),
        )?;
        if split.time.is_some() {
            let n_columns = split.time_columns().len() as f64;
            within(
                "split.time",
                "the number of columns",
                n_columns,
                from_to(1.0, MAX_TIME_COLUMNS),
            )?;
        }
        within("tags", "the number of tags", self.tags.len() as f64, from_to(0.0, MAX_TAGS))?;
        let labels = self
            .name
            .iter()
            .map(|name| ("name", name))
            .chain(self.tags.iter().map(|tag| ("tags", tag)));
        for (field, label) in labels {
            within(
                field,
                "the length in bytes",
                label.len() as f64,
                from_to(0.0, MAX_LABEL_BYTES),
            )?;
        }
        if ![4, 8, 16].contains(&model.embedding_width) {
            let detail = format!(
                "`model.embedding_width` must be 4, 8 or 16, but is {}",
                model.embedding_width
            );
            return Err(Error::at("model.embedding_width", "out_of_range", detail));
        }
        if let Some((name, _)) = self
            .features
            .types
            .iter()
            .find(|(_, kind)| matches!(kind, ColumnType::Empty | ColumnType::Image))
        {
            let detail =
                format!("`{name}` can be made a `number`, `category`, `datetime` or `text`");
            return Err(Error::at("features.types", "invalid_value", detail));
        }
        Ok(())
    }

    fn check_image_ranges(&self) -> Result<(), Error> {
        let conv = &self.model.conv;
        within(
            "model.conv",
            "the number of layers",
            conv.len() as f64,
            from_to(0.0, MAX_CONV_LAYERS),
        )?;
        for layer in conv {
            within("model.conv", "`channels`", layer.channels as f64, from_to(1.0, MAX_CHANNELS))?;
            within("model.conv", "`kernel`", layer.kernel as f64, from_to(1.0, MAX_KERNEL))?;
            within("model.conv", "`pool`", layer.pool as f64, from_to(1.0, MAX_SIDE))?;
            if layer.kernel.is_multiple_of(2) {
                let detail =
                    format!("`kernel` must be odd, to have a middle, but is {}", layer.kernel);
                return Err(Error::at("model.conv", "out_of_range", detail));
            }
        }
        let limits = [
            ("the height", MAX_SIDE),
            ("the width", MAX_SIDE),
            ("the number of channels", MAX_IMAGE_CHANNELS),
        ];
        for (size, (subject, most)) in self.features.image_shape.into_iter().flatten().zip(limits) {
            within("features.image_shape", subject, size as f64, from_to(1.0, most))?;
        }
        Ok(())
    }

    /// The checks that need to know whether the rows are images.
    pub(crate) fn check_for_features(&self) -> Result<(), Error> {
        let (model, changes) = (&self.model, &self.augmentation);
        let Some([height, width, _]) = self.features.image_shape else {
            let needs = "this setting needs images; for a table of pixel columns, set `features.image_shape`";
            return first_conflict(&[
                (!model.conv.is_empty(), "model.conv", needs),
                (changes.flip, "augmentation.flip", needs),
                (changes.shift > 0, "augmentation.shift", needs),
                (changes.rotate > 0.0, "augmentation.rotate", needs),
                (changes.erase > 0.0, "augmentation.erase", needs),
            ]);
        };
        first_conflict(&[
            (
                model.embedding_bins > 0,
                "model.embedding_bins",
                "embeddings are for the numbers of a table, not for images",
            ),
            (
                changes.shift >= height.min(width),
                "augmentation.shift",
                "such a shift can move the whole image out of view",
            ),
        ])
    }

    fn check_conflicts(&self) -> Result<(), Error> {
        let Self { split, optimizer, .. } = self;
        let ways = split.column.iter().chain(&split.group).count() + split.time.iter().count();
        let validation = if split.validation_dataset.is_some() || split.fold.is_some() {
            0.0
        } else {
            split.validation
        };
        let test = if split.test_dataset.is_some() { 0.0 } else { split.test };
        let held_out_uploads = [split.validation_dataset, split.test_dataset];
        first_conflict(&[
            (ways > 1, "split", "give at most one of `column`, `group` and `time`"),
            (
                split.column.is_none() && validation + test >= 1.0,
                "split.validation",
                "`validation` and `test` together leave no rows to train on",
            ),
            (
                split.fold.is_some() && split.validation_dataset.is_some(),
                "split.fold",
                "a fold is the validation rows, so it cannot go with `validation_dataset`",
            ),
            (
                held_out_uploads.contains(&Some(self.dataset)),
                "split",
                "the training dataset cannot also be the validation or test dataset",
            ),
            (
                split.test_dataset.is_some() && split.test_dataset == split.validation_dataset,
                "split.test_dataset",
                "the test dataset is sealed, so it cannot also be the validation dataset",
            ),
            (
                optimizer.kind == OptimizerKind::Adam && optimizer.momentum > 0.0,
                "optimizer.momentum",
                "`momentum` belongs to `\"kind\": \"sgd\"`; Adam has its own",
            ),
            (
                self.model.batch_norm && optimizer.batch_size < 2,
                "optimizer.batch_size",
                "batch normalisation needs at least two rows in a batch",
            ),
        ])
    }

    /// The checks that need to know the task.
    pub(crate) fn check_for_task(&self) -> Result<(), Error> {
        use super::{Metric, TargetTransform, Task};

        let (numbers, classes) = (self.task == Task::Regression, self.task == Task::Classification);
        let monitor = self.early_stopping.rule().map_or(Metric::Loss, |rule| rule.monitor);
        let of_numbers = matches!(monitor, Metric::Rmse | Metric::Mae | Metric::R2);
        let needs_classes = "this setting needs classes, but the task is regression";
        let needs_numbers =
            "this setting needs a number to predict, but the task is classification";
        let is_error_rate = matches!(self.diagnosis.reference, Reference::ErrorRate(_));
        first_conflict(&[
            (
                classes && self.target_transform == TargetTransform::Log,
                "target_transform",
                needs_numbers,
            ),
            (classes && of_numbers, "early_stopping.monitor", needs_numbers),
            (
                numbers && !of_numbers && monitor != Metric::Loss,
                "early_stopping.monitor",
                needs_classes,
            ),
            (numbers && self.positive_class.is_some(), "positive_class", needs_classes),
            (numbers && self.class_weights.is_some(), "class_weights", needs_classes),
            (
                numbers && self.regularization.label_smoothing > 0.0,
                "regularization.label_smoothing",
                needs_classes,
            ),
            (numbers && is_error_rate, "diagnosis.reference.error_rate", needs_classes),
            (
                monitor == Metric::WeightedLoss && self.class_weights.is_none(),
                "early_stopping.monitor",
                "`weighted_loss` needs `class_weights`",
            ),
            (
                self.regularization.weight_decay * self.optimizer.learning_rate > 1.0
                    && self.optimizer.learning_rate <= 1.0,
                "regularization.weight_decay",
                "`weight_decay` times `learning_rate` is the share of a weight that a step removes, so it must be at most 1",
            ),
        ])
    }
}

fn first_conflict(conflicts: &[(bool, &str, &str)]) -> Result<(), Error> {
    match conflicts.iter().find(|(is_present, ..)| *is_present) {
        Some((_, field, detail)) => Err(Error::at(field, "conflicting_settings", *detail)),
        None => Ok(()),
    }
}

fn within(field: &str, subject: &str, value: f64, range: Range) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    let describe = |bound, included, excluded| match bound {
        Included(edge) => Some(format!("{included} {edge}")),
        Excluded(edge) => Some(format!("{excluded} {edge}")),
        Unbounded => None,
    };
    // A bound that only keeps the arithmetic finite would distract from the one that was crossed.
    let upper = if value < HUGE && range.1 == Included(HUGE) { Unbounded } else { range.1 };
    let limits: Vec<_> =
        [describe(range.0, "at least", "above"), describe(upper, "at most", "below")]
            .into_iter()
            .flatten()
            .collect();
    Err(Error::at(
        field,
        "out_of_range",
        format!(
            "{subject} must be {}, but is {}",
            limits.join(" and "),
            format!("{value:?}").trim_end_matches(".0")
        ),
    ))
}
