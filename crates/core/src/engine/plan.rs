//! The range planner: merges pieces that lie near each other, splits large ones, and groups the work into batches.

use std::collections::HashMap;
use std::ops::Range;

use super::Target;
use super::split::{self, Limits};
use crate::context::{Cached, Key};
use crate::model::{Encoded, Piece, Source};
use crate::storage::{Link, Object, RangeReader};
use crate::{Context, Error, Result, ResultExt};

/// A read of this length is still in a core's own cache when it is used. A gap is worth about one system call.
pub(super) const DISK: Limits = Limits { len: 272 << 10, gap: 8 << 10 };
/// Longer chunks are streamed, if their codec can.
const STREAM_FROM: u64 = 16 << 20;
/// What a streaming decoder may hold: zstd's window is up to 8 MiB at the usual levels.
const STREAM_MEMORY: u64 = 10 << 20;
/// Work is counted in bytes copied. Decoding a byte takes about this many times as long.
const DECODE_WORK: u64 = 8;
/// The work of a piece beside its bytes.
const PIECE_WORK: u64 = 2 << 10;
/// Enough batches to keep many cores busy to the end, between these sizes.
const BATCHES: u64 = 256;
const BATCH_WORK: Range<u64> = 256 << 10..8 << 20;

/// A piece, and the number of the request that it serves.
pub(super) struct Item {
    pub request: usize,
    pub piece: Piece,
}

pub(super) enum Task {
    /// One range that is read whole, and the pieces in it.
    Load { object: Object, range: Range<u64>, items: Vec<Item> },
    /// A piece that finds its own bytes: in memory, on a disk a little at a time, or through a streaming decoder.
    Alone(Item),
}

#[derive(Default)]
pub(super) struct Batch {
    pub tasks: Vec<Task>,
    pub work: u64,
    /// Bytes that are requested from servers ahead of time.
    pub fetched: u64,
    /// Bytes of scratch space for its largest task.
    pub scratch: u64,
}

pub(super) struct Plan {
    pub batches: Vec<Batch>,
    pub keep: Keep,
}

/// When a chunk that is only partly needed goes into the cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    /// There are too many of them.
    Never,
    /// Fresh memory costs a third as much as decoding, which a large read that happens once should not pay.
    OnSecondUse,
    /// Tiny reads come in long series.
    AtOnce,
}

pub(super) fn plan(
    context: &Context,
    targets: &[Target],
    mut items: Vec<Item>,
    min_batch: u64,
    repeatable: bool,
) -> Result<Plan> {
    let (mut work, mut partial_bytes) = (0_u64, 0_u64);
    for item in &items {
        item.check(targets).at(targets[item.request].path)?;
        work = work.saturating_add(item.work(targets));
        partial_bytes = partial_bytes.saturating_add(item.partial_chunk(targets).map_or(0, |chunk| chunk.decoded_len));
    }
    let keep = match partial_bytes {
        // What the cache holds changes the order of the work.
        bytes if bytes == 0 || repeatable || bytes > context.cache_capacity() / 2 => Keep::Never,
        _ if items.len() <= 2 => Keep::AtOnce,
        _ => Keep::OnSecondUse,
    };
    if keep != Keep::Never {
        use_cached_chunks(context, &mut items);
    }
    let len = items.iter().fold(1, |sum: u64, item| sum.saturating_add(item.len(targets)));
    let least_work = min_batch.saturating_mul((work / len).max(1));
    let batch_work = (work / BATCHES).clamp(BATCH_WORK.start, BATCH_WORK.end).max(least_work);

    // Objects are taken in the order in which they first appear, so that the plan is the same in every run.
    let (mut tasks, mut by_object, mut numbers) = (Vec::new(), Vec::<(Object, Vec<Item>)>::new(), HashMap::new());
    for item in items {
        if let Some((object, _)) = item.stored(targets) {
            let number = *numbers.entry(object.id()).or_insert(by_object.len());
            if number == by_object.len() {
                by_object.push((object.clone(), Vec::with_capacity(1)));
            }
            by_object[number].1.push(item);
        } else {
            let most = (batch_work / targets[item.request].item_size.max(1) as u64).max(item.piece.count() / BATCHES);
            split::by_count(&item.piece, most, &mut |part| {
                tasks.push(Task::Alone(item.with(part)));
                Ok(())
            })?;
        }
    }
    let remote_bytes = by_object.iter().filter(|(object, _)| object.link().is_some()).flat_map(|(_, items)| items);
    let remote_bytes = remote_bytes.map(|item| item.needed(targets)).fold(0, u64::saturating_add);
    for (object, items) in by_object {
        let limits = object.link().map_or(DISK, |link| server_limits(context, link, remote_bytes));
        add_tasks(&mut tasks, &object, items, targets, limits, batch_work)?;
    }
    Ok(Plan { batches: into_batches(tasks, targets, batch_work), keep })
}

