//! Points within a box of cells.

use std::ops::Range;
use std::sync::Mutex;

use fearless_simd::{Level, dispatch};
use hyperslab_core::context::lock;
use hyperslab_core::engine::Mask;
use hyperslab_core::model::Buffer;
use hyperslab_core::{Context, Result};

use crate::Index;

/// Fewer points than this are cheap to plan one by one.
const FEWEST: u64 = 256;
/// Planning a point takes about as long as copying this many bytes twice.
const BYTES_PER_POINT: u64 = 512;
/// The listed points that a thread takes at a time.
const SHARE: usize = 1 << 16;
const NO_ENDS: (u64, u64) = (u64::MAX, 0);

pub(crate) struct Points {
    /// The box, along each of the axes that the points span.
    pub bounds: Vec<Range<u64>>,
    /// The shape that they have in the result.
    pub shape: Vec<u64>,
    pub mask: Mask,
    /// The cell of each point as a `u32`, unless they come once each in the order of the cells.
    order: Option<Buffer>,
}

/// Whether reading `cells` of `cell_len` bytes is quicker than planning `count` of them.
pub(super) fn is_dense(count: u64, cells: u64, cell_len: u64) -> bool {
    count >= FEWEST && cells.saturating_mul(cell_len) <= count.saturating_mul(BYTES_PER_POINT)
}

impl Points {
    /// The box ends with the first and the last row that has a point.
    pub(crate) fn of_mask(shape: &[u64], chosen: &[bool]) -> Result<Self> {
        let (bytes, row_len): (&[u8], _) = (bytemuck::cast_slice(chosen), shape[1..].iter().product::<u64>().max(1));
        let is_hit = |block: &[u8]| block.iter().fold(0, |any, byte| any | byte) != 0;
        let start = bytes.chunks(64).position(is_hit).map_or(0, |block| block * 64);
        let end = bytes.chunks(64).rposition(is_hit).map_or(0, |block| bytes.len().min(block * 64 + 64));
        let rows = start as u64 / row_len..(end as u64).div_ceil(row_len);
        let mask = Mask::of_flags(&chosen[(rows.start * row_len) as usize..(rows.end * row_len) as usize])?;
        let bounds = std::iter::once(rows).chain(shape[1..].iter().map(|len| 0..*len)).collect();
        Ok(Self { bounds, shape: vec![mask.count()], mask, order: None })
    }

    /// `None` unless the lists have one shape, keep within `lens`, and are dense in a box whose mask fits the budget.
    pub(super) fn of_lists(context: &Context, lists: &[Index], lens: &[u64]) -> Result<Option<Self>> {
        let Index::List { shape, positions: first } = &lists[0] else { return Ok(None) };
        let from_start = |position: i64, len: u64| (position as u64).wrapping_add(if position < 0 { len } else { 0 });
        let (mut bounds, mut all) = (Vec::new(), Vec::new());
        for (list, len) in lists.iter().zip(lens) {
            let Index::List { shape: own, positions } = list else { return Ok(None) };
            let widen = |(low, high): (u64, u64), (least, most): (u64, u64)| (low.min(least), high.max(most));
            let ends = |some: &[i64]| {
                let (mut ends, len) = (NO_ENDS, *len);
                dispatch!(Level::new(), _ => for at in some.iter().map(|at| from_start(*at, len)) {
                    ends = widen(ends, (at, at));
                });
                ends
            };
            let shares: Vec<_> = positions.chunks(SHARE).collect();
            let (low, high) = context.map_parallel(&shares, |some| Ok(ends(some)))?.into_iter().fold(NO_ENDS, widen);
            if own != shape || positions.len() != first.len() || low > high || high >= *len {
                return Ok(None);
            }
            bounds.push(low..high + 1);
            all.push(positions);
        }
        let cells = bounds.iter().map(|range| range.end - range.start).fold(1, u64::saturating_mul);
        if cells > context.memory().min(u32::MAX.into()) || !is_dense(first.len() as u64, cells, 1) {
            return Ok(None);
        }
        let mut order = Buffer::zeroed(size_of::<u32>() as u64 * first.len() as u64)?;
        let numbers: &mut [u32] = bytemuck::cast_slice_mut(&mut order);
        let number_cells = |(share, cells): (usize, &mut [u32])| {
            for ((positions, range), len) in all.iter().zip(&bounds).zip(lens) {
                let (low, extent, len) = (range.start, (range.end - range.start) as u32, *len);
                dispatch!(Level::new(), _ => for (cell, at) in cells.iter_mut().zip(&positions[share * SHARE..]) {
                    *cell = *cell * extent + (from_start(*at, len) - low) as u32;
                });
            }
        };
        share_out(context, first.len(), numbers.chunks_mut(SHARE).enumerate(), number_cells)?;
        let (mask, is_sorted) = (Mask::of_numbers(numbers, cells as u32)?, numbers.is_sorted_by(|a, b| a < b));
        Ok(Some(Self { bounds, shape: shape.clone(), mask, order: (!is_sorted).then_some(order) }))
    }

