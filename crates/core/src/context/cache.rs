//! The bounded cache of remote metadata blocks and decoded chunks.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use bytes::BytesMut;
use foldhash::fast::RandomState;
use futures::future::Shared;
use lru::LruCache;

use super::{Context, lock};
use crate::Result;
use crate::model::{Buffer, HUGE_PAGE, Pager};
use crate::storage::{Fetch, Object};

/// What an entry costs beside its bytes, with what it keeps of a closed object.
const OVERHEAD: u64 = 256;
/// The first small chunks are cut from one block of huge pages, since small pages cost a third as much as decoding.
/// The block lives while any of its rooms is in use, so there is only one, and only in a cache that is much larger.
const BLOCK_LEN: usize = 32 << 20;
/// The block has too few huge pages to make up for a slow one.
const PATIENCE_MICROS: u64 = 200;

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
    Decoded(Kept),
}

struct Entry {
    value: Cached,
    bytes: u64,
    /// Once this is closed, nothing can ask for the entry again.
    object: Weak<dyn Send + Sync>,
}

pub(super) struct Cache(Mutex<Entries>);

pub(crate) struct Entries {
    by_age: LruCache<Key, Entry, RandomState>,
    bytes: u64,
    capacity: u64,
    /// What is left of the block. It is made once the cache is clearly in use.
    block: Option<(BytesMut, Pager)>,
}

impl Default for Cache {
    fn default() -> Self {
        let by_age = LruCache::unbounded_with_hasher(RandomState::default());
        Self(Mutex::new(Entries { by_age, bytes: 0, capacity: 0, block: None }))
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
        self.by_age.get(&key).map(|entry| entry.value.clone())
    }

    pub(crate) fn insert(&mut self, object: &Object, key: Key, value: Cached, bytes: u64) {
        let entry = Entry { value, bytes: bytes + OVERHEAD, object: object.downgrade() };
        self.bytes += entry.bytes;
        self.bytes -= self.by_age.put(key, entry).map_or(0, |replaced| replaced.bytes);
        while self.bytes > self.capacity && self.pop_oldest().is_some() {}
    }

    fn pop_oldest(&mut self) -> Option<Cached> {
        let (_, oldest) = self.by_age.pop_lru()?;
        self.bytes -= oldest.bytes;
        Some(oldest.value)
    }

    /// Drops old entries of closed files, and those that must give way, until one leaves a room of `len` bytes.
    fn vacate(&mut self, len: u64) -> Option<Room> {
        while self.bytes + len > self.capacity || self.by_age.peek_lru()?.1.object.strong_count() == 0 {
            if let Cached::Decoded(Kept(room)) = self.pop_oldest()?
                && let Some(room) = Arc::into_inner(room).filter(|room| room.as_ref().len() as u64 == len)
            {
                return Some(room);
            }
        }
        None
    }
}

/// A decoded chunk, which reads may still be using after it has left the cache.
#[derive(Clone)]
pub(crate) struct Kept(Arc<Room>);

impl From<Room> for Kept {
    fn from(room: Room) -> Self {
        Self(Arc::new(room))
    }
}

impl AsRef<[u8]> for Kept {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

/// Memory, with any content, for a chunk that will be cached.
pub(crate) enum Room {
    Shared(BytesMut),
    Own(Buffer),
}

impl Context {
    pub(crate) fn room_in_cache(&self, len: u64) -> Result<Room> {
        let mut entries = self.cache();
        if let Some(room) = entries.vacate(len) {
            return Ok(room);
        }
        if entries.bytes >= HUGE_PAGE as u64 / 4 && entries.capacity >= 4 * BLOCK_LEN as u64 && len < HUGE_PAGE as u64 {
            let (block, pager) = entries.block.get_or_insert_with(|| (new_block(), Pager::new(PATIENCE_MICROS)));
            if len as usize <= block.len() {
                let (start, next_page) = (block.as_ptr().addr(), block.as_ptr().align_offset(HUGE_PAGE));
                if next_page < len as usize {
                    pager.populate(start + next_page..start + block.len().min(next_page + HUGE_PAGE));
                }
                return Ok(Room::Shared(block.split_to(len as usize)));
            }
            *block = BytesMut::new();
        }
        drop(entries);
        Buffer::zeroed(len).map(Room::Own)
    }
}

fn new_block() -> BytesMut {
    let mut block = BytesMut::zeroed(BLOCK_LEN);
    #[cfg_attr(not(target_os = "linux"), allow(unused_mut))]
    let mut aligned = block.split_off(block.as_ptr().align_offset(HUGE_PAGE));
    // SAFETY: the range is the block's own, and the advice does not change its content.
    #[cfg(target_os = "linux")]
    let _ = unsafe { libc::madvise(aligned.as_mut_ptr().cast(), aligned.len(), libc::MADV_HUGEPAGE) };
    aligned
}

impl AsRef<[u8]> for Room {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Shared(bytes) => bytes,
            Self::Own(bytes) => bytes,
        }
    }
}

impl AsMut<[u8]> for Room {
    fn as_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Shared(bytes) => bytes,
            Self::Own(bytes) => bytes,
        }
    }
}
