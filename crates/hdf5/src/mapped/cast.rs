//! From a source's type to the virtual dataset's, by libhdf5's rules.

use std::sync::Arc;

use hyperslab_core::model::{Buffer, Conversion, Convert, DataType, Element, Number, Piece};
use hyperslab_core::{Error, Result, with_element};

#[derive(Clone, Copy, Debug)]
pub struct Cast {
    from_size: usize,
    to_size: usize,
    rule: Rule,
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    /// Integers are clamped to their range, and lose any fraction. A complex number is cast as its two parts.
    Number(Number, Number),
    /// Text is cut or padded.
    Text,
    /// The element is followed by the number of the file that its slots refer into.
    Origin(u64),
}

/// A cast that follows a piece's own conversion.
#[derive(Debug)]
struct After(Conversion, Cast);

impl Cast {
    /// `None` if the elements can stay as they are.
    pub fn between(from: &DataType, to: &DataType) -> Result<Option<Self>> {
        use Number::{C64, C128, F32, F64};
        let rule = match (from, to) {
            _ if from == to => return Ok(None),
            (DataType::Number(C64), DataType::Number(C128)) => Rule::Number(F32, F64),
            (DataType::Number(C128), DataType::Number(C64)) => Rule::Number(F64, F32),
            (_, DataType::Number(to))
                if let Some(from) = from.number()
                    && from.kind() != 'c'
                    && to.kind() != 'c' =>
            {
                Rule::Number(from, *to)
            }
            (DataType::Text(_), DataType::Text(_)) => Rule::Text,
            _ => return Err(Error::unsupported(format_args!("a virtual dataset of {to} with a source of {from}"))),
        };
        Ok(Some(Self { from_size: from.size(), to_size: to.size(), rule }))
    }

    pub fn adding_origin(size: usize, origin: u64) -> Self {
        Self { from_size: size, to_size: size + size_of::<u64>(), rule: Rule::Origin(origin) }
    }

    pub fn apply(self, piece: &mut Piece) {
        piece.conversion = Conversion::Custom(Arc::new(After(std::mem::take(&mut piece.conversion), self)));
    }
}

impl Convert for After {
    fn stored_size(&self) -> usize {
        self.0.stored_size(self.1.from_size)
    }

    fn convert(&self, stored: &[u8], output: &mut [u8]) -> Result<()> {
        let Cast { from_size, to_size, rule } = self.1;
        let mut converted = Buffer::default();
        match &self.0 {
            Conversion::None => {}
            Conversion::Swap(word) => {
                converted = Buffer::copy_of(stored)?;
                converted.chunks_exact_mut(*word).for_each(<[u8]>::reverse);
            }
            Conversion::Custom(first) => {
                converted = Buffer::zeroed((output.len() / to_size * from_size) as u64)?;
                first.convert(stored, &mut converted)?;
            }
        }
        let input = if converted.is_empty() { stored } else { &converted };
        let (kept, suffix) = match rule {
            Rule::Number(from, to) => {
                let complex = || Err(Error::internal("complex numbers are not cast"));
                return with_element!(from, F => with_element!(to, T => cast::<F, T>(input, output), complex => complex()), complex => complex());
            }
            Rule::Text => (from_size.min(to_size), None),
            Rule::Origin(origin) => (from_size, Some(origin.to_ne_bytes())),
        };
        for (input, output) in input.chunks_exact(from_size).zip(output.chunks_exact_mut(to_size)) {
            output[..kept].copy_from_slice(&input[..kept]);
            match suffix {
                Some(suffix) => output[kept..].copy_from_slice(&suffix),
                None => output[kept..].fill(0),
            }
        }
        Ok(())
    }
}

fn cast<F: Real, T: Real>(input: &[u8], output: &mut [u8]) -> Result<()> {
    for (input, output) in input.chunks_exact(size_of::<F>()).zip(output.chunks_exact_mut(size_of::<T>())) {
        let from: F = bytemuck::pod_read_unaligned(input);
        let to = from.integer().map_or_else(|| T::from_float(from.to_f64()), T::from_integer);
        output.copy_from_slice(bytemuck::bytes_of(&to));
    }
    Ok(())
}

trait Real: Element {
    fn integer(self) -> Option<i128> {
        None
    }

    fn from_integer(value: i128) -> Self;

    fn from_float(value: f64) -> Self;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Real for $type {
            fn integer(self) -> Option<i128> {
                Some(self.into())
            }

            fn from_integer(value: i128) -> Self {
                value.clamp(Self::MIN.into(), Self::MAX.into()) as Self
            }

            fn from_float(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Real for $type {
            fn from_integer(value: i128) -> Self {
                value as Self
            }

            fn from_float(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, u8, u16, u32, u64);
floats!(f32, f64);

impl Real for half::f16 {
    fn from_integer(value: i128) -> Self {
        Self::from_f64(value as f64)
    }

    fn from_float(value: f64) -> Self {
        Self::from_f64(value)
    }
}
