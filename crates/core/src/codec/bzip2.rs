//! bzip2.

use std::io::{self, Read};

use bzip2::Compression;
use bzip2::bufread::{BzEncoder, MultiBzDecoder};

use super::{Codec, Encoder, Stream};
use crate::storage::RangeReader;
use crate::{Error, Result};

/// bzip2 streams, whose checksums are verified. It encodes at level 9.
#[derive(Clone, Copy, Debug)]
pub struct Bzip2;

impl Codec for Bzip2 {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let (mut decoder, mut len) = (MultiBzDecoder::new(input), 0);
        while len < output.len() {
            match decoder.read(&mut output[len..]).map_err(damaged)? {
                0 => return Ok(len),
                written => len += written,
            }
        }
        if decoder.read(&mut [0]).map_err(damaged)? != 0 {
            return Err(super::too_long("bzip2", len));
        }
        Ok(len)
    }

    fn can_stream(&self) -> bool {
        true
    }

    fn stream(&self, input: RangeReader) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Bzip2Stream(MultiBzDecoder::new(input))))
    }
}

impl Encoder for Bzip2 {
    fn encode(&self, input: &[u8], output: &mut Vec<u8>) -> Result<()> {
        output.clear();
        BzEncoder::new(input, Compression::best()).read_to_end(output)?;
        Ok(())
    }
}

fn damaged(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::corrupt(format_args!("the bzip2 data is damaged: {error}")))
}

struct Bzip2Stream(MultiBzDecoder<RangeReader>);

impl Read for Bzip2Stream {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.read(output).map_err(damaged)?)
    }
}

impl Stream for Bzip2Stream {
    fn has_final_checksum(&self) -> bool {
        true
    }
}
