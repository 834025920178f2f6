//! Finds a path to the object at an address, which is all that a reference holds.

use std::collections::HashMap;

use futures::future::{join_all, try_join_all};
use hyperslab_core::{Error, Result};

use crate::cache::Weigh;
use crate::entity::Entity;
use crate::faults::unless_unreadable;
use crate::message::link::Target;

/// A shortest path to every object that has one.
struct AllPaths(HashMap<u64, String>);

impl Weigh for AllPaths {
    fn weight(&self) -> usize {
        self.0.values().map(|path| path.len() + 48).sum()
    }
}

/// Most references lead to the groups around `origin`, so the whole file is walked only when those fail.
pub async fn find(origin: &Entity, address: u64) -> Result<String> {
    let dangling = || Error::corrupt(format_args!("a reference leads to address {address}, where no object is linked"));
    try_find(origin, address).await?.ok_or_else(dangling)
}

/// Like [`find`], with `None` for an object that was deleted or never had a name.
pub async fn try_find(origin: &Entity, address: u64) -> Result<Option<String>> {
    let root = origin.file_root();
    if address == root.address {
        return Ok(Some("/".to_owned()));
    }
    for group in origin.lineage() {
        if let Some(name) = group.links().await?.name_of(address) {
            return Ok(Some(format!("{}/{name}", group.path())));
        }
    }
    Ok(origin.file.cached(root.address, 0, all_paths(root)).await?.0.get(&address).cloned())
}

async fn all_paths(root: &Entity) -> Result<AllPaths> {
    let (mut paths, mut groups) = (HashMap::from([(root.address, "/".to_owned())]), vec![root.clone()]);
    while !groups.is_empty() {
        let mut children = Vec::new();
        for (group, links) in groups.iter().zip(try_join_all(groups.iter().map(Entity::links)).await?) {
            let path = group.path();
            for link in &links.all {
                if let Target::Hard(address) = link.target
                    && !paths.contains_key(&address)
                {
                    paths.insert(address, format!("{path}/{}", link.name));
                    children.push(group.child(&link.name, address));
                }
            }
        }
        let children = join_all(children).await.into_iter().filter_map(|child| unless_unreadable(child).transpose());
        groups = children.filter(|child| child.as_ref().map_or(true, Entity::is_group)).collect::<Result<_>>()?;
    }
    Ok(AllPaths(paths))
}
