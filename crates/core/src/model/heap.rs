//! The contents of variable-size elements.

use std::ops::Range;

use crate::{Error, ErrorKind, Result};

/// A slot holds the number of an item in its low bits, and that of its page above them.
const ITEM_BITS: u32 = 40;

/// Many contents in one allocation: texts as stored, or the elements of sequences. Threads fill a page each.
#[derive(Debug, Default)]
pub struct HeapPage {
    bytes: Vec<u8>,
    items: Vec<Range<usize>>,
}

impl HeapPage {
    /// A page whose items have these contents.
    pub fn of<'a>(contents: impl IntoIterator<Item = &'a [u8]>) -> Result<Self> {
        let mut page = Self::default();
        contents.into_iter().enumerate().try_for_each(|(item, content)| page.set(item, content)).map(|()| page)
    }

    /// The slot that refers to an item of a page.
    #[inline]
    pub fn slot(page: usize, item: usize) -> [u8; 8] {
        ((page as u64) << ITEM_BITS | item as u64).to_ne_bytes()
    }

    #[inline]
    pub(super) fn find<'a>(pages: &'a [Self], slot: &[u8]) -> Option<&'a [u8]> {
        let slot = u64::from_ne_bytes(*slot.first_chunk()?);
        let page = pages.get((slot >> ITEM_BITS) as usize)?;
        page.bytes.get(page.items.get((slot % (1 << ITEM_BITS)) as usize)?.clone())
    }

    /// Gives an item its content. Items may come in any order.
    #[inline]
    pub fn set(&mut self, item: usize, content: &[u8]) -> Result<()> {
        self.place(item, content.len()).map(|()| self.bytes.extend_from_slice(content))
    }

    /// Like [`Self::set`], for a content of `len` bytes that the caller writes.
    #[inline]
    pub fn make(&mut self, item: usize, len: usize) -> Result<&mut [u8]> {
        let start = self.bytes.len();
        self.place(item, len)?;
        self.bytes.resize(start + len, 0);
        Ok(&mut self.bytes[start..])
    }

    #[inline]
    fn place(&mut self, item: usize, len: usize) -> Result<()> {
        let refused = |_| Error::new(ErrorKind::OutOfMemory, "cannot allocate the elements of variable size");
        self.bytes.try_reserve(len).map_err(refused)?;
        if item >= self.items.len() {
            self.items.resize(item + 1, 0..0);
        }
        self.items[item] = self.bytes.len()..self.bytes.len() + len;
        Ok(())
    }
}
