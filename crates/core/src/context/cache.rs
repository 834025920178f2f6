//! The bounded cache of remote metadata blocks and decoded chunks.

use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use futures::future::Shared;
use lru::LruCache;

use super::lock;
use crate::storage::Fetch;

/// What an entry costs beside its bytes.
const OVERHEAD: u64 = 128;

/// The first number is an object's id, so another version of a file never meets these entries.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// By the offset at which the block starts.
    Block(u64, u64),
    /// By the offset of the encoded chunk.
    Chunk(u64, u64),
}

#[derive(Clone)]
pub(crate) enum Cached {
    /// Under way or done, so that a block is never fetched twice at once.
    Block(Shared<Fetch>),
    /// A chunk that was decoded once and not kept.
    Seen,
    Decoded(Bytes),
}

pub(super) struct Cache(Mutex<Entries>);

pub(crate) struct Entries {
    by_age: LruCache<Key, (Cached, u64)>,
    bytes: u64,
    capacity: u64,
}

impl Default for Cache {
    fn default() -> Self {
        Self(Mutex::new(Entries { by_age: LruCache::unbounded(), bytes: 0, capacity: 0 }))
    }
}

impl Cache {
    pub(super) fn lock(&self, capacity: u64) -> MutexGuard<'_, Entries> {
        let mut entries = lock(&self.0);
        entries.capacity = capacity;
        entries
    }
}

impl Entries {
    pub(crate) fn get(&mut self, key: Key) -> Option<Cached> {
        self.by_age.get(&key).map(|entry| entry.0.clone())
    }

    pub(crate) fn insert(&mut self, key: Key, value: Cached, bytes: u64) {
        self.remove(key);
        self.by_age.put(key, (value, bytes + OVERHEAD));
        self.bytes += bytes + OVERHEAD;
        while self.bytes > self.capacity
            && let Some((_, (_, freed))) = self.by_age.pop_lru()
        {
            self.bytes -= freed;
        }
    }

    pub(crate) fn remove(&mut self, key: Key) {
        self.bytes -= self.by_age.pop(&key).map_or(0, |entry| entry.1);
    }
}
