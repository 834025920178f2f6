//! Writes blocks, a round at a time: reads all of a round in one plan, then encodes its chunks on all threads.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use hyperslab_core::commit::Probe;
use hyperslab_core::context::{Progress, lock};
use hyperslab_core::engine::{self, Request};
use hyperslab_core::model::{ArrayNode, Conversion, Selection, Tiling, Values, for_each_combination};
use hyperslab_core::{Context, Error, Result, ResultExt};

use super::area::{Area, Batch, Output};
use super::encode::{Scratch, conversion};
use super::journal::{self, Witness};
use super::plan::Pass;
use super::route::{BLOCK_SIZE, usable};
use super::{Plan, Ticket};
use crate::format::key;
use crate::format::shard::{ABSENT, ENTRY_LEN};
use crate::read::ZarrArray;

/// Each block of a round has requests of its own under way.
const MOST_BLOCKS: usize = 512;
/// What a compressor holds beside its input and output.
const ENCODER_MEMORY: u64 = 1 << 20;

/// A block in memory.
struct Loaded<'a> {
    pass: &'a Pass,
    values: Values,
    conversion: Conversion,
    /// The chunks within one file.
    chunks: Tiling,
}

/// A file in the making.
struct File<'a> {
    block: &'a Loaded<'a>,
    name: String,
    /// Where it starts within the block.
    origin: Vec<u64>,
    shard: Mutex<Shard<'a>>,
}

/// Chunks are appended in order, so the bytes do not depend on the threads.
#[derive(Default)]
struct Shard<'a> {
    output: Option<Output<'a>>,
    len: u64,
    index: Vec<u8>,
    early: BTreeMap<u64, Option<Vec<u8>>>,
}

impl Plan {
    /// Writes blocks of one stage of a job. A block may be written again, by any process, at any time.
    pub fn write(&self, ticket: &Ticket, blocks: &[u64]) -> Result<()> {
        let area = Area::new(&self.destination, &ticket.site, &Probe::default())?;
        journal::check_job(&area, self)?;
        self.write_in(&area, ticket.is_resumed, blocks, &self.progress(blocks)?)
    }

    pub(super) fn progress(&self, blocks: &[u64]) -> Result<Progress> {
        let total =
            blocks.iter().map(|block| Ok(self.passes[self.pass_of(*block)?].bytes(*block))).sum::<Result<_>>()?;
        Ok(self.destination.context().progress("rechunking", total))
    }

    pub(super) fn write_in(
        &self,
        area: &Area,
        is_resumed: bool,
        mut blocks: &[u64],
        progress: &Progress,
    ) -> Result<()> {
        while !blocks.is_empty() {
            let (round, memory) = self.next_round(blocks)?;
            blocks = &blocks[round.len()..];
            let context = self.destination.context();
            let context = context.clone().with_memory(usable(context.memory()).saturating_sub(memory));
            let (loaded, marks) = self.load(area, &context, &round)?;
            area.check_claim()?;
            let batch = area.batch_for_blocks(!loaded[0].pass.is_temporary)?;
            let selections = round.iter().map(|(position, block)| self.passes[*position].selection(*block));
            let mut files = Vec::new();
            for (block, selection) in loaded.iter().zip(selections) {
                block.list_files(&selection, &mut files)?;
            }
            self.store(&context, &batch, &files, is_resumed, progress)?;
            drop(files);
            batch.publish()?;
            journal::record(area, self, &marks)?;
        }
        Ok(())
    }

    fn is_local(&self) -> bool {
        self.source.local_path().and(self.destination.local_path()).is_some()
    }

    /// The first few blocks that fit in memory together, each with the position of its pass, and what they take.
    fn next_round(&self, blocks: &[u64]) -> Result<(Vec<(usize, u64)>, u64)> {
        // A server makes every round wait, so its rounds are as few as can be.
        let mut room =
            if self.is_local() { BLOCK_SIZE * self.destination.context().threads() as u64 } else { u64::MAX };
        let (mut round, mut memory) = (Vec::<(usize, u64)>::new(), 0);
        for &block in blocks.iter().take(MOST_BLOCKS) {
            let position = self.pass_of(block)?;
            let pass = &self.passes[position];
            let more = (pass.selection(block).shape().iter().product::<u64>() as f64 * pass.sweep.weight) as u64;
            room = room.min(pass.sweep.room);
            let differs = |(first, _): &(usize, u64)| self.passes[*first].is_temporary != pass.is_temporary;
            if round.first().is_some_and(|first| differs(first) || memory + more > room) {
                break;
            }
            round.push((position, block));
            memory += more;
        }
        Ok((round, memory))
    }

    /// The temporary copy that the pass at `position` writes.
    pub(super) fn temporary(&self, area: &Area, position: usize) -> Result<Arc<dyn ArrayNode>> {
        let pass = &self.passes[position];
        Ok(Arc::new(ZarrArray::temporary(area.root.child(&pass.folder)?, &pass.document)?))
    }

