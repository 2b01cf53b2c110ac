//! Which rows train, validate and test.
//!
//! Every kind of split puts the rows in one sequence and cuts pieces off its front, test rows first.
//! The test rows of a stored job are found by doing this again, so the sequences never change.

use fitwell_dataset::{ColumnType, MISSING, Table};

use crate::error::{counted, find_column};
use crate::random::{Key, Purpose};
use crate::spec::{Fold, Spec, Task};
use crate::{Error, Warning};

/// One in this many training rows is set aside as `train_dev`, up to [`MAX_TRAIN_DEV_ROWS`].
const TRAIN_DEV_DIVISOR: usize = 8;
const MAX_TRAIN_DEV_ROWS: usize = 20_000;

/// Rows of the main dataset, each part in file order.
#[derive(Debug, Default)]
pub struct Parts {
    pub train: Vec<u32>,
    pub train_dev: Vec<u32>,
    pub validation: Vec<u32>,
    pub test: Vec<u32>,
}

/// Rows by rising key. A cut never parts equal keys.
struct Sequence(Vec<(f64, u32)>);

impl Sequence {
    fn new(rows: impl Iterator<Item = (f64, u32)>) -> Self {
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Self(rows)
    }

    /// Every stretch of it has the classes in proportion. One row of each class comes last of all,
    /// so that no class is left without a training row.
    fn stratified(
        rows: impl Iterator<Item = u32>,
        class_of: &dyn Fn(u32) -> usize,
        key: Key,
    ) -> Self {
        // Each row is its class, its key and its number. As one integer they sort several times as
        // fast as a tuple does, and a key is not negative, so its bits have its order.
        let sort = |rows: &mut [(u32, f64, u32)]| {
            rows.sort_unstable_by_key(|&(class, key, row)| {
                u128::from(class) << 96 | u128::from(key.to_bits()) << 32 | u128::from(row)
            })
        };
        let drawn = |row: u32| (class_of(row) as u32, key.with(row as usize).unit(), row);
        let mut rows: Vec<_> = rows.map(drawn).collect();
        sort(&mut rows);
        if rows.last().is_some_and(|&(class, ..)| class > 0) {
            for of_class in rows.chunk_by_mut(|a, b| a.0 == b.0) {
                let size = of_class.len();
                for (seen, (class, draw, _)) in (1..).zip(of_class) {
                    // The draw breaks ties between classes of one size.
                    let place = (seen as f64 - 0.5 + (*draw - 0.5) * 1e-3) / size as f64;
                    (*class, *draw) = (0, if seen == size { 1.0 + *draw } else { place });
                }
            }
            sort(&mut rows);
        }
        Self(rows.into_iter().map(|(_, key, row)| (key, row)).collect())
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    /// Cuts at the boundary between keys that is nearest to `count` rows, other than the very front.
    fn take(&mut self, count: usize) -> Vec<u32> {
        let Some(&(key, _)) = self.0.get(count).filter(|_| count > 0) else {
            return self.0.drain(..count.min(self.len())).map(|(_, row)| row).collect();
        };
        let (before, after) =
            (self.0.partition_point(|row| row.0 < key), self.0.partition_point(|row| row.0 <= key));
        let is_before_better =
            before > 0 && (count - before <= after - count || after == self.len());
        self.0.drain(..if is_before_better { before } else { after }).map(|(_, row)| row).collect()
    }

    fn take_below(&mut self, key: f64) -> Vec<u32> {
        self.take(self.0.partition_point(|row| row.0 < key))
    }

    fn rows(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|&(_, row)| row)
    }
}

