//! An array in memory.

use half::f16;

use super::{Buffer, DataType, Field, HeapPage, Number, byte_len};
use crate::{Error, Result};

/// Elements in C order and native byte order.
#[derive(Debug)]
pub struct Values {
    /// The type of the elements.
    pub dtype: DataType,
    /// The length of each axis. It is empty for a scalar.
    pub shape: Vec<u64>,
    /// The elements.
    pub bytes: Buffer,
    /// What the slots of variable-size elements refer to.
    pub heap: Vec<HeapPage>,
}

/// A Rust type that is one of the [`Number`]s.
pub trait Element: bytemuck::Pod + Send + Sync {
    /// Which one.
    const NUMBER: Number;

    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! elements {
    ($($type:ty => $number:ident),*) => {$(
        impl Element for $type {
            const NUMBER: Number = Number::$number;

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(f32 => F32, f64 => F64);

impl Element for f16 {
    const NUMBER: Number = Number::F16;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }
}

/// Evaluates `$real` with `$T` as the [`Element`] type of a [`Number`], or `$complex` if it is complex.
#[macro_export]
macro_rules! with_element {
    ($number:expr, $T:ident => $real:expr, complex => $complex:expr) => {
        $crate::with_element!(@arms $number, $T, $real, $complex, I8 i8, I16 i16, I32 i32, I64 i64,
            U8 u8, U16 u16, U32 u32, U64 u64, F16 ::half::f16, F32 f32, F64 f64)
    };
    (@arms $number:expr, $T:ident, $real:expr, $complex:expr, $($variant:ident $type:ty),*) => {
        match $number {
            $($crate::model::Number::$variant => {
                type $T = $type;
                $real
            })*
            $crate::model::Number::C64 | $crate::model::Number::C128 => $complex,
        }
    };
}

impl Values {
    /// An array whose bytes are all zero.
    pub fn zeroed(dtype: DataType, shape: Vec<u64>) -> Result<Self> {
        let bytes = Buffer::zeroed(byte_len(&shape, dtype.size())?)?;
        Ok(Self { dtype, shape, bytes, heap: Vec::new() })
    }

    /// An array with a copy of `bytes`, which must be exactly its size.
    pub fn from_bytes(dtype: DataType, shape: Vec<u64>, bytes: &[u8]) -> Result<Self> {
        let len = byte_len(&shape, dtype.size())?;
        if len != bytes.len() as u64 {
            return Err(Error::invalid(format_args!("expected {len} bytes of {dtype}, found {}", bytes.len())));
        }
        Ok(Self { dtype, shape, bytes: Buffer::copy_of(bytes)?, heap: Vec::new() })
    }

    /// An array with a copy of `elements`.
    pub fn from_slice<T: Element>(shape: Vec<u64>, elements: &[T]) -> Result<Self> {
        Self::from_bytes(T::NUMBER.into(), shape, bytemuck::cast_slice(elements))
    }

    /// A scalar of text.
    pub fn from_text(text: impl Into<Vec<u8>>) -> Result<Self> {
        let page = HeapPage::of([&text.into()[..]])?;
        Ok(Self { heap: vec![page], ..Self::zeroed(DataType::VarText, Vec::new())? })
    }

    /// The number of elements.
    pub fn count(&self) -> u64 {
        self.shape.iter().fold(1, |count, len| count.saturating_mul(*len))
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect(T::NUMBER)?;
        Ok(bytemuck::cast_slice(&self.bytes))
    }

    /// The elements for changing, if they are of type `T`.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect(T::NUMBER)?;
        Ok(bytemuck::cast_slice_mut(&mut self.bytes))
    }

    fn expect(&self, number: Number) -> Result<()> {
        if self.dtype.number() == Some(number) {
            return Ok(());
        }
        Err(Error::invalid(format_args!("the elements are {}, not {}", self.dtype, number.name())))
    }

    /// The elements as `f64`, if they are real numbers.
    pub fn to_f64(&self) -> Option<Vec<f64>> {
        with_element!(self.dtype.number()?,
            T => Some(self.as_slice::<T>().ok()?.iter().map(|element| Element::to_f64(*element)).collect()),
            complex => None)
    }

    /// What a slot's eight bytes refer to: text that is meant to be UTF-8, or the elements of a sequence. Those are not
    /// aligned, and their own slots refer to this heap too.
    #[inline]
    pub fn content(&self, slot: &[u8]) -> Option<&[u8]> {
        HeapPage::find(&self.heap, slot)
    }

    /// The text of one element of type `dtype` that lies within this array, without padding.
    pub fn text_in<'a>(&'a self, dtype: &DataType, element: &'a [u8]) -> Option<&'a [u8]> {
        match dtype {
            DataType::Text(_) | DataType::Bytes(_) => {
                Some(&element[..element.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)])
            }
            DataType::VarText | DataType::Reference => self.content(element),
            _ => None,
        }
    }

    /// The text, if this is one element of text.
    pub fn text(&self) -> Option<String> {
        let text = self.text_in(&self.dtype, &self.bytes).filter(|_| self.count() == 1)?;
        Some(String::from_utf8_lossy(text).into_owned())
    }
}

impl Field {
    /// This field of each of the `size`-byte elements in `elements`, one after another.
    pub fn column(&self, elements: &[u8], size: usize) -> Result<Buffer> {
        let mut column = Buffer::zeroed((elements.len() / size.max(1) * self.dtype.size()) as u64)?;
        self.copy_column(elements, size, &mut column);
        Ok(column)
    }

    /// Like [`Self::column`], into `column`.
    pub fn copy_column(&self, elements: &[u8], size: usize, column: &mut [u8]) {
        // A width that is known when compiling saves a call for each element.
        macro_rules! copy {
            ($width:expr) => {
                for (value, element) in column.chunks_exact_mut($width).zip(elements.chunks_exact(size)) {
                    value.copy_from_slice(&element[self.offset..][..$width]);
                }
            };
        }
        match self.dtype.size() {
            0 => {}
            1 => copy!(1),
            2 => copy!(2),
            4 => copy!(4),
            8 => copy!(8),
            width => copy!(width),
        }
    }
}
