//! `size_curve`: the job on growing shares of its training rows, and what more rows would bring.

use std::collections::BTreeMap;

use fitwell_engine::Record;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::forecast::Curve;
use super::request::within;
use super::results::{JobSummary, validation};
use super::statistics::{mean, variance_of_mean};
use super::{Base, Method, Planner, Records, StudyResult, refusal, try_out};
use crate::domain::{Member, Proposal, Result};

const FRACTION: &str = "split.fraction";
const MAX_FRACTIONS: usize = 100;
const FRACTIONS: [f64; 8] = [0.05, 0.1, 0.17, 0.25, 0.35, 0.5, 0.7, 1.0];
/// A default fraction below a half is left out if it has fewer rows.
const MIN_ROWS: f64 = 20.0;
const FACTORS: [u32; 2] = [2, 10];

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct SizeCurve {
    /// Up to 100 shares of the training rows, each above 0 and at most 1.
    fractions: Option<Vec<f64>>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SizeCurveResult {
    points: Vec<SizePoint>,
    /// At 2 and 10 times the training rows. `null` with fewer than two sizes to go by.
    forecast: Option<Vec<Forecast>>,
}

#[derive(Debug, Serialize, ToSchema)]
struct SizePoint {
    fraction: f64,
    /// Of training.
    rows: Option<usize>,
    #[serde(flatten)]
    job: JobSummary,
}

#[derive(Debug, Serialize, ToSchema)]
struct Forecast {
    factor: u32,
    rows: usize,
    /// With class weights, the weighted loss.
    loss: f64,
    /// 90%.
    interval: [f64; 2],
}

impl SizeCurve {
    fn fractions(&self) -> &[f64] {
        self.fractions.as_deref().unwrap_or_default()
    }
}

impl Method for SizeCurve {
    fn settle(&mut self, base: &Base, plan: Planner) -> Result<()> {
        base.require_validation()?;
        base.require_unset(FRACTION)?;
        let check = |share: f64| try_out(plan, base.with([(FRACTION, share.into())]), "fractions");
        let Some(fractions) = &mut self.fractions else {
            let has_rows = |share: f64| share >= 0.5 || share * base.train_rows as f64 >= MIN_ROWS;
            let is_usable = |&share: &f64| share == 1.0 || has_rows(share) && check(share).is_ok();
            self.fractions = Some(FRACTIONS.into_iter().filter(is_usable).collect());
            return Ok(());
        };
        within("fractions", "the number of `fractions`", fractions.len(), 1..=MAX_FRACTIONS)?;
        fractions.sort_by(f64::total_cmp);
        if let Some(pair) = fractions.windows(2).find(|pair| pair[0] == pair[1]) {
            let detail = format!("`fractions` holds {} twice", pair[0]);
            return Err(refusal("invalid_value", "fractions", detail));
        }
        fractions.iter().try_for_each(|&share| check(share).map(drop))
    }

    fn next(&self, base: &Base, members: &[Member]) -> Option<Proposal> {
        Some(base.with([(FRACTION, (*self.fractions().get(members.len())?).into())]))
    }

    fn n_jobs(&self) -> Option<u32> {
        Some(self.fractions().len() as u32)
    }

    fn result(&self, base: &Base, members: &[Member], records: Records) -> Result<StudyResult> {
        let rows = |member: &Member| member.result.as_ref().map(|result| result.rows.train);
        let point = |(member, &fraction): (&Member, _)| SizePoint {
            fraction,
            rows: rows(member),
            job: member.into(),
        };
        let points = members.iter().zip(self.fractions()).map(point).collect();
        let measured: Vec<_> = (members.iter())
            .filter_map(|member| Some((rows(member)? as f64, validation(member)?.cost())))
            .collect();
        let largest = members.iter().rfind(|member| member.success().is_some());
        let forecast = match (Curve::fit(&measured), largest) {
            (Some(curve), Some(largest)) => {
                let is_weighted = base.spec.class_weights.is_some();
                // Not a number if there is one row, or no loss at all.
                let luck = relative_standard_error(&records(largest)?, is_weighted).min(1.0);
                let at = |factor| {
                    let rows = factor as usize * base.train_rows;
                    let (loss, interval) = curve.at(rows as f64, luck);
                    Forecast { factor, rows, loss, interval }
                };
                Some(FACTORS.map(at).into())
            }
            _ => None,
        };
        Ok(StudyResult::SizeCurve(Box::new(SizeCurveResult { points, forecast })))
    }
}

/// Of the validation loss. A weighted loss rests on the few rows of its rare classes, and so is less
/// sure. A record holds no weights, so every class is taken to count the same, as under `balanced`.
fn relative_standard_error(record: &Record, is_weighted: bool) -> f64 {
    let losses = record.losses();
    if !is_weighted {
        return variance_of_mean(&losses).sqrt() / mean(&losses);
    }
    let classes: Vec<u32> = record.targets().into_iter().map(|class| class as u32).collect();
    let mut class_rows: BTreeMap<u32, f64> = BTreeMap::new();
    classes.iter().for_each(|&class| *class_rows.entry(class).or_default() += 1.0);
    let even_rows = classes.len() as f64 / class_rows.len() as f64;
    let weighted_around = |centre: f64| -> Vec<f64> {
        let rows = losses.iter().zip(&classes);
        rows.map(|(loss, class)| (loss - centre) * even_rows / class_rows[class]).collect()
    };
    let loss = mean(&weighted_around(0.0));
    variance_of_mean(&weighted_around(loss)).sqrt() / loss
}
