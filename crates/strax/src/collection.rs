//! Finding many stores: in a folder, in a zip archive, or by a pattern.

use globset::Glob;
use hyperslab_core::commit::set_aside_in;
use hyperslab_core::model::GroupNode;
use hyperslab_core::storage::Location;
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
    Ok(members(location).into_iter().flatten().filter(is_store).collect())
}

/// Those that are not hidden, and those that a killed run has moved aside.
fn members(folder: &Location) -> Result<Vec<Location>> {
    let mut members: Vec<_> = folder.context().wait(folder.list())?.into_iter().map(|entry| entry.location).collect();
    members.extend(folder.local_path().into_iter().flat_map(set_aside_in).flat_map(|name| folder.child(&name)));
    members.retain(|member| !member.file_name().starts_with('.'));
    members.sort_by_cached_key(Location::file_name);
    members.dedup_by_key(|member| member.file_name());
    Ok(members)
}

/// A name such as `data[2]` means itself where there is one.
fn is_pattern(location: &Location) -> bool {
    !location.local_path().is_some_and(|path| path.exists())
        && (location.file_name().contains(['*', '?', '['])
            || location.parent().is_some_and(|parent| is_pattern(&parent)))
}

fn matching(pattern: &Location) -> Result<Vec<Location>> {
    let Some(parent) = pattern.parent().filter(|_| is_pattern(pattern)) else { return Ok(vec![pattern.clone()]) };
    let glob = Glob::new(&pattern.file_name()).map_err(Error::invalid).at(pattern)?.compile_matcher();
    let mut found = Vec::new();
    for folder in matching(&parent)? {
        let members = match members(&folder) {
            // A file, which may be an archive.
            Err(error) if error.kind() == ErrorKind::NotFound => held_by(&folder),
            listed => listed,
        };
        found.extend(members?.into_iter().filter(|member| glob.is_match(member.file_name())));
    }
    Ok(found)
}
