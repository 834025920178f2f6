//! The one loop that swaps, converts and accumulates elements along any axes. It is generic over what is accumulated.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch};
use hyperslab_core::Result;

use crate::pass::{Kernel, Workspace};
use crate::stored::Stored;
use crate::tile::{Place, Tile, Walk};

/// Rows shorter than this do not fill enough vectors, so several are taken as one.
const SHORT_ROW: usize = 64;
const WIDE_ROW: usize = 256;
/// Enough independent sums to hide the latency of an addition.
const LANES: usize = 32;

/// A way to combine elements. All zero bits stand for no element yet.
pub(crate) trait Fold: Copy + Sync {
    type Element: Stored;
    /// What a batch gathers. The narrower it is, the more of it stays in cache.
    type Partial: Pod;
    type Total: Pod;

    /// How many elements a partial result can take.
    const CAPACITY: u64 = u64::MAX;
    /// Whether the compiler may reorder the steps, and so finds the lanes of a vector by itself.
    const ASSOCIATIVE: bool;
    /// Whether it is ever given elements in the other byte order.
    const SWAPS: bool = size_of::<Self::Element>() > 1;

    fn add(self, partial: Self::Partial, element: Self::Element) -> Self::Partial;

    /// Like [`Self::add`] for each of one or more elements.
    #[inline(always)]
    fn add_all<const N: usize>(self, partial: Self::Partial, elements: [Self::Element; N]) -> Self::Partial {
        add_each(self, partial, elements)
    }

    fn join(self, a: Self::Partial, b: Self::Partial) -> Self::Partial;
    fn merge(self, total: Self::Total, partial: Self::Partial) -> Self::Total;
    fn combine(self, a: Self::Total, b: Self::Total) -> Self::Total;
}

#[inline(always)]
pub(crate) fn add_each<F: Fold, const N: usize>(
    fold: F,
    mut partial: F::Partial,
    elements: [F::Element; N],
) -> F::Partial {
    for element in elements {
        partial = fold.add(partial, element);
    }
    partial
}

type Bytes<F> = <<F as Fold>::Element as Stored>::Bytes;

/// A fold over the axes that are not kept.
pub(crate) struct Along<F> {
    pub fold: F,
    pub kept: Vec<bool>,
    pub level: Level,
}

impl<F: Fold> Kernel for Along<F> {
    fn cell_sizes(&self) -> (usize, usize) {
        (size_of::<F::Partial>(), size_of::<F::Total>())
    }

    fn take(&self, tile: &Tile<'_>, workspace: &mut Workspace) -> Result<()> {
        let (keeps, folds) = (|k: usize| self.kept[k], |k: usize| !self.kept[k]);
        tile.split(&folds, F::CAPACITY, &mut |tile| {
            let place = Place((0..tile.to.len()).filter(|k| keeps(*k)).map(|k| tile.to[k].clone()).collect());
            let cells = workspace.patches.cells(place, tile.count(&folds), F::CAPACITY)?;
            let walk = tile.walk(&keeps);
            if const { F::SWAPS } && tile.swapped {
                dispatch!(self.level, _ => fold_tile::<F, true>(self.fold, tile.bytes, walk, cells));
            } else {
                dispatch!(self.level, _ => fold_tile::<F, false>(self.fold, tile.bytes, walk, cells));
            }
            Ok(())
        })
    }

    fn merge(&self, totals: &mut [u8], partials: &[u8]) {
        let pairs = bytemuck::cast_slice_mut(totals).iter_mut().zip(bytemuck::cast_slice(partials));
        dispatch!(self.level, _ => for (total, partial) in pairs {
            *total = self.fold.merge(*total, *partial);
        });
    }

    fn combine(&self, totals: &mut [u8], others: &[u8]) {
        let pairs = bytemuck::cast_slice_mut(totals).iter_mut().zip(bytemuck::cast_slice(others));
        pairs.for_each(|(total, other)| *total = self.fold.combine(*total, *other));
    }

    fn keeps(&self, axis: usize) -> bool {
        self.kept[axis]
    }
}

