//! The LZ4 and bitshuffle filters. Both cut a chunk into blocks that are compressed alone.

use hyperslab_core::codec::{Codec, Lz4Block, Zstd, room_for, unshuffle_bits, with_scratch};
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
        for output in shuffled.chunks_mut(block_len) {
            match self.compressor {
                Some(codec) => with_scratch(output.len(), |rows| {
                    fill(codec, next_block(&mut cursor)?, rows).map(|()| unshuffle_bits(rows, self.element_len, output))
                })?,
                None => unshuffle_bits(cursor.take(output.len())?, self.element_len, output),
            }
        }
        plain.copy_from_slice(cursor.take(plain.len())?);
        Ok(len)
    }

    fn max_encoded_len(&self, decoded_len: u64) -> u64 {
        decoded_len.saturating_mul(3).saturating_add(64)
    }
}
