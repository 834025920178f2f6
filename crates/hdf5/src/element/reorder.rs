//! Compounds of numbers in the other byte order, converted a vector at a time and not a member at a time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};

use super::{Part, Step};

const LANES: usize = 16;
/// Larger compounds are mostly arrays, which are swapped as fast without a table.
const LARGEST: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Reordering {
    /// Where each byte of an element comes from.
    sources: Vec<usize>,
    /// The same in stretches of whole words: the offset of each, and where its bytes come from within it.
    stretches: Vec<(usize, [u8; LANES])>,
}

impl Reordering {
    /// `None` if a member needs more than swapping. Each must stay in its place.
    pub(super) fn new(parts: &[Part], size: usize) -> Option<Self> {
        let mut sources: Vec<usize> = (size <= LARGEST).then(|| (0..size).collect())?;
        for Part { from, element, .. } in parts {
            let own = &mut sources[*from..][..element.stored_size];
            match &element.step {
                Step::Copy => {}
                Step::Swap(word) => own.chunks_exact_mut(*word).for_each(<[usize]>::reverse),
                Step::Reorder(inner) => own.iter_mut().zip(&inner.sources).for_each(|(own, inner)| *own = from + inner),
                _ => return None,
            }
        }
        let (mut stretches, mut start) = (Vec::new(), 0);
        while start < size {
            let is_whole = |end: &usize| sources[start..*end].iter().all(|source| source < end);
            let end = (start + 1..=size.min(start + LANES)).rfind(is_whole)?;
            let lane = |n: usize| if start + n < end { (sources[start + n] - start) as u8 } else { 0 };
            stretches.push((start, std::array::from_fn(lane)));
            start = end;
        }
        Some(Self { sources, stretches })
    }

    pub(super) fn apply(&self, stored: &[u8], output: &mut [u8]) {
        // A vector reaches past its stretch, into bytes that are written afterwards. At the end there are none.
        let size = self.sources.len();
        let count = stored.len().saturating_sub(LANES) / size;
        dispatch!(Level::new(), simd => self.apply_to_first(simd, count, stored, output));
        for (stored, output) in stored.chunks_exact(size).zip(output.chunks_exact_mut(size)).skip(count) {
            output.iter_mut().zip(&self.sources).for_each(|(byte, source)| *byte = stored[*source]);
        }
    }

    #[inline(always)]
    fn apply_to_first<S: Simd>(&self, simd: S, count: usize, stored: &[u8], output: &mut [u8]) {
        for n in 0..count {
            for (start, lanes) in &self.stretches {
                let at = n * self.sources.len() + start;
                let vector = u8x16::from_slice(simd, &stored[at..at + LANES]);
                vector.swizzle_dyn(u8x16::from_slice(simd, lanes)).store_slice(&mut output[at..at + LANES]);
            }
        }
    }
}
