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
use crate::message::link::{Link, Table, Target};
use crate::structure::header::{Header, kind};

const DEEPEST: usize = 16;
/// So few leaves are fetched along with the names that would tell which one is wanted.
const FEW_LEAVES: u64 = 8;

struct Scout<'a> {
    file: &'a File,
    visited: Mutex<HashSet<u64>>,
}

pub async fn scout(group: &Entity, goal: Goal<'_>) -> Result<()> {
    if group.file.object.link().is_none() {
        return Ok(());
    }
    let scout = Scout { file: &group.file, visited: Mutex::default() };
    passing_over_damage(scout.enter(group.address, None, goal, 0).await)
}

/// Storage that has failed has had all its tries, and the look-up must not wait for them again.
fn passing_over_damage<T>(result: Result<T>) -> Result<()> {
    match result {
        Err(error) if !matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) => Err(error),
        _ => Ok(()),
    }
}

impl Scout<'_> {
    fn visit<'a>(&'a self, link: &'a Link, goal: Goal<'a>, depth: usize) -> BoxFuture<'a, Result<()>> {
        async move {
            let Target::Hard(address) = link.target else { return Ok(()) };
            // Writers put a group's members, and their indexes, after the group.
            if let Goal::Path(rest) = goal
                && let Some(start) = link.table.map(|table| table.tree).or((!rest.is_empty()).then_some(address))
            {
                self.file.object.read_ahead(self.file.superblock.base.saturating_add(start));
            }
            let both = try_join(Header::read(self.file, address), self.enter(address, link.table, goal, depth));
            passing_over_damage(both.await)
        }
        .boxed()
    }

    async fn enter(&self, address: u64, table: Option<Table>, goal: Goal<'_>, depth: usize) -> Result<()> {
        if depth > DEEPEST || !lock(&self.visited).insert(address) {
            return Ok(());
        }
        let (wanted, further) = match goal {
            Goal::Everything => (None, goal),
            Goal::Path("") => return Ok(()),
            Goal::Path(path) => {
                let (name, rest) = path.split_once('/').unwrap_or((path, ""));
                (Some(name), Goal::Path(rest))
            }
        };
        let links = self.links(address, table, wanted.map(str::as_bytes)).await?;
        let links = links.iter().filter(|link| wanted.is_none_or(|name| link.name == name));
        try_join_all(links.map(|link| self.visit(link, further, depth + 1))).await.map(drop)
    }

    async fn links(&self, address: u64, table: Option<Table>, wanted: Option<&[u8]>) -> Result<Vec<Link>> {
        let file = self.file;
        let table = match table {
            Some(table) => table,
            None => {
                let header = Header::read(file, address).await?;
                match header.find(kind::SYMBOL_TABLE) {
                    Some(message) => Table::parse(&mut file.cursor(&message.body, "symbol table"))?,
                    None => return links::collect(file, &header, wanted).await,
                }
            }
        };
        let (root, _) = try_join(file.read(table.tree, 8), file.read(table.heap, 1)).await?;
        let mut cursor = file.cursor(&root, "B-tree");
        let (level, leaves) = (cursor.skip(5)?.u8()?, cursor.uint(2)?);
        links::symbol_table(file, table, wanted.filter(|_| level > 0 || leaves > FEW_LEAVES)).await
    }
}
