//! The header of a classic NetCDF file, from bytes.

use std::collections::HashSet;

use hyperslab_core::Error;
use hyperslab_core::model::{Attribute, Attributes, ByteOrder, DataType, Dimension, Number, Values};
use hyperslab_core::text::name_text;

const DIMENSION_LIST: u64 = 10;
const VARIABLE_LIST: u64 = 11;
const ATTRIBUTE_LIST: u64 = 12;
/// Without a limit, one wrong count would have all of a large file read as its header.
const LONGEST: u64 = 256 << 20;

pub(crate) struct Header {
    /// `None` in a file that was written as a stream.
    pub records: Option<u64>,
    /// The record dimension has length 0 here.
    pub dimensions: Vec<Dimension>,
    pub attributes: Attributes,
    pub variables: Vec<VariableEntry>,
}

pub(crate) struct VariableEntry {
    pub name: String,
    /// Numbers of dimensions, all of which exist.
    pub axes: Vec<usize>,
    pub attributes: Attributes,
    pub dtype: DataType,
    pub begin: u64,
}

/// Why parsing gave no header.
pub(crate) enum Stop {
    /// The header is at least this long.
    Needs(u64),
    Fails(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fails(error)
    }
}

fn damaged(what: impl std::fmt::Display) -> Stop {
    Error::corrupt(format_args!("its NetCDF header is damaged: {what}")).into()
}

struct Parser<'a> {
    bytes: &'a [u8],
    at: u64,
    /// Bytes per count: 8 in CDF-5, else 4.
    count_width: u64,
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Header, Stop> {
    let mut parser = Parser { bytes, at: 0, count_width: 4 };
    let version = parser.take(4)?[3];
    parser.count_width = if version == 5 { 8 } else { 4 };
    let streaming = u64::MAX >> (64 - 8 * parser.count_width);
    let records = Some(parser.count()?).filter(|records| *records != streaming);
    let dimensions = parser.list(DIMENSION_LIST, |parser| {
        let (name, len) = (parser.name()?, parser.count()?);
        Ok(Dimension { name, len, unlimited: len == 0 })
    })?;
    let attributes = parser.attributes()?;
    let variables = parser.list(VARIABLE_LIST, |parser| {
        let name = parser.name()?;
        let axis = |parser: &mut Parser<'_>| match parser.count()? {
            axis if axis < dimensions.len() as u64 => Ok(axis as usize),
            axis => Err(damaged(format_args!("{name:?} has dimension {axis} of {}", dimensions.len()))),
        };
        let axes = (0..parser.count()?).map(|_| axis(parser)).collect::<Result<_, _>>()?;
        let (attributes, dtype, _size) = (parser.attributes()?, parser.dtype()?, parser.count()?);
        let begin = parser.number(if version == 1 { 4 } else { 8 })?;
        Ok(VariableEntry { name, axes, attributes, dtype, begin })
    })?;
    check_distinct("dimensions", dimensions.iter().map(|dimension| &dimension.name))?;
    check_distinct("variables", variables.iter().map(|variable| &variable.name))?;
    let header = Header { records, dimensions, attributes, variables };
    header.check_places(parser.at).map(|()| header)
}

fn check_distinct<'a>(what: &str, mut names: impl Iterator<Item = &'a String>) -> Result<(), Stop> {
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name)).map_or(Ok(()), |name| Err(damaged(format_args!("two {what} are {name:?}"))))
}

