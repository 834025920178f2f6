//! Decodes every chunk of some arrays, and keeps nothing.

use hyperslab_core::engine::{self, Block, Consumer, Request};
use hyperslab_core::model::{Buffer, Conversion, Tiling};
use hyperslab_core::{Context, Result, ResultExt};

use super::{shape, size};
use crate::Array;

/// The engine lists all the pieces of a run, so a run is kept to this many chunks and bytes.
pub(super) const MOST_CHUNKS: u64 = 1 << 14;
const MOST_BYTES: u64 = 4 << 30;
/// The memory that an element of variable size is taken to need.
const VARIABLE_SIZE: u64 = 256;
/// Arrays that are read together share their waits for a server.
pub(super) const MOST_ARRAYS: usize = 256;

struct Discard;

impl Consumer for Discard {
    type Batch = Buffer;

    fn begin(&self) -> Result<Buffer> {
        Ok(Buffer::default())
    }

    /// A format's own conversion may check the elements.
    fn take(&self, scratch: &mut Buffer, block: &Block<'_>) -> Result<()> {
        match block.conversion {
            Conversion::Custom(_) => {
                block.gather(scratch.scratch(block.shape().iter().product::<u64>() * block.item_size as u64)?)
            }
            _ => Ok(()),
        }
    }

    fn finish(&self, _: Buffer) -> Result<()> {
        Ok(())
    }
}

/// The memory that one element takes once it is read.
pub(super) fn weight(array: &Array) -> Result<u64> {
    Ok((array.dtype()?.size() as u64).max(if array.node.needs_resolving() { VARIABLE_SIZE } else { 1 }))
}

/// All arrays are of one source.
pub(super) fn all(context: &Context, arrays: &[&Array]) -> Result<()> {
    let progress = context.progress("verifying", arrays.iter().copied().map(size).fold(0, u64::saturating_add));
    let (mut waiting, mut chunks_waiting, mut bytes_waiting) = (Vec::new(), 0, 0);
    for array in arrays.iter().filter(|array| !shape(array).contains(&0)) {
        let (is_held, item_size) = (array.node.needs_resolving(), array.dtype()?.size() as u64);
        let most = if is_held { context.memory() } else { MOST_BYTES } / weight(array)?;
        let chunks = Tiling::new(shape(array), array.chunks().unwrap_or(shape(array))).shrunk_to(most);
        let (chunk_len, tiles) = (chunks.tile_len(), chunks.clone());
        let tiles = tiles.grown_to(most.min(chunk_len.saturating_mul(MOST_CHUNKS)));
        for number in 0..tiles.count() {
            let request = Request { selection: tiles.selection(number), ..array.request()? };
            let count: u64 = request.selection.shape().iter().product();
            if is_held {
                engine::read(context, &[request]).at(array.location())?;
                progress.advance(count * item_size);
                continue;
            }
            waiting.push(request);
            (chunks_waiting, bytes_waiting) = (chunks_waiting + count / chunk_len, bytes_waiting + count * item_size);
            if waiting.len() >= MOST_ARRAYS || chunks_waiting >= MOST_CHUNKS / 2 || bytes_waiting >= MOST_BYTES / 8 {
                engine::run(context, "verifying", &std::mem::take(&mut waiting), &Discard).at(array.location())?;
                progress.advance(bytes_waiting);
                (chunks_waiting, bytes_waiting) = (0, 0);
            }
        }
    }
    arrays.first().map_or(Ok(()), |any| engine::run(context, "verifying", &waiting, &Discard).at(any.location()))
}
