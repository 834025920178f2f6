//! Decoded elements on their way to a consumer, and the one kernel that copies them: unshuffle, byte swap and scatter
//! in a single pass.

use fearless_simd::{Level, dispatch};

use super::destination::Destination;
use crate::Result;
use crate::codec::unshuffle;
use crate::model::{Axis, Conversion, Indices, c_strides};

/// Part of a piece, decoded and small enough to be in cache.
pub struct Block<'a> {
    /// The number of the request that it serves.
    pub request: usize,
    /// Element `(i, j, ..)` lies at `offset + axes[0].from[i] + axes[1].from[j] + ..` here, unless `shuffled`.
    /// It need not be aligned.
    pub bytes: &'a [u8],
    /// Add it with wrapping: it may stand for a negative number.
    pub offset: u64,
    /// Where the elements lie, and their positions in the selection.
    pub axes: &'a [Axis],
    /// What is still to be done to each element.
    pub conversion: &'a Conversion,
    /// Bytes per element, once converted.
    pub item_size: usize,
    /// Whether `bytes` are still byte-shuffled. Only [`Self::gather`] reads those.
    pub shuffled: bool,
}

impl Block<'_> {
    /// The number of elements along each axis.
    pub fn shape(&self) -> Vec<u64> {
        self.axes.iter().map(|axis| axis.to.len()).collect()
    }

    /// Copies the elements, converted, into `output` as a C-order array of [`Self::shape`].
    pub fn gather(&self, output: &mut [u8]) -> Result<()> {
        self.gather_into_corner(output, &self.shape())
    }

    /// Copies the elements, converted, to the first positions along each axis of a C-order array of this shape.
    pub fn gather_into_corner(&self, output: &mut [u8], shape: &[u64]) -> Result<()> {
        let packed = |axis: &Axis| Axis { from: axis.from.clone(), to: Indices::range(0..axis.to.len()) };
        let axes: Vec<Axis> = self.axes.iter().map(packed).collect();
        let strides = c_strides(shape, self.item_size as u64);
        // SAFETY: `output` is borrowed exclusively, and only this thread has the destination.
        unsafe { Block { axes: &axes, ..*self }.scatter(&Destination::new(output), &strides) }
    }

    /// Copies the elements, converted, to their positions in an array with these strides.
    ///
    /// # Safety
    /// No other thread may use those positions of `destination` meanwhile.
    pub(super) unsafe fn scatter(&self, destination: &Destination<'_>, strides: &[u64]) -> Result<()> {
        let (bytes, size, stored_size) = (self.bytes, self.item_size, self.conversion.stored_size(self.item_size));
        let runs = Runs::new(self.offset, self.axes, stored_size, size, strides);
        let len = runs.len * size;
        // SAFETY: each run is a part of this block's positions, and one run is written at a time.
        let output = |at: usize, len: usize| unsafe { destination.part(at, len) };
        macro_rules! copy_each {
            ($len:literal) => {
                runs.for_each(|from, to| output(to, $len).copy_from_slice(&bytes[from..from + $len]))
            };
        }
        // Single elements, as a step along the last axis gives them. Byte `k` of each comes from `planes[k]`.
        macro_rules! gather_each {
            ($size:literal) => {{
                let (apart, shift) = if self.shuffled { (bytes.len() / $size, usize::ilog2($size)) } else { (1, 0) };
                let mut planes: [&[u8]; $size] =
                    std::array::from_fn(|k| &bytes[k * apart..][..bytes.len() - ($size - 1) * apart]);
                if matches!(self.conversion, Conversion::Swap(_)) {
                    planes.reverse();
                }
                runs.for_each(|from, to| output(to, $size).copy_from_slice(&planes.map(|plane| plane[from >> shift])))
            }};
        }
        let is_single = runs.len == 1 && !matches!(self.conversion, Conversion::Swap(word) if *word != size);
        let mut result = Ok(());
        match (self.conversion, self.shuffled, len) {
            (Conversion::Custom(convert), ..) => runs.for_each(|from, to| {
                if result.is_ok() {
                    result = convert.convert(&bytes[from..from + runs.len * stored_size], output(to, len));
                }
            }),
            (Conversion::None, false, 1) => copy_each!(1),
            (Conversion::None, false, 2) => copy_each!(2),
            (Conversion::None, false, 4) => copy_each!(4),
            (Conversion::None, false, 8) => copy_each!(8),
            (.., 2) if is_single => gather_each!(2),
            (.., 4) if is_single => gather_each!(4),
            (.., 8) if is_single => gather_each!(8),
            // Records that end up side by side are swapped in one go.
            (Conversion::Swap(word), false, _) if let Some(count) = runs.count_side_by_side(len) => {
                runs.for_each(|from, to| output(to, len).copy_from_slice(&bytes[from..from + len]));
                swap_bytes(output((runs.to + runs.outer[0].0.to.first() * len as u64) as usize, count * len), *word);
            }
            (conversion, shuffled, _) => runs.for_each(|from, to| {
                let output = output(to, len);
                if shuffled {
                    unshuffle(bytes, size, from / size, output);
                } else {
                    output.copy_from_slice(&bytes[from..from + len]);
                }
                if let Conversion::Swap(word) = conversion {
                    swap_bytes(output, *word);
                }
            }),
        }
        result
    }
}

