//! Floats of any layout, widened without loss to the smallest of NumPy's that holds them.

use hyperslab_core::model::{ByteOrder, DataType, Number};
use hyperslab_core::{Error, Result};

use super::convert::load;
use super::{Step, ordered};
use crate::message::datatype::{Bits, Float};

const fn standard(exponent_len: u32, mantissa_len: u32, is_implied: bool) -> Float {
    Float {
        order: ByteOrder::NATIVE,
        is_vax: false,
        sign: exponent_len + mantissa_len,
        exponent: Bits { start: mantissa_len, len: exponent_len },
        mantissa: Bits { start: 0, len: mantissa_len },
        bias: (1 << (exponent_len - 1)) - 1,
        is_implied,
    }
}

pub(super) fn nearest(from: Float, size: usize) -> Result<(DataType, Step)> {
    let targets = [
        (Number::F16.into(), standard(5, 10, true)),
        (Number::F32.into(), standard(8, 23, true)),
        (Number::F64.into(), standard(11, 52, true)),
        (DataType::LongDouble, standard(15, 64, false)),
    ];
    let holds = |(dtype, to): &(DataType, Float)| {
        let greatest_power = |float: &Float| (1_i64 << float.exponent.len.min(32)) - i64::from(float.bias);
        size <= dtype.size()
            && from.fraction_len() <= to.fraction_len()
            && from.bias <= to.bias
            && greatest_power(&from) <= greatest_power(to)
    };
    let refusal = || {
        let (exponent, mantissa) = (from.exponent.len, from.mantissa.len);
        Error::unsupported(format_args!(
            "floats of {size} bytes, with {exponent} exponent and {mantissa} mantissa bits"
        ))
    };
    let (dtype, to) = targets.into_iter().find(holds).ok_or_else(refusal)?;
    if size == dtype.size() && to == (Float { order: ByteOrder::NATIVE, ..from }) {
        return Ok(ordered(dtype, from.order));
    }
    Ok((dtype, Step::Float { from, to }))
}

impl Float {
    /// The bits after the binary point.
    fn fraction_len(&self) -> u32 {
        self.mantissa.len - u32::from(!self.is_implied)
    }
}

/// The bits of the same value in a layout that holds it exactly.
pub(super) fn convert(stored: &[u8], from: &Float, to: &Float) -> u128 {
    let word = if from.is_vax {
        stored.chunks(2).fold(0, |word, pair| word << 16 | load(pair, ByteOrder::Little))
    } else {
        load(stored, from.order)
    };
    let (exponent, mut digits) = (from.exponent.of(word), from.mantissa.of(word));
    let (point, one) = (from.fraction_len(), 1 << to.fraction_len());
    let (exponent, digits) = if exponent == from.exponent.ones() && !from.is_vax {
        let is_nan = digits & ((1 << point) - 1) != 0;
        (to.exponent.ones(), if is_nan { one | one >> 1 } else { one })
    } else {
        digits |= u128::from(from.is_implied && exponent > 0) << point;
        digits <<= to.fraction_len() - point;
        // The leading digit moves up to its place, as far as the exponent can go down.
        let exponent = exponent.max(1) + u128::from(to.bias - from.bias);
        let shift = digits.checked_ilog2().map_or(0, |top| u128::from(to.fraction_len() - top).min(exponent - 1));
        digits <<= shift;
        (if digits < one { 0 } else { exponent - shift }, digits)
    };
    (word >> from.sign & 1) << to.sign | exponent << to.exponent.start | digits & to.mantissa.ones()
}
