//! Decides where chunks end, from the times of the rows as they pass.
//!
//! Each chunk ends at the last legal cut that keeps it within the target, or at the first legal cut if there is none.
//! That gives the fewest chunks. The rows since the latest legal cut may yet go to the next chunk: they are unsettled.

use std::collections::VecDeque;

use hyperslab_core::{Error, Result};

use super::{NewChunk, Settings};
use crate::metadata::Metadata;
use crate::time::Clock;
use crate::{Span, Store};

/// Finds the legal cuts.
#[derive(Clone)]
pub(super) struct Gaps<'a> {
    metadata: &'a Metadata,
    min_gap: i64,
    /// The largest endtime so far.
    reach: Option<i64>,
    latest_cut: i64,
    end: i64,
}

impl Gaps<'_> {
    /// Passes a row, and returns the time of the legal cut before it, if there is one.
    #[inline(always)]
    pub(super) fn pass(&mut self, row: Span) -> Option<i64> {
        let reach = self.reach.replace(self.reach.map_or(row.end, |reach| reach.max(row.end)))?;
        let time = row.start - self.min_gap / 2;
        (row.start - reach > self.min_gap && self.admit(time, time)).then_some(time)
    }

    /// Whether a chunk may stop at `end` and the next begin at `start`. strax loads no chunk that lies in a pause.
    #[inline(always)]
    fn admit(&mut self, end: i64, start: i64) -> bool {
        let sides = [Span { start: self.latest_cut, end }, Span { start, end: self.end }];
        let is_admitted = !sides.into_iter().any(|side| self.metadata.subruns.is_pause(side));
        if is_admitted {
            self.latest_cut = start;
        }
        is_admitted
    }
}

/// A place between two rows.
#[derive(Clone, Copy)]
struct Cut {
    /// The number of the row after it.
    row: u64,
    /// Of the chunk before, and of the chunk after.
    end: i64,
    start: i64,
    before: Option<Span>,
    after: Option<Span>,
}

pub(super) struct Cutter<'a> {
    metadata: &'a Metadata,
    clock: Clock,
    /// `None` keeps the source's boundaries.
    most_rows: Option<u64>,
    pub gaps: Gaps<'a>,
    /// How many rows have passed, and the latest of them.
    pub seen: u64,
    latest: Option<Span>,
    /// The position of the source chunk that they have come to.
    position: usize,
    /// Where the open chunk begins, and the latest legal cut within it.
    opening: Cut,
    candidate: Option<Cut>,
    /// The rows before this one are known to fit in the open chunk.
    fitting: u64,
    /// Decided, and not yet taken.
    pub closed: VecDeque<NewChunk>,
}

impl<'a> Cutter<'a> {
    pub(super) fn new(store: &'a Store, settings: &Settings) -> Result<Self> {
        let metadata = &store.metadata;
        let Span { start, end } = metadata.span().unwrap_or(Span { start: 0, end: i64::MAX });
        let min_gap = settings.min_gap.try_into().unwrap_or(i64::MAX);
        Ok(Self {
            metadata,
            clock: Clock::of(&metadata.dtype)?,
            most_rows: settings.target_size.map(|size| size / store.row_len() as u64),
            gaps: Gaps { metadata, min_gap, reach: None, latest_cut: start, end },
            seen: 0,
            latest: None,
            position: 0,
            opening: Cut { row: 0, end: start, start, before: None, after: None },
            candidate: None,
            fitting: 0,
            closed: VecDeque::new(),
        })
    }

    /// The rows before this one are in a closed chunk, or are sure to be in the open one.
    pub(super) fn settled(&self) -> u64 {
        self.candidate.map_or(self.seen, |cut| cut.row.max(self.fitting).min(self.seen))
    }

    /// The open chunk must end before this row or at it.
    pub(super) fn limit(&self) -> u64 {
        self.opening.row.saturating_add(self.most_rows.unwrap_or(u64::MAX))
    }

    /// Settles the rows that have passed, given the row before which the next legal cut lies, if that is within the limit.
    pub(super) fn settle(&mut self, next_cut: Option<u64>) {
        match (next_cut, self.candidate) {
            (Some(row), _) => self.fitting = row,
            (None, Some(cut)) => self.close(cut),
            (None, None) => {}
        }
    }

    /// Takes the next rows, which are from the source chunk at `position`.
    pub(super) fn scan(&mut self, position: usize, rows: &[u8]) -> Result<()> {
        let (clock, row_len) = (self.clock, self.metadata.dtype.size());
        let first = clock.span(rows);
        if self.latest.is_some_and(|latest| first.start < latest.start) {
            let cause = "it starts before the chunk ahead of it: the rows are not sorted by time";
            return Err(Error::corrupt(cause).at(&self.metadata.chunks[position].file));
        }
        self.keep_boundaries(position, first.start);
        if self.seen == 0 && self.metadata.span().is_none() {
            self.opening.start = first.start;
        }
        self.opening.after.get_or_insert(first);
        for row in rows.chunks_exact(row_len).map(|row| clock.span(row)) {
            if let Some(time) = self.gaps.pass(row).filter(|_| self.most_rows.is_some()) {
                let (before, after) = (self.latest, Some(row));
                self.candidate = Some(Cut { row: self.seen, end: time, start: time, before, after });
            }
            (self.seen, self.latest) = (self.seen + 1, Some(row));
            if self.seen > self.limit()
                && let Some(cut) = self.candidate
            {
                self.close(cut);
            }
        }
        Ok(())
    }

    /// Closes the last chunk.
    pub(super) fn finish(&mut self) {
        self.keep_boundaries(self.metadata.chunks.len() - 1, i64::MIN);
        let end = self.metadata.span().map_or(self.gaps.reach.unwrap_or(0), |span| span.end);
        self.close_here(end, end);
    }

    /// Without a target, cuts where the source is cut, up to the chunk at `position`, whose first row is at `time`.
    fn keep_boundaries(&mut self, position: usize, time: i64) {
        let passed = &self.metadata.chunks[std::mem::replace(&mut self.position, position)..=position];
        if self.most_rows.is_some() {
            return;
        }
        for [before, after] in passed.array_windows() {
            match before.span.zip(after.span) {
                Some((before, after)) if self.gaps.admit(before.end, after.start) => {
                    self.close_here(before.end, after.start)
                }
                // An old store has no boundaries in time, so one is put where no row crosses it.
                None if self.seen > self.opening.row && self.gaps.reach <= Some(time) => self.close_here(time, time),
                _ => {}
            }
        }
    }

    fn close_here(&mut self, end: i64, start: i64) {
        self.close(Cut { row: self.seen, end, start, before: self.latest, after: None });
    }

    fn close(&mut self, cut: Cut) {
        let opening = std::mem::replace(&mut self.opening, cut);
        let rows = cut.row - opening.row;
        self.candidate = None;
        self.closed.push_back(NewChunk {
            span: Span { start: opening.start, end: cut.end },
            rows,
            bytes: rows * self.metadata.dtype.size() as u64,
            stored_bytes: 0,
            is_oversized: self.most_rows.is_some_and(|most| rows > most),
            ends: opening.after.zip(cut.before).filter(|_| rows > 0),
        });
    }
}
