//! Quick ways to tell that two arrays of one type hold the same bytes. What they do not clear is compared by element.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hyperslab_core::engine::{self, Block, Consumer, Request};
use hyperslab_core::model::{Axis, Buffer, Conversion, Selection, Tiling, Values, c_strides, for_each_combination};
use hyperslab_core::{Context, Result, ResultExt};
use twox_hash::XxHash64;

use crate::Array;

/// The elements that a thread hashes at a time.
const TASK_LEN: u64 = 1 << 20;

/// Compares each block, while it is in cache, with its part of what is held.
struct Matcher<'a> {
    held: &'a [Values],
    differs: AtomicBool,
}

/// Whether each request gives the bytes of the same one of `held`.
pub(super) fn matches(context: &Context, requests: &[Request<'_>], held: &[Values]) -> Result<bool> {
    let matcher = Matcher { held, differs: AtomicBool::new(false) };
    engine::run(context, "comparing", requests, &matcher).map(|()| !matcher.differs.into_inner())
}

impl Consumer for Matcher<'_> {
    type Batch = [Buffer; 2];

    fn begin(&self) -> Result<Self::Batch> {
        Ok(Default::default())
    }

    fn take(&self, [found, expected]: &mut Self::Batch, block: &Block<'_>) -> Result<()> {
        let (held, len) = (&self.held[block.request], block.shape().iter().product::<u64>() * block.item_size as u64);
        let (found, expected) = (found.scratch(len)?, expected.scratch(len)?);
        let in_held = |(axis, stride): (&Axis, u64)| match axis.to.is_ascending() {
            true => Axis { from: axis.to.rebased(0, stride), to: axis.to.clone() },
            false => Axis { from: axis.to.iter().map(|position| position * stride).collect(), to: axis.to.clone() },
        };
        let axes: Vec<Axis> =
            block.axes.iter().zip(c_strides(&held.shape, block.item_size as u64)).map(in_held).collect();
        let conversion = &Conversion::None;
        Block { bytes: &held.bytes, offset: 0, axes: &axes, conversion, shuffled: false, ..*block }.gather(expected)?;
        block.gather(found)?;
        if found != expected {
            self.differs.store(true, Relaxed);
        }
        Ok(())
    }

    fn finish(&self, _: Self::Batch) -> Result<()> {
        Ok(())
    }
}

/// Whether each of `blocks` has the same digest in both arrays. Each array is read once, in tiles of its own.
///
/// A digest is the sum of the hashes of a block's rows, each seeded with its place, so the order does not matter.
pub(super) fn digests_agree(
    context: &Context,
    arrays: [&Array; 2],
    tiles: &[Tiling; 2],
    blocks: &Tiling,
    advance: impl Fn(u64),
) -> Result<Vec<bool>> {
    let rows = Rows { blocks, tiles, key: RandomState::new().hash_one(()) };
    let mut sums = [(); 2].map(|()| vec![0_u64; blocks.count() as usize]);
    for ((array, tiles), sums) in arrays.into_iter().zip(tiles).zip(&mut sums) {
        for selection in (0..tiles.count()).map(|number| tiles.selection(number)) {
            let origin: Vec<u64> = selection.axes.iter().map(|axis| axis.first()).collect();
            for values in engine::read(context, &[Request { selection, ..array.request()? }]).at(array.location())? {
                let mut tasks = Tiling::new(&values.shape, &values.shape).shrunk_to(TASK_LEN);
                // Both arrays must cut their rows alike.
                tasks.tile.last_mut().into_iter().for_each(|len| *len = u64::MAX);
                let tasks: Vec<_> = (0..tasks.count()).map(|number| tasks.selection(number)).collect();
                for (block, sum) in context.map_parallel(&tasks, |part| rows.hash(&values, &origin, part))?.concat() {
                    sums[block] = sums[block].wrapping_add(sum);
                }
                advance(values.bytes.len() as u64 / 2);
            }
        }
    }
    Ok(sums[0].iter().zip(&sums[1]).map(|(ours, theirs)| ours == theirs).collect())
}

/// Rows are cut wherever a block or a tile of either array ends.
struct Rows<'a> {
    blocks: &'a Tiling,
    tiles: &'a [Tiling; 2],
    key: u64,
}

impl Rows<'_> {
    /// Sums of hashes by block, for a part of the tile at `origin`.
    fn hash(&self, tile: &Values, origin: &[u64], part: &Selection) -> Result<Vec<(usize, u64)>> {
        let (last, size, mut sums) = (origin.len() - 1, tile.dtype.size() as u64, Vec::<(usize, u64)>::new());
        let (in_tile, in_array) = (c_strides(&tile.shape, size), c_strides(&self.blocks.shape, 1));
        let (in_grid, mut start) = (c_strides(&self.blocks.counts(), 1), 0);
        while start < tile.shape[last] {
            let to_cut = |tiling: &Tiling| tiling.tile[last] - (origin[last] + start) % tiling.tile[last];
            let len = self.tiles.iter().chain([self.blocks]).map(to_cut).fold(tile.shape[last] - start, u64::min);
            for_each_combination(&part.axes[..last], |row| {
                let (mut offset, mut place, mut block) = (0, 0, 0);
                for (k, within) in row.iter().chain([&start]).enumerate() {
                    offset += within * in_tile[k];
                    place += (origin[k] + within) * in_array[k];
                    block += ((origin[k] + within) / self.blocks.tile[k] * in_grid[k]) as usize;
                }
                let seed = XxHash64::oneshot(self.key, &place.to_ne_bytes());
                let hash = XxHash64::oneshot(seed, &tile.bytes[offset as usize..][..(len * size) as usize]);
                match sums.last_mut() {
                    Some((same, sum)) if *same == block => *sum = sum.wrapping_add(hash),
                    _ => sums.push((block, hash)),
                }
                Ok(())
            })?;
            start += len;
        }
        Ok(sums)
    }
}
