//! Which rows train, validate and test.
//!
//! Every kind of split puts the rows in one sequence and cuts pieces off its front, test rows first.
//! The test rows of a stored job are found by doing this again, so the sequences never change.

use fitwell_dataset::{MISSING, Table, side_named};

use super::copies;
use super::rows::labelled;
use super::time::row_times;
use crate::Warning;
use crate::base::error::{Error, counted, find_column, listed};
use crate::base::random::{Key, Purpose};
use crate::spec::{Fold, Spec, SplitBy, Task};

/// One in this many training rows is set aside as `train_dev`, up to [`MAX_TRAIN_DEV_ROWS`].
const TRAIN_DEV_DIVISOR: usize = 8;
const MAX_TRAIN_DEV_ROWS: usize = 20_000;
/// A split is rotated at most this often, and its training rows cut into at most so many pieces.
pub const MAX_ROTATIONS: usize = 4;
const MAX_PIECES: usize = TRAIN_DEV_DIVISOR - 1;

/// Rows of the main dataset, each part in file order.
#[derive(Clone, Debug, Default)]
pub struct Parts {
    pub train: Vec<u32>,
    pub train_dev: Vec<u32>,
    pub validation: Vec<u32>,
    pub test: Vec<u32>,
    /// For each row of the table, a number that it shares with those that must be on its side. Empty
    /// if every row is on its own.
    pub groups: Vec<u32>,
}

impl Parts {
    /// As far as it shows here: a validation upload may turn out to have rows enough.
    pub fn may_want_folds(&self) -> bool {
        let held_out = if self.train_dev.is_empty() { &self.validation } else { &self.train_dev };
        let groups = held_out.iter().filter_map(|&row| self.groups.get(row as usize));
        wants_folds(
            self.train.len(),
            held_out.len(),
            std::collections::BTreeSet::from_iter(groups).len(),
        )
    }
}

