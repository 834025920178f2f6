//! Codecs from bytes to bytes, by the names that Zarr and numcodecs give them.

use std::ffi::c_int;
use std::sync::Arc;

use hyperslab_core::codec::{Blosc, Bzip2, Codec, Deflate, Encoder, Fletcher32, Lz4Block, Shuffle, Zstd, room_for};
use hyperslab_core::{Error, Result};
use serde_json::Value;

use super::delta::Delta;
use super::json::bad;

/// The decoder for a codec, or `None` if it only rounds as it encodes.
pub(crate) fn decoder(name: &str, settings: &Value) -> Result<Option<Arc<dyn Codec>>> {
    let checksum = |name, sum, usual_place| {
        Arc::new(Checksum { name, sum, at_start: settings["location"].as_str().unwrap_or(usual_place) == "start" })
    };
    Ok(Some(match name.strip_prefix("numcodecs.").unwrap_or(name) {
        "zstd" => Arc::new(Zstd),
        "gzip" => Arc::new(Deflate::Gzip),
        "zlib" => Arc::new(Deflate::Zlib),
        "blosc" => Arc::new(Blosc),
        "lz4" => Arc::new(SizedLz4),
        "bz2" => Arc::new(Bzip2),
        "fletcher32" => Arc::new(Fletcher32),
        "crc32c" => checksum("crc32c", crc32c::crc32c as fn(&[u8]) -> u32, "end"),
        "crc32" => checksum("crc32", libdeflater::crc32, "start"),
        "adler32" => checksum("adler32", libdeflater::adler32, "start"),
        "shuffle" => {
            let width = settings.get("elementsize").map_or(Some(4), |width| u32::try_from(width.as_u64()?).ok());
            Arc::new(Shuffle(width.ok_or_else(|| bad("shuffle codec", settings))? as usize))
        }
        "delta" => Arc::new(Delta::new(settings, None)?),
        "bitround" => return Ok(None),
        "quantize" if settings["astype"].is_null() || settings["astype"] == settings["dtype"] => return Ok(None),
        _ => return Err(Error::unsupported(format_args!("the codec {name:?}"))),
    }))
}

/// Verifies and removes four bytes before or after the data.
struct Checksum {
    name: &'static str,
    sum: fn(&[u8]) -> u32,
    at_start: bool,
}

impl std::fmt::Debug for Checksum {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at the {}", self.name, if self.at_start { "start" } else { "end" })
    }
}

impl Codec for Checksum {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let parts =
            if self.at_start { input.split_first_chunk().map(|(a, b)| (b, a)) } else { input.split_last_chunk() };
        let Some((data, _)) = parts.filter(|(data, sum)| (self.sum)(data) == u32::from_le_bytes(**sum)) else {
            return Err(Error::corrupt(format_args!("the {} checksum does not match", self.name)));
        };
        room_for(output, data.len())?.copy_from_slice(data);
        Ok(data.len())
    }

    fn max_encoded_len(&self, decoded_len: u64) -> u64 {
        decoded_len.saturating_add(4)
    }
}

/// numcodecs' LZ4: the decoded length in four bytes, and then one block.
#[derive(Debug)]
pub(crate) struct SizedLz4;

impl Codec for SizedLz4 {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let damaged = || Error::corrupt("the lz4 data is damaged");
        let (len, block) = input.split_first_chunk().ok_or_else(damaged)?;
        let output = room_for(output, u32::from_le_bytes(*len) as usize)?;
        if Lz4Block.decode(block, output)? == output.len() { Ok(output.len()) } else { Err(damaged()) }
    }
}

impl Encoder for SizedLz4 {
    fn encode(&self, input: &[u8], output: &mut Vec<u8>) -> Result<()> {
        let too_long = || Error::unsupported("an lz4 chunk of 2 GB or more");
        let len = c_int::try_from(input.len()).map_err(|_| too_long())?;
        let room = len.checked_add(len / 255 + 16).ok_or_else(too_long)?;
        output.resize(4 + room as usize, 0);
        output[..4].copy_from_slice(&len.to_le_bytes());
        // SAFETY: each pointer comes with its slice's length, and the library keeps within both.
        let written =
            unsafe { lz4_sys::LZ4_compress_default(input.as_ptr().cast(), output[4..].as_mut_ptr().cast(), len, room) };
        output.truncate(4 + written.max(0) as usize);
        if written > 0 { Ok(()) } else { Err(too_long()) }
    }
}
