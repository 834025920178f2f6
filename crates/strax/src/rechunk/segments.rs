//! Turns the stream of rows into segments of the new chunks, holding only the rows whose chunk is not yet known.

use std::collections::VecDeque;

use hyperslab_core::Result;
use hyperslab_core::model::Buffer;

use super::NewChunk;
use super::ahead::{Block, ReadAhead};
use super::cutter::Cutter;
use crate::Store;
use crate::reader::RowReader;
use crate::time::Clock;

pub(super) struct Segments<'a, 'b> {
    store: &'a Store,
    ahead: &'b ReadAhead<'a>,
    cutter: Cutter<'a>,
    segment_len: usize,
    most_held: u64,
    /// Rows that the cutter has seen and no segment has taken, from `offset` in the first block on.
    held: VecDeque<Block>,
    offset: usize,
    /// Counted from the store's first row: the bytes given out, and where their chunk starts.
    given: u64,
    chunk_start: u64,
    is_finished: bool,
    /// A second reader, with its chunk's position, that looks past a long stretch so that it need not be held.
    scout: Option<(usize, RowReader<'a>)>,
}

/// What follows a segment.
pub(super) enum Ending {
    /// More of the same chunk.
    Continues,
    /// Nothing more of this chunk. The segment may be empty.
    Closes(NewChunk),
}

impl<'a, 'b> Segments<'a, 'b> {
    pub(super) fn new(
        store: &'a Store,
        ahead: &'b ReadAhead<'a>,
        cutter: Cutter<'a>,
        segment_len: usize,
        most_held: u64,
    ) -> Self {
        let (held, offset, given, chunk_start, is_finished, scout) = Default::default();
        Self { store, ahead, cutter, segment_len, most_held, held, offset, given, chunk_start, is_finished, scout }
    }

    /// Replaces the content of `segment` with the next one. `None` after the last.
    pub(super) fn next(&mut self, segment: &mut Vec<u8>) -> Result<Option<Ending>> {
        let row_len = self.store.row_len() as u64;
        segment.clear();
        segment.reserve_exact(self.store.len().min(self.segment_len as u64) as usize);
        loop {
            let closing = self.cutter.closed.front().map(|chunk| self.chunk_start + chunk.bytes);
            self.give(closing.unwrap_or(self.cutter.settled() * row_len), segment);
            if closing == Some(self.given) {
                self.chunk_start = self.given;
                return Ok(self.cutter.closed.pop_front().map(Ending::Closes));
            } else if segment.len() == self.segment_len {
                return Ok(Some(Ending::Continues));
            } else if self.is_finished {
                return Ok(None);
            } else if self.cutter.seen * row_len - self.given > self.most_held {
                let next_cut = self.scout()?;
                self.cutter.settle(next_cut);
            } else if let Some(block) = self.ahead.next()? {
                self.cutter.scan(block.position, block.rows())?;
                self.held.push_back(block);
            } else {
                self.cutter.finish();
                self.is_finished = true;
            }
        }
    }

    /// Moves held bytes into `segment`, until it is full or they have come to `end`.
    fn give(&mut self, end: u64, segment: &mut Vec<u8>) {
        while let Some(block) = self.held.front()
            && let wanted @ 1.. = (end - self.given).min((self.segment_len - segment.len()) as u64) as usize
        {
            let rest = &block.rows()[self.offset..];
            let len = wanted.min(rest.len());
            segment.extend_from_slice(&rest[..len]);
            self.given += len as u64;
            self.offset += len;
            if len == rest.len() {
                self.offset = 0;
                self.held.pop_front().into_iter().for_each(|block| self.ahead.recycle(block));
            }
        }
    }

    /// The row before which the next legal cut lies, if that is within the open chunk's limit. The end counts as a cut.
    fn scout(&mut self) -> Result<Option<u64>> {
        let (store, from, limit) = (self.store, self.cutter.seen, self.cutter.limit());
        let (clock, mut gaps, mut buffer) =
            (Clock::of(&store.metadata.dtype)?, self.cutter.gaps.clone(), Buffer::default());
        let is_ahead = |position: &usize| {
            let chunk = &store.metadata.chunks[*position];
            chunk.first_row + chunk.rows > from
        };
        for position in store.filled().into_iter().filter(is_ahead) {
            let reader = match self.scout.take() {
                Some((at, reader)) if at == position && reader.next_row() <= from => reader,
                _ => RowReader::open(store, position)?,
            };
            let (_, reader) = self.scout.insert((position, reader));
            while let (first_row, Some(rows)) = (reader.next_row(), reader.next(&mut buffer)?) {
                let mut rows = (first_row..).zip(rows.chunks_exact(store.row_len())).skip_while(|(n, _)| *n < from);
                if let Some((n, _)) = rows.find(|(n, row)| *n > limit || gaps.pass(clock.span(row)).is_some()) {
                    return Ok(Some(n).filter(|n| *n <= limit));
                }
            }
        }
        Ok(Some(store.metadata.rows()).filter(|end| *end <= limit))
    }
}
