//! One LZ4 frame of independent blocks, with its content size and checksum.

use std::ffi::c_int;
use std::hash::Hasher;

use hyperslab_core::Result;
use twox_hash::XxHash32;

use super::Frame;

pub(super) const BLOCK_LEN: usize = 1 << 20;
const MAGIC: [u8; 4] = [0x04, 0x22, 0x4D, 0x18];
/// Version 1, independent blocks, a content size and a content checksum; then blocks of up to 1 MiB.
const FLAGS: [u8; 2] = [0b0110_1100, 6 << 4];
/// In a block's length: its bytes are not compressed.
const PLAIN: u32 = 1 << 31;
const END_MARK: [u8; 4] = [0; 4];

/// Packs one block.
pub(super) fn pack(segment: &[u8], packed: &mut Vec<u8>) -> Result<()> {
    // With less room than the worst case, the library takes a slower path.
    packed.resize(4 + segment.len() + segment.len() / 255 + 16, 0);
    let (prefix, room) = packed.split_at_mut(4);
    let (from, to) = (segment.as_ptr().cast(), room.as_mut_ptr().cast());
    // SAFETY: each pointer comes with its slice's length, which is near `BLOCK_LEN` at most.
    let len = unsafe { lz4_sys::LZ4_compress_default(from, to, segment.len() as c_int, room.len() as c_int) };
    let (len, flag) = match usize::try_from(len) {
        Ok(len @ 1..) if len < segment.len() => (len, 0),
        _ => {
            room[..segment.len()].copy_from_slice(segment);
            (segment.len(), PLAIN)
        }
    };
    prefix.copy_from_slice(&(len as u32 | flag).to_le_bytes());
    packed.truncate(4 + len);
    Ok(())
}

#[derive(Default)]
pub(super) struct Lz4Frame {
    checksum: XxHash32,
}

impl Frame for Lz4Frame {
    fn join<'a>(&'a mut self, segment: &[u8], packed: &'a [u8]) -> Result<&'a [u8]> {
        self.checksum.write(segment);
        Ok(packed)
    }

    fn trailer(&self) -> Vec<u8> {
        [END_MARK, self.checksum.finish_32().to_le_bytes()].concat()
    }

    fn longest_header(&self) -> usize {
        MAGIC.len() + FLAGS.len() + size_of::<u64>() + 1
    }

    fn header(&self, len: u64, _: Option<usize>) -> Result<Vec<u8>> {
        let descriptor = [&FLAGS[..], &len.to_le_bytes()].concat();
        Ok([&MAGIC[..], &descriptor, &[(XxHash32::oneshot(0, &descriptor) >> 8) as u8]].concat())
    }
}
