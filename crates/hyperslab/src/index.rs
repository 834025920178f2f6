//! NumPy's indexing rules.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeTo};

use hyperslab_core::model::{Indices, MAX_RANK, byte_len, c_strides, shape_text};
use hyperslab_core::{Error, ErrorKind, Result};

use crate::view::{Picks, ViewAxis};

/// One part of an index, with NumPy's meaning. Negative positions count from the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Index {
    /// One position; the axis is dropped.
    At(i64),
    /// `start:stop:step`, clamped to the axis.
    Slice {
        /// The first position.
        start: Option<i64>,
        /// The position before which it stops.
        stop: Option<i64>,
        /// Not zero.
        step: i64,
    },
    /// `...`: all of as many axes as are left over.
    Ellipsis,
    /// A new axis of length 1.
    NewAxis,
    /// Positions in any order. Several lists in one index are broadcast together and name points.
    List {
        /// The shape of the list.
        shape: Vec<u64>,
        /// Its positions in C order.
        positions: Vec<i64>,
    },
    /// Booleans over one or more axes.
    Mask {
        /// The lengths of those axes.
        shape: Vec<u64>,
        /// The booleans in C order.
        chosen: Vec<bool>,
    },
}

impl Index {
    /// Parses an index as it is written between brackets in Python: `0:10,::2`, `...,-1` or `[3,9,4],:`.
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        let wrong = |part: &str| Error::invalid(format_args!("{part:?} is no index; an example is 0:10,::2,[3,9],-1"));
        let number = |part: &str| part.trim().replace('_', "").parse::<i64>().map_err(|_| wrong(part));
        let optional = |part: &str| if part.trim().is_empty() { Ok(None) } else { number(part).map(Some) };
        let mut in_list = false;
        let parts = text.trim().split_terminator(|letter| {
            in_list = letter == '[' || (in_list && letter != ']');
            letter == ',' && !in_list
        });
        let parse = |part: &str| match *part.split(':').collect::<Vec<_>>() {
            ["..."] => Ok(Self::Ellipsis),
            ["None"] => Ok(Self::NewAxis),
            [one] => match one.strip_prefix('[').and_then(|list| list.strip_suffix(']')) {
                Some(list) => list.split_terminator(',').map(number).collect::<Result<Vec<_>>>().map(Self::from),
                None => number(one).map(Self::At),
            },
            [start, stop] => Ok(Self::Slice { start: optional(start)?, stop: optional(stop)?, step: 1 }),
            [start, stop, step] => {
                Ok(Self::Slice { start: optional(start)?, stop: optional(stop)?, step: optional(step)?.unwrap_or(1) })
            }
            _ => Err(wrong(part)),
        };
        parts.map(str::trim).map(parse).collect()
    }

    /// How many of the array's axes it stands for.
    pub(crate) fn axes_used(&self) -> usize {
        match self {
            Self::At(_) | Self::Slice { .. } | Self::List { .. } => 1,
            Self::Ellipsis | Self::NewAxis => 0,
            Self::Mask { shape, .. } => shape.len(),
        }
    }
}

impl From<i64> for Index {
    fn from(position: i64) -> Self {
        Self::At(position)
    }
}

impl From<Vec<i64>> for Index {
    fn from(positions: Vec<i64>) -> Self {
        Self::List { shape: vec![positions.len() as u64], positions }
    }
}

impl From<Vec<bool>> for Index {
    fn from(chosen: Vec<bool>) -> Self {
        Self::Mask { shape: vec![chosen.len() as u64], chosen }
    }
}

macro_rules! from_ranges {
    ($($range:ty),*) => {$(
        impl From<$range> for Index {
            fn from(range: $range) -> Self {
                let end = |bound: Bound<&i64>| match bound {
                    Bound::Included(position) | Bound::Excluded(position) => Some(*position),
                    Bound::Unbounded => None,
                };
                Self::Slice { start: end(range.start_bound()), stop: end(range.end_bound()), step: 1 }
            }
        }
    )*};
}

