//! Gathers what the plot of a job or a study shows.

use serde_json::Value;
use uuid::Uuid;

use super::curves::Side;
use super::jobs::Jobs;
use super::studies::Studies;
use crate::domain::{Document, Problem, Result};
use crate::plot::{self, Figure, Learning};
use crate::study::Setup;

impl Jobs {
    pub async fn figure(&self, id: Uuid, metric: String) -> Result<Figure> {
        let spec = parsed(Some(&self.core.store.job(id).await?.spec))?;
        let diagnosis = parsed(self.core.store.diagnosis(id).await?.1.as_ref())?;
        let title = match (spec["name"].as_str(), spec["target"].as_str()) {
            (Some(name), _) => name.to_owned(),
            (None, Some(target)) => format!("Learning to predict {target}"),
            (None, None) => "Learning curves".to_owned(),
        };
        self.curves(id, Some(metric.clone()), move |curves| {
            if !curves.epoch.is_empty() && !curves.train.contains_key(&metric) {
                let known: Vec<_> = curves.train.keys().map(String::as_str).collect();
                let detail = format_args!("this job's scores are {}", known.join(", "));
                return Err(Problem::invalid_parameter("metric", detail));
            }
            let reference = diagnosis["losses"]["reference"].as_f64();
            Ok(plot::of_job(&Learning {
                title: &title,
                metric: &metric,
                train: column(Some(&curves.train), &metric),
                train_dev: column(curves.train_dev.as_ref(), &metric),
                validation: column(curves.validation.as_ref(), &metric),
                best_epoch: curves.best_epoch,
                reference: reference.filter(|_| diagnosis["metric"] == *metric),
            }))
        })
        .await
    }
}

impl Studies {
    /// Of its jobs so far, if it has not ended.
    pub async fn figure(&self, id: Uuid) -> Result<Figure> {
        let study = self.core.store.study(id).await?;
        let result = if study.status.has_ended() {
            parsed(study.result.as_ref())?
        } else {
            let setup: Setup = serde_json::from_str(self.core.store.study_setup(id).await?.get())?;
            let mut members = self.core.store.members(id, &[]).await?;
            members.sort_by_key(|member| member.ordinal);
            parsed(Some(&self.study_result(setup, members).await?))?
        };
        Ok(plot::of_study(study.kind, &parsed(Some(&study.spec))?, &result))
    }
}

fn parsed(document: Option<&Document>) -> Result<Value> {
    Ok(serde_json::from_str(document.map_or("null", |document| document.get()))?)
}

fn column<'a>(side: Option<&'a Side>, metric: &str) -> &'a [f64] {
    side.and_then(|side| side.get(metric)).map_or(&[], Vec::as_slice)
}
