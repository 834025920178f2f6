//! One Blosc buffer, with blosclz and no shuffle as strax writes it.

use hyperslab_core::codec::{BloscEncoder, BloscHeader, Encoder};
use hyperslab_core::{Error, Result};

use super::Frame;

/// The longest that the library makes with blosclz for elements of one byte.
const BLOCK_LEN: usize = 256 << 10;
pub(super) const SEGMENT_LEN: usize = 4 * BLOCK_LEN;
const ENCODER: BloscEncoder = BloscEncoder { inner: c"blosclz", level: 9, shuffle_width: 1, block_len: BLOCK_LEN };
/// Of the format and of blosclz.
const VERSIONS: [u8; 2] = [2, 1];

/// Fails if a chunk of `len` bytes does not fit in a Blosc buffer.
pub(crate) fn check_blosc_len(len: u64) -> Result<()> {
    if len <= BloscHeader::MOST_DECODED {
        return Ok(());
    }
    Err(Error::invalid("a blosc chunk must be smaller than 2 GiB; choose a smaller target size, or another compressor"))
}

/// Packs blocks, each of which is a length and that many bytes.
pub(super) fn pack(segment: &[u8], packed: &mut Vec<u8>) -> Result<()> {
    let mut alone = Vec::new();
    packed.clear();
    for block in segment.chunks(BLOCK_LEN) {
        ENCODER.encode(block, &mut alone)?;
        let header = BloscHeader::parse(&alone)?;
        if header.flags & BloscHeader::PLAIN != 0 {
            // A block that is as long as its content is taken as it is.
            packed.extend((block.len() as u32).to_le_bytes());
            packed.extend_from_slice(block);
        } else if header.block_len as usize == block.len() {
            packed.extend_from_slice(&alone[BloscHeader::LEN + size_of::<u32>()..]);
        } else {
            return Err(Error::internal("blosc did not write the expected block"));
        }
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct BloscBuffer {
    /// Counted from the first block.
    starts: Vec<u64>,
    blocks_len: u64,
}

impl Frame for BloscBuffer {
    fn join<'a>(&'a mut self, segment: &[u8], packed: &'a [u8]) -> Result<&'a [u8]> {
        check_blosc_len((self.starts.len() * BLOCK_LEN + segment.len()) as u64)?;
        let mut at = 0;
        while let Some(len) = packed[at..].first_chunk() {
            self.starts.push(self.blocks_len + at as u64);
            at += size_of::<u32>() + u32::from_le_bytes(*len) as usize;
        }
        self.blocks_len += packed.len() as u64;
        Ok(packed)
    }

    fn trailer(&self) -> Vec<u8> {
        Vec::new()
    }

    fn longest_header(&self) -> usize {
        BloscHeader::LEN + size_of::<u32>() * (BloscHeader::MOST_DECODED as usize).div_ceil(BLOCK_LEN)
    }

    fn header(&self, len: u64, room: Option<usize>) -> Result<Vec<u8>> {
        let room = room.unwrap_or(BloscHeader::LEN + size_of::<u32>() * self.starts.len());
        let stored_len = room as u64 + self.blocks_len;
        check_blosc_len(stored_len)?;
        let (decoded_len, block_len, stored_len) = (len as u32, len.min(BLOCK_LEN as u64) as u32, stored_len as u32);
        let header = BloscHeader { versions: VERSIONS, flags: 0, item_size: 1, decoded_len, block_len, stored_len };
        let mut bytes = header.to_bytes().to_vec();
        bytes.extend(self.starts.iter().flat_map(|start| ((room as u64 + start) as u32).to_le_bytes()));
        bytes.resize(room, 0);
        Ok(bytes)
    }
}
