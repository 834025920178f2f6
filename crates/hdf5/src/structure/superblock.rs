//! The superblock, which follows a user block of 0, 512, 1024, .. bytes.

use futures::future::try_join_all;
use hyperslab_core::storage::Object;
use hyperslab_core::{Error, Result};

use crate::cursor::{Cursor, Widths};

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// Enough for any version, with the widest addresses.
const LONGEST: u64 = 256;
const WRITING: u8 = 0x01;
const SWMR: u8 = 0x04;

pub struct Superblock {
    /// The offset from which addresses count.
    pub base: u64,
    pub widths: Widths,
    pub root: u64,
    pub extension: Option<u64>,
    /// The driver information block, which newer versions have in their extension.
    pub driver: Option<u64>,
    pub writer: Writer,
    /// Whether the file ends before the end that it states.
    is_short: bool,
}

/// How the last writer has left the file.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Closed,
    /// Open for SWMR, which orders its writes so that the file is sound at every moment.
    Ordered,
    /// Not closed, but it has not grown since it was flushed.
    Flushed,
    /// Not closed, and perhaps in any state.
    Unflushed,
}

impl Superblock {
    pub async fn find(object: &Object) -> Result<Option<Self>> {
        let offsets = std::iter::once(0).chain((9..63).map(|power| 1 << power));
        let (near, far): (Vec<u64>, Vec<u64>) =
            offsets.take_while(|offset| *offset < object.len()).partition(|offset| *offset < Object::HEAD_LEN);
        // From a server, the near offsets came with the opening, and the far ones take one round together.
        for offset in near {
            let bytes = object.read_up_to(offset, LONGEST).await?;
            if bytes.starts_with(SIGNATURE) {
                return Self::parse(&bytes, offset, object.len()).map(Some);
            }
        }
        let starts = try_join_all(far.iter().map(|at| object.fetch(*at..object.len().min(at + LONGEST)))).await?;
        let found = starts.iter().zip(far).find(|(bytes, _)| bytes.starts_with(SIGNATURE));
        found.map(|(bytes, offset)| Self::parse(bytes, offset, object.len())).transpose()
    }

    /// Addresses count from `base`, as in libhdf5: the stored base address is stale when a user block was added later.
    fn parse(bytes: &[u8], base: u64, file_len: u64) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, Widths::default(), "superblock");
        let version = cursor.signature(SIGNATURE)?.version(0..=3)?;
        cursor.skip(if version < 2 { 4 } else { 0 })?;
        let widths = Widths { address: cursor.size(1)?, length: cursor.size(1)? };
        if ![widths.address, widths.length].iter().all(|width| matches!(width, 2 | 4 | 8 | 16 | 32)) {
            return Err(cursor.damaged("addresses and lengths must take 2, 4, 8, 16 or 32 bytes"));
        }
        cursor.widths = widths;
        let flags = cursor.skip(if version < 2 { 5 } else { 0 })?.u8()?;
        let stored_base = cursor.skip([3, 7, 0, 0][usize::from(version)])?.optional_address()?.unwrap_or(0);
        let (extension, end) = (cursor.optional_address()?.filter(|_| version >= 2), cursor.optional_address()?);
        let end = end.map_or(u64::MAX, |end| end.saturating_sub(stored_base).saturating_add(base));
        let driver = if version < 2 { cursor.optional_address()? } else { None };
        let root = cursor.skip(if version < 2 { widths.length } else { 0 })?.address()?;
        if version >= 2 {
            cursor.checksum()?;
        }
        let writer = Writer::of(version, flags, file_len > end);
        Ok(Self { base, widths, root, extension, driver, writer, is_short: file_len < end })
    }

    /// Fails if the file goes on in other files, given the bytes from the name of its driver on.
    pub fn check_whole(&self, driver: &[u8]) -> Result<()> {
        if self.is_short || driver.starts_with(b"NCSAmult") {
            return Err(Error::unsupported("one part of a file that the family or multi driver has split"));
        }
        Ok(())
    }
}

impl Writer {
    /// libhdf5 sets the flags in every version, but obeys them only in version 3: older files that were flushed and
    /// never closed are in wide use. HDF5 1.6 left the two lowest bits set in all its files.
    fn of(version: u8, flags: u8, has_grown: bool) -> Self {
        match version {
            3 if flags & SWMR != 0 => Self::Ordered,
            3 if flags & WRITING != 0 => Self::Unflushed,
            _ if flags != WRITING => Self::Closed,
            _ if has_grown => Self::Unflushed,
            _ => Self::Flushed,
        }
    }
}
