//! Pairs elements of a virtual dataset with those of a source. The two sides of a mapping have the same number of
//! elements, but need not have the same shape.

use hyperslab_core::model::{Axis, Indices, Piece, Selection, for_each_combination};
use hyperslab_core::{Error, Result};

use super::cover::Part;
use super::slab::{Positions, Product, WHAT, count};
use crate::cursor::damaged;
use crate::limits;

pub const TOO_SMALL: &str = "this source is smaller than its mapping";

/// Some elements of a source, and where they go.
pub struct Request {
    pub selection: Selection,
    to: Part,
    /// Pairs of an axis of `to` and an axis of `selection` that run together. All others have one position.
    together: Vec<(usize, usize)>,
}

pub struct Pairing<'a> {
    targets: &'a [Product],
    sources: Vec<Product>,
    /// The last axes, where both sides have the same lengths.
    shared: Vec<(usize, usize)>,
    /// The number of each product's first row. A row is all of the shared axes.
    target_starts: Vec<u64>,
    source_starts: Vec<u64>,
}

/// The axes that have more than one position.
fn long_axes(product: &[Positions]) -> impl DoubleEndedIterator<Item = usize> {
    (0..product.len()).filter(|k| product[*k].len() != 1)
}

impl<'a> Pairing<'a> {
    /// A mapping of a whole source still holds, for the rows that both sides have, when the source has grown or been
    /// cut along its first axis. Requests for the rows that were cut reach past its end.
    pub fn new(targets: &'a [Product], mut sources: Vec<Product>, is_whole_source: bool) -> Result<Self> {
        let (mut shared, mut row_len, mut may_differ) = (Vec::new(), 1_u64, false);
        if let ([target], [source]) = (targets, &sources[..]) {
            let pairs = long_axes(target).rev().zip(long_axes(source).rev());
            shared.extend(pairs.take_while(|(t, s)| target[*t].len() == source[*s].len()));
            row_len = shared.iter().fold(1, |len, (t, _)| target[*t].len().saturating_mul(len));
            may_differ = is_whole_source && long_axes(source).all(|s| s == 0 || shared.iter().any(|pair| pair.1 == s));
        }
        let starts = |products: &[Product]| {
            products.iter().try_fold(vec![0_u64], |mut starts, product| {
                starts.push(starts[starts.len() - 1].saturating_add(count(product)? / row_len.max(1)));
                Ok::<_, Error>(starts)
            })
        };
        let target_starts = starts(targets)?;
        if may_differ
            && shared.iter().all(|pair| pair.1 != 0)
            && let Some(rows) = sources[0].first_mut()
        {
            *rows = Positions::range(0..rows.len().max(target_starts[1]));
        }
        let source_starts = starts(&sources)?;
        if !may_differ && target_starts.last() != source_starts.last() || target_starts.last() == Some(&u64::MAX) {
            return Err(damaged(WHAT, "a source does not have as many elements as are mapped to it"));
        }
        Ok(Self { targets, sources, shared, target_starts, source_starts })
    }

    /// The requests for a part of `selection` that lies in target product `number`.
    pub fn requests(&self, number: usize, selection: &Selection, part: &Part) -> Result<Vec<Request>> {
        let target = &self.targets[number];
        let places: Vec<Indices> =
            (0..part.len()).map(|k| target[k].places_of(&selection.axes[k].take(&part[k]))).collect();
        let mut outer: Vec<usize> = long_axes(target).filter(|k| self.shared.iter().all(|pair| pair.0 != *k)).collect();
        // Rows along the innermost of the other axes are consecutive in the source too, so they are asked for together.
        let inner = outer.pop();
        let steps = inner.map_or(Indices::single(0), |k| places[k].clone());
        let counters: Vec<Indices> = outer.iter().map(|k| Indices::range(0..part[*k].len())).collect();
        let mut requests = Vec::new();
        for_each_combination(&counters, |counters| {
            let (mut to, mut row) = (part.clone(), 0);
            for (k, n) in outer.iter().zip(counters) {
                (to[*k], row) = (Indices::single(part[*k].get(*n)), row * target[*k].len() + places[*k].get(*n));
            }
            let (first_row, mut done) = (self.target_starts[number] + row * inner.map_or(1, |k| target[k].len()), 0);
            while done < steps.len() {
                limits::check("chunks in one selection", requests.len() as u64, limits::CHUNKS)?;
                let rows = steps.slice(done..steps.len()).rebased(first_row.wrapping_neg(), 1);
                if Some(&rows.first()) >= self.source_starts.last() {
                    return Err(damaged(WHAT, TOO_SMALL));
                }
                let (selection, source_inner) = self.locate(&rows, &places);
                let taken = source_inner.map_or(1, |k| selection.axes[k].len());
                if let Some(k) = inner {
                    to[k] = part[k].slice(done..done + taken);
                }
                let together = self.shared.iter().copied().chain(inner.zip(source_inner)).collect();
                requests.push(Request { selection, to: to.clone(), together });
                done += taken;
            }
            Ok(())
        })?;
        Ok(requests)
    }

    /// The source's elements for as many of the first `rows` as differ along only one of its axes, and that axis.
    fn locate(&self, rows: &Indices, places: &[Indices]) -> (Selection, Option<usize>) {
        let number = self.source_starts.partition_point(|start| *start <= rows.first()) - 1;
        let (source, mut row) = (&self.sources[number], rows.first() - self.source_starts[number]);
        let (mut picks, mut inner) = (vec![Indices::single(0); source.len()], None);
        for k in long_axes(source).rev() {
            let len = source[k].len();
            if let Some((t, _)) = self.shared.iter().find(|pair| pair.1 == k) {
                picks[k] = places[*t].clone();
                continue;
            }
            picks[k] = Indices::single(row % len);
            if inner.is_none() {
                let line = rows.first() - row % len;
                (picks[k], inner) = (rows.slice(0..rows.count_below(line + len)).rebased(line, 1), Some(k));
            }
            row /= len;
        }
        (Selection { axes: source.iter().zip(&picks).map(|(axis, picks)| axis.take(picks)).collect() }, inner)
    }
}

impl Request {
    /// A piece of the source as a piece of the virtual dataset.
    pub fn place(&self, mut piece: Piece) -> Piece {
        let alone = (0..piece.axes.len()).filter(|s| self.together.iter().all(|pair| pair.1 != *s));
        piece.offset = alone.fold(piece.offset, |offset, s| offset.saturating_add(piece.axes[s].from.first()));
        let axes = self.to.iter().enumerate().map(|(t, to)| match self.together.iter().find(|pair| pair.0 == t) {
            Some(&(_, s)) => Axis { from: piece.axes[s].from.clone(), to: to.take(&piece.axes[s].to) },
            None => Axis { from: Indices::single(0), to: to.clone() },
        });
        piece.axes = axes.collect();
        piece
    }
}
