//! Elements as they lie in a block: unaligned, and in either byte order.

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use half::f16;
use hyperslab_core::model::{Element, Number};
use hyperslab_core::with_element;

/// A number that can be taken from its bytes within a vectorised loop.
pub(crate) trait Stored: Element {
    type Bytes: Pod;

    fn decode<const SWAPPED: bool>(bytes: Self::Bytes) -> Self;
}

macro_rules! stored {
    ($($type:ty => $word:ty),*) => {$(
        impl Stored for $type {
            type Bytes = [u8; size_of::<$type>()];

            #[inline(always)]
            fn decode<const SWAPPED: bool>(bytes: Self::Bytes) -> Self {
                let word = <$word>::from_ne_bytes(bytes);
                bytemuck::cast(if SWAPPED { word.swap_bytes() } else { word })
            }
        }
    )*};
}

stored!(u8 => u8, i8 => u8, u16 => u16, i16 => u16, f16 => u16, u32 => u32, i32 => u32, f32 => u32);
stored!(u64 => u64, i64 => u64, f64 => u64);

/// Consecutive elements of one type.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub bytes: &'a [u8],
    pub number: Number,
    pub swapped: bool,
}

impl Run<'_> {
    /// Converts as many real numbers as `output` holds.
    pub(crate) fn to_f64(self, level: Level, output: &mut [f64]) {
        with_element!(self.number, T => self.map(level, output, |output, x: T| *output = Element::to_f64(x)), complex => ());
    }

    /// Sets `output` to NaN wherever an element has exactly the low bits of `bits`.
    pub(crate) fn mark(self, level: Level, bits: u64, output: &mut [f64]) {
        macro_rules! mark {
            ($word:ty) => {{
                let word = if self.swapped { (bits as $word).swap_bytes() } else { bits as $word };
                self.map_as::<_, _, false>(level, output, |y, x: $word| *y = if x == word { f64::NAN } else { *y })
            }};
        }
        match self.number.size() {
            1 => mark!(u8),
            2 => mark!(u16),
            4 => mark!(u32),
            _ => mark!(u64),
        }
    }

    /// Calls `step` with each of `output` and the element that goes with it, in a vectorised loop.
    pub(crate) fn map<T: Stored, U>(self, level: Level, output: &mut [U], step: impl Fn(&mut U, T)) {
        if const { size_of::<T>() > 1 } && self.swapped {
            self.map_as::<T, U, true>(level, output, step);
        } else {
            self.map_as::<T, U, false>(level, output, step);
        }
    }

    fn map_as<T: Stored, U, const SWAPPED: bool>(self, level: Level, output: &mut [U], step: impl Fn(&mut U, T)) {
        #[inline(always)]
        fn each<T: Stored, U, const SWAPPED: bool>(input: &[T::Bytes], output: &mut [U], step: impl Fn(&mut U, T)) {
            for (output, bytes) in output.iter_mut().zip(input) {
                step(output, T::decode::<SWAPPED>(*bytes));
            }
        }
        let input = bytemuck::cast_slice(&self.bytes[..output.len() * size_of::<T>()]);
        dispatch!(level, _ => each::<T, U, SWAPPED>(input, output, step));
    }
}

/// One cache line, which is also the widest vector. A load or store that straddles two lines costs double.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [u8; 64]);

// SAFETY: it is 64 bytes with no padding, and any bits are valid.
unsafe impl bytemuck::Zeroable for Line {}
// SAFETY: as above.
unsafe impl Pod for Line {}

impl Line {
    pub(crate) const ZERO: Self = Self([0; 64]);

    /// Room for `len` elements in `lines`, with any content.
    pub(crate) fn scratch<T: Pod>(lines: &mut Vec<Self>, len: usize) -> &mut [T] {
        lines.resize(lines.len().max((len * size_of::<T>()).div_ceil(size_of::<Self>())), Self::ZERO);
        &mut bytemuck::cast_slice_mut(lines)[..len]
    }
}
