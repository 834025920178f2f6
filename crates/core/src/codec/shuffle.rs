//! The byte shuffle: the first byte of every element, then the second of every element, and so on.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::{Codec, room_for};
use crate::Result;

/// The byte shuffle of elements of this many bytes. Bytes after the last whole element stay as they are.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle(pub usize);

impl Codec for Shuffle {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let width = self.0.max(1);
        let whole = input.len() - input.len() % width;
        let (elements, rest) = room_for(output, input.len())?.split_at_mut(whole);
        unshuffle(input, width, 0, elements);
        rest.copy_from_slice(&input[whole..]);
        Ok(input.len())
    }

    fn max_encoded_len(&self, decoded_len: u64) -> u64 {
        decoded_len
    }

    fn shuffle_width(&self) -> Option<usize> {
        Some(self.0.max(1))
    }
}

/// Fills `output` with the elements of `shuffled` from number `first` on.
#[inline]
pub(crate) fn unshuffle(shuffled: &[u8], width: usize, first: usize, output: &mut [u8]) {
    // Fewer elements than this do not repay the dispatch.
    const FEW: usize = 8;
    let plane_len = shuffled.len() / width;
    if output.len() >= FEW * width {
        return unshuffle_many(&shuffled[first..], width, plane_len, output);
    }
    for (n, element) in output.chunks_exact_mut(width).enumerate() {
        element.iter_mut().enumerate().for_each(|(k, byte)| *byte = shuffled[k * plane_len + first + n]);
    }
}

fn unshuffle_many(planes: &[u8], width: usize, plane_len: usize, output: &mut [u8]) {
    match width {
        1 => output.copy_from_slice(&planes[..output.len()]),
        2 => dispatch!(Level::new(), simd => interleave::<_, 2>(simd, planes, plane_len, output)),
        4 => dispatch!(Level::new(), simd => interleave::<_, 4>(simd, planes, plane_len, output)),
        8 => dispatch!(Level::new(), simd => interleave::<_, 8>(simd, planes, plane_len, output)),
        16 => dispatch!(Level::new(), simd => interleave::<_, 16>(simd, planes, plane_len, output)),
        _ => {
            // A band of elements stays in the first-level cache while each plane is spread over it.
            const BAND: usize = 128;
            for (band_number, band) in output.chunks_mut(BAND * width).enumerate() {
                for k in 0..width {
                    let plane = &planes[k * plane_len + band_number * BAND..];
                    band.chunks_exact_mut(width).zip(plane).for_each(|(element, byte)| element[k] = *byte);
                }
            }
        }
    }
}

#[inline(always)]
fn interleave<S: Simd, const WIDTH: usize>(simd: S, planes: &[u8], plane_len: usize, output: &mut [u8]) {
    let (lanes, count) = (S::u8s::LEN, output.len() / WIDTH);
    if count < lanes {
        for (n, element) in output.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
            *element = std::array::from_fn(|k| planes[k * plane_len + n]);
        }
        return;
    }
    for n in 0..count.div_ceil(lanes) {
        // The last vectors overlap those before them, so that no elements are left over.
        let first = (n * lanes).min(count - lanes);
        store_zipped::<S, WIDTH>(load_rows(simd, &planes[first..], plane_len), &mut output[first * WIDTH..]);
    }
}

/// A vector from the start of each of `N` rows that lie `row_len` apart.
#[inline(always)]
pub(super) fn load_rows<S: Simd, const N: usize>(simd: S, rows: &[u8], row_len: usize) -> [S::u8s; N] {
    let mut vectors = [S::u8s::splat(simd, 0); N];
    for (k, vector) in vectors.iter_mut().enumerate() {
        *vector = S::u8s::from_slice(simd, &rows[k * row_len..][..S::u8s::LEN]);
    }
    vectors
}

/// Writes the first byte of every vector, then the second of every vector, and so on. `N` is a power of two.
#[inline(always)]
pub(super) fn store_zipped<S: Simd, const N: usize>(mut vectors: [S::u8s; N], output: &mut [u8]) {
    for _ in 0..N.ilog2() {
        let halves = vectors;
        for k in 0..N / 2 {
            (vectors[2 * k], vectors[2 * k + 1]) = halves[k].interleave(halves[k + N / 2]);
        }
    }
    let output = &mut output[..N * S::u8s::LEN];
    for (k, vector) in vectors.iter().enumerate() {
        vector.store_slice(&mut output[k * S::u8s::LEN..][..S::u8s::LEN]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_part_of_any_width_is_restored() {
        for width in [1, 2, 3, 4, 8, 16] {
            let plain: Vec<u8> = (0..width * 300).map(|n| (n * 7 % 251) as u8).collect();
            let shuffled: Vec<u8> = (0..width).flat_map(|k| plain.iter().skip(k).step_by(width).copied()).collect();
            for (first, count) in [(0, 300), (5, 1), (17, 7), (9, 12), (3, 65), (33, 267)] {
                let mut output = vec![0; count * width];
                unshuffle(&shuffled, width, first, &mut output);
                assert_eq!(output, plain[first * width..][..count * width], "width {width} from {first}");
            }
        }
    }
}
