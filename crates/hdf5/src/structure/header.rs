//! Object headers: the messages that make up a group, a dataset or a named type.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use hyperslab_core::{Error, Result};

use crate::cache::Weigh;
use crate::cursor::{Cursor, damaged};
use crate::file::File;
use crate::limits;

const WHAT: &str = "object header";
/// Nearly every header's first block is shorter.
const GUESS: u64 = 2048;
const MOST_BLOCKS_GLIMPSED: usize = 8;

/// The numbers of the kinds of message.
pub mod kind {
    pub const NOTHING: u16 = 0x00;
    pub const DATASPACE: u16 = 0x01;
    pub const LINK_INFO: u16 = 0x02;
    pub const DATATYPE: u16 = 0x03;
    pub const OLD_FILL: u16 = 0x04;
    pub const FILL: u16 = 0x05;
    pub const LINK: u16 = 0x06;
    pub const EXTERNAL_FILES: u16 = 0x07;
    pub const LAYOUT: u16 = 0x08;
    pub const FILTERS: u16 = 0x0b;
    pub const ATTRIBUTE: u16 = 0x0c;
    pub const SHARED_TABLE: u16 = 0x0f;
    pub const CONTINUATION: u16 = 0x10;
    pub const SYMBOL_TABLE: u16 = 0x11;
    pub const DRIVER_INFO: u16 = 0x14;
    pub const ATTRIBUTE_INFO: u16 = 0x15;
    pub const FILE_SPACE: u16 = 0x17;
    pub const CACHE_IMAGE: u16 = 0x18;
}

/// The flag of a message that only says where the real one is.
pub const SHARED: u8 = 0x02;
const MUST_BE_UNDERSTOOD: u8 = 0x80;

pub struct Message<Body = Bytes> {
    pub kind: u16,
    pub is_shared: bool,
    pub creation_order: u16,
    pub body: Body,
}

/// A message where it was read.
pub type RawMessage<'a> = Message<&'a [u8]>;

pub struct Header {
    messages: Vec<Message>,
    is_old: bool,
    /// Whether the creation order of attributes is tracked.
    pub tracks_order: bool,
}

impl Weigh for Header {
    fn weight(&self) -> usize {
        self.messages.iter().map(|message| size_of::<Message>() + message.body.len()).sum()
    }
}

impl Header {
    pub async fn read(file: &File, address: u64) -> Result<Arc<Self>> {
        file.cached(address, 0, Self::load(file, address)).await
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn all(&self, kind: u16) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(move |message| message.kind == kind)
    }

    pub fn find(&self, kind: u16) -> Option<&Message> {
        self.all(kind).next()
    }

    /// The body of a message as soon as a block that holds one has arrived. It is only for guessing: the blocks that
    /// the first one does not point to are left out.
    pub async fn glimpse(file: &File, address: u64, kind: u16) -> Result<Option<Bytes>> {
        let (mut header, further) = Self::first_block(file, address).await?;
        let further = further.into_iter().filter(|(_, len)| *len <= GUESS).take(MOST_BLOCKS_GLIMPSED);
        let mut blocks: FuturesUnordered<_> = further.map(|(address, len)| file.read(address, len)).collect();
        while header.find(kind).is_none()
            && let Some(block) = blocks.next().await
        {
            header.add_further(file, &block?)?;
        }
        Ok(header.find(kind).map(|message| message.body.clone()))
    }

    /// Visits each message in the first block, if `start` holds all of that. The checksum is not verified.
    pub fn skim<'a>(file: &File, start: &'a [u8], mut visit: impl FnMut(RawMessage<'a>)) -> Result<()> {
        let mut cursor = file.cursor(start, WHAT);
        let (header, len) = Self::parse_prefix(&mut cursor)?;
        let messages = cursor.take(usize::try_from(len).unwrap_or(usize::MAX))?;
        header.for_each_message(file.cursor(messages, WHAT), |message| {
            visit(message);
            Ok(())
        })
    }

    /// An empty header, and the length of the messages that follow.
    fn parse_prefix(cursor: &mut Cursor<'_>) -> Result<(Self, u64)> {
        let mut header =
            Self { messages: Vec::new(), is_old: !cursor.rest().starts_with(b"OHDR"), tracks_order: false };
        let len = if header.is_old {
            let len = cursor.signature(&[1])?.skip(7)?.uint(4)?;
            cursor.skip(4)?;
            len
        } else {
            cursor.skip(4)?.version(2..=2)?;
            let flags = cursor.flags(0x3f)?;
            header.tracks_order = flags & 0x04 != 0;
            let (times, thresholds) = (if flags & 0x20 != 0 { 16 } else { 0 }, if flags & 0x10 != 0 { 4 } else { 0 });
            cursor.skip(times + thresholds)?.uint(1 << (flags & 3))?
        };
        Ok((header, len))
    }

