//! Types as the file describes them.

use hyperslab_core::model::{ByteOrder, MAX_RANK};
use hyperslab_core::{Error, Result};

use crate::cursor::{Cursor, Widths, before_nul, name_text, width_for};
use crate::limits;

#[derive(Clone, Debug, PartialEq)]
pub struct Datatype {
    /// Bytes per stored element. Never zero.
    pub size: usize,
    pub class: Class,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Class {
    Integer(Integer),
    BitField(Integer),
    Float(Float),
    Time,
    Text(Padding),
    Opaque { tag: String },
    Compound(Vec<Member>),
    Reference(Reference),
    Enum { base: Box<Datatype>, members: Vec<(String, Vec<u8>)> },
    VarText,
    VarSequence(Box<Datatype>),
    Array { base: Box<Datatype>, shape: Vec<u64> },
    Complex(Box<Datatype>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Integer {
    pub order: ByteOrder,
    pub is_signed: bool,
    pub bits: Bits,
}

/// Some bits of an element, counted from the least significant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bits {
    pub start: u32,
    pub len: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Float {
    pub order: ByteOrder,
    /// Big-endian, but for the two bytes of each word.
    pub is_vax: bool,
    pub sign: u32,
    pub exponent: Bits,
    pub mantissa: Bits,
    pub bias: u32,
    /// Whether the mantissa's leading one is left out.
    pub is_implied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Padding {
    /// Anything may follow the first NUL.
    Terminated,
    Nuls,
    Spaces,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reference {
    Object,
    Region,
    /// HDF5 1.12's, whose every element says what it refers to.
    Tagged,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub offset: usize,
    pub datatype: Datatype,
}

impl Datatype {
    pub fn parse(bytes: &[u8], widths: Widths) -> Result<Self> {
        parse(&mut Cursor::new(bytes, widths, "datatype"), 0)
    }
}

fn parse(cursor: &mut Cursor<'_>, depth: u64) -> Result<Datatype> {
    limits::check("levels of nested types", depth, limits::TYPE_DEPTH)?;
    let (first, flags, size) = (cursor.u8()?, cursor.uint(3)? as u32, cursor.size(4)?);
    let version = first >> 4;
    if !(1..=5).contains(&version) {
        return Err(Error::unsupported(format_args!("version {version} of the datatype")));
    }
    limits::check("bytes in one element", size as u64, limits::ELEMENT_LEN)?;
    let order = if flags & 1 == 0 { ByteOrder::Little } else { ByteOrder::Big };
    let (name_alignment, count) = (if version < 3 { 8 } else { 1 }, flags as usize & 0xffff);
    let class = match first & 15 {
        0 => Class::Integer(Integer { order, is_signed: flags & 8 != 0, bits: parse_bits(cursor, 2)? }),
        1 if flags >> 4 & 3 == 3 || version >= 3 && flags & 0x41 == 0x40 => {
            return Err(cursor.damaged("its byte order or its normalization is of no known kind"));
        }
        1 => Class::Float(Float {
            order,
            is_vax: version >= 3 && flags & 0x40 != 0,
            sign: flags >> 8 & 0xff,
            exponent: parse_bits(cursor.skip(4)?, 1)?,
            mantissa: parse_bits(cursor, 1)?,
            bias: cursor.u32()?,
            is_implied: flags >> 4 & 3 == 2,
        }),
        2 => cursor.skip(2).map(|_| Class::Time)?,
        3 if flags >> 4 & 15 > 1 => return Err(cursor.damaged("its character set is of no known kind")),
        3 => Class::Text(match flags & 15 {
            0 => Padding::Terminated,
            1 => Padding::Nuls,
            2 => Padding::Spaces,
            other => return Err(Error::unsupported(format_args!("string padding of type {other}"))),
        }),
        4 => Class::BitField(Integer { order, is_signed: false, bits: parse_bits(cursor, 2)? }),
        5 if !count.is_multiple_of(8) => return Err(cursor.damaged("its tag is not aligned")),
        5 => Class::Opaque { tag: name_text(before_nul(cursor.take(count & 0xff)?)) },
        6 => Class::Compound(cursor.repeat(count, |cursor| parse_member(cursor, version, size, depth))?),
        7 => Class::Reference(match flags & 15 {
            0 => Reference::Object,
            1 => Reference::Region,
            2..=4 => Reference::Tagged,
            other => return Err(Error::unsupported(format_args!("references of type {other}"))),
        }),
        8 => {
            let base = Box::new(parse(cursor, depth + 1)?);
            let names = cursor.repeat(count, |cursor| cursor.text(name_alignment).map(name_text))?;
            let values = cursor.repeat(count, |cursor| cursor.take(base.size).map(<[u8]>::to_vec))?;
            Class::Enum { base, members: names.into_iter().zip(values).collect() }
        }
        9 => match (flags & 15, parse(cursor, depth + 1)?) {
            (0, base) => Class::VarSequence(Box::new(base)),
            (1, _) => Class::VarText,
            (other, _) => return Err(Error::unsupported(format_args!("variable-length data of type {other}"))),
        },
        10 => {
            let rank = cursor.size(1)?;
            let shape = cursor.skip(if version < 3 { 3 } else { 0 })?.repeat(rank, |cursor| cursor.uint(4))?;
            let base = parse(cursor.skip(if version < 3 { 4 * rank } else { 0 })?, depth + 1)?;
            Class::Array { base: Box::new(base), shape }
        }
        11 if flags == 1 => Class::Complex(Box::new(parse(cursor, depth + 1)?)),
        11 => return Err(Error::unsupported("complex numbers in polar form or with unlike parts")),
        class => return Err(Error::unsupported(format_args!("datatype class {class}"))),
    };
    checked(cursor, Datatype { size, class })
}

fn parse_bits(cursor: &mut Cursor<'_>, width: usize) -> Result<Bits> {
    Ok(Bits { start: cursor.uint(width)? as u32, len: cursor.uint(width)? as u32 })
}

fn parse_member(cursor: &mut Cursor<'_>, version: u8, compound_size: usize, depth: u64) -> Result<Member> {
    let name = name_text(cursor.text(if version < 3 { 8 } else { 1 })?);
    let offset = cursor.size(if version < 3 { 4 } else { width_for(compound_size as u64) })?;
    let mut shape = Vec::new();
    // Before there was a class for arrays, a member could have up to four axes.
    if version == 1 {
        let rank = cursor.size(1)?;
        shape = cursor.skip(11)?.repeat(4, |cursor| cursor.uint(4))?;
        if rank > shape.len() {
            return Err(cursor.damaged("a member has too many axes"));
        }
        shape.truncate(rank);
    }
    let mut datatype = parse(cursor, depth + 1)?;
    if !shape.is_empty() {
        let size = array_size(&datatype, &shape);
        datatype = checked(cursor, Datatype { size, class: Class::Array { base: Box::new(datatype), shape } })?;
    }
    Ok(Member { name, offset, datatype })
}

fn array_size(base: &Datatype, shape: &[u64]) -> usize {
    shape.iter().fold(base.size, |size, len| size.saturating_mul(*len as usize))
}

/// Everything that conversion relies on: each part lies within the element, and apart from the others.
fn checked(cursor: &Cursor<'_>, datatype: Datatype) -> Result<Datatype> {
    let (size, address_width) = (datatype.size, cursor.widths.address);
    let fits = |bits: Bits| bits.len > 0 && u64::from(bits.start + bits.len) <= 8 * size as u64;
    let is_sound = match &datatype.class {
        Class::Integer(integer) | Class::BitField(integer) => fits(integer.bits),
        Class::Float(float) => {
            let mut fields = [float.exponent, float.mantissa, Bits { start: float.sign, len: 1 }];
            fields.sort_unstable_by_key(|field| field.start);
            fields.into_iter().all(fits) && fields.is_sorted_by(|a, b| a.start + a.len <= b.start)
        }
        Class::Compound(members) => {
            let mut spans: Vec<_> =
                members.iter().map(|m| (m.offset, m.offset.saturating_add(m.datatype.size))).collect();
            spans.sort_unstable();
            spans.push((size, size));
            let mut names: Vec<_> = members.iter().map(|member| &member.name).collect();
            names.sort_unstable();
            !members.is_empty() && spans.is_sorted_by(|a, b| a.1 <= b.0) && names.is_sorted_by(|a, b| a < b)
        }
        Class::Enum { base, members } => base.size == size && members.iter().all(|(name, _)| !name.is_empty()),
        Class::VarText | Class::VarSequence(_) => size >= 8 + address_width,
        Class::Array { base, shape } => shape.len() <= MAX_RANK && array_size(base, shape) == size,
        Class::Complex(base) => base.size * 2 == size,
        Class::Time | Class::Text(_) | Class::Opaque { .. } | Class::Reference(_) => true,
    };
    if size == 0 || !is_sound {
        return Err(cursor.damaged(format_args!("its parts do not fit its {size} bytes")));
    }
    Ok(datatype)
}
