//! `fitwell train`: upload, submit, follow, and print.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::connect::Destination;
use super::follow::{Submission, Work};
use super::jobs::Details;
use super::outcome::{Interrupt, Outcome};
use super::progress::Output;
use super::recipe::Recipe;
use super::summary;

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    recipe: Recipe,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    destination: Destination,
}

impl Train {
    pub async fn run(&self, interrupt: &Interrupt) -> Result<Outcome> {
        let recipe = self.recipe.open().await?;
        let details = self.destination.with_client(async |client| {
            let (body, upload) = recipe.job(client, self.output).await?;
            let submission = Submission { work: Work::Job, body, upload: upload.as_ref() };
            Details::of(client, submission.run(client, self.output, interrupt).await?).await
        });
        let details = details.await?;
        Outcome::of(&json!(details), self.output.json, |_| summary::of_job(&details))
            .ending_as(&details.job)
    }
}
