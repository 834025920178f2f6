//! Part of an array as an array of its own. It rewrites the pieces of the whole, so it costs no copy.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use hyperslab_core::engine::pieces_in_any_order;
use hyperslab_core::model::{ArrayInfo, ArrayNode, Attributes, Axis, Buffer, Indices, Piece, Selection, Values};
use hyperslab_core::{Result, try_join_eagerly};

use crate::shares::seams_among;

/// What an index picks. Each axis of the whole array occurs once, in `fixed` or in one of `axes`.
#[derive(Default)]
pub(crate) struct Picks {
    pub axes: Vec<ViewAxis>,
    /// Dropped axes, and the one position of each.
    pub fixed: Vec<(usize, u64)>,
}

pub(crate) enum ViewAxis {
    /// Positions along one axis of the whole.
    Along(usize, Indices),
    /// An axis of this length, 0 or 1, that the whole does not have.
    New(u64),
    /// Points: for several axes of the whole, a coordinate of each point.
    Points(Vec<(usize, Vec<u64>)>),
}

impl Picks {
    /// The same elements in the same order as a selection of the whole, if there is one.
    pub(crate) fn into_selection(self, rank: usize) -> Result<Selection, Self> {
        let along = self.axes.iter().filter(|axis| !matches!(axis, ViewAxis::New(1))).map(|axis| match axis {
            ViewAxis::Along(k, _) => Some(*k),
            _ => None,
        });
        if along.clone().any(|k| k.is_none()) || !along.is_sorted() {
            return Err(self);
        }
        let mut axes = vec![Indices::single(0); rank];
        self.fixed.into_iter().for_each(|(k, position)| axes[k] = Indices::single(position));
        for axis in self.axes {
            if let ViewAxis::Along(k, positions) = axis {
                axes[k] = positions;
            }
        }
        Ok(Selection { axes })
    }
}

impl ViewAxis {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Along(_, positions) => positions.len(),
            Self::New(len) => *len,
            Self::Points(coordinates) => coordinates[0].1.len() as u64,
        }
    }
}

pub(crate) struct View {
    whole: Arc<dyn ArrayNode>,
    picks: Picks,
    info: ArrayInfo,
}

/// A point's position in the selection, and its number in [`ViewAxis::Points`].
type Point = (u64, usize);

impl View {
    pub(crate) fn new(whole: Arc<dyn ArrayNode>, picks: Picks) -> Self {
        let chunk_len = |chunks: &[u64], axis: &ViewAxis| match axis {
            ViewAxis::Along(k, positions) => {
                let step = positions.step().map_or(1, |step| step.unsigned_abs().max(1));
                chunks[*k].div_ceil(step).min(positions.len()).max(1)
            }
            _ => 1,
        };
        let info = ArrayInfo {
            dtype: whole.info().dtype.clone(),
            shape: Some(picks.axes.iter().map(ViewAxis::len).collect()),
            chunks: whole.info().chunks.as_ref().map(|c| picks.axes.iter().map(|axis| chunk_len(c, axis)).collect()),
        };
        Self { whole, picks, info }
    }

    /// The selection of the whole, with the axes of points still to be filled in.
    fn widen(&self, selection: &Selection) -> Selection {
        let mut axes = vec![Indices::single(0); self.whole.info().shape.as_ref().map_or(0, Vec::len)];
        self.picks.fixed.iter().for_each(|(k, position)| axes[*k] = Indices::single(*position));
        for (axis, wanted) in self.picks.axes.iter().zip(&selection.axes) {
            if let ViewAxis::Along(k, positions) = axis {
                axes[*k] = positions.take(wanted);
            }
        }
        Selection { axes }
    }

    /// A piece of the whole as a piece of the view.
    fn narrow(&self, mut piece: Piece, mut points: Option<Axis>) -> Piece {
        piece.offset += self.picks.fixed.iter().map(|(k, _)| piece.axes[*k].from.first()).sum::<u64>();
        let narrowed = self.picks.axes.iter().filter_map(|axis| match axis {
            ViewAxis::Along(k, _) => Some(piece.axes[*k].clone()),
            ViewAxis::New(_) => Some(Axis { from: Indices::single(0), to: Indices::single(0) }),
            ViewAxis::Points(_) => points.take(),
        });
        piece.axes = narrowed.collect();
        piece
    }

