//! How a dataset's elements are stored.

use bytes::Bytes;
use hyperslab_core::{Error, Result};

use crate::cursor::{Cursor, Widths};

pub enum Layout {
    Compact(Bytes),
    /// Old files do not state the length.
    Contiguous {
        address: Option<u64>,
        len: Option<u64>,
    },
    Chunked(Chunking),
    /// The global heap object that holds the mappings, if there are any.
    Virtual {
        collection: Option<u64>,
        number: u32,
    },
}

pub struct Chunking {
    pub shape: Vec<u64>,
    pub element_len: u64,
    pub index: Index,
    /// Of the index. `None` until a chunk is written.
    pub address: Option<u64>,
    /// Whether chunks that reach past the dataset's edge skip the filters.
    pub edges_are_plain: bool,
}

#[derive(Clone, Copy)]
pub enum Index {
    BTree1,
    /// With its length and its mask of skipped filters, if it is filtered.
    Single(Option<(u64, u32)>),
    Implicit,
    FixedArray,
    ExtensibleArray,
    BTree2,
}

impl Layout {
    pub fn parse(bytes: &Bytes, widths: Widths) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, widths, "data layout");
        let version = cursor.version(1..=5)?;
        if version < 3 {
            let (rank, class) = (cursor.size(1)?, cursor.u8()?);
            cursor.skip(5)?;
            return match class {
                0 => Ok(Self::Compact(bytes.slice_ref(cursor.skip(4 * rank)?.counted(4)?))),
                1 => Ok(Self::Contiguous { address: cursor.optional_address()?, len: None }),
                2 => Chunking::parse_old(&mut cursor, rank).map(Self::Chunked),
                _ => Err(Error::unsupported(format_args!("data layout class {class}"))),
            };
        }
        match cursor.u8()? {
            0 => Ok(Self::Compact(bytes.slice_ref(cursor.counted(2)?))),
            1 => Ok(Self::Contiguous { address: cursor.optional_address()?, len: Some(cursor.length()?) }),
            2 if version == 3 => {
                let rank = cursor.size(1)?;
                Chunking::parse_old(&mut cursor, rank).map(Self::Chunked)
            }
            2 => Chunking::parse(&mut cursor).map(Self::Chunked),
            3 if version > 3 => Ok(Self::Virtual { collection: cursor.optional_address()?, number: cursor.u32()? }),
            class => Err(Error::unsupported(format_args!("data layout class {class}"))),
        }
    }
}

impl Chunking {
    fn parse_old(cursor: &mut Cursor<'_>, rank: usize) -> Result<Self> {
        let address = cursor.optional_address()?;
        let (shape, element_len) = parse_shape(cursor, rank, 4)?;
        Ok(Self { shape, element_len, index: Index::BTree1, address, edges_are_plain: false })
    }

    fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let (flags, rank, width) = (cursor.flags(0x03)?, cursor.size(1)?, cursor.size(1)?);
        let (shape, element_len) = parse_shape(cursor, rank, width)?;
        // Each index repeats its parameters in its own header.
        let (index, parameters_len) = match cursor.u8()? {
            1 if flags & 2 != 0 => (Index::Single(Some((cursor.length()?, cursor.u32()?))), 0),
            1 => (Index::Single(None), 0),
            2 => (Index::Implicit, 0),
            3 => (Index::FixedArray, 1),
            4 => (Index::ExtensibleArray, 5),
            5 => (Index::BTree2, 6),
            index => return Err(Error::unsupported(format_args!("chunk index of type {index}"))),
        };
        let address = cursor.skip(parameters_len)?.optional_address()?;
        Ok(Self { shape, element_len, index, address, edges_are_plain: flags & 1 != 0 })
    }
}

/// The size of an element is stored as one more axis.
fn parse_shape(cursor: &mut Cursor<'_>, rank: usize, width: usize) -> Result<(Vec<u64>, u64)> {
    let mut shape = cursor.repeat(rank, |cursor| cursor.uint(width))?;
    match shape.pop() {
        Some(element_len) if !shape.is_empty() && !shape.contains(&0) => Ok((shape, element_len)),
        _ => Err(cursor.damaged("its chunks are empty")),
    }
}
