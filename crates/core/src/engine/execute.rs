//! What one thread does with a task: read, decode, and deliver blocks.

use std::cell::Cell;

use bytes::Bytes;
use futures::FutureExt;

use super::item::Item;
use super::plan::{Batch, Keep, Task};
use super::split::{self, DISK, Limits};
use super::{Block, Consumer, Request};
use crate::context::{Cached, Key, Progress};
use crate::model::{Buffer, Conversion, Encoded, HUGE_PAGE, Piece, Source};
use crate::storage::{Fetch, Object};
use crate::{Context, Result, ResultExt, codec};

/// A thread keeps scratch space up to this size between calls, so that small reads allocate nothing.
const KEPT_SCRATCH: usize = 8 << 20;
/// What needs no further work is read in long calls, which tell the system how much to ask of the disk.
const LONG_READ: u64 = 8 << 20;
/// After this many bytes, it pays to read into a huge page: that is aligned, and never collides with itself in a cache.
const LONG_SWEEP: u64 = 16 << 20;
/// Looking for an interruption takes as long as copying a tiny block, so it is done once for this many.
const TINY_BLOCKS: u32 = 32;
const TINY_BLOCK: u64 = 4 << 10;

#[derive(Default)]
struct Scratch {
    stored: Buffer,
    decoded: Buffer,
    between: [Buffer; 2],
}

thread_local! {
    static SCRATCH: Cell<Scratch> = Cell::default();
}

pub(super) struct Executor<'a, C> {
    outlet: Outlet<'a, C>,
    keep: Keep,
    scratch: Scratch,
    /// The bytes that have gone through the scratch space in parts.
    swept: u64,
}

/// The way to the consumer.
struct Outlet<'a, C> {
    context: &'a Context,
    requests: &'a [Request<'a>],
    consumer: &'a C,
    progress: &'a Progress,
    /// How many were delivered since the last look for an interruption.
    tiny_blocks: Cell<u32>,
}

/// Decoded bytes, which begin at byte `start` of a piece's source.
#[derive(Clone, Copy)]
struct Window<'a> {
    bytes: &'a [u8],
    start: u64,
    shuffled: bool,
}

