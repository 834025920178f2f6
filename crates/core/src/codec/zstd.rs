//! Zstandard.

use std::cell::RefCell;
use std::io::{self, BufRead, Read};

use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

use super::{Codec, Encoder, Stream};
use crate::storage::RangeReader;
use crate::{Error, Result};

/// The flag in a frame's fifth byte that announces a checksum.
const HAS_CHECKSUM: u8 = 1 << 2;

thread_local! {
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

/// Zstandard frames. A checksum is verified if there is one.
#[derive(Clone, Copy, Debug)]
pub struct Zstd;

impl Codec for Zstd {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        if let Ok(Some(len)) = zstd_safe::get_frame_content_size(input) {
            super::room_for(output, usize::try_from(len).unwrap_or(usize::MAX))?;
        }
        DECOMPRESSOR
            .with_borrow_mut(|decompressor| decompressor.decompress(output, input))
            .map_err(|code| damaged(zstd_safe::get_error_name(code)))
    }

    fn can_stream(&self) -> bool {
        true
    }

    fn stream(&self, mut input: RangeReader) -> Result<Box<dyn Stream>> {
        let has_checksum =
            !matches!(input.fill_buf()?, [0x28, 0xB5, 0x2F, 0xFD, flags, ..] if flags & HAS_CHECKSUM == 0);
        Ok(Box::new(ZstdStream { decoder: zstd::Decoder::with_buffer(input)?, has_checksum }))
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("the zstd data is damaged: {cause}"))
}

struct ZstdStream {
    decoder: zstd::Decoder<'static, RangeReader>,
    has_checksum: bool,
}

impl Read for ZstdStream {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        Ok(self.decoder.read(output).map_err(|error| error.downcast::<Error>().unwrap_or_else(damaged))?)
    }
}

impl Stream for ZstdStream {
    fn has_final_checksum(&self) -> bool {
        self.has_checksum
    }
}

/// Writes one frame that states its content size.
#[derive(Clone, Copy, Debug)]
pub struct ZstdEncoder {
    /// Higher is smaller and slower. The library's default is 3.
    pub level: i32,
    /// Whether the frame ends in a checksum.
    pub checksum: bool,
}

impl Encoder for ZstdEncoder {
    fn encode(&self, input: &[u8], output: &mut Vec<u8>) -> Result<()> {
        super::make_room(output, zstd_safe::compress_bound(input.len()))?;
        let encoded = COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_parameter(CParameter::CompressionLevel(self.level))?;
            compressor.set_parameter(CParameter::ChecksumFlag(self.checksum))?;
            compressor.compress2(output, input)
        });
        encoded.map(drop).map_err(|code| Error::internal(format_args!("zstd: {}", zstd_safe::get_error_name(code))))
    }
}
