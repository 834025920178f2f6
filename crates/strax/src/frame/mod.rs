//! Chunk files that many threads compress at once.
//!
//! strax decodes only the first frame of a file. So a chunk is cut into segments, each is packed on its own into blocks
//! of the compressor's format, and the blocks are joined under one header and one checksum. The header comes first in
//! the file but is known last, so room is left for it.

mod blosc;
mod bz2;
mod lz4;
mod zstd;

use std::io::{Seek, Write};

use hyperslab_core::Result;
use hyperslab_core::commit::OutputFile;

pub(crate) use self::blosc::check_blosc_len;
pub(crate) use self::zstd::{Tuner, Tuning};
use crate::Compressor;

/// A file is held back up to this length, so that a short one gets a header with no room to spare.
const MOST_HELD: usize = 4 << 20;

/// One compressor's way to join packed segments.
trait Frame: Send {
    /// Takes the next segment, which is not empty, and returns the bytes that it adds to the file.
    fn join<'a>(&'a mut self, segment: &[u8], packed: &'a [u8]) -> Result<&'a [u8]>;

    /// The bytes that end the file.
    fn trailer(&self) -> Vec<u8>;

    /// The room that the header of a chunk of any length fits in.
    fn longest_header(&self) -> usize;

    /// The header for `len` decoded bytes. It fills `room` exactly, if that is given.
    fn header(&self, len: u64, room: Option<usize>) -> Result<Vec<u8>>;
}

impl Compressor {
    /// The length of every segment of a chunk but its last.
    pub(crate) fn segment_len(self, memory: u64) -> usize {
        match self {
            Self::Zstd => zstd::segment_len(memory),
            Self::Lz4 => lz4::BLOCK_LEN,
            Self::Blosc => blosc::SEGMENT_LEN,
            Self::Bz2 => bz2::segment_len(memory),
        }
    }

    /// Replaces the content of `packed` with a segment's blocks.
    pub(crate) fn pack(self, segment: &[u8], tuning: Tuning, packed: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Zstd => zstd::pack(segment, tuning, packed),
            Self::Lz4 => lz4::pack(segment, packed),
            Self::Blosc => blosc::pack(segment, packed),
            Self::Bz2 => bz2::pack(segment, packed),
        }
    }
}

/// A chunk file that is being written.
pub(crate) struct ChunkFile {
    file: OutputFile,
    frame: Box<dyn Frame>,
    len: u64,
    /// `None` once writing has begun.
    held: Option<Vec<u8>>,
}

impl ChunkFile {
    pub(crate) fn new(file: OutputFile, compressor: Compressor) -> Self {
        let frame: Box<dyn Frame> = match compressor {
            Compressor::Zstd => Box::<zstd::ZstdFrame>::default(),
            Compressor::Lz4 => Box::<lz4::Lz4Frame>::default(),
            Compressor::Blosc => Box::<blosc::BloscBuffer>::default(),
            Compressor::Bz2 => Box::<bz2::Bz2Stream>::default(),
        };
        Self { file, frame, len: 0, held: Some(Vec::new()) }
    }

    pub(crate) fn append(&mut self, segment: &[u8], packed: &[u8]) -> Result<()> {
        self.len += segment.len() as u64;
        let room = self.frame.longest_header();
        let bytes = self.frame.join(segment, packed)?;
        if let Some(held) = self.held.take_if(|held| held.len() + bytes.len() > MOST_HELD) {
            self.file.write_all(&vec![0; room])?;
            self.file.write_all(&held)?;
        }
        Ok(match &mut self.held {
            Some(held) => held.write_all(bytes),
            None => self.file.write_all(bytes),
        }?)
    }

    /// Returns the file's length.
    pub(crate) fn finish(self) -> Result<u64> {
        let Self { mut file, frame, len, held } = self;
        if let Some(held) = &held {
            file.write_all(&frame.header(len, None)?)?;
            file.write_all(held)?;
        }
        file.write_all(&frame.trailer())?;
        let file_len = file.stream_position()?;
        if held.is_none() {
            file.rewind()?;
            file.write_all(&frame.header(len, Some(frame.longest_header()))?)?;
        }
        file.finish().map(|()| file_len)
    }
}
