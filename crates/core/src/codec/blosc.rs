//! Blosc 1 buffers: a header, a table of where each block starts, and blocks that decode on their own.

use std::collections::HashMap;
use std::ffi::{CStr, c_int};
use std::io::{self, Read};
use std::ops::Range;

use super::{Codec, Encoder, Stream};
use crate::model::Buffer;
use crate::storage::RangeReader;
use crate::{Error, Result};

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
        let bytes: &[u8; Self::LEN] = bytes.first_chunk().ok_or_else(cut_short)?;
        let [[version, inner_version, flags, item_size], lens @ ..] = bytemuck::cast::<_, [[u8; 4]; 4]>(*bytes);
        let [decoded_len, block_len, stored_len] = lens.map(u32::from_le_bytes);
        match version {
            2 if flags >> 5 == SNAPPY && flags & Self::PLAIN == 0 => Err(Error::unsupported("Snappy inside Blosc")),
            3..=6 => Err(Error::unsupported("Blosc 2")),
            2 if u64::from(decoded_len) <= Self::MOST_DECODED && (Self::LEN as u32..1 << 31).contains(&stored_len) => {
                Ok(Self { versions: [version, inner_version], flags, item_size, decoded_len, block_len, stored_len })
            }
            _ => Err(damaged()),
        }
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
        if header.stored_len as usize > input.len() {
            return Err(cut_short());
        }
        let output = super::room_for(output, header.decoded_len as usize)?;
        // SAFETY: the library reads no further than the header's stored length, which was just checked, and writes no
        // more than the length that it is given.
        let len = unsafe {
            blosc_src::blosc_decompress_ctx(input.as_ptr().cast(), output.as_mut_ptr().cast(), output.len(), 1)
        };
        usize::try_from(len).ok().filter(|len| *len == output.len()).ok_or_else(damaged)
    }

    fn can_stream(&self) -> bool {
        true
    }

    fn stream(&self, mut input: RangeReader) -> Result<Box<dyn Stream>> {
        let header = BloscHeader::parse(&read_more(&mut input, Vec::new(), BloscHeader::LEN as u64)?)?;
        if header.flags & BloscHeader::PLAIN != 0 {
            return Ok(Box::new(Plain(input.take(header.decoded_len.into()))));
        }
        Ok(Box::new(Blocks::new(header, input)?))
    }
}

fn damaged() -> Error {
    Error::corrupt("the blosc data is damaged")
}

fn cut_short() -> Error {
    Error::corrupt("the blosc data is cut short")
}

/// Appends exactly `len` bytes. Memory follows what the input really holds, and not what it claims.
fn read_more(input: &mut RangeReader, mut bytes: Vec<u8>, len: u64) -> Result<Vec<u8>> {
    bytes.reserve(len.min(2 << 20) as usize);
    if input.take(len).read_to_end(&mut bytes)? as u64 != len {
        return Err(cut_short());
    }
    Ok(bytes)
}

struct Plain(io::Take<RangeReader>);

impl Read for Plain {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        self.0.read(output)
    }
}

impl Stream for Plain {
    fn has_final_checksum(&self) -> bool {
        false
    }
}

struct Blocks {
    header: BloscHeader,
    input: RangeReader,
    /// The start and number of each block that is still to be read, last in the file first.
    unread: Vec<(u32, u32)>,
    /// A writer with several threads stores blocks as they finish, so some are read before their turn.
    early: HashMap<u32, Vec<u8>>,
    next: u32,
    count: u32,
    decoded: Buffer,
    pending: Range<usize>,
}

impl Blocks {
    /// Room for a header and a table of one entry, which make a block a buffer of its own.
    const PREFIX: usize = BloscHeader::LEN + 4;

    fn new(header: BloscHeader, mut input: RangeReader) -> Result<Self> {
        let count = header.decoded_len.div_ceil(header.block_len.max(1));
        let table = read_more(&mut input, Vec::new(), 4 * u64::from(count))?;
        let mut unread: Vec<_> = table.as_chunks().0.iter().map(|start| u32::from_le_bytes(*start)).zip(0..).collect();
        unread.sort_unstable_by(|a, b| b.cmp(a));
        if let Some((first, _)) = unread.last() {
            let padding = u64::from(*first).checked_sub((BloscHeader::LEN + table.len()) as u64);
            io::copy(&mut (&mut input).take(padding.ok_or_else(damaged)?), &mut io::sink())?;
        }
        let (early, decoded) = Default::default();
        Ok(Self { header, input, unread, early, next: 0, count, decoded, pending: 0..0 })
    }

    fn next_stored(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Some(block) = self.early.remove(&self.next) {
                return Ok(block);
            }
            let (start, number) = self.unread.pop().ok_or_else(damaged)?;
            let end = self.unread.last().map_or(self.header.stored_len, |block| block.0);
            let len = end.checked_sub(start).filter(|len| *len > 0).ok_or_else(damaged)?;
            self.early.insert(number, read_more(&mut self.input, vec![0; Self::PREFIX], len.into())?);
        }
    }

    fn decode_next(&mut self) -> Result<()> {
        let (mut block, whole) = (self.next_stored()?, self.header);
        let len = whole.block_len.min(whole.decoded_len - self.next * whole.block_len);
        let flags = whole.flags | if len < whole.block_len { BloscHeader::UNSPLIT } else { 0 };
        let alone = BloscHeader { flags, decoded_len: len, block_len: len, stored_len: block.len() as u32, ..whole };
        block[..BloscHeader::LEN].copy_from_slice(&alone.to_bytes());
        block[BloscHeader::LEN..Self::PREFIX].copy_from_slice(&(Self::PREFIX as u32).to_le_bytes());
        self.pending = 0..Blosc.decode(&block, self.decoded.scratch(len.into())?)?;
        self.next += 1;
        Ok(())
    }
}

impl Read for Blocks {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if self.pending.is_empty() && self.next < self.count {
            self.decode_next()?;
        }
        let len = (&self.decoded[self.pending.clone()]).read(output)?;
        self.pending.start += len;
        Ok(len)
    }
}

impl Stream for Blocks {
    fn has_final_checksum(&self) -> bool {
        false
    }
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
