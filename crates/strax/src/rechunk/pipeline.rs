//! The one pass over the rows. Every thread takes the next segment, packs it, and writes what is next in turn; a thread
//! that can do none of these decodes ahead. Memory follows the number of threads, and not the size of any chunk.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use hyperslab_core::commit::StagedFolder;
use hyperslab_core::context::{Progress, lock};
use hyperslab_core::{Context, Result};

use super::ahead::ReadAhead;
use super::cutter::Cutter;
use super::segments::{Ending, Segments};
use super::{NewChunk, Settings};
use crate::frame::{ChunkFile, Tuner, Tuning, check_blosc_len};
use crate::name::chunk_file;
use crate::{Compressor, Store};

/// What a thread's decoder and compressor hold: bzip2 needs the most.
const CODEC_MEMORY: u64 = 12 << 20;
/// A thread with nothing to do looks again this often.
const IDLE: Duration = Duration::from_millis(2);

/// Where the new chunk files go.
#[derive(Clone, Copy)]
pub(super) struct Output<'a> {
    pub folder: &'a StagedFolder,
    pub prefix: &'a str,
}

#[derive(Default)]
struct Buffers {
    segment: Vec<u8>,
    packed: Vec<u8>,
}

/// The two ends are `None` while a thread works on them, and stay so if it fails.
struct State<'a, 'b> {
    source: Option<Box<(Segments<'a, 'b>, Tuner)>>,
    sink: Option<Sink>,
    is_drained: bool,
    /// One for each segment that may be under way.
    spare: Vec<Buffers>,
    /// Packed segments that wait for their turn, by number.
    parked: BTreeMap<u64, (Buffers, Ending)>,
    taken: u64,
    written: u64,
}

#[derive(Default)]
struct Sink {
    file: Option<ChunkFile>,
    chunks: Vec<NewChunk>,
}

struct Pipeline<'a, 'b> {
    context: &'a Context,
    compressor: Compressor,
    output: Option<Output<'a>>,
    ahead: &'b ReadAhead<'a>,
    progress: Progress,
    state: Mutex<State<'a, 'b>>,
    changed: Condvar,
}

/// Cuts the store's rows into chunks, and writes them if there is an `output`. Also returns the rows' digest, if asked.
pub(super) fn run(
    store: &Store,
    settings: &Settings,
    output: Option<Output<'_>>,
    with_digest: bool,
) -> Result<(Vec<NewChunk>, Option<u64>)> {
    let (context, compressor) = (&settings.context, settings.compressor.unwrap_or(store.compressor()));
    let segment_len = compressor.segment_len(context.memory());
    // Half of the budget goes to the threads, and an eighth each to fetched, decoded and unsettled rows.
    let per_thread = 4 * segment_len as u64 + CODEC_MEMORY;
    let threads = (context.memory() / 2 / per_thread).min(1 + (store.len() >> 20)).clamp(1, context.threads() as u64);
    let share = (context.memory() / 8).min(threads * (16 << 20));
    let _memory = context.reserve(threads * per_thread + 3 * share);

    let ahead = ReadAhead::new(store, context, share, with_digest);
    let segments = Segments::new(store, &ahead, Cutter::new(store, settings)?, segment_len, share);
    let state = State {
        source: Some(Box::new((segments, Tuner::default()))),
        sink: Some(Sink::default()),
        is_drained: false,
        spare: (0..2 * threads).map(|_| Buffers::default()).collect(),
        parked: BTreeMap::new(),
        taken: 0,
        written: 0,
    };
    let progress = context.progress(if output.is_some() { "rechunking" } else { "planning" }, store.len());
    let (state, changed) = (Mutex::new(state), Condvar::new());
    let pipeline = Pipeline { context, compressor, output, ahead: &ahead, progress, state, changed };
    context.on_threads(threads as usize, || pipeline.work())?;
    let chunks = lock(&pipeline.state).sink.take().unwrap_or_default().chunks;
    Ok((chunks, ahead.digest()))
}

impl<'a, 'b> Pipeline<'a, 'b> {
    fn work(&self) -> Result<()> {
        loop {
            self.context.check_interrupt()?;
            let mut state = lock(&self.state);
            if state.is_drained {
                return Ok(());
            }
            let has_room = !state.spare.is_empty();
            if let Some(source) = state.source.take_if(|_| has_room) {
                let buffers = state.spare.pop().unwrap_or_default();
                drop(state);
                self.pass_segment(source, buffers)?;
                continue;
            }
            drop(state);
            if !self.ahead.help()? {
                let is_busy =
                    |state: &mut State| !state.is_drained && (state.source.is_none() || state.spare.is_empty());
                drop(self.changed.wait_timeout_while(lock(&self.state), IDLE, is_busy));
            }
        }
    }

    fn pass_segment(&self, mut source: Box<(Segments<'a, 'b>, Tuner)>, mut buffers: Buffers) -> Result<()> {
        let (segments, tuner) = &mut *source;
        let ending = segments.next(&mut buffers.segment)?;
        let packs = self.output.is_some() && !buffers.segment.is_empty();
        let is_tuned = packs && self.compressor == Compressor::Zstd;
        let tuning = if is_tuned { tuner.tuning_for(&buffers.segment)? } else { Tuning::default() };
        let mut state = lock(&self.state);
        let number = state.taken;
        (state.source, state.taken, state.is_drained) = (Some(source), number + 1, ending.is_none());
        drop(state);
        self.changed.notify_one();
        let Some(ending) = ending else { return Ok(()) };
        if packs {
            let pack = || self.compressor.pack(&buffers.segment, tuning, &mut buffers.packed);
            self.context.stats().deliver_time.time(pack)?;
        }

        let mut state = lock(&self.state);
        state.parked.insert(number, (buffers, ending));
        while state.parked.contains_key(&state.written)
            && let Some(mut sink) = state.sink.take()
            && let Some((_, (buffers, ending))) = state.parked.pop_first()
        {
            drop(state);
            self.write(&mut sink, &buffers, ending)?;
            state = lock(&self.state);
            (state.sink, state.written) = (Some(sink), state.written + 1);
            state.spare.push(buffers);
            self.changed.notify_one();
        }
        Ok(())
    }

    fn write(&self, sink: &mut Sink, Buffers { segment, packed }: &Buffers, ending: Ending) -> Result<()> {
        if let Some(Output { folder, prefix }) = self.output.filter(|_| !segment.is_empty()) {
            let file = match sink.file.take() {
                Some(file) => file,
                None => ChunkFile::new(folder.create(&chunk_file(prefix, sink.chunks.len() as u64))?, self.compressor),
            };
            sink.file.insert(file).append(segment, packed)?;
        }
        if let Ending::Closes(chunk) = ending {
            if self.compressor == Compressor::Blosc {
                check_blosc_len(chunk.bytes)?;
            }
            let stored_bytes = sink.file.take().map_or(Ok(0), ChunkFile::finish)?;
            sink.chunks.push(NewChunk { stored_bytes, ..chunk });
        }
        self.progress.advance(segment.len() as u64);
        Ok(())
    }
}
