//! The ways to ask for chunks and shards, and the shape that each gives an array.

use hyperslab_core::model::{Tiling, shape_text};
use hyperslab_core::{Error, Result, did_you_mean, parse_shape, parse_size};

/// The most bytes in a chunk that nobody has chosen.
const DEFAULT_SIZE: u64 = 8 << 20;

/// The chunks or shards that are wanted. A length of `None` is the whole axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Chunks {
    /// Lengths by dimension name. Other axes keep theirs.
    Named(Vec<(String, Option<u64>)>),
    /// A length for each axis, of every array that has this many.
    Shape(Vec<Option<u64>>),
    /// At most this many bytes before compression.
    Size(u64),
}

/// What the choice of chunks depends on.
pub(super) struct Outline<'a> {
    pub shape: &'a [u64],
    pub dims: Option<&'a [String]>,
    pub item_size: u64,
    /// Whether it is the coordinate of a dimension, which readers always load whole.
    pub is_coordinate: bool,
}

impl Chunks {
    /// Parses `time=-1,lat=32`, `16,16,64,64` or `256x256`, in which -1 is the whole axis, or a size such as `20MB`.
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim_end().ends_with(char::is_alphabetic) && !text.contains(['=', ',']) {
            return parse_size(text).map(Self::Size);
        }
        let invalid = || Error::invalid(format_args!("{text:?} is not like time=-1,lat=32 or 16,16,64,64"));
        let length = |text: &str| Self::length(text.trim().parse().map_err(|_| invalid())?);
        if !text.contains('=') {
            let lens = parse_shape(text).map_err(|_| invalid())?;
            return lens.into_iter().map(Self::length).collect::<Result<_>>().map(Self::Shape);
        }
        let named = |part: &str| {
            let (name, len) = part.rsplit_once('=').ok_or_else(invalid)?;
            Ok((name.trim().to_owned(), length(len)?))
        };
        text.trim()
            .trim_matches(['(', ')', '[', ']'])
            .split_terminator(',')
            .map(named)
            .collect::<Result<_>>()
            .map(Self::Named)
    }

    /// A length as users give it.
    pub fn length(len: i64) -> Result<Option<u64>> {
        match len {
            -1 => Ok(None),
            1.. => Ok(Some(len as u64)),
            _ => Err(Error::invalid(format_args!("a length must be positive, or -1 for the whole axis, not {len}"))),
        }
    }

    /// Refuses a wish that concerns none of the arrays, because it is surely a mistake.
    pub(super) fn check(&self, what: &str, arrays: &[Outline<'_>]) -> Result<()> {
        let mut known: Vec<&str> = arrays.iter().filter_map(|array| array.dims).flatten().map(|dim| &**dim).collect();
        known.sort_unstable();
        known.dedup();
        let cause = match self {
            Self::Named(_) if known.is_empty() => {
                "the source has no dimension names; give a length for each axis".into()
            }
            Self::Named(lens) if let Some((name, _)) = lens.iter().find(|(name, _)| !known.contains(&&**name)) => {
                let hint = did_you_mean(name, known.iter().copied());
                format!("there is no dimension {name:?}, only {:.200}{hint}", known.join(", "))
            }
            Self::Named(lens) if (1..lens.len()).any(|n| lens[..n].iter().any(|other| other.0 == lens[n].0)) => {
                "a dimension is named twice".into()
            }
            Self::Shape(lens) if arrays.iter().all(|array| array.shape.len() != lens.len()) => match arrays {
                [only] => format!("{} lengths do not suit the shape {}", lens.len(), shape_text(only.shape)),
                _ => format!("no array has {} axes", lens.len()),
            },
            Self::Size(0) => "the size cannot be zero".into(),
            _ => return Ok(()),
        };
        Err(Error::invalid(cause).at(what))
    }

    /// The length that is asked for along each axis, if any is.
    fn lengths(&self, array: &Outline<'_>) -> Vec<Option<u64>> {
        let wish = |k: usize| match self {
            _ if array.is_coordinate => None,
            Self::Named(lens) => {
                lens.iter().find(|(name, _)| Some(name) == array.dims.map(|dims| &dims[k])).map(|n| n.1)
            }
            Self::Shape(lens) if lens.len() == array.shape.len() => Some(lens[k]),
            _ => None,
        };
        (0..array.shape.len()).map(|k| wish(k).map(|len| len.unwrap_or(u64::MAX))).collect()
    }
}

impl Outline<'_> {
    /// The shape of its chunks, where the source has `stored`.
    pub fn chunks(&self, wish: Option<&Chunks>, stored: Option<&[u64]>) -> Vec<u64> {
        let stored = stored.filter(|_| !self.is_coordinate);
        let start = Tiling::new(self.shape, stored.unwrap_or(self.shape));
        let tile = if let Some(Chunks::Size(size)) = wish {
            start.shrunk_to(size / self.item_size).grown_to(size / self.item_size).tile
        } else {
            let asked = wish.map_or_else(|| vec![None; self.shape.len()], |wish| wish.lengths(self));
            // The axes that are left open share what the others leave of the default size.
            let (mut open, mut most) = (start, stored.map_or(DEFAULT_SIZE / self.item_size, |_| u64::MAX));
            for (k, len) in asked.iter().enumerate().filter_map(|(k, len)| Some((k, (*len)?))) {
                (open.tile[k], most) = (1, most / len.min(self.shape[k]).max(1));
            }
            asked.iter().zip(open.shrunk_to(most).tile).map(|(asked, open)| asked.unwrap_or(open)).collect()
        };
        tile.iter().zip(self.shape).map(|(len, whole)| *len.min(whole).max(&1)).collect()
    }

    /// The shape of its shards, if the wish concerns it. They are rounded up to fit chunks that nobody has chosen.
    pub fn shards(&self, wish: &Chunks, chunk_wish: Option<&Chunks>, chunks: &[u64]) -> Result<Option<Vec<u64>>> {
        let grid = Tiling::new(self.shape, chunks);
        if let Chunks::Size(size) = wish {
            return Ok(Some(grid.grown_to(size / self.item_size).tile).filter(|shards| shards != chunks));
        }
        let asked = wish.lengths(self);
        let is_chosen = |k: usize| chunk_wish.is_some_and(|wish| wish.lengths(self)[k].is_some());
        let along = |k: usize| match asked[k] {
            None => Ok(chunks[k]),
            Some(len) if len >= self.shape[k] => Ok(self.shape[k].max(1).next_multiple_of(chunks[k])),
            Some(len) if len.is_multiple_of(chunks[k]) || !is_chosen(k) => Ok(len.next_multiple_of(chunks[k])),
            Some(len) => Err(Error::invalid(format_args!(
                "a shard holds whole chunks, but {len} is no multiple of {} in the chunks {}",
                chunks[k],
                shape_text(chunks)
            ))),
        };
        asked.iter().any(Option::is_some).then(|| (0..chunks.len()).map(along).collect()).transpose()
    }
}
