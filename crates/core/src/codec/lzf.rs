//! LZF, and BloscLZ, which grew out of it. Each is a series of literal runs and of repeats of earlier output.
//!
//! Blosc needs the second, and the same loop gives the first.

use super::Codec;
use crate::{Error, Result};

/// The longest literal run. Copying this many bytes is faster than copying the exact number.
const LITERALS: usize = 32;
/// The greatest distance that a repeat's own two bytes can state.
const NEAR: usize = 1 << 13;

/// LZF with no header. It has no checksum.
#[derive(Clone, Copy, Debug)]
pub struct Lzf;

/// LZF with longer and farther repeats.
#[derive(Debug)]
pub(super) struct BloscLz;

impl Codec for Lzf {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        expand::<false>(input, output).ok_or_else(|| Error::corrupt("the lzf data is damaged"))
    }
}

impl Codec for BloscLz {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        expand::<true>(input, output).ok_or_else(|| Error::corrupt("the blosclz data is damaged"))
    }
}

fn expand<const IS_BLOSC: bool>(mut input: &[u8], output: &mut [u8]) -> Option<usize> {
    let next = |input: &mut &[u8]| input.split_off_first().map(|byte| usize::from(*byte));
    let mut at = 0;
    while let Some(control) = next(&mut input) {
        // BloscLZ keeps a mark in the top bits of its first byte.
        let (mut len, low_bits) = (if IS_BLOSC && at == 0 { 0 } else { control >> 5 }, control % 32);
        if len == 0 {
            len = low_bits + 1;
            match (input.first_chunk::<LITERALS>(), output[at..].first_chunk_mut::<LITERALS>()) {
                (Some(literals), Some(room)) => *room = *literals,
                _ => output.get_mut(at..at + len)?.copy_from_slice(input.get(..len)?),
            }
            input = &input[len..];
        } else {
            let mut goes_on = len == 7;
            while goes_on {
                let more = next(&mut input)?;
                (len, goes_on) = (len.checked_add(more)?, IS_BLOSC && more == 255);
            }
            let mut distance = (low_bits << 8 | next(&mut input)?) + 1;
            if IS_BLOSC && distance == NEAR {
                distance += next(&mut input)? << 8 | next(&mut input)?;
            }
            len = len.checked_add(2)?;
            repeat(output, at, distance, len)?;
        }
        at += len;
    }
    Some(at)
}

/// Copies `len` bytes to `at` from `distance` before it. The copy may run into what it has written.
#[inline(always)]
fn repeat(output: &mut [u8], mut at: usize, distance: usize, len: usize) -> Option<()> {
    const SHORT: usize = 16;
    let (from, end) = (at.checked_sub(distance)?, at.checked_add(len).filter(|end| *end <= output.len())?);
    if len <= SHORT.min(distance) && at + SHORT <= output.len() {
        output.copy_within(from..from + SHORT, at);
    } else if distance == 1 {
        let byte = output[from];
        output[at..end].fill(byte);
    } else {
        while at < end {
            let len = (at - from).min(end - at);
            output.copy_within(from..from + len, at);
            at += len;
        }
    }
    Some(())
}
