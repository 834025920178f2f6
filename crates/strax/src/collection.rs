//! Finding many stores: in a folder, in a zip archive, or by a pattern.

use hyperslab_core::commit::set_aside_in;
use hyperslab_core::model::GroupNode;
use hyperslab_core::storage::{Entry, Location, has_wildcards, name_matcher};
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};

use crate::name::StoreName;
use crate::{Archive, Store, is_store_name};

/// The stores that `source` holds or matches, in order of name. `None` if it is one store, or holds none.
pub fn stores_in(source: &Location) -> Result<Option<Vec<Location>>> {
    if !is_pattern(source) {
        return Ok(Some(held_by(source)?).filter(|stores| !stores.is_empty()));
    }
    let mut stores = Vec::new();
    for found in matching(source)? {
        stores.extend(if is_store(&found) { vec![found] } else { held_by(&found)? });
    }
    if stores.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "no strax store matches this pattern").at(source));
    }
    Ok(Some(stores))
}

/// A damaged store counts, so that it is reported and not passed over.
fn is_store(location: &Location) -> bool {
    let name = location.file_name();
    let opens = || !matches!(location.context().wait(Store::open(location)), Ok(None));
    is_store_name(&name) || (StoreName::parse(&name).is_some() && !name.contains('.') && opens())
}

fn held_by(location: &Location) -> Result<Vec<Location>> {
    let context = location.context();
    if location.file_name().to_lowercase().ends_with(".zip")
        && let Ok(object) = context.wait(location.open())
        && let Some(archive) = context.wait(Archive::open(location, &object)).at(location)?
    {
        return context.wait(archive.names())?.iter().map(|name| location.child(name)).collect();
    }
    // What cannot be listed is no folder of stores, and opening it will say why.
    let folders = members(location).into_iter().flatten().filter(|member| member.is_folder);
    let stores: Vec<_> = folders.map(|member| member.location).filter(is_store).collect();
    // A store with another inside it, such as a backup, still means itself.
    Ok(if stores.is_empty() || matches!(context.wait(Store::open(location)), Ok(Some(_))) {
        Vec::new()
    } else {
        stores
    })
}

/// Those that are not hidden, and those that a killed run has moved aside.
fn members(folder: &Location) -> Result<Vec<Entry>> {
    let mut members = folder.context().wait(folder.list())?;
    for name in folder.local_path().into_iter().flat_map(set_aside_in) {
        members.push(Entry { is_folder: true, location: folder.child(&name)?, name });
    }
    members.retain(|member| !member.name.starts_with('.'));
    members.sort_by(|a, b| a.name.cmp(&b.name));
    members.dedup_by(|a, b| a.name == b.name);
    Ok(members)
}

/// A name such as `data[2]` means itself where there is one.
fn is_pattern(location: &Location) -> bool {
    !location.local_path().is_some_and(|path| path.exists())
        && (has_wildcards(&location.file_name()) || location.parent().is_some_and(|parent| is_pattern(&parent)))
}

fn matching(pattern: &Location) -> Result<Vec<Location>> {
    let Some(parent) = pattern.parent().filter(|_| is_pattern(pattern)) else { return Ok(vec![pattern.clone()]) };
    let matches = name_matcher(&pattern.file_name()).at(pattern)?;
    let mut found = Vec::new();
    for folder in matching(&parent)? {
        let members = match members(&folder) {
            // A file, which may be an archive.
            Err(error) if error.kind() == ErrorKind::NotFound => held_by(&folder),
            listed => listed.map(|members| members.into_iter().map(|member| member.location).collect()),
        };
        found.extend(members?.into_iter().filter(|member| matches(&member.file_name())));
    }
    Ok(found)
}
