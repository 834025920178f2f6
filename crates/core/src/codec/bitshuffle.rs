//! The bit shuffle: the lowest bit of every element, then the next bit of every element, and so on.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::shuffle::{load_rows, store_zipped, unshuffle};

/// Fills `output` with the elements of `width` bytes that `rows` holds, which must be a multiple of eight.
pub fn unshuffle_bits(rows: &[u8], width: usize, output: &mut [u8]) {
    // Bits become byte planes, and those become elements, in bands that stay in the first-level cache.
    const BAND_LEN: usize = 16 << 10;
    let (count, band_count) = (output.len() / width, (BAND_LEN / width / 512).max(1) * 512);
    let mut planes = vec![0; band_count.min(count) * width];
    for (n, band) in output.chunks_mut(band_count * width).enumerate() {
        let (planes, plane_len) = (&mut planes[..band.len()], band.len() / width);
        for (k, plane) in planes.chunks_exact_mut(plane_len).enumerate() {
            let rows = &rows[k * count + n * band_count / 8..];
            dispatch!(Level::new(), simd => gather_bits(simd, rows, count / 8, plane));
        }
        unshuffle(planes, width, 0, band);
    }
}

/// Makes bytes of eight rows that lie `row_len` apart. Each row has one bit of eight of them in a byte.
#[inline(always)]
fn gather_bits<S: Simd>(simd: S, rows: &[u8], row_len: usize, plane: &mut [u8]) {
    let lanes = S::u8s::LEN;
    let (whole, rest) = plane.split_at_mut(plane.len() - plane.len() % (8 * lanes));
    for (n, output) in whole.chunks_exact_mut(8 * lanes).enumerate() {
        let mut vectors = load_rows::<S, 8>(simd, &rows[n * lanes..], row_len);
        // Each lane is a square of bits, which is transposed by exchanging ever larger parts across its diagonal.
        for (distance, mask) in [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f)] {
            for pair in 0..4 {
                let k = pair / distance * 2 * distance + pair % distance;
                let (upper, lower): (S::u32s, S::u32s) = (vectors[k].bitcast(), vectors[k + distance].bitcast());
                let differing = ((upper >> distance as u32) ^ lower) & S::u32s::splat(simd, mask);
                vectors[k] = (upper ^ (differing << distance as u32)).bitcast();
                vectors[k + distance] = (lower ^ differing).bitcast();
            }
        }
        store_zipped::<S, 8>(vectors, output);
    }
    for (n, square) in rest.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let mut word = u64::from_le_bytes(std::array::from_fn(|k| rows[k * row_len + whole.len() / 8 + n]));
        for (distance, mask) in [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)] {
            let differing = (word ^ word >> distance) & mask;
            word ^= differing ^ differing << distance;
        }
        *square = word.to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_count_of_any_width_is_restored() {
        for (width, count) in [(1, 8), (1, 20_000), (2, 4096), (3, 6008), (4, 520), (8, 2568), (40, 1032)] {
            let plain: Vec<u8> = (0..width * count).map(|n| (n * n % 251) as u8).collect();
            let mut rows = vec![0; plain.len()];
            for (n, bit) in (0..count).flat_map(|n| (0..8 * width).map(move |bit| (n, bit))) {
                rows[(bit * count + n) / 8] |= (plain[n * width + bit / 8] >> (bit % 8) & 1) << (n % 8);
            }
            let mut output = vec![0; plain.len()];
            unshuffle_bits(&rows, width, &mut output);
            assert_eq!(output, plain, "{count} of width {width}");
        }
    }
}
