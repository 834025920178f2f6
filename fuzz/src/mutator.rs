//! Adds one mutation to libFuzzer's own: a number at the edge of a type's range, in place of digits or of bytes.

use libfuzzer_sys::{fuzz_mutator, fuzzer_mutate};

const POWERS: [u32; 12] = [0, 8, 16, 24, 30, 31, 32, 40, 60, 62, 63, 64];

fuzz_mutator!(|data: &mut [u8], len: usize, most: usize, seed: u32| {
    let mut dice = u64::from(seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8;
    let mut roll = |sides: usize| {
        let side = dice % sides as u64;
        dice /= sides as u64;
        side as usize
    };
    if len < 8 || roll(6) != 0 {
        return fuzzer_mutate(data, len, most);
    }
    let (edge, from) = ((1_i128 << POWERS[roll(POWERS.len())]) - roll(2) as i128, roll(len));
    let (place, number) = match (from..len).find(|at| data[*at].is_ascii_digit()).filter(|_| roll(2) == 0) {
        Some(digit) => {
            let start = data[..digit].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
            let end = (digit..len).find(|at| !data[*at].is_ascii_digit()).unwrap_or(len);
            (start..end, if roll(4) == 0 { -edge } else { edge }.to_string().into_bytes())
        }
        None => {
            let mut bytes = edge.to_le_bytes()[..4 << roll(2)].to_vec();
            if roll(4) == 0 {
                bytes.reverse();
            }
            let start = from.min(len - bytes.len());
            (start..start + bytes.len(), bytes)
        }
    };
    let changed = [&data[..place.start], &number, &data[place.end..len]].concat();
    let len = changed.len().min(most);
    data[..len].copy_from_slice(&changed[..len]);
    len
});
