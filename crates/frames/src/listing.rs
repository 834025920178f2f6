//! Finding the files of a group: in a folder, by a pattern, or beside another file.

use bytes::Bytes;
use futures::future::try_join_all;
use hyperslab_core::storage::{Entry, Location, Object, has_wildcards, name_matcher};
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};

use crate::names::natural_key;

/// Headers in text are far shorter than this.
const LONGEST_TEXT: u64 = 4 << 20;

/// Whether any part of the path has `*`, `?` or `[` in it.
pub fn is_pattern(location: &Location) -> bool {
    std::iter::successors(Some(location.clone()), Location::parent).any(|part| has_wildcards(&part.file_name()))
}

/// What file managers leave in folders, such as the `._name` twins that macOS puts in archives.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || ["thumbs.db", "desktop.ini"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// The files in a folder that are not hidden, in any order.
pub(crate) fn files_in(folder: &Location) -> Result<Vec<Entry>> {
    let mut entries = folder.context().wait(folder.list())?;
    entries.retain(|entry| !entry.is_folder && !is_hidden(&entry.name));
    Ok(entries)
}

pub(crate) fn in_natural_order(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by_cached_key(|entry| natural_key(&entry.name));
    entries
}

/// The files beside `file`, itself among them. Where folders cannot be listed, the `likely` names are tried
/// until one is absent.
pub(crate) fn files_beside(file: &Location, likely: impl IntoIterator<Item = String>) -> Result<Vec<Entry>> {
    let entry = |location: Location| Entry { name: location.file_name(), is_folder: false, location };
    let Some(folder) = file.parent() else { return Ok(vec![entry(file.clone())]) };
    let is_refusal = |error: &Error| {
        matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied | ErrorKind::NotFound)
    };
    let mut entries = match files_in(&folder) {
        Err(error) if is_refusal(&error) => {
            let mut found = Vec::new();
            for name in likely {
                match folder.child(&name).and_then(|child| file.context().wait(child.open()).map(|_| child)) {
                    Ok(child) => found.push(entry(child)),
                    Err(error) if is_refusal(&error) => break,
                    Err(error) => return Err(error),
                }
            }
            found
        }
        listed => listed?,
    };
    let name = file.file_name();
    if !entries.iter().any(|entry| entry.name.eq_ignore_ascii_case(&name)) {
        entries.push(entry(file.clone()));
    }
    Ok(entries)
}

/// The files that a pattern matches, in natural order. Each is named by its path from the first part with a wildcard.
pub fn expand(pattern: &Location) -> Result<Vec<Entry>> {
    let (mut root, mut parts) = (pattern.clone(), Vec::new());
    while is_pattern(&root)
        && let Some(parent) = root.parent()
    {
        parts.push(std::mem::replace(&mut root, parent).file_name());
    }
    let mut found = vec![Entry { name: String::new(), is_folder: true, location: root }];
    while let Some(part) = parts.pop() {
        let wants_folders = !parts.is_empty();
        let matches = pattern.context().map_parallel(&found, |folder| matching(folder, &part, wants_folders))?;
        found = matches.into_iter().flatten().collect();
    }
    if found.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "no file matches this pattern").at(pattern));
    }
    Ok(in_natural_order(found))
}

fn matching(folder: &Entry, part: &str, wants_folders: bool) -> Result<Vec<Entry>> {
    let mut entries = folder.location.context().wait(folder.location.list())?;
    entries.retain(|entry| entry.is_folder == wants_folders);
    // A name such as `run[2]` means itself where there is one.
    if !has_wildcards(part) || entries.iter().any(|entry| entry.name == part) {
        entries.retain(|entry| entry.name == part);
    } else {
        let matches = name_matcher(part)?;
        entries.retain(|entry| matches(&entry.name) && (part.starts_with('.') || !is_hidden(&entry.name)));
    }
    if !folder.name.is_empty() {
        entries.iter_mut().for_each(|entry| entry.name = format!("{}/{}", folder.name, entry.name));
    }
    Ok(entries)
}

pub(crate) fn names(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|entry| entry.name.as_str()).collect()
}

pub(crate) fn locations(entries: Vec<Entry>) -> Vec<Location> {
    entries.into_iter().map(|entry| entry.location).collect()
}

/// `work` of every item, side by side: on all threads for files on a disk, as `near` is, and otherwise all in flight at once.
pub(crate) fn side_by_side<'a, T: Sync, R: Send, F: Future<Output = Result<R>>>(
    near: &Location,
    items: &'a [T],
    work: impl Fn(&'a T) -> F + Sync,
) -> Result<Vec<R>> {
    let context = near.context();
    if near.local_path().is_none() {
        return context.wait(try_join_all(items.iter().map(work)));
    }
    let one_by_one = async |group: &'a [T]| {
        let mut results = Vec::with_capacity(group.len());
        for item in group {
            results.push(work(item).await?);
        }
        Ok(results)
    };
    // Groups are short where files are few, because each call may wait for a network file system.
    let groups: Vec<_> = items.chunks((items.len() / 256).clamp(1, 64)).collect();
    let results = context.map_parallel(&groups, |group| context.wait(one_by_one(group)))?;
    Ok(results.into_iter().flatten().collect())
}

/// Up to `len` bytes from `start` on. Unlike [`Object::read`], it asks a server for no more than that.
pub(crate) async fn peek(object: &Object, start: u64, len: u64) -> Result<Bytes> {
    object.fetch(start.min(object.len())..object.len().min(start.saturating_add(len))).await
}

/// The whole of a sidecar file.
pub(crate) async fn text_of(location: &Location) -> Result<String> {
    let object = location.open().await?;
    if object.len() > LONGEST_TEXT {
        return Err(Error::unsupported(format_args!("a header of more than {LONGEST_TEXT} bytes"))).at(location);
    }
    Ok(String::from_utf8_lossy(&object.read(0..object.len()).await?).trim_start_matches('\u{feff}').to_owned())
}

/// Like [`text_of`], and blocks until it is done.
pub(crate) fn read_text(location: &Location) -> Result<String> {
    location.context().wait(text_of(location))
}
