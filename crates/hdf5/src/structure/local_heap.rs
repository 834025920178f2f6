//! Local heaps, which hold the names in an old group and those of external files.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyperslab_core::storage::Object;
use hyperslab_core::{Error, Result};

use crate::cache::Weigh;
use crate::cursor::{before_nul, damaged};
use crate::file::File;
use crate::limits;

const WHAT: &str = "local heap";
const PAGE_LEN: u64 = 2048;
/// A page is read with this much of the next, where its last name usually ends.
const OVERLAP: u64 = 256;
/// A search visits about this many pages, so shorter heaps are read whole.
const PAGED_FROM: u64 = 16 * PAGE_LEN;

pub enum LocalHeap {
    Whole(Bytes),
    Paged(Pages),
}

/// A heap on a disk, read as it is needed.
pub struct Pages {
    object: Object,
    start: u64,
    len: u64,
    pages: Vec<OnceLock<Vec<u8>>>,
    whole: OnceLock<Vec<u8>>,
}

impl Weigh for LocalHeap {
    fn weight(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Paged(pages) => pages.len as usize,
        }
    }
}

impl LocalHeap {
    pub async fn read(file: &File, address: u64) -> Result<Arc<Self>> {
        file.cached(address, 0, Self::load(file, address, false)).await
    }

    /// For looking up a few of its names.
    pub async fn for_search(file: &File, address: u64) -> Result<Arc<Self>> {
        let may_page = file.object.link().is_none();
        file.cached(address, may_page.into(), Self::load(file, address, may_page)).await
    }

    async fn load(file: &File, address: u64, may_page: bool) -> Result<Self> {
        let widths = file.widths();
        let prefix = file.read(address, (8 + 2 * widths.length + widths.address) as u64).await?;
        let mut cursor = file.cursor(&prefix, WHAT);
        cursor.signature(b"HEAP")?.version(0..=0)?;
        let (len, data) = (cursor.skip(3)?.length()?, cursor.skip(widths.length)?.address()?);
        if len < PAGED_FROM {
            return file.complete(data, &[], len).await.map(Self::Whole);
        }
        if !may_page || len > limits::STRUCTURE_LEN {
            return file.read(data, len).await.map(Self::Whole);
        }
        let (start, pages) = (file.range(data, len)?.start, vec![OnceLock::new(); len.div_ceil(PAGE_LEN) as usize]);
        Ok(Self::Paged(Pages { object: file.object.clone(), start, len, pages, whole: OnceLock::new() }))
    }

    pub fn text(&self, offset: u64) -> Result<&[u8]> {
        match self {
            Self::Whole(bytes) => text_in(bytes, offset),
            Self::Paged(pages) => pages.text(offset),
        }
    }
}

impl Pages {
    fn text(&self, offset: u64) -> Result<&[u8]> {
        let page = usize::try_from(offset / PAGE_LEN).ok().and_then(|n| self.pages.get(n)).ok_or_else(outside)?;
        let within = offset % PAGE_LEN;
        let page = self.read_once(page, offset - within, PAGE_LEN + OVERLAP)?;
        match text_in(page, within)? {
            text if within as usize + text.len() < page.len() => Ok(text),
            _ => text_in(self.read_once(&self.whole, 0, self.len)?, offset),
        }
    }

    fn read_once<'a>(&self, kept: &'a OnceLock<Vec<u8>>, offset: u64, len: u64) -> Result<&'a [u8]> {
        if let Some(bytes) = kept.get() {
            return Ok(bytes);
        }
        let mut bytes = vec![0; len.min(self.len - offset) as usize];
        self.object.read_at(self.start + offset, &mut bytes)?;
        self.object.check_unchanged()?;
        Ok(kept.get_or_init(|| bytes))
    }
}

fn text_in(bytes: &[u8], offset: u64) -> Result<&[u8]> {
    usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)).map(before_nul).ok_or_else(outside)
}

fn outside() -> Error {
    damaged(WHAT, "a name lies outside it")
}
