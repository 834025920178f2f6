//! One bzip2 stream from streams of one block each. Blocks do not end on byte boundaries, so they are joined by bits.

use hyperslab_core::codec::{Bzip2, Encoder};
use hyperslab_core::{Error, Result};

use super::Frame;

/// A block holds 899,981 bytes after a first pass that can turn four bytes into five. So this is always one block.
pub(super) const SEGMENT_LEN: usize = 719_000;
const HEADER: &[u8] = b"BZh9";
const END_MAGIC: [u8; 6] = [0x17, 0x72, 0x45, 0x38, 0x50, 0x90];
/// The magic and the checksum.
const TRAILER_BITS: usize = 80;

/// Packs a whole stream.
pub(super) fn pack(segment: &[u8], packed: &mut Vec<u8>) -> Result<()> {
    Bzip2.encode(segment, packed)
}

#[derive(Default)]
pub(super) struct Bz2Stream {
    checksum: u32,
    bits: Bits,
}

#[derive(Clone, Default)]
struct Bits {
    bytes: Vec<u8>,
    /// The low `count` bits, fewer than eight, follow the bytes.
    pending: u16,
    count: usize,
}

impl Bits {
    /// Appends the first `len` bits of `bytes`.
    fn push(&mut self, bytes: &[u8], len: usize) {
        for (byte, left) in bytes.iter().zip((1..=len).rev().step_by(8)) {
            let width = left.min(8);
            self.pending = self.pending << width | u16::from(*byte) >> (8 - width);
            self.count += width;
            if self.count >= 8 {
                self.count -= 8;
                self.bytes.push((self.pending >> self.count) as u8);
            }
        }
    }
}

/// A stream's one block with its length in bits, and its checksum.
fn block_of(stream: &[u8]) -> Option<(&[u8], usize, u32)> {
    let block = stream.strip_prefix(HEADER)?;
    let checksum = *block.get(END_MAGIC.len()..)?.first_chunk::<4>()?;
    let as_number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u128::from(*byte));
    // The checksum of a stream of one block is that of the block.
    let (tail, trailer) = (as_number(block.last_chunk::<11>()?), as_number(&[&END_MAGIC[..], &checksum].concat()));
    let padding = (0..8).find(|padding| (tail >> padding) % (1 << TRAILER_BITS) == trailer)?;
    Some((block, 8 * block.len() - padding - TRAILER_BITS, u32::from_be_bytes(checksum)))
}

impl Frame for Bz2Stream {
    fn join<'a>(&'a mut self, _: &[u8], packed: &'a [u8]) -> Result<&'a [u8]> {
        let (block, len, checksum) =
            block_of(packed).ok_or_else(|| Error::internal("bzip2 did not write one block"))?;
        self.checksum = self.checksum.rotate_left(1) ^ checksum;
        self.bits.bytes.clear();
        self.bits.push(block, len);
        Ok(&self.bits.bytes)
    }

    fn trailer(&self) -> Vec<u8> {
        let mut bits = Bits { bytes: Vec::new(), ..self.bits };
        bits.push(&[&END_MAGIC[..], &self.checksum.to_be_bytes(), &[0]].concat(), TRAILER_BITS + 7);
        bits.bytes
    }

    fn longest_header(&self) -> usize {
        HEADER.len()
    }

    fn header(&self, _: u64, _: Option<usize>) -> Result<Vec<u8>> {
        Ok(HEADER.to_vec())
    }
}
