//! Where a rechunked store goes, and the destinations that would put something at risk.

use std::fs;
use std::path::{Path, PathBuf};

use hyperslab_core::commit::resolve;
use hyperslab_core::{Error, ErrorKind, Result};

use crate::Store;
use crate::name::{METADATA, StoreName, chunk_file};

/// `typed` if its last part is the store's name, and otherwise a folder of that name inside it.
pub(super) fn folder_for(store: &Store, typed: &Path, overwrite: bool) -> Result<PathBuf> {
    let resolved = resolve(typed)?;
    let is_named = typed.file_name().or(resolved.file_name()) == Some(store.name.as_ref());
    let folder = if is_named { typed.components().collect() } else { typed.join(&store.name) };
    let resolved = resolve(&folder)?;
    let refuse =
        |kind, cause: &str| Err(Error::new(kind, format_args!("the destination {} {cause}", folder.display())));
    if let Some(source) = store.local_folder().map(resolve).transpose()? {
        let holds_file = |name: &String| resolve(&source.join(name)).is_ok_and(|file| file.starts_with(&resolved));
        let mut names = store.metadata.chunks.iter().map(|chunk| &chunk.file).chain([&store.metadata_file]);
        if resolved == source {
            return refuse(
                ErrorKind::InvalidArgument,
                "is the source itself; to replace it, use --in-place or in_place=True",
            );
        } else if resolved.starts_with(&source) {
            return refuse(ErrorKind::InvalidArgument, "lies inside the source");
        } else if source.starts_with(&resolved) || (resolved.exists() && names.any(holds_file)) {
            return refuse(ErrorKind::InvalidArgument, "holds the source, or files that it links to");
        }
    }
    if resolved.parent().is_some_and(is_store) {
        return refuse(ErrorKind::InvalidArgument, "lies inside another store");
    }
    match fs::read_dir(&resolved).is_ok_and(|mut members| members.next().is_some()) {
        true if !holds_metadata(&resolved) => refuse(ErrorKind::AlreadyExists, "is a folder with other things in it"),
        true if !overwrite => {
            refuse(ErrorKind::AlreadyExists, "exists; to replace it, use --overwrite or overwrite=True")
        }
        _ => Ok(folder),
    }
}

fn is_store(folder: &Path) -> bool {
    let Some(name) = folder.file_name().and_then(|name| StoreName::parse(name.to_str()?)) else { return false };
    folder.join(chunk_file("", 0)).exists()
        || name.prefixes().into_iter().any(|prefix| folder.join(prefix + METADATA).exists())
}

fn holds_metadata(folder: &Path) -> bool {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .any(|name| name == METADATA || (name.ends_with(&format!("-{METADATA}")) && StoreName::parse(&name).is_some()))
}
