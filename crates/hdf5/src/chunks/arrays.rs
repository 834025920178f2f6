//! The chunk indexes that are arrays: fixed, and extensible along one axis. Both keep large blocks in pages.

use futures::future::try_join_all;
use hyperslab_core::Result;

use super::{Found, WHAT};
use crate::cursor::damaged;
use crate::file::File;

/// Sorted pairs of an entry's number and a chunk's ordinal.
type Numbered = [(u64, u64)];

/// What all the blocks of one array have in common.
struct Array<'a> {
    file: &'a File,
    entry_len: u64,
    page_entries: u64,
}

/// A data block, whose entries are numbered from `first`.
#[derive(Clone, Copy)]
struct DataBlock {
    signature: &'static [u8],
    address: u64,
    /// The bytes before its entries or, if it has pages, before its own checksum.
    prefix_len: u64,
    first: u64,
    entries: u64,
}

impl<'a> Array<'a> {
    fn new(file: &'a File, entry_len: u64, page_bits: u8) -> Result<Self> {
        if entry_len < file.widths().address as u64 || page_bits > 32 {
            return Err(damaged(WHAT, "its sizes make no sense"));
        }
        Ok(Self { file, entry_len, page_entries: 1 << page_bits })
    }

    /// A block's signature, version, kind and the address of its header.
    fn prefix_len(&self) -> u64 {
        6 + self.file.widths().address as u64
    }

    /// How many pages a block of so many entries has. Zero if it holds them itself.
    fn pages(&self, entries: u64) -> u64 {
        if entries > self.page_entries { entries.div_ceil(self.page_entries) } else { 0 }
    }

    fn pick(&self, entries: &[u8], first: u64, wanted: &Numbered) -> Result<Vec<Found>> {
        let entry = |number: u64| &entries[((number - first) * self.entry_len) as usize..][..self.entry_len as usize];
        wanted
            .iter()
            .filter_map(|(number, ordinal)| Found::parse(self.file, entry(*number), *ordinal).transpose())
            .collect()
    }

    /// `written` has a bit for each page, from bit `first_bit` on.
    async fn search(&self, block: DataBlock, written: &[u8], first_bit: u64, wanted: &Numbered) -> Result<Vec<Found>> {
        if self.pages(block.entries) == 0 {
            let len = block.prefix_len + block.entries * self.entry_len;
            let bytes = self.file.block(WHAT, block.signature, block.address, len).await?;
            return self.pick(&bytes[block.prefix_len as usize..], block.first, wanted);
        }
        let pages =
            runs(wanted, |number| (number - block.first) / self.page_entries).map(|(page, wanted)| async move {
                let bit = first_bit + page;
                if written.get((bit / 8) as usize).is_some_and(|byte| byte & 0x80 >> (bit % 8) == 0) {
                    return Ok(Vec::new());
                }
                let skipped = page.saturating_mul(self.page_entries * self.entry_len + 4);
                let address = block.address.saturating_add(block.prefix_len + 4).saturating_add(skipped);
                let entries = self.page_entries.min(block.entries - page * self.page_entries);
                let bytes = self.file.block(WHAT, b"", address, entries * self.entry_len).await?;
                self.pick(&bytes, block.first + page * self.page_entries, wanted)
            });
        together(pages).await
    }
}

/// The stretches of entries that have the same `key`.
fn runs(wanted: &Numbered, key: impl Fn(u64) -> u64) -> std::vec::IntoIter<(u64, &Numbered)> {
    let runs = wanted.chunk_by(|a, b| key(a.0) == key(b.0)).map(|run| (key(run[0].0), run));
    runs.collect::<Vec<_>>().into_iter()
}

fn together(
    searches: impl Iterator<Item = impl Future<Output = Result<Vec<Found>>>>,
) -> impl Future<Output = Result<Vec<Found>>> {
    futures::TryFutureExt::map_ok(try_join_all(searches), |found| found.into_iter().flatten().collect())
}

fn below(wanted: &Numbered, end: u64) -> (&Numbered, &Numbered) {
    wanted.split_at(wanted.partition_point(|entry| entry.0 < end))
}

