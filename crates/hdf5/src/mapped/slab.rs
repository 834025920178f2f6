//! The elements that one side of a mapping names, as products of a set of positions along each axis.

use std::ops::Range;

use hyperslab_core::model::{Indices, MAX_RANK};
use hyperslab_core::{Error, Result};

use crate::cursor::{Cursor, damaged};
use crate::limits;

pub const WHAT: &str = "virtual dataset";
/// Stands for a count or a block length without end.
const UNLIMITED: u64 = u64::MAX;

/// Ascending positions along one axis.
#[derive(Clone, Debug)]
pub enum Positions {
    /// Blocks of equal length, evenly spaced. The last may be cut short by `len`.
    Comb { start: u64, stride: u64, block: u64, len: u64 },
    /// Any ranges, each with the number of positions before it.
    Runs(Vec<(Range<u64>, u64)>),
}

pub type Product = Vec<Positions>;

/// A block of elements, by its range along each axis.
type Sides = [Range<u64>];

/// A selection as it is stored.
#[derive(Clone, Debug)]
pub enum Slab {
    All,
    /// In C order, all the elements of one product come before those of the next.
    Products(Vec<Product>),
}

impl Positions {
    pub fn range(range: Range<u64>) -> Self {
        let len = range.end - range.start;
        Self::Comb { start: range.start, stride: len.max(1), block: len.max(1), len }
    }

    fn of_runs(runs: &[Range<u64>]) -> Self {
        let block = runs[0].end - runs[0].start;
        let stride = runs.get(1).map_or(block, |next| next.start - runs[0].start);
        if runs.windows(2).all(|pair| (pair[1].start - pair[0].start, pair[1].end - pair[0].end) == (stride, stride)) {
            return Self::Comb { start: runs[0].start, stride, block, len: block * runs.len() as u64 };
        }
        let before = |before: &mut u64, run: &Range<u64>| {
            Some((run.clone(), std::mem::replace(before, *before + (run.end - run.start))))
        };
        Self::Runs(runs.iter().scan(0, before).collect())
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Comb { len, .. } => *len,
            Self::Runs(runs) => runs.last().map_or(0, |(run, before)| before + (run.end - run.start)),
        }
    }

    pub fn is_unlimited(&self) -> bool {
        self.len() == UNLIMITED
    }

    pub fn nth(&self, n: u64) -> u64 {
        match self {
            Self::Comb { start, stride, block, .. } => {
                stride.saturating_mul(n / block).saturating_add(*start).saturating_add(n % block)
            }
            Self::Runs(runs) => {
                let (run, before) = &runs[runs.partition_point(|run| run.1 <= n) - 1];
                run.start + (n - before)
            }
        }
    }

    /// The length that an axis needs to hold them.
    pub fn end(&self) -> u64 {
        self.len().checked_sub(1).map_or(0, |last| self.nth(last).saturating_add(1))
    }

    pub fn count_below(&self, position: u64) -> u64 {
        match self {
            Self::Comb { start, stride, block, len } => {
                let distance = position.saturating_sub(*start);
                (distance / stride * block + (distance % stride).min(*block)).min(*len)
            }
            Self::Runs(runs) => match runs.get(runs.partition_point(|run| run.0.end <= position)) {
                Some((run, before)) => before + position.saturating_sub(run.start),
                None => self.len(),
            },
        }
    }

    pub fn contains(&self, position: u64) -> bool {
        self.count_below(position) != self.count_below(position.saturating_add(1))
    }

    /// Whether they are all the positions from the first to the last.
    pub fn is_solid(&self) -> bool {
        matches!(self, Self::Comb { stride, block, len, .. } if stride == block || len <= block)
    }

    /// The `n`-th positions for `n` in `picks`.
    pub fn take(&self, picks: &Indices) -> Indices {
        match *self {
            Self::Comb { start, len, .. } if self.is_solid() => Indices::even(start, 1, len).take(picks),
            Self::Comb { start, stride, block: 1, len } => Indices::even(start, stride.cast_signed(), len).take(picks),
            _ => picks.iter().map(|n| self.nth(n)).collect(),
        }
    }

    /// The reverse of [`Self::take`].
    pub fn places_of(&self, positions: &Indices) -> Indices {
        if self.is_solid() {
            positions.rebased(self.nth(0), 1)
        } else {
            positions.iter().map(|p| self.count_below(p)).collect()
        }
    }

    /// The first `count` of an unlimited comb's positions, from block number `first_block` on.
    pub fn part(&self, first_block: u64, count: u64) -> Self {
        match *self {
            Self::Comb { start, stride, block, .. } => Self::Comb {
                start: start.saturating_add(stride.saturating_mul(first_block)),
                stride,
                block,
                len: count,
            },
            Self::Runs(_) => self.clone(),
        }
    }

    pub fn block_len(&self) -> u64 {
        if let Self::Comb { block, .. } = self { *block } else { self.len() }
    }
}