    /// Also returns where the header goes on.
    async fn first_block(file: &File, address: u64) -> Result<(Self, Vec<(u64, u64)>)> {
        let start = file.read_up_to(address, GUESS).await?;
        let mut cursor = file.cursor(&start, WHAT);
        let (mut header, len) = Self::parse_prefix(&mut cursor)?;
        let around = cursor.position() as u64 + if header.is_old { 0 } else { 4 };
        let block = file.complete(address, &start, len.saturating_add(around)).await?;
        let further = header.add_block(file, &block, cursor.position())?;
        Ok((header, further))
    }

    /// Without the cache.
    pub async fn load(file: &File, address: u64) -> Result<Self> {
        let (mut header, mut further) = Self::first_block(file, address).await?;
        let (mut seen, mut total) = (HashSet::new(), 0_u64);
        while !further.is_empty() {
            total = further.iter().fold(total, |total, (_, len)| total.saturating_add(*len));
            if total > file.object.len() || !further.iter().all(|(address, _)| seen.insert(*address)) {
                return Err(damaged(WHAT, "its continuation blocks overlap or do not fit in the file"));
            }
            limits::check("bytes in one object header", total, limits::STRUCTURE_LEN)?;
            let blocks = try_join_all(further.drain(..).map(|(address, len)| file.complete(address, &[], len))).await?;
            for block in blocks {
                further.extend(header.add_further(file, &block)?);
            }
        }
        Ok(header)
    }

    fn add_further(&mut self, file: &File, block: &Bytes) -> Result<Vec<(u64, u64)>> {
        let signature: &[u8] = if self.is_old { b"" } else { b"OCHK" };
        file.cursor(block, WHAT).signature(signature)?;
        self.add_block(file, block, signature.len())
    }

    /// Returns the address and length of each block that this one points to.
    fn add_block(&mut self, file: &File, block: &Bytes, prefix_len: usize) -> Result<Vec<(u64, u64)>> {
        let mut end = block.len();
        if !self.is_old {
            end = end.saturating_sub(4);
            file.cursor(block, WHAT).skip(end)?.checksum()?;
        }
        let (mut cursor, mut further) = (file.cursor(&block[..end], WHAT), Vec::new());
        let mut messages = std::mem::take(&mut self.messages);
        cursor.skip(prefix_len)?;
        self.for_each_message(cursor, |RawMessage { kind, is_shared, creation_order, body }| {
            if kind == kind::CONTINUATION {
                let mut body = file.cursor(body, WHAT);
                further.push((body.address()?, body.length()?));
            } else {
                messages.push(Message { kind, is_shared, creation_order, body: block.slice_ref(body) });
            }
            Ok(())
        })?;
        self.messages = messages;
        Ok(further)
    }

    fn for_each_message<'a>(
        &self,
        mut cursor: Cursor<'a>,
        mut visit: impl FnMut(RawMessage<'a>) -> Result<()>,
    ) -> Result<()> {
        let (kind_width, reserved) = if self.is_old { (2, 3) } else { (1, 0) };
        let (order_width, all_len) = (if self.tracks_order { 2 } else { 0 }, cursor.rest().len());
        while cursor.rest().len() >= kind_width + 3 + reserved + order_width {
            let (kind, len, flags) = (cursor.uint(kind_width)? as u16, cursor.size(2)?, cursor.u8()?);
            let creation_order = cursor.skip(reserved)?.uint(order_width)? as u16;
            if self.is_old && !(len.is_multiple_of(8) && all_len.is_multiple_of(8)) {
                return Err(cursor.damaged("its messages are not aligned"));
            }
            let body = cursor.take(len)?;
            match kind {
                kind::NOTHING => {}
                _ if kind > kind::CACHE_IMAGE && flags & MUST_BE_UNDERSTOOD != 0 => {
                    return Err(Error::unsupported(format_args!("header message of type {kind}")));
                }
                _ => visit(RawMessage { kind, is_shared: flags & SHARED != 0, creation_order, body })?,
            }
        }
        Ok(())
    }
}
