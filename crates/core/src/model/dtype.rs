//! Element types, as callers receive them: in native byte order, with NumPy's layouts.

use std::fmt;
use std::sync::Arc;

use crate::{Error, Result};

/// The order of a stored number's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

impl ByteOrder {
    /// This machine's order.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// Integers, IEEE floats and complex numbers, named by their bits as in NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Number {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    C64,
    C128,
}

/// Each number with NumPy's kind letter, size and name, in the order of the enum.
const NUMBERS: [(Number, char, usize, &str); 13] = [
    (Number::I8, 'i', 1, "int8"),
    (Number::I16, 'i', 2, "int16"),
    (Number::I32, 'i', 4, "int32"),
    (Number::I64, 'i', 8, "int64"),
    (Number::U8, 'u', 1, "uint8"),
    (Number::U16, 'u', 2, "uint16"),
    (Number::U32, 'u', 4, "uint32"),
    (Number::U64, 'u', 8, "uint64"),
    (Number::F16, 'f', 2, "float16"),
    (Number::F32, 'f', 4, "float32"),
    (Number::F64, 'f', 8, "float64"),
    (Number::C64, 'c', 8, "complex64"),
    (Number::C128, 'c', 16, "complex128"),
];

impl Number {
    /// The number with NumPy's kind letter (`i`, `u`, `f` or `c`) and this size in bytes.
    pub fn of(kind: char, size: usize) -> Option<Self> {
        NUMBERS.iter().find(|entry| (entry.1, entry.2) == (kind, size)).map(|entry| entry.0)
    }

    /// NumPy's kind letter.
    pub fn kind(self) -> char {
        NUMBERS[self as usize].1
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        NUMBERS[self as usize].2
    }

    /// NumPy's name, such as `uint16`.
    pub fn name(self) -> &'static str {
        NUMBERS[self as usize].3
    }
}

/// A member of a compound type.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// The name by which it is selected.
    pub name: String,
    /// NumPy's optional description.
    pub title: Option<String>,
    /// Bytes from the start of the element. Fields need not be aligned.
    pub offset: usize,
    /// Its type.
    pub dtype: DataType,
}

/// The type of an array's elements.
///
/// An element of variable size is a slot of eight bytes: [`super::Values::content`] gives what it refers to.
#[derive(Clone, Debug, PartialEq)]
pub enum DataType {
    /// One byte, 0 or 1.
    Bool,
    /// An integer, float or complex number.
    Number(Number),
    /// x86's 80-bit float in 16 bytes, which is NumPy's `longdouble` there.
    LongDouble,
    /// An integer with named values.
    Enum {
        /// The integer type.
        base: Number,
        /// Names and values.
        members: Arc<[(String, i128)]>,
    },
    /// This many bytes of UTF-8 text, padded with NULs. Python receives `str`.
    Text(usize),
    /// This many bytes that stay bytes: NumPy's `S`.
    Bytes(usize),
    /// This many UTF-32 characters: NumPy's `U`.
    Unicode(usize),
    /// This many bytes with no meaning: NumPy's `V`.
    Opaque(usize),
    /// A 64-bit count of time units, by NumPy's code, such as `M8[ns]` or `m8[s]`.
    Time(Arc<str>),
    /// Named fields, in `size` bytes.
    Compound {
        /// Bytes per element, padding included.
        size: usize,
        /// The members.
        fields: Arc<[Field]>,
    },
    /// A small array in each element.
    Array {
        /// The type of its elements.
        base: Arc<DataType>,
        /// Its shape.
        shape: Arc<[u64]>,
    },
    /// A slot for text of any length.
    VarText,
    /// A slot for a 1-D array of any length.
    VarSequence(Arc<DataType>),
    /// A slot for the absolute path of another object in the file, as text. A null reference is empty.
    Reference,
}

