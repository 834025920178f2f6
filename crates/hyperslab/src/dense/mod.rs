//! Masks and lists that name many elements which lie close together. Planning each would cost far more than its bytes,
//! so the box around them is planned, and the engine keeps only them from each block.

mod points;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::engine::{Masking, Request};
use hyperslab_core::model::{ArrayInfo, ArrayNode, Indices, MAX_RANK, Piece, Selection, Values, byte_len};
use hyperslab_core::{Error, ErrorKind, Result};

pub(crate) use points::Points;

use crate::{Array, Index};

/// A read of the box, masked.
pub(crate) struct DenseRead {
    node: Around,
    /// The bytes of all the axes after those of the points.
    cell_len: usize,
    shape: Vec<u64>,
}

/// The view of the box, in which the pieces that hold no point are zeros that are never read.
struct Around {
    view: Array,
    points: Points,
    /// The first of the axes that the points span.
    axis: usize,
    /// One element.
    zero: Bytes,
}

impl DenseRead {
    /// `None` if the index is of another kind. That includes every wrong one, so errors are worded in one place.
    pub(crate) fn new(array: &Array, index: &[Index]) -> Option<Result<Self>> {
        let is_listed = |part: &Index| matches!(part, Index::List { .. } | Index::Mask { .. });
        let listed = index.iter().position(is_listed)?..index.iter().rposition(is_listed)? + 1;
        let (before, after) = (&index[..listed.start], &index[listed.end..]);
        // An integer that stands apart from the lists moves the points to the front.
        let is_integer = |part: &&Index| matches!(part, Index::At(_));
        let mut apart = before.iter().rev().skip_while(is_integer).chain(after.iter().skip_while(is_integer));
        // A server's plain bytes come in one piece, of which far too much might be fetched.
        let is_cheap = array.chunks().is_some() || array.is_local();
        if apart.any(|part| is_integer(&part)) || !is_cheap {
            return None;
        }
        let dtype = array.dtype().ok().filter(|_| !array.node.needs_resolving())?;
        let shape = array.shape()?;
        let left_over = shape.len().checked_sub(index.iter().map(Index::axes_used).sum())?;
        let used = |part: &Index| if *part == Index::Ellipsis { left_over } else { part.axes_used() };
        let lens = shape.get(before.iter().map(used).sum()..)?;
        let points = match &index[listed] {
            [Index::Mask { shape, chosen }] if !shape.is_empty() && lens.starts_with(shape) => {
                (byte_len(shape, 1).ok()? == chosen.len() as u64).then(|| Points::of_mask(shape, chosen))?
            }
            lists @ [Index::List { shape, positions }, ..] if byte_len(shape, 1).ok()? == positions.len() as u64 => {
                Points::of_lists(array.context(), lists, lens.get(..lists.len())?).transpose()?
            }
            _ => return None,
        };
        let points = match points {
            Ok(points) => points,
            Err(error) => return Some(Err(array.blame(error))),
        };
        let bounds = points.bounds.iter().map(|range| Index::from(range.start as i64..range.end as i64));
        let view = array.view(&[before, &bounds.collect::<Vec<_>>(), after].concat()).ok()?;
        let made = |part: &Index| if *part == Index::Ellipsis { left_over } else { usize::from(!is_integer(&part)) };
        let axis = before.iter().map(made).sum();
        let (outer, inner) = (&view.shape()?[..axis], &view.shape()?[axis + points.bounds.len()..]);
        let cell_len = byte_len(inner, dtype.size()).ok().filter(|len| *len > 0 && !outer.contains(&0))?;
        let shape = [outer, &points.shape, inner].concat();
        let pays = points::is_dense(points.count(), points.mask.cells(), cell_len) && shape.len() <= MAX_RANK;
        let node = Around { view, points, axis, zero: vec![0; dtype.size()].into() };
        pays.then_some(Ok(Self { node, cell_len: cell_len as usize, shape }))
    }

    pub(crate) fn request(&self) -> Result<Request<'_>> {
        Ok(Request { array: &self.node, ..self.node.view.request()? })
    }

    pub(crate) fn masking(&self) -> Masking<'_> {
        let Around { points, axis, .. } = &self.node;
        Masking { mask: &points.mask, axes: *axis..axis + points.bounds.len() }
    }

    /// The result, from what was read for [`Self::request`].
    pub(crate) fn finish(self, chosen: Values) -> Result<Values> {
        let Around { view, points, .. } = self.node;
        if points.are_in_order() {
            return Ok(Values { shape: self.shape, ..chosen });
        }
        let mut values = Values::zeroed(chosen.dtype.clone(), self.shape).map_err(|error| view.blame(error))?;
        points.arrange(view.context(), &chosen.bytes, self.cell_len, &mut values.bytes).map(|()| values)
    }
}

impl Around {
    /// Zeros in place of the positions `to` of a selection, unless they hold a point.
    fn unless_wanted<'a>(&self, selection: &Selection, to: impl Iterator<Item = &'a Indices> + Clone) -> Option<Piece> {
        let bounds = |(to, positions): (&Indices, &Indices)| {
            let ends = if to.step().is_some() { vec![to.first(), to.last()] } else { to.iter().collect() };
            let (low, high) = ends.into_iter().fold((u64::MAX, 0), |(low, high), at| (low.min(at), high.max(at)));
            positions.get(low)..positions.get(high) + 1
        };
        let spanned = to.clone().zip(&selection.axes).skip(self.axis).take(self.points.bounds.len());
        let is_wanted = self.points.any_within(&spanned.map(bounds).collect::<Vec<_>>());
        (!is_wanted).then(|| Piece::filled(self.zero.clone(), to.cloned()))
    }

    /// For a selection of which some part is missing or damaged. That is an error only if a point lies in that part.
    async fn pieces_by_halves(&self, selection: &Selection, error: Error) -> Result<Vec<Piece>> {
        let spanned = self.axis..self.axis + self.points.bounds.len();
        let longest = spanned.map(|k| (selection.axes[k].len(), k)).max();
        let Some((len @ 2.., k)) = longest else { return Err(error) };
        let mut pieces = Vec::new();
        for half in [0..len / 2, len / 2..len] {
            let mut part = selection.clone();
            part.axes[k] = selection.axes[k].slice(half.clone());
            for mut piece in self.pieces(&part).await? {
                piece.axes[k].to = Indices::range(half.clone()).take(&piece.axes[k].to);
                pieces.push(piece);
            }
        }
        Ok(pieces)
    }
}

impl ArrayNode for Around {
    fn info(&self) -> &ArrayInfo {
        self.view.node.info()
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        async move {
            self.view.context().check_interrupt()?;
            if let Some(zeros) = self.unless_wanted(selection, Selection::all(&selection.shape()).axes.iter()) {
                return Ok(vec![zeros]);
            }
            let pieces = match self.view.node.pieces(selection).await {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Corrupt) => {
                    return self.pieces_by_halves(selection, error).await;
                }
                pieces => pieces?,
            };
            let zeros = |piece: &Piece| self.unless_wanted(selection, piece.axes.iter().map(|axis| &axis.to));
            Ok(pieces.into_iter().map(|piece| zeros(&piece).unwrap_or(piece)).collect())
        }
        .boxed()
    }
}