impl Header {
    /// The format has no checksum, but a wrong length, type or offset mostly makes two things overlap.
    fn check_places(&self, header_len: u64) -> Result<(), Stop> {
        let place = |entry: &VariableEntry| {
            let axes = entry.axes.iter().map(|axis| &self.dimensions[*axis]);
            let is_record = axes.clone().any(|axis| axis.unlimited);
            let len = axes.map(|axis| axis.len.max(1)).fold(entry.dtype.size() as u64, u64::saturating_mul);
            (is_record, entry.begin, len)
        };
        let mut places: Vec<_> = self.variables.iter().map(|entry| (place(entry), &entry.name)).collect();
        // While there are no records, SciPy gives all their variables the same offset.
        places.retain(|((is_record, ..), _)| !is_record || self.records != Some(0));
        places.sort_unstable();
        let mut end = header_len;
        for ((_, begin, len), name) in places {
            if begin < end {
                return Err(damaged(format_args!("{name:?} begins at byte {begin}, within what comes before it")));
            }
            end = begin.saturating_add(len);
            if i64::try_from(end).is_err() {
                return Err(damaged(format_args!("{name:?} is larger than any file")));
            }
        }
        Ok(())
    }
}

impl<'a> Parser<'a> {
    /// The next `len` bytes. Every item is padded to a multiple of four.
    fn take(&mut self, len: u64) -> Result<&'a [u8], Stop> {
        let end = self.at.saturating_add(len);
        if end > LONGEST {
            return Err(Error::unsupported("a NetCDF header of over 256 MiB; it may be damaged").into());
        }
        let taken = self.bytes.get(self.at as usize..end as usize).ok_or(Stop::Needs(end))?;
        self.at = end.next_multiple_of(4);
        Ok(taken)
    }

    fn number(&mut self, width: u64) -> Result<u64, Stop> {
        Ok(self.take(width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn count(&mut self) -> Result<u64, Stop> {
        self.number(self.count_width)
    }

    fn name(&mut self) -> Result<String, Stop> {
        let len = self.count()?;
        let name = self.take(len)?.split(|byte| *byte == 0).next().filter(|name| !name.is_empty());
        Ok(name_text(name.ok_or_else(|| damaged("a name is empty"))?))
    }

    fn list<T>(&mut self, tag: u64, mut item: impl FnMut(&mut Self) -> Result<T, Stop>) -> Result<Vec<T>, Stop> {
        match (self.number(4)?, self.count()?) {
            (_, 0) => Ok(Vec::new()),
            (found, count) if found == tag => (0..count).map(|_| item(self)).collect(),
            (found, _) => Err(damaged(format_args!("a list has the tag {found}, not {tag}"))),
        }
    }

    fn dtype(&mut self) -> Result<DataType, Stop> {
        use Number::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
        match self.number(4)? {
            1 => Ok(I8.into()),
            2 => Ok(DataType::Bytes(1)),
            code @ 3..=11 => Ok([I16, I32, F32, F64, U8, U16, U32, I64, U64][code as usize - 3].into()),
            code => Err(damaged(format_args!("there is no type {code}"))),
        }
    }

    fn attributes(&mut self) -> Result<Attributes, Stop> {
        let attributes = self.list(ATTRIBUTE_LIST, |parser| {
            let (name, dtype, count) = (parser.name()?, parser.dtype()?, parser.count()?);
            let bytes = parser.take(count.saturating_mul(dtype.size() as u64))?;
            let values = match dtype {
                // The fill value of characters is a character, and not text.
                DataType::Bytes(_) if name == "_FillValue" && count == 1 => {
                    Values::from_bytes(dtype, Vec::new(), bytes)?
                }
                DataType::Bytes(_) => Values::from_bytes(DataType::Text(bytes.len()), Vec::new(), bytes)?,
                _ => {
                    let size = dtype.size();
                    let mut values =
                        Values::from_bytes(dtype, if count == 1 { Vec::new() } else { vec![count] }, bytes)?;
                    if ByteOrder::NATIVE != ByteOrder::Big {
                        values.bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
                    }
                    values
                }
            };
            Ok((name, Ok(Attribute::Values(values))))
        })?;
        Ok(attributes.into())
    }
}

/// That of characters is a NUL.
pub(crate) fn default_fill(dtype: &DataType) -> Vec<u8> {
    dtype.number().and_then(Number::netcdf_fill).unwrap_or_else(|| vec![0; dtype.size()])
}
