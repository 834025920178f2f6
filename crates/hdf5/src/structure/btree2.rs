//! Version 2 B-trees, which index links, attributes, large heap objects, and chunks along several unlimited axes.

use bytes::Bytes;
use futures::future::try_join_all;
use hyperslab_core::Result;

use super::search::{Search, check_distinct, midst};
use crate::cursor::width_for;
use crate::file::File;
use crate::sweep;

const WHAT: &str = "B-tree";
/// A node's signature, version and type.
const PREFIX_LEN: usize = 6;
/// With the checksum.
const OVERHEAD: u64 = PREFIX_LEN as u64 + 4;
/// The nodes of a group's index are shorter. Those of a chunk index are longer, and worth caching.
const LONGEST_SWEPT: u64 = 512;

pub struct Tree {
    /// Its address, and how many records it has.
    root: Option<(u64, usize)>,
    pub record_len: usize,
    /// Bytes of a child's record count.
    count_width: usize,
    /// Bytes of a pointer to a child, in the nodes of each level from the leaves up.
    pointer_lens: Vec<usize>,
}

impl Tree {
    pub async fn open(file: &File, address: u64) -> Result<Self> {
        let widths = file.widths();
        let bytes = file.block(WHAT, b"BTHD", address, (18 + widths.address + widths.length) as u64).await?;
        let mut cursor = file.cursor(&bytes, WHAT);
        cursor.skip(4)?.version(0..=0)?;
        let (node_len, record_len, depth) = (cursor.skip(1)?.uint(4)?, cursor.uint(2)?, cursor.u16()?);
        let root = cursor.skip(2)?.optional_address()?.zip(Some(cursor.size(2)?));
        if record_len == 0 || node_len < OVERHEAD + record_len || depth > 64 {
            return Err(cursor.damaged("its sizes make no sense"));
        }
        // The widths of the counts follow from the most records that each level can hold.
        let mut most_below = (node_len - OVERHEAD) / record_len;
        let (count_width, mut pointer_lens) = (width_for(most_below), vec![0]);
        for level in 1..=depth {
            let pointer_len = widths.address + count_width + if level > 1 { width_for(most_below) } else { 0 };
            let most = node_len.saturating_sub(OVERHEAD + pointer_len as u64) / (record_len + pointer_len as u64);
            most_below = most_below.saturating_mul(most + 1).saturating_add(most);
            pointer_lens.push(pointer_len);
        }
        Ok(Self { root: root.filter(|root| root.1 > 0), record_len: record_len as usize, count_width, pointer_lens })
    }

    /// Calls `visit` with each record in the midst of what is wanted, in no fixed order.
    pub async fn search(
        &self,
        file: &File,
        search: &impl Search,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut pointers = Vec::from_iter(self.root);
        for level in (0..self.pointer_lens.len()).rev() {
            let (pointer_len, signature) = (self.pointer_lens[level], if level == 0 { b"BTLF" } else { b"BTIN" });
            check_distinct(pointers.iter().map(|pointer| pointer.0))?;
            let len = |count: usize| {
                PREFIX_LEN as u64 + count as u64 * (self.record_len + pointer_len) as u64 + pointer_len as u64
            };
            let places: Vec<_> = pointers.iter().map(|(address, count)| (*address, len(*count))).collect();
            for (node, (_, count)) in
                read_nodes(file, signature, &places).await?.iter().zip(std::mem::take(&mut pointers))
            {
                let (records, children) = node[PREFIX_LEN..].split_at(count * self.record_len);
                let record = |n: usize| &records[n * self.record_len..][..self.record_len];
                let wanted = midst(search, count, record);
                wanted.clone().try_for_each(|n| visit(record(n)))?;
                for n in (wanted.start..=wanted.end).filter(|_| level > 0) {
                    if n == 0 || n == count || search.may_lie_between(record(n - 1), record(n)) {
                        let mut cursor = file.cursor(&children[n * pointer_len..], WHAT);
                        pointers.push((cursor.address()?, cursor.size(self.count_width)?));
                    }
                }
            }
        }
        Ok(())
    }
}

/// The nodes with these addresses and lengths.
async fn read_nodes(file: &File, signature: &[u8], places: &[(u64, u64)]) -> Result<Vec<Bytes>> {
    let longest = places.iter().map(|place| place.1).max().unwrap_or(0);
    if longest <= LONGEST_SWEPT && sweep::pays(file, places.len()) {
        let verify = |n: usize, bytes: &[u8]| Some(file.verified(WHAT, signature, bytes, places[n].1));
        return sweep::sweep(file, places.iter().map(|place| place.0), longest + 4, verify)?
            .into_iter()
            .flatten()
            .collect();
    }
    try_join_all(places.iter().map(|(address, len)| file.block(WHAT, signature, *address, *len))).await
}
