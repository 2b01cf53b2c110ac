//! Each epoch's metrics: appended in batches, read from any epoch on.

use futures_util::TryStreamExt;
use serde_json::value::RawValue;
use sqlx::Row;
use uuid::Uuid;

use super::seal::{sealed, unsealed};
use super::{Store, Write};
use crate::domain::{Document, Epoch, Page, Result};

/// Bounds what must be read to serve a single epoch.
const MAX_EPOCHS_PER_ROW: usize = 256;
/// The default page. Larger ones would make what is remembered large.
const MAX_REMEMBERED_EPOCHS: usize = 100;

impl Store {
    /// The cursor is an epoch. A job that does not exist has no metrics.
    pub async fn metrics(
        &self,
        job: Uuid,
        after: u32,
        limit: usize,
    ) -> Result<Page<Document, u32>> {
        let read = self.read_metrics(job, after, limit);
        if limit > MAX_REMEMBERED_EPOCHS {
            return read.await;
        }
        self.recent_metrics.get_or_read(&self.commits, (job, after, limit), read).await
    }

    async fn read_metrics(
        &self,
        job: Uuid,
        after: u32,
        limit: usize,
    ) -> Result<Page<Document, u32>> {
        let mut batches = sqlx::query(
            "SELECT last_epoch - n_epochs + 1, items FROM metrics
             WHERE job = (SELECT seq FROM jobs WHERE id = ?1)
               AND last_epoch > ?2 AND last_epoch <= ?2 + ?3
             ORDER BY last_epoch",
        )
        .bind(job)
        .bind(after)
        // Far enough to take in the batch that holds the epoch after the page.
        .bind((limit + MAX_EPOCHS_PER_ROW) as i64)
        .fetch(&self.readers);

        let mut found = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            let (first_epoch, items): (u32, _) =
                (batch.try_get(0)?, unsealed(&batch, "items")?.unwrap_or_default());
            let wanted = (first_epoch..).zip(items.lines()).filter(|&(epoch, _)| epoch > after);
            for (epoch, item) in wanted.take(limit + 1 - found.len()) {
                found.push((epoch, RawValue::from_string(item.to_owned())?));
            }
        }
        Ok(Page::of(found, limit))
    }
}

impl Write {
    pub(super) async fn append_metrics(&mut self, seq: i64, epochs: &[Epoch]) -> Result<()> {
        for batch in epochs.chunks(MAX_EPOCHS_PER_ROW) {
            let items: Vec<_> = batch.iter().map(|epoch| epoch.metrics.get()).collect();
            sqlx::query(
                "INSERT INTO metrics (job, last_epoch, n_epochs, items) VALUES (?, ?, ?, ?)",
            )
            .bind(seq)
            .bind(batch[batch.len() - 1].number)
            .bind(batch.len() as i64)
            .bind(sealed(&items.join("\n")))
            .execute(self.sql())
            .await?;
        }
        Ok(())
    }
}