impl DataType {
    /// Parses one of NumPy's type codes or names: `<u2`, `f4`, `|S8`, `uint16`.
    pub fn from_code(code: &str) -> Result<(Self, ByteOrder)> {
        let (order, rest) = match code.trim().split_at_checked(1) {
            Some(("<", rest)) => (ByteOrder::Little, rest),
            Some((">", rest)) => (ByteOrder::Big, rest),
            Some(("=" | "|", rest)) => (ByteOrder::NATIVE, rest),
            _ => (ByteOrder::NATIVE, code.trim()),
        };
        let sized = rest.split_at_checked(1).and_then(|(kind, size)| Some((kind, size.parse::<u32>().ok()? as usize)));
        let is_time = |unit: &str| {
            let unit = unit.strip_prefix('[').and_then(|unit| unit.strip_suffix(']'));
            unit.is_some_and(|unit| unit.chars().all(|letter| letter.is_ascii_alphanumeric()))
        };
        let dtype = match sized {
            Some(("b", 1)) => Some(Self::Bool),
            Some(("S", size)) => Some(Self::Bytes(size)),
            Some(("U", size)) => Some(Self::Unicode(size)),
            Some(("V", size)) => Some(Self::Opaque(size)),
            Some((kind, size)) => kind.chars().next().and_then(|kind| Number::of(kind, size)).map(Self::Number),
            None if matches!(rest, "?" | "bool") => Some(Self::Bool),
            None if matches!(rest.split_at_checked(2), Some(("M8" | "m8", unit)) if is_time(unit)) => {
                Some(Self::Time(rest.into()))
            }
            None => NUMBERS.iter().find(|entry| entry.3 == rest).map(|entry| Self::Number(entry.0)),
        };
        let unknown = || Error::invalid(format_args!("unknown data type {code:?}; examples are <u2, >f4 and uint8"));
        Ok((dtype.ok_or_else(unknown)?, order))
    }

    /// NumPy's code for the bytes as they lie, such as `<u2`. `None` for compounds, arrays and slots.
    pub fn code(&self) -> Option<String> {
        let order = if ByteOrder::NATIVE == ByteOrder::Big { '>' } else { '<' };
        Some(match self {
            Self::Bool => "|b1".to_owned(),
            Self::Number(number) | Self::Enum { base: number, .. } => {
                format!("{}{}{}", if number.size() == 1 { '|' } else { order }, number.kind(), number.size())
            }
            Self::LongDouble => format!("{order}f16"),
            Self::Text(size) | Self::Bytes(size) => format!("|S{size}"),
            Self::Unicode(size) => format!("{order}U{size}"),
            Self::Opaque(size) => format!("|V{size}"),
            Self::Time(code) => format!("{order}{code}"),
            _ => return None,
        })
    }

    /// Bytes per element.
    pub fn size(&self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Number(number) | Self::Enum { base: number, .. } => number.size(),
            Self::LongDouble => 16,
            Self::Text(size) | Self::Bytes(size) | Self::Opaque(size) | Self::Compound { size, .. } => *size,
            Self::Unicode(size) => size.saturating_mul(4),
            Self::Array { base, shape } => shape.iter().fold(base.size(), |size, n| size.saturating_mul(*n as usize)),
            Self::Time(_) | Self::VarText | Self::VarSequence(_) | Self::Reference => 8,
        }
    }

    /// The number that an element is. Booleans count as bytes, and enums as their base.
    pub fn number(&self) -> Option<Number> {
        match self {
            Self::Bool => Some(Number::U8),
            Self::Number(number) | Self::Enum { base: number, .. } => Some(*number),
            _ => None,
        }
    }

    /// Whether this type, or any type within it, passes `test`.
    pub fn contains(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Compound { fields, .. } => fields.iter().any(|field| field.dtype.contains(test)),
                Self::Array { base, .. } | Self::VarSequence(base) => base.contains(test),
                _ => false,
            }
    }

    /// Whether elements hold slots.
    pub fn has_slots(&self) -> bool {
        self.contains(&|dtype| matches!(dtype, Self::VarText | Self::VarSequence(_) | Self::Reference))
    }
}

impl From<Number> for DataType {
    fn from(number: Number) -> Self {
        Self::Number(number)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Number(number) => f.write_str(number.name()),
            Self::LongDouble => f.write_str("longdouble"),
            Self::Enum { base, .. } => write!(f, "enum of {}", base.name()),
            Self::Text(size) | Self::Unicode(size) => write!(f, "text({size})"),
            Self::Bytes(size) => write!(f, "bytes({size})"),
            Self::Opaque(size) => write!(f, "opaque({size})"),
            Self::Time(code) => f.write_str(code),
            Self::Compound { fields, .. } => {
                let fields: Vec<_> = fields.iter().map(|field| format!("{}: {}", field.name, field.dtype)).collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
            Self::Array { base, shape } => write!(f, "{base}{shape:?}"),
            Self::VarText => f.write_str("text"),
            Self::VarSequence(base) => write!(f, "sequence of {base}"),
            Self::Reference => f.write_str("reference"),
        }
    }
}
