//! Compressors and filters, and chains of them.

mod bitshuffle;
mod blosc;
mod bzip2;
mod deflate;
mod fletcher32;
mod lz4;
mod lzf;
mod scratch;
mod shuffle;
mod stream;
mod zstd;

use std::fmt::Debug;
use std::sync::Arc;

pub use self::bzip2::Bzip2;
pub use self::zstd::{Zstd, ZstdEncoder};
pub use bitshuffle::unshuffle_bits;
pub use blosc::{Blosc, Blosc2Frame, BloscEncoder, BloscHeader};
pub use deflate::Deflate;
pub use fletcher32::Fletcher32;
pub use lz4::{Lz4Block, Lz4Frame};
pub use lzf::Lzf;
pub use scratch::with_scratch;
pub use shuffle::Shuffle;
pub(crate) use shuffle::unshuffle;
pub use stream::{DecodedReader, Stream};

use crate::model::Buffer;
use crate::storage::RangeReader;
use crate::{Error, ErrorKind, Result};

/// Codecs in the order in which they decode: the reverse of the order in which they were applied.
pub type Chain = Arc<[Arc<dyn Codec>]>;

/// One step from stored bytes towards elements.
pub trait Codec: Debug + Send + Sync {
    /// Decodes all of `input` to the start of `output`, and returns the length. More than fits is an error.
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize>;

    /// The longest that `decoded_len` bytes can be once encoded. It sizes the buffer between two codecs.
    fn max_encoded_len(&self, decoded_len: u64) -> u64 {
        decoded_len.saturating_add(decoded_len / 4 + 4096)
    }

    /// The element size, if this is the byte shuffle. The engine then undoes it only for the elements it needs.
    fn shuffle_width(&self) -> Option<usize> {
        None
    }

    /// Whether [`Self::stream`] works.
    fn can_stream(&self) -> bool {
        false
    }

    /// Decodes a part at a time, in memory that does not follow the length.
    fn stream(&self, _input: RangeReader) -> Result<Box<dyn Stream>> {
        Err(Error::internal(format_args!("{self:?} cannot stream")))
    }
}

/// A compressor with its settings.
pub trait Encoder: Debug + Send + Sync {
    /// Replaces the content of `output` with all of `input`, encoded.
    fn encode(&self, input: &[u8], output: &mut Vec<u8>) -> Result<()>;
}

/// Runs `codecs` on `input`, which must fill `output` exactly. `between` is scratch space.
pub fn decode(codecs: &[Arc<dyn Codec>], input: &[u8], output: &mut [u8], between: &mut [Buffer; 2]) -> Result<()> {
    let [mut previous, mut next] = between.each_mut();
    let mut len = input.len();
    for (n, codec) in codecs.iter().enumerate() {
        let input = if n == 0 { input } else { &previous[..len] };
        let room = match &codecs[n + 1..] {
            [] => &mut *output,
            later => next.scratch(later.iter().rfold(output.len() as u64, |len, codec| codec.max_encoded_len(len)))?,
        };
        len = codec.decode(input, room)?;
        std::mem::swap(&mut previous, &mut next);
    }
    if len != output.len() {
        return Err(wrong_length(len as u64, output.len() as u64));
    }
    if codecs.is_empty() {
        output.copy_from_slice(input);
    }
    Ok(())
}

/// The first `len` bytes of a codec's output, or the error for data that decodes to more than it should.
pub fn room_for(output: &mut [u8], len: usize) -> Result<&mut [u8]> {
    let room = output.len();
    output.get_mut(..len).ok_or_else(|| wrong_length(len as u64, room as u64))
}

fn wrong_length(found: u64, expected: u64) -> Error {
    Error::corrupt(format_args!("it decodes to {found} bytes, but {expected} are expected"))
}

fn too_long(codec: &str, room: usize) -> Error {
    Error::corrupt(format_args!("the {codec} data decodes to more than {room} bytes"))
}

/// Empties `output`, and gives it the capacity for `len` bytes.
fn make_room(output: &mut Vec<u8>, len: usize) -> Result<()> {
    output.clear();
    output.try_reserve(len).map_err(|_| Error::new(ErrorKind::OutOfMemory, format_args!("cannot allocate {len} bytes")))
}
