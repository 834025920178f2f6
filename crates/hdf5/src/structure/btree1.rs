//! Version 1 B-trees, which index old groups and, by default, chunks.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use hyperslab_core::Result;

use super::search::{Search, check_distinct, midst};
use crate::cache::Weigh;
use crate::cursor::{damaged, little_endian};
use crate::file::File;

const WHAT: &str = "B-tree";
/// A full node, unless the file was made with other settings.
const USUAL_ENTRIES: usize = 64;

#[derive(Clone, Copy)]
pub enum Kind {
    Group = 0,
    Chunks = 1,
}

struct Node {
    level: u8,
    count: usize,
    /// Pairs of a key and a child's address.
    entries: Bytes,
}

impl Kind {
    /// These trees have no checksums, and a search passes over chunks whose keys are out of order as if they had never
    /// been written. The keys of groups are names in a heap, and a wrong one makes a look-up fail.
    fn check_order(self, low: &[u8], high: &[u8], may_be_equal: bool) -> Result<()> {
        fn coordinates(key: &[u8]) -> impl Iterator<Item = u64> {
            key[8..key.len() - 8].chunks_exact(8).map(little_endian)
        }
        let is_ordered =
            || coordinates(low).lt(coordinates(high)) || may_be_equal && coordinates(low).eq(coordinates(high));
        if matches!(self, Self::Chunks) && !is_ordered() {
            return Err(damaged(WHAT, "its keys are out of order"));
        }
        Ok(())
    }
}

impl Weigh for Node {
    fn weight(&self) -> usize {
        self.entries.len()
    }
}

/// Calls `visit` with the key and address of each leaf entry that may be wanted.
pub async fn search(
    file: &File,
    root: u64,
    (kind, key_len): (Kind, usize),
    search: &impl Search,
    mut visit: impl FnMut(&[u8], u64) -> Result<()>,
) -> Result<()> {
    let entry_len = key_len + file.widths().address;
    let mut nodes = vec![read_node(file, root, kind, entry_len).await?];
    let mut level = nodes[0].level;
    loop {
        let mut children = Vec::new();
        for node in &nodes {
            if node.level != level {
                return Err(damaged(WHAT, "a node is at the wrong level"));
            }
            let key = |n: usize| &node.entries[n * entry_len..][..key_len];
            let wanted = midst(search, node.count, key);
            // The child before the first key in the midst reaches up to that key.
            for n in wanted.start.saturating_sub(1)..wanted.end {
                let child = file.cursor(&node.entries[n * entry_len + key_len..], WHAT).address()?;
                if level == 0 {
                    visit(key(n), child)?;
                } else if n + 1 == node.count || search.may_lie_between(key(n), key(n + 1)) {
                    children.push((child, key(n), (n + 1 < node.count).then(|| key(n + 1))));
                }
            }
        }
        if children.is_empty() {
            return Ok(());
        }
        check_distinct(children.iter().map(|child| child.0))?;
        let below = try_join_all(children.iter().map(|child| read_node(file, child.0, kind, entry_len))).await?;
        for (node, (_, low, high)) in below.iter().zip(children).filter(|(node, _)| node.count > 0) {
            kind.check_order(low, &node.entries[..key_len], true)?;
            let last = &node.entries[(node.count - 1) * entry_len..][..key_len];
            high.map_or(Ok(()), |high| kind.check_order(last, high, false))?;
        }
        nodes = below;
        level -= 1;
    }
}

/// The addresses of the nodes just below a root.
pub async fn branches(file: &File, root: u64, (kind, key_len): (Kind, usize)) -> Result<Vec<u64>> {
    let entry_len = key_len + file.widths().address;
    let node = read_node(file, root, kind, entry_len).await?;
    let entries = node.entries.chunks_exact(entry_len).filter(|_| node.level > 0);
    entries.map(|entry| file.cursor(&entry[key_len..], WHAT).address()).collect()
}

async fn read_node(file: &File, address: u64, kind: Kind, entry_len: usize) -> Result<Arc<Node>> {
    let load = async {
        let prefix_len = 8 + 2 * file.widths().address;
        let start = file.read_up_to(address, (prefix_len + USUAL_ENTRIES * entry_len) as u64).await?;
        let mut cursor = file.cursor(&start, WHAT);
        let (level, count) = (cursor.signature(b"TREE")?.signature(&[kind as u8])?.u8()?, cursor.size(2)?);
        let bytes = file.complete(address, &start, (prefix_len + count * entry_len) as u64).await?;
        let keys =
            || bytes[prefix_len..].chunks_exact(entry_len).map(|entry| &entry[..entry_len - file.widths().address]);
        keys().zip(keys().skip(1)).try_for_each(|(low, high)| kind.check_order(low, high, false))?;
        Ok(Node { level, count, entries: bytes.slice(prefix_len..) })
    };
    file.cached(address, entry_len as u64, load).await
}
