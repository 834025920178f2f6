//! From stored elements to the types that h5py would give, in native byte order.

mod convert;
mod float;
mod reorder;
mod resolve;

use std::sync::Arc;

use hyperslab_core::model::{ByteOrder, Conversion, DataType, Field, Number};
use hyperslab_core::{Error, Result};

pub use resolve::{Origins, addresses};

use crate::message::datatype::{Class, Datatype, Float, Integer, Member, Padding, Reference};
use reorder::Reordering;

/// Whose reading of a type is followed.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    H5py,
    /// As h5py, but a string of one byte is a NetCDF `char`, which stays a byte.
    Characters,
    /// Enums and compounds are never booleans or complex numbers, integers are as wide as their precision, and
    /// text ends at its first NUL and keeps its spaces.
    NetcdfC,
}

/// A type for callers, and the way there from the stored one.
#[derive(Clone, Debug, PartialEq)]
pub struct Element {
    pub dtype: DataType,
    pub stored_size: usize,
    step: Step,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Copy,
    /// Reverses each word of this size.
    Swap(usize),
    Integer(Integer),
    Float {
        from: Float,
        to: Float,
    },
    Bool,
    Text(Padding),
    /// A compound whose members need no more than swapping.
    Reorder(Reordering),
    Parts(Vec<Part>),
    /// An array of these.
    Each(Box<Element>),
    Slot(Slot),
}

/// A member of a compound, with its offsets before and after.
#[derive(Clone, Debug, PartialEq)]
struct Part {
    from: usize,
    to: usize,
    element: Element,
}

/// An element that only says where its content is.
#[derive(Clone, Debug, PartialEq)]
enum Slot {
    Text,
    Sequence(Box<Element>),
    Reference(Reference),
}

impl Element {
    pub fn new(datatype: &Datatype, dialect: Dialect) -> Result<Self> {
        let size = datatype.size;
        let (dtype, step) = match &datatype.class {
            Class::Integer(integer) | Class::BitField(integer) => integer_of(*integer, size, dialect)?,
            Class::Float(float) => float::nearest(*float, size)?,
            Class::Time => return Err(Error::unsupported("the time datatype")),
            Class::Text(_) if size == 1 && dialect != Dialect::H5py => (DataType::Bytes(1), Step::Copy),
            Class::Text(_) if dialect == Dialect::NetcdfC => (DataType::Text(size), Step::Text(Padding::Terminated)),
            Class::Text(Padding::Nuls) => (DataType::Text(size), Step::Copy),
            Class::Text(padding) => (DataType::Text(size), Step::Text(*padding)),
            // h5py keeps NumPy's times, and whatever else HDF5 has no class for, under such a tag.
            Class::Opaque { tag } => match tag.strip_prefix("NUMPY:").map(DataType::from_code) {
                Some(Ok((dtype, order))) if dtype.size() == size => ordered(dtype, order),
                _ => (DataType::Opaque(size), Step::Copy),
            },
            Class::Compound(members) => compound_of(members, size, dialect)?,
            Class::Reference(Reference::Region) => return Err(Error::unsupported("region references")),
            Class::Reference(kind) => (DataType::Reference, Step::Slot(Slot::Reference(*kind))),
            Class::Enum { base, members } => enum_of(Self::new(base, dialect)?, members, dialect)?,
            Class::VarText => (DataType::VarText, Step::Slot(Slot::Text)),
            Class::VarSequence(base) => {
                let base = Box::new(Self::new(base, dialect)?);
                (DataType::VarSequence(Arc::new(base.dtype.clone())), Step::Slot(Slot::Sequence(base)))
            }
            Class::Array { base, shape } => {
                let base = Self::new(base, dialect)?;
                (DataType::Array { base: Arc::new(base.dtype.clone()), shape: shape[..].into() }, base.repeated())
            }
            Class::Complex(base) => {
                let base = Self::new(base, dialect)?;
                (complex_of(&base.dtype)?, base.repeated())
            }
        };
        // Callers judge a read by the size of its result, so the stored elements must not be far larger.
        if size / dtype.size().max(1) > 64 {
            return Err(Error::corrupt(format_args!("its type claims {size} bytes for each {dtype}")));
        }
        Ok(Self { dtype, stored_size: size, step })
    }

    /// What pieces do to stored elements. Those with slots stay as they are until they are resolved.
    pub fn conversion(&self) -> Conversion {
        match self.step {
            _ if self.dtype.has_slots() => Conversion::None,
            Step::Copy => Conversion::None,
            Step::Swap(word) => Conversion::Swap(word),
            _ => Conversion::Custom(Arc::new(self.clone())),
        }
    }

