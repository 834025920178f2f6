//! One element of any type, taken apart for printing.

use std::borrow::Cow;
use std::fmt::{self, Write};

use bytemuck::pod_read_unaligned as read;

use super::{DataType, Element, Number, Values};
use crate::with_element;

/// The value of an element. It displays much as Python would show it.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Cell<'a> {
    Bool(bool),
    Integer(i128),
    /// Kept apart from `Double`, so that it prints with no more digits than it has.
    Single(f32),
    Double(f64),
    Complex(Box<[Cell<'a>; 2]>),
    Text(Cow<'a, str>),
    Opaque(&'a [u8]),
    List(Vec<Cell<'a>>),
    Record(Vec<(&'a str, Cell<'a>)>),
}

impl<'a> Cell<'a> {
    /// All of `values`: lists within lists, or the one element of a scalar.
    pub fn of(values: &'a Values) -> Self {
        Self::nested(values, &values.dtype, &values.shape, &values.bytes)
    }

    fn nested(values: &'a Values, dtype: &'a DataType, shape: &[u64], bytes: &'a [u8]) -> Self {
        let Some((&len, inner)) = shape.split_first() else { return Self::new(values, dtype, bytes) };
        let size = bytes.len() / len.max(1) as usize;
        Self::List((0..len as usize).map(|n| Self::nested(values, dtype, inner, &bytes[n * size..][..size])).collect())
    }

    /// The element of type `dtype` at the start of `bytes`, which lie within `values`.
    #[inline]
    pub fn new(values: &'a Values, dtype: &'a DataType, bytes: &'a [u8]) -> Self {
        let bytes = &bytes[..dtype.size()];
        match dtype {
            DataType::Bool => Self::Bool(bytes[0] != 0),
            DataType::Number(number) | DataType::Enum { base: number, .. } => Self::number(*number, bytes),
            DataType::Time(_) => Self::number(Number::I64, bytes),
            DataType::LongDouble => Self::Double(long_double(bytes)),
            DataType::Text(_) | DataType::Bytes(_) | DataType::VarText | DataType::Reference => {
                Self::Text(String::from_utf8_lossy(values.text_in(dtype, bytes).unwrap_or_default()))
            }
            DataType::Unicode(_) => {
                let letter = |code: &[u8]| char::from_u32(read(code)).unwrap_or(char::REPLACEMENT_CHARACTER);
                Self::Text(
                    bytes.chunks_exact(4).map(letter).collect::<String>().trim_end_matches('\0').to_owned().into(),
                )
            }
            DataType::Opaque(_) => Self::Opaque(bytes),
            DataType::Compound { fields, .. } => Self::Record(
                fields.iter().map(|f| (f.name.as_str(), Self::new(values, &f.dtype, &bytes[f.offset..]))).collect(),
            ),
            DataType::Array { base, shape } => Self::nested(values, base, shape, bytes),
            DataType::VarSequence(base) => {
                let elements = values.content(bytes).unwrap_or_default().chunks_exact(base.size().max(1));
                Self::List(elements.map(|element| Self::new(values, base, element)).collect())
            }
        }
    }

    fn number(number: Number, bytes: &[u8]) -> Self {
        let parts = |part: Number| Box::new([0, part.size()].map(|at| Self::number(part, &bytes[at..][..part.size()])));
        match number {
            Number::I64 => Self::Integer(read::<i64>(bytes).into()),
            Number::U64 => Self::Integer(read::<u64>(bytes).into()),
            Number::C64 => Self::Complex(parts(Number::F32)),
            Number::C128 => Self::Complex(parts(Number::F64)),
            _ => {
                let value = with_element!(number, T => Element::to_f64(read::<T>(bytes)), complex => f64::NAN);
                match number {
                    Number::F64 => Self::Double(value),
                    Number::F16 | Number::F32 => Self::Single(value as f32),
                    _ => Self::Integer(value as i128),
                }
            }
        }
    }

    fn write_within(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => write!(f, "{text:?}"),
            other => write!(f, "{other}"),
        }
    }
}

/// x86's 80-bit float, rounded.
fn long_double(bytes: &[u8]) -> f64 {
    let (mantissa, top) = (read::<u64>(&bytes[..8]), read::<u16>(&bytes[8..10]));
    let magnitude = match i32::from(top & 0x7fff) {
        0x7fff if mantissa << 1 == 0 => f64::INFINITY,
        0x7fff => f64::NAN,
        exponent => mantissa as f64 * 2_f64.powi(-63) * 2_f64.powi(exponent - 16383),
    };
    if top >> 15 == 1 { -magnitude } else { magnitude }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Self::Integer(value) => f.write_str(itoa::Buffer::new().format(*value)),
            Self::Single(value) if value.is_nan() => f.write_str("nan"),
            Self::Double(value) if value.is_nan() => f.write_str("nan"),
            Self::Single(value) => f.write_str(ryu::Buffer::new().format(*value)),
            Self::Double(value) => f.write_str(ryu::Buffer::new().format(*value)),
            Self::Complex(parts) => {
                let imaginary = parts[1].to_string();
                write!(f, "({}{}{imaginary}j)", parts[0], if imaginary.starts_with('-') { "" } else { "+" })
            }
            Self::Text(text) => f.write_str(text),
            Self::Opaque(bytes) => f.write_str("0x").and_then(|()| bytes.iter().try_for_each(|b| write!(f, "{b:02x}"))),
            Self::List(cells) => {
                f.write_char('[')?;
                for (n, cell) in cells.iter().enumerate() {
                    f.write_str(if n == 0 { "" } else { ", " })?;
                    cell.write_within(f)?;
                }
                f.write_char(']')
            }
            Self::Record(fields) => {
                f.write_char('{')?;
                for (n, (name, cell)) in fields.iter().enumerate() {
                    write!(f, "{}{name}: ", if n == 0 { "" } else { ", " })?;
                    cell.write_within(f)?;
                }
                f.write_char('}')
            }
        }
    }
}