pub(super) async fn search_fixed(file: &File, address: u64, wanted: &Numbered) -> Result<Vec<Found>> {
    let header = file.block(WHAT, b"FAHD", address, (8 + file.widths().length + file.widths().address) as u64).await?;
    let mut cursor = file.cursor(&header, WHAT);
    cursor.skip(4)?.version(0..=1)?;
    let array = Array::new(file, cursor.skip(1)?.uint(1)?, cursor.u8()?)?;
    let entries = cursor.length()?;
    let Some(address) = cursor.optional_address()? else { return Ok(Vec::new()) };
    if !below(wanted, entries).1.is_empty() {
        return Err(damaged(WHAT, "it has fewer entries than the dataset has chunks"));
    }
    let prefix_len = array.prefix_len() + array.pages(entries).div_ceil(8);
    let written = match array.pages(entries) {
        0 => bytes::Bytes::new(),
        _ => file.block(WHAT, b"FADB", address, prefix_len).await?.slice(array.prefix_len() as usize..),
    };
    array.search(DataBlock { signature: b"FADB", address, prefix_len, first: 0, entries }, &written, 0, wanted).await
}

/// The first entries lie in the index block. The others come in levels that double in size. The index block points
/// to the data blocks of the first levels, and to a secondary block for each of the others.
pub(super) async fn search_extensible(file: &File, address: u64, wanted: &Numbered) -> Result<Vec<Found>> {
    let (widths, address_width) = (file.widths(), file.widths().address as u64);
    let header = file.block(WHAT, b"EAHD", address, (12 + 6 * widths.length + widths.address) as u64).await?;
    let mut cursor = file.cursor(&header, WHAT);
    cursor.skip(4)?.version(0..=1)?;
    let (entry_len, bits, own_entries) = (cursor.skip(1)?.uint(1)?, cursor.uint(1)?, cursor.uint(1)?);
    let (least_entries, least_blocks) = (cursor.uint(1)?, cursor.uint(1)?);
    let array = &Array::new(file, entry_len, cursor.u8()?)?;
    let end = cursor.skip(4 * widths.length)?.length()?;
    let Some(index) = cursor.skip(widths.length)?.optional_address()? else { return Ok(Vec::new()) };
    if !least_entries.is_power_of_two() || !least_blocks.is_power_of_two() || bits > 62 || end > 1 << bits {
        return Err(damaged(WHAT, "its sizes make no sense"));
    }
    let levels = (1 + bits).saturating_sub(least_entries.ilog2().into());
    let (own_levels, own_blocks) = (2 * u64::from(least_blocks.ilog2()), 2 * (least_blocks - 1));
    let pointers_start = array.prefix_len() + own_entries * entry_len;
    let len = pointers_start + (own_blocks + levels.saturating_sub(own_levels)) * address_width;
    let index = file.block(WHAT, b"EAIB", index, len).await?;
    let pointers = &index[pointers_start as usize..];
    let pointer =
        |pointers: &[u8], n: u64| file.cursor(pointers, WHAT).skip((n * address_width) as usize)?.optional_address();

    let (own, others) = below(below(wanted, end).0, own_entries);
    let level_of = |number: u64| u64::from(((number - own_entries) / least_entries + 1).ilog2());
    let levels = runs(others, level_of).map(|(level, wanted)| async move {
        let (blocks, entries) = (1_u64 << (level / 2), least_entries << level.div_ceil(2));
        let first = own_entries + ((1 << level) - 1) * least_entries;
        let (prefix_len, pages) = (array.prefix_len() + bits.div_ceil(8), array.pages(entries));
        let secondary;
        let (written, pointers, skipped) = if level < own_levels {
            (&[][..], pointers, (0..level).map(|level| 1 << (level / 2)).sum())
        } else {
            let Some(address) = pointer(pointers, own_blocks + level - own_levels)? else { return Ok(Vec::new()) };
            let written_len = blocks * pages.div_ceil(8);
            secondary = file.block(WHAT, b"EASB", address, prefix_len + written_len + blocks * address_width).await?;
            let (written, pointers) = secondary[prefix_len as usize..].split_at(written_len as usize);
            (written, pointers, 0)
        };
        together(runs(wanted, |number| (number - first) / entries).map(|(n, wanted)| async move {
            let Some(address) = pointer(pointers, skipped + n)? else { return Ok(Vec::new()) };
            let block = DataBlock { signature: b"EADB", address, prefix_len, first: first + n * entries, entries };
            array.search(block, written, n * pages, wanted).await
        }))
        .await
    });
    let mut found = together(levels).await?;
    found.extend(array.pick(&index[array.prefix_len() as usize..], 0, own)?);
    Ok(found)
}
