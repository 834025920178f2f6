//! The filters that the `rust-hdf5` crate decodes: szip, n-bit and scale-offset.

use hyperslab_core::Result;
use hyperslab_core::codec::{Codec, room_for};
use rust_hdf5::format::messages::filter::{Filter, FilterPipeline, reverse_filters_masked_bounded};

use crate::cursor::damaged;

const SCALE_OFFSET: u16 = 6;

#[derive(Debug)]
pub struct Borrowed(FilterPipeline);

impl Borrowed {
    pub fn new(id: u16, parameters: Vec<u32>) -> Self {
        Self(FilterPipeline { filters: vec![Filter { id, flags: 0, cd_values: parameters, name: None }] })
    }

    /// Where scale-offset saves no bits, it stores little-endian elements whatever the dataset's order. The crate passes
    /// those on as they are, so this gives the size of the elements that are still to be swapped.
    fn unswapped_size(&self, input: &[u8]) -> Option<usize> {
        const INTEGER: u32 = 0;
        const BIG_ENDIAN: u32 = 1;
        let filter = self.0.filters.first().filter(|filter| filter.id == SCALE_OFFSET)?;
        let [_, factor, _, class, size @ 1..=8, _, BIG_ENDIAN, ..] = filter.cd_values[..] else { return None };
        let is_bypassed = class == INTEGER && factor == 8 * size;
        (!is_bypassed && u32::from_le_bytes(*input.first_chunk()?) == 8 * size).then_some(size as usize)
    }
}

impl Codec for Borrowed {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let decoded = reverse_filters_masked_bounded(&self.0, input, 0, output.len());
        let mut decoded = decoded.map_err(|error| damaged("chunk", error))?;
        if let Some(size) = self.unswapped_size(input) {
            decoded.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        room_for(output, decoded.len())?.copy_from_slice(&decoded);
        Ok(decoded.len())
    }
}
