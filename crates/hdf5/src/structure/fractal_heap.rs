//! Fractal heaps, which hold the links of large groups, many or large attributes, and shared messages.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::{try_join, try_join_all};
use hyperslab_core::model::Buffer;
use hyperslab_core::{Error, Result, codec, try_join_eagerly};

use super::btree2::Tree;
use crate::cache::Weigh;
use crate::cursor::{Cursor, damaged, little_endian, verify_checksum, width_for};
use crate::file::File;
use crate::filter::Pipeline;
use crate::limits;

const WHAT: &str = "fractal heap";
const GUESS: u64 = 1024;

/// Its blocks form a table in which the first two rows have the starting size, and each further row twice the size.
pub struct FractalHeap {
    id_len: usize,
    has_checksums: bool,
    huge_index: Option<u64>,
    columns: u64,
    starting_len: u64,
    /// The rows from here on hold further tables.
    direct_rows: u64,
    offset_width: usize,
    len_width: usize,
    root: Option<Stored>,
    /// Zero if the root is a block of objects.
    root_rows: u64,
    filters: Option<Pipeline>,
}

/// Where a block or a huge object lies.
#[derive(Clone, Copy)]
struct Stored {
    address: u64,
    /// Its filtered length and its mask of skipped filters.
    filtered: Option<(u64, u32)>,
}

struct DirectBlock(Bytes);

impl Weigh for FractalHeap {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

impl Weigh for DirectBlock {
    fn weight(&self) -> usize {
        self.0.len()
    }
}

impl FractalHeap {
    pub async fn open(file: &File, address: u64) -> Result<Arc<Self>> {
        let load = async { Self::parse(file.cursor(&file.read_up_to(address, GUESS).await?, WHAT)) };
        file.cached(address, 0, load).await
    }

    fn parse(mut cursor: Cursor<'_>) -> Result<Self> {
        let widths = cursor.widths;
        cursor.signature(b"FRHP")?.version(0..=0)?;
        let (id_len, filters_len, flags, longest) = (cursor.size(2)?, cursor.size(2)?, cursor.u8()?, cursor.uint(4)?);
        let huge_index = cursor.skip(widths.length)?.optional_address()?;
        let columns = cursor.skip(9 * widths.length + widths.address)?.uint(2)?;
        let (starting_len, longest_direct, offset_bits) = (cursor.length()?, cursor.length()?, cursor.size(2)?);
        let (root, root_rows) = (cursor.skip(2)?.optional_address()?, cursor.uint(2)?);
        let filtered = if filters_len > 0 { Some((cursor.length()?, cursor.u32()?)) } else { None };
        let filters = cursor.take(filters_len)?;
        cursor.checksum()?;
        if ![columns, starting_len, longest_direct].iter().all(|len| len.is_power_of_two())
            || !(starting_len..=limits::STRUCTURE_LEN).contains(&longest_direct)
            || offset_bits > 64
        {
            return Err(cursor.damaged("its sizes make no sense"));
        }
        Ok(Self {
            id_len,
            has_checksums: flags & 2 != 0,
            huge_index,
            columns,
            starting_len,
            direct_rows: u64::from(longest_direct.ilog2() - starting_len.ilog2() + 2),
            offset_width: offset_bits.div_ceil(8),
            len_width: width_for(longest).min(longest_direct.ilog2().div_ceil(8) as usize),
            root: root.map(|address| Stored { address, filtered }),
            root_rows,
            filters: filtered.map(|_| Pipeline::parse(filters)).transpose()?,
        })
    }

    /// Starts on the root block, so that a server sends it while an index is being searched for ids.
    pub async fn read_ahead(&self, file: &File) -> Result<()> {
        match self.root {
            Some(root) if file.object.link().is_some() => file.read_up_to(root.address, 1).await.map(drop),
            _ => Ok(()),
        }
    }

    /// Visits the objects with these ids, in no fixed order. A block is looked up once for all that lie close together.
    pub async fn for_each_object(
        &self,
        file: &File,
        ids: impl Iterator<Item = &[u8]>,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut spans, mut others) = (Vec::with_capacity(ids.size_hint().0), Vec::new());
        for id in ids {
            let mut cursor = file.cursor(id, WHAT);
            match cursor.u8()? >> 4 {
                0 => spans.push(self.span(&mut cursor)?),
                _ => others.push(self.object(file, id)),
            }
        }
        spans.sort_unstable_by_key(|span| span.0);
        // Every block begins at a multiple of the starting size.
        let shift = self.starting_len.ilog2();
        let runs: Vec<_> = spans.chunk_by(|a, b| a.0 >> shift == b.0 >> shift).collect();
        let rests = try_join_eagerly(runs.iter().map(|run| self.rest_of_block(file, run[0].0)));
        let (rests, others) = try_join(rests, try_join_all(others)).await?;
        for (run, rest) in runs.iter().zip(rests) {
            run.iter().try_for_each(|(offset, len)| visit(&rest[within(&rest, offset - run[0].0, *len)?]))?;
        }
        others.iter().try_for_each(|object| visit(object))
    }

    /// The offset and length in the id of an object that lies in a block.
    fn span(&self, cursor: &mut Cursor<'_>) -> Result<(u64, u64)> {
        Ok((cursor.uint(self.offset_width)?, cursor.uint(self.len_width)?))
    }

