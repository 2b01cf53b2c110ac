//! A report or an outcome as the body of a request: one line of JSON, then the bytes of its checkpoint,
//! or of its model and record. Decoding checks all that can be checked without the job.

use std::fmt::Display;

use bytes::Bytes;
use fitwell_engine::{EpochMetrics, JobResult, Model, Record, Verdict};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Checkpoint, Document, Ending, Epoch, Kind, Outcome, Phase, Problem, Report, Result};

/// Three times what the largest report that a run buffers would take.
pub const MAX_HEAD_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ReportHead {
    phase: Option<Phase>,
    epochs: Vec<Document>,
    checkpoint_epoch: Option<u32>,
    eta_s: Option<f64>,
    rows_per_epoch: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OutcomeHead {
    last_report: ReportHead,
    ending: EndingHead,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum EndingHead {
    Succeeded { result: Document, diagnosis: Document, model_bytes: usize },
    Cancelled { result: Document },
    Failed(Problem),
}

impl Report {
    /// The pieces of the body, in order.
    pub fn encode(&self) -> Result<Vec<Bytes>> {
        encode(&self.head(), self.checkpoint.iter().map(|checkpoint| &checkpoint.bytes))
    }

    pub fn decode(body: Bytes) -> Result<Self> {
        let (head, checkpoint) = split(body)?;
        Self::of(head, checkpoint)
    }

    fn head(&self) -> ReportHead {
        ReportHead {
            phase: self.phase,
            epochs: self.epochs.iter().map(|epoch| epoch.metrics.clone()).collect(),
            checkpoint_epoch: self.checkpoint.as_ref().map(|checkpoint| checkpoint.epoch),
            eta_s: self.eta_s,
            rows_per_epoch: self.rows_per_epoch.try_into().unwrap_or(u32::MAX),
        }
    }

    fn of(head: ReportHead, bytes: Bytes) -> Result<Self> {
        let epoch = |metrics: Document| {
            let EpochMetrics { epoch, elapsed_s, .. } = parse("an epoch", &metrics)?;
            Ok(Epoch { number: epoch, elapsed_s, metrics })
        };
        let epochs = head.epochs.into_iter().map(epoch).collect::<Result<Vec<_>>>()?;
        let follows = |pair: &[Epoch]| pair[0].number.checked_add(1) == Some(pair[1].number);
        require(epochs.windows(2).all(follows), "its epochs are not consecutive")?;
        let is_working = matches!(head.phase, None | Some(Phase::Training | Phase::Diagnosing));
        require(is_working, "its phase is neither `training` nor `diagnosing`")?;
        let is_whole = head.checkpoint_epoch.is_none() == bytes.is_empty();
        require(is_whole, "a checkpoint needs both its epoch and its bytes")?;
        Ok(Self {
            phase: head.phase,
            epochs,
            checkpoint: head.checkpoint_epoch.map(|epoch| Checkpoint { epoch, bytes }),
            eta_s: head.eta_s,
            rows_per_epoch: head.rows_per_epoch.into(),
        })
    }
}

impl Outcome {
    /// The pieces of the body, in order.
    pub fn encode(&self) -> Result<Vec<Bytes>> {
        let (ending, parts) = match &self.ending {
            Ending::Succeeded { model, result, diagnosis, record } => {
                let (result, diagnosis) = (result.clone(), diagnosis.clone());
                let head = EndingHead::Succeeded { result, diagnosis, model_bytes: model.len() };
                (head, [Some(model), record.as_ref()])
            }
            Ending::Cancelled { model, result } => {
                (EndingHead::Cancelled { result: result.clone() }, [Some(model), None])
            }
            Ending::Failed(problem) => (EndingHead::Failed(problem.clone()), [None, None]),
        };
        let head = OutcomeHead { last_report: self.last_report.head(), ending };
        encode(&head, parts.into_iter().flatten())
    }

    /// It loads the model, which takes a while.
    pub fn decode(body: Bytes) -> Result<Self> {
        #[derive(Deserialize)]
        struct Diagnosis {
            #[expect(dead_code)]
            verdict: Verdict,
        }

        let (OutcomeHead { last_report, ending }, mut model) = split(body)?;
        let ending = match ending {
            EndingHead::Succeeded { result, diagnosis, model_bytes } => {
                require(model_bytes <= model.len(), "its model is cut short")?;
                let record = Some(model.split_off(model_bytes)).filter(|rest| !rest.is_empty());
                if let Some(record) = &record {
                    Record::from_bytes(record).map_err(|error| unreadable("the record", error))?;
                }
                parse::<Diagnosis>("the diagnosis", &diagnosis)?;
                Ending::Succeeded { model, result, diagnosis, record }
            }
            EndingHead::Cancelled { result } => Ending::Cancelled { model, result },
            EndingHead::Failed(problem) => Ending::Failed(problem),
        };
        if let Ending::Succeeded { model, result, .. } | Ending::Cancelled { model, result } =
            &ending
        {
            parse::<JobResult>("the result", result)?;
            Model::from_bytes(model).map_err(|error| unreadable("the model", error))?;
        }
        Ok(Self { last_report: Report::of(last_report, Bytes::new())?, ending })
    }
}

/// What a worker sent cannot be used.
pub fn invalid_report(cause: impl Display) -> Problem {
    Problem::new(
        Kind::Invalid,
        "invalid_report",
        format!("the worker's report is refused: {cause}"),
    )
}

pub fn unreadable(what: &str, error: fitwell_engine::Error) -> Problem {
    invalid_report(format_args!("{what} cannot be read: {}", error.detail))
}

fn encode<'a>(head: &impl Serialize, parts: impl Iterator<Item = &'a Bytes>) -> Result<Vec<Bytes>> {
    let mut line = serde_json::to_vec(head)?;
    line.push(b'\n');
    Ok([line.into()].into_iter().chain(parts.cloned()).collect())
}

/// Stored metrics are a line each, and no document can hold a line break, since the head has none.
fn split<H: DeserializeOwned>(body: Bytes) -> Result<(H, Bytes)> {
    let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
    let end = body.iter().take(MAX_HEAD_BYTES).position(is_break);
    let end = end.ok_or_else(|| invalid_report("it does not begin with a line of JSON"))?;
    Ok((serde_json::from_slice(&body[..end]).map_err(invalid_report)?, body.slice(end + 1..)))
}

fn parse<T: DeserializeOwned>(what: &str, document: &Document) -> Result<T> {
    // serde would also read a struct from an array, by position.
    require(document.get().starts_with('{'), format_args!("{what} is not an object"))?;
    serde_json::from_str(document.get())
        .map_err(|error| invalid_report(format_args!("{what} cannot be read: {error}")))
}

fn require(holds: bool, otherwise: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(invalid_report(otherwise)) }
}
