//! What must be true of a destination before anything there is changed.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use hyperslab_core::commit::resolve;
use hyperslab_core::storage::{Entry, Location};
use hyperslab_core::{Error, ErrorKind, Result};

use super::{JOB_FOLDER, Plan, journal, lease};
use crate::format::{ROOT_FILES, is_chunk_key, is_metadata};
use crate::is_store;

/// Files that file browsers leave in any folder.
const LITTER: [&str; 3] = [".DS_Store", "Thumbs.db", "desktop.ini"];

/// What lies at a destination that may be written to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occupant {
    /// Nothing, or what an interrupted run left in an object store.
    Nothing,
    /// A store that is to be replaced.
    Store,
}

fn taken(cause: impl std::fmt::Display, destination: &Location) -> Error {
    Error::new(ErrorKind::AlreadyExists, cause).at(destination)
}

fn overlap(destination: &Location) -> Error {
    Error::invalid("the destination is the source, holds it or lies within it; name another").at(destination)
}

fn files_below(folder: &Location) -> Result<Vec<Entry>> {
    folder.context().wait(folder.files_below())
}

/// Whether a store could have a file at this path. `nodes` are the folders that hold metadata, if the store has any yet.
fn belongs_in_store(path: &str, nodes: Option<&HashSet<&str>>) -> bool {
    let name = split_name(path).1;
    let mut splits = path.match_indices('/').map(|(at, _)| (&path[..at], &path[at + 1..])).chain([("", path)]);
    let is_chunk =
        nodes.map_or(is_chunk_key(name), |nodes| splits.any(|(node, key)| nodes.contains(node) && is_chunk_key(key)));
    is_chunk || is_metadata(name) || LITTER.contains(&name) || is_in_job_folder(path)
}

fn split_name(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(super) fn is_in_job_folder(path: &str) -> bool {
    path.split('/').next() == Some(JOB_FOLDER)
}

impl Plan {
    /// Fails if the destination may not be written to. Changes nothing.
    pub fn check_destination(&self, overwrite: bool) -> Result<()> {
        self.occupant(overwrite).map(drop)
    }

    pub(super) fn occupant(&self, overwrite: bool) -> Result<Occupant> {
        let (destination, context) = (&self.destination, self.destination.context());
        self.check_apart()?;
        match context.wait(destination.open_unless_folder()) {
            Ok(Some(_)) => return Err(taken("a file of this name exists", destination)),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let names: Vec<String> = match context.wait(destination.list()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return Err(Error::unsupported("writing to this kind of address; use a path or s3://").at(destination));
            }
            entries => entries?.into_iter().map(|entry| entry.name).collect(),
        };
        let has_any = |wanted: &[&str]| names.iter().any(|name| wanted.contains(&&**name));
        let occupant = match (has_any(&ROOT_FILES), overwrite) {
            _ if names.is_empty() => return Ok(Occupant::Nothing),
            (true, true) => Occupant::Store,
            (true, false) => return Err(taken("it exists already; ask to overwrite it, or name another", destination)),
            _ if destination.local_path().is_none() && has_any(&[JOB_FOLDER]) => Occupant::Nothing,
            _ => return Err(taken("it exists and is no Zarr store, so it is never overwritten", destination)),
        };
        self.check_unlinked()?;
        let files: Vec<String> = files_below(destination)?.into_iter().map(|file| file.name).collect();
        let nodes = files.iter().map(|path| split_name(path)).filter(|(_, name)| ROOT_FILES.contains(name));
        let nodes = (occupant == Occupant::Store).then(|| nodes.map(|(folder, _)| folder).collect());
        match files.iter().find(|path| !belongs_in_store(path, nodes.as_ref())) {
            Some(path) => Err(taken(format!("it holds {path:?}, which is no part of a Zarr store"), destination)),
            None => Ok(occupant),
        }
    }

    /// Replacing the destination must not take away what links in the source lead to.
    fn check_unlinked(&self) -> Result<()> {
        let source = self.source.local_path().filter(|source| source.is_dir());
        let (Some(source), Some(destination)) = (source, self.destination.local_path()) else { return Ok(()) };
        let destination = resolve(destination)?;
        let files = files_below(&self.source)?;
        for link in files.iter().map(|file| source.join(&file.name)).filter(|path| path.is_symlink()) {
            if resolve(&link).is_ok_and(|target| target.starts_with(&destination) || destination.starts_with(&target)) {
                let cause = format!("the source's link {} leads here; name another destination", link.display());
                return Err(Error::invalid(cause).at(&self.destination));
            }
        }
        Ok(())
    }

    /// A folder of frame files may get a subfolder, but a store may not.
    fn check_apart(&self) -> Result<()> {
        let parts = |location: &Location| match location.local_path() {
            Some(path) => resolve(path),
            None => Ok(location.to_string().into()),
        };
        let (source, destination) = (parts(&self.source)?, parts(&self.destination)?);
        let is_store = || self.source.context().wait(async { Ok(is_store(&self.source).await) });
        if source.starts_with(&destination) || (destination.starts_with(&source) && is_store()?) {
            return Err(overlap(&self.destination));
        }
        Ok(())
    }

    /// A bucket can also be read over HTTP or through a mount, so names do not tell whether two places overlap. This
    /// looks for this run's claim on the destination above and below the source.
    pub(super) fn check_unseen_from_source(&self, run: &str) -> Result<()> {
        let shown = self.destination.to_string();
        let depth = shown.matches('/').count();
        let above = std::iter::successors(Some(self.source.clone()), Location::parent).take(depth);
        let below = shown.match_indices('/').filter_map(|(at, _)| self.source.child(&shown[at + 1..]).ok());
        let claim_in = async |folder: Location| journal::read_text(lease::claim_of(&folder, run)?).await;
        let texts = self.source.context().wait(async { Ok(join_all(above.chain(below).map(claim_in)).await) })?;
        // A web server may answer for any address with a page.
        if texts.iter().flatten().any(|text| text.parse::<u64>().is_ok()) {
            Err(overlap(&self.destination))
        } else {
            Ok(())
        }
    }

    /// Two paths in the store that are one to a file system that ignores case.
    pub(super) fn twins(&self) -> Option<(&str, &str)> {
        let mut seen = HashMap::new();
        self.documents.iter().find_map(|(path, _)| Some((seen.insert(path.to_lowercase(), &**path)?, &**path)))
    }
}
