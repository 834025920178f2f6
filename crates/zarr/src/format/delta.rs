//! numcodecs' delta filter: the first element, and then the difference from each to the next.

use hyperslab_core::codec::{Codec, room_for};
use hyperslab_core::model::{ByteOrder, DataType, Number};
use hyperslab_core::{Error, Result};
use serde_json::Value;

use super::json::bad;

#[derive(Debug)]
pub(super) struct Delta {
    stored: Word,
    decoded: Word,
}

#[derive(Clone, Copy, Debug)]
struct Word {
    number: Number,
    order: ByteOrder,
}

impl Delta {
    /// `order`, if given, overrules the byte order of the types in `settings`.
    pub(super) fn new(settings: &Value, order: Option<ByteOrder>) -> Result<Self> {
        let word = |code: &Value| match code.as_str().map(DataType::from_code) {
            Some(Ok((DataType::Number(number), own))) => Ok(Word { number, order: order.unwrap_or(own) }),
            Some(Ok((DataType::Time(_), own))) => Ok(Word { number: Number::I64, order: order.unwrap_or(own) }),
            _ => Err(bad("delta codec", settings)),
        };
        let decoded = word(&settings["dtype"])?;
        let stored = if settings["astype"].is_null() { decoded } else { word(&settings["astype"])? };
        match (stored.number, decoded.number) {
            (Number::F32, Number::F32) | (Number::F64, Number::F64) => Ok(Self { stored, decoded }),
            (a, b) if "iu".contains(a.kind()) && "iu".contains(b.kind()) => Ok(Self { stored, decoded }),
            (a, b) => Err(Error::unsupported(format_args!("the codec \"delta\" from {} to {}", b.name(), a.name()))),
        }
    }
}

impl Word {
    /// The bits, with a signed integer's sign extended.
    fn read(self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits = match self.order {
            ByteOrder::Big => bytes.iter().fold(0, append),
            ByteOrder::Little => bytes.iter().rfold(0, append),
        };
        let spare = 64 - 8 * bytes.len();
        if self.number.kind() == 'i' { ((bits << spare) as i64 >> spare) as u64 } else { bits }
    }

    fn write(self, bits: u64, bytes: &mut [u8]) {
        bytes.iter_mut().zip(bits.to_le_bytes()).for_each(|(to, byte)| *to = byte);
        if self.order == ByteOrder::Big {
            bytes.reverse();
        }
    }
}

impl Codec for Delta {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let (from, to) = (self.stored.number.size(), self.decoded.number.size());
        let output = room_for(output, input.len() / from * to)?;
        let mut sum = None;
        for (stored, decoded) in input.chunks_exact(from).zip(output.chunks_exact_mut(to)) {
            let step = self.stored.read(stored);
            let next = sum.map_or(step, |sum: u64| match self.decoded.number {
                Number::F32 => (f32::from_bits(sum as u32) + f32::from_bits(step as u32)).to_bits().into(),
                Number::F64 => (f64::from_bits(sum) + f64::from_bits(step)).to_bits(),
                _ => sum.wrapping_add(step),
            });
            self.decoded.write(next, decoded);
            sum = Some(next);
        }
        Ok(output.len())
    }

    fn max_encoded_len(&self, decoded_len: u64) -> u64 {
        (decoded_len / self.decoded.number.size() as u64).saturating_mul(self.stored.number.size() as u64)
    }
}