    /// Points are taken a chunk at a time, or a row at a time where there are no chunks. All combinations of their
    /// coordinates then touch nothing that the points themselves do not.
    async fn point_pieces(&self, wide: Selection, along: &[(usize, Vec<u64>)], wanted: &Indices) -> Result<Vec<Piece>> {
        let cell_len = |n: usize| match &self.whole.info().chunks {
            Some(chunks) => chunks[along[n].0],
            None if n + 1 == along.len() => u64::MAX,
            None => 1,
        };
        let cell_lens: Vec<u64> = (0..along.len()).map(cell_len).collect();
        let cell = |point: usize| along.iter().zip(&cell_lens).map(move |((_, all), len)| all[point] / len);
        let mut points: Vec<Point> = (0..).zip(wanted.iter().map(|point| point as usize)).collect();
        points.sort_by(|a, b| cell(a.1).cmp(cell(b.1)));
        let groups = points.chunk_by(|a, b| cell(a.1).eq(cell(b.1)));
        let found: Vec<_> = groups.map(|group| self.group_pieces(wide.clone(), along, group)).collect();
        Ok(try_join_eagerly(found).await?.into_iter().flatten().collect())
    }

    async fn group_pieces(
        &self,
        mut wide: Selection,
        along: &[(usize, Vec<u64>)],
        group: &[Point],
    ) -> Result<Vec<Piece>> {
        for (k, all) in along {
            let mut coordinates: Vec<u64> = group.iter().map(|(_, point)| all[*point]).collect();
            coordinates.sort_unstable();
            coordinates.dedup();
            wide.axes[*k] = coordinates.into_iter().collect();
        }
        let pieces = pieces_in_any_order(&*self.whole, &wide).await?;
        let narrowed = pieces.into_iter().filter_map(|piece| {
            let offsets_along = |(k, _): &(usize, Vec<u64>)| {
                let (axis, mut offsets) = (&piece.axes[*k], vec![None; wide.axes[*k].len() as usize]);
                axis.to.iter().zip(axis.from.iter()).for_each(|(to, from)| offsets[to as usize] = Some(from));
                offsets
            };
            let offsets: Vec<_> = along.iter().map(offsets_along).collect();
            let offset_of = |point: usize| -> Option<u64> {
                let parts = along.iter().zip(&offsets);
                parts.map(|((k, all), offsets)| offsets[wide.axes[*k].count_below(all[point]) as usize]).sum()
            };
            let pairs: Vec<_> = group.iter().filter_map(|(to, point)| Some((offset_of(*point)?, *to))).collect();
            (!pairs.is_empty()).then(|| self.narrow(piece, Some(Axis::from_pairs(pairs))))
        });
        Ok(narrowed.collect())
    }
}

impl ArrayNode for View {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        async move {
            let wide = self.widen(selection);
            for (axis, wanted) in self.picks.axes.iter().zip(&selection.axes) {
                if let ViewAxis::Points(along) = axis {
                    return self.point_pieces(wide, along, wanted).await;
                }
            }
            let pieces = pieces_in_any_order(&*self.whole, &wide).await?;
            Ok(pieces.into_iter().map(|piece| self.narrow(piece, None)).collect())
        }
        .boxed()
    }

    fn seams(&self, axis: usize) -> Indices {
        match &self.picks.axes[axis] {
            ViewAxis::Along(k, positions) => seams_among(&self.whole.seams(*k), positions),
            _ => self.info.seams(axis),
        }
    }

    fn filters(&self) -> &[(u16, Vec<u32>)] {
        self.whole.filters()
    }

    fn open_references(&self) -> BoxFuture<'_, ()> {
        self.whole.open_references()
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        self.whole.attributes()
    }

    fn dims(&self) -> BoxFuture<'_, Result<Option<Vec<String>>>> {
        let narrow = |names: Vec<String>| {
            let name = |axis: &ViewAxis| match axis {
                ViewAxis::Along(k, _) => names.get(*k).cloned(),
                _ => None,
            };
            self.picks.axes.iter().map(name).collect()
        };
        async move { Ok(self.whole.dims().await?.and_then(narrow)) }.boxed()
    }

    fn fill_value(&self) -> BoxFuture<'_, Result<Option<Values>>> {
        self.whole.fill_value()
    }

    fn needs_resolving(&self) -> bool {
        self.whole.needs_resolving()
    }

    fn unresolved_size(&self) -> usize {
        self.whole.unresolved_size()
    }

    fn resolve(&self, gathered: Buffer, shape: Vec<u64>) -> BoxFuture<'_, Result<Values>> {
        self.whole.resolve(gathered, shape)
    }
}
