//! Memory between pages that cannot be touched, so that a C decoder which overruns a buffer is stopped at once.

use memmap2::MmapMut;

/// A multiple of any page size.
const FENCE: usize = 64 << 10;

pub struct Fenced(MmapMut);

impl Fenced {
    /// Room for `len` bytes, which is a multiple of 64 KiB.
    pub fn new(len: usize) -> Self {
        let mut map = MmapMut::map_anon(len + 2 * FENCE).unwrap();
        for start in [0, FENCE + len] {
            // SAFETY: the pages belong to the mapping, and no slice that is handed out covers them.
            assert_eq!(unsafe { libc::mprotect(map[start..].as_mut_ptr().cast(), FENCE, libc::PROT_NONE) }, 0);
        }
        Self(map)
    }

    /// `len` bytes that touch the first fence or the last.
    pub fn slice(&mut self, len: usize, at_start: bool) -> &mut [u8] {
        let end = self.0.len() - FENCE;
        let room = &mut self.0[FENCE..end];
        let start = if at_start { 0 } else { room.len() - len };
        &mut room[start..start + len]
    }
}