/// `labels` is NaN for a row that takes no part.
pub fn split(
    spec: &Spec,
    table: &Table,
    labels: &[f64],
    warnings: &mut Vec<Warning>,
) -> Result<Parts, Error> {
    let (settings, key) = (&spec.split, Key::new(spec.split.seed, Purpose::Split));
    let class_of = |row: u32| {
        if spec.task == Task::Classification { labels[row as usize] as usize } else { 0 }
    };
    let labelled = (0..labels.len() as u32).filter(|&row| !labels[row as usize].is_nan());
    let mut rest = match (&settings.group, &settings.time) {
        (Some(group), _) => by_group(table, group, labelled, key)?,
        (_, Some(time)) => latest_first(table, time, labelled, warnings)?,
        _ => Sequence::stratified(labelled, &class_of, key),
    };

    let mut parts = Parts::default();
    let test = if settings.test_dataset.is_some() { 0.0 } else { settings.test };
    let validates_elsewhere = settings.validation_dataset.is_some() || settings.fold.is_some();
    let validation = if validates_elsewhere { 0.0 } else { settings.validation };
    if let Some(column) = &settings.column {
        take_as_marked(table, column, validation > 0.0, &mut rest, &mut parts)?;
        // Image sets mostly come with only `train` and `test` folders, and have no column to edit.
        if parts.validation.is_empty() && table.pixel_format().is_some() {
            parts.validation = rest.take((validation * rest.len() as f64).ceil() as usize);
        }
    } else if settings.group.is_some() {
        parts.test = rest.take_below(test);
        parts.validation = rest.take_below(test + validation);
    } else {
        let rows = rest.len() as f64;
        let count = |share: f64| ((share * rows).round() as usize).max(usize::from(share > 0.0));
        parts.test = rest.take(count(test));
        parts.validation = rest.take(count(validation));
    }
    if let Some(fold) = settings.fold {
        parts.validation = take_fold(spec, fold, &mut rest, &class_of);
    }

    let needs_train_dev = spec.has_validation()
        && (settings.time.is_some()
            || settings.validation_dataset.is_some()
            || spec.stops_on_train_dev());
    if settings.group.is_none() && (needs_train_dev || settings.fraction.is_some()) {
        rest = Sequence::stratified(rest.rows(), &class_of, key.with(usize::MAX));
    }
    if needs_train_dev {
        parts.train_dev = rest.take((rest.len() / TRAIN_DEV_DIVISOR).clamp(1, MAX_TRAIN_DEV_ROWS));
    }
    if let Some(fraction) = settings.fraction {
        rest.take(rest.len() - (rest.len() as f64 * fraction).round() as usize);
    }
    parts.train = rest.rows().collect();
    if let Some(round) = settings.bootstrap {
        let (key, pool) =
            (Key::new(settings.seed, Purpose::Bootstrap).with(round as usize), &parts.train);
        parts.train = (0..pool.len())
            .map(|draw| pool[(key.with(draw).unit() * pool.len() as f64) as usize])
            .collect();
    }
    for part in [&mut parts.train, &mut parts.train_dev, &mut parts.validation, &mut parts.test] {
        part.sort_unstable();
    }
    check_sizes(spec, &parts)?;
    Ok(parts)
}

/// A group's key is a hash of its value, so it keeps its side when the file grows.
fn by_group(
    table: &Table,
    name: &str,
    rows: impl Iterator<Item = u32>,
    key: Key,
) -> Result<Sequence, Error> {
    let groups = table.labels(find_column(table, "split.group", name)?)?;
    let key_of =
        |group: &String| Key(xxhash_rust::xxh3::xxh3_64_with_seed(group.as_bytes(), key.0)).unit();
    let keys: Vec<f64> = groups.levels.iter().map(key_of).collect();
    Ok(Sequence::new(rows.map(|row| match groups.codes[row as usize] {
        MISSING => (key.with(row as usize).unit(), row),
        group => (keys[group as usize], row),
    })))
}

fn latest_first(
    table: &Table,
    name: &str,
    rows: impl Iterator<Item = u32>,
    warnings: &mut Vec<Warning>,
) -> Result<Sequence, Error> {
    let column = find_column(table, "split.time", name)?;
    if !matches!(table.columns()[column].kind, ColumnType::Number | ColumnType::Datetime) {
        return Err(Error::at(
            "split.time",
            "invalid_split",
            format!("`{name}` holds neither dates nor numbers"),
        ));
    }
    let times = table.numbers(column)?;
    let (dated, undated): (Vec<u32>, Vec<u32>) =
        rows.partition(|&row| !times[row as usize].is_nan());
    if !undated.is_empty() {
        let detail = format!(
            "Left out {} with no `{name}`, since they could be from any time.",
            counted(undated.len(), "row")
        );
        warnings.push(Warning::new("undated_rows", detail));
    }
    Ok(Sequence::new(dated.into_iter().map(|row| (-times[row as usize], row))))
}

