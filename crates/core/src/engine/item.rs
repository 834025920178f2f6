//! A piece within a run, and what it costs.

use std::ops::Range;

use crate::model::{Encoded, Piece, Source};
use crate::storage::{Object, RangeReader};
use crate::{Error, Result};

use super::split::DISK;

/// Longer chunks are streamed, if their codec can.
const STREAM_FROM: u64 = 16 << 20;
/// What a streaming decoder may hold: zstd's window is up to 8 MiB at the usual levels.
const STREAM_MEMORY: u64 = 10 << 20;
/// Work is counted in bytes copied. Decoding a byte takes about this many times as long.
const DECODE_WORK: u64 = 8;
/// The work of a piece beside its bytes.
const PIECE_WORK: u64 = 2 << 10;

pub(super) struct Item {
    /// The number of the request that it serves.
    pub request: usize,
    pub piece: Piece,
    /// Bytes per element, once converted.
    pub item_size: usize,
    /// The bytes of its elements, once converted.
    pub len: u64,
    /// See [`Piece::span`].
    pub span: Range<u64>,
    /// Whether its chunk is decoded a little at a time.
    pub is_streamed: bool,
}

impl Item {
    pub(super) fn new(request: usize, piece: Piece, item_size: usize) -> Self {
        let is_streamed =
            matches!(&piece.source, Source::Encoded(chunk) if chunk.decoded_len > STREAM_FROM && chunk.can_stream());
        let (len, span) = (piece.count().saturating_mul(item_size as u64), piece.span(item_size));
        Self { request, piece, item_size, len, span, is_streamed }
    }

    pub(super) fn with(&self, part: &Piece) -> Self {
        Self::new(self.request, part.clone(), self.item_size)
    }

    pub(super) fn span_len(&self) -> u64 {
        self.span.end - self.span.start
    }

    /// The object that must be read, unless the elements are in memory.
    pub(super) fn object(&self) -> Option<&Object> {
        match &self.piece.source {
            Source::Plain(object) | Source::Encoded(Encoded { object, .. }) => Some(object),
            Source::Memory(_) => None,
        }
    }

    pub(super) fn chunk(&self) -> Option<&Encoded> {
        if let Source::Encoded(chunk) = &self.piece.source { Some(chunk) } else { None }
    }

    /// The range of its object that must be read.
    pub(super) fn stored(&self) -> Range<u64> {
        self.chunk().map_or(&self.span, |chunk| &chunk.range).clone()
    }

    /// The stored bytes that it cannot do without.
    pub(super) fn needed(&self) -> u64 {
        self.chunk().map_or(self.len, |chunk| chunk.range.end - chunk.range.start)
    }

    /// Its chunk, if a later read may well want the rest of it.
    pub(super) fn partial_chunk(&self) -> Option<&Encoded> {
        self.chunk().filter(|chunk| self.len < chunk.decoded_len && !self.is_streamed)
    }

    pub(super) fn shares_chunk_with(&self, other: &Self) -> bool {
        self.chunk().zip(other.chunk()).is_some_and(|(a, b)| {
            a.range == b.range && a.decoded_len == b.decoded_len && a.object.id() == b.object.id()
        })
    }

    pub(super) fn work(&self) -> u64 {
        let bytes = match &self.piece.source {
            Source::Encoded(chunk) => chunk.decoded_len.saturating_mul(DECODE_WORK),
            Source::Plain(_) if self.span_len() <= self.len => self.span_len(),
            Source::Plain(_) => {
                self.span_len().min(self.piece.count().saturating_mul(DISK.gap)).min(self.len.saturating_mul(64))
            }
            Source::Memory(_) => self.len,
        };
        bytes.saturating_add(PIECE_WORK)
    }

    pub(super) fn scratch(&self) -> u64 {
        match self.chunk() {
            Some(chunk) if self.is_streamed => STREAM_MEMORY + RangeReader::memory(&chunk.object),
            Some(chunk) => chunk.decoded_len.saturating_mul(chunk.codecs.len().min(3) as u64),
            None => DISK.len,
        }
    }

    /// Offsets come from files, so nothing is read or allocated until they are known to fit.
    pub(super) fn check(&self) -> Result<()> {
        if let Some(object) = self.object() {
            object.check_range(&self.stored())?;
        }
        let available = match &self.piece.source {
            Source::Plain(_) => return Ok(()),
            Source::Encoded(chunk) => chunk.decoded_len,
            Source::Memory(bytes) => bytes.len() as u64,
        };
        match self.span.end {
            end if end > available => {
                Err(Error::corrupt(format_args!("its elements need {end} bytes, but only {available} are stored")))
            }
            _ => Ok(()),
        }
    }
}
