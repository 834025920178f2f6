//! Runs ahead of a look-up on a server, so that what the look-up needs is on its way before it asks.
//!
//! An old group's entry repeats where the group's own tree and heap lie. That copy may be stale, so no result rests on
//! it, but it lets a scout go down a level without waiting for the headers in between. Damage is left for the
//! look-up to meet.

use std::collections::HashSet;
use std::sync::Mutex;

use futures::future::{BoxFuture, FutureExt, try_join, try_join_all};
use hyperslab_core::context::lock;
use hyperslab_core::model::Goal;
use hyperslab_core::{ErrorKind, Result};

use crate::entity::Entity;
use crate::file::File;
use crate::links;
use crate::message::layout::{Chunking, Index, Layout};
use crate::message::link::{Link, Table, Target};
use crate::structure::btree1::{self, Kind};
use crate::structure::header::{Header, kind};
use crate::structure::local_heap::LocalHeap;

const DEEPEST: usize = 16;
/// So few nodes of a tree are all fetched, in the time it takes to learn which of them is wanted.
const FEW_NODES: usize = 8;
/// So few members of a group are all looked at, on the chance that they are needed.
const FEW_MEMBERS: usize = 64;
/// Enough for a usual node of any chunk index.
const NODE_LEN: u64 = 4096;
/// What a writer adds last, such as the ties to dimension scales, pushes parts of headers to the end of the file.
const TAIL_LEN: u64 = 128 << 10;

struct Scout<'a> {
    file: &'a File,
    visited: Mutex<HashSet<u64>>,
}

pub async fn scout(group: &Entity, goal: Goal<'_>) -> Result<()> {
    if group.file.object.link().is_none_or(|link| link.read_ahead == 0) {
        return Ok(());
    }
    let scout = Scout { file: &group.file, visited: Mutex::default() };
    passing_over_damage(match goal {
        Goal::Path(path) => scout.descend(group.address, None, Some(path), 0).await,
        Goal::Everything => scout.descend(group.address, None, None, 0).await,
        Goal::Variables => scout.variables(group).await,
    })
}

/// Storage that has failed has had all its tries, and the look-up must not wait for them again.
fn passing_over_damage(result: Result<()>) -> Result<()> {
    result.or_else(|error| match error.kind() {
        ErrorKind::Corrupt | ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    })
}

impl Scout<'_> {
    /// Goes along a path, or everywhere.
    async fn descend(&self, address: u64, table: Option<Table>, path: Option<&str>, depth: usize) -> Result<()> {
        if depth > DEEPEST || !lock(&self.visited).insert(address) {
            return Ok(());
        }
        if path == Some("") {
            return self.chunk_index(address).await;
        }
        let (wanted, rest) = path.map(|path| path.split_once('/').unwrap_or((path, ""))).unzip();
        let links = self.links(address, table, wanted.map(str::as_bytes)).await?;
        let links = links.iter().filter(|link| wanted.is_none_or(|name| link.name == name));
        try_join_all(links.map(|link| self.follow(link, rest, depth + 1))).await.map(drop)
    }

    fn follow<'a>(&'a self, link: &'a Link, rest: Option<&'a str>, depth: usize) -> BoxFuture<'a, Result<()>> {
        async move {
            let Target::Hard(address) = link.target else { return Ok(()) };
            if rest.is_some_and(|rest| !rest.is_empty() || link.table.is_some()) {
                self.read_after_group(address, link.table);
            }
            let both = try_join(Header::read(self.file, address), self.descend(address, link.table, rest, depth));
            passing_over_damage(both.await.map(drop))
        }
        .boxed()
    }

    /// The group's members with their chunk indexes, and the members of the groups above, which may be dimensions.
    async fn variables(&self, group: &Entity) -> Result<()> {
        if group.parent.is_some() {
            self.read_after_group(group.address, self.table_in(&group.header)?);
        }
        let members = group.lineage().enumerate().map(|(height, group)| async move {
            let links = &group.links().await?.all;
            let members = links.iter().filter(|_| links.len() <= FEW_MEMBERS).map(|link| async move {
                let Target::Hard(address) = link.target else { return Ok(()) };
                let index = async { if height == 0 { self.chunk_index(address).await } else { Ok(()) } };
                passing_over_damage(try_join(Header::read(self.file, address), index).await.map(drop))
            });
            try_join_all(members).await
        });
        try_join_all(members).await.map(drop)
    }

    /// Writers put a group's members, and their indexes, after the group. Its short header may fill any earlier gap.
    fn read_after_group(&self, address: u64, table: Option<Table>) {
        self.file.object.read_ahead(self.offset(table.map_or(address, |table| table.tree)));
        self.file.object.may_read(self.file.object.len().saturating_sub(TAIL_LEN), TAIL_LEN);
    }

    /// Some links of a group, among which is the one that is `wanted`.
    async fn links(&self, address: u64, table: Option<Table>, wanted: Option<&[u8]>) -> Result<Vec<Link>> {
        let file = self.file;
        let table = match table {
            Some(table) => table,
            None => {
                let header = Header::read(file, address).await?;
                let Some(table) = self.table_in(&header)? else { return links::collect(file, &header, wanted).await };
                table
            }
        };
        let (root, _) = try_join(file.read(table.tree, 8), file.read(table.heap, 1)).await?;
        let mut cursor = file.cursor(&root, "B-tree");
        let is_large = cursor.skip(5)?.u8()? > 0 || cursor.size(2)? > FEW_NODES;
        let has_names = LocalHeap::read(file, table.heap).now_or_never().transpose()?.is_some();
        links::symbol_table(file, table, wanted.filter(|_| has_names || is_large)).await
    }

    /// Fetches the top of a dataset's chunk index, which a read needs next, while the ends of headers are awaited.
    async fn chunk_index(&self, address: u64) -> Result<()> {
        let file = self.file;
        let Some(layout) = Header::glimpse(file, address, kind::LAYOUT).await? else { return Ok(()) };
        let nodes = match Layout::parse(&layout, file.widths())? {
            Layout::Chunked(Chunking { index: Index::BTree1, address: Some(root), shape, .. }) => {
                btree1::branches(file, root, (Kind::Chunks, 8 * (shape.len() + 2))).await?
            }
            Layout::Chunked(chunking) => Vec::from_iter(chunking.address),
            _ => Vec::new(),
        };
        if nodes.len() <= FEW_NODES {
            nodes.into_iter().for_each(|node| file.object.may_read(self.offset(node), NODE_LEN));
        }
        Ok(())
    }

    fn table_in(&self, header: &Header) -> Result<Option<Table>> {
        let message = header.find(kind::SYMBOL_TABLE);
        message.map(|message| Table::parse(&mut self.file.cursor(&message.body, "symbol table"))).transpose()
    }

    fn offset(&self, address: u64) -> u64 {
        self.file.superblock.base.saturating_add(address)
    }
}
