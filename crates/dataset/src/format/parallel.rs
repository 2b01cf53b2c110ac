//! Reads chunks on every core, and appends them in file order.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::grid::Grid;
use crate::{Error, Limits};

/// Cutting and appending take turns, which more threads than this would only wait for.
const MOST_THREADS: usize = 8;

/// The grid so far, and the chunks that were finished ahead of their turn.
struct Progress {
    grid: Result<Grid, Error>,
    next: usize,
    early: BTreeMap<usize, Result<Grid, Error>>,
}

/// `read` makes a chunk's rows a sibling of the grid that it is given.
pub fn read_rest<Chunk>(
    grid: Grid,
    chunks: impl Iterator<Item = Result<Chunk, Error>> + Send,
    limits: &Limits,
    read: impl Fn(Chunk, &Grid) -> Result<Grid, Error> + Sync,
) -> Result<Grid, Error> {
    let pattern = grid.sibling(0);
    let chunks = Mutex::new(chunks.enumerate());
    let progress = Mutex::new(Progress { grid: Ok(grid), next: 0, early: BTreeMap::new() });
    let work = || {
        loop {
            let Some((index, chunk)) = lock(&chunks).next() else { return };
            let part = chunk.and_then(|chunk| read(chunk, &pattern));
            if !lock(&progress).accept(index, part, limits) {
                return;
            }
        }
    };
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
    thread::scope(|scope| {
        for _ in 1..threads {
            // If no thread can be had, this one does all the work.
            _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    progress.into_inner().unwrap_or_else(PoisonError::into_inner).grid
}

impl Progress {
    /// False once reading has failed. Taking parts in order makes the error that of the first fault.
    fn accept(&mut self, index: usize, part: Result<Grid, Error>, limits: &Limits) -> bool {
        self.early.insert(index, part);
        while let (Ok(grid), Some(part)) = (&mut self.grid, self.early.remove(&self.next)) {
            self.next += 1;
            if let Err(error) =
                part.map(|part| grid.append(part)).and_then(|()| grid.check_size(limits))
            {
                self.grid = Err(error);
            }
        }
        self.grid.is_ok()
    }
}

/// A panic in one thread reaches the caller when the scope ends; the others need not add theirs.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