from_ranges!(Range<i64>, RangeFrom<i64>, RangeTo<i64>, RangeFull);

/// What one list or mask chooses: for each of its axes, a coordinate of every point.
struct Points {
    shape: Vec<u64>,
    coordinates: Vec<(usize, Vec<u64>)>,
}

fn bad(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::BadIndex, cause)
}

/// What an index picks from an array of `shape`, and the shape of the result.
pub(crate) fn resolve(shape: &[u64], index: &[Index]) -> Result<(Picks, Vec<u64>)> {
    let used: usize = index.iter().map(Index::axes_used).sum();
    let Some(left_over) = shape.len().checked_sub(used) else {
        return Err(bad(format_args!("too many indices: the shape is {}, but {used} are given", shape_text(shape))));
    };
    let ellipses = index.iter().filter(|part| **part == Index::Ellipsis).count();
    if ellipses > 1 {
        return Err(bad("an index can have only one ellipsis"));
    }
    let (mut picks, mut lists, mut axis) = (Picks::default(), Vec::new(), 0);
    let has_lists = index.iter().any(|part| matches!(part, Index::List { .. } | Index::Mask { .. }));
    // Where each list, mask and integer stands in the index, and how many result axes come before it.
    let mut places = Vec::new();
    for (place, part) in index.iter().chain((ellipses == 0).then_some(&Index::Ellipsis)).enumerate() {
        if has_lists && matches!(part, Index::At(_) | Index::List { .. } | Index::Mask { .. }) {
            places.push((place, picks.axes.len()));
        }
        match part {
            Index::At(position) => picks.fixed.push((axis, in_bounds(*position, axis, shape)?)),
            Index::Slice { start, stop, step } => {
                picks.axes.push(ViewAxis::Along(axis, slice(*start, *stop, *step, shape[axis])?));
            }
            Index::Ellipsis => {
                picks.axes.extend((axis..axis + left_over).map(|k| ViewAxis::Along(k, Indices::range(0..shape[k]))));
                axis += left_over;
            }
            Index::NewAxis => picks.axes.push(ViewAxis::New(1)),
            Index::List { shape: list_shape, positions } => {
                check_count(list_shape, positions.len())?;
                let positions = positions.iter().map(|at| in_bounds(*at, axis, shape)).collect::<Result<_>>()?;
                lists.push(Points { shape: list_shape.clone(), coordinates: vec![(axis, positions)] });
            }
            Index::Mask { shape: mask_shape, chosen } => lists.push(mask(mask_shape, chosen, axis, shape)?),
        }
        axis += part.axes_used();
    }

    let mut result_shape: Vec<u64> = picks.axes.iter().map(ViewAxis::len).collect();
    if let (Some(&(first, before)), Some((last, _))) = (places.first(), places.last()) {
        // NumPy puts the points where the lists stand if those stand together, and else first.
        let at = if last - first + 1 == places.len() { before } else { 0 };
        let Points { shape: points_shape, mut coordinates } = broadcast(lists)?;
        picks.axes.insert(
            at,
            match coordinates.len() {
                0 => ViewAxis::New(points_shape.iter().product()),
                1 => ViewAxis::Along(coordinates[0].0, coordinates.remove(0).1.into_iter().collect()),
                _ => ViewAxis::Points(coordinates),
            },
        );
        result_shape.splice(at..at, points_shape);
    }
    if result_shape.len() > MAX_RANK {
        return Err(bad(format_args!(
            "the result would have {} dimensions; the limit is {MAX_RANK}",
            result_shape.len()
        )));
    }
    Ok((picks, result_shape))
}

fn in_bounds(position: i64, axis: usize, shape: &[u64]) -> Result<u64> {
    let len = shape[axis];
    let from_start = if position < 0 { len.checked_sub(position.unsigned_abs()) } else { Some(position as u64) };
    let outside = || bad(format_args!("index {position} is out of bounds for axis {axis} with size {len}"));
    from_start.filter(|position| *position < len).ok_or_else(outside)
}

