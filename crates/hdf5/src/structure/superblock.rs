//! The superblock, which follows a user block of 0, 512, 1024, .. bytes.

use futures::future::try_join_all;
use hyperslab_core::storage::Object;
use hyperslab_core::{Error, Result};

use crate::cursor::{Cursor, Widths};

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// Enough for any version, with the widest addresses.
const LONGEST: u64 = 256;

pub struct Superblock {
    /// The offset from which addresses count.
    pub base: u64,
    pub widths: Widths,
    pub root: u64,
    pub extension: Option<u64>,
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

    /// The stored base address is passed over, as in libhdf5: it is stale when a user block was added later.
    fn parse(bytes: &[u8], base: u64, file_len: u64) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, Widths::default(), "superblock");
        let version = cursor.signature(SIGNATURE)?.version(0..=3)?;
        cursor.skip(if version < 2 { 4 } else { 0 })?;
        let widths = Widths { address: cursor.size(1)?, length: cursor.size(1)? };
        if ![widths.address, widths.length].iter().all(|width| matches!(width, 2 | 4 | 8 | 16 | 32)) {
            return Err(cursor.damaged("addresses and lengths must take 2, 4, 8, 16 or 32 bytes"));
        }
        cursor.widths = widths;
        if version >= 2 {
            let extension = cursor.skip(1 + widths.address)?.optional_address()?;
            let root = cursor.skip(widths.address)?.address()?;
            cursor.checksum()?;
            return Ok(Self { base, widths, root, extension });
        }
        let end = cursor.skip(if version == 0 { 9 } else { 13 } + 2 * widths.address)?.optional_address()?;
        if cursor.optional_address()?.is_some() && end.is_none_or(|end| end > file_len) {
            return Err(Error::unsupported("one part of a file that the family or multi driver has split"));
        }
        Ok(Self { base, widths, root: cursor.skip(widths.length)?.address()?, extension: None })
    }
}
