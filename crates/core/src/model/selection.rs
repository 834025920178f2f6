//! Which elements of an array are wanted, and the geometry that turns stored regions into pieces.

use std::ops::Range;

use super::{Axis, Conversion, Indices, Piece, Source};
use crate::{Error, ErrorKind, Result};

/// The most dimensions that an array may have.
pub const MAX_RANK: usize = 32;

/// Every combination of one position from each axis. Formats are given positions that ascend and are in bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    /// The positions along each axis.
    pub axes: Vec<Indices>,
}

/// A box of array coordinates. It may reach past the array's edge, as a last chunk does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// The coordinates of its first element.
    pub origin: Vec<u64>,
    /// Its length along each axis.
    pub shape: Vec<u64>,
}

impl Selection {
    /// The whole of an array.
    pub fn all(shape: &[u64]) -> Self {
        Self { axes: shape.iter().map(|len| Indices::range(0..*len)).collect() }
    }

    /// The shape of the result.
    pub fn shape(&self) -> Vec<u64> {
        self.axes.iter().map(Indices::len).collect()
    }

    /// Whether no element is selected.
    pub fn is_empty(&self) -> bool {
        self.axes.iter().any(Indices::is_empty)
    }

    /// Along each axis, the numbers of the chunks that hold selected elements.
    pub fn cells(&self, chunk_shape: &[u64]) -> Vec<Indices> {
        self.axes.iter().zip(chunk_shape).map(|(axis, len)| axis.cells(*len)).collect()
    }

    /// The selected elements of the box at `origin`, whose element `i` lies at `offset + i · strides` in `source`.
    /// `None` if there are none. With strides of zero, one stored element fills the box.
    pub fn piece(
        &self,
        (origin, shape): (&[u64], &[u64]),
        strides: &[u64],
        source: Source,
        offset: u64,
        conversion: Conversion,
    ) -> Option<Piece> {
        let mut axes = Vec::with_capacity(self.axes.len());
        for (k, positions) in self.axes.iter().enumerate() {
            let part = positions.within(origin[k]..origin[k].saturating_add(shape[k]));
            if part.is_empty() {
                return None;
            }
            let from = positions.slice(part.clone()).rebased(origin[k], strides[k]);
            axes.push(Axis { from, to: Indices::range(part) });
        }
        Some(Piece { source, offset, axes, conversion })
    }
}

impl Region {
    /// The few boxes that together are the elements `flat` of an array in C order, each with its first flat index.
    pub fn of_flat_range(shape: &[u64], flat: Range<u64>) -> Vec<(u64, Self)> {
        if shape.is_empty() {
            return flat.take(1).map(|at| (at, Self { origin: Vec::new(), shape: Vec::new() })).collect();
        }
        let strides = c_strides(shape, 1);
        let end = flat.end.min(strides[0].saturating_mul(shape[0]));
        let (mut regions, mut at) = (Vec::new(), flat.start);
        while at < end {
            let fits = |stride: &u64| at.is_multiple_of(*stride) && *stride <= end - at;
            let axis = strides.iter().position(fits).unwrap_or(shape.len() - 1);
            let origin: Vec<u64> = strides.iter().zip(shape).map(|(stride, len)| at / stride % len).collect();
            let mut extent = shape.to_vec();
            extent[..axis].fill(1);
            extent[axis] = ((end - at) / strides[axis]).min(shape[axis] - origin[axis]);
            let next = at + extent[axis] * strides[axis];
            regions.push((at, Self { origin, shape: extent }));
            at = next;
        }
        regions
    }
}

/// The distance between neighbours along each axis of a C-order array of `item_size`-byte elements.
pub fn c_strides(shape: &[u64], item_size: u64) -> Vec<u64> {
    let mut strides = vec![item_size; shape.len()];
    for k in (1..shape.len()).rev() {
        strides[k - 1] = strides[k].saturating_mul(shape[k]);
    }
    strides
}

/// The bytes that an array takes, or an error if no machine could address them.
pub fn byte_len(shape: &[u64], item_size: usize) -> Result<u64> {
    if shape.contains(&0) {
        return Ok(0);
    }
    let len = shape.iter().try_fold(item_size as u64, |len, n| len.checked_mul(*n));
    len.filter(|len| i64::try_from(*len).is_ok()).ok_or_else(|| {
        Error::new(ErrorKind::OutOfMemory, format_args!("an array of shape {} is too large", shape_text(shape)))
    })
}

/// A shape as NumPy prints it: `(3, 4)`, `(3,)` or `()`.
pub fn shape_text(shape: &[u64]) -> String {
    let lens: Vec<String> = shape.iter().map(u64::to_string).collect();
    format!("({}{})", lens.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// Calls `visit` with every combination of one position from each axis, in C order.
pub fn for_each_combination(axes: &[Indices], mut visit: impl FnMut(&[u64]) -> Result<()>) -> Result<()> {
    if axes.iter().any(Indices::is_empty) {
        return Ok(());
    }
    let mut counters = vec![0; axes.len()];
    let mut point: Vec<u64> = axes.iter().map(Indices::first).collect();
    loop {
        visit(&point)?;
        let Some(moving) = (0..axes.len()).rfind(|k| counters[*k] + 1 < axes[*k].len()) else { return Ok(()) };
        counters[moving] += 1;
        counters[moving + 1..].fill(0);
        for k in moving..axes.len() {
            point[k] = axes[k].get(counters[k]);
        }
    }
}