/// Without `validates`, the rows marked `validation` stay with the training rows.
fn take_as_marked(
    table: &Table,
    name: &str,
    validates: bool,
    rest: &mut Sequence,
    parts: &mut Parts,
) -> Result<(), Error> {
    let marks = table.labels(find_column(table, "split.column", name)?)?;
    let levels: Vec<_> = marks.levels.iter().map(|mark| mark.to_lowercase()).collect();
    let mut wrong: Option<(u32, &str)> = None;
    rest.0.retain(|&(_, row)| {
        match levels.get(marks.codes[row as usize] as usize).map_or("", String::as_str) {
            "train" => return true,
            "validation" if !validates => return true,
            "validation" => parts.validation.push(row),
            "test" => parts.test.push(row),
            other => wrong = wrong.into_iter().chain([(row, other)]).min(),
        }
        false
    });
    wrong.map_or(Ok(()), |(row, mark)| {
        let found = if mark.is_empty() { "is empty".to_owned() } else { format!("has `{mark}`") };
        let detail = format!(
            "`{name}` must hold `train`, `validation` or `test`, but row {} {found}",
            row + 1
        );
        Err(Error::at("split.column", "invalid_split", detail))
    })
}

fn take_fold(
    spec: &Spec,
    fold: Fold,
    rest: &mut Sequence,
    class_of: &dyn Fn(u32) -> usize,
) -> Vec<u32> {
    let (index, folds) = (fold.index as usize, fold.of as usize);
    if spec.split.time.is_some() {
        // Time is cut into one more stretch than there are folds; each trains on all before its own.
        let mut latest = Vec::new();
        for stretches in (index + 2..=folds + 1).rev() {
            latest = rest.take(rest.len() / stretches);
        }
        return latest;
    }
    if spec.split.group.is_some() {
        let mut unseen = Sequence(rest.0.clone());
        let mut taken = Vec::new();
        for left in (folds - index..=folds).rev() {
            taken = unseen.take(unseen.len() / left);
        }
        let end = rest.len() - unseen.len();
        rest.0.drain(end - taken.len()..end);
        return taken;
    }
    // Dealing the rows out class by class stratifies every fold.
    rest.0.sort_by_key(|&(_, row)| class_of(row));
    let mut dealt = (0..folds).cycle();
    rest.0.extract_if(.., |_| dealt.next() == Some(index)).map(|(_, row)| row).collect()
}

fn check_sizes(spec: &Spec, parts: &Parts) -> Result<(), Error> {
    let settings = &spec.split;
    let lacks_validation = parts.validation.is_empty()
        && spec.has_validation()
        && settings.validation_dataset.is_none();
    let lacking = match (parts.train.len() < 2, lacks_validation) {
        (true, _) => {
            format!("{} to train on, and at least 2 are needed", counted(parts.train.len(), "row"))
        }
        (_, true) => "no rows to validate on".to_owned(),
        _ => return Ok(()),
    };
    let advice = match (&settings.column, &settings.group, &settings.time) {
        _ if settings.fraction.is_some() && !lacks_validation => {
            "`fraction` is too small".to_owned()
        }
        (Some(column), ..) => format!("mark more rows in `{column}`, or set `validation` to 0"),
        (_, Some(group), _) => {
            format!("`{group}` has too few groups for this `seed` and these shares")
        }
        (.., Some(time)) => format!("`{time}` has too few different times"),
        _ => "the dataset has too few labelled rows".to_owned(),
    };
    Err(Error::at("split", "too_few_rows", format!("the split leaves {lacking}: {advice}")))
}
