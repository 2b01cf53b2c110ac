//! Shares large values: each is built once, found for as long as anybody holds it, and kept a while
//! longer if there is room.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

/// Bounds the scan in [`Cache::trim`], and the memory of values that understate their size.
const MAX_IDLE_ENTRIES: usize = 64;

pub struct Cache<K, V> {
    entries: Mutex<HashMap<K, Entry<V>>>,
    max_idle_bytes: u64,
    weigh: fn(&V) -> usize,
}

struct Entry<V> {
    slot: Arc<Slot<V>>,
    last_used: Instant,
}

struct Slot<V> {
    building: Mutex<()>,
    value: OnceLock<Arc<V>>,
}

impl<K: Clone + Eq + Hash, V> Cache<K, V> {
    pub fn new(max_idle_bytes: u64, weigh: fn(&V) -> usize) -> Self {
        Self { entries: Mutex::default(), max_idle_bytes, weigh }
    }

    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        let mut entries = self.entries.lock();
        let entry = entries.get_mut(key)?;
        entry.last_used = Instant::now();
        entry.slot.value.get().cloned()
    }

    /// Blocks while another thread builds the same key. A failure is not kept.
    pub fn get_or_build<E>(
        &self,
        key: K,
        build: impl FnOnce() -> Result<V, E>,
    ) -> Result<Arc<V>, E> {
        let slot = self.slot(key);
        let _building = slot.building.lock();
        if let Some(value) = slot.value.get() {
            return Ok(value.clone());
        }
        let value = Arc::new(build()?);
        Ok(slot.value.get_or_init(|| value).clone())
    }

    pub fn remove(&self, key: &K) {
        self.entries.lock().remove(key);
    }

    /// Of the values that nobody holds, keeps the most recently used that fit.
    pub fn trim(&self) {
        let mut entries = self.entries.lock();
        let mut idle: Vec<_> = (entries.iter())
            .filter(|(_, entry)| Arc::strong_count(&entry.slot) == 1)
            .map(|(key, entry)| (entry.last_used, key, entry.slot.value.get()))
            .filter(|(_, _, value)| value.is_none_or(|value| Arc::strong_count(value) == 1))
            .collect();
        idle.sort_by_key(|&(last_used, ..)| std::cmp::Reverse(last_used));

        let (mut room, mut n_kept, mut unwanted) = (self.max_idle_bytes, 0, Vec::new());
        for (_, key, value) in idle {
            match value.and_then(|value| room.checked_sub((self.weigh)(value) as u64)) {
                Some(left) if n_kept < MAX_IDLE_ENTRIES => (room, n_kept) = (left, n_kept + 1),
                _ => unwanted.push(key.clone()),
            }
        }
        let removed: Vec<_> = unwanted.iter().map(|key| entries.remove(key)).collect();
        // Freeing gigabytes takes a while, so it happens outside the lock.
        drop(entries);
        drop(removed);
    }

    fn slot(&self, key: K) -> Arc<Slot<V>> {
        let mut entries = self.entries.lock();
        let last_used = Instant::now();
        let empty = || Arc::new(Slot { building: Mutex::new(()), value: OnceLock::new() });
        let entry = entries.entry(key).or_insert_with(|| Entry { slot: empty(), last_used });
        entry.last_used = last_used;
        entry.slot.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn put(cache: &Cache<u32, Vec<u8>>, key: u32, bytes: usize) -> Arc<Vec<u8>> {
        cache.get_or_build(key, || Ok::<_, ()>(vec![0; bytes])).unwrap()
    }

    #[test]
    fn threads_that_want_one_key_build_it_once() {
        let (cache, n_builds) = (Cache::new(0, Vec::len), AtomicUsize::new(0));
        let build = || {
            n_builds.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(std::time::Duration::from_millis(20));
            Ok::<_, ()>(vec![0u8])
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| cache.get_or_build("key", build));
            }
        });
        assert_eq!(n_builds.into_inner(), 1);
    }

    #[test]
    fn trimming_keeps_what_is_held_and_the_newest_that_fit() {
        let cache = Cache::new(10, Vec::len);
        let held = put(&cache, 1, 1000);
        put(&cache, 2, 6);
        put(&cache, 3, 6);
        cache.trim();
        assert_eq!([1, 2, 3].map(|key| cache.get(&key).is_some()), [true, false, true]);
        drop(held);
        cache.trim();
        assert_eq!([1, 3].map(|key| cache.get(&key).is_some()), [false, true]);
    }

    #[test]
    fn a_failure_is_not_kept() {
        let cache = Cache::new(10, Vec::len);
        assert!(cache.get_or_build(1, || Err(())).is_err());
        assert_eq!(put(&cache, 1, 3).len(), 3);
    }
}
