//! A trained model, which is all data: the encoder's steps, the members' layers, a calibration, and
//! the effects of known entities.

mod at_once;
mod entities;
mod evaluate;
mod fit;
mod format;
mod importance;
mod level;

use fitwell_dataset::{Reading, Table};
use ndarray::Array2;

use crate::data::Data;
use crate::data::encoder::Encoder;
use crate::data::seen::Seen;
use crate::network::{Head, Network, Outputs, Records, Role, Scratch};
use crate::score::Scorer;
use crate::score::calibration::Calibration;
use crate::team::{Team, cores};
use crate::{Error, Warning};

pub use at_once::CleanRows;
pub(crate) use entities::EntityEffects;
pub use evaluate::{EvaluateOptions, Evaluation};
pub use fit::Fit;
pub(crate) use level::LevelShift;

/// The multiply-adds, about a millisecond's, that pay for one more thread.
const WORK_PER_THREAD: usize = 100_000_000;

pub struct Model {
    pub(crate) encoder: Encoder,
    pub(crate) scorer: Scorer,
    pub(crate) members: Vec<Network>,
    seen: Seen,
    pub(crate) calibration: Calibration,
    pub(crate) entities: Option<EntityEffects>,
    pub(crate) level: Option<LevelShift>,
}

/// In the order of the rows.
#[derive(Debug, PartialEq)]
pub enum Predictions {
    Numbers {
        values: Vec<f64>,
        warnings: Vec<Warning>,
    },
    Classes {
        /// Sorted.
        classes: Vec<String>,
        /// Places in `classes`.
        predicted: Vec<u32>,
        /// `[row × class]`.
        probabilities: Array2<f32>,
        warnings: Vec<Warning>,
    },
}

impl Model {
    pub(crate) fn new(data: &Data, scorer: Scorer, members: Vec<Network>) -> Self {
        let (encoder, seen) = (data.encoder.clone(), data.seen.clone());
        Self {
            encoder,
            scorer,
            members,
            seen,
            calibration: Calibration::NONE,
            entities: None,
            level: None,
        }
    }

    /// The feature columns, as they were read for training.
    pub fn readings(&self) -> Vec<Reading> {
        let pixels = self.encoder.images.iter().flat_map(|images| &images.readings);
        self.encoder
            .features
            .iter()
            .map(|feature| &feature.reading)
            .chain(pixels)
            .cloned()
            .collect()
    }

    /// About the memory that it holds.
    pub fn bytes(&self) -> usize {
        let effects = self.entities.as_ref().map_or(0, |effects| effects.coefficients.len());
        2 * self.members.iter().flat_map(Network::parameters).map(size_of_val).sum::<usize>()
            + effects * size_of::<f32>()
    }

    /// What predicting so many rows allocates.
    pub fn predicting_bytes(&self, n_rows: usize) -> u64 {
        const BOOKKEEPING_BYTES_PER_ROW: usize = 32;
        let (members, architecture) =
            (Vec::from_iter(&self.members), self.members[0].architecture());
        let per_row = 5 * self.encoder.layout.width()
            + 8 * self.n_classes().max(1)
            + BOOKKEEPING_BYTES_PER_ROW;
        let widths = architecture.layers().into_iter().map(|layer| layer.inputs.max(layer.outputs));
        let in_convs = architecture
            .conv_layers()
            .iter()
            .map(|conv| 4 * conv.values_per_image())
            .sum::<usize>();
        let scratch =
            4 * (3 * widths.max().unwrap_or(0) * n_rows.min(Outputs::BLOCK_ROWS) + in_convs);
        (n_rows * per_row + useful_threads(&members, n_rows).max(1) * scratch) as u64
    }

    /// 0 for a regression.
    pub fn n_classes(&self) -> usize {
        self.scorer.target.classes.len()
    }

    /// With `threshold`, a row is of the positive class when its probability is at least that.
    pub fn predict(&self, table: &Table, threshold: Option<f64>) -> Result<Predictions, Error> {
        self.check_threshold(threshold)?;
        let rows: Vec<u32> = (0..table.rows() as u32).collect();
        let (records, warnings) = self.encode(table, &rows)?;
        Ok(self.predict_records(records, &rows, threshold, warnings))
    }

    fn predict_records(
        &self,
        records: Records,
        rows: &[u32],
        threshold: Option<f64>,
        warnings: Vec<Warning>,
    ) -> Predictions {
        let (outputs, target) = (self.outputs(&records, rows), &self.scorer.target);
        drop(records);
        if target.head() == Head::Regression {
            let values = outputs.column(0).map(|output| target.decode(output)).collect();
            return Predictions::Numbers { values, warnings };
        }
        let probabilities = self.probabilities(outputs);
        let predicted = self.decide(&probabilities, threshold);
        Predictions::Classes { classes: target.classes.clone(), predicted, probabilities, warnings }
    }

