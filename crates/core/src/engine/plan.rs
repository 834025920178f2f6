//! The range planner: merges pieces that lie near each other, splits large ones, and groups the work into batches.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use foldhash::fast::RandomState;

use super::item::Item;
use super::split::{self, DISK, Limits};
use crate::context::{Cached, Key};
use crate::model::{Piece, Source};
use crate::storage::{Link, Object};
use crate::{Context, Result};

/// Enough batches to keep many cores busy to the end, between these sizes.
const BATCHES: u64 = 256;
const BATCH_WORK: Range<u64> = 256 << 10..8 << 20;
/// Plain bytes that go into a result are shared out in one stretch for each thread, up to this long. Threads that take
/// turns in a file upset the system's read-ahead, which makes a cold read half as slow again.
const LONGEST_STRETCH: u64 = 64 << 20;
const LONG_RUN: u64 = 4 * DISK.len;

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

/// The items must have passed [`Item::check`].
pub(super) fn plan(context: &Context, mut items: Vec<Item>, min_batch: u64, repeatable: bool) -> Result<Plan> {
    let (work, len) = (sum(&items, Item::work), sum(&items, |item| item.len).saturating_add(1));
    let keep = match sum(&items, |item| item.partial_chunk().map_or(0, |chunk| chunk.decoded_len)) {
        // What the cache holds changes the order of the work.
        bytes if bytes == 0 || repeatable || bytes > context.cache_capacity() / 2 => Keep::Never,
        _ if items.len() <= 2 => Keep::AtOnce,
        _ => Keep::OnSecondUse,
    };
    if keep != Keep::Never {
        use_cached_chunks(context, &mut items);
    }
    let least_work = min_batch.saturating_mul((work / len).max(1));
    let batch_work = (work / BATCHES).clamp(BATCH_WORK.start, BATCH_WORK.end).max(least_work);
    let stretch = |item: &Item| {
        let share = if repeatable { 0 } else { item.work().div_ceil(context.threads() as u64).min(LONGEST_STRETCH) };
        batch_work.max(share).saturating_mul((item.span_len() / item.work()).max(1))
    };
    let remote_bytes = sum(&items, |item| item.object().and_then(Object::link).map_or(0, |_| item.needed()));
    let limits = |object: &Object| object.link().map_or(DISK, |link| server_limits(context, link, remote_bytes));

    let (mut tasks, mut stored) = (Vec::new(), Vec::new());
    for item in items {
        let first_cut = match &item.piece.source {
            Source::Memory(_) => {
                cut_in_memory(item, batch_work, &mut tasks)?;
                continue;
            }
            Source::Encoded(_) => None,
            // A disk piece is cut here only to share it out. Its thread cuts it again, so the plan stays small.
            Source::Plain(object) if object.link().is_none() => Some(Limits { len: stretch(&item), gap: u64::MAX }),
            Source::Plain(object) => Some(limits(object)),
        };
        match first_cut.filter(|cut| item.span_len() > cut.len.min(cut.gap)) {
            Some(cut) => split::by_span(&item.piece, item.item_size, cut, &mut |part| {
                stored.push(item.with(part));
                Ok(())
            })?,
            None => stored.push(item),
        }
    }
    sort_as_stored(&mut stored);
    for item in stored {
        add_task(&mut tasks, item, &limits, batch_work);
    }
    Ok(Plan { batches: into_batches(tasks, batch_work), keep })
}

fn sum(items: &[Item], amount: impl Fn(&Item) -> u64) -> u64 {
    items.iter().map(amount).fold(0, u64::saturating_add)
}

fn cut_in_memory(item: Item, batch_work: u64, tasks: &mut Vec<Task>) -> Result<()> {
    if item.len <= batch_work {
        tasks.push(Task::Alone(item));
        return Ok(());
    }
    let most = (batch_work / item.item_size as u64).max(item.piece.count() / BATCHES);
    split::by_count(&item.piece, most, &mut |part| {
        tasks.push(Task::Alone(item.with(part)));
        Ok(())
    })
}

/// Objects keep the order in which they first appear, so that the plan is the same in every run.
fn sort_as_stored(items: &mut [Item]) {
    let id = |item: &Item| item.object().map(Object::id);
    if items.is_sorted_by(|a, b| id(a) == id(b) && a.stored().start <= b.stored().start) {
        return;
    }
    let mut first_places = HashMap::<_, _, RandomState>::default();
    for (place, item) in items.iter().enumerate() {
        first_places.entry(id(item)).or_insert(place);
    }
    items.sort_by_cached_key(|item| (first_places[&id(item)], item.stored().start));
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
            && let Some(Cached::Decoded(kept)) = cache.get(Key::Chunk(chunk.object.id(), chunk.range.start))
            && kept.as_ref().len() as u64 == chunk.decoded_len
        {
            item.piece.source = Source::Memory(Bytes::from_owner(kept));
        }
    }
}

/// Adds an item to the last task if it lies near that one's range, and else makes it a task.
fn add_task(tasks: &mut Vec<Task>, item: Item, limits: &impl Fn(&Object) -> Limits, batch_work: u64) {
    let Some(own) = item.object() else { return };
    let (next, limits, on_disk) = (item.stored(), limits(own), own.link().is_none());
    match tasks.last_mut() {
        _ if item.is_streamed || (on_disk && item.chunk().is_none() && item.span_len() > 4 * limits.gap) => {
            tasks.push(Task::Alone(item));
        }
        Some(Task::Load { object, range, items })
            if object.id() == own.id()
                && (next.end <= range.end
                    || (next.start <= range.end + limits.gap
                        && next.end - range.start <= limits.len
                        && (!on_disk || item.work().saturating_mul(items.len() as u64) < batch_work))) =>
        {
            range.end = range.end.max(next.end);
            items.push(item);
        }
        _ => tasks.push(Task::Load { object: own.clone(), range: next, items: vec![item] }),
    }
}

fn into_batches(tasks: Vec<Task>, batch_work: u64) -> Vec<Batch> {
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
        batch.work = batch.work.saturating_add(sum(task.items(), Item::work));
        batch.tasks.push(task);
    }
    batches
}

impl Plan {
    /// Whether its loads follow on in long runs, within which the system reads ahead better than we could tell it to.
    pub(super) fn is_sequential(&self) -> bool {
        let (mut last, mut jumps, mut bytes) = (None, 0_u64, 0);
        for task in self.batches.iter().flat_map(|batch| &batch.tasks) {
            let Task::Load { object, range, .. } = task else { return false };
            let follows_on = last.is_some_and(|(id, end)| id == object.id() && range.start <= end + DISK.gap);
            (jumps, bytes) = (jumps + u64::from(!follows_on), bytes + range.end - range.start);
            last = Some((object.id(), range.end));
        }
        bytes >= jumps * LONG_RUN
    }
}

impl Task {
    /// Visits the ranges that it reads.
    pub(super) fn for_each_range(&self, visit: &mut dyn FnMut(&Object, Range<u64>)) {
        match self {
            Self::Load { object, range, .. } => visit(object, range.clone()),
            Self::Alone(Item { piece: piece @ Piece { source: Source::Plain(object), .. }, item_size, .. }) => {
                let _ = split::by_span(piece, *item_size, Limits { len: u64::MAX >> 1, ..DISK }, &mut |part| {
                    visit(object, part.span(*item_size));
                    Ok(())
                });
            }
            Self::Alone(_) => {}
        }
    }

    fn items(&self) -> &[Item] {
        match self {
            Self::Load { items, .. } => items,
            Self::Alone(item) => std::slice::from_ref(item),
        }
    }
}
