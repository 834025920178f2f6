//! Points within a box of cells, and copying them out of it.

use std::ops::Range;
use std::sync::Mutex;

use hyperslab_core::context::lock;
use hyperslab_core::{Context, Result};

use crate::Index;

/// Fewer points than this are cheap to plan one by one.
const FEWEST: u64 = 256;
/// Planning a point takes about as long as copying this many bytes twice.
const BYTES_PER_POINT: u64 = 512;
/// The cells, or the listed points, that a thread takes at a time.
const SHARE: usize = 1 << 17;

pub(crate) struct Points {
    /// The box, along each of the axes that the points span.
    pub bounds: Vec<Range<u64>>,
    /// The shape that they have in the result.
    pub shape: Vec<u64>,
    /// One for each cell of the box, in C order.
    bits: Vec<u64>,
    /// The cell of each point, unless they come in the order of the cells.
    order: Option<Vec<u32>>,
}

/// Whether reading `cells` of `cell_len` bytes is quicker than planning `count` of them.
pub(super) fn is_dense(count: u64, cells: u64, cell_len: u64) -> bool {
    count >= FEWEST && cells.saturating_mul(cell_len) <= count.saturating_mul(BYTES_PER_POINT)
}

impl Points {
    /// The box ends with the first and the last row that has a point.
    pub(crate) fn of_mask(shape: &[u64], chosen: &[bool]) -> Self {
        let (bytes, row_len): (&[u8], _) = (bytemuck::cast_slice(chosen), shape[1..].iter().product::<u64>().max(1));
        let is_hit = |block: &[u8]| block.iter().fold(0, |any, byte| any | byte) != 0;
        let start = bytes.chunks(64).position(is_hit).map_or(0, |block| block * 64);
        let end = bytes.chunks(64).rposition(is_hit).map_or(0, |block| bytes.len().min(block * 64 + 64));
        let rows = start as u64 / row_len..(end as u64).div_ceil(row_len);
        let (words, rest) = bytes[(rows.start * row_len) as usize..(rows.end * row_len) as usize].as_chunks::<64>();
        let last = std::array::from_fn(|n| rest.get(n).copied().unwrap_or(0));
        let bits: Vec<u64> = words.iter().chain([&last]).map(pack).collect();
        let count = bits.iter().map(|word| u64::from(word.count_ones())).sum();
        let bounds = std::iter::once(rows).chain(shape[1..].iter().map(|len| 0..*len)).collect();
        Self { bounds, shape: vec![count], bits, order: None }
    }

    /// `None` unless the lists have one shape, keep within `lens`, and are dense in a box of at most `most` cells.
    pub(super) fn of_lists(lists: &[Index], lens: &[u64], most: u64) -> Option<Self> {
        let Index::List { shape, positions: first } = &lists[0] else { return None };
        let from_start = |position: i64, len: u64| (position as u64).wrapping_add(if position < 0 { len } else { 0 });
        let (mut bounds, mut all) = (Vec::new(), Vec::new());
        for (list, len) in lists.iter().zip(lens) {
            let Index::List { shape: own, positions } = list else { return None };
            let widen = |(low, high): (u64, u64), at| (low.min(at), high.max(at));
            let (low, high) = positions.iter().map(|at| from_start(*at, *len)).fold((u64::MAX, 0), widen);
            if own != shape || positions.len() != first.len() || low > high || high >= *len {
                return None;
            }
            bounds.push(low..high + 1);
            all.push(positions);
        }
        let cells = bounds.iter().map(|range| range.end - range.start).fold(1, u64::saturating_mul);
        if cells > most.min(u32::MAX.into()) || !is_dense(first.len() as u64, cells, 1) {
            return None;
        }
        let (mut order, mut bits) = (vec![0_u32; first.len()], vec![0; cells as usize / 64 + 1]);
        for ((positions, range), len) in all.into_iter().zip(&bounds).zip(lens) {
            for (cell, at) in order.iter_mut().zip(positions) {
                *cell = *cell * (range.end - range.start) as u32 + (from_start(*at, *len) - range.start) as u32;
            }
        }
        order.iter().for_each(|cell| bits[*cell as usize / 64] |= 1 << (cell % 64));
        Some(Self { bounds, shape: shape.clone(), bits, order: Some(order) })
    }

    pub(crate) fn count(&self) -> u64 {
        self.shape.iter().product()
    }

