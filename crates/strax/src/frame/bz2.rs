//! One bzip2 stream from the blocks of many. Blocks do not end on byte boundaries, so they are joined by bits.

use hyperslab_core::codec::{Bzip2, Encoder};
use hyperslab_core::{Error, Result};

use super::Frame;

/// A little less than a block holds.
const BLOCK_LEN: u64 = 899_000;
const HEADER: &[u8] = b"BZh9";
const BLOCK_MAGIC: u64 = 0x3141_5926_5359;
const END_MAGIC: u64 = 0x1772_4538_5090;
/// The magic and the checksum.
const TRAILER_BITS: usize = 80;

/// A segment's last block is seldom full, and short blocks compress worse.
pub(super) fn segment_len(memory: u64) -> usize {
    ((memory / 32 / BLOCK_LEN).clamp(2, 8) * BLOCK_LEN) as usize
}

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

/// The blocks of one stream.
struct Blocks<'a> {
    bytes: &'a [u8],
    bits: usize,
    count: usize,
    checksum: u32,
}

impl<'a> Blocks<'a> {
    /// Blocks state no length, so they are found by their magic.
    fn of(stream: &'a [u8]) -> Option<Self> {
        let bytes = stream.strip_prefix(HEADER)?;
        let (mut window, mut checksums, mut end) = (0_u128, Vec::new(), None);
        for (n, byte) in bytes.iter().enumerate() {
            window = window << 8 | u128::from(*byte);
            for shift in 0..8 {
                match (window >> (shift + 32)) as u64 % (1 << 48) {
                    BLOCK_MAGIC => checksums.push((window >> shift) as u32),
                    END_MAGIC => end = Some((8 * (n + 1) - shift, (window >> shift) as u32)),
                    _ => {}
                }
            }
        }
        let (bits, checksum) = end?;
        // About once in a hundred terabytes, compressed bits look like a block's magic. The stream's checksum tells.
        let combined = |without: usize| {
            let taken = checksums.iter().enumerate().filter(|(n, _)| *n != without);
            taken.fold((0, 0_u32), |(count, sum), (_, block)| (count + 1, sum.rotate_left(1) ^ block))
        };
        let (count, _) = (0..=checksums.len()).rev().map(combined).find(|(_, sum)| *sum == checksum)?;
        Some(Self { bytes, bits: bits.checked_sub(TRAILER_BITS)?, count, checksum })
    }
}

impl Frame for Bz2Stream {
    fn join<'a>(&'a mut self, _: &[u8], packed: &'a [u8]) -> Result<&'a [u8]> {
        let blocks = Blocks::of(packed).ok_or_else(|| Error::internal("bzip2 did not write the expected stream"))?;
        self.checksum = self.checksum.rotate_left(blocks.count as u32) ^ blocks.checksum;
        self.bits.bytes.clear();
        self.bits.push(blocks.bytes, blocks.bits);
        Ok(&self.bits.bytes)
    }

    fn trailer(&self) -> Vec<u8> {
        let mut bits = Bits { bytes: Vec::new(), ..self.bits };
        bits.push(&[&END_MAGIC.to_be_bytes()[2..], &self.checksum.to_be_bytes(), &[0]].concat(), TRAILER_BITS + 7);
        bits.bytes
    }

    fn longest_header(&self) -> usize {
        HEADER.len()
    }

    fn header(&self, _: u64, _: Option<usize>) -> Result<Vec<u8>> {
        Ok(HEADER.to_vec())
    }
}
