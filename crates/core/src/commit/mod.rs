//! Writes as transactions: stage beside the destination, sync, check, then commit by rename.
//!
//! Whatever fails, and whenever the process ends, the destination holds all of the old content or all of the new.
//! [`StagedFile`] writes one file. A [`Claim`] on a folder gives a [`StagedFolder`].

mod batch;
mod claim;
mod disk;
mod file;
mod folder;
mod inherit;
mod swarm;
mod syncer;

use std::hash::{BuildHasher, RandomState};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

pub use batch::{BatchFile, FileBatch};
pub use claim::{Claim, set_aside_in};
pub use disk::{Probe, Step};
pub use file::StagedFile;
pub use folder::{Existing, OutputFile, StagedFolder};

use crate::{Error, Result, ResultExt};

/// The absolute path with all links followed, as far as it exists. Two names of one place resolve to the same path.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    if path.as_os_str().is_empty() {
        return Err(Error::invalid("the path is empty"));
    }
    std::path::absolute(path).and_then(|absolute| follow(&absolute, &mut 40)).at(path.display())
}

fn follow(absolute: &Path, links_left: &mut u32) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in absolute.components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(part),
        }
        // A link is followed even if nothing is there yet.
        if let Ok(target) = fs::read_link(&resolved) {
            *links_left = links_left.checked_sub(1).ok_or_else(|| io::Error::other("too many symbolic links"))?;
            resolved.pop();
            resolved = follow(&resolved.join(target), links_left)?;
        } else if matches!(part, Component::Normal(_)) {
            // This settles the letter case on file systems that ignore it.
            resolved = fs::canonicalize(&resolved).unwrap_or(resolved);
        }
    }
    Ok(resolved)
}

/// Whether a killed run has moved the folder `path` aside. A [`Claim`] puts it back.
pub fn is_set_aside(path: &Path) -> bool {
    let Ok(path) = resolve(path) else { return false };
    path.parent().is_some_and(|folder| set_aside_in(folder).iter().any(|name| path.ends_with(name)))
}

/// Letters that no other run picks, on this machine or another.
pub fn unique_suffix() -> String {
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now())))
}
