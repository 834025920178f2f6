//! The one thing that a format produces: where some selected elements are stored, and where they belong.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{ByteOrder, DataType, Indices};
use crate::Result;
use crate::codec::Chain;
use crate::storage::Object;

/// Some elements of a selection. The pieces of a selection hold each of its elements exactly once.
///
/// Element `(i, j, ..)` of a piece is stored at byte `offset + axes[0].from[i] + axes[1].from[j] + ..` of the decoded
/// source, and belongs at `(axes[0].to[i], axes[1].to[j], ..)` in the result.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The bytes that hold the elements.
    pub source: Source,
    /// Added to every element's place in the source.
    pub offset: u64,
    /// One for each axis of the result. None is empty.
    pub axes: Vec<Axis>,
    /// From stored elements to the array's type.
    pub conversion: Conversion,
}

/// One axis of a [`Piece`]. Both sequences have the same length.
#[derive(Clone, Debug)]
pub struct Axis {
    /// Byte offsets in the source. They never descend.
    pub from: Indices,
    /// Positions in the result, in any order.
    pub to: Indices,
}

/// Where a piece's bytes come from.
#[derive(Clone, Debug)]
pub enum Source {
    /// An object in which the elements lie as they are. Only the bytes that are needed get read.
    Plain(Object),
    /// A range of an object that must be decoded.
    Encoded(Encoded),
    /// Bytes at hand: compact data, or a fill value.
    Memory(Bytes),
}

/// A compressed chunk.
#[derive(Clone, Debug)]
pub struct Encoded {
    /// The object that holds it.
    pub object: Object,
    /// Its bytes there.
    pub range: Range<u64>,
    /// How to decode them.
    pub codecs: Chain,
    /// The exact length that they must decode to.
    pub decoded_len: u64,
}

/// How a stored element becomes an element of the array's type.
#[derive(Clone, Debug, Default)]
pub enum Conversion {
    /// They are the same.
    #[default]
    None,
    /// Reverse the bytes of each word of this size.
    Swap(usize),
    /// Anything else.
    Custom(Arc<dyn Convert>),
}

/// A format's own conversion of elements.
pub trait Convert: Debug + Send + Sync {
    /// Bytes per stored element.
    fn stored_size(&self) -> usize;

    /// Converts consecutive elements. `output` holds as many as `stored`, is not aligned, and is written whole.
    fn convert(&self, stored: &[u8], output: &mut [u8]) -> Result<()>;
}

impl Conversion {
    /// The conversion for a type that is no compound and is stored in the given byte order.
    pub fn from_order(dtype: &DataType, order: ByteOrder) -> Self {
        let word = match dtype {
            DataType::Number(number) if number.kind() == 'c' => number.size() / 2,
            DataType::Number(_) | DataType::Enum { .. } | DataType::Time(_) | DataType::LongDouble => dtype.size(),
            DataType::Unicode(_) => 4,
            DataType::Array { base, .. } => return Self::from_order(base, order),
            _ => 1,
        };
        if order == ByteOrder::NATIVE || word == 1 { Self::None } else { Self::Swap(word) }
    }

    /// Bytes per stored element, given those per converted element.
    pub fn stored_size(&self, item_size: usize) -> usize {
        match self {
            Self::Custom(convert) => convert.stored_size(),
            _ => item_size,
        }
    }
}

impl Piece {
    /// A piece that puts one element, already of the array's type, at every combination of the positions `to`.
    pub fn filled(element: Bytes, to: impl IntoIterator<Item = Indices>) -> Self {
        let axes = to.into_iter().map(|to| Axis { from: Indices::even(0, 0, to.len()), to }).collect();
        Self { source: Source::Memory(element), offset: 0, axes, conversion: Conversion::None }
    }

    /// The number of elements.
    pub fn count(&self) -> u64 {
        self.axes.iter().fold(1, |count, axis| count.saturating_mul(axis.to.len()))
    }

    /// The bytes of the decoded source from the first element to the end of the last.
    pub fn span(&self, item_size: usize) -> Range<u64> {
        let sum =
            |end: fn(&Indices) -> u64| self.axes.iter().fold(self.offset, |at, a| at.saturating_add(end(&a.from)));
        sum(Indices::first)..sum(Indices::last).saturating_add(self.conversion.stored_size(item_size) as u64)
    }
}

impl Axis {
    /// Pairs of a byte offset and a position in the result, in any order.
    pub fn from_pairs(mut pairs: Vec<(u64, u64)>) -> Self {
        pairs.sort_unstable();
        Self { from: pairs.iter().map(|pair| pair.0).collect(), to: pairs.iter().map(|pair| pair.1).collect() }
    }

    /// The `n`-th pairs for `n` in `part`.
    pub fn slice(&self, part: Range<u64>) -> Self {
        Self { from: self.from.slice(part.clone()), to: self.to.slice(part) }
    }
}
