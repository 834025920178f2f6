//! Reads remote metadata in aligned blocks, through the context's cache, and ahead of need where a format expects more.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures::future::{FutureExt, Shared, ready, try_join_all};

use super::object::join;
use super::{Fetch, Object};
use crate::Result;
use crate::context::{Cached, Entries, Key};

/// A block takes under 1 ms to arrive, beside 60 ms of waiting.
const BLOCK_LEN: u64 = 64 << 10;
/// Neighbouring blocks share a request, up to this many.
const BLOCKS_PER_REQUEST: usize = 16;
/// Bytes cost money, so one guess takes at most the first of these fractions of an object, and all guesses the second.
const GUESS_SHARE: u64 = 32;
const ALL_GUESSES_SHARE: u64 = 5;
/// Longer pages would take more time than the round trips that they save.
const LONGEST_PAGE: u64 = 16 << 20;

/// What is known and spent for reading ahead in one object.
#[derive(Default)]
pub(super) struct Foresight {
    page_len: AtomicU64,
    spent: AtomicU64,
}

impl Object {
    /// How much a back end should fetch from the start of a file as it opens it: formats begin their search there.
    pub const HEAD_LEN: u64 = 1 << 20;

    /// Keeps the bytes from the start of the file that opening it brought.
    pub fn remember_head(&self, head: &Bytes) {
        let mut cache = self.context().cache();
        for block in blocks_of(self, &(0..head.len() as u64)).filter(|block| block.end <= head.len() as u64) {
            let bytes = head.slice(block.start as usize..block.end as usize);
            drop(keep(self, &mut cache, &block, ready(Ok(bytes)).boxed()));
        }
    }

    /// Tells that metadata lies in aligned pages of this length that hold nothing else, so a server sends whole ones.
    pub fn set_page_len(&self, len: u64) {
        self.foresight().page_len.store(len.min(LONGEST_PAGE), Relaxed);
    }

    /// Tells that more metadata is likely to lie soon after `offset`. A server may start sending it.
    pub fn read_ahead(&self, offset: u64) {
        let Some(link) = self.link().filter(|_| self.foresight().page_len.load(Relaxed) <= BLOCK_LEN) else { return };
        self.may_read(offset, link.read_ahead.min(self.len() / GUESS_SHARE));
    }

    /// Tells that the `len` bytes of metadata at `offset` may be read soon. A server may start sending them.
    pub fn may_read(&self, offset: u64, len: u64) {
        if self.link().is_some_and(|link| link.read_ahead > 0) {
            guess(self, offset..offset.saturating_add(len), self.len() / ALL_GUESSES_SHARE);
        }
    }
}

fn blocks_of(object: &Object, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let len = object.len();
    (range.start / BLOCK_LEN..range.end.div_ceil(BLOCK_LEN)).map(move |n| n * BLOCK_LEN..len.min((n + 1) * BLOCK_LEN))
}

/// Starts on what the cache lacks of a range, as far as `allowance` has not been spent on such guesses.
fn guess(object: &Object, range: Range<u64>, allowance: u64) {
    let range = range.start..range.end.min(object.len());
    // A guess must not push out of the cache what is needed.
    let allowance = allowance.min(object.context().cache_capacity() / 2);
    let affordable = |block: &Range<u64>| {
        let spend = |spent: u64| Some(spent + (block.end - block.start)).filter(|spent| *spent <= allowance);
        object.foresight().spent.fetch_update(Relaxed, Relaxed, spend).is_ok()
    };
    if !range.is_empty() {
        let mut cache = object.context().cache();
        let missing = blocks_of(object, &range).filter(|block| find(object, &mut cache, block).is_none());
        let missing: Vec<_> = missing.take_while(affordable).collect();
        start(object, &mut cache, &missing);
    }
}

/// Reads a range, and leaves the blocks that hold it in the cache.
pub(super) fn read(object: &Object, range: Range<u64>) -> Fetch {
    if range.end - range.start > object.context().cache_capacity() / 8 {
        return object.request(range);
    }
    let mut cache = object.context().cache();
    let found: Vec<_> = blocks_of(object, &range).map(|block| find(object, &mut cache, &block).ok_or(block)).collect();
    let missing: Vec<_> = found.iter().filter_map(|block| block.as_ref().err().cloned()).collect();
    let mut started = start(object, &mut cache, &missing).into_iter();
    drop(cache);
    let page_len = object.foresight().page_len.load(Relaxed);
    if !missing.is_empty() && page_len > BLOCK_LEN && object.link().is_some_and(|link| link.read_ahead > 0) {
        let page_start = range.start - range.start % page_len;
        guess(object, page_start..page_start + page_len, (object.len() / ALL_GUESSES_SHARE).max(2 * page_len));
    }
    assemble(object, range, found.into_iter().filter_map(|block| block.ok().or_else(|| started.next())))
}

/// Reads a range if the cache has all of it.
pub(super) fn cached(object: &Object, range: &Range<u64>) -> Option<Fetch> {
    let mut cache = object.context().cache();
    let blocks: Option<Vec<_>> = blocks_of(object, range).map(|block| find(object, &mut cache, &block)).collect();
    Some(assemble(object, range.clone(), blocks?))
}

/// A block that is under way or has arrived. One that has failed counts as missing, so that it is asked for again.
fn find(object: &Object, cache: &mut Entries, block: &Range<u64>) -> Option<Shared<Fetch>> {
    let Cached::Block(fetch) = cache.get(Key::Block(object.id(), block.start))? else { return None };
    (!matches!(fetch.clone().now_or_never(), Some(Err(_)))).then_some(fetch)
}

/// Requests blocks that are in ascending order.
fn start(object: &Object, cache: &mut Entries, blocks: &[Range<u64>]) -> Vec<Shared<Fetch>> {
    let mut started = Vec::with_capacity(blocks.len());
    for run in blocks.chunk_by(|a, b| a.end == b.start).flat_map(|run| run.chunks(BLOCKS_PER_REQUEST)) {
        let first = run[0].start;
        let whole = object.request(first..run[run.len() - 1].end).shared();
        for block in run {
            let within = (block.start - first) as usize..(block.end - first) as usize;
            let part = whole.clone().map(|whole| Ok(whole?.slice(within)));
            started.push(keep(object, cache, block, part.boxed()));
        }
    }
    started
}

fn keep(object: &Object, cache: &mut Entries, block: &Range<u64>, fetch: Fetch) -> Shared<Fetch> {
    let fetch = fetch.shared();
    cache.insert(object, Key::Block(object.id(), block.start), Cached::Block(fetch.clone()), block.end - block.start);
    fetch
}

fn assemble(object: &Object, range: Range<u64>, fetches: impl IntoIterator<Item = Shared<Fetch>>) -> Fetch {
    let parts = blocks_of(object, &range).zip(fetches).map(|(block, fetch)| {
        let within = |offset: u64| (offset.clamp(block.start, block.end) - block.start) as usize;
        let within = within(range.start)..within(range.end);
        fetch.map(|bytes| Result::<_>::Ok(bytes?.slice(within)))
    });
    try_join_all(parts).map(|parts| join(parts?)).boxed()
}
