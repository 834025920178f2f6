//! One Zstandard frame (RFC 8878) from segments, with its content size and checksum.

use std::cell::RefCell;
use std::hash::Hasher;
use std::ptr::NonNull;

use hyperslab_core::{Error, Result};
use twox_hash::XxHash64;
use zstd::zstd_safe::zstd_sys::ZSTD_cParameter::{self, *};
use zstd::zstd_safe::zstd_sys::{self as sys, ZSTD_CCtx, ZSTD_EndDirective, ZSTD_ResetDirective};
use zstd::zstd_safe::{compress_bound, get_error_name};

use super::Frame;

const MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
/// A content size of eight bytes, and a checksum.
const DESCRIPTOR: u8 = 0b1100_0100;
/// That of level 3.
const WINDOW_LOG: u8 = 21;
/// What the library puts ahead of the blocks when it states no size: the magic, a descriptor of 0, and the window.
const BARE_HEADER_LEN: usize = 6;
const EMPTY_LAST_BLOCK: [u8; 3] = [1, 0, 0];
const RUN_BLOCK: u32 = 1;

unsafe extern "C" {
    /// Blocks may refer to the three latest offsets, which a segment cannot know. This makes the compressor forget the
    /// three that a frame starts with. The library calls it for the same purpose when it compresses on several threads.
    ///
    /// No public call does this. zstd-sys links the library statically, so a version without it fails to link, and the
    /// test below fails if its meaning changes.
    fn ZSTD_invalidateRepCodes(context: *mut ZSTD_CCtx);
}

/// The library's settings beside level 3, which strax uses.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tuning(&'static [(ZSTD_cParameter, i32)]);

/// Faster than level 3, the fastest first. The first suits noisy waveforms; the second, XENON1T records.
const SHORTCUTS: [Tuning; 2] = [
    Tuning(&[(ZSTD_c_strategy, 1), (ZSTD_c_minMatch, 6), (ZSTD_c_hashLog, 16)]),
    Tuning(&[(ZSTD_c_strategy, 2), (ZSTD_c_minMatch, 7), (ZSTD_c_hashLog, 17), (ZSTD_c_chainLog, 12)]),
];

/// Picks the fastest settings that stay close to the size of level 3, by trying them on a sample now and then.
#[derive(Default)]
pub(crate) struct Tuner {
    tuning: Tuning,
    until_next_trial: usize,
}

impl Tuner {
    /// On less, small hash tables look better than they are.
    const SAMPLE_LEN: usize = 2 << 20;
    const TRIAL_EVERY: usize = 192 << 20;
    /// This leaves a margin to the 3% that a store may grow by.
    const MOST_GROWTH: f64 = 1.018;

    pub(crate) fn tuning_for(&mut self, segment: &[u8]) -> Result<Tuning> {
        self.until_next_trial = self.until_next_trial.saturating_sub(segment.len());
        if self.until_next_trial > 0 {
            return Ok(self.tuning);
        }
        self.tuning = Tuning::default();
        if let Some(sample) = segment.get(..Self::SAMPLE_LEN) {
            let mut packed = Vec::new();
            let mut packed_len = |tuning| pack(sample, tuning, &mut packed).map(|()| packed.len() as f64);
            let most = packed_len(self.tuning)? * Self::MOST_GROWTH;
            let good = SHORTCUTS.into_iter().find(|tuning| packed_len(*tuning).is_ok_and(|len| len <= most));
            (self.tuning, self.until_next_trial) = (good.unwrap_or_default(), Self::TRIAL_EVERY);
        }
        Ok(self.tuning)
    }
}

/// Each segment starts with no history. At 8 MiB that costs under 0.4% in size, and at 2 MiB up to 1.4%.
pub(super) fn segment_len(memory: u64) -> usize {
    (memory / 32).clamp(2 << 20, 8 << 20) as usize
}

struct Packer(NonNull<ZSTD_CCtx>);

thread_local! {
    // SAFETY: creating a context has no precondition.
    static PACKER: RefCell<Option<Packer>> = RefCell::new(NonNull::new(unsafe { sys::ZSTD_createCCtx() }).map(Packer));
}

impl Packer {
    /// Starts a frame of `len` bytes that relies on nothing before it.
    fn begin(&mut self, len: usize, tuning: Tuning) -> Result<()> {
        let context = self.0.as_ptr();
        let shared = [(ZSTD_c_compressionLevel, 3), (ZSTD_c_windowLog, WINDOW_LOG.into()), (ZSTD_c_contentSizeFlag, 0)];
        // SAFETY: the context is live, and borrowed exclusively.
        unsafe {
            checked(sys::ZSTD_CCtx_reset(context, ZSTD_ResetDirective::ZSTD_reset_session_and_parameters))?;
            for (parameter, value) in shared.iter().chain(tuning.0) {
                checked(sys::ZSTD_CCtx_setParameter(context, *parameter, *value))?;
            }
            checked(sys::ZSTD_CCtx_setPledgedSrcSize(context, len as u64))?;
        }
        self.compress(&[], &mut Vec::new(), ZSTD_EndDirective::ZSTD_e_continue)?;
        // SAFETY: the call before has set up the state that this one changes.
        unsafe { ZSTD_invalidateRepCodes(context) };
        Ok(())
    }

