//! The threads of one run, each with scratch buffers of its own.

use std::sync::{Mutex, OnceLock, PoisonError};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::cpu::FlushDenormals;

/// The cores that this process may use, within its affinity mask and its container's quota.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

pub struct ThreadTeam<B> {
    /// `None`: the calling thread works, with helpers from the process's pool if there are more buffers.
    pool: Option<ThreadPool>,
    buffers: Vec<Mutex<B>>,
}

impl ThreadTeam<()> {
    /// What `work` makes of each of `items`, in their order, on up to `threads` threads.
    pub fn map<T: Sync, R: Send>(
        threads: usize,
        items: &[T],
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        let team = Self::new(threads.min(items.len()), || ());
        team.run(|| match team.is_parallel() {
            true => items.par_iter().with_max_len(1).map(&work).collect(),
            false => items.iter().map(&work).collect(),
        })
    }
}

impl<B: Send> ThreadTeam<B> {
    /// Works alone if the system has no more threads to give.
    pub fn new(threads: usize, new_buffers: impl Fn() -> B) -> Self {
        let builder = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("train-{index}"))
            .start_handler(|_| std::mem::forget(flush_denormals()));
        let pool = if threads > 1 { builder.build().ok() } else { None };
        Self { pool, ..Self::borrowed(threads, new_buffers) }
    }

    /// It starts no thread, so any number of requests may each have one.
    pub fn borrowed(threads: usize, new_buffers: impl Fn() -> B) -> Self {
        Self {
            pool: None,
            buffers: (0..threads.max(1)).map(|_| Mutex::new(new_buffers())).collect(),
        }
    }

    pub fn threads(&self) -> usize {
        self.buffers.len()
    }

    pub fn is_parallel(&self) -> bool {
        self.pool.is_some()
    }

    /// Runs `work` on the team. Doing so once around many parallel loops saves waking it for each.
    pub fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => {
                let _flush = flush_denormals();
                work()
            }
        }
    }

    /// Lends this thread's buffers to `work`, which must not start a parallel loop.
    pub fn with_buffers<R>(&self, work: impl FnOnce(&mut B) -> R) -> R {
        let thread = self.pool.as_ref().and_then(ThreadPool::current_thread_index).unwrap_or(0);
        work(&mut self.buffers[thread].lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Calls `work` with the number of each chunk of `items`, the chunk, and a thread's buffers.
    pub fn for_each_chunk<T: Send>(
        &self,
        items: &mut [T],
        size: usize,
        work: impl Fn(usize, &mut [T], &mut B) + Sync,
    ) {
        if let Some(pool) = &self.pool {
            let work = |(index, chunk)| self.with_buffers(|buffers| work(index, chunk, buffers));
            return pool.install(|| items.par_chunks_mut(size).enumerate().for_each(work));
        }
        let chunks = Mutex::new(items.chunks_mut(size).enumerate());
        let next = || chunks.lock().unwrap_or_else(PoisonError::into_inner).next();
        let help = |buffers: &Mutex<B>| {
            let (_flush, mut buffers) =
                (flush_denormals(), buffers.lock().unwrap_or_else(PoisonError::into_inner));
            while let Some((index, chunk)) = next() {
                work(index, chunk, &mut buffers);
            }
        };
        match &self.buffers[..] {
            [own] => help(own),
            all => rayon::in_place_scope(|scope| {
                all[1..].iter().for_each(|buffers| scope.spawn(|_| help(buffers)));
                help(&all[0]);
            }),
        }
    }
}

/// The threads that work on one optimiser step.
pub struct StepThreads<'a, B> {
    pub team: &'a ThreadTeam<B>,
    /// Whether the whole team does, or only the calling thread.
    pub is_shared: bool,
}

impl<B: Send> StepThreads<'_, B> {
    pub fn for_each_chunk<T: Send>(
        &self,
        items: &mut [T],
        size: usize,
        work: impl Fn(usize, &mut [T], &mut B) + Sync,
    ) {
        if self.is_shared {
            return self.team.for_each_chunk(items, size, work);
        }
        let chunks = items.chunks_mut(size).enumerate();
        self.team
            .with_buffers(|buffers| chunks.for_each(|(index, chunk)| work(index, chunk, buffers)));
    }
}

#[allow(unsafe_code)]
fn flush_denormals() -> FlushDenormals {
    // SAFETY: not by Rust's rules, as `begin` explains. The kernel's unsafe code takes every address from
    // an integer, and all else that a team runs is bounds-checked.
    unsafe { FlushDenormals::begin() }
}
