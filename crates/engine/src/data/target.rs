//! What is being predicted: the task, the classes, and each row's label.

use std::collections::BTreeMap;

use fitwell_dataset::{ColumnType, MISSING, Reading, Table};
use serde::{Deserialize, Serialize};

use super::sources::Sources;
use crate::Warning;
use crate::base::error::{Error, counted, did_you_mean, find_column, listed};
use crate::features::columns::{check_notation, numbers};
use crate::loss::kind::Loss;
use crate::spec::{ClassWeights, Spec, TargetTransform, Task};

const MAX_CLASSES: usize = 1000;
const MAX_TARGET: f64 = 1e140;
/// A target of at most this many different whole numbers is taken for classes.
const MAX_GUESSED_CLASSES: usize = 20;
/// More than this many are a count if one is over `UNEVEN` times as common as another.
const MAX_UNEVEN_CLASSES: usize = 10;
const UNEVEN: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub reading: Reading,
    /// Sorted. None for a regression.
    pub classes: Vec<String>,
    pub log: bool,
    /// A regression's network predicts (label − mean) / standard deviation.
    pub mean: f64,
    #[serde(rename = "deviation")]
    pub std_dev: f64,
}

/// Each row's class number or value (its logarithm under `log`); NaN where it has none.
pub struct RowLabels {
    pub values: Vec<f64>,
    /// Classes that the target does not have. Their rows count as unlabelled.
    pub unknown: Vec<String>,
}

/// Settles `task: "auto"`.
pub fn settle_task(spec: &Spec, table: &Table, warnings: &mut Vec<Warning>) -> Result<Task, Error> {
    let column = find_column(table, "target", &spec.target)?;
    let (name, kind) = (
        &spec.target,
        spec.features.types.get(&spec.target).unwrap_or(&table.columns()[column].kind),
    );
    match (spec.task, kind) {
        (_, ColumnType::Empty) => {
            Err(Error::at("target", "empty_target", format!("`{name}` has no values")))
        }
        (_, ColumnType::Image) => Err(Error::at(
            "target",
            "invalid_target",
            "an image set needs no `target`: it is `label`",
        )),
        (Task::Classification | Task::Regression, _) => Ok(spec.task),
        (Task::Auto, ColumnType::Category | ColumnType::Text) => Ok(Task::Classification),
        (Task::Auto, ColumnType::Datetime) => {
            let detail = format!(
                "`{name}` holds dates; set `task` to `regression` to predict them as Unix seconds"
            );
            Err(Error::at("target", "invalid_target", detail))
        }
        (Task::Auto, ColumnType::Number) if spec.target_transform == TargetTransform::Log => {
            Ok(Task::Regression)
        }
        (Task::Auto, ColumnType::Number) => {
            let mut distinct: BTreeMap<u64, usize> = BTreeMap::new();
            for value in table.numbers(column)?.iter().filter(|value| !value.is_nan()) {
                *distinct.entry((value + 0.0).to_bits()).or_default() += 1;
                if value.fract() != 0.0 || distinct.len() > MAX_GUESSED_CLASSES {
                    return Ok(Task::Regression);
                }
            }
            let counts = || distinct.values().copied();
            let repeats = counts().sum::<usize>() >= 2 * distinct.len();
            let is_uneven = counts().max() > counts().min().map(|rarest| UNEVEN * rarest);
            let is_count =
                is_uneven && (distinct.len() > MAX_UNEVEN_CLASSES || tails_off(&distinct));
            let (task, taken, other) = match repeats && !is_count {
                true => (Task::Classification, "classes", "regression"),
                false => (Task::Regression, "a quantity", "classification"),
            };
            let values = counted(distinct.len(), "different whole number");
            let detail = format!(
                "`{name}` holds {values}, which were taken for {taken}. Set `task` to `{other}` if that is wrong."
            );
            warnings.push(Warning::new("task_guessed", detail));
            Ok(task)
        }
    }
}

