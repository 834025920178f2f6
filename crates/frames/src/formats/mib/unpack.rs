//! Merlin's RAW frames: big-endian 64-bit words with the first pixel in the lowest bits, and chips side by side.

use fearless_simd::{Level, dispatch};
use hyperslab_core::Result;
use hyperslab_core::codec::{Codec, room_for};

pub(super) const CHIP_WIDTH: usize = 256;

/// Turns frames, with the headers between them, into little-endian pixels.
#[derive(Debug)]
pub(super) struct Unpack {
    /// Bits per counter: 1, 6, 12 or 24.
    pub depth: u64,
    pub is_quad: bool,
    /// The bytes of a header, and of a frame's pixels before and after.
    pub header: usize,
    pub packed: usize,
    pub unpacked: usize,
}

impl Codec for Unpack {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let record = self.header + self.packed;
        let output = room_for(output, (input.len() + self.header) / record * self.unpacked)?;
        for (packed, frame) in input.chunks(record).zip(output.chunks_exact_mut(self.unpacked)) {
            dispatch!(Level::new(), _ => self.frame(&packed[..self.packed], frame));
        }
        Ok(output.len())
    }
}

impl Unpack {
    #[inline(always)]
    fn frame(&self, packed: &[u8], frame: &mut [u8]) {
        // Depth 24 is two images of depth 12, the high half first.
        let (image, low) = if self.depth == 24 { packed.split_at(packed.len() / 2) } else { (packed, packed) };
        if !self.is_quad {
            return self.pixels(image, low, frame);
        }
        let size = (self.depth as usize).div_ceil(8).next_power_of_two();
        let (row_len, rows) = (CHIP_WIDTH * size, frame.len() / (CHIP_WIDTH * size));
        let packed_len = image.len() / rows;
        // A stored row holds a row of chips 4, 3, 2 and 1. Chips 1 and 2 are on top, and 3 and 4 lie upside down.
        for (n, (image, low)) in image.chunks_exact(packed_len).zip(low.chunks_exact(packed_len)).enumerate() {
            let (row, is_below, is_left) = (n / 4, n % 4 < 2, n % 2 == 1);
            let row = if is_below { rows / 2 - 1 - row } else { row };
            let output = &mut frame[(2 * row + usize::from(!is_left)) * row_len..][..row_len];
            self.pixels(image, low, output);
            match size {
                _ if !is_below => {}
                1 => output.reverse(),
                2 => output.as_chunks_mut::<2>().0.reverse(),
                _ => output.as_chunks_mut::<4>().0.reverse(),
            }
        }
    }

    /// Unpacks consecutive pixels. Only depth 24 has `low` halves.
    #[inline(always)]
    fn pixels(&self, image: &[u8], low: &[u8], output: &mut [u8]) {
        let words = image.as_chunks::<8>().0;
        match self.depth {
            1 => {
                for (word, output) in words.iter().zip(output.as_chunks_mut::<64>().0) {
                    for (byte, output) in word.iter().rev().zip(output.as_chunks_mut::<8>().0) {
                        // Each byte keeps one bit of its copy, and the addition carries that to the top.
                        let kept = (u64::from(*byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
                        *output = (((kept + 0x7F7F_7F7F_7F7F_7F7F) >> 7) & 0x0101_0101_0101_0101).to_le_bytes();
                    }
                }
            }
            24 => {
                for ((high, low), output) in words.iter().zip(low.as_chunks().0).zip(output.as_chunks_mut::<16>().0) {
                    let (high, low) = (u64::from_be_bytes(*high), u64::from_be_bytes(*low));
                    for (n, output) in output.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                        let half = |word: u64| u32::from((word >> (16 * n)) as u16);
                        *output = ((half(high) << 12) + half(low)).to_le_bytes();
                    }
                }
            }
            _ => {
                for (word, output) in words.iter().zip(output.as_chunks_mut::<8>().0) {
                    *output = u64::from_be_bytes(*word).to_le_bytes();
                }
            }
        }
    }
}
