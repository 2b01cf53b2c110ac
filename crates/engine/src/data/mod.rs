//! From tables to what training reads. Everything learned here comes from the training rows alone.

pub(crate) mod copies;
pub(crate) mod encoder;
pub(crate) mod features;
pub(crate) mod fit;
pub(crate) mod images;
pub(crate) mod likeness;
pub(crate) mod seen;
pub(crate) mod split;
pub(crate) mod target;
pub(crate) mod time;

use std::sync::{Arc, OnceLock};

use fitwell_dataset::Table;
use rand::seq::SliceRandom;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::network::{Architecture, Records};
use crate::random::{Key, Purpose};
use crate::spec::Spec;
use crate::{Error, Warning};
use encoder::Encoder;
use seen::Seen;
use split::Parts;
use target::Target;

/// With no validation rows to match, each epoch scores this many training rows.
const REFIT_SAMPLE_ROWS: usize = 10_000;
/// Labels, row numbers, sort keys and losses, at their peak.
pub(crate) const BOOKKEEPING_BYTES_PER_ROW: usize = 32;
/// Under a time split the validation rows are this many clusters, numbered from the earliest.
pub(crate) const TIME_STRETCHES: usize = 20;

/// The uploads that a job names.
#[derive(Clone)]
pub struct Sources {
    pub main: Arc<Table>,
    pub validation: Option<Arc<Table>>,
    pub test: Option<Arc<Table>>,
}

impl Sources {
    /// At least as many as a job trains and validates on.
    pub fn rows(&self) -> usize {
        self.main.rows() + self.validation.as_ref().map_or(0, |table| table.rows())
    }

    /// The memory that it takes to check a job against them, or to split them again.
    pub fn splitting_bytes(&self) -> u64 {
        self.with_fields().map(|(_, table)| splitting_bytes(table)).sum()
    }

    /// Each table with the setting that names it.
    pub(crate) fn with_fields(&self) -> impl Iterator<Item = (&'static str, &Table)> {
        let tables = [
            ("dataset", Some(&self.main)),
            ("split.validation_dataset", self.validation.as_ref()),
            ("split.test_dataset", self.test.as_ref()),
        ];
        tables.into_iter().filter_map(|(field, table)| Some((field, &**table?)))
    }
}

/// The split and encoded rows, which jobs with one [`Spec::data_key`] share. No test row is here.
pub struct Data {
    pub(crate) encoder: Encoder,
    pub(crate) target: Target,
    pub(crate) records: Records,
    /// The first records, so that its targets are also indexed by record.
    pub(crate) train: Side,
    /// The training rows that each epoch scores.
    pub(crate) train_sample: Side,
    pub(crate) train_dev: Option<Side>,
    pub(crate) validation: Option<Side>,
    /// In the training rows.
    pub(crate) class_counts: Vec<usize>,
    pub(crate) seen: Seen,
    /// For each held-out record, from the first after the training rows: a number that it shares with
    /// the rows whose errors go with its own. Empty if each row's are its own.
    clusters: Vec<u32>,
    /// Under a time split, the earliest validation row.
    pub(crate) first_later_record: Option<u32>,
    /// In every labelled row, so that its logarithm can be taken.
    pub(crate) is_target_positive: bool,
    /// Columns of free text that were left out.
    pub(crate) unread_prose: Vec<String>,
    /// What the diagnosis found wrong with the rows themselves, once it has looked.
    pub(crate) faults: OnceLock<Faults>,
}

pub(crate) struct Faults {
    pub findings: Vec<Warning>,
    /// Categories of many rare levels that say nothing of the target.
    pub memorised_columns: Vec<String>,
}

/// Some records with their encoded labels.
pub(crate) struct Side {
    pub rows: Vec<u32>,
    pub targets: Vec<f32>,
}

impl Side {
    /// Records from `first` on, one for each label.
    pub fn new(first: usize, labels: impl Iterator<Item = f64>, target: &Target) -> Self {
        let targets: Vec<f32> = labels.map(|label| target.encode(label)).collect();
        Self { rows: (first as u32..(first + targets.len()) as u32).collect(), targets }
    }

    /// Equal for rows with the same features and label.
    pub fn hashes(&self, records: &Records) -> impl Iterator<Item = u64> {
        self.rows.iter().zip(&self.targets).map(|(&row, target)| {
            xxh3_64_with_seed(bytemuck::cast_slice(records.row(row)), target.to_bits().into())
        })
    }

    /// Up to `count` of the rows, in random order.
    pub fn sample(&self, count: usize, key: Key) -> Self {
        let mut places: Vec<u32> = (0..self.rows.len() as u32).collect();
        let (chosen, _) = places.partial_shuffle(&mut key.generator(), count);
        let (rows, targets) = chosen
            .iter()
            .map(|&place| (self.rows[place as usize], self.targets[place as usize]))
            .unzip();
        Self { rows, targets }
    }
}

/// The memory that it takes to read a table's labels and to choose rows by them.
pub fn splitting_bytes(table: &Table) -> u64 {
    (table.rows() * BOOKKEEPING_BYTES_PER_ROW + table.reading_bytes()) as u64
}

/// The rows that have a label.
pub(crate) fn labelled(labels: &[f64]) -> Vec<u32> {
    (0..labels.len() as u32).filter(|&row| !labels[row as usize].is_nan()).collect()
}

pub(crate) fn pick(labels: &[f64], rows: &[u32]) -> impl Iterator<Item = f64> {
    rows.iter().map(|&row| labels[row as usize])
}

/// Splits and encodes. `spec` comes from [`crate::plan`], which has already given the warnings.
pub fn prepare(spec: &Spec, sources: &Sources) -> Result<Data, Error> {
    prepare_with(spec, sources, |labels| split::split(spec, &sources.main, labels, &mut Vec::new()))
}

