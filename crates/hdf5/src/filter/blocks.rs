//! The LZ4 and bitshuffle filters. Both cut a chunk into blocks that are compressed alone.

use std::ffi::c_int;

use fearless_simd::{Level, dispatch};
use hyperslab_core::codec::{Codec, Shuffle, Zstd, room_for};
use hyperslab_core::{Error, Result};

use crate::cursor::{Cursor, Widths, damaged};

#[derive(Debug)]
pub struct Lz4;

#[derive(Debug)]
pub struct Bitshuffle {
    element_len: usize,
    /// Used only without a compressor, whose header states it instead.
    block_elements: usize,
    compressor: Option<&'static dyn Codec>,
}

/// One block in LZ4's raw format.
#[derive(Debug)]
struct Lz4Block;

impl Codec for Lz4Block {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let bad = || damaged("LZ4 data", "a block does not decode");
        let (len, room) = c_int::try_from(input.len()).ok().zip(c_int::try_from(output.len()).ok()).ok_or_else(bad)?;
        // SAFETY: each pointer comes with its buffer's length, and this function keeps within both for any input.
        let len = unsafe { lz4_sys::LZ4_decompress_safe(input.as_ptr().cast(), output.as_mut_ptr().cast(), len, room) };
        usize::try_from(len).map_err(|_| bad())
    }
}

fn big_endian(cursor: &mut Cursor<'_>, width: usize) -> Result<usize> {
    let number = cursor.take(width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
    Ok(usize::try_from(number).unwrap_or(usize::MAX))
}

fn next_block<'a>(cursor: &mut Cursor<'a>) -> Result<&'a [u8]> {
    let len = big_endian(cursor, 4)?;
    cursor.take(len)
}

fn fill(codec: &dyn Codec, block: &[u8], output: &mut [u8]) -> Result<()> {
    if codec.decode(block, output)? != output.len() {
        return Err(damaged("chunk", "a block decodes to too few bytes"));
    }
    Ok(())
}

impl Codec for Lz4 {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let mut cursor = Cursor::new(input, Widths::default(), "LZ4 data");
        let (output, block_len) = (room_for(output, big_endian(&mut cursor, 8)?)?, big_endian(&mut cursor, 4)?);
        for output in output.chunks_mut(block_len.max(1)) {
            match next_block(&mut cursor)? {
                plain if plain.len() == output.len() => output.copy_from_slice(plain),
                block => fill(&Lz4Block, block, output)?,
            }
        }
        Ok(output.len())
    }

    /// Blocks may be as short as their writer likes, and each has a header.
    fn max_encoded_len(&self, decoded_len: u64) -> u64 {
        decoded_len.saturating_mul(2).saturating_add(64)
    }
}

impl Bitshuffle {
    pub fn new(parameters: &[u32]) -> Result<Self> {
        let parameter = |n: usize| parameters.get(n).map_or(0, |value| *value as usize);
        let compressor: Option<&dyn Codec> = match parameter(4) {
            0 => None,
            2 => Some(&Lz4Block),
            3 => Some(&Zstd),
            other => return Err(Error::unsupported(format_args!("bitshuffle with compressor {other}"))),
        };
        match parameter(2) {
            0 => Err(damaged("bitshuffle filter", "it has no element size")),
            element_len => Ok(Self { element_len, block_elements: parameter(3), compressor }),
        }
    }

    /// A block has a row for each bit of an element, with that bit of eight elements in each byte.
    fn unshuffle(&self, rows: &[u8], planes: &mut [u8], output: &mut [u8]) -> Result<()> {
        let count = output.len() / self.element_len;
        for (rows, plane) in rows.chunks_exact(count).zip(planes.chunks_exact_mut(count)) {
            Shuffle(8).decode(rows, plane)?;
        }
        dispatch!(Level::new(), _ => transpose_bits(planes));
        Shuffle(self.element_len).decode(planes, output).map(drop)
    }
}

/// Transposes each eight bytes as a square of bits.
#[inline(always)]
fn transpose_bits(bytes: &mut [u8]) {
    for square in bytes.as_chunks_mut::<8>().0 {
        let mut word = u64::from_le_bytes(*square);
        for (distance, mask) in [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)] {
            let differing = (word ^ word >> distance) & mask;
            word ^= differing ^ differing << distance;
        }
        *square = word.to_le_bytes();
    }
}

impl Codec for Bitshuffle {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let mut cursor = Cursor::new(input, Widths::default(), "bitshuffle data");
        let (len, block_elements) = match self.compressor {
            Some(_) => (big_endian(&mut cursor, 8)?, big_endian(&mut cursor, 4)? / self.element_len),
            None => (input.len(), self.block_elements),
        };
        let block_elements =
            if block_elements == 0 { (8192 / self.element_len / 8 * 8).max(128) } else { block_elements };
        if !block_elements.is_multiple_of(8) {
            return Err(cursor.damaged("its blocks are no multiple of eight elements"));
        }
        // What does not make a whole eight elements is stored as it is.
        let (shuffled, plain) = room_for(output, len)?.split_at_mut(len / self.element_len / 8 * 8 * self.element_len);
        let block_len = block_elements.saturating_mul(self.element_len).min(shuffled.len()).max(1);
        let mut scratch = hyperslab_core::model::Buffer::zeroed(2 * block_len as u64)?;
        for output in shuffled.chunks_mut(block_len) {
            let (decoded, planes) = scratch[..2 * output.len()].split_at_mut(output.len());
            let rows = match self.compressor {
                Some(codec) => fill(codec, next_block(&mut cursor)?, decoded).map(|()| &*decoded)?,
                None => cursor.take(output.len())?,
            };
            self.unshuffle(rows, planes, output)?;
        }
        plain.copy_from_slice(cursor.take(plain.len())?);
        Ok(len)
    }

    fn max_encoded_len(&self, decoded_len: u64) -> u64 {
        decoded_len.saturating_mul(3).saturating_add(64)
    }
}
