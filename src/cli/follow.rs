//! Starts a job or a study and follows it to its end, cancelling it at Ctrl-C.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::outcome::Interrupt;
use super::progress::{Output, Progress, State};
use super::text::number;
use crate::client::{Client, id, is_unavailable};
use crate::domain::{Phase, Problem};
use crate::plot::ComparedLoss;

const POLL: Duration = Duration::from_millis(200);
/// The work survives a restart of the server, so the command waits this long for one.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Work {
    Job,
    Study,
}

pub struct Submission<'a> {
    pub work: Work,
    pub body: Value,
    /// A dataset that was uploaded only for this, and is deleted if this is refused.
    pub upload: Option<&'a Value>,
}

impl Submission<'_> {
    /// The job or the study, once it has ended.
    pub async fn run(
        self,
        client: &Client,
        output: Output,
        interrupt: &Interrupt,
    ) -> Result<Value> {
        let (noun, route) = match self.work {
            Work::Job => ("job", "/v1/jobs"),
            Work::Study => ("study", "/v1/studies"),
        };
        // Before the request, or Ctrl-C could leave work running that nobody knows of.
        let interrupted = interrupt.defer();
        let submitted = client.post(route, &self.body).await;
        let is_refused = submitted.as_ref().is_err_and(|error| error.is::<Problem>());
        if let Some(dataset) = self.upload.filter(|_| is_refused) {
            client.delete(&format!("/v1/datasets/{}", id(dataset)?)).await.ok();
        }
        let id = id(&submitted?)?;
        let (path, mut progress) = (format!("{route}/{id}"), output.progress());
        progress.say(&format!("started {noun} {id}"));

        let ended = tokio::select! {
            ended = self.work.follow(client, &path, &mut progress) => ended,
            () = interrupted => {
                progress.say("cancelling; press Ctrl-C again to leave at once");
                match client.post(&format!("{path}/cancel"), &json!({})).await {
                    Err(error) if is_unavailable(&error) => Err(error),
                    // It is refused if it has just ended by itself, which `follow` then finds.
                    _ => self.work.follow(client, &path, &mut progress).await,
                }
            }
        };
        ended.with_context(|| format!("lost track of {noun} {id}"))
    }
}

impl Work {
    async fn follow(self, client: &Client, path: &str, progress: &mut Progress) -> Result<Value> {
        let mut outage: Option<Instant> = None;
        loop {
            let resource = match client.get(&format!("{path}?wait={}", POLL.as_secs_f64())).await {
                Err(error) if is_unavailable(&error) => {
                    let since = outage.get_or_insert_with(|| {
                        progress.say("the server does not answer; waiting for it");
                        Instant::now()
                    });
                    if since.elapsed() > OUTAGE_PATIENCE {
                        return Err(error);
                    }
                    tokio::time::sleep(POLL).await;
                    continue;
                }
                answer => answer?,
            };
            outage = None;
            match Phase::deserialize(&resource["progress"]["phase"])? {
                Phase::Done => return Ok(resource),
                phase => {
                    progress.show(self.state(client, path, phase, &resource["progress"]).await)
                }
            }
        }
    }

    async fn state(self, client: &Client, path: &str, phase: Phase, progress: &Value) -> State {
        let (unit, done, total) = match self {
            Self::Job => ("epoch", &progress["epoch"], progress["epochs"].as_u64()),
            Self::Study => ("job", &progress["jobs_ended"], progress["jobs"].as_u64()),
        };
        let done = done.as_u64().unwrap_or(0);
        let of_total = total.map(|total| format!("/{total}")).unwrap_or_default();
        let detail = match (self, done) {
            (Self::Job, epoch @ 1..) => losses(client, path, epoch).await,
            _ => None,
        };
        let eta_s =
            progress["eta_s"].as_f64().filter(|&eta_s| phase == Phase::Training || eta_s > 0.0);
        let count = format!("{unit} {done}{of_total}");
        State { phase: phase.as_str(), done, total, count, eta_s, detail }
    }
}

/// An epoch's loss, on the validation rows if there are any.
async fn losses(client: &Client, job: &str, epoch: u64) -> Option<String> {
    let page = client.get(&format!("{job}/metrics?after={}&limit=1", epoch - 1)).await.ok()?;
    let metrics = &page["items"][0];
    let side = ["validation", "train"].into_iter().find(|side| metrics[side].is_object())?;
    let loss = ComparedLoss::of_scores(&metrics[side]);
    Some(format!("{side} {} {}", loss.words(), number(&metrics[side][loss.metric()])))
}
