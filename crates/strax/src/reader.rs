//! A chunk's rows in order, checked against the metadata as they pass.

use hyperslab_core::codec::DecodedReader;
use hyperslab_core::model::{Buffer, Encoded};
use hyperslab_core::{Context, Error, Result};
use twox_hash::XxHash64;

use crate::metadata::Chunk;
use crate::time::Clock;
use crate::{Span, Store};

/// Rows are decoded about this many bytes at a time, so that they are still in the core's cache when looked at.
const BLOCK_LEN: usize = 512 << 10;

pub(crate) struct RowReader<'a> {
    chunk: &'a Chunk,
    clock: Clock,
    row_len: usize,
    /// `None` once it is finished.
    decoded: Option<DecodedReader>,
    /// How many rows have been read.
    done: u64,
    latest_start: i64,
}

impl<'a> RowReader<'a> {
    /// A reader of the chunk at `position`, which has rows.
    pub(crate) fn open(store: &'a Store, position: usize) -> Result<Self> {
        Self::of(store, position, &store.location.context().wait(store.encoded(position))?)
    }

    /// The same, from a copy of the chunk's file.
    pub(crate) fn of(store: &'a Store, position: usize, encoded: &Encoded) -> Result<Self> {
        let (chunk, clock) = (&store.metadata.chunks[position], Clock::of(&store.metadata.dtype)?);
        Ok(Self { chunk, clock, row_len: store.row_len(), decoded: Some(encoded.reader()?), done: 0, latest_start: 0 })
    }

    /// The number within the store of the next row.
    pub(crate) fn next_row(&self) -> u64 {
        self.chunk.first_row + self.done
    }

    /// The length of the next block of rows: zero at the end.
    pub(crate) fn next_len(&self) -> usize {
        ((BLOCK_LEN / self.row_len).max(1) as u64).min(self.chunk.rows - self.done) as usize * self.row_len
    }

    /// The next block of rows, in `buffer`. `None` at the end.
    pub(crate) fn next<'b>(&mut self, buffer: &'b mut Buffer) -> Result<Option<&'b [u8]>> {
        let len = self.next_len();
        let Some(decoded) = self.decoded.as_mut() else { return Ok(None) };
        let rows = buffer.scratch(len as u64)?;
        decoded.fill(rows)?;
        let checked = self.check(rows);
        // A failed checksum explains odd rows better than they do themselves.
        if checked.is_err() || self.done == self.chunk.rows {
            self.finish()?;
        }
        checked.map(|()| Some(&*rows))
    }

    /// Must be called before rows are trusted, unless all were read.
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.decoded.take().map_or(Ok(()), DecodedReader::finish)
    }

    fn check(&mut self, rows: &[u8]) -> Result<()> {
        let Chunk { span, first, last, file, rows: count, .. } = self.chunk;
        let bounds = span.unwrap_or(Span { start: 0, end: i64::MAX });
        for row in rows.chunks_exact(self.row_len).map(|row| self.clock.span(row)) {
            let disagrees = |stated: &Option<Span>| stated.is_some_and(|stated| !self.clock.explains(stated, row));
            let fault = if row.start < bounds.start || bounds.end < row.end {
                format!("lies outside its chunk, which is from {bounds}")
            } else if row.start < self.latest_start {
                "starts before the row ahead of it: the rows are not sorted by time".to_owned()
            } else if row.end < row.start {
                "ends before it starts".to_owned()
            } else if self.done == 0 && disagrees(first) {
                "disagrees with first_time or first_endtime in the metadata".to_owned()
            } else if self.done + 1 == *count && disagrees(last) {
                "disagrees with last_time or last_endtime in the metadata".to_owned()
            } else {
                (self.latest_start, self.done) = (row.start, self.done + 1);
                continue;
            };
            return Err(Error::corrupt(format_args!("row {}, from {row}, {fault}", self.done)).at(file));
        }
        Ok(())
    }
}

/// These rows' share of a sum that depends on each row and its number, and not on how rows are grouped.
pub(crate) fn digest(rows: &[u8], row_len: usize, first_row: u64) -> u64 {
    rows.chunks_exact(row_len).zip(first_row..).fold(0, |sum, (row, n)| sum.wrapping_add(XxHash64::oneshot(n, row)))
}

impl Store {
    /// Decodes every chunk, and checks the metadata against the files and the rows.
    pub fn verify(&self) -> Result<()> {
        self.check_rows(self.location.context(), |_, _| 0).map(drop)
    }

    /// Verifies the store, and returns the [`digest`] of all its rows.
    pub(crate) fn digest(&self, context: &Context) -> Result<u64> {
        self.check_rows(context, |rows, first_row| digest(rows, self.row_len(), first_row))
    }

    /// Returns the sum of `measure` over blocks of rows, each with the number of its first.
    fn check_rows(&self, context: &Context, measure: impl Fn(&[u8], u64) -> u64 + Sync) -> Result<u64> {
        let filled = self.filled();
        self.check_whole().and_then(|()| self.open_files(&filled))?;
        let progress = context.progress("verifying", self.len());
        let sums = context.map_parallel(&filled, |position| {
            let (mut reader, mut buffer, mut sum) = (RowReader::open(self, *position)?, Buffer::default(), 0_u64);
            while let (first_row, Some(rows)) = (reader.next_row(), reader.next(&mut buffer)?) {
                sum = sum.wrapping_add(measure(rows, first_row));
                progress.advance(rows.len() as u64);
            }
            Ok(sum)
        })?;
        Ok(sums.into_iter().fold(0, u64::wrapping_add))
    }
}