/// Requests run side by side, so they are made as many as there are connections, and only then longer. A gap is
/// bridged only while it is small beside a request's own cost, because bytes cost money too.
fn server_limits(context: &Context, link: Link, bytes: u64) -> Limits {
    let longest = link.bytes_per_round_trip.min(context.memory() / 16);
    let len = (bytes / link.connections.max(1) as u64).max(link.bytes_per_round_trip / 8).min(longest).max(64 << 10);
    Limits { len, gap: link.bytes_per_round_trip / link.connections.clamp(16, 64) as u64 }
}

fn use_cached_chunks(context: &Context, items: &mut [Item]) {
    let mut cache = context.cache();
    for item in items {
        if let Source::Encoded(chunk) = &item.piece.source
            && let Some(Cached::Decoded(bytes)) = cache.get(Key::Chunk(chunk.object.id(), chunk.range.start))
            && bytes.len() as u64 == chunk.decoded_len
        {
            item.piece.source = Source::Memory(bytes);
        }
    }
}

/// Turns the items of one object into tasks.
fn add_tasks(
    tasks: &mut Vec<Task>,
    object: &Object,
    items: Vec<Item>,
    targets: &[Target],
    limits: Limits,
    batch_work: u64,
) -> Result<()> {
    let on_disk = object.link().is_none();
    // A disk piece is cut here only to share it out. Its thread cuts it again, so the plan stays small.
    let first_cut = if on_disk { Limits { len: batch_work, gap: u64::MAX } } else { limits };
    let range_of = |item: &Item| item.stored(targets).map_or(0..0, |(_, range)| range);
    let mut parts = Vec::with_capacity(items.len());
    for item in items {
        let span = item.span(targets);
        if matches!(item.piece.source, Source::Plain(_)) && span.end - span.start > first_cut.len.min(first_cut.gap) {
            split::by_span(&item.piece, targets[item.request].item_size, first_cut, &mut |part| {
                parts.push(item.with(part));
                Ok(())
            })?;
        } else {
            parts.push(item);
        }
    }
    parts.sort_by_cached_key(|item| range_of(item).start);

    let first_task = tasks.len();
    for item in parts {
        let next = range_of(&item);
        let alone = match &item.piece.source {
            Source::Encoded(chunk) => is_streamed(chunk),
            _ => on_disk && next.end - next.start > 4 * limits.gap,
        };
        match tasks[first_task..].last_mut() {
            _ if alone => tasks.push(Task::Alone(item)),
            Some(Task::Load { range, items, .. })
                if next.end <= range.end
                    || (next.start <= range.end + limits.gap
                        && next.end - range.start <= limits.len
                        && (!on_disk || item.work(targets) * (items.len() as u64) < batch_work)) =>
            {
                range.end = range.end.max(next.end);
                items.push(item);
            }
            _ => tasks.push(Task::Load { object: object.clone(), range: next, items: vec![item] }),
        }
    }
    Ok(())
}

fn is_streamed(chunk: &Encoded) -> bool {
    chunk.decoded_len > STREAM_FROM && chunk.can_stream()
}

