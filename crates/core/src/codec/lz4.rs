//! LZ4 blocks and frames.

use std::cell::RefCell;
use std::ffi::{CStr, c_int};
use std::io::{self, BufRead, Read};
use std::ptr;

use lz4_sys::{LZ4F_VERSION, LZ4FDecompressionContext};

use super::{Codec, Stream};
use crate::storage::RangeReader;
use crate::{Error, ErrorKind, Result};

/// The flags in a frame's fifth byte that announce checksums of the blocks and of the content.
const HAS_CHECKSUMS: u8 = 1 << 4 | 1 << 2;

thread_local! {
    static DECOMPRESSOR: RefCell<Result<Decompressor>> = RefCell::new(Decompressor::new());
}

/// One block in LZ4's raw format. It has no checksum.
#[derive(Clone, Copy, Debug)]
pub struct Lz4Block;

impl Codec for Lz4Block {
    fn decode(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        let bad = || Error::corrupt("the lz4 data is damaged");
        let (len, room) = c_int::try_from(input.len()).ok().zip(c_int::try_from(output.len()).ok()).ok_or_else(bad)?;
        // SAFETY: each pointer comes with its buffer's length, and this function keeps within both for any input.
        let len = unsafe { lz4_sys::LZ4_decompress_safe(input.as_ptr().cast(), output.as_mut_ptr().cast(), len, room) };
        usize::try_from(len).map_err(|_| bad())
    }
}

/// LZ4 frames. Checksums are verified if there are any.
#[derive(Clone, Copy, Debug)]
pub struct Lz4Frame;

impl Codec for Lz4Frame {
    fn decode(&self, mut input: &[u8], output: &mut [u8]) -> Result<usize> {
        DECOMPRESSOR.with_borrow_mut(|decompressor| {
            let decompressor = decompressor.as_mut().map_err(|error| error.clone())?;
            decompressor.reset();
            let mut len = 0;
            while let written @ 1.. = decompressor.read(&mut input, &mut output[len..])? {
                len += written;
            }
            if decompressor.read(&mut input, &mut [0])? != 0 {
                return Err(super::too_long("lz4", output.len()));
            }
            Ok(len)
        })
    }

    fn can_stream(&self) -> bool {
        true
    }

    fn stream(&self, mut input: RangeReader) -> Result<Box<dyn Stream>> {
        let has_checksum = !matches!(input.fill_buf()?, [4, 0x22, 0x4D, 0x18, flags, ..] if flags & HAS_CHECKSUMS == 0);
        Ok(Box::new(Lz4Stream { decompressor: Decompressor::new()?, input, has_checksum }))
    }
}

struct Decompressor {
    context: LZ4FDecompressionContext,
    is_in_frame: bool,
}

impl Decompressor {
    fn new() -> Result<Self> {
        let mut context = LZ4FDecompressionContext(ptr::null_mut());
        // SAFETY: the call only writes the pointer, which stays null on failure.
        unsafe { lz4_sys::LZ4F_createDecompressionContext(&mut context, LZ4F_VERSION) };
        if context.0.is_null() {
            return Err(Error::new(ErrorKind::OutOfMemory, "cannot allocate an lz4 decoder"));
        }
        Ok(Self { context, is_in_frame: false })
    }

    fn reset(&mut self) {
        // SAFETY: the context is live, and borrowed exclusively.
        unsafe { lz4_sys::LZ4F_resetDecompressionContext(self.context) };
        self.is_in_frame = false;
    }

    /// Decodes some bytes. None means that `input` has ended after a whole frame, or that `output` is empty.
    fn read(&mut self, input: &mut impl BufRead, output: &mut [u8]) -> Result<usize> {
        while !output.is_empty() {
            let stored = input.fill_buf()?;
            if stored.is_empty() && !self.is_in_frame {
                break;
            }
            let (mut taken, mut written) = (stored.len(), output.len());
            // SAFETY: each pointer comes with its slice's length, and without options neither is kept after the call.
            let wanted = unsafe {
                let (from, to) = (stored.as_ptr(), output.as_mut_ptr());
                lz4_sys::LZ4F_decompress(self.context, to, &mut written, from, &mut taken, ptr::null())
            };
            self.is_in_frame = checked(wanted)? != 0;
            input.consume(taken);
            match (taken, written) {
                (0, 0) => return Err(Error::corrupt("the lz4 data is cut short")),
                (_, 0) => {}
                _ => return Ok(written),
            }
        }
        Ok(0)
    }
}

impl Drop for Decompressor {
    fn drop(&mut self) {
        // SAFETY: the context is live, and is not used again.
        unsafe { lz4_sys::LZ4F_freeDecompressionContext(self.context) };
    }
}

fn checked(code: usize) -> Result<usize> {
    // SAFETY: both calls take any code, and the name is a static C string.
    let name = unsafe { (lz4_sys::LZ4F_isError(code) != 0).then(|| CStr::from_ptr(lz4_sys::LZ4F_getErrorName(code))) };
    name.map_or(Ok(code), |name| Err(Error::corrupt(format!("the lz4 data is damaged: {}", name.to_string_lossy()))))
}

struct Lz4Stream {
    decompressor: Decompressor,
    input: RangeReader,
    has_checksum: bool,
}

impl Read for Lz4Stream {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        Ok(self.decompressor.read(&mut self.input, output)?)
    }
}

impl Stream for Lz4Stream {
    fn has_final_checksum(&self) -> bool {
        self.has_checksum
    }
}