impl<'a, C: Consumer> Executor<'a, C> {
    pub(super) fn new(
        context: &'a Context,
        requests: &'a [Request<'a>],
        consumer: &'a C,
        progress: &'a Progress,
        keep: Keep,
    ) -> Self {
        Self {
            outlet: Outlet { context, requests, consumer, progress, tiny_blocks: Cell::new(0) },
            keep,
            scratch: SCRATCH.take(),
            swept: 0,
        }
    }

    /// `fetches` has the request for each task that loads from a server.
    pub(super) fn run(&mut self, batch: &Batch, fetches: Vec<Option<Fetch>>) -> Result<C::Batch> {
        let (mut gathered, mut fetches) = (self.outlet.consumer.begin()?, fetches.into_iter());
        for task in &batch.tasks {
            self.execute(task, fetches.next().flatten(), &mut gathered)?;
        }
        Ok(gathered)
    }

    fn execute(&mut self, task: &Task, fetch: Option<Fetch>, batch: &mut C::Batch) -> Result<()> {
        let Outlet { context, requests, .. } = self.outlet;
        let path = |item: &Item| requests[item.request].path;
        match task {
            Task::Alone(item) => match &item.piece.source {
                Source::Memory(bytes) => self.outlet.deliver(item, &item.piece, Window::of(bytes, 0), batch),
                Source::Plain(object) => self.sweep(item, object, batch),
                Source::Encoded(chunk) => self.stream(item, chunk, batch),
            }
            .at(path(item)),
            Task::Load { object, range, items } => {
                let wait = |fetch| context.stats().fetch_time.time(|| self.outlet.wait_for(fetch));
                let (fetched, mut buffer) = (fetch.map(wait).transpose()?, std::mem::take(&mut self.scratch.stored));
                let stored: &[u8] = if let Some(bytes) = &fetched {
                    bytes
                } else {
                    let stored = buffer.scratch(range.end - range.start)?;
                    object.read_at(range.start, stored)?;
                    object.check_unchanged()?;
                    stored
                };
                for sharing in items.chunk_by(Item::shares_chunk_with) {
                    let item = &sharing[0];
                    if let Source::Encoded(chunk) = &item.piece.source {
                        let within =
                            (chunk.range.start - range.start) as usize..(chunk.range.end - range.start) as usize;
                        self.decode(sharing, chunk, &stored[within], batch)
                    } else {
                        self.outlet.deliver(item, &item.piece, Window::of(stored, range.start), batch)
                    }
                    .at(path(item))?;
                }
                self.scratch.stored = buffer;
                Ok(())
            }
        }
    }

    /// Decodes one chunk for all the items that need it.
    fn decode(&mut self, items: &[Item], chunk: &Encoded, stored: &[u8], batch: &mut C::Batch) -> Result<()> {
        let keep = self.is_worth_keeping(&items[0]);
        let (outlet, Scratch { decoded, between, .. }) = (&self.outlet, &mut self.scratch);
        let mut run = |count, output: &mut [u8]| {
            let stats = outlet.context.stats();
            stats.bytes_decoded.add(output.len() as u64);
            stats
                .decode_time
                .time(|| codec::decode(&chunk.codecs[..count], stored, output, between))
                .map_err(|e| chunk.blame(e))
        };
        let can_fuse = |width| {
            let fits = |item: &Item| item.item_size == width && item.piece.offset.is_multiple_of(width as u64);
            items.iter().all(|item| fits(item) && !matches!(item.piece.conversion, Conversion::Custom(_)))
        };
        let shuffled = !keep && chunk.codecs.last().and_then(|codec| codec.shuffle_width()).is_some_and(can_fuse);
        if let [item] = items
            && !shuffled
            && item.span == (0..chunk.decoded_len)
            && outlet.deliver_directly(item, &item.piece, &mut |output| run(chunk.codecs.len(), output))?
        {
            return Ok(());
        }
        let mut kept = keep.then(|| outlet.context.room_in_cache(chunk.decoded_len)).transpose()?;
        let bytes = match &mut kept {
            Some(kept) => kept.as_mut(),
            None => decoded.scratch(chunk.decoded_len).map_err(|e| chunk.blame(e))?,
        };
        run(chunk.codecs.len() - usize::from(shuffled), bytes)?;
        for item in items {
            outlet.deliver(item, &item.piece, Window { bytes, start: 0, shuffled }, batch)?;
        }
        if let Some(kept) = kept {
            outlet.context.cache().insert(&chunk.object, key(chunk), Cached::Decoded(kept.into()), chunk.decoded_len);
        }
        Ok(())
    }

    fn is_worth_keeping(&self, item: &Item) -> bool {
        let Some(chunk) = item.partial_chunk().filter(|_| self.keep != Keep::Never) else {
            return false;
        };
        let mut cache = self.outlet.context.cache();
        if self.keep == Keep::AtOnce || chunk.object.link().is_some() || cache.get(key(chunk)).is_some() {
            return true;
        }
        cache.insert(&chunk.object, key(chunk), Cached::Seen, 0);
        false
    }

    /// Reads plain elements from a disk, passing over what lies between them.
    fn sweep(&mut self, item: &Item, object: &Object, batch: &mut C::Batch) -> Result<()> {
        let limits = Limits { len: self.outlet.consumer.block_len(), ..DISK };
        let is_final = matches!(item.piece.conversion, Conversion::None);
        // Cutting is wasted on a piece with gaps, which cannot go straight to its place.
        let longest = if is_final && item.span_len() == item.len { LONG_READ } else { u64::MAX };
        split::by_span(&item.piece, item.item_size, Limits { len: longest, gap: u64::MAX }, &mut |part| {
            let start = part.span(item.item_size).start;
            if is_final && self.outlet.deliver_directly(item, part, &mut |output| object.read_at(start, output))? {
                return Ok(());
            }
            self.in_parts((item, part), limits, batch, &mut |offset, output| object.read_at(offset, output))
        })?;
        object.check_unchanged()
    }

    /// Decodes a large chunk a little at a time, and no further than needed.
    fn stream(&mut self, item: &Item, chunk: &Encoded, batch: &mut C::Batch) -> Result<()> {
        let mut reader = chunk.reader()?;
        self.in_parts((item, &item.piece), Limits { gap: u64::MAX, ..DISK }, batch, &mut |offset, output| {
            if offset < reader.position() {
                std::mem::replace(&mut reader, chunk.reader()?).finish()?;
            }
            reader.skip_to(offset)?;
            reader.fill(output)
        })?;
        reader.finish()
    }

    /// Delivers a piece from a source that `read_at` reads by offset.
    fn in_parts(
        &mut self,
        (item, piece): (&Item, &Piece),
        limits: Limits,
        batch: &mut C::Batch,
        read_at: &mut dyn FnMut(u64, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let outlet = &self.outlet;
        split::by_span(piece, item.item_size, limits, &mut |part| {
            let span = part.span(item.item_size);
            if outlet.deliver_directly(item, part, &mut |output| read_at(span.start, output))? {
                return Ok(());
            }
            let len = span.end - span.start;
            self.swept += len;
            let room = if self.swept > LONG_SWEEP { len.max(HUGE_PAGE as u64) } else { len };
            let bytes = &mut self.scratch.stored.scratch(room)?[..len as usize];
            read_at(span.start, bytes)?;
            outlet.deliver(item, part, Window::of(bytes, span.start), batch)
        })
    }
}

