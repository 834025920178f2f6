//! Zeroed, aligned memory whose allocation can fail without ending the process.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use super::HUGE_PAGE;
use crate::{Error, ErrorKind, Result};

/// Bytes that are aligned for every element type.
pub struct Buffer {
    memory: Memory,
    len: usize,
}

enum Memory {
    Heap(Vec<u128>),
    Mapped(MmapMut),
}

impl Buffer {
    /// `len` zero bytes, or an [`ErrorKind::OutOfMemory`] error.
    pub fn zeroed(len: u64) -> Result<Self> {
        let refused = || Error::new(ErrorKind::OutOfMemory, format_args!("cannot allocate {len} bytes"));
        let len = isize::try_from(len).map_err(|_| refused())? as usize;
        if len < HUGE_PAGE {
            return Ok(Self { memory: Memory::Heap(vec![0; len.div_ceil(size_of::<u128>())]), len });
        }
        // Linux aligns a mapping to huge pages when its length is a whole number of them.
        let map = MmapMut::map_anon(len.next_multiple_of(HUGE_PAGE)).map_err(|_| refused())?;
        // The end gets a huge page too, unless that wastes over an eighth of the length.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, 0, map.len().min(len + len / 8));
        Ok(Self { memory: Memory::Mapped(map), len })
    }

    /// A copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::zeroed(bytes.len() as u64)?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }

    /// The first `len` bytes as scratch space, with any content. Grows the buffer if it is too short.
    pub fn scratch(&mut self, len: u64) -> Result<&mut [u8]> {
        if len > self.len as u64 {
            *self = Self::default();
            *self = Self::zeroed(len.saturating_add((len / 4).min(1 << 20)))?;
        }
        Ok(&mut self[..len as usize])
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self { memory: Memory::Heap(Vec::new()), len: 0 }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Heap(words) => &bytemuck::cast_slice(words)[..self.len],
            Memory::Mapped(map) => &map[..self.len],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Heap(words) => &mut bytemuck::cast_slice_mut(words)[..self.len],
            Memory::Mapped(map) => &mut map[..self.len],
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}