    /// Fills the capacity of `output`, and returns how much did not fit.
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>, directive: ZSTD_EndDirective) -> Result<usize> {
        let mut from = sys::ZSTD_inBuffer { src: input.as_ptr().cast(), size: input.len(), pos: 0 };
        let mut to = sys::ZSTD_outBuffer { dst: output.as_mut_ptr().cast(), size: output.capacity(), pos: 0 };
        // SAFETY: both buffers have the lengths given, and the library has written the first `pos` bytes of the output.
        unsafe {
            let left = checked(sys::ZSTD_compressStream2(self.0.as_ptr(), &mut to, &mut from, directive))?;
            output.set_len(to.pos);
            Ok(left)
        }
    }
}

impl Drop for Packer {
    fn drop(&mut self) {
        // SAFETY: the context is live, and is not used again.
        unsafe { sys::ZSTD_freeCCtx(self.0.as_ptr()) };
    }
}

fn checked(code: usize) -> Result<usize> {
    // SAFETY: it takes any code.
    let is_error = unsafe { sys::ZSTD_isError(code) } != 0;
    if is_error { Err(Error::internal(format_args!("zstd: {}", get_error_name(code)))) } else { Ok(code) }
}

/// Packs a bare header, and blocks of which none is marked as the last.
pub(super) fn pack(segment: &[u8], tuning: Tuning, packed: &mut Vec<u8>) -> Result<()> {
    let unexpected = || Error::internal("zstd did not write the expected frame");
    packed.clear();
    packed.reserve(compress_bound(segment.len()));
    let left = PACKER.with_borrow_mut(|packer| {
        let packer = packer.as_mut().ok_or_else(unexpected)?;
        packer.begin(segment.len(), tuning)?;
        packer.compress(segment, packed, ZSTD_EndDirective::ZSTD_e_end)
    })?;
    if left != 0 || packed.get(MAGIC.len()) != Some(&0) {
        return Err(unexpected());
    }
    let mut at = BARE_HEADER_LEN;
    while let Some([low, middle, high]) = packed.get_mut(at..at + 3) {
        *low &= !1;
        let header = u32::from_le_bytes([*low, *middle, *high, 0]);
        at += 3 + if header >> 1 & 3 == RUN_BLOCK { 1 } else { header as usize >> 3 };
    }
    if at == packed.len() { Ok(()) } else { Err(unexpected()) }
}

#[derive(Default)]
pub(super) struct ZstdFrame {
    checksum: XxHash64,
}

impl Frame for ZstdFrame {
    fn join<'a>(&'a mut self, segment: &[u8], packed: &'a [u8]) -> Result<&'a [u8]> {
        self.checksum.write(segment);
        Ok(&packed[BARE_HEADER_LEN..])
    }

    fn trailer(&self) -> Vec<u8> {
        [&EMPTY_LAST_BLOCK[..], &(self.checksum.finish() as u32).to_le_bytes()].concat()
    }

    fn longest_header(&self) -> usize {
        BARE_HEADER_LEN + size_of::<u64>()
    }

    fn header(&self, len: u64, _: Option<usize>) -> Result<Vec<u8>> {
        Ok([&MAGIC[..], &[DESCRIPTOR, (WINDOW_LOG - 10) << 3], &len.to_le_bytes()].concat())
    }
}

#[cfg(test)]
mod tests {
    use hyperslab_core::codec::{Codec, Zstd};

    use super::*;

    /// Periods of 1, 4 and 8 are the offsets that a new frame would take for granted.
    #[test]
    fn a_segment_does_not_lean_on_the_offsets_before_it() {
        for tuning in SHORTCUTS.into_iter().chain([Tuning::default()]) {
            let periodic =
                |period: usize| (0..3000).map(|n| (n % period + n / 1000 * period) as u8).collect::<Vec<_>>();
            let segments = [37, 1, 29, 4, 31, 8, 1].map(periodic);
            let (expected, mut frame, mut packed) = (segments.concat(), ZstdFrame::default(), Vec::new());
            let mut file = frame.header(expected.len() as u64, None).unwrap();
            for segment in &segments {
                pack(segment, tuning, &mut packed).unwrap();
                file.extend(frame.join(segment, &packed).unwrap());
            }
            let mut decoded = vec![0; expected.len()];
            Zstd.decode(&[file, frame.trailer()].concat(), &mut decoded).unwrap();
            assert!(decoded == expected);
        }
    }
}