/// Whether the values run 0, 1, 2, … and are ever rarer past the commonest, as a count's are.
/// `rows_of` is keyed by the values' bits, which for those from 0 up have their order.
fn tails_off(rows_of: &BTreeMap<u64, usize>) -> bool {
    let values: Vec<f64> = rows_of.keys().map(|&bits| f64::from_bits(bits)).collect();
    let rows: Vec<f64> = rows_of.values().map(|&rows| rows as f64).collect();
    // Classes are numbered from 1 as often as from 0, so from 1 it takes a longer tail.
    let has_count_values =
        values.starts_with(&[0.0, 1.0, 2.0]) || values.starts_with(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let commonest =
        (0..rows.len()).fold(0, |best, at| if rows[at] > rows[best] { at } else { best });
    let (head, tail) = (&rows[..=commonest], &rows[commonest..]);
    // Within the noise of two Poisson counts.
    let is_no_more = |a: f64, b: f64| a - b <= 2.0 * (a + b).sqrt();
    // Three values may as well be `low`, `middle` and `high`, unless the last is very rare.
    let fall = if rows.len() == 3 { 20.0 } else { UNEVEN as f64 };
    has_count_values
        && values.iter().all(|&value| value >= 0.0)
        && tail.len() >= 3
        && tail[0] >= fall * tail[tail.len() - 1]
        && head.windows(2).all(|pair| is_no_more(pair[0], pair[1]))
        && tail.windows(2).all(|pair| is_no_more(pair[1], pair[0]))
}

impl Target {
    /// Not yet standardised. The classes are those of every upload, so that any row can be scored.
    pub fn new(spec: &Spec, sources: &Sources) -> Result<Self, Error> {
        let mut reading = sources.main.reading(find_column(&sources.main, "target", &spec.target)?);
        let mut classes = Vec::new();
        if spec.task == Task::Classification {
            reading.kind = ColumnType::Category;
            for (field, table) in sources.with_fields() {
                classes.extend(
                    table.labels_as(find_column(table, field, &spec.target)?, &reading)?.levels,
                );
            }
            classes.sort();
            classes.dedup();
            check_class_count(&spec.target, &classes, sources.main.rows())?;
        }
        Ok(Self {
            reading,
            classes,
            log: spec.target_transform == TargetTransform::Log,
            mean: 0.0,
            std_dev: 1.0,
        })
    }

    pub fn loss(&self) -> Loss {
        match self.classes.len() {
            0 => Loss::Regression,
            2 => Loss::Binary,
            classes => Loss::Multiclass(classes),
        }
    }

    /// `field` is the setting that brought `table`.
    pub fn labels(&self, table: &Table, field: &str) -> Result<RowLabels, Error> {
        let (name, column) = (&self.reading.name, find_column(table, field, &self.reading.name)?);
        if self.classes.is_empty() {
            check_notation(table, column, field, &self.reading)?;
            let mut values =
                numbers(table, column, &self.reading, field, &mut Vec::new())?.into_owned();
            if let Some(row) =
                values.iter().position(|value| value.abs() > MAX_TARGET).filter(|_| !self.log)
            {
                let detail = format!(
                    "row {} has a `{name}` of {:e}, whose square no loss can hold",
                    row + 1,
                    values[row]
                );
                return Err(Error::at("target", "invalid_target", detail));
            }
            if self.log {
                if let Some(row) = values.iter().position(|&value| value <= 0.0) {
                    let detail = format!(
                        "`log` needs every `{name}` above 0, but row {} has {}",
                        row + 1,
                        values[row]
                    );
                    return Err(Error::at("target_transform", "invalid_target", detail));
                }
                values.iter_mut().for_each(|value| *value = value.ln());
            }
            return Ok(RowLabels { values, unknown: Vec::new() });
        }
        let labels = table.labels_as(column, &self.reading)?;
        let classes: Vec<_> =
            labels.levels.iter().map(|label| self.classes.binary_search(label).ok()).collect();
        let class_of = |code: u32| if code == MISSING { None } else { classes[code as usize] };
        let values =
            labels.codes.iter().map(|&code| class_of(code).map_or(f64::NAN, |class| class as f64));
        let unknown = labels.levels.iter().zip(&classes).filter(|(_, class)| class.is_none());
        Ok(RowLabels {
            values: values.collect(),
            unknown: unknown.map(|(label, _)| label.clone()).collect(),
        })
    }

    /// Tells that `count` rows have no label. `place` is empty, or " of" and the upload.
    pub fn unlabelled(&self, count: usize, place: &str) -> Option<Warning> {
        let (rows, name) = (counted(count, "row"), &self.reading.name);
        (count > 0).then(|| {
            Warning::new("unlabelled_rows", format!("Left out {rows}{place} with no `{name}`."))
        })
    }

    /// The label as the network's loss takes it.
    pub fn encode(&self, label: f64) -> f32 {
        ((label - self.mean) / self.std_dev) as f32
    }

    /// A regression's output in the target's own units.
    pub fn decode(&self, output: f32) -> f64 {
        let value = f64::from(output) * self.std_dev + self.mean;
        if self.log { value.exp() } else { value }
    }

    /// The class that the setting `field` names.
    pub fn find_class(&self, field: &str, name: &str) -> Result<usize, Error> {
        // The JSON values 1 and true stand for classes spelled `1.0` and `True` too.
        let is_alike = |class: &String| {
            class.eq_ignore_ascii_case(name)
                || class.parse::<f64>().is_ok_and(|number| name.parse() == Ok(number))
        };
        let exact = self.classes.iter().position(|class| class == name);
        exact.or_else(|| self.classes.iter().position(is_alike)).ok_or_else(|| {
            let hint = did_you_mean(name, self.classes.iter().map(String::as_str));
            Error::at(
                field,
                "unknown_class",
                format!("`{name}` is not one of {}{hint}", listed(&self.classes)),
            )
        })
    }

    /// Of two classes, the one that says yes, or else the rarer in `labels`. Those are of the whole file, so
    /// that every fold and seed speaks of the same class.
    pub fn default_positive(&self, labels: &[f64]) -> Option<String> {
        let counts = self.count_classes(labels.iter().copied().filter(|label| !label.is_nan()));
        let [first, second] = counts[..] else { return None };
        Some(self.classes[self.affirmative_class().unwrap_or(usize::from(second <= first))].clone())
    }

    /// Of two classes such as 0 and 1, or `no` and `yes`, the one that says yes.
    fn affirmative_class(&self) -> Option<usize> {
        const PAIRS: [[&str; 2]; 7] = [
            ["0", "1"],
            ["-1", "1"],
            ["false", "true"],
            ["f", "t"],
            ["no", "yes"],
            ["n", "y"],
            ["negative", "positive"],
        ];
        let find = |name| self.find_class("", name).ok();
        PAIRS.into_iter().find_map(|[no, yes]| find(no).and(find(yes)))
    }

    /// How many of `labels` each class has.
    pub fn count_classes(&self, labels: impl Iterator<Item = f64>) -> Vec<usize> {
        let mut counts = vec![0; self.classes.len()];
        if !counts.is_empty() {
            labels.for_each(|class| counts[class as usize] += 1);
        }
        counts
    }

    /// A weight for each class, scaled so that the training rows weigh 1 on average; or none.
    pub fn class_weights(
        &self,
        setting: Option<&ClassWeights>,
        counts: &[usize],
    ) -> Result<Vec<f32>, Error> {
        let weights = match setting {
            None => return Ok(Vec::new()),
            Some(ClassWeights::Balanced) => {
                counts.iter().map(|&count| 1.0 / count.max(1) as f64).collect()
            }
            Some(ClassWeights::InOrder(weights)) if weights.len() == counts.len() => {
                weights.clone()
            }
            Some(ClassWeights::InOrder(weights)) => {
                let detail = format!(
                    "{} for the {} classes {}",
                    counted(weights.len(), "weight"),
                    counts.len(),
                    listed(&self.classes)
                );
                return Err(Error::at("class_weights", "invalid_value", detail));
            }
            Some(ClassWeights::ByName(named)) => {
                let mut weights = vec![1.0; counts.len()];
                for (name, weight) in named {
                    weights[self.find_class("class_weights", name)?] = *weight;
                }
                weights
            }
        };
        let total: f64 =
            weights.iter().zip(counts).map(|(weight, &count)| weight * count as f64).sum();
        let rows = counts.iter().sum::<usize>() as f64;
        Ok(weights.iter().map(|weight| (weight * rows / total) as f32).collect())
    }
}

fn check_class_count(name: &str, classes: &[String], rows: usize) -> Result<(), Error> {
    let count = classes.len();
    if count < 2 {
        let detail = format!(
            "`{name}` has only one class, {}, so there is nothing to tell apart",
            listed(classes)
        );
        return Err(Error::at("target", "one_class", detail));
    }
    if count > MAX_CLASSES || (count > MAX_GUESSED_CLASSES && 2 * count > rows) {
        let detail = format!(
            "`{name}` has {count} different values in {rows} rows. A class needs several rows, and the limit is \
             {MAX_CLASSES} classes; for a quantity, set `task` to `regression`"
        );
        return Err(Error::at("target", "too_many_classes", detail));
    }
    Ok(())
}