#[inline(always)]
fn fold_tile<F: Fold, const SWAPPED: bool>(fold: F, bytes: &[u8], walk: Walk, cells: &mut [F::Partial]) {
    let Walk { run, rows, sheets } = walk;
    let is_narrow = run.len < SHORT_ROW && rows.bytes == run.len * run.bytes && rows.len * run.len >= 4 * WIDE_ROW;
    for (from, to) in sheets {
        let elements = |row: usize, len: usize| -> &[Bytes<F>] {
            bytemuck::cast_slice(&bytes[from + row * rows.bytes..][..len * size_of::<F::Element>()])
        };
        let cells = &mut cells[to..];
        if run.cells == 0 {
            for row in 0..rows.len {
                let cell = &mut cells[row * rows.cells];
                *cell = fold_run::<F, SWAPPED>(fold, *cell, elements(row, run.len));
            }
        } else if rows.cells == 0 && is_narrow {
            let mut wide = [F::Partial::zeroed(); WIDE_ROW];
            let wide = &mut wide[..WIDE_ROW - WIDE_ROW % run.len];
            for row in elements(0, rows.len * run.len).chunks(wide.len()) {
                add_row::<F, SWAPPED>(fold, wide, row);
            }
            for (cell, partial) in (0..run.len).cycle().zip(wide) {
                cells[cell] = fold.join(cells[cell], *partial);
            }
        } else {
            let (mut row, sharing) = (0, if rows.cells == 0 { rows.len } else { 0 });
            // Moments take longer to load and store than to add to.
            while const { size_of::<F::Partial>() > 16 } && row + 8 <= sharing {
                add_rows::<F, SWAPPED, 8>(fold, cells, std::array::from_fn(|n| elements(row + n, run.len)));
                row += 8;
            }
            while row + 4 <= sharing {
                add_rows::<F, SWAPPED, 4>(fold, cells, std::array::from_fn(|n| elements(row + n, run.len)));
                row += 4;
            }
            if row + 2 <= sharing {
                add_rows::<F, SWAPPED, 2>(fold, cells, std::array::from_fn(|n| elements(row + n, run.len)));
                row += 2;
            }
            for row in row..rows.len {
                add_row::<F, SWAPPED>(fold, &mut cells[row * rows.cells..], elements(row, run.len));
            }
        }
    }
}

#[inline(always)]
fn add_row<F: Fold, const SWAPPED: bool>(fold: F, cells: &mut [F::Partial], row: &[Bytes<F>]) {
    for (cell, x) in cells.iter_mut().zip(row) {
        *cell = fold.add(*cell, Stored::decode::<SWAPPED>(*x));
    }
}

/// Loads and stores each cell once for several elements.
#[inline(always)]
fn add_rows<F: Fold, const SWAPPED: bool, const N: usize>(
    fold: F,
    cells: &mut [F::Partial],
    mut rows: [&[Bytes<F>]; N],
) {
    let len = rows[0].len();
    rows.iter_mut().for_each(|row| *row = &row[..len]);
    let cells = &mut cells[..len];
    for n in 0..len {
        cells[n] = fold.add_all::<N>(cells[n], std::array::from_fn(|k| Stored::decode::<SWAPPED>(rows[k][n])));
    }
}

#[inline(always)]
fn fold_run<F: Fold, const SWAPPED: bool>(fold: F, mut partial: F::Partial, mut run: &[Bytes<F>]) -> F::Partial {
    if const { !F::ASSOCIATIVE } && run.len() >= 2 * LANES {
        let (rows, rest) = run.as_chunks::<LANES>();
        let mut lanes = [F::Partial::zeroed(); LANES];
        for row in rows {
            add_row::<F, SWAPPED>(fold, &mut lanes, row);
        }
        for half in [LANES / 2, LANES / 4, LANES / 8, LANES / 16, 1] {
            for lane in 0..half {
                lanes[lane] = fold.join(lanes[lane], lanes[lane + half]);
            }
        }
        (partial, run) = (fold.join(partial, lanes[0]), rest);
    }
    for x in run {
        partial = fold.add(partial, Stored::decode::<SWAPPED>(*x));
    }
    partial
}
