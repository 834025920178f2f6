//! Deflate, through libdeflate, and zlib-rs where that is faster.

use std::cell::RefCell;

use libdeflater::{DecompressionError, Decompressor};

use super::Codec;
use crate::{Error, Result};

/// Shuffled data that shrinks this much is mostly runs of one byte. zlib-rs fills those 4 to 14 times as fast as
/// libdeflate, which is ahead on nearly everything else.
const RUNS_FROM_RATIO: usize = 64;

thread_local! {
    static DECOMPRESSOR: RefCell<Decompressor> = RefCell::new(Decompressor::new());
}

/// Deflate in one of its wrappers. The wrapper's checksum is verified.
#[derive(Clone, Copy, Debug)]
pub enum Deflate {
    /// RFC 1950, which HDF5 writes.
    Zlib,
    /// RFC 1952.
    Gzip,
    /// RFC 1951 with no wrapper, as in zip archives.
    Raw,
}

impl Codec for Deflate {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let result = DECOMPRESSOR.with_borrow_mut(|decompressor| match self {
            Self::Zlib => decompressor.zlib_decompress(input, output),
            Self::Gzip => decompressor.gzip_decompress(input, output),
            Self::Raw => decompressor.deflate_decompress(input, output),
        });
        result.map_err(|error| match error {
            DecompressionError::BadData => Error::corrupt("the deflate data is damaged"),
            DecompressionError::InsufficientSpace => {
                Error::corrupt(format_args!("the deflate data decodes to more than {} bytes", output.len()))
            }
        })
    }

    fn decode_shuffled(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        if matches!(self, Self::Zlib)
            && input.len() < output.len() / RUNS_FROM_RATIO
            && let (decoded, zlib_rs::ReturnCode::Ok) = zlib_rs::decompress_slice(output, input, Default::default())
        {
            return Ok(decoded.len());
        }
        self.decode(input, output)
    }
}