    pub(crate) fn count(&self) -> u64 {
        self.shape.iter().product()
    }

    /// Whether the mask's cells are the points as they were asked for.
    pub(super) fn are_in_order(&self) -> bool {
        self.order.is_none()
    }

    /// Whether one lies in a part of the box, which is given from the box's own corner.
    pub(super) fn any_within(&self, part: &[Range<u64>]) -> bool {
        self.any_below(0, 0, part)
    }

    fn any_below(&self, outer: u64, axis: usize, part: &[Range<u64>]) -> bool {
        let start = outer * (self.bounds[axis].end - self.bounds[axis].start);
        let mut cells = start + part[axis].start..start + part[axis].end;
        if axis + 1 == part.len() {
            return !self.mask.places(cells).is_empty();
        }
        cells.any(|outer| self.any_below(outer, axis + 1, part))
    }

    /// Puts the points in their order. `chosen` has the mask's cells, of `cell_len` bytes each, for one box or more.
    pub(super) fn arrange(self, context: &Context, chosen: &[u8], cell_len: usize, output: &mut [u8]) -> Result<()> {
        let Some(mut order) = self.order else { return Ok(()) };
        let order: &mut [u32] = bytemuck::cast_slice_mut(&mut order);
        share_out(context, order.len(), order.chunks_mut(SHARE), |cells| self.mask.find_places(cells))?;
        let count = output.len() / cell_len;
        let boxes = chosen.chunks(self.mask.count() as usize * cell_len).zip(output.chunks_mut(order.len() * cell_len));
        let shares = boxes.flat_map(|(chosen, output)| {
            order.chunks(SHARE).zip(output.chunks_mut(SHARE * cell_len)).map(move |share| (chosen, share))
        });
        share_out(context, count, shares, |(chosen, (places, output))| match cell_len {
            1 => take::<1>(chosen, places, output),
            2 => take::<2>(chosen, places, output),
            4 => take::<4>(chosen, places, output),
            8 => take::<8>(chosen, places, output),
            len => {
                for (point, place) in output.chunks_exact_mut(len).zip(places) {
                    point.copy_from_slice(&chosen[*place as usize * len..][..len]);
                }
            }
        })
    }
}

/// Does the `work` of each share on as many threads as `count` points repay.
fn share_out<T>(
    context: &Context,
    count: usize,
    shares: impl Iterator<Item = T> + Send,
    work: impl Fn(T) + Sync,
) -> Result<()> {
    let shares = Mutex::new(shares);
    context.on_threads(count / SHARE + 1, || {
        std::iter::from_fn(|| lock(&shares).next()).map(&work).try_for_each(|()| context.check_interrupt())
    })
}

/// The shorter the loop, the more cache misses are in flight.
fn take<const LEN: usize>(cells: &[u8], places: &[u32], output: &mut [u8]) {
    let cells = cells.as_chunks::<LEN>().0;
    for (point, place) in output.as_chunks_mut().0.iter_mut().zip(places) {
        *point = cells[*place as usize];
    }
}
