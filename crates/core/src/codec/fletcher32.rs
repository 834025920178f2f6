//! HDF5's Fletcher checksum.

use fearless_simd::{Level, dispatch};

use super::{Codec, room_for};
use crate::{Error, Result};

const MODULUS: u64 = 65535;

/// Verifies and removes the four bytes that follow the data.
#[derive(Clone, Copy, Debug)]
pub struct Fletcher32;

impl Codec for Fletcher32 {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let (data, &[a, b, c, d]) =
            input.split_last_chunk().ok_or_else(|| Error::corrupt("it is too short for a fletcher32 checksum"))?;
        let sums = dispatch!(Level::new(), _ => sums(data));
        let stored = |read: fn([u8; 2]) -> u16| [[a, b], [c, d]].map(|half| u64::from(read(half)) % MODULUS);
        // HDF5 before 1.6.3 swapped the bytes of each half, and the library still accepts that.
        if sums != stored(u16::from_le_bytes) && sums != stored(u16::from_be_bytes) {
            return Err(Error::corrupt("the fletcher32 checksum does not match"));
        }
        room_for(output, data.len())?.copy_from_slice(data);
        Ok(data.len())
    }

    fn max_encoded_len(&self, decoded_len: u64) -> u64 {
        decoded_len.saturating_add(4)
    }
}

/// The sum of the big-endian words, and the sum of its running values.
#[inline(always)]
fn sums(data: &[u8]) -> [u64; 2] {
    const LANES: usize = 32;
    // The running sums of this many words still fit in 32 bits.
    const ROWS: usize = 256;
    let (mut simple, mut running) = (0_u64, 0_u64);
    let (rows, tail) = data.as_chunks::<{ 2 * LANES }>();
    for band in rows.chunks(ROWS) {
        let (mut lane_simple, mut lane_running) = ([0_u32; LANES], [0_u32; LANES]);
        for row in band {
            for lane in 0..LANES {
                lane_simple[lane] += u32::from(u16::from_be_bytes([row[2 * lane], row[2 * lane + 1]]));
                lane_running[lane] += lane_simple[lane];
            }
        }
        running += simple * (band.len() * LANES) as u64;
        for lane in 0..LANES {
            simple += u64::from(lane_simple[lane]);
            running += LANES as u64 * u64::from(lane_running[lane]) - lane as u64 * u64::from(lane_simple[lane]);
        }
        (simple, running) = (simple % MODULUS, running % MODULUS);
    }
    for word in tail.chunks(2) {
        simple += u64::from(u16::from_be_bytes([word[0], word.get(1).copied().unwrap_or(0)]));
        running += simple;
    }
    [simple % MODULUS, running % MODULUS]
}
