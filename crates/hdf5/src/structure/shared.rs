//! Messages that are stored once for many objects: in a named type's header, or in a heap of the whole file.

use bytes::Bytes;
use hyperslab_core::Result;

use super::fractal_heap::FractalHeap;
use super::header::{Header, Message, kind};
use crate::cursor::damaged;
use crate::file::File;

const WHAT: &str = "shared message";

impl Header {
    /// The content of the first message of a kind.
    pub async fn content(&self, file: &File, kind: u16) -> Result<Option<Bytes>> {
        match self.find(kind) {
            Some(message) => message.content(file).await.map(Some),
            None => Ok(None),
        }
    }
}

impl Message {
    pub async fn content(&self, file: &File) -> Result<Bytes> {
        content(file, self.kind, self.body.clone(), self.is_shared).await
    }
}

/// The message itself, given what is stored in its place.
pub async fn content(file: &File, kind: u16, body: Bytes, is_shared: bool) -> Result<Bytes> {
    if is_shared { Box::pin(follow(file, kind, body)).await } else { Ok(body) }
}

async fn follow(file: &File, kind: u16, mut body: Bytes) -> Result<Bytes> {
    // A named type's own message may lie in the heap, which makes two steps.
    for _ in 0..2 {
        let mut cursor = file.cursor(&body, WHAT);
        let address = match (cursor.version(1..=3)?, cursor.u8()?) {
            (1, _) => cursor.skip(6 + file.widths().length)?.address()?,
            (3, 1) => return from_heap(file, kind, cursor.take(8)?).await,
            _ => cursor.address()?,
        };
        let header = Header::read(file, address).await?;
        let message = header.find(kind).ok_or_else(|| damaged(WHAT, "the object that it names does not have it"))?;
        body = message.body.clone();
        if !message.is_shared {
            return Ok(body);
        }
    }
    Err(damaged(WHAT, "it leads in a circle"))
}

pub async fn from_heap(file: &File, kind: u16, id: &[u8]) -> Result<Bytes> {
    let no_heap = || damaged(WHAT, "the file has no heap for it");
    let extension = Header::read(file, file.superblock.extension.ok_or_else(no_heap)?).await?;
    let mut cursor = file.cursor(&extension.find(kind::SHARED_TABLE).ok_or_else(no_heap)?.body, WHAT);
    cursor.version(0..=0)?;
    let (address, count) = (cursor.address()?, cursor.size(1)?);
    let entry_len = 14 + 2 * file.widths().address;
    let table = file.block("table of shared messages", b"SMTB", address, (4 + count * entry_len) as u64).await?;
    let wanted = 1 << if kind == kind::OLD_FILL { kind::FILL } else { kind };
    for entry in table[4..].chunks(entry_len) {
        let mut cursor = file.cursor(entry, WHAT);
        if cursor.skip(2)?.u16()? & wanted != 0 {
            let heap = FractalHeap::open(file, cursor.skip(10 + file.widths().address)?.address()?).await?;
            return heap.object(file, id).await;
        }
    }
    Err(no_heap())
}
