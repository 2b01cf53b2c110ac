//! Reads uploads into stored tables, and opens those again.

use std::io;
use std::sync::Arc;

use fitwell_dataset::{ErrorKind, ReadOptions, Table};
use fitwell_engine::{DatasetIds, Sources, augmented_sheet};
use serde::{Serialize, Serializer};
use serde_json::Value;
use uuid::Uuid;

use super::core::{Core, blocking};
use super::upload::Upload;
use crate::domain::{Cursor, Dataset, IMAGES, Idempotency, Kind, Page, Problem, Result, document};
use crate::run::open_sources;
use crate::store::{Download, NewDataset};

/// A page of a very wide table has fewer rows than were asked for.
const MAX_CELLS_PER_PAGE: usize = 1_000_000;
/// An image counts as a cell for this many of its bytes.
const BYTES_PER_CELL: usize = 16;
/// A page is made of so much of the table at a time.
const ROW_BYTES_AT_ONCE: usize = 1 << 20;

struct Row<'a>(&'a Table, Vec<Value>);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.columns().iter().map(|column| &column.name).zip(&self.1))
    }
}

#[derive(Clone)]
pub struct Datasets {
    pub(super) core: Arc<Core>,
}

impl Datasets {
    pub async fn create(
        &self,
        upload: Upload,
        name: Option<String>,
        options: ReadOptions,
        idempotency: Option<Idempotency>,
    ) -> Result<Dataset> {
        if let Some(earlier) = self.core.store.dataset_made_under(idempotency.as_ref()).await? {
            return Ok(earlier);
        }
        let files = self.core.store.files().clone();
        let new = self.core.read(
            upload,
            options,
            |_| 0,
            move |parsed| {
                Ok(NewDataset {
                    name,
                    kind: if parsed.table.pixel_format().is_some() { IMAGES } else { "table" },
                    file: files.create("table", |file| Ok(parsed.table.save(file)?))?,
                    rows: parsed.table.rows() as u64,
                    format: document(&parsed.format)?,
                    warnings: document(&parsed.warnings)?,
                    columns: document(&parsed.table.columns())?,
                })
            },
        );
        self.core.store.insert_dataset(new.await?, idempotency.as_ref()).await
    }

    pub async fn get(&self, id: Uuid) -> Result<Dataset> {
        self.core.store.dataset(id).await
    }

    pub async fn list(&self, after: Option<Cursor>, limit: usize) -> Result<Page<Dataset, Cursor>> {
        self.core.store.datasets(after, limit).await
    }

    /// A page of rows as JSON: each row's values by column name. The cursor is the number of rows
    /// before the page.
    pub async fn rows(&self, id: Uuid, after: usize, limit: usize) -> Result<Download> {
        let table = self.table(id).await?.ok_or_else(|| Problem::not_found("dataset", id))?;
        let n_columns = table.columns().len().max(1);
        let image_cells = table.pixel_format().map_or(0, |format| format.bytes() / BYTES_PER_CELL);
        let end =
            after.saturating_add(limit.min(MAX_CELLS_PER_PAGE.div_ceil(n_columns + image_cells)));
        let row_bytes = n_columns * size_of::<Value>()
            + 3 * table.stored_bytes() as usize / table.rows().max(1);
        let at_once = ROW_BYTES_AT_ONCE.div_ceil(row_bytes).min(end - after).max(1);
        let mut page = self.core.answer().page()?;
        self.core
            .compute((2 * at_once * row_bytes + table.header_bytes()) as u64, move |interrupt| {
                for start in (after..end.min(table.rows())).step_by(at_once) {
                    if interrupt() {
                        return Err(Problem::stopping());
                    }
                    for values in table.row_values(start..end.min(start + at_once))? {
                        page.push(&Row(&table, values))?;
                    }
                }
                page.finish((end < table.rows()).then_some(end))
            })
            .await
    }

    /// A PNG file of some of a job's training images, as its augmentation changes them.
    pub async fn augmented(&self, job: Uuid, images: usize, draws: usize) -> Result<Vec<u8>> {
        let job = self.core.store.job(job).await?;
        let spec = job.settings()?;
        let sources = self.sources(&spec.datasets()).await.map_err(explain_deleted)?;
        // The rows, and the sheet with its file.
        let count = sources.rows() + 2 * images * (draws + 1);
        let bytes = count * spec.features.image_shape.map_or(0, |shape| shape.iter().product());
        self.core
            .compute(bytes as u64 + sources.splitting_bytes(), move |_| {
                Ok(augmented_sheet(&spec, &sources, images, draws)?)
            })
            .await
    }

    pub async fn delete(&self, id: Uuid) -> Result<()> {
        self.core.store.delete_dataset(id).await
    }

    pub(super) async fn sources(&self, ids: &DatasetIds) -> Result<Sources> {
        let open = |id| async move {
            self.table(id).await?.ok_or_else(|| Problem::unknown_dataset(ids, id))
        };
        open_sources(ids, open).await
    }

    /// Reads only the table's header. It stays readable if the dataset is deleted meanwhile.
    pub(super) async fn table(&self, id: Uuid) -> Result<Option<Arc<Table>>> {
        let Some(path) = self.core.store.dataset_path(id).await? else { return Ok(None) };
        match blocking(move || Ok(Table::open(&path))).await? {
            Ok(table) => Ok(Some(Arc::new(table))),
            Err(_) if self.core.store.dataset_path(id).await?.is_none() => Ok(None),
            Err(error) => {
                let ErrorKind::Io(kind) = error.kind else { return Err(Problem::internal(error)) };
                Err(Problem::unreadable(
                    format_args!("dataset {id}"),
                    io::Error::new(kind, error.detail),
                ))
            }
        }
    }
}

pub(super) fn explain_deleted(problem: Problem) -> Problem {
    if problem.code != "unknown_dataset" {
        return problem;
    }
    let detail = "a dataset of this job was deleted, so its split cannot be made again; upload the \
                  rows to score, and name them as `dataset` to `evaluate`";
    Problem::new(Kind::Conflict, "dataset_deleted", detail)
}
