//! The bounded cache of parsed structures, shared by a file and those that it refers to.

use std::any::{Any, TypeId};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use foldhash::fast::RandomState;
use hyperslab_core::context::lock;
use hyperslab_core::storage::Object;
use hyperslab_core::{Error, Result};
use lru::LruCache;

/// What an entry costs beside its content.
const OVERHEAD: usize = 256;
/// Small structures on a disk often lie close together, so one read of up to this length serves several.
const WINDOW_LEN: u64 = 16 << 10;
/// After this many reads in a row that served no other, the structures are scattered, and reads are short.
const SCATTERED_FROM: usize = 8;
const SHORT_WINDOW_LEN: u64 = 2 << 10;
/// A single look-up takes about this many reads, which lie far apart.
const FIRST_READS: usize = 12;
const WINDOWS: usize = 8;

/// Something that can be cached.
pub trait Weigh: Any + Send + Sync {
    /// Roughly the bytes that it holds.
    fn weight(&self) -> usize;
}

/// Tells entries of one type apart: an object's id, an address, and anything else that the parser was given.
pub type Key = [u64; 3];

#[derive(Default)]
struct Slot {
    value: OnceLock<Arc<dyn Any + Send + Sync>>,
    /// Held while loading, so that futures that want the same structure parse it once.
    loading: futures::lock::Mutex<()>,
}

struct Entries {
    by_age: LruCache<(TypeId, Key), (Arc<Slot>, usize), RandomState>,
    weight: usize,
}

#[derive(Default)]
struct Windows {
    /// The latest reads from disks: object, offset and bytes.
    latest: VecDeque<(u64, u64, Bytes)>,
    misses: usize,
    reads: usize,
}

pub struct Cache {
    entries: Mutex<Entries>,
    windows: Mutex<Windows>,
}

impl Default for Cache {
    fn default() -> Self {
        let by_age = LruCache::unbounded_with_hasher(RandomState::default());
        Self { entries: Mutex::new(Entries { by_age, weight: 0 }), windows: Mutex::default() }
    }
}

impl Cache {
    pub fn get<T: Weigh>(&self, key: Key) -> Option<Arc<T>> {
        lock(&self.entries).by_age.get(&(TypeId::of::<T>(), key))?.0.value.get()?.clone().downcast().ok()
    }

    /// `load` must not ask for its own entry. Failures are not kept.
    pub async fn get_or_load<T: Weigh>(
        &self,
        key: Key,
        capacity: usize,
        load: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), key);
        let slot = {
            let mut entries = lock(&self.entries);
            let known = entries.by_age.get(&key).map(|entry| entry.0.clone());
            known.unwrap_or_else(|| entries.put(key, Arc::default(), OVERHEAD, capacity))
        };
        let _loading = slot.loading.lock().await;
        if let Some(value) = slot.value.get() {
            return value.clone().downcast().map_err(|_| Error::internal("a cache entry has the wrong type"));
        }
        let value = Arc::new(load.await?);
        slot.value.get_or_init(|| value.clone());
        lock(&self.entries).put(key, slot.clone(), OVERHEAD + value.weight(), capacity);
        Ok(value)
    }

    /// Reads a range that is in bounds. The result may keep a larger buffer alive, so copy what is to be cached.
    pub async fn read(&self, object: &Object, start: u64, len: u64) -> Result<Bytes> {
        if object.link().is_some() || len > WINDOW_LEN / 2 {
            return object.read(start..start + len).await;
        }
        let part = |(id, offset, bytes): &(u64, u64, Bytes)| {
            let skip = start.checked_sub(*offset).filter(|skip| *id == object.id() && skip + len <= bytes.len() as u64);
            skip.map(|skip| bytes.slice(skip as usize..(skip + len) as usize))
        };
        let (misses, reads) = {
            let mut windows = lock(&self.windows);
            if let Some(known) = windows.latest.iter().find_map(part) {
                windows.misses = 0;
                return Ok(known);
            }
            windows.misses += 1;
            windows.reads += 1;
            (windows.misses, windows.reads)
        };
        // Now and then a long window finds out whether that has changed.
        let is_scattered = misses > SCATTERED_FROM && !misses.is_multiple_of(SCATTERED_FROM);
        let is_short = is_scattered || (reads <= FIRST_READS && object.len() > WINDOW_LEN * WINDOWS as u64);
        let (skip, window_len) =
            if is_short { (0, len.max(SHORT_WINDOW_LEN)) } else { (start % (WINDOW_LEN / 4), WINDOW_LEN) };
        let bytes = object.read_up_to(start - skip, window_len).await?;
        let latest = &mut lock(&self.windows).latest;
        latest.truncate(WINDOWS - 1);
        latest.push_front((object.id(), start - skip, bytes.clone()));
        Ok(bytes.slice(skip as usize..(skip + len) as usize))
    }
}

impl Entries {
    fn put(&mut self, key: (TypeId, Key), slot: Arc<Slot>, weight: usize, capacity: usize) -> Arc<Slot> {
        self.weight += weight;
        self.weight -= self.by_age.put(key, (slot.clone(), weight)).map_or(0, |old| old.1);
        while self.weight > capacity && self.by_age.len() > 1 {
            self.weight -= self.by_age.pop_lru().map_or(0, |(_, old)| old.1);
        }
        slot
    }
}
