//! Decodes a Blosc 1 buffer a block at a time.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;

use super::{BlockFormat, BloscHeader, cut_short, damaged};
use crate::Result;
use crate::codec::Stream;
use crate::limits::check_expansion;
use crate::model::Buffer;
use crate::storage::RangeReader;

pub(super) fn start(mut input: RangeReader) -> Result<Box<dyn Stream>> {
    let header = BloscHeader::parse(&read_exactly(&mut input, BloscHeader::LEN as u64)?)?;
    if header.flags & BloscHeader::PLAIN != 0 {
        return Ok(Box::new(Plain(input.take(header.decoded_len.into()))));
    }
    Ok(Box::new(Blocks::new(header, input)?))
}

/// Reads exactly `len` bytes. Memory follows what the input really holds, and not what it claims.
fn read_exactly(input: &mut RangeReader, len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len.min(2 << 20) as usize);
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
    fn new(header: BloscHeader, mut input: RangeReader) -> Result<Self> {
        let count = header.decoded_len.div_ceil(header.block_len.max(1));
        let table = read_exactly(&mut input, 4 * u64::from(count))?;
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
            self.early.insert(number, read_exactly(&mut self.input, len.into())?);
        }
    }

    fn decode_next(&mut self) -> Result<()> {
        let (block, header) = (self.next_stored()?, self.header);
        let format = BlockFormat::of(header)?;
        let len = header.block_len.min(header.decoded_len - self.next * header.block_len);
        check_expansion(block.len() as u64, len.into())?;
        format.decode(&block, self.decoded.scratch(len.into())?)?;
        self.pending = 0..len as usize;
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