    fn repeated(self) -> Step {
        if matches!(self.step, Step::Copy | Step::Swap(_)) { self.step } else { Step::Each(Box::new(self)) }
    }
}

fn ordered(dtype: DataType, order: ByteOrder) -> (DataType, Step) {
    match Conversion::from_order(&dtype, order) {
        Conversion::Swap(word) => (dtype, Step::Swap(word)),
        _ => (dtype, Step::Copy),
    }
}

fn integer_of(integer: Integer, size: usize, dialect: Dialect) -> Result<(DataType, Step)> {
    let needed = if dialect == Dialect::NetcdfC { integer.bits.len.div_ceil(8) as usize } else { size };
    let number = Number::of(if integer.is_signed { 'i' } else { 'u' }, needed.next_power_of_two().min(8));
    match number.filter(|_| integer.bits.len <= 64 && size <= 16) {
        Some(number) if number.size() == size && integer.bits.len as usize == 8 * size => {
            Ok(ordered(number.into(), integer.order))
        }
        Some(number) => Ok((number.into(), Step::Integer(integer))),
        None => Err(Error::unsupported(format_args!("integers of {size} bytes"))),
    }
}

fn complex_of(part: &DataType) -> Result<DataType> {
    match part {
        DataType::Number(Number::F32) => Ok(Number::C64.into()),
        DataType::Number(Number::F64) => Ok(Number::C128.into()),
        _ => Err(Error::unsupported(format_args!("complex numbers of {part}"))),
    }
}

fn enum_of(base: Element, members: &[(String, Vec<u8>)], dialect: Dialect) -> Result<(DataType, Step)> {
    let number = base.dtype.number().filter(|number| matches!(number.kind(), 'i' | 'u'));
    let number = number.ok_or_else(|| Error::unsupported(format_args!("an enum of {}", base.dtype)))?;
    let members: Arc<[_]> = members.iter().map(|(name, stored)| (name.clone(), base.integer(stored))).collect();
    let has = |name: &str, value: i128| members.iter().any(|member| member.0 == name && member.1 == value);
    if dialect != Dialect::NetcdfC && members.len() == 2 && has("FALSE", 0) && has("TRUE", 1) {
        return Ok((DataType::Bool, if base.stored_size == 1 { base.step } else { Step::Bool }));
    }
    Ok((DataType::Enum { base: number, members }, base.step))
}

fn compound_of(members: &[Member], size: usize, dialect: Dialect) -> Result<(DataType, Step)> {
    let part = |m: &Member| Ok(Part { from: m.offset, to: m.offset, element: Element::new(&m.datatype, dialect)? });
    let mut parts = members.iter().map(part).collect::<Result<Vec<_>>>()?;
    let dtype = match (members, &mut parts[..]) {
        ([r, i], [real, imaginary])
            if (&*r.name, &*i.name) == ("r", "i")
                && matches!(r.datatype.class, Class::Float(_))
                && r.datatype == i.datatype
                && real.element.dtype.size() > 2
                && dialect != Dialect::NetcdfC =>
        {
            (real.to, imaginary.to) = (0, real.element.dtype.size());
            complex_of(&real.element.dtype)?
        }
        _ => {
            // A member whose size changes moves all that follows it.
            let mut by_offset: Vec<&mut Part> = parts.iter_mut().collect();
            by_offset.sort_by_key(|part| part.from);
            let (mut stored_end, mut end) = (0, 0);
            for part in by_offset {
                part.to = end + (part.from - stored_end);
                (stored_end, end) = (part.from + part.element.stored_size, part.to + part.element.dtype.size());
            }
            let field = |(member, part): (&Member, &Part)| Field {
                name: member.name.clone(),
                title: None,
                offset: part.to,
                dtype: part.element.dtype.clone(),
            };
            DataType::Compound {
                size: end + (size - stored_end),
                fields: members.iter().zip(&parts).map(field).collect(),
            }
        }
    };
    let is_in_place = dtype.size() == size && parts.iter().all(|part| part.from == part.to);
    if is_in_place && parts.iter().all(|part| part.element.step == Step::Copy) {
        return Ok((dtype, Step::Copy));
    }
    let reordering = is_in_place.then(|| Reordering::new(&parts, size)).flatten();
    Ok((dtype, reordering.map_or(Step::Parts(parts), Step::Reorder)))
}
