//! Going through an array along its first axis, in slabs that suit its chunks.

use hyperslab_core::Result;
use hyperslab_core::model::{Values, byte_len};

use crate::{Array, Index};

/// From a disk, each thread's part of a slab is still in cache when it is used, unless this many chunks are more.
const BYTES_PER_THREAD: u64 = 4 << 20;
const CHUNKS_PER_THREAD: u64 = 8;

impl Array {
    /// Where the slab ends that starts at row `start`, for going through the array with little memory.
    pub fn slab_end(&self, start: u64) -> Result<u64> {
        // A slab that cuts through chunks has them decoded again for the next. So it grows to hold a whole layer of
        // them, if that takes at most this many bytes or is a single chunk.
        let room = self.context().memory() / 2;
        let Some((&rows, inner)) = self.extent()?.split_first() else { return Ok(0) };
        let row_len = byte_len(inner, self.dtype()?.size()).map_err(|error| self.blame(error))?.max(1);
        let end_within = |bytes: u64| start.saturating_add((bytes / row_len).max(1)).min(rows);
        let wished = end_within(self.wished_slab_len()?.min(room));
        if wished == rows {
            return Ok(rows);
        }
        let seams = self.node.seams(0);
        let n = seams.count_below(wished + 1).saturating_sub(1).max(seams.count_below(start + 1));
        let end = if n < seams.len() { seams.get(n) } else { rows };
        let is_one_chunk = (1..=inner.len()).all(|axis| self.node.seams(axis).is_empty());
        Ok(if is_one_chunk { end } else { end.min(end_within(room)) })
    }

    fn wished_slab_len(&self) -> Result<u64> {
        let (context, size) = (self.context(), self.dtype()?.size());
        let Some(chunks) = self.chunks().filter(|_| self.is_local()) else {
            return Ok(context.memory() / 16);
        };
        let chunk_len = byte_len(chunks, size).unwrap_or(u64::MAX);
        let per_thread = chunk_len.saturating_mul(CHUNKS_PER_THREAD).max(BYTES_PER_THREAD);
        Ok(per_thread.saturating_mul(context.threads() as u64).min(context.memory() / 4))
    }

    /// Reads all of it in C order, a slab at a time.
    pub(crate) fn for_each_slab(&self, take: &mut dyn FnMut(Values) -> Result<()>) -> Result<()> {
        let shape = self.extent()?;
        let Some((&rows, inner)) = shape.split_first().filter(|_| !shape.contains(&0)) else {
            return take(self.read(&[])?);
        };
        if inner.len() > 1 && byte_len(inner, self.dtype()?.size())? > self.context().memory() / 2 {
            return (0..rows).try_for_each(|row| self.view(&[Index::At(row as i64)])?.for_each_slab(take));
        }
        let mut start = 0;
        while start < rows {
            let end = self.slab_end(start)?;
            take(self.read(&[Index::from(start as i64..end as i64)])?)?;
            start = end;
        }
        Ok(())
    }
}