    fn load(
        &self,
        area: &Area,
        context: &Context,
        round: &[(usize, u64)],
    ) -> Result<(Vec<Loaded<'_>>, journal::Marks)> {
        let witness = |&(position, _): &(usize, u64)| {
            self.passes[position].input.clone().map_or_else(|| self.temporary(area, position - 1), Ok).map(Witness::new)
        };
        let witnesses = round.iter().map(witness).collect::<Result<Vec<_>>>()?;
        let passes = round.iter().map(|(position, _)| &self.passes[*position]);
        let requests = passes.clone().zip(round).zip(&witnesses);
        let requests = requests.map(|((pass, (_, block)), array)| Request {
            array,
            selection: pass.selection(*block),
            path: &pass.place,
            is_local: self.is_local(),
        });
        let values = engine::read(context, &requests.collect::<Vec<_>>()).at(&self.source)?;
        let loaded = passes.zip(values).map(|(pass, values)| {
            let layout = &pass.storage.layout;
            let chunks = Tiling::new(layout.file_shape(), &layout.chunk.shape);
            Loaded { pass, conversion: conversion(&values.dtype), values, chunks }
        });
        Ok((
            loaded.collect(),
            round.iter().zip(&witnesses).map(|((_, block), seen)| (*block, seen.version())).collect(),
        ))
    }

    fn store<'a>(
        &self,
        context: &Context,
        batch: &'a Batch,
        files: &[File<'a>],
        is_resumed: bool,
        progress: &Progress,
    ) -> Result<()> {
        // The number of chunks in the files up to and including each.
        let ends = files.iter().scan(0, |end, file| {
            *end += file.block.chunks.count() as usize;
            Some(*end)
        });
        let (ends, next) = (ends.collect::<Vec<_>>(), AtomicUsize::new(0));
        let chunk_len = |file: &File<'_>| (file.block.chunks.tile_len() as f64 * file.block.pass.sweep.weight) as u64;
        let per_thread = 3 * files.iter().map(chunk_len).max().unwrap_or(0) + ENCODER_MEMORY;
        let threads = (context.memory() / per_thread).min(ends.last().map_or(0, |count| *count as u64));
        context.on_threads(threads as usize, || {
            let mut scratch = Scratch::default();
            loop {
                context.check_interrupt()?;
                let task = next.fetch_add(1, Relaxed);
                let n = ends.partition_point(|end| *end <= task);
                let Some(file) = files.get(n) else { return Ok(()) };
                let Loaded { pass, values, conversion, chunks } = file.block;
                let number = chunks.count() - (ends[n] - task) as u64;
                let within = chunks.selection(number).axes.into_iter().zip(&file.origin);
                let origin: Vec<u64> = within.map(|(axis, start)| start + axis.first()).collect();
                let stored = context.stats().deliver_time.time(|| scratch.encode(pass, values, conversion, &origin));
                file.put(batch, number, stored.at(&pass.place).at(&self.source)?, is_resumed)?;
                let lens = (0..origin.len()).map(|k| chunks.tile[k].min(values.shape[k].saturating_sub(origin[k])));
                progress.advance(lens.product::<u64>() * pass.storage.dtype.size() as u64);
            }
        })
    }
}

impl Pass {
    fn bytes(&self, block: u64) -> u64 {
        self.selection(block).shape().iter().product::<u64>() * self.storage.dtype.size() as u64
    }
}

impl<'a> Loaded<'a> {
    fn list_files(&'a self, selection: &Selection, files: &mut Vec<File<'a>>) -> Result<()> {
        let shape = &self.chunks.shape;
        for_each_combination(&selection.cells(shape), |place| {
            let origin = (0..shape.len()).map(|k| place[k] * shape[k] - selection.axes[k].first()).collect();
            let name = key(&self.pass.folder, &self.pass.storage.key(place));
            files.push(File { block: self, name, origin, shard: Mutex::default() });
            Ok(())
        })
    }
}

impl<'a> File<'a> {
    /// Takes chunk `number` of this file. A file that would hold only the fill value is left out.
    fn put(&self, batch: &'a Batch, number: u64, stored: Option<&[u8]>, is_resumed: bool) -> Result<()> {
        let leave_out = || if is_resumed { batch.remove(&self.name) } else { Ok(()) };
        if self.block.pass.storage.layout.sharding.is_none() {
            return stored.map_or_else(leave_out, |stored| batch.write(&self.name, stored));
        }
        let mut shard = lock(&self.shard);
        if number != shard.count() {
            shard.early.insert(number, stored.map(<[u8]>::to_vec));
            return Ok(());
        }
        shard.append(stored, || batch.create(&self.name))?;
        while let Some(stored) = Some(shard.count()).and_then(|due| shard.early.remove(&due)) {
            shard.append(stored.as_deref(), || batch.create(&self.name))?;
        }
        if shard.count() < self.block.chunks.count() {
            return Ok(());
        }
        let Shard { output, mut index, .. } = std::mem::take(&mut *shard);
        let mut output = match output {
            Some(output) => output,
            None if self.block.pass.is_temporary => batch.create(&self.name)?,
            None => return leave_out(),
        };
        index.extend(crc32c::crc32c(&index).to_le_bytes());
        output.append(&index)?;
        output.finish()
    }
}

impl<'a> Shard<'a> {
    fn count(&self) -> u64 {
        self.index.len() as u64 / ENTRY_LEN
    }

    fn append(&mut self, stored: Option<&[u8]>, create: impl FnOnce() -> Result<Output<'a>>) -> Result<(), Error> {
        let mut entry = [ABSENT; 2];
        if let Some(stored) = stored {
            let output = self.output.take().map_or_else(create, Ok)?;
            self.output.insert(output).append(stored)?;
            entry = [self.len, stored.len() as u64];
            self.len += entry[1];
        }
        self.index.extend(entry.into_iter().flat_map(u64::to_le_bytes));
        Ok(())
    }
}
