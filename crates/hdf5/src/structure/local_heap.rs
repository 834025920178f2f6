//! Local heaps, which hold the names in an old group and those of external files.

use std::sync::Arc;

use bytes::Bytes;
use hyperslab_core::Result;

use crate::cache::Weigh;
use crate::cursor::{before_nul, damaged};
use crate::file::File;

const WHAT: &str = "local heap";

pub struct LocalHeap(Bytes);

impl Weigh for LocalHeap {
    fn weight(&self) -> usize {
        self.0.len()
    }
}

impl LocalHeap {
    pub async fn read(file: &File, address: u64) -> Result<Arc<Self>> {
        let load = async {
            let widths = file.widths();
            let prefix = file.read(address, (8 + 2 * widths.length + widths.address) as u64).await?;
            let mut cursor = file.cursor(&prefix, WHAT);
            cursor.signature(b"HEAP")?.version(0..=0)?;
            let (len, data) = (cursor.skip(3)?.length()?, cursor.skip(widths.length)?.address()?);
            Ok(Self(file.complete(data, &[], len).await?))
        };
        file.cached(address, 0, load).await
    }

    pub fn text(&self, offset: u64) -> Result<&[u8]> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.0.get(offset..));
        rest.map(before_nul).ok_or_else(|| damaged(WHAT, "a name lies outside it"))
    }
}