fn slice(start: Option<i64>, stop: Option<i64>, step: i64, len: u64) -> Result<Indices> {
    if step == 0 {
        return Err(Error::invalid("a slice's step cannot be zero"));
    }
    let len = i128::from(len);
    let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
    let clamp = |at: i64| (i128::from(at) + if at < 0 { len } else { 0 }).clamp(first.min(last), first.max(last));
    let (start, stop) = (start.map_or(first, clamp), stop.map_or(last, clamp));
    let distance = ((stop - start) * i128::from(step.signum())).max(0) as u64;
    Ok(Indices::even(start.max(0) as u64, step, distance.div_ceil(step.unsigned_abs())))
}

fn check_count(shape: &[u64], count: usize) -> Result<()> {
    if byte_len(shape, 1)? == count as u64 {
        return Ok(());
    }
    Err(bad(format_args!("an index of shape {} cannot have {count} elements", shape_text(shape))))
}

fn mask(mask_shape: &[u64], chosen: &[bool], axis: usize, shape: &[u64]) -> Result<Points> {
    check_count(mask_shape, chosen.len())?;
    let covered = &shape[axis..axis + mask_shape.len()];
    if covered != mask_shape {
        let (mask, axes) = (shape_text(mask_shape), shape_text(covered));
        return Err(bad(format_args!("a boolean index of shape {mask} does not match {axes}, from axis {axis}")));
    }
    let flat: Vec<u64> = (0..).zip(chosen).filter_map(|(at, chosen)| chosen.then_some(at)).collect();
    let count = vec![flat.len() as u64];
    if let [_] = mask_shape {
        return Ok(Points { shape: count, coordinates: vec![(axis, flat)] });
    }
    let along = |(stride, len): (&u64, &u64)| flat.iter().map(|at| at / stride % len).collect();
    let coordinates = (axis..).zip(c_strides(mask_shape, 1).iter().zip(mask_shape).map(along)).collect();
    Ok(Points { shape: count, coordinates })
}

fn broadcast(lists: Vec<Points>) -> Result<Points> {
    let rank = lists.iter().map(|list| list.shape.len()).max().unwrap_or(0);
    let padded = |list: &Points| [vec![1; rank - list.shape.len()], list.shape.clone()].concat();
    let mut shape = vec![1; rank];
    for (k, own) in lists.iter().flat_map(|list| padded(list).into_iter().enumerate()).filter(|(_, own)| *own != 1) {
        if ![1, own].contains(&shape[k]) {
            let shapes: Vec<String> = lists.iter().map(|list| shape_text(&list.shape)).collect();
            return Err(bad(format_args!("index arrays of shapes {} cannot be broadcast together", shapes.join(", "))));
        }
        shape[k] = own;
    }
    let (count, strides) = (byte_len(&shape, size_of::<u64>())? / size_of::<u64>() as u64, c_strides(&shape, 1));
    let mut coordinates = Vec::new();
    for list in lists {
        let own_shape = padded(&list);
        let own_strides = c_strides(&own_shape, 1);
        let own_place = |at: u64| (0..rank).map(|k| at / strides[k] % own_shape[k] * own_strides[k]).sum::<u64>();
        for (axis, positions) in list.coordinates {
            if own_shape == shape {
                coordinates.push((axis, positions));
                continue;
            }
            let mut stretched = Vec::new();
            let refused = |_| Error::new(ErrorKind::OutOfMemory, format_args!("cannot list {count} points"));
            stretched.try_reserve_exact(count as usize).map_err(refused)?;
            stretched.extend((0..count).map(|at| positions[own_place(at) as usize]));
            coordinates.push((axis, stretched));
        }
    }
    Ok(Points { shape, coordinates })
}