    pub(super) fn cells(&self) -> u64 {
        self.bounds.iter().map(|range| range.end - range.start).product()
    }

    /// Whether [`Self::copy`] takes part of a box.
    pub(super) fn are_in_order(&self) -> bool {
        self.order.is_none()
    }

    /// Whether one lies in a part of the box, which is given from the box's own corner.
    pub(super) fn any_within(&self, part: &[Range<u64>]) -> bool {
        self.any_below(0, 0, part)
    }

    fn any_below(&self, outer: u64, axis: usize, part: &[Range<u64>]) -> bool {
        let (start, Range { start: low, end: high }) =
            (outer * (self.bounds[axis].end - self.bounds[axis].start), &part[axis]);
        if axis + 1 == part.len() {
            return self.words((start + low) as usize..(start + high) as usize).any(|(_, word)| word != 0);
        }
        (start + low..start + high).any(|outer| self.any_below(outer, axis + 1, part))
    }

    /// The bits of some cells, each word with the number of the cell of its lowest bit.
    fn words(&self, cells: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
        (cells.start / 64..cells.end.div_ceil(64)).map(move |n| {
            let (below, above) = (cells.start.saturating_sub(n * 64), (n * 64 + 64).saturating_sub(cells.end));
            (n * 64, self.bits[n] & (u64::MAX << below) & (u64::MAX >> above))
        })
    }

    /// Copies the points among the cells in `source`, which are `cell_len` bytes each, and returns the bytes written.
    ///
    /// `source` starts at cell `first` of a box, and may go on through further boxes.
    pub(crate) fn copy(
        &self,
        context: &Context,
        (mut source, mut first): (&[u8], usize),
        cell_len: usize,
        mut output: &mut [u8],
    ) -> Result<usize> {
        let (box_len, room, mut shares) = (self.cells() as usize, output.len(), Vec::new());
        while !source.is_empty() {
            let cells = first..box_len.min(first + source.len() / cell_len);
            let within;
            (within, source) = source.split_at(cells.len() * cell_len);
            let all = self.order.as_ref().map_or(cells, |order| 0..order.len());
            for start in all.clone().step_by(SHARE) {
                let part = start..all.end.min(start + SHARE);
                let count = match self.order {
                    Some(_) => part.len(),
                    None => self.words(part.clone()).map(|(_, word)| word.count_ones() as usize).sum(),
                };
                let own;
                (own, output) = std::mem::take(&mut output).split_at_mut(count * cell_len);
                shares.push((within, first, part, own));
            }
            first = 0;
        }
        let written = room - output.len();
        let shares = Mutex::new(shares.into_iter());
        context.on_threads(written / cell_len / SHARE + 1, || {
            std::iter::from_fn(|| lock(&shares).next()).try_for_each(|(within, first, part, own)| {
                match cell_len {
                    1 => self.copy_share(within, first, part, 1, own),
                    2 => self.copy_share(within, first, part, 2, own),
                    4 => self.copy_share(within, first, part, 4, own),
                    8 => self.copy_share(within, first, part, 8, own),
                    len => self.copy_share(within, first, part, len, own),
                }
                context.check_interrupt()
            })
        })?;
        Ok(written)
    }

    /// Inlined, so that the usual lengths are constants.
    #[inline(always)]
    fn copy_share(&self, source: &[u8], first: usize, part: Range<usize>, len: usize, output: &mut [u8]) {
        let cells = |cell: usize, count: usize| &source[(cell - first) * len..][..count * len];
        if let Some(order) = &self.order {
            for (point, cell) in output.chunks_exact_mut(len).zip(&order[part]) {
                point.copy_from_slice(cells(*cell as usize, 1));
            }
            return;
        }
        let mut at = 0;
        for (start, mut word) in self.words(part) {
            if word == u64::MAX {
                output[at..][..64 * len].copy_from_slice(cells(start, 64));
                at += 64 * len;
                continue;
            }
            while word != 0 {
                output[at..][..len].copy_from_slice(cells(start + word.trailing_zeros() as usize, 1));
                (at, word) = (at + len, word & (word - 1));
            }
        }
    }
}

/// Bytes that are 0 or 1 as bits. The product gathers the lowest bit of eight bytes in its top byte.
fn pack(bytes: &[u8; 64]) -> u64 {
    let eight = |n: usize| u64::from_le_bytes(bytes.as_chunks().0[n]).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    (0..8).fold(0, |word, n| word | eight(n) << (8 * n))
}
