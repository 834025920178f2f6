//! Reads little-endian fields from a structure, and never past its end.

use std::fmt::Display;

pub use hyperslab_core::text::name_text;
use hyperslab_core::{Error, Result};
use rust_hdf5::format::checksum::checksum_metadata;

/// How many bytes a file gives to each address and each length.
#[derive(Clone, Copy, Debug, Default)]
pub struct Widths {
    pub address: usize,
    pub length: usize,
}

#[derive(Clone)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
    pub widths: Widths,
    /// The structure's name, for errors.
    what: &'static str,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], widths: Widths, what: &'static str) -> Self {
        Self { bytes, position: 0, widths, what }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    #[cold]
    pub fn damaged(&self, why: impl Display) -> Error {
        damaged(self.what, why)
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let taken = self.rest().get(..len).ok_or_else(|| self.damaged("it ends too early"))?;
        self.position += len;
        Ok(taken)
    }

    #[inline]
    pub fn skip(&mut self, len: usize) -> Result<&mut Self> {
        self.take(len)?;
        Ok(self)
    }

    /// An unsigned number of any width, which must fit in 64 bits.
    #[inline]
    pub fn uint(&mut self, width: usize) -> Result<u64> {
        let (low, high) = self.take(width)?.split_at(width.min(8));
        if high.iter().any(|byte| *byte != 0) {
            return Err(self.damaged("a number does not fit in 64 bits"));
        }
        Ok(little_endian(low))
    }

    /// Like [`Self::uint`], with `None` for all ones: an undefined address, or an unlimited length.
    #[inline]
    pub fn optional(&mut self, width: usize) -> Result<Option<u64>> {
        if self.clone().take(width)?.iter().all(|byte| *byte == 0xff) {
            return self.skip(width).map(|_| None);
        }
        self.uint(width).map(Some)
    }

    /// A length or a count in memory.
    #[inline]
    pub fn size(&mut self, width: usize) -> Result<usize> {
        usize::try_from(self.uint(width)?).map_err(|_| self.damaged("a size is too large"))
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn u16(&mut self) -> Result<u16> {
        Ok(self.uint(2)? as u16)
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.uint(4)? as u32)
    }

    pub fn length(&mut self) -> Result<u64> {
        self.uint(self.widths.length)
    }

    #[inline]
    pub fn optional_address(&mut self) -> Result<Option<u64>> {
        self.optional(self.widths.address)
    }

    #[inline]
    pub fn address(&mut self) -> Result<u64> {
        self.optional_address()?.ok_or_else(|| self.damaged("an address is undefined"))
    }

    /// Bytes that follow their count, which is `width` bytes wide.
    #[inline]
    pub fn counted(&mut self, width: usize) -> Result<&'a [u8]> {
        let len = self.size(width)?;
        self.take(len)
    }

    /// Text that ends with a NUL, and is padded to a multiple of `alignment`.
    pub fn text(&mut self, alignment: usize) -> Result<&'a [u8]> {
        let text = before_nul(self.rest());
        self.skip((text.len() + 1).next_multiple_of(alignment))?;
        Ok(text)
    }

    /// `count` items. Nothing is allocated ahead, so a wrong count only runs into the structure's end.
    pub fn repeat<T>(&mut self, count: usize, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..count).map(|_| item(self)).collect()
    }

    #[inline]
    pub fn signature(&mut self, expected: &[u8]) -> Result<&mut Self> {
        if self.take(expected.len())? != expected {
            return Err(self.damaged("its signature is missing"));
        }
        Ok(self)
    }

    #[inline]
    pub fn version(&mut self, known: std::ops::RangeInclusive<u8>) -> Result<u8> {
        match self.u8()? {
            version if known.contains(&version) => Ok(version),
            version => Err(Error::unsupported(format_args!("version {version} of the {}", self.what))),
        }
    }

    /// A byte of flags. One that is not `known` could change what all the rest means.
    pub fn flags(&mut self, known: u8) -> Result<u8> {
        match self.u8()? {
            flags if flags & !known == 0 => Ok(flags),
            flags => Err(Error::unsupported(format_args!("flags {:#04x} of the {}", flags & !known, self.what))),
        }
    }

    /// Verifies the checksum that comes next, which covers everything before it.
    pub fn checksum(&mut self) -> Result<()> {
        let covered = &self.bytes[..self.position];
        verify_checksum(self.what, covered, self.u32()?)
    }
}

/// A build for fuzzing accepts any checksum, so that damage reaches the code behind it.
pub fn verify_checksum(what: &str, covered: &[u8], stored: u32) -> Result<()> {
    if !cfg!(fuzzing) && stored != lookup3(covered) {
        return Err(damaged(what, "its checksum does not match"));
    }
    Ok(())
}

pub fn damaged(what: &str, why: impl Display) -> Error {
    Error::corrupt(format_args!("damaged {what}: {why}"))
}

/// The hash that serves for checksums and for the indexes of names.
pub fn lookup3(bytes: &[u8]) -> u32 {
    checksum_metadata(bytes)
}

/// The number in up to eight bytes.
#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte)),
    }
}

/// The bytes that the format gives to a number that can be as large as `most`.
pub fn width_for(most: u64) -> usize {
    most.checked_ilog2().unwrap_or(0) as usize / 8 + 1
}

pub fn before_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len())]
}