/// A block as runs of elements that are consecutive both where they lie and where they go.
pub(super) struct Runs<'a> {
    /// Elements per run.
    pub len: usize,
    /// The offsets that all runs share.
    pub from: u64,
    pub to: u64,
    /// The axes along which the runs repeat, each with its stride in the destination.
    pub outer: Vec<(&'a Axis, u64)>,
}

impl<'a> Runs<'a> {
    pub(super) fn new(offset: u64, axes: &'a [Axis], stored_size: usize, size: usize, strides: &[u64]) -> Self {
        let mut runs = Self { len: 1, from: offset, to: 0, outer: Vec::new() };
        for (axis, &stride) in axes.iter().zip(strides).rev() {
            let follows_on = axis.from.step() == Some((runs.len * stored_size) as i64)
                && axis.to.step() == Some(1)
                && stride == (runs.len * size) as u64;
            if axis.to.len() == 1 || follows_on {
                runs.len *= axis.to.len() as usize;
                runs.from = runs.from.wrapping_add(axis.from.first());
                runs.to += axis.to.first() * stride;
            } else {
                runs.outer.insert(0, (axis, stride));
            }
        }
        runs
    }

    /// The number of runs, if they repeat along one axis and follow each other in the destination, `len` bytes apart.
    fn count_side_by_side(&self, len: usize) -> Option<usize> {
        let [(axis, stride)] = self.outer[..] else { return None };
        (stride == len as u64 && axis.to.step() == Some(1)).then_some(axis.to.len() as usize)
    }

    /// Calls `copy` with each run's byte offsets in the source and the destination.
    #[inline(always)]
    pub(super) fn for_each(&self, mut copy: impl FnMut(usize, usize)) {
        let Some((&(inner, inner_stride), outer)) = self.outer.split_last() else {
            return copy(self.from as usize, self.to as usize);
        };
        let mut counters = vec![0; outer.len()];
        loop {
            let (mut from, mut to) = (self.from, self.to);
            for ((axis, stride), n) in outer.iter().zip(&counters) {
                from = from.wrapping_add(axis.from.get(*n));
                to += axis.to.get(*n) * stride;
            }
            if let (Some(from_step), Some(to_step)) = (inner.from.step(), inner.to.step()) {
                (from, to) = (from.wrapping_add(inner.from.first()), to + inner.to.first() * inner_stride);
                for _ in 0..inner.to.len() {
                    copy(from as usize, to as usize);
                    from = from.wrapping_add_signed(from_step);
                    to = to.wrapping_add_signed(to_step.wrapping_mul(inner_stride as i64));
                }
            } else {
                for n in 0..inner.to.len() {
                    copy(from.wrapping_add(inner.from.get(n)) as usize, (to + inner.to.get(n) * inner_stride) as usize);
                }
            }
            let Some(moving) = (0..outer.len()).rfind(|k| counters[*k] + 1 < outer[*k].0.to.len()) else { return };
            counters[moving] += 1;
            counters[moving + 1..].fill(0);
        }
    }
}

/// Reverses each `word` bytes.
#[inline]
pub(super) fn swap_bytes(bytes: &mut [u8], word: usize) {
    #[inline(always)]
    fn swap<const WORD: usize>(bytes: &mut [u8], swapped: impl Fn([u8; WORD]) -> [u8; WORD]) {
        for word in bytes.as_chunks_mut::<WORD>().0 {
            *word = swapped(*word);
        }
    }
    match word {
        _ if bytes.len() == word => bytes.reverse(),
        2 => dispatch!(Level::new(), _ => swap(bytes, |word| u16::from_le_bytes(word).to_be_bytes())),
        4 => dispatch!(Level::new(), _ => swap(bytes, |word| u32::from_le_bytes(word).to_be_bytes())),
        8 => dispatch!(Level::new(), _ => swap(bytes, |word| u64::from_le_bytes(word).to_be_bytes())),
        _ => bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse),
    }
}