fn into_batches(tasks: Vec<Task>, targets: &[Target], batch_work: u64) -> Vec<Batch> {
    let mut batches: Vec<Batch> = Vec::new();
    for task in tasks {
        if batches
            .last()
            .is_none_or(|batch| batch.work >= batch_work - batch_work / 8 || batch.fetched >= BATCH_WORK.end)
        {
            batches.push(Batch::default());
        }
        let Some(batch) = batches.last_mut() else { continue };
        let mut scratch = task.items().iter().map(Item::scratch).max().unwrap_or(0);
        match &task {
            Task::Load { object, range, .. } if object.link().is_some() => batch.fetched += range.end - range.start,
            Task::Load { range, .. } => scratch = scratch.saturating_add(range.end - range.start),
            Task::Alone(_) => {}
        }
        batch.scratch = batch.scratch.max(scratch);
        batch.work = task.items().iter().fold(batch.work, |sum, item| sum.saturating_add(item.work(targets)));
        batch.tasks.push(task);
    }
    batches
}

impl Task {
    pub(super) fn items(&self) -> &[Item] {
        match self {
            Self::Load { items, .. } => items,
            Self::Alone(item) => std::slice::from_ref(item),
        }
    }
}

impl Item {
    fn with(&self, piece: &Piece) -> Self {
        Self { request: self.request, piece: piece.clone() }
    }

    /// The bytes of its elements, once converted.
    pub(super) fn len(&self, targets: &[Target]) -> u64 {
        self.piece.count().saturating_mul(targets[self.request].item_size as u64)
    }

    fn span(&self, targets: &[Target]) -> Range<u64> {
        self.piece.span(targets[self.request].item_size)
    }

    /// The object and the range in it that must be read.
    fn stored(&self, targets: &[Target]) -> Option<(&Object, Range<u64>)> {
        match &self.piece.source {
            Source::Plain(object) => Some((object, self.span(targets))),
            Source::Encoded(chunk) => Some((&chunk.object, chunk.range.clone())),
            Source::Memory(_) => None,
        }
    }

    /// The stored bytes that it cannot do without.
    fn needed(&self, targets: &[Target]) -> u64 {
        match &self.piece.source {
            Source::Encoded(chunk) => chunk.range.end - chunk.range.start,
            _ => self.len(targets),
        }
    }

    /// Its chunk, if a later read may well want the rest of it.
    pub(super) fn partial_chunk(&self, targets: &[Target]) -> Option<&Encoded> {
        match &self.piece.source {
            Source::Encoded(chunk) if self.len(targets) < chunk.decoded_len && !is_streamed(chunk) => Some(chunk),
            _ => None,
        }
    }

    fn work(&self, targets: &[Target]) -> u64 {
        let bytes = match &self.piece.source {
            Source::Encoded(chunk) => chunk.decoded_len.saturating_mul(DECODE_WORK),
            Source::Plain(_) => {
                let span = self.span(targets);
                (span.end - span.start)
                    .min(self.piece.count().saturating_mul(DISK.gap))
                    .min(self.len(targets).saturating_mul(64))
            }
            Source::Memory(_) => self.len(targets),
        };
        bytes.saturating_add(PIECE_WORK)
    }

    fn scratch(&self) -> u64 {
        match &self.piece.source {
            Source::Encoded(chunk) if is_streamed(chunk) => STREAM_MEMORY + RangeReader::memory(&chunk.object),
            Source::Encoded(chunk) => chunk.decoded_len.saturating_mul(chunk.codecs.len().min(3) as u64),
            _ => DISK.len,
        }
    }

    /// Offsets come from files, so nothing is read or allocated until they are known to fit.
    fn check(&self, targets: &[Target]) -> Result<()> {
        if let Some((object, range)) = self.stored(targets) {
            object.check_range(&range)?;
        }
        let (end, available) = match &self.piece.source {
            Source::Plain(_) => return Ok(()),
            Source::Encoded(chunk) => (self.span(targets).end, chunk.decoded_len),
            Source::Memory(bytes) => (self.span(targets).end, bytes.len() as u64),
        };
        if end > available {
            return Err(Error::corrupt(format_args!("its elements need {end} bytes, but only {available} are stored")));
        }
        Ok(())
    }
}
