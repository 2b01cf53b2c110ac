//! When a study ends, its jobs are diagnosed again wherever one of them has beaten their reference,
//! or the probe came too late for them.

use std::sync::Arc;

use fitwell_engine::{Data, Model, Probe, Rival, diagnose_beside, prepare};
use uuid::Uuid;

use super::core::blocking;
use super::models::LOADING_FACTOR;
use super::studies::Studies;
use crate::domain::{Document, Member, Problem, Result, document};
use crate::study::{Setup, rival_of};

impl Studies {
    /// Puts the new diagnoses into `members`, and returns them for storing.
    pub(super) async fn judge_again(
        &self,
        setup: &Setup,
        members: &mut [Member],
    ) -> Result<Vec<(Uuid, Document)>> {
        let sources = self.jobs.datasets.sources(&setup.job().datasets()).await?;
        let (mut diagnoses, mut encoded) = (Vec::new(), None::<(String, Arc<Data>)>);
        for index in 0..members.len() {
            let member = &members[index];
            let Some((rival, held_out)) = rival_of(member, members) else { continue };
            let (Some(job), Some(result), Some(rival_job)) =
                (member.job.clone(), member.result.clone(), &rival.job)
            else {
                continue;
            };
            let probe = match job.spec.probe_key() {
                Some(key) => self.core.store.probe(job.spec.dataset, &key).await?,
                None => None,
            };
            let probe = probe.and_then(|bytes| Probe::from_bytes(&bytes).ok());
            if probe.is_none() && job.spec.probe_key().is_some() {
                continue;
            }
            let rival =
                Rival { spec: rival_job.spec.clone(), record: self.record(rival).await?, held_out };
            let (id, record) = (job.id, self.record(member).await?);
            // What the job held besides its training: the rows, and the model as bytes and loaded.
            let rows_bytes = self.jobs.models.get(id).await?.predicting_bytes(sources.rows())
                + sources.splitting_bytes();
            let bytes = rows_bytes + LOADING_FACTOR * self.core.store.model_bytes(id).await?;
            let _memory = self
                .core
                .budget
                .reserve_for_request(bytes.min(self.core.budget.max_request_bytes()))
                .await?;
            let model =
                self.core.store.model(id).await?.ok_or_else(|| Problem::not_found("job", id))?;

            let (key, sources) = (job.spec.data_key(), sources.clone());
            let shared = encoded.take().filter(|(known, _)| *known == key);
            let (diagnosis, data) = blocking(move || {
                let data = match shared {
                    Some((_, data)) => data,
                    None => Arc::new(prepare(&job.spec, &sources)?),
                };
                let trained = record.restore(data.clone(), Model::from_bytes(&model)?, result);
                Ok((diagnose_beside(&job.spec, &trained, probe.as_ref(), &rival), data))
            })
            .await?;
            encoded = Some((key, data));
            diagnoses.push((id, document(&diagnosis)?));
            members[index].diagnosis = Some(diagnosis);
        }
        Ok(diagnoses)
    }
}
