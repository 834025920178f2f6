//! A range of an object as a stream, for data that should not be held whole.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};

use super::{Fetch, Object};
use crate::Result;
use crate::model::Buffer;

/// Small enough to stay in a core's cache until it is used.
const DISK_STEP: u64 = 256 << 10;
const SERVER_STEP: u64 = 2 << 20;
/// Enough to feed a decoder at several hundred MB/s through 60 ms of waiting.
const MOST_STEPS_AHEAD: usize = 16;

/// Reads a range from start to end. From a server, it keeps more and more requests ahead as reading goes on.
pub struct RangeReader {
    object: Object,
    unasked: Range<u64>,
    ahead: VecDeque<Fetch>,
    steps_ahead: usize,
    fetched: Bytes,
    buffer: Buffer,
    buffered: Range<usize>,
}

impl RangeReader {
    /// A reader at the start of `range`.
    pub fn new(object: Object, range: Range<u64>) -> Result<Self> {
        object.check_range(&range)?;
        let (ahead, fetched, buffer) = Default::default();
        Ok(Self { object, unasked: range, ahead, steps_ahead: 1, fetched, buffer, buffered: 0..0 })
    }

    /// The most memory that a reader of `object` holds.
    pub fn memory(object: &Object) -> u64 {
        object.link().map_or(DISK_STEP, |_| SERVER_STEP * (MOST_STEPS_AHEAD as u64 + 1))
    }

    fn next_step(&mut self, len: u64) -> Option<Range<u64>> {
        let step = self.unasked.start..self.unasked.end.min(self.unasked.start + len);
        self.unasked.start = step.end;
        Some(step).filter(|step| !step.is_empty())
    }

    fn refill(&mut self) -> Result<()> {
        self.object.context().check_interrupt()?;
        if self.object.link().is_some() {
            self.steps_ahead = (self.steps_ahead * 4).min(MOST_STEPS_AHEAD);
            while self.ahead.len() < self.steps_ahead
                && let Some(step) = self.next_step(SERVER_STEP)
            {
                self.ahead.push_back(self.object.fetch(step));
            }
            if let Some(fetch) = self.ahead.pop_front() {
                let context = self.object.context();
                self.fetched = context.stats().fetch_time.time(|| context.wait(fetch))?;
            }
        } else if let Some(step) = self.next_step(DISK_STEP) {
            let buffer = self.buffer.scratch(step.end - step.start)?;
            self.object.read_at(step.start, buffer)?;
            self.object.check_unchanged()?;
            self.buffered = 0..buffer.len();
        }
        Ok(())
    }
}

impl BufRead for RangeReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.fetched.is_empty() && self.buffered.is_empty() {
            self.refill()?;
        }
        Ok(if self.fetched.is_empty() { &self.buffer[self.buffered.clone()] } else { &self.fetched })
    }

    fn consume(&mut self, amount: usize) {
        if self.fetched.is_empty() {
            self.buffered.start += amount;
        } else {
            self.fetched.advance(amount);
        }
    }
}

impl Read for RangeReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(output)?;
        self.consume(len);
        Ok(len)
    }
}