    /// The multiply-adds that take one row through every member.
    fn work_per_row(&self) -> usize {
        self.members[0].architecture().work_per_row() * self.members.len()
    }

    fn encode(&self, table: &Table, rows: &[u32]) -> Result<(Records, Vec<Warning>), Error> {
        let mut records = Records::zeroed(rows.len(), self.encoder.layout.width());
        let warnings = self.encoder.encode(table, rows, &mut records, 0)?;
        Ok((records, warnings))
    }

    /// Before the temperature and the offsets.
    fn outputs(&self, records: &Records, rows: &[u32]) -> Outputs {
        let members: Vec<&Network> = self.members.iter().collect();
        self.corrected(outputs_for_a_request(&members, records, rows), records, rows)
    }

    fn corrected(&self, mut outputs: Outputs, records: &Records, rows: &[u32]) -> Outputs {
        if let Some((effects, (place, _))) = self.entities.as_ref().zip(self.encoder.entity()) {
            effects.add_to(&mut outputs, records, rows, place);
        }
        if let Some(level) = &self.level {
            level.add_to(&mut outputs, records, rows);
        }
        outputs
    }

    /// With no calibration or correction, on up to `threads` threads of a run's own.
    pub(crate) fn network_outputs(
        &self,
        records: &Records,
        rows: &[u32],
        threads: usize,
    ) -> Outputs {
        let members: Vec<&Network> = self.members.iter().collect();
        let threads = threads.min(useful_threads(&members, rows.len()));
        Outputs::of(&members, records, rows, &Team::new(threads, || scratch(&members, rows.len())))
    }

    /// `[row × class]`.
    fn probabilities(&self, outputs: Outputs) -> Array2<f32> {
        let (outputs, temperature) =
            (self.calibration.unweighted(outputs), self.calibration.temperature);
        if outputs.head() != Head::Binary {
            return outputs.into_probabilities(temperature).to_array();
        }
        // Each side from its own logit, so that a small probability keeps its digits.
        let pairs = outputs
            .column(0)
            .map(|logit| [1.0, -1.0].map(|sign| 1.0 / (1.0 + (sign * logit / temperature).exp())));
        Array2::from(pairs.collect::<Vec<_>>())
    }

    fn decide(&self, probabilities: &Array2<f32>, threshold: Option<f64>) -> Vec<u32> {
        let (positive, weights) = (self.scorer.positive, self.calibration.decision_weights());
        let weight = |class: usize| weights.get(class).copied().unwrap_or(1.0);
        let classes = probabilities.rows().into_iter().map(|row| match threshold {
            Some(threshold) if f64::from(row[positive]) >= threshold => positive,
            Some(_) => 1 - positive,
            None => (1..row.len()).fold(0, |best, class| {
                if row[class] * weight(class) > row[best] * weight(best) { class } else { best }
            }),
        });
        classes.map(|class| class as u32).collect()
    }

    fn check_threshold(&self, threshold: Option<f64>) -> Result<(), Error> {
        match threshold {
            Some(_) if self.scorer.target.head() != Head::Binary => Err(Error::at(
                "threshold",
                "conflicting_settings",
                "a threshold needs a model of two classes",
            )),
            Some(value) if !(0.0..=1.0).contains(&value) => Err(Error::at(
                "threshold",
                "out_of_range",
                format!("`threshold` must be from 0 to 1, but is {value}"),
            )),
            _ => Ok(()),
        }
    }
}

fn outputs_for_a_request(members: &[&Network], records: &Records, rows: &[u32]) -> Outputs {
    let team = Team::borrowed(useful_threads(members, rows.len()), || scratch(members, rows.len()));
    Outputs::of(members, records, rows, &team)
}

fn useful_threads(members: &[&Network], n_rows: usize) -> usize {
    let architecture = members[0].architecture();
    let work = architecture.work_per_row().saturating_mul(members.len() * n_rows);
    let blocks = n_rows.div_ceil(Outputs::BLOCK_ROWS);
    (work / WORK_PER_THREAD).min(blocks).min(architecture.most_threads()).min(cores())
}

fn scratch(members: &[&Network], n_rows: usize) -> Scratch {
    Scratch::new(members[0], n_rows.min(Outputs::BLOCK_ROWS), Role::Predicting)
}
