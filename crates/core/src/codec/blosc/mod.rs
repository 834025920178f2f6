//! Blosc 1 buffers: a header, a table of where each block starts, and blocks that decode on their own.
//!
//! The C library only encodes. Decoding here streams a large buffer by block, and unshuffles with the widest vectors
//! that the processor has, where a portable build of the library has SSE2.

mod blocks;
mod frame;
mod stream;

use std::ffi::{CStr, c_int};

pub use frame::Blosc2Frame;

use super::{Codec, Encoder, Stream};
use crate::storage::RangeReader;
use crate::{Error, Result};
use blocks::BlockFormat;

const SNAPPY: u8 = 2;

/// Blosc 1 with any inner codec but Snappy. It has no checksum.
#[derive(Clone, Copy, Debug)]
pub struct Blosc;

/// The first bytes of a Blosc buffer.
#[derive(Clone, Copy, Debug)]
pub struct BloscHeader {
    /// Of the format and of the inner codec.
    pub versions: [u8; 2],
    /// The shuffle, [`Self::PLAIN`], [`Self::UNSPLIT`], and the inner codec in the top three bits.
    pub flags: u8,
    /// Bytes per shuffled element.
    pub item_size: u8,
    /// The length once decoded.
    pub decoded_len: u32,
    /// The decoded length of each block but the last.
    pub block_len: u32,
    /// The length of the buffer, with this header.
    pub stored_len: u32,
}

impl BloscHeader {
    /// The header's own length.
    pub const LEN: usize = 16;
    /// The most bytes that one buffer decodes to.
    pub const MOST_DECODED: u64 = blosc_src::BLOSC_MAX_BUFFERSIZE as u64;
    /// The flag for bytes that follow the header as they are, with no table.
    pub const PLAIN: u8 = 1 << 1;
    /// The flag for blocks that are one stream each, and not one for each byte of an element.
    pub const UNSPLIT: u8 = 1 << 4;

    /// Reads the header at the start of `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let header = Self::unchecked(bytes)?;
        let Self { versions: [version, _], flags, decoded_len, stored_len, .. } = header;
        match version {
            2 if flags >> 5 == SNAPPY && flags & Self::PLAIN == 0 => Err(Error::unsupported("Snappy inside Blosc")),
            3..=6 => Err(Error::unsupported("Blosc 2")),
            2 if u64::from(decoded_len) <= Self::MOST_DECODED && (Self::LEN as u32..1 << 31).contains(&stored_len) => {
                Ok(header)
            }
            _ => Err(damaged()),
        }
    }

    fn unchecked(bytes: &[u8]) -> Result<Self> {
        let bytes: &[u8; Self::LEN] = bytes.first_chunk().ok_or_else(cut_short)?;
        let [[version, inner_version, flags, item_size], lens @ ..] = bytemuck::cast::<_, [[u8; 4]; 4]>(*bytes);
        let [decoded_len, block_len, stored_len] = lens.map(u32::from_le_bytes);
        Ok(Self { versions: [version, inner_version], flags, item_size, decoded_len, block_len, stored_len })
    }

    /// The header as it is stored.
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let [a, b, c] = [self.decoded_len, self.block_len, self.stored_len].map(u32::to_le_bytes);
        bytemuck::cast([[self.versions[0], self.versions[1], self.flags, self.item_size], a, b, c])
    }
}

impl Codec for Blosc {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let header = BloscHeader::parse(input)?;
        let buffer = input.get(..header.stored_len as usize).ok_or_else(cut_short)?;
        let output = super::room_for(output, header.decoded_len as usize)?;
        match &buffer[BloscHeader::LEN..] {
            _ if output.is_empty() => {}
            _ if header.flags & BloscHeader::PLAIN == 0 => {
                BlockFormat::of(header)?.decode_all(buffer, BloscHeader::LEN, output)?;
            }
            plain if plain.len() == output.len() => output.copy_from_slice(plain),
            _ => return Err(damaged()),
        }
        Ok(output.len())
    }

    fn can_stream(&self) -> bool {
        true
    }

    fn stream(&self, input: RangeReader) -> Result<Box<dyn Stream>> {
        stream::start(input)
    }
}

fn damaged() -> Error {
    Error::corrupt("the blosc data is damaged")
}

fn cut_short() -> Error {
    Error::corrupt("the blosc data is cut short")
}

/// Writes one Blosc buffer.
#[derive(Clone, Copy, Debug)]
pub struct BloscEncoder {
    /// `blosclz`, `lz4`, `lz4hc`, `zlib` or `zstd`.
    pub inner: &'static CStr,
    /// From 0 to 9.
    pub level: u8,
    /// The size of the elements whose bytes are shuffled. 1 shuffles nothing.
    pub shuffle_width: u8,
    /// The decoded length of a block, which the library may lower. 0 leaves the choice to it.
    pub block_len: usize,
}

impl Encoder for BloscEncoder {
    fn encode(&self, input: &[u8], output: &mut Vec<u8>) -> Result<()> {
        if input.len() as u64 > BloscHeader::MOST_DECODED {
            return Err(Error::unsupported("a blosc chunk of 2 GiB or more"));
        }
        let room = input.len() + BloscHeader::LEN;
        super::make_room(output, room)?;
        let (level, shuffle, width) =
            (self.level.into(), c_int::from(self.shuffle_width > 1), self.shuffle_width.max(1));
        let (from, to, inner) = (input.as_ptr().cast(), output.as_mut_ptr().cast(), self.inner.as_ptr());
        // SAFETY: each pointer comes with a length that its buffer has, and `inner` ends in a NUL.
        let len = unsafe {
            blosc_src::blosc_compress_ctx(
                level,
                shuffle,
                width.into(),
                input.len(),
                from,
                to,
                room,
                inner,
                self.block_len,
                1,
            )
        };
        if len <= 0 {
            return Err(Error::internal(format_args!("blosc failed with code {len}")));
        }
        // SAFETY: the library has written this many bytes, which are at most `room`.
        unsafe { output.set_len(len as usize) };
        Ok(())
    }
}
