//! The source's rows in order, decoded ahead by whichever threads have nothing else to do.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use hyperslab_core::context::lock;
use hyperslab_core::model::Buffer;
use hyperslab_core::storage::Fetch;
use hyperslab_core::{Context, Result};

use crate::Store;
use crate::files::{File, in_memory};
use crate::reader::{RowReader, digest};

const MOST_LANES: usize = 64;
/// A remote file up to this length is requested whole, before its turn. A longer one is streamed.
const MOST_PREFETCHED: u64 = 8 << 20;

/// Some whole rows.
pub(super) struct Block {
    /// Of the source chunk.
    pub position: usize,
    buffer: Buffer,
    len: usize,
}

impl Block {
    pub(super) fn rows(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

/// A source chunk that is being read.
struct Lane<'a> {
    position: usize,
    /// `None` while a thread decodes it, and when it is done.
    decoder: Option<Decoder<'a>>,
    is_done: bool,
    blocks: VecDeque<Block>,
    fetched: u64,
}

enum Decoder<'a> {
    Unopened(Option<Fetch>),
    Open(Box<RowReader<'a>>),
}

struct State<'a> {
    waiting: std::vec::IntoIter<usize>,
    lanes: VecDeque<Lane<'a>>,
    decoded: u64,
    fetched: u64,
    spare: Vec<Buffer>,
}

pub(super) struct ReadAhead<'a> {
    store: &'a Store,
    context: &'a Context,
    /// For decoded blocks, and as much again for fetched files.
    memory: u64,
    digest: Option<AtomicU64>,
    state: Mutex<State<'a>>,
    decoded_more: Condvar,
}

impl<'a> ReadAhead<'a> {
    /// The store's files must be open.
    pub(super) fn new(store: &'a Store, context: &'a Context, memory: u64, with_digest: bool) -> Self {
        let (waiting, lanes, spare) = (store.filled().into_iter(), VecDeque::new(), Vec::new());
        let state = Mutex::new(State { waiting, lanes, decoded: 0, fetched: 0, spare });
        Self {
            store,
            context,
            memory,
            digest: with_digest.then(AtomicU64::default),
            state,
            decoded_more: Condvar::new(),
        }
    }

    /// The [`digest`] of the rows so far, if it was asked for.
    pub(super) fn digest(&self) -> Option<u64> {
        self.digest.as_ref().map(|sum| sum.load(Relaxed))
    }

    /// The next block in order. Only one thread at a time may ask.
    pub(super) fn next(&self) -> Result<Option<Block>> {
        loop {
            self.context.check_interrupt()?;
            let mut state = lock(&self.state);
            self.add_lanes(&mut state)?;
            let Some(head) = state.lanes.front_mut() else { return Ok(None) };
            if let Some(block) = head.blocks.pop_front() {
                state.decoded -= block.buffer.len() as u64;
                return Ok(Some(block));
            } else if head.is_done {
                state.fetched -= head.fetched;
                state.lanes.pop_front();
            } else if head.decoder.is_some() {
                self.decode(state, 0)?;
            } else {
                drop(self.decoded_more.wait_timeout(state, Duration::from_millis(20)));
            }
        }
    }

    /// Decodes one block before it is asked for, if there is one and room for it.
    pub(super) fn help(&self) -> Result<bool> {
        let state = lock(&self.state);
        match state.lanes.iter().position(|lane| lane.decoder.is_some()).filter(|_| state.decoded < self.memory) {
            Some(lane) => self.decode(state, lane).map(|()| true),
            None => Ok(false),
        }
    }

    /// Takes back the memory of a block.
    pub(super) fn recycle(&self, block: Block) {
        lock(&self.state).spare.push(block.buffer);
    }

    fn add_lanes(&self, state: &mut State<'a>) -> Result<()> {
        while state.lanes.len() < MOST_LANES
            && (state.lanes.is_empty() || state.fetched < self.memory)
            && let Some(position) = state.waiting.next()
        {
            let (fetch, fetched) = match self.context.wait(self.store.file(position))? {
                File::Whole(object) if object.link().is_some() && object.len() <= MOST_PREFETCHED => {
                    (Some(object.fetch(0..object.len())), object.len())
                }
                _ => (None, 0),
            };
            let decoder = Some(Decoder::Unopened(fetch));
            state.fetched += fetched;
            state.lanes.push_back(Lane { position, decoder, is_done: false, blocks: VecDeque::new(), fetched });
        }
        Ok(())
    }

    /// Adds a block to a lane, without holding the lock meanwhile.
    fn decode(&self, mut state: MutexGuard<'_, State<'a>>, lane: usize) -> Result<()> {
        let (position, mut buffer) = (state.lanes[lane].position, state.spare.pop().unwrap_or_default());
        let Some(decoder) = state.lanes[lane].decoder.take() else { return Ok(()) };
        drop(state);
        let mut reader = match decoder {
            Decoder::Open(reader) => reader,
            Decoder::Unopened(fetch) => Box::new(self.open(position, fetch)?),
        };
        let (first_row, rows) = (reader.next_row(), reader.next(&mut buffer)?.unwrap_or_default());
        if let Some(sum) = &self.digest {
            sum.fetch_add(digest(rows, self.store.row_len(), first_row), Relaxed);
        }
        let block = Block { position, len: rows.len(), buffer };

        let mut state = lock(&self.state);
        state.decoded += block.buffer.len() as u64;
        // Lanes ahead of this one may have left meanwhile.
        let lane = state.lanes.partition_point(|lane| lane.position < position);
        let lane = &mut state.lanes[lane];
        lane.blocks.push_back(block);
        lane.is_done = reader.next_len() == 0;
        lane.decoder = (!lane.is_done).then_some(Decoder::Open(reader));
        self.decoded_more.notify_one();
        Ok(())
    }

    fn open(&self, position: usize, fetch: Option<Fetch>) -> Result<RowReader<'a>> {
        let mut encoded = self.context.wait(self.store.encoded(position))?;
        if let Some(fetch) = fetch {
            encoded.object = in_memory(encoded.object.to_string(), self.context.wait(fetch)?, self.context);
        }
        RowReader::of(self.store, position, &encoded)
    }
}
