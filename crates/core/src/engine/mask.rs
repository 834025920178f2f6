//! A choice among the cells of a box, and copying the chosen ones.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64, u16x32, u32x16, u64x8};

use crate::Result;
use crate::model::Buffer;

/// With fewer chosen cells in a word, copying each is quicker than compressing vectors.
const FEW: u32 = 4;

/// 64 bits, and the number that are set before them.
type Word = [u64; 2];

/// A bit for each cell of a box, in C order.
pub struct Mask {
    /// The last word lies past the cells' end.
    words: Buffer,
    cells: u64,
}

impl Mask {
    /// Chooses the cells that are true.
    pub fn of_flags(chosen: &[bool]) -> Result<Self> {
        let (whole, rest) = bytemuck::cast_slice::<_, u8>(chosen).as_chunks::<64>();
        let last = std::array::from_fn(|n| rest.get(n).copied().unwrap_or(0));
        Self::new(chosen.len() as u64, |words| {
            dispatch!(Level::new(), simd => for (word, flags) in words.iter_mut().zip(whole.iter().chain([&last])) {
                word[0] = u8x64::from_slice(simd, flags).simd_eq(u8x64::splat(simd, 1)).to_bitmask();
            });
        })
    }

    /// Chooses some of `cells` by their numbers, which may repeat.
    pub fn of_numbers(chosen: &[u32], cells: u32) -> Result<Self> {
        // Without the counts, twice as many bits stay in cache.
        let mut bits = vec![0_u64; cells as usize / 64 + 1];
        chosen.iter().for_each(|cell| bits[*cell as usize / 64] |= 1 << (cell % 64));
        Self::new(cells.into(), |words| words.iter_mut().zip(bits).for_each(|(word, bits)| word[0] = bits))
    }

    fn new(cells: u64, set_bits: impl FnOnce(&mut [Word])) -> Result<Self> {
        let mut buffer = Buffer::zeroed((cells / 64 + 1) * size_of::<Word>() as u64)?;
        let (words, mut count) = (bytemuck::cast_slice_mut::<_, Word>(&mut buffer), 0);
        set_bits(words);
        dispatch!(Level::new(), _ => for [bits, before] in words {
            (*before, count) = (count, count + u64::from(bits.count_ones()));
        });
        Ok(Self { words: buffer, cells })
    }

    #[inline(always)]
    fn words(&self) -> &[Word] {
        bytemuck::cast_slice(&self.words)
    }

    /// The number of cells.
    pub fn cells(&self) -> u64 {
        self.cells
    }

    /// The number of chosen cells.
    pub fn count(&self) -> u64 {
        self.places(0..self.cells).end
    }

    /// The places of the chosen ones of `cells` among all that are chosen.
    pub fn places(&self, cells: Range<u64>) -> Range<u64> {
        let place = |cell: u64| place_in(self.words()[(cell / 64) as usize], cell);
        place(cells.start)..place(cells.end)
    }

    /// Replaces the number of each chosen cell by its place among all that are chosen.
    pub fn find_places(&self, cells: &mut [u32]) {
        // A loop of loads alone keeps many more cache misses in flight.
        let (words, mut loaded) = (self.words(), [Word::default(); 256]);
        dispatch!(Level::new(), _ => for cells in cells.chunks_mut(loaded.len()) {
            loaded.iter_mut().zip(&*cells).for_each(|(word, cell)| *word = words[*cell as usize / 64]);
            cells.iter_mut().zip(&loaded).for_each(|(cell, word)| *cell = place_in(*word, (*cell).into()) as u32);
        });
    }

    /// Copies the chosen ones of `cells`, all of which `source` holds in `cell_len` bytes each.
    pub fn copy(&self, cells: Range<u64>, source: &[u8], cell_len: usize, output: &mut [u8]) {
        let cells = cells.start as usize..cells.end as usize;
        dispatch!(Level::new(), simd => match cell_len {
            1 => self.copy_cells::<_, u8x64<_>>(simd, cells, source, 1, output),
            2 => self.copy_cells::<_, u16x32<_>>(simd, cells, source, 2, output),
            4 => self.copy_cells::<_, u32x16<_>>(simd, cells, source, 4, output),
            8 => self.copy_cells::<_, u64x8<_>>(simd, cells, source, 8, output),
            len => self.copy_cells::<_, u8x64<_>>(simd, cells, source, len, output),
        });
    }

    /// Inlined, so that the usual lengths are constants. Vectors of `V` serve if a cell is one of their lanes.
    #[inline(always)]
    fn copy_cells<S: Simd, V: SimdBase<S, ByteVector = u8x64<S>>>(
        &self,
        simd: S,
        cells: Range<usize>,
        source: &[u8],
        len: usize,
        output: &mut [u8],
    ) {
        let (numbers, mut at) = (cells.start / 64..cells.end.div_ceil(64), 0);
        for (n, word) in numbers.clone().zip(&self.words()[numbers]) {
            let (first, end) = (cells.start.max(n * 64), cells.end.min(n * 64 + 64));
            let mut bits = (word[0] & (u64::MAX >> (n * 64 + 64 - end))) >> (first % 64);
            let (source, count) = (&source[(first - cells.start) * len..(end - cells.start) * len], bits.count_ones());
            let output = &mut output[at..];
            at += count as usize * len;
            if count as usize == end - first {
                output[..source.len()].copy_from_slice(source);
            } else if V::LEN * len == 64 && count >= FEW && end - first == 64 && output.len() >= source.len() {
                // Each vector is stored whole, and later cells overwrite its tail.
                let mut to = 0;
                for k in 0..len {
                    let own = (bits >> (k * V::LEN)) & (u64::MAX >> (64 - V::LEN));
                    let vector = V::from_bytes(u8x64::from_slice(simd, &source[k * 64..][..64]));
                    vector.compress(V::Mask::from_bitmask(simd, own)).to_bytes().store_slice(&mut output[to..][..64]);
                    to += own.count_ones() as usize * len;
                }
            } else {
                for cell in output[..count as usize * len].chunks_exact_mut(len) {
                    cell.copy_from_slice(&source[bits.trailing_zeros() as usize * len..][..len]);
                    bits &= bits.wrapping_sub(1);
                }
            }
        }
    }
}

/// The number of chosen cells before `cell`, which lies in this word.
#[inline(always)]
fn place_in([bits, before]: Word, cell: u64) -> u64 {
    before + u64::from((bits & !(u64::MAX << (cell % 64))).count_ones())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..Default::default() })]
        #[test]
        fn any_stretch_gives_its_chosen_cells(
            chosen in (0.0..1.1).prop_flat_map(|odds: f64| vec(prop::bool::weighted(odds.min(1.0)), 0..900)),
            ends in any::<[prop::sample::Index; 2]>(),
            len in 1..10_usize,
        ) {
            let mut ends = ends.map(|end| end.index(chosen.len() + 1));
            ends.sort_unstable();
            let source: Vec<u8> = (ends[0] * len..ends[1] * len).map(|n| (n % 251) as u8).collect();
            let kept = source.chunks(len).zip(&chosen[ends[0]..]).filter(|(_, chosen)| **chosen);
            let expected: Vec<u8> = kept.flat_map(|(cell, _)| cell).copied().collect();

            let (mask, cells) = (Mask::of_flags(&chosen).unwrap(), ends[0] as u64..ends[1] as u64);
            let mut output = vec![0; mask.places(cells.clone()).count() * len];
            mask.copy(cells, &source, len, &mut output);
            prop_assert_eq!(output, expected);
        }
    }
}
