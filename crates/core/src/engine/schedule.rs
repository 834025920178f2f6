//! Hands a plan's batches to threads, and keeps requests to servers and disks ahead of them as far as the budget allows.

use std::collections::{BTreeMap, VecDeque};
use std::iter::Peekable;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::execute::Executor;
use super::plan::{Batch, Plan, Task};
use super::{Consumer, Request};
use crate::context::{Progress, Reservation, lock};
use crate::storage::{Fetch, uncached_reads};
use crate::{Context, Result};

/// Less work than this does not repay starting a thread.
const WORK_PER_THREAD: u64 = 1 << 20;
/// Enough to fill a hundred connections.
const MOST_BYTES_AHEAD: u64 = 256 << 20;
const MOST_BATCHES_AHEAD: usize = 512;
/// A disk is told of this many batches ahead of the threads, which fills its queue.
const BATCHES_ANNOUNCED: usize = 8;

/// A batch that has its memory, and whose requests are under way.
struct Admitted {
    number: usize,
    batch: Batch,
    fetches: Vec<Option<Fetch>>,
    fetched_memory: Reservation,
}

struct Queue<T> {
    waiting: Peekable<std::iter::Enumerate<std::vec::IntoIter<Batch>>>,
    ahead: VecDeque<Admitted>,
    bytes_ahead: u64,
    /// The first batch of which the disk has not been told.
    unannounced: usize,
    /// Handed to a thread and not yet finished.
    unfinished: usize,
    /// Batches that wait for their turn to be finished, and the number whose turn it is.
    parked: BTreeMap<usize, (T, Reservation)>,
    turn: usize,
}

struct Scheduler<'a, C: Consumer> {
    context: &'a Context,
    consumer: &'a C,
    queue: Mutex<Queue<C::Batch>>,
    finished: Condvar,
}

