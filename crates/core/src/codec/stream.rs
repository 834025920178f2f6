//! A chunk's decoded bytes as a stream, for chunks that should not be held whole.

use std::io::{self, Read};

use super::wrong_length;
use crate::model::Encoded;
use crate::storage::RangeReader;
use crate::{Error, Result};

/// A decoder at work. Reading to its end verifies whatever checksum it has.
pub trait Stream: Read + Send {
    /// Whether bytes that were already read are vouched for only by a checksum at the end.
    fn has_final_checksum(&self) -> bool;
}

/// Reads the decoded bytes of an [`Encoded`] chunk from their start. Its errors name the object.
pub struct DecodedReader {
    chunk: Encoded,
    stream: Box<dyn Stream>,
    position: u64,
}

impl Encoded {
    /// Whether [`Self::reader`] works.
    pub fn can_stream(&self) -> bool {
        matches!(&*self.codecs, [codec] if codec.can_stream())
    }

    /// Starts decoding.
    pub fn reader(&self) -> Result<DecodedReader> {
        let [codec] = &*self.codecs else { return Err(Error::internal("only a single codec can stream")) };
        let stream = codec.stream(RangeReader::new(self.object.clone(), self.range.clone())?);
        Ok(DecodedReader { chunk: self.clone(), stream: stream.map_err(|error| self.blame(error))?, position: 0 })
    }

    /// Names this chunk as the place of an error.
    pub fn blame(&self, error: Error) -> Error {
        if self.range == (0..self.object.len()) {
            return error.at(&self.object);
        }
        error.at(format_args!("chunk at byte {}", self.range.start)).at(&self.object)
    }
}

impl DecodedReader {
    /// How many decoded bytes have been passed.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Fills `output` with the next bytes.
    pub fn fill(&mut self, mut output: &mut [u8]) -> Result<()> {
        while !output.is_empty() {
            match self.read_some(output)? {
                0 => return Err(self.chunk.blame(wrong_length(self.position, self.chunk.decoded_len))),
                len => output = &mut output[len..],
            }
        }
        Ok(())
    }

    /// Passes over the bytes before `position`.
    pub fn skip_to(&mut self, position: u64) -> Result<()> {
        let mut discarded = vec![0; position.saturating_sub(self.position).min(128 << 10) as usize];
        while self.position < position {
            let len = discarded.len().min((position - self.position) as usize);
            self.fill(&mut discarded[..len])?;
        }
        Ok(())
    }

    /// Must be called before what was read is trusted. Stops early unless a checksum at the end has a say.
    pub fn finish(mut self) -> Result<()> {
        if self.stream.has_final_checksum() {
            self.skip_to(self.chunk.decoded_len)?;
        }
        if self.position >= self.chunk.decoded_len && self.read_some(&mut [0])? != 0 {
            let cause = format!("it decodes to more than the expected {} bytes", self.chunk.decoded_len);
            return Err(self.chunk.blame(Error::corrupt(cause)));
        }
        Ok(())
    }

    fn read_some(&mut self, output: &mut [u8]) -> Result<usize> {
        let context = self.chunk.object.context();
        context.check_interrupt()?;
        let len = context.stats().decode_time.time(|| self.stream.read(output));
        // The reader beneath gives our own errors, so any other is the decoder's complaint about the data.
        let blame = |error: io::Error| self.chunk.blame(error.downcast::<Error>().unwrap_or_else(Error::corrupt));
        let len = len.map_err(blame)?;
        context.stats().bytes_decoded.add(len as u64);
        self.position += len as u64;
        Ok(len)
    }
}