/// The number of elements, or an error if it does not fit.
pub fn count(product: &[Positions]) -> Result<u64> {
    let count = product.iter().try_fold(1_u64, |count, axis| count.checked_mul(axis.len()));
    count.filter(|count| i64::try_from(*count).is_ok()).ok_or_else(|| damaged(WHAT, "a mapping has too many elements"))
}

impl Slab {
    pub fn products(&self, shape: &[u64]) -> Result<Vec<Product>> {
        match self {
            Self::All => Ok(vec![shape.iter().map(|len| Positions::range(0..*len)).collect()]),
            Self::Products(products) if products.iter().all(|product| product.len() == shape.len()) => {
                Ok(products.clone())
            }
            Self::Products(_) => Err(damaged(WHAT, "a mapping does not have the rank of its dataset")),
        }
    }

    /// The product and its axis, if one has no end.
    pub fn unlimited(&self) -> Option<(&Product, usize)> {
        let Self::Products(products) = self else { return None };
        products.first().and_then(|product| Some((product, product.iter().position(Positions::is_unlimited)?)))
    }

    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let (kind, version) = (cursor.u32()?, cursor.u32()?);
        let (is_regular, width) = match (kind, version) {
            (0, 1) => return cursor.skip(8).map(|_| Self::Products(Vec::new())),
            (3, 1) => return cursor.skip(8).map(|_| Self::All),
            (2, 1) => cursor.skip(8).map(|_| (false, 4))?,
            (2, 2) => (cursor.flags(1)? != 0, cursor.skip(4).map(|_| 8)?),
            (2, 3) => (cursor.flags(1)? != 0, cursor.size(1)?),
            _ => {
                return Err(Error::unsupported(format_args!(
                    "a mapping's selection of type {kind}, version {version}"
                )));
            }
        };
        let rank = cursor.size(4)?;
        if !(1..=MAX_RANK).contains(&rank) || !matches!(width, 2 | 4 | 8) {
            return Err(cursor.damaged("a selection makes no sense"));
        }
        if is_regular {
            return Ok(Self::Products(vec![cursor.repeat(rank, |cursor| parse_comb(cursor, width))?]));
        }
        let count = cursor.size(width)?;
        let boxes = cursor.repeat(count, |cursor| {
            let corners = cursor.repeat(2 * rank, |cursor| cursor.uint(width))?;
            let side = |k: usize| Some(corners[k]..corners[rank + k].checked_add(1)?).filter(|side| !side.is_empty());
            (0..rank).map(side).collect::<Option<Vec<_>>>().ok_or_else(|| cursor.damaged("a block is empty"))
        })?;
        products_of(&boxes.iter().map(Vec::as_slice).collect::<Vec<_>>()).map(Self::Products)
    }
}

fn parse_comb(cursor: &mut Cursor<'_>, width: usize) -> Result<Positions> {
    let (start, stride) = (cursor.uint(width)?, cursor.uint(width)?);
    let (count, block) = (cursor.optional(width)?.unwrap_or(UNLIMITED), cursor.optional(width)?.unwrap_or(UNLIMITED));
    if count > 1 && stride < block {
        return Err(cursor.damaged("the blocks of a selection overlap"));
    }
    let (len, block) = (count.saturating_mul(block), block.max(1));
    Ok(Positions::Comb { start, stride: if count > 1 { stride.max(1) } else { block }, block, len })
}

/// libhdf5 lists blocks in C order, and cuts them so that two blocks' first sides are equal or apart.
fn products_of(boxes: &[&Sides]) -> Result<Vec<Product>> {
    match boxes {
        [] => return Ok(Vec::new()),
        [[]] => return Ok(vec![Vec::new()]),
        _ if boxes[0].is_empty() => return Err(damaged(WHAT, "the blocks of a selection overlap")),
        _ => {}
    }
    let mut boxes = boxes.to_vec();
    boxes.sort_by_key(|sides| sides[0].start);
    let layers = boxes
        .chunk_by(|a, b| a[0] == b[0])
        .map(|layer| (layer[0][0].clone(), layer.iter().map(|sides| &sides[1..]).collect()));
    let layers: Vec<(Range<u64>, Vec<&Sides>)> = layers.collect();
    if !layers.is_sorted_by(|a, b| a.0.end <= b.0.start) {
        return Err(Error::unsupported("a mapping whose blocks are not in rows"));
    }
    let mut products = Vec::new();
    for alike in layers.chunk_by(|a, b| a.1 == b.1) {
        let first = Positions::of_runs(&alike.iter().map(|layer| layer.0.clone()).collect::<Vec<_>>());
        let inner = products_of(&alike[0].1)?;
        let with = |first: Positions, inner: &Product| [&[first][..], inner].concat();
        if let [only] = &inner[..] {
            products.push(with(first, only));
            continue;
        }
        let total = first.len().saturating_mul(inner.len() as u64).saturating_add(products.len() as u64);
        limits::check("parts in one mapping", total, limits::MAPPINGS)?;
        for row in (0..first.len()).map(|n| first.nth(n)) {
            products.extend(inner.iter().map(|inner| with(Positions::range(row..row + 1), inner)));
        }
    }
    Ok(products)
}
