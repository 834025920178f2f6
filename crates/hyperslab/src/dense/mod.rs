//! Masks and lists that name many elements which lie close together. Planning each would cost far more than its bytes,
//! so the box around them is read, a slab at a time, and they are copied out of that.

mod points;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::Result;
use hyperslab_core::engine::Request;
use hyperslab_core::model::{ArrayInfo, ArrayNode, Axis, Indices, MAX_RANK, Piece, Selection, Values, byte_len};

pub(crate) use points::Points;

use crate::{Array, Index};

/// A read that is under way.
pub(crate) struct DenseRead {
    node: Around,
    /// The bytes of all the axes after those of the points.
    cell_len: usize,
    /// The first row of the box's view that is not read yet.
    row: u64,
    written: usize,
    values: Values,
}

/// The view of the box, in which the pieces that hold no point are zeros that are never read.
struct Around {
    view: Array,
    points: Points,
    /// The first of the axes that the points span.
    axis: usize,
}

impl DenseRead {
    /// `None` if the index is of another kind. That includes every wrong one, so errors are worded in one place.
    pub(crate) fn new(array: &Array, index: &[Index]) -> Option<Self> {
        let is_listed = |part: &Index| matches!(part, Index::List { .. } | Index::Mask { .. });
        let listed = index.iter().position(is_listed)?..index.iter().rposition(is_listed)? + 1;
        let (before, after) = (&index[..listed.start], &index[listed.end..]);
        // An integer that stands apart from the lists moves the points to the front.
        let is_integer = |part: &&Index| matches!(part, Index::At(_));
        let mut apart = before.iter().rev().skip_while(is_integer).chain(after.iter().skip_while(is_integer));
        // A server's plain bytes come in one piece, of which far too much might be fetched.
        let is_cheap = array.chunks().is_some() || array.is_local();
        if apart.any(|part| is_integer(&part)) || !is_cheap || array.node.needs_resolving() {
            return None;
        }
        let (shape, dtype, room) = (array.shape()?, array.dtype().ok()?, array.context().memory() / 2);
        let left_over = shape.len().checked_sub(index.iter().map(Index::axes_used).sum())?;
        let used = |part: &Index| if *part == Index::Ellipsis { left_over } else { part.axes_used() };
        let lens = shape.get(before.iter().map(used).sum()..)?;
        let points = match &index[listed] {
            [Index::Mask { shape, chosen }] if !shape.is_empty() && lens.starts_with(shape) => {
                (byte_len(shape, 1).ok()? == chosen.len() as u64).then(|| Points::of_mask(shape, chosen))?
            }
            lists @ [Index::List { shape, positions }, ..] if byte_len(shape, 1).ok()? == positions.len() as u64 => {
                Points::of_lists(lists, lens.get(..lists.len())?, room)?
            }
            _ => return None,
        };
        let bounds = points.bounds.iter().map(|range| Index::from(range.start as i64..range.end as i64));
        let view = array.view(&[before, &bounds.collect::<Vec<_>>(), after].concat()).ok()?;
        let made = |part: &Index| if *part == Index::Ellipsis { left_over } else { usize::from(!is_integer(&part)) };
        let axis = before.iter().map(made).sum();
        let (outer, inner) = (&view.shape()?[..axis], &view.shape()?[axis + points.bounds.len()..]);
        let cell_len = byte_len(inner, dtype.size()).ok().filter(|len| *len > 0 && !outer.contains(&0))?;
        let least_slab = &view.shape()?[usize::from(axis > 0 || points.are_in_order())..];
        let result = [outer, &points.shape, inner].concat();
        if !points::is_dense(points.count(), points.cells(), cell_len)
            || byte_len(least_slab, dtype.size()).ok()? > room
            || result.len() > MAX_RANK
        {
            return None;
        }
        let values = Values::zeroed(dtype.clone(), result).ok()?;
        Some(Self { node: Around { view, points, axis }, cell_len: cell_len as usize, row: 0, written: 0, values })
    }

    pub(crate) fn is_done(&self) -> bool {
        self.written == self.values.bytes.len()
    }

    /// The next slab, which keeps within `room` bytes if it can.
    pub(crate) fn request(&self, room: u64) -> Result<Request<'_>> {
        let Around { view, points, axis } = &self.node;
        let mut request = Request { array: &self.node, ..view.request()? };
        if *axis > 0 || points.are_in_order() {
            request.selection.axes[0] = Indices::range(self.row..view.slab_end_within(self.row, room)?);
        }
        Ok(request)
    }

    /// Takes what was read for [`Self::request`].
    pub(crate) fn take(&mut self, slab: &Values) -> Result<()> {
        let Around { view, points, axis } = &self.node;
        let cells_in_row = slab.bytes.len() / self.cell_len / slab.shape[0] as usize;
        let first = if *axis == 0 { self.row as usize * cells_in_row } else { 0 };
        let output = &mut self.values.bytes[self.written..];
        self.written += points.copy(view.context(), (&slab.bytes, first), self.cell_len, output)?;
        self.row += slab.shape[0];
        Ok(())
    }

    pub(crate) fn finish(self) -> Values {
        self.values
    }
}

impl ArrayNode for Around {
    fn info(&self) -> &ArrayInfo {
        self.view.node.info()
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        let bounds = |(Axis { to, .. }, positions): (&Axis, &Indices)| {
            let ends = if to.step().is_some() { vec![to.first(), to.last()] } else { to.iter().collect() };
            let (low, high) = ends.into_iter().fold((u64::MAX, 0), |(low, high), at| (low.min(at), high.max(at)));
            positions.get(low)..positions.get(high) + 1
        };
        async move {
            let zero = Bytes::from(vec![0; self.view.dtype()?.size()]);
            let mut pieces = self.view.node.pieces(selection).await?;
            for piece in &mut pieces {
                let axes = piece.axes.iter().zip(&selection.axes).skip(self.axis).take(self.points.bounds.len());
                if !self.points.any_within(&axes.map(bounds).collect::<Vec<_>>()) {
                    *piece = Piece::filled(zero.clone(), piece.axes.iter().map(|axis| axis.to.clone()));
                }
            }
            Ok(pieces)
        }
        .boxed()
    }
}
