//! The chunk indexes that are B-trees, sorted by the chunks' coordinates.

use std::cmp::Ordering;

use hyperslab_core::Result;

use super::grid::Wanted;
use super::{Found, WHAT};
use crate::cursor::{damaged, little_endian};
use crate::file::File;
use crate::structure::btree1::{self, Kind};
use crate::structure::btree2::Tree;
use crate::structure::search::Search;

struct Keys<'a> {
    wanted: &'a Wanted<'a>,
    /// Where the coordinates begin in a key.
    start: usize,
    /// Whether they count elements, and not chunks.
    in_elements: bool,
}

impl Keys<'_> {
    fn coordinate(&self, key: &[u8], k: usize) -> u64 {
        little_endian(&key[self.start + 8 * k..])
    }

    fn cell(&self, key: &[u8]) -> impl Fn(usize) -> u64 {
        move |k| self.coordinate(key, k) / if self.in_elements { self.wanted.chunk_shape[k] } else { 1 }
    }
}

impl Search for Keys<'_> {
    fn place(&self, key: &[u8]) -> Ordering {
        self.wanted.place(self.cell(key))
    }

    fn may_lie_between(&self, low: &[u8], high: &[u8]) -> bool {
        self.wanted.count_before(self.cell(low)) < self.wanted.count_before(self.cell(high))
    }
}

/// A key is a stored length, a filter mask, and a coordinate for each axis and for the element's bytes.
pub(super) async fn search_old(file: &File, root: u64, wanted: &Wanted<'_>) -> Result<Vec<Found>> {
    let (keys, mut found) = (Keys { wanted, start: 8, in_elements: true }, Vec::new());
    let keep = |key: &[u8], address| {
        if wanted.chunk_shape.iter().enumerate().any(|(k, len)| !keys.coordinate(key, k).is_multiple_of(*len)) {
            return Err(damaged(WHAT, "a chunk is not on the grid"));
        }
        let filtered = Some((little_endian(&key[..4]), little_endian(&key[4..8]) as u32));
        found.extend(wanted.ordinal(keys.cell(key)).map(|ordinal| Found { ordinal, address, filtered }));
        Ok(())
    };
    btree1::search(file, root, (Kind::Chunks, 16 + 8 * wanted.chunk_shape.len()), &keys, keep).await?;
    Ok(found)
}

/// A record is an entry as in the arrays, and a coordinate for each axis.
pub(super) async fn search_new(file: &File, address: u64, wanted: &Wanted<'_>) -> Result<Vec<Found>> {
    let tree = Tree::open(file, address).await?;
    let start = tree.record_len.checked_sub(8 * wanted.chunk_shape.len());
    let start = start.ok_or_else(|| damaged(WHAT, "its records are too short"))?;
    let (keys, mut found) = (Keys { wanted, start, in_elements: false }, Vec::new());
    let keep = |record: &[u8]| {
        if let Some(ordinal) = wanted.ordinal(keys.cell(record)) {
            found.extend(Found::parse(file, &record[..start], ordinal)?);
        }
        Ok(())
    };
    tree.search(file, &keys, keep).await?;
    Ok(found)
}