    pub async fn object(&self, file: &File, id: &[u8]) -> Result<Bytes> {
        let mut cursor = file.cursor(id, WHAT);
        let first = cursor.size(1)?;
        match first >> 4 {
            0 => {
                let (offset, len) = self.span(&mut cursor)?;
                part(&self.rest_of_block(file, offset).await?, 0, len)
            }
            1 => Box::pin(self.huge(file, cursor.rest())).await,
            2 => {
                let len = if self.id_len <= 18 { first & 15 } else { (first & 15) << 8 | cursor.size(1)? };
                cursor.take(len + 1).map(Bytes::copy_from_slice)
            }
            _ => Err(cursor.damaged("an id is of no known kind")),
        }
    }

    async fn rest_of_block(&self, file: &File, mut offset: u64) -> Result<Bytes> {
        let widths = file.widths();
        let prefix_len = 5 + widths.address + self.offset_width;
        let filtered_width = if self.filters.is_some() { widths.length + 4 } else { 0 };
        let entries_len = |entries: u64| {
            entries * widths.address as u64 + entries.min(self.direct_rows * self.columns) * filtered_width as u64
        };
        let first_row_len = self.columns * self.starting_len;
        let (mut block, mut rows, mut block_len) = (self.root.ok_or_else(outside)?, self.root_rows, self.starting_len);
        while rows > 0 {
            let row = (offset / first_row_len).checked_ilog2().map_or(0, |doublings| u64::from(doublings) + 1);
            if row >= rows {
                return Err(outside());
            }
            block_len = self.starting_len << row.saturating_sub(1);
            let entry = row * self.columns + offset / block_len % self.columns;
            let table_len = prefix_len as u64 + entries_len(rows * self.columns);
            let table = file.block(WHAT, b"FHIB", block.address, table_len).await?;
            let mut cursor = file.cursor(&table[prefix_len + entries_len(entry) as usize..], WHAT);
            block = Stored { address: cursor.address()?, filtered: None };
            offset %= block_len;
            if row < self.direct_rows {
                block.filtered = if filtered_width > 0 { Some((cursor.length()?, cursor.u32()?)) } else { None };
                break;
            }
            let smaller = (block_len / first_row_len).checked_ilog2().map(|doublings| u64::from(doublings) + 1);
            rows = smaller.filter(|smaller| *smaller < rows).ok_or_else(outside)?;
        }
        let load = self.read_direct(file, block, block_len, prefix_len);
        let bytes = &file.cached(block.address, block_len, load).await?.0;
        part(bytes, offset, block_len.saturating_sub(offset))
    }

    async fn read_direct(&self, file: &File, block: Stored, len: u64, prefix_len: usize) -> Result<DirectBlock> {
        let mut bytes = self.decoded(file, block, len).await?;
        file.cursor(&bytes, WHAT).signature(b"FHDB")?;
        if self.has_checksums {
            // The checksum lies amid what it covers, and counts as zeros.
            let stored = file.cursor(&bytes, WHAT).skip(prefix_len)?.u32()?;
            bytes[prefix_len..prefix_len + 4].fill(0);
            verify_checksum(WHAT, &bytes, stored)?;
        }
        Ok(DirectBlock(Bytes::from_owner(bytes)))
    }

    /// An object that lies outside the blocks. Its id says where, if there is room for that, and else an index does.
    async fn huge(&self, file: &File, id: &[u8]) -> Result<Bytes> {
        let widths = file.widths();
        let place_len = widths.address + widths.length + if self.filters.is_some() { 4 + widths.length } else { 0 };
        let mut place = id.to_vec();
        if self.id_len <= place_len {
            let number = little_endian(id);
            let by_number = |record: &[u8]| little_endian(record.get(place_len..).unwrap_or_default()).cmp(&number);
            let index = self.huge_index.ok_or_else(|| damaged(WHAT, "it has no index of huge objects"))?;
            place.clear();
            let keep = |record: &[u8]| {
                place = record.to_vec();
                Ok(())
            };
            Tree::open(file, index).await?.search(file, &by_number, keep).await?;
        }
        let mut cursor = file.cursor(&place, WHAT);
        let address = cursor.address()?;
        let filtered = if self.filters.is_some() { Some((cursor.length()?, cursor.u32()?)) } else { None };
        Ok(Bytes::from_owner(self.decoded(file, Stored { address, filtered }, cursor.length()?).await?))
    }

    async fn decoded(&self, file: &File, stored: Stored, len: u64) -> Result<Buffer> {
        let (Some(filters), Some((stored_len, mask))) = (&self.filters, stored.filtered) else {
            return Buffer::copy_of(&file.read(stored.address, len).await?);
        };
        limits::check("bytes in one structure", len, limits::STRUCTURE_LEN)?;
        let (input, mut output) = (file.read(stored.address, stored_len).await?, Buffer::zeroed(len)?);
        let codecs = filters.chain(mask, stored_len, len)?;
        codec::decode(&codecs, &input, &mut output, &mut Default::default())?;
        Ok(output)
    }
}

fn outside() -> Error {
    damaged(WHAT, "an object lies outside its blocks")
}

fn within(bytes: &[u8], offset: u64, len: u64) -> Result<Range<usize>> {
    let end = offset.checked_add(len).filter(|end| *end <= bytes.len() as u64).ok_or_else(outside)?;
    Ok(offset as usize..end as usize)
}

fn part(bytes: &Bytes, offset: u64, len: u64) -> Result<Bytes> {
    within(bytes, offset, len).map(|range| bytes.slice(range))
}