/// Whether one split is much luck, and more folds would cost no more than some seconds.
pub fn wants_folds(train_rows: usize, held_out_rows: usize, held_out_groups: usize) -> bool {
    const ENOUGH_ROWS: usize = 300;
    const ENOUGH_GROUPS: usize = 100;
    const MAX_TRAIN_ROWS: usize = 30_000;
    let are_few = held_out_rows < ENOUGH_ROWS || (1..ENOUGH_GROUPS).contains(&held_out_groups);
    are_few && train_rows <= MAX_TRAIN_ROWS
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
    let class_of = class_of(spec, labels);
    let mut parts = Parts::default();
    let rows = labelled(labels);
    let mut rest = match settings.time_columns() {
        [] => shuffled(spec, table, labels, &rows, &mut parts.groups)?,
        names => latest_first(table, names, &rows, warnings)?,
    };
    drop(rows);
    let is_grouped = !parts.groups.is_empty();

    let test = if settings.test_dataset.is_some() { 0.0 } else { settings.test };
    let validates_elsewhere = settings.validation_dataset.is_some() || settings.fold.is_some();
    let validation = if validates_elsewhere { 0.0 } else { settings.validation };
    if let Some(column) = &settings.column {
        take_as_marked(table, column, validation > 0.0, &mut rest, &mut parts)?;
        if is_grouped {
            warnings.extend(drop_copies_of_held_out(&mut rest, &parts));
        }
        // Many sets come with only `train` and `test`.
        if parts.validation.is_empty() {
            parts.validation = rest.take((validation * rest.len() as f64).ceil() as usize);
        }
    } else if settings.group.is_some() {
        parts.test = rest.take_below(test);
        parts.validation = rest.take_below(test + validation);
        // Of a few groups, none may have fallen to validation.
        if parts.validation.is_empty() {
            parts.validation = rest.take((validation * rest.len() as f64).ceil() as usize);
        }
    } else {
        let rows = rest.len() as f64;
        let count = |share: f64| ((share * rows).round() as usize).max(usize::from(share > 0.0));
        parts.test = rest.take(count(test));
        parts.validation = rest.take(count(validation));
    }
    if let Some(fold) = settings.fold {
        parts.validation = take_fold(spec, fold, is_grouped, &mut rest, &class_of);
    }

    let needs_train_dev =
        spec.has_validation() && (settings.may_shift() || spec.stops_on_train_dev());
    if !is_grouped && (needs_train_dev || settings.fraction.is_some()) {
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

/// For cross-validation: the spec's own split, then splits like it in which other training rows take the place of its
/// held-out rows, each at most once. The test rows take no part.
pub fn rotations(spec: &Spec, table: &Table, labels: &[f64]) -> Result<Vec<Parts>, Error> {
    let own = split(spec, table, labels, &mut Vec::new())?;
    let may_shift = spec.split.may_shift();
    let held_out = if may_shift { &own.train_dev } else { &own.validation };
    let n_pieces = (own.train.len() as f64 / held_out.len() as f64).round() as usize;
    let n_pieces = n_pieces.clamp(if own.groups.is_empty() { 1 } else { 3 }, MAX_PIECES);
    let mut rest = shuffled(spec, table, labels, &own.train, &mut Vec::new())?;
    let mut all = vec![own.clone()];
    for n_left in (1..=n_pieces).rev().take(MAX_ROTATIONS) {
        let mut piece = rest.take(rest.len() / n_left);
        piece.sort_unstable();
        let mut parts = own.clone();
        parts.train.retain(|row| piece.binary_search(row).is_err());
        parts.train.extend(held_out);
        parts.train.sort_unstable();
        if !piece.is_empty() && parts.train.len() >= 2 {
            *(if may_shift { &mut parts.train_dev } else { &mut parts.validation }) = piece;
            all.push(parts);
        }
    }
    Ok(all)
}

fn class_of<'a>(spec: &'a Spec, labels: &'a [f64]) -> impl Fn(u32) -> usize + 'a {
    |row| if spec.task == Task::Classification { labels[row as usize] as usize } else { 0 }
}

/// `rows` in random order. Those that must stay together have one key, and one number in `groups`.
fn shuffled(
    spec: &Spec,
    table: &Table,
    labels: &[f64],
    rows: &[u32],
    groups: &mut Vec<u32>,
) -> Result<Sequence, Error> {
    let (settings, key) = (&spec.split, Key::new(spec.split.seed, Purpose::Split));
    if let Some(name) = &settings.group {
        return by_group(table, name, rows, key, groups);
    }
    let class_of = class_of(spec, labels);
    if settings.by != SplitBy::Copies || settings.time.is_some() {
        return Ok(Sequence::stratified(rows.iter().copied(), &class_of, key));
    }
    let skipped = [&*spec.target, settings.column.as_ref().unwrap_or(&spec.target)];
    *groups = copies::originals(table, &skipped, rows)?;
    let originals = rows.iter().copied().filter(|&row| groups[row as usize] == row);
    let mut keys = vec![0.0; table.rows()];
    for (key, row) in Sequence::stratified(originals, &class_of, key).0 {
        keys[row as usize] = key;
    }
    Ok(Sequence::new(rows.iter().map(|&row| (keys[groups[row as usize] as usize], row))))
}

/// A group's key is a hash of its value, so it keeps its side when the file grows.
fn by_group(
    table: &Table,
    name: &str,
    rows: &[u32],
    key: Key,
    groups: &mut Vec<u32>,
) -> Result<Sequence, Error> {
    let labels = table.labels(find_column(table, "split.group", name)?)?;
    let key_of =
        |group: &String| Key(xxhash_rust::xxh3::xxh3_64_with_seed(group.as_bytes(), key.0)).unit();
    let keys: Vec<f64> = labels.levels.iter().map(key_of).collect();
    let alone = (keys.len() as u32..).zip(&labels.codes);
    *groups = alone.map(|(own, &code)| if code == MISSING { own } else { code }).collect();
    Ok(Sequence::new(rows.iter().map(|&row| match labels.codes[row as usize] {
        MISSING => (key.with(row as usize).unit(), row),
        group => (keys[group as usize], row),
    })))
}

/// A column of sides may have put a row's copies on several. The held-out ones stay.
fn drop_copies_of_held_out(rest: &mut Sequence, parts: &Parts) -> Option<Warning> {
    let group_of = |row: u32| parts.groups[row as usize] as usize;
    let (mut is_held_out, n_before) = (vec![false; parts.groups.len()], rest.len());
    parts.validation.iter().chain(&parts.test).for_each(|&row| is_held_out[group_of(row)] = true);
    rest.0.retain(|&(_, row)| !is_held_out[group_of(row)]);
    (rest.len() < n_before).then(|| {
        let rows = counted(n_before - rest.len(), "training row");
        Warning::new("copied_rows", format!("Left out {rows} with a copy among the held-out rows."))
    })
}

fn latest_first(
    table: &Table,
    names: &[String],
    rows: &[u32],
    warnings: &mut Vec<Warning>,
) -> Result<Sequence, Error> {
    let times = row_times(table, names)?;
    let (dated, undated): (Vec<u32>, Vec<u32>) =
        rows.iter().partition(|&&row| !times[row as usize].is_nan());
    if !undated.is_empty() {
        let detail = format!(
            "Left out {} with no {}, since they could be from any time.",
            counted(undated.len(), "row"),
            listed(names)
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
    let levels: Vec<_> = marks.levels.iter().map(|mark| side_named(mark).unwrap_or(mark)).collect();
    let mut wrong: Option<(u32, &str)> = None;
    rest.0.retain(|&(_, row)| {
        match levels.get(marks.codes[row as usize] as usize).copied().unwrap_or_default() {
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
    is_grouped: bool,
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
    if is_grouped {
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
        (.., Some(_)) => format!("{} has too few different times", listed(settings.time_columns())),
        _ => "the dataset has too few labelled rows".to_owned(),
    };
    Err(Error::at("split", "too_few_rows", format!("the split leaves {lacking}: {advice}")))
}
