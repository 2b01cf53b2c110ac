//! One step of learning, for any network.

use super::image::ImageTrace;
use super::{
    Batch, Mixup, Network, Noise, Objective, OptimizerState, Records, Scratch, Trace, Update,
};
use crate::kernel::prefetch;
use crate::random::Key;
use crate::spec::Augmentation;
use crate::team::Team;

/// A batch, and how to learn from it.
pub struct Lesson<'a> {
    pub records: &'a Records,
    pub rows: &'a [u32],
    /// These rows and those that follow, to be fetched from memory ahead of time.
    pub order: &'a [u32],
    /// One for each row, or none.
    pub mixup: &'a [Mixup],
    pub objective: Objective<'a>,
    pub dropout: f32,
    pub augmentation: &'a Augmentation,
    pub key: Key,
}

/// The threads that work on a step.
#[derive(Clone, Copy)]
pub struct Crew<'a> {
    pub team: &'a Team<Scratch>,
    /// Whether the whole team does, or only the calling thread.
    pub is_shared: bool,
}

impl Crew<'_> {
    pub(super) fn for_each_chunk<T: Send>(
        self,
        items: &mut [T],
        size: usize,
        work: impl Fn(usize, &mut [T], &mut Scratch) + Sync,
    ) {
        if self.is_shared {
            return self.team.for_each_chunk(items, size, work);
        }
        self.team.with_buffers(|scratch| {
            items
                .chunks_mut(size)
                .enumerate()
                .for_each(|(index, chunk)| work(index, chunk, scratch))
        });
    }
}

/// What a batch leaves between the two halves of a step.
pub struct Traces {
    block_rows: usize,
    blocks: Vec<Trace>,
    images: Option<ImageTrace>,
}

impl Traces {
    pub fn new(network: &Network, batch_rows: usize, block_rows: usize) -> Self {
        let blocks = (0..batch_rows.div_ceil(block_rows)).map(|_| Trace::new(network, block_rows));
        let images = network.architecture.images.as_ref();
        Self {
            block_rows,
            blocks: blocks.collect(),
            images: images.map(|images| ImageTrace::new(network, images, batch_rows)),
        }
    }
}

impl Network {
    pub fn step(
        &mut self,
        state: &mut OptimizerState,
        traces: &mut Traces,
        lesson: &Lesson,
        update: &Update,
        crew: Crew,
    ) {
        let (rows, block_rows) = (lesson.rows, traces.block_rows);
        if let (Some(images), Some(trace)) = (&self.architecture.images, &mut traces.images) {
            self.trace_images(&images.input, lesson, trace, crew);
        }
        let blocks = &mut traces.blocks[..rows.len().div_ceil(block_rows)];
        crew.for_each_chunk(blocks, 1, |block, trace, scratch| {
            let range = block * block_rows..rows.len().min((block + 1) * block_rows);
            let ahead = if crew.is_shared { rows.len() } else { range.len() };
            let upcoming =
                lesson.order.get(range.start + ahead..range.end + ahead).unwrap_or_default();
            // In a large table, these are as far from the cache as the records.
            upcoming
                .iter()
                .for_each(|&row| prefetch(&lesson.objective.targets[row as usize..][..1]));
            let mixup = lesson.mixup.get(range.clone()).unwrap_or_default();
            let batch =
                Batch { records: lesson.records, rows: &rows[range.clone()], mixup, upcoming };
            let inputs =
                traces.images.as_ref().map_or(batch, |images| images.features.batch(range));
            let noise = Noise {
                key: lesson.key.with(block),
                dropout: lesson.dropout,
                input: lesson.augmentation.noise as f32,
            };
            self.trace(inputs, batch, &lesson.objective, &noise, scratch, &mut trace[0]);
        });
        if let Some(trace) = &mut traces.images {
            self.trace_images_back(blocks, rows.len(), trace, crew);
            self.learn_convs(&mut state.convs, rows.len(), trace, update);
        }
        self.learn(state, blocks, update, crew);
    }
}
