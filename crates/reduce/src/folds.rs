//! What statistics are made of: sums, extremes and moments.

use std::marker::PhantomData;

use hyperslab_core::model::Number;

use crate::kernel::{Fold, add_each};
use crate::stored::Stored;

/// The sum of elements of type `T`, in 64 bits.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sum<T>(PhantomData<T>);

/// The exact sum of the squares of integers of up to 16 bits.
#[derive(Clone, Copy, Default)]
pub(crate) struct Squares<T>(PhantomData<T>);

/// Implements [`Fold`] for something that adds up a term for each element.
macro_rules! additive {
    ($fold:ty, $element:ty => $partial:ty => $total:ty, $add:path, |$x:ident| $term:expr, {$($constants:tt)*}) => {
        impl Fold for $fold {
            type Element = $element;
            type Partial = $partial;
            type Total = $total;

            $($constants)*

            #[inline(always)]
            fn add(self, partial: $partial, $x: $element) -> $partial {
                $add(partial, $term)
            }

            #[inline(always)]
            fn join(self, a: $partial, b: $partial) -> $partial {
                $add(a, b)
            }

            #[inline(always)]
            fn merge(self, total: $total, partial: $partial) -> $total {
                $add(total, <$total>::from(partial))
            }

            fn combine(self, a: $total, b: $total) -> $total {
                $add(a, b)
            }
        }
    };
}

macro_rules! small_integers {
    ($($element:ty => $partial:ty => $total:ty),*) => {$(
        additive!(Sum<$element>, $element => $partial => $total, std::ops::Add::add, |x| <$partial>::from(x), {
            const CAPACITY: u64 = 1 << (<$partial>::BITS - <$element>::BITS);
            const ASSOCIATIVE: bool = true;
        });
        additive!(Squares<$element>, $element => u64 => u128, std::ops::Add::add, |x| {
            u64::from((<$partial>::from(x) * <$partial>::from(x)) as u32)
        }, {
            const CAPACITY: u64 = 1 << 32;
            const ASSOCIATIVE: bool = true;
        });
    )*};
}

small_integers!(u8 => u32 => u64, i8 => i32 => i64, u16 => u32 => u64, i16 => i32 => i64);
// These wrap around at 64 bits, as NumPy's sums do. So one sum serves both signs of 64-bit integers.
additive!(Sum<u32>, u32 => u64 => u64, u64::wrapping_add, |x| x.into(), { const ASSOCIATIVE: bool = true; });
additive!(Sum<i32>, i32 => i64 => i64, i64::wrapping_add, |x| x.into(), { const ASSOCIATIVE: bool = true; });
additive!(Sum<u64>, u64 => u64 => u64, u64::wrapping_add, |x| x, { const ASSOCIATIVE: bool = true; });
additive!(Sum<f32>, f32 => f64 => f64, std::ops::Add::add, |x| f64::from(x), { const ASSOCIATIVE: bool = false; });
additive!(Sum<f64>, f64 => f64 => f64, std::ops::Add::add, |x| x, { const ASSOCIATIVE: bool = false; });

/// The sum of the values that are not NaN.
#[derive(Clone, Copy)]
pub(crate) struct PresentSum;

additive!(PresentSum, f64 => f64 => f64, std::ops::Add::add, |x| if x.is_nan() { 0.0 } else { x }, {
    const ASSOCIATIVE: bool = false;
    const SWAPS: bool = false;
});

/// How many values are not NaN.
#[derive(Clone, Copy)]
pub(crate) struct PresentCount;

additive!(PresentCount, f64 => u32 => u64, std::ops::Add::add, |x| u32::from(!x.is_nan()), {
    const CAPACITY: u64 = u32::MAX as u64;
    const ASSOCIATIVE: bool = true;
    const SWAPS: bool = false;
});

/// The least or greatest of any numbers that are as wide as `W`, found as the greatest of unsigned keys.
#[derive(Clone, Copy)]
pub(crate) struct Extreme<W> {
    /// The bits that are turned in every key, and those that are turned in negative floats too.
    flip: W,
    flip_negative: W,
    /// Magnitudes above this are NaN, which has the key `nan`.
    infinity: W,
    nan: W,
}