pub(super) fn run<C: Consumer>(
    context: &Context,
    progress: &Progress,
    requests: &[Request<'_>],
    plan: Plan,
    consumer: &C,
) -> Result<()> {
    // A small read from a disk or the cache would spend more on the queue than on its elements.
    if let [batch @ Batch { fetched: 0, .. }] = &plan.batches[..] {
        let _memory = context.reserve(batch.scratch.saturating_add(consumer.batch_memory()));
        let gathered = Executor::new(context, requests, consumer, progress, plan.keep).run(batch, Vec::new())?;
        return context.stats().deliver_time.time(|| consumer.finish(gathered));
    }
    let work = plan.batches.iter().fold(0, |sum: u64, batch| sum.saturating_add(batch.work));
    let threads = plan.batches.len().min((work / WORK_PER_THREAD) as usize + 1);
    let may_announce = plan.batches.len() > 2 && !plan.is_sequential();
    let queue = Queue {
        waiting: plan.batches.into_iter().enumerate().peekable(),
        ahead: VecDeque::new(),
        bytes_ahead: 0,
        unannounced: 0,
        unfinished: 0,
        parked: BTreeMap::new(),
        turn: 0,
    };
    let scheduler = Scheduler { context, consumer, queue: Mutex::new(queue), finished: Condvar::new() };
    context.on_threads(threads, || {
        let mut executor = Executor::new(context, requests, consumer, progress, plan.keep);
        let mut uncached = may_announce.then(uncached_reads);
        while let Some((Admitted { number, batch, fetches, fetched_memory }, working_memory)) = scheduler.next()? {
            if let Some(before) = &mut uncached
                && std::mem::replace(before, uncached_reads()) != *before
            {
                scheduler.announce(&batch, number);
            }
            let gathered = executor.run(&batch, fetches)?;
            drop(fetched_memory);
            scheduler.finish(number, gathered, working_memory)?;
        }
        Ok(())
    })
}

impl<C: Consumer> Scheduler<'_, C> {
    /// The next batch, with the memory to work on it.
    ///
    /// A run that has nothing unfinished goes ahead whatever the budget says, so runs never wait for each other.
    fn next(&self) -> Result<Option<(Admitted, Reservation)>> {
        loop {
            self.context.check_interrupt()?;
            let mut queue = lock(&self.queue);
            self.admit(&mut queue);
            if queue.ahead.is_empty() && queue.waiting.peek().is_none() {
                return Ok(None);
            }
            let memory = queue.ahead.front().and_then(|next| {
                let bytes = next.batch.scratch.saturating_add(self.consumer.batch_memory());
                match queue.unfinished {
                    0 => Some(self.context.reserve(bytes)),
                    unfinished if unfinished < 4 * self.context.threads() => self.context.try_reserve(bytes),
                    _ => None,
                }
            });
            if let Some(memory) = memory
                && let Some(next) = queue.ahead.pop_front()
            {
                queue.unfinished += 1;
                queue.bytes_ahead -= next.batch.fetched;
                return Ok(Some((next, memory)));
            }
            drop(self.finished.wait_timeout(queue, Duration::from_millis(20)).unwrap_or_else(PoisonError::into_inner));
        }
    }

    /// Starts the requests of as many batches as there is room for.
    fn admit(&self, queue: &mut Queue<C::Batch>) {
        // The other half of the budget is left for decoding.
        let most_bytes = MOST_BYTES_AHEAD.min(self.context.memory() / 2);
        while let Some(bytes) = queue.waiting.peek().map(|(_, batch)| batch.fetched) {
            let memory = match queue.ahead.len() {
                0 if queue.unfinished == 0 => Some(self.context.reserve(bytes)),
                0 => self.context.try_reserve(bytes),
                1..MOST_BATCHES_AHEAD if queue.bytes_ahead + bytes <= most_bytes => self.context.try_reserve(bytes),
                _ => None,
            };
            let Some(fetched_memory) = memory else { return };
            let Some((number, batch)) = queue.waiting.next() else { return };
            let start = |task: &Task| match task {
                Task::Load { object, range, .. } if object.link().is_some() => Some(object.fetch(range.clone())),
                _ => None,
            };
            let fetches = batch.tasks.iter().map(start).collect();
            queue.bytes_ahead += bytes;
            queue.ahead.push_back(Admitted { number, batch, fetches, fetched_memory });
        }
    }

    /// Tells the disk of the short ranges of a batch and the next few, so that it has many to work on at once.
    fn announce(&self, batch: &Batch, number: usize) {
        let mut queue = lock(&self.queue);
        let numbers = queue.unannounced..queue.unannounced.max(number + 1 + BATCHES_ANNOUNCED);
        let ahead = queue.ahead.iter().take(BATCHES_ANNOUNCED).map(|next| (next.number, &next.batch));
        let batches = [(number, batch)].into_iter().chain(ahead).filter(|(number, _)| numbers.contains(number));
        let mut ranges = Vec::new();
        for task in batches.flat_map(|(_, batch)| &batch.tasks) {
            task.for_each_range(&mut |object, range| ranges.push((object.clone(), range)));
        }
        queue.unannounced = numbers.end;
        drop(queue);
        ranges.into_iter().for_each(|(object, range)| object.announce(range));
    }

    /// Finishes a batch, or leaves it for the thread that finishes the one before.
    fn finish(&self, number: usize, gathered: C::Batch, memory: Reservation) -> Result<()> {
        let mut due = Some((gathered, memory));
        if C::IN_ORDER {
            let mut queue = lock(&self.queue);
            if number != queue.turn {
                queue.parked.extend(due.take().map(|entry| (number, entry)));
            }
        }
        while let Some((gathered, memory)) = due {
            self.context.stats().deliver_time.time(|| self.consumer.finish(gathered))?;
            drop(memory);
            let mut queue = lock(&self.queue);
            queue.unfinished -= 1;
            queue.turn += 1;
            let turn = queue.turn;
            due = queue.parked.remove(&turn);
            if queue.unfinished > 0 || !queue.ahead.is_empty() || queue.waiting.peek().is_some() {
                self.finished.notify_all();
            }
        }
        Ok(())
    }
}
