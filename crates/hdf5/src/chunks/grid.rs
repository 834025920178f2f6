//! The chunks that a selection touches, as cells of the grid of all chunks.

use std::cmp::Ordering;
use std::ops::Range;

use hyperslab_core::Result;
use hyperslab_core::model::{Indices, Region, Selection, for_each_combination};

use super::WHAT;
use crate::cursor::damaged;
use crate::limits;
use crate::message::dataspace::Dataspace;

/// Every combination of one cell from each axis. An ordinal counts those combinations in C order.
pub struct Wanted<'a> {
    selection: &'a Selection,
    pub chunk_shape: &'a [u64],
    cells: Vec<Indices>,
}

impl<'a> Wanted<'a> {
    pub fn new(selection: &'a Selection, chunk_shape: &'a [u64]) -> Self {
        Self { selection, chunk_shape, cells: selection.cells(chunk_shape) }
    }

    pub fn count(&self) -> u64 {
        self.cells.iter().map(Indices::len).product()
    }

    /// If only one cell is wanted, its number in C order among all those of a dataset of this shape.
    pub fn number_of_only(&self, shape: &[u64]) -> Option<u64> {
        let mut axes = self.cells.iter().zip(shape).zip(self.chunk_shape);
        axes.try_fold(0_u64, |number, ((cells, len), chunk_len)| {
            number.checked_mul(len.div_ceil(*chunk_len))?.checked_add(cells.first()).filter(|_| cells.len() == 1)
        })
    }

    /// The ordinal of the cell whose coordinate along each axis `cell` gives, if it is wanted.
    pub fn ordinal(&self, cell: impl Fn(usize) -> u64) -> Option<u64> {
        self.cells.iter().enumerate().try_fold(0, |ordinal, (k, cells)| {
            let (cell, n) = (cell(k), cells.count_below(cell(k)));
            (n < cells.len() && cells.get(n) == cell).then(|| ordinal * cells.len() + n)
        })
    }

    /// How many wanted cells come before a cell in C order.
    pub fn count_before(&self, cell: impl Fn(usize) -> u64) -> u64 {
        let mut is_wanted = true;
        self.cells.iter().enumerate().fold(0, |before, (k, cells)| {
            let n = if is_wanted { cells.count_below(cell(k)) } else { 0 };
            is_wanted = is_wanted && n < cells.len() && cells.get(n) == cell(k);
            before * cells.len() + n
        })
    }

    /// Whether a cell comes before the first wanted one, after the last, or neither.
    pub fn place(&self, cell: impl Fn(usize) -> u64) -> Ordering {
        let coordinates = || (0..self.cells.len()).map(&cell);
        if coordinates().lt(self.cells.iter().map(Indices::first)) {
            return Ordering::Less;
        }
        coordinates().cmp(self.cells.iter().map(Indices::last)).max(Ordering::Equal)
    }

    /// Writes the coordinates of a chunk's first element.
    pub fn origin(&self, mut ordinal: u64, origin: &mut [u64]) {
        for (k, cells) in self.cells.iter().enumerate().rev() {
            origin[k] = cells.get(ordinal % cells.len()) * self.chunk_shape[k];
            ordinal /= cells.len();
        }
    }

    /// The positions in the result that some chunks cover, as a few boxes.
    pub fn positions(&self, ordinals: Range<u64>) -> impl Iterator<Item = Vec<Indices>> {
        let shape = || self.cells.iter().map(Indices::len).collect::<Vec<_>>();
        let boxes = if ordinals.is_empty() { Vec::new() } else { Region::of_flat_range(&shape(), ordinals) };
        boxes.into_iter().map(|(_, Region { origin, shape })| {
            let along = |k: usize| {
                let (first, last) = (self.cells[k].get(origin[k]), self.cells[k].get(origin[k] + shape[k] - 1));
                Indices::range(
                    self.selection.axes[k].within(first * self.chunk_shape[k]..(last + 1) * self.chunk_shape[k]),
                )
            };
            (0..shape.len()).map(along).collect()
        })
    }

    /// Sorted pairs of a number in an array index and an ordinal. Those indexes count the cells of the dataset at its
    /// greatest size, in C order but with the axis `slowest` first.
    pub fn numbered(&self, dataspace: &Dataspace, slowest: usize) -> Result<Vec<(u64, u64)>> {
        limits::check("chunks in one selection", self.count(), limits::CHUNKS)?;
        let too_many = || damaged(WHAT, "it cannot number so many chunks");
        let (mut strides, mut stride) = (vec![0; self.cells.len()], 1_u64);
        for k in (0..strides.len()).rev().filter(|k| *k != slowest) {
            strides[k] = stride;
            let cells = dataspace.max_shape[k].ok_or_else(too_many)?.div_ceil(self.chunk_shape[k]);
            stride = stride.checked_mul(cells).ok_or_else(too_many)?;
        }
        if let Some(cells) = self.cells.get(slowest) {
            stride.checked_mul(cells.last() + 1).ok_or_else(too_many)?;
            strides[slowest] = stride;
        }
        let mut numbered = Vec::with_capacity(self.count() as usize);
        for_each_combination(&self.cells, |cell| {
            numbered.push((cell.iter().zip(&strides).map(|(n, stride)| n * stride).sum(), numbered.len() as u64));
            Ok(())
        })?;
        numbered.sort_unstable();
        Ok(numbered)
    }
}
