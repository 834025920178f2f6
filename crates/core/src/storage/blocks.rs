//! Reads remote metadata in aligned blocks, through the context's cache.

use std::ops::Range;

use bytes::Bytes;
use futures::future::{FutureExt, Shared, ready, try_join_all};

use super::object::join;
use super::{Fetch, Object};
use crate::Result;
use crate::context::{Cached, Key};

/// A block takes about 3 ms to arrive, beside 60 ms of waiting.
const BLOCK_LEN: u64 = 256 << 10;

impl Object {
    /// How much a back end should fetch from the start of a file as it opens it: formats begin their search there.
    pub const HEAD_LEN: u64 = 4 * BLOCK_LEN;

    /// Keeps the bytes from the start of the file that opening it brought.
    pub fn remember_head(&self, head: &Bytes) {
        let mut cache = self.context().cache();
        for block in blocks_of(self, &(0..head.len() as u64)).filter(|block| block.end <= head.len() as u64) {
            let bytes = head.slice(block.start as usize..block.end as usize);
            let entry = Cached::Block(ready(Ok(bytes)).boxed().shared());
            cache.insert(Key::Block(self.id(), block.start), entry, block.end - block.start);
        }
    }
}

fn blocks_of(object: &Object, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let len = object.len();
    (range.start / BLOCK_LEN..range.end.div_ceil(BLOCK_LEN)).map(move |n| n * BLOCK_LEN..len.min((n + 1) * BLOCK_LEN))
}

/// Reads a range, and leaves the blocks that hold it in the cache.
pub(super) fn read(object: &Object, range: Range<u64>) -> Fetch {
    if range.end - range.start > object.context().cache_capacity() / 8 {
        return object.request(range);
    }
    let mut cache = object.context().cache();
    let blocks = blocks_of(object, &range).map(|block| {
        let key = Key::Block(object.id(), block.start);
        if let Some(Cached::Block(known)) = cache.get(key) {
            return known;
        }
        let fetch = object.request(block.clone()).shared();
        cache.insert(key, Cached::Block(fetch.clone()), block.end - block.start);
        fetch
    });
    assemble(object.clone(), range.clone(), blocks.collect()).boxed()
}

/// Reads a range if the cache has all of it.
pub(super) fn cached(object: &Object, range: &Range<u64>) -> Option<Fetch> {
    let mut cache = object.context().cache();
    let blocks = blocks_of(object, range).map(|block| match cache.get(Key::Block(object.id(), block.start)) {
        Some(Cached::Block(known)) => Some(known),
        _ => None,
    });
    Some(assemble(object.clone(), range.clone(), blocks.collect::<Option<_>>()?).boxed())
}

async fn assemble(object: Object, range: Range<u64>, fetches: Vec<Shared<Fetch>>) -> Result<Bytes> {
    let (object, range) = (&object, &range);
    let parts = blocks_of(object, range).zip(fetches).map(|(block, fetch)| async move {
        // A failure is forgotten, so that a later call tries again.
        let bytes =
            fetch.await.inspect_err(|_| object.context().cache().remove(Key::Block(object.id(), block.start)))?;
        let within = |offset: u64| (offset.clamp(block.start, block.end) - block.start) as usize;
        Ok::<_, crate::Error>(bytes.slice(within(range.start)..within(range.end)))
    });
    join(try_join_all(parts).await?)
}