impl<C> Drop for Executor<'_, C> {
    fn drop(&mut self) {
        let Scratch { stored, decoded, between: [a, b] } = &self.scratch;
        if stored.len() + decoded.len() + a.len() + b.len() <= KEPT_SCRATCH {
            SCRATCH.set(std::mem::take(&mut self.scratch));
        }
    }
}

impl<C: Consumer> Outlet<'_, C> {
    fn wait_for(&self, mut fetch: Fetch) -> Result<Bytes> {
        loop {
            if let Some(fetched) = (&mut fetch).now_or_never() {
                return fetched;
            }
            if !self.consumer.use_pause() {
                return self.context.wait(fetch);
            }
            self.context.check_interrupt()?;
        }
    }

    /// `piece` is the item's own, or part of it.
    fn deliver(&self, item: &Item, piece: &Piece, window: Window<'_>, batch: &mut C::Batch) -> Result<()> {
        split::by_count(piece, self.consumer.block_len() / item.item_size.max(1) as u64, &mut |part| {
            let block = Block {
                request: item.request,
                bytes: window.bytes,
                offset: part.offset.wrapping_sub(window.start),
                axes: &part.axes,
                conversion: &part.conversion,
                item_size: item.item_size,
                shuffled: window.shuffled,
            };
            self.context.stats().deliver_time.time(|| self.consumer.take(batch, &block))?;
            self.advance(item, part)
        })
    }

    fn deliver_directly(&self, item: &Item, piece: &Piece, fill: &mut super::Fill<'_>) -> Result<bool> {
        let taken = self.consumer.take_directly(item.request, piece, fill)?;
        if taken {
            self.advance(item, piece)?;
        }
        Ok(taken)
    }

    fn advance(&self, item: &Item, delivered: &Piece) -> Result<()> {
        let len = delivered.count() * item.item_size as u64;
        self.progress.advance(len);
        self.tiny_blocks.set(self.tiny_blocks.get() + 1);
        if len < TINY_BLOCK && item.chunk().is_none() && self.tiny_blocks.get() < TINY_BLOCKS {
            return Ok(());
        }
        self.tiny_blocks.set(0);
        self.context.check_interrupt()
    }
}

impl<'a> Window<'a> {
    fn of(bytes: &'a [u8], start: u64) -> Self {
        Self { bytes, start, shuffled: false }
    }
}

fn key(chunk: &Encoded) -> Key {
    Key::Chunk(chunk.object.id(), chunk.range.start)
}
