//! Carries out the steps from stored elements to converted ones.

use std::convert::identity;

use hyperslab_core::model::{ByteOrder, Convert};
use hyperslab_core::{Error, Result};

use super::{Element, Slot, Step, float};
use crate::cursor::before_nul;
use crate::message::datatype::{Bits, Integer, Padding};

/// Gives the slot for the stored bytes of a variable-size element.
pub(super) type Slots<'a, 'f> = dyn FnMut(&'a Slot, &[u8]) -> Result<[u8; 8]> + 'f;

impl Convert for Element {
    fn stored_size(&self) -> usize {
        self.stored_size
    }

    fn convert(&self, stored: &[u8], output: &mut [u8]) -> Result<()> {
        self.run(stored, output, &mut |_, _| Err(Error::internal("a slot was converted before it was resolved")))
    }
}

impl Element {
    /// Converts consecutive elements.
    pub(super) fn run<'a>(&'a self, stored: &[u8], output: &mut [u8], slot: &mut Slots<'a, '_>) -> Result<()> {
        let size = self.dtype.size();
        match &self.step {
            Step::Copy => output.copy_from_slice(stored),
            Step::Swap(word) => {
                output.copy_from_slice(stored);
                output.chunks_exact_mut(*word).for_each(<[u8]>::reverse);
            }
            Step::Reorder(reordering) => reordering.apply(stored, output),
            Step::Each(base) => base.run(stored, output, slot)?,
            Step::Parts(parts) => {
                output.fill(0);
                for part in parts {
                    let stored = stored.chunks_exact(self.stored_size).map(|element| &element[part.from..]);
                    let outputs = output.chunks_exact_mut(size).map(|element| &mut element[part.to..]);
                    part.element.run_scattered(stored.zip(outputs), slot)?;
                }
            }
            step => {
                for (stored, output) in stored.chunks_exact(self.stored_size).zip(output.chunks_exact_mut(size)) {
                    step.run_once(stored, output, slot)?;
                }
            }
        }
        Ok(())
    }

    /// Converts the element at the start of each input to the start of its output: one member of many compounds.
    fn run_scattered<'a, 'b>(
        &'a self,
        pairs: impl Iterator<Item = (&'b [u8], &'b mut [u8])>,
        slot: &mut Slots<'a, '_>,
    ) -> Result<()> {
        macro_rules! words {
            ($word:ty, $change:expr) => {
                pairs.for_each(|(stored, output)| {
                    let word: $word = $change(bytemuck::pod_read_unaligned(&stored[..size_of::<$word>()]));
                    output[..size_of::<$word>()].copy_from_slice(&word.to_ne_bytes());
                })
            };
        }
        match (&self.step, self.stored_size) {
            (Step::Copy, 1) => words!(u8, identity),
            (Step::Copy, 2) => words!(u16, identity),
            (Step::Copy, 4) => words!(u32, identity),
            (Step::Copy, 8) => words!(u64, identity),
            (Step::Swap(2), 2) => words!(u16, u16::swap_bytes),
            (Step::Swap(4), 4) => words!(u32, u32::swap_bytes),
            (Step::Swap(8), 8) => words!(u64, u64::swap_bytes),
            _ => {
                let size = self.dtype.size();
                for (stored, output) in pairs {
                    self.run(&stored[..self.stored_size], &mut output[..size], slot)?;
                }
            }
        }
        Ok(())
    }

    /// The value of one stored element of an integer type.
    pub(super) fn integer(&self, stored: &[u8]) -> i128 {
        let is_signed = self.dtype.number().is_some_and(|number| number.kind() == 'i');
        let whole = |order| Integer { order, is_signed, bits: Bits { start: 0, len: 8 * stored.len() as u32 } };
        let other = if ByteOrder::NATIVE == ByteOrder::Little { ByteOrder::Big } else { ByteOrder::Little };
        match self.step {
            Step::Integer(integer) => integer,
            Step::Swap(_) => whole(other),
            _ => whole(ByteOrder::NATIVE),
        }
        .value(stored)
    }
}

impl Step {
    #[inline]
    fn run_once<'a>(&'a self, stored: &[u8], output: &mut [u8], slot: &mut Slots<'a, '_>) -> Result<()> {
        match self {
            Self::Integer(integer) => store(integer.value(stored).cast_unsigned(), output),
            Self::Float { from, to } => store(float::convert(stored, from, to), output),
            Self::Bool => output[0] = u8::from(stored.iter().any(|byte| *byte != 0)),
            Self::Text(padding) => {
                let len = match padding {
                    Padding::Spaces => stored.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1),
                    _ => before_nul(stored).len(),
                };
                output[..len].copy_from_slice(&stored[..len]);
                output[len..].fill(0);
            }
            Self::Slot(kind) => output.copy_from_slice(&slot(kind, stored)?),
            Self::Copy | Self::Swap(_) | Self::Reorder(_) | Self::Each(_) | Self::Parts(_) => {
                return Err(Error::internal("this step takes whole runs"));
            }
        }
        Ok(())
    }
}

impl Integer {
    fn value(&self, stored: &[u8]) -> i128 {
        let (bits, spare) = (self.bits.of(load(stored, self.order)), 128 - self.bits.len);
        if self.is_signed { (bits << spare).cast_signed() >> spare } else { bits.cast_signed() }
    }
}

impl Bits {
    pub(super) fn of(self, word: u128) -> u128 {
        word >> self.start & self.ones()
    }

    pub(super) fn ones(self) -> u128 {
        u128::MAX >> (128 - self.len)
    }
}

/// An element of up to 16 bytes as a number.
pub(super) fn load(stored: &[u8], order: ByteOrder) -> u128 {
    let push = |word: u128, byte: &u8| word << 8 | u128::from(*byte);
    match order {
        ByteOrder::Little => stored.iter().rfold(0, push),
        ByteOrder::Big => stored.iter().fold(0, push),
    }
}

/// The low bytes of a number, in native order.
fn store(word: u128, output: &mut [u8]) {
    output.copy_from_slice(&word.to_le_bytes()[..output.len()]);
    if ByteOrder::NATIVE == ByteOrder::Big {
        output.reverse();
    }
}
