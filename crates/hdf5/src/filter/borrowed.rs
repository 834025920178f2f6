//! The filters that the `rust-hdf5` crate decodes: szip, n-bit, scale-offset and LZF.

use hyperslab_core::Result;
use hyperslab_core::codec::{Codec, room_for};
use rust_hdf5::format::messages::filter::{Filter, FilterPipeline, reverse_filters_masked_bounded};

use crate::cursor::damaged;

#[derive(Debug)]
pub struct Borrowed(FilterPipeline);

impl Borrowed {
    pub fn new(id: u16, parameters: Vec<u32>) -> Self {
        Self(FilterPipeline { filters: vec![Filter { id, flags: 0, cd_values: parameters, name: None }] })
    }
}

impl Codec for Borrowed {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let decoded = reverse_filters_masked_bounded(&self.0, input, 0, output.len());
        let decoded = decoded.map_err(|error| damaged("chunk", error))?;
        room_for(output, decoded.len())?.copy_from_slice(&decoded);
        Ok(decoded.len())
    }
}
