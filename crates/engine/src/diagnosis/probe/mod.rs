//! The probe: a few unlike models on the same training rows, as a measure of what can be reached.
//!
//! No one model is near the best on every table, so several are tried and the best of them are
//! averaged. Which they are depends on the rows alone, never on the job that asked.

mod bins;
mod panel;
mod trees;

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use crate::container::{Reader, Writer};
use crate::data::{Data, Side, Sources};
use crate::network::Outputs;
use crate::score::Scorer;
use crate::spec::Spec;
use crate::{Error, Interrupt, Trained};
use panel::Panel;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    /// On each `train_dev` row, and then on each validation row.
    #[serde(skip)]
    pub(super) losses: Vec<f32>,
    /// Its held-out loss less its training loss, in the units of `losses`.
    pub(super) overfitting: f64,
    /// Its models, the best first.
    pub(super) examples: Vec<Example>,
}

/// A model that is known to reach a loss on these rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Example {
    /// The remedy that offers it.
    pub action: String,
    /// The subject of a sentence.
    pub description: String,
    /// `None` if no job can be this model.
    pub job: Option<Spec>,
    /// Its held-out loss, as losses are reported.
    pub reached: f64,
}

/// One of the probe's models.
struct Contender {
    /// `[unseen row × output]`: logits, or standardised values.
    outputs: Array2<f32>,
    /// A regression's is of the standardised target.
    train_loss: f64,
    example: Example,
}

/// Trains the probe for `spec`, whose own run is `trained`. `None`: it was interrupted.
/// `on_eta` is told now and then how many seconds its longest part may still take.
pub fn probe(
    spec: &Spec,
    sources: &Sources,
    trained: &Trained,
    threads: usize,
    interrupt: Interrupt,
    on_eta: &(dyn Fn(f64) + Sync),
) -> Result<Option<Probe>, Error> {
    let panel = Panel { spec, sources, trained, interrupt, on_eta };
    let contenders = panel.train_all(threads)?;
    Ok(blend(contenders, &trained.model.scorer, &trained.evidence.data).filter(|_| !interrupt()))
}

/// The unseen rows that are like the training rows.
fn held_out(data: &Data) -> &Side {
    let side = data.train_dev.as_ref().or(data.validation.as_ref());
    side.expect("only a job with validation rows has a probe")
}

/// The [`held_out`] rows, followed by the validation rows if they are others.
fn unseen(data: &Data) -> Side {
    let sides = || data.train_dev.iter().chain(&data.validation);
    Side {
        rows: sides().flat_map(|side| &side.rows).copied().collect(),
        targets: sides().flat_map(|side| &side.targets).copied().collect(),
    }
}

/// Of as many of the first rows as there are `targets`.
fn row_losses(scorer: &Scorer, outputs: &Array2<f32>, targets: &[f32]) -> Vec<f32> {
    Outputs::from_array(scorer.target.head(), outputs.slice(s![..targets.len(), ..]))
        .losses_and_predictions(targets, 1.0)
        .0
}

fn mean_loss(scorer: &Scorer, outputs: &Array2<f32>, targets: &[f32]) -> f64 {
    scorer.weighted_mean(&row_losses(scorer, outputs, targets), targets)
}

/// The plain average of as many of the best as does best. Fitted weights would gain little, and
/// flatter the probe on the very rows that it is judged on.
fn blend(contenders: Vec<Contender>, scorer: &Scorer, data: &Data) -> Option<Probe> {
    let side = held_out(data);
    let mut ranked: Vec<(f64, Contender)> = contenders
        .into_iter()
        .map(|contender| (mean_loss(scorer, &contender.outputs, &side.targets), contender))
        .filter(|(loss, _)| loss.is_finite())
        .collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut examples: Vec<_> = ranked.iter().map(|(_, one)| one.example.clone()).collect();
    examples.sort_by(|a, b| a.reached.total_cmp(&b.reached));

    let (mut sum, mut train_sum) = (Array2::zeros(ranked.first()?.1.outputs.dim()), 0.0);
    let averages = (1u8..).zip(&ranked).map(|(count, (_, contender))| {
        sum += &contender.outputs;
        train_sum += contender.train_loss;
        let outputs = &sum / f32::from(count);
        (mean_loss(scorer, &outputs, &side.targets), train_sum / f64::from(count), outputs)
    });
    let (loss, train_loss, outputs) = averages.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let losses = row_losses(scorer, &outputs, &unseen(data).targets);
    Some(Probe { losses, overfitting: loss - train_loss, examples })
}

impl Probe {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = Writer::new(VERSION, self);
        file.add("losses", &[self.losses.len()], &self.losses);
        file.finish()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (file, rest) = Reader::open(bytes, "probe", VERSION)?;
        Ok(Self { losses: file.array("losses")?.1, ..rest })
    }
}
