//! From tables to what training reads. Everything learned here comes from the training rows alone.

use std::sync::OnceLock;

use fitwell_dataset::Table;

use super::rows::{LabelledRows, labelled, pick};
use super::seen::Seen;
use super::sources::Sources;
use super::split::{self, Parts};
use super::target::Target;
use super::time;
use crate::Warning;
use crate::base::error::Error;
use crate::base::random::{Key, Purpose};
use crate::base::statistics::mean_and_std;
use crate::features::encoder::Encoder;
use crate::features::select::{select, unread_prose};
use crate::kernel::RowMatrix;
use crate::spec::Spec;

/// With no validation rows to match, each epoch scores this many training rows.
const REFIT_SAMPLE_ROWS: usize = 10_000;
/// Under a time split the validation rows are this many clusters, numbered from the earliest.
pub(crate) const TIME_STRETCHES: usize = 20;

/// The split and encoded rows, which jobs with one [`Spec::data_key`] share. No test row is here.
pub struct Data {
    pub(crate) encoder: Encoder,
    pub(crate) target: Target,
    pub(crate) encoded: RowMatrix,
    /// The first encoded rows, so that its targets are also indexed by encoded row.
    pub(crate) train: LabelledRows,
    /// The training rows that each epoch scores.
    pub(crate) train_sample: LabelledRows,
    pub(crate) train_dev: Option<LabelledRows>,
    pub(crate) validation: Option<LabelledRows>,
    /// In the training rows.
    pub(crate) class_counts: Vec<usize>,
    pub(crate) seen: Seen,
    /// For each held-out encoded row, from the first after the training rows: a number that it shares with
    /// the rows whose errors go with its own. Empty if each row's are its own.
    clusters: Vec<u32>,
    /// Under a time split, the earliest validation row.
    pub(crate) first_later_row: Option<u32>,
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
        let (mean, std_dev) = mean_and_std(&pick(&labels, &parts.train).collect::<Vec<_>>());
        (target.mean, target.std_dev) = (mean, if std_dev > 0.0 { std_dev } else { 1.0 });
    }
    let class_counts = target.count_classes(pick(&labels, &parts.train));
    let train = LabelledRows::new(0, pick(&labels, &parts.train), &target);
    let train_dev = LabelledRows::new(train.rows.len(), pick(&labels, &parts.train_dev), &target);
    let first_validation = train.rows.len() + train_dev.rows.len();
    let mut validation =
        LabelledRows::new(first_validation, pick(&labels, &parts.validation), &target);
    drop(labels);
    let mut uploaded_rows = Vec::new();
    if let Some(upload) = &sources.validation {
        let labels = target.labels(upload, "split.validation_dataset")?.values;
        uploaded_rows = labelled(&labels);
        validation = LabelledRows::new(first_validation, pick(&labels, &uploaded_rows), &target);
    }

    let mut encoder = Encoder::fit(spec, table, select(spec, table, ignored)?, &parts.train)?;
    let mut encoded =
        RowMatrix::zeroed(first_validation + validation.rows.len(), encoder.layout.width());
    let rows = [parts.train, parts.train_dev, parts.validation].concat();
    encoder.encode(table, &rows, &mut encoded, 0)?;
    if let Some(upload) = &sources.validation {
        encoder.encode(upload, &uploaded_rows, &mut encoded, first_validation)?;
    }
    if let Some(images) = &encoder.images {
        encoder.layout.image = Some(images.fit_input(spec, &encoded, train.rows.len()));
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
        seen: Seen::of(&encoded, &train),
        encoder,
        target,
        encoded,
        train,
        train_sample,
        train_dev,
        validation,
        class_counts,
        clusters,
        first_later_row: first_later.map(|place| (first_validation + place) as u32),
        is_target_positive,
        unread_prose: unread_prose(spec, table)?,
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
    pub(crate) fn held_out(&self) -> &LabelledRows {
        self.train_dev.as_ref().or(self.validation.as_ref()).expect("there are validation rows")
    }

    /// The [`Self::held_out`] rows, followed by the validation rows if they are others.
    pub(crate) fn unseen(&self) -> LabelledRows {
        let sides = || self.train_dev.iter().chain(&self.validation);
        LabelledRows {
            rows: sides().flat_map(|side| &side.rows).copied().collect(),
            targets: sides().flat_map(|side| &side.targets).copied().collect(),
        }
    }

    /// The cluster of each row of a held-out side, or none.
    pub(crate) fn clusters_of(&self, side: &LabelledRows) -> Vec<u32> {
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
        self.encoded.bytes()
            + sides.into_iter().flatten().map(|side| 8 * side.rows.len()).sum::<usize>()
    }
}
