//! What a run will need at its peak, told from the table's profile alone.

use fitwell_dataset::{ColumnType, Reading, Table};

use crate::Error;
use crate::data::BOOKKEEPING_BYTES_PER_ROW;
use crate::data::fit::{DATETIME_INPUTS, MAX_DENSE_LEVELS};
use crate::data::split::{MAX_ROTATIONS, Parts};
use crate::network::{Architecture, Head, RecordLayout};
use crate::spec::Spec;
use crate::team::cores;
use crate::train::training_bytes;

/// A record holds a level's number as an f32, which is exact up to here.
const MAX_LEVELS: usize = 1 << 24;
/// More than two of a diagnosis's models train side by side only if they fit in this together.
const SIDE_BY_SIDE_BYTES: f64 = 32e6;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// The encoded rows, and what is kept of each.
    pub rows: u64,
    /// The network, while it trains.
    pub network: u64,
    /// What the diagnosis needs beyond those.
    pub diagnosis: u64,
}

impl Memory {
    pub fn total(&self) -> u64 {
        self.rows.saturating_add(self.network).saturating_add(self.diagnosis)
    }
}

/// How many of `threads` may each train a model that takes these bytes.
pub(crate) fn side_by_side(threads: usize, bytes_each: f64) -> usize {
    threads.min(((SIDE_BY_SIDE_BYTES / bytes_each) as usize).max(2))
}

/// The rows and columns that a job learns from.
pub(crate) struct Sizes<'a> {
    pub table: &'a Table,
    pub selected: &'a [(usize, Reading)],
    pub head: Head,
    /// With those of a validation upload.
    pub n_rows: usize,
    pub parts: &'a Parts,
    /// Whether the probe may try other ways to split them.
    pub has_other_splits: bool,
}

/// One network's needs.
struct Needs {
    records: f64,
    training: f64,
    model: f64,
}

impl Sizes<'_> {
    /// `default` is the default job on the same rows, if the job has a probe.
    pub fn memory(&self, spec: &Spec, default: Option<&Spec>) -> Result<Memory, Error> {
        let own = self.needs(spec)?;
        let kept_per_row = (6 * self.head.outputs() + BOOKKEEPING_BYTES_PER_ROW) as f64;
        let bookkeeping = self.n_rows as f64 * kept_per_row + self.table.reading_bytes() as f64;
        let mut diagnosing = 0.0;
        if let Some(default) = default {
            let is_table = spec.features.image_shape.is_none();
            let probe = self.needs(&default.probe_network())?;
            let n_folds =
                if is_table && self.parts.may_want_folds() { 1 + MAX_ROTATIONS } else { 1 };
            let at_once =
                |count: usize, each: f64| side_by_side(count.min(cores()), each) as f64 * each;
            let one_run = probe.records + bookkeeping + probe.training;
            let shared_records = usize::from(spec.data_key() == default.data_key());
            diagnosing = (n_folds - shared_records) as f64 * probe.records
                + match n_folds > 1 || self.has_other_splits {
                    true => at_once(usize::MAX, one_run),
                    false if is_table || !spec.trains_like(default) => one_run,
                    false => 0.0,
                };
            if n_folds > 1 && self.architecture(spec)?.may_train_folds(spec.model.ensemble) {
                let others = (n_folds - 1) as f64 * (own.records + own.model);
                diagnosing = diagnosing.max(others + at_once(n_folds - 1, own.training));
            }
        }
        Ok(Memory {
            rows: (own.records + bookkeeping) as u64,
            network: own.training as u64,
            // By then, only the model is left of the job's own training.
            diagnosis: (diagnosing + own.model - own.training) as u64,
        })
    }

    fn needs(&self, spec: &Spec) -> Result<Needs, Error> {
        let architecture = self.architecture(spec)?;
        let (parameters, packed) = architecture.parameter_counts();
        Ok(Needs {
            records: 5.0 * self.layout(spec)?.width() as f64 * self.n_rows as f64,
            training: training_bytes(spec, &architecture, self.parts.train.len(), cores()),
            model: 4.0 * spec.model.ensemble as f64 * (parameters + packed),
        })
    }

    fn architecture(&self, spec: &Spec) -> Result<Architecture, Error> {
        Ok(Architecture::new(&spec.model, self.layout(spec)?, self.head))
    }

    /// At its widest.
    fn layout(&self, spec: &Spec) -> Result<RecordLayout, Error> {
        if let Some(shape) = spec.features.image_shape {
            return Ok(RecordLayout::of_images(shape));
        }
        let (table, mut layout) = (self.table, RecordLayout::default());
        for (column, reading) in self.selected {
            let profile = &table.columns()[*column];
            let gaps = usize::from(profile.missing > 0);
            if spec.split.group.as_ref() == Some(&reading.name) {
                layout.entities = 1;
            } else if reading.kind == ColumnType::Category {
                let count = || table.labels(*column).map(|labels| labels.levels.len());
                match profile.distinct.map_or_else(count, Ok)? + gaps {
                    levels if levels <= MAX_DENSE_LEVELS => layout.dense += levels,
                    levels => {
                        (layout.lookups, layout.levels) =
                            (layout.lookups + 1, layout.levels + levels)
                    }
                }
            } else {
                layout.dense +=
                    gaps + if reading.kind == ColumnType::Datetime { DATETIME_INPUTS } else { 1 };
                layout.bins.extend(Some(spec.model.embedding_bins).filter(|&bins| bins > 0));
            }
        }
        if layout.levels > MAX_LEVELS {
            let detail = format!(
                "the categories have {} levels in all, and the limit is {MAX_LEVELS}",
                layout.levels
            );
            return Err(Error::at("features", "too_many_categories", detail));
        }
        Ok(layout)
    }
}