macro_rules! extremes {
    ($($word:ty, $signed:ty);*) => {$(
        impl Extreme<$word> {
            const MAGNITUDE: $word = <$word>::MAX >> 1;

            pub(crate) fn new(number: Number, least: bool, skip_nan: bool) -> Self {
                let infinity = match number {
                    Number::F16 => half::f16::INFINITY.to_bits().into(),
                    Number::F32 => f32::INFINITY.to_bits().into(),
                    Number::F64 => f64::INFINITY.to_bits(),
                    _ => u64::MAX,
                };
                let sign = if number.kind() == 'u' { 0 } else { !Self::MAGNITUDE };
                Self {
                    flip: if least { !sign } else { sign },
                    flip_negative: if number.kind() == 'f' { Self::MAGNITUDE } else { 0 },
                    infinity: infinity as $word,
                    nan: if skip_nan { 0 } else { <$word>::MAX },
                }
            }

            #[inline(always)]
            fn ordered(self, bits: $word) -> $word {
                bits ^ ((bits as $signed >> (<$word>::BITS - 1)) as $word & self.flip_negative)
            }

            /// The bits of the number that has this key. For floats, the least and the greatest key give NaN.
            pub(crate) fn value(self, key: $word) -> $word {
                self.ordered(key ^ self.flip)
            }
        }

        impl Fold for Extreme<$word> {
            type Element = $word;
            type Partial = $word;
            type Total = $word;

            const ASSOCIATIVE: bool = true;

            #[inline(always)]
            fn add(self, key: $word, bits: $word) -> $word {
                key.max(if bits & Self::MAGNITUDE > self.infinity { self.nan } else { self.ordered(bits) ^ self.flip })
            }

            #[inline(always)]
            fn join(self, a: $word, b: $word) -> $word {
                a.max(b)
            }

            #[inline(always)]
            fn merge(self, total: $word, key: $word) -> $word {
                total.max(key)
            }

            fn combine(self, a: $word, b: $word) -> $word {
                a.max(b)
            }
        }
    )*};
}

extremes!(u8, i8; u16, i16; u32, i32; u64, i64);

/// An origin, a count, and the sums of the distances from that origin and of their squares.
///
/// The origin is one of the values, so a small spread around a large mean loses no digits.
#[derive(Clone, Copy)]
pub(crate) struct Moments<T> {
    skip_nan: bool,
    element: PhantomData<T>,
}

impl<T> Moments<T> {
    pub(crate) fn new(skip_nan: bool) -> Self {
        Self { skip_nan, element: PhantomData }
    }

    #[inline(always)]
    fn around(new_origin: f64, [origin, count, sum, squares]: [f64; 4]) -> [f64; 4] {
        let shift = if count == 0.0 { 0.0 } else { origin - new_origin };
        [new_origin, count, sum + count * shift, squares + shift * (2.0 * sum + count * shift)]
    }

    /// The count, and the sum of the squared distances from the mean.
    pub(crate) fn spread([_, count, sum, squares]: [f64; 4]) -> (f64, f64) {
        (count, (squares - sum * sum / count).clamp(0.0, f64::INFINITY))
    }
}

impl<T: Stored> Fold for Moments<T> {
    type Element = T;
    type Partial = [f64; 4];
    type Total = [f64; 4];

    /// If the origin is an outlier, the error grows with the count until a merge moves the origin to the mean.
    const CAPACITY: u64 = 1 << 16;
    const ASSOCIATIVE: bool = false;

    #[inline(always)]
    fn add(self, [origin, count, sum, squares]: [f64; 4], x: T) -> [f64; 4] {
        let x = x.to_f64();
        let origin = if count == 0.0 { x } else { origin };
        let (one, distance) = if self.skip_nan & x.is_nan() { (0.0, 0.0) } else { (1.0, x - origin) };
        [origin, count + one, sum + distance, squares + distance * distance]
    }

    /// If every element counts, only the first can be the origin, and the others need not wait for the count.
    #[inline(always)]
    fn add_all<const N: usize>(self, partial: [f64; 4], elements: [T; N]) -> [f64; 4] {
        if self.skip_nan {
            return add_each(self, partial, elements);
        }
        let [origin, count, mut sum, mut squares] = partial;
        let origin = if count == 0.0 { elements[0].to_f64() } else { origin };
        for x in elements {
            let distance = x.to_f64() - origin;
            (sum, squares) = (sum + distance, squares + distance * distance);
        }
        [origin, count + N as f64, sum, squares]
    }

    #[inline(always)]
    fn join(self, a: [f64; 4], b: [f64; 4]) -> [f64; 4] {
        let [origin, count, sum, squares] = Self::around(if a[1] == 0.0 { b[0] } else { a[0] }, b);
        [origin, a[1] + count, a[2] + sum, a[3] + squares]
    }

    #[inline(always)]
    fn merge(self, total: [f64; 4], partial: [f64; 4]) -> [f64; 4] {
        let joined @ [origin, count, sum, _] = self.join(total, partial);
        if count == 0.0 { total } else { Self::around(origin + sum / count, joined) }
    }

    fn combine(self, a: [f64; 4], b: [f64; 4]) -> [f64; 4] {
        self.merge(a, b)
    }
}
