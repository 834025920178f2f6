//! Decodes the blocks of both versions of Blosc, with our own codecs and shuffles.

use super::{BloscHeader, damaged};
use crate::codec::lzf::BloscLz;
use crate::codec::{Codec, Deflate, Lz4Block, Shuffle, Zstd, unshuffle_bits, with_scratch};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shuffling {
    None,
    Bytes,
    Bits,
}

/// How the blocks of one buffer are stored.
pub(super) struct BlockFormat {
    inner: &'static dyn Codec,
    shuffling: Shuffling,
    item_size: usize,
    block_len: usize,
    /// Whether a block of full length has a stream for each byte of an element.
    is_split: bool,
    is_blosc2: bool,
}

impl BlockFormat {
    /// For Blosc 1, whose flags name the shuffle.
    pub(super) fn of(header: BloscHeader) -> Result<Self> {
        match header.flags & 0b1101 {
            0b000 => Self::new(header, Shuffling::None),
            0b001 => Self::new(header, Shuffling::Bytes),
            0b100 => Self::new(header, Shuffling::Bits),
            _ => Err(damaged()),
        }
    }

    pub(super) fn new(header: BloscHeader, shuffling: Shuffling) -> Result<Self> {
        let inner: &dyn Codec = match header.flags >> 5 {
            0 => &BloscLz,
            1 => &Lz4Block,
            3 => &Deflate::Zlib,
            4 => &Zstd,
            _ => return Err(Error::unsupported("a plug-in codec inside Blosc")),
        };
        let (item_size, block_len) = (usize::from(header.item_size), header.block_len as usize);
        if item_size == 0 || block_len == 0 || header.versions[1] != 1 {
            return Err(damaged());
        }
        // Blosc 1 had this rule before it had the flag.
        let is_blosc2 = header.versions[0] > 2;
        let may_split = is_blosc2 || (item_size <= 16 && block_len / item_size >= 128);
        let is_split = may_split && header.flags & BloscHeader::UNSPLIT == 0;
        Ok(Self { inner, shuffling, item_size, block_len, is_split, is_blosc2 })
    }

    /// Fills `output` from a whole buffer, whose table of blocks follows a header of `header_len` bytes.
    pub(super) fn decode_all(&self, buffer: &[u8], header_len: usize, output: &mut [u8]) -> Result<()> {
        let mut starts = buffer.get(header_len..).unwrap_or_default().as_chunks().0.iter();
        output.chunks_mut(self.block_len).try_for_each(|output| {
            let stored = starts.next().and_then(|start| buffer.get(u32::from_le_bytes(*start) as usize..));
            self.decode(stored.ok_or_else(damaged)?, output)
        })
    }

    /// Fills `output` from the block at the start of `stored`.
    pub(super) fn decode(&self, stored: &[u8], output: &mut [u8]) -> Result<()> {
        let count = output.len() / self.item_size;
        let shuffled_count = match self.shuffling {
            Shuffling::Bytes if self.item_size > 1 => count,
            Shuffling::Bits if self.is_blosc2 || count.is_multiple_of(8) => count / 8 * 8,
            _ => return self.decode_streams(stored, output),
        };
        with_scratch(output.len(), |decoded| {
            self.decode_streams(stored, decoded)?;
            let (shuffled, plain) = decoded.split_at(shuffled_count * self.item_size);
            let (elements, rest) = output.split_at_mut(shuffled.len());
            if self.shuffling == Shuffling::Bits {
                unshuffle_bits(shuffled, self.item_size, elements);
            } else {
                Shuffle(self.item_size).decode(shuffled, elements)?;
            }
            rest.copy_from_slice(plain);
            Ok(())
        })
    }

    fn decode_streams(&self, mut stored: &[u8], output: &mut [u8]) -> Result<()> {
        let streams = if self.is_split && output.len() == self.block_len { self.item_size } else { 1 };
        if !output.len().is_multiple_of(streams) {
            return Err(damaged());
        }
        for output in output.chunks_mut(output.len() / streams) {
            let (len, rest) = stored.split_first_chunk().ok_or_else(damaged)?;
            stored = rest;
            match i32::from_le_bytes(*len) {
                0 if self.is_blosc2 => output.fill(0),
                negated @ -255..0 if self.is_blosc2 => {
                    stored.split_off_first().filter(|token| **token & 1 != 0).ok_or_else(damaged)?;
                    output.fill(-negated as u8);
                }
                len => {
                    let stream = stored.split_off(..len.cast_unsigned() as usize).ok_or_else(damaged)?;
                    if stream.len() == output.len() {
                        output.copy_from_slice(stream);
                    } else if self.inner.decode(stream, output).ok() != Some(output.len()) {
                        return Err(damaged());
                    }
                }
            }
        }
        Ok(())
    }
}
