//! Deflate, through libdeflate.

use std::cell::RefCell;

use libdeflater::{DecompressionError, Decompressor};

use super::{Codec, with_scratch};
use crate::{Error, Result};

/// libdeflate copies byte by byte once it is within about 25 bytes of the input's end. Shuffled numbers end in runs, of
/// which those bytes hold up to 25 kB, so zeros are put behind them. The checksum still shows a stream that is cut short.
const PADDING: usize = 64;
/// Copying a longer input takes more time than padding can save.
const LONGEST_PADDED: usize = 192 << 10;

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
        if matches!(self, Self::Raw) || input.len() > LONGEST_PADDED {
            return self.inflate(input, output);
        }
        with_scratch(input.len() + PADDING, |padded| {
            padded[..input.len()].copy_from_slice(input);
            padded[input.len()..].fill(0);
            self.inflate(padded, output)
        })
    }
}

impl Deflate {
    fn inflate(self, input: &[u8], output: &mut [u8]) -> Result<usize> {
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_does_not_complete_a_stream_that_is_cut_short() {
        let plain: Vec<u8> = (0..40_000_u32).map(|n| if n < 999 { (n * n / 7) as u8 } else { 0 }).collect();
        let (mut compressor, mut output) = (libdeflater::Compressor::default(), vec![0; plain.len()]);
        let mut stored = vec![0; 2000];
        let len = compressor.zlib_compress(&plain, &mut stored).unwrap();
        assert_eq!(Deflate::Zlib.decode(&stored[..len], &mut output).unwrap(), plain.len());
        assert_eq!(output, plain);
        assert!((0..len).all(|cut| Deflate::Zlib.decode(&stored[..cut], &mut output).is_err()));
    }
}