/// Like [`prepare`], on the parts that `split` makes of the rows, given their labels.
pub(crate) fn prepare_with(
    spec: &Spec,
    sources: &Sources,
    split: impl FnOnce(&[f64]) -> Result<Parts, Error>,
) -> Result<Data, Error> {
    let (table, ignored) = (&*sources.main, &mut Vec::new());
    let mut target = Target::new(spec, sources)?;
    let labels = target.labels(table, "target")?.values;
    let parts = split(&labels)?;
    let (clusters, first_later) = clusters(spec, table, &parts)?;
    let is_target_positive = !labels.iter().any(|&label| label <= 0.0);
    if target.classes.is_empty() {
        let (mean, deviation) =
            fit::mean_and_deviation(&pick(&labels, &parts.train).collect::<Vec<_>>());
        (target.mean, target.deviation) = (mean, if deviation > 0.0 { deviation } else { 1.0 });
    }
    let class_counts = target.count_classes(pick(&labels, &parts.train));
    let train = Side::new(0, pick(&labels, &parts.train), &target);
    let train_dev = Side::new(train.rows.len(), pick(&labels, &parts.train_dev), &target);
    let first_validation = train.rows.len() + train_dev.rows.len();
    let mut validation = Side::new(first_validation, pick(&labels, &parts.validation), &target);
    drop(labels);
    let mut uploaded_rows = Vec::new();
    if let Some(upload) = &sources.validation {
        let labels = target.labels(upload, "split.validation_dataset")?.values;
        uploaded_rows = labelled(&labels);
        validation = Side::new(first_validation, pick(&labels, &uploaded_rows), &target);
    }

    let mut encoder =
        Encoder::fit(spec, table, features::select(spec, table, ignored)?, &parts.train)?;
    let mut records =
        Records::zeroed(first_validation + validation.rows.len(), encoder.layout.width());
    let rows = [parts.train, parts.train_dev, parts.validation].concat();
    encoder.encode(table, &rows, &mut records, 0)?;
    if let Some(upload) = &sources.validation {
        encoder.encode(upload, &uploaded_rows, &mut records, first_validation)?;
    }
    if let Some(images) = &encoder.images {
        encoder.layout.image = Some(images.fit_input(spec, &records, train.rows.len()));
    }

    let sample_rows =
        if validation.rows.is_empty() { REFIT_SAMPLE_ROWS } else { validation.rows.len() };
    let mut train_sample =
        train.sample(sample_rows, Key::new(spec.split.seed, Purpose::TrainSample));
    train_sample.rows.sort_unstable();
    train_sample.targets =
        train_sample.rows.iter().map(|&row| train.targets[row as usize]).collect();
    let [train_dev, validation] =
        [train_dev, validation].map(|side| Some(side).filter(|side| !side.rows.is_empty()));
    Ok(Data {
        seen: Seen::of(&records, &train),
        encoder,
        target,
        records,
        train,
        train_sample,
        train_dev,
        validation,
        class_counts,
        clusters,
        first_later_record: first_later.map(|place| (first_validation + place) as u32),
        is_target_positive,
        unread_prose: features::unread_prose(spec, table)?,
        faults: OnceLock::new(),
    })
}

/// Rows of one group err alike, and so do those in one stretch of time. Under a time split it also
/// gives the place of the earliest among the validation rows.
fn clusters(spec: &Spec, table: &Table, parts: &Parts) -> Result<(Vec<u32>, Option<usize>), Error> {
    if spec.split.validation_dataset.is_some() {
        return Ok((Vec::new(), None));
    }
    if spec.split.time.is_none() {
        let held_out = parts.train_dev.iter().chain(&parts.validation);
        return Ok((
            held_out.filter_map(|&row| parts.groups.get(row as usize).copied()).collect(),
            None,
        ));
    }
    let times = time::row_times(table, spec.split.time_columns())?;
    let time_at = |place: usize| times[parts.validation[place] as usize];
    let mut places: Vec<usize> = (0..parts.validation.len()).collect();
    places.sort_by(|&a, &b| time_at(a).total_cmp(&time_at(b)));
    let mut stretches = vec![0; places.len()];
    for (rank, &place) in places.iter().enumerate() {
        stretches[place] = (rank * TIME_STRETCHES / places.len()) as u32;
    }
    let each_alone = (TIME_STRETCHES as u32..).take(parts.train_dev.len());
    Ok((each_alone.chain(stretches).collect(), places.first().copied()))
}

impl Data {
    /// The unseen rows that are like the training rows.
    ///
    /// # Panics
    /// If there are no validation rows.
    pub(crate) fn held_out(&self) -> &Side {
        self.train_dev.as_ref().or(self.validation.as_ref()).expect("there are validation rows")
    }

    /// The cluster of each row of a held-out side, or none.
    pub(crate) fn clusters_of(&self, side: &Side) -> Vec<u32> {
        let place = |row: u32| (row as usize).checked_sub(self.train_rows());
        side.rows.iter().filter_map(|&row| self.clusters.get(place(row)?).copied()).collect()
    }

    pub fn train_rows(&self) -> usize {
        self.train.rows.len()
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        let sides = [
            Some(&self.train),
            Some(&self.train_sample),
            self.train_dev.as_ref(),
            self.validation.as_ref(),
        ];
        self.records.bytes()
            + sides.into_iter().flatten().map(|side| 8 * side.rows.len()).sum::<usize>()
    }

    pub(crate) fn architecture(&self, spec: &Spec) -> Architecture {
        Architecture::new(&spec.model, self.encoder.layout.clone(), self.target.head())
    }
}
