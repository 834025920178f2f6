//! All the files below a folder, and their versions at one time.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::versions::{hash, replaced, version_of};
use super::{Entry, Location, Object};
use crate::{Error, ErrorKind, Result};

/// Hashes of the path and of the version of each file below a folder.
pub struct Contents(BTreeMap<u64, u64>);

impl Location {
    /// The files at every depth below this folder, which may be absent, each named by its path from here.
    /// A link to a folder is listed and not entered.
    pub async fn files_below(&self) -> Result<Vec<Entry>> {
        if let Some(files) = self.list_deeply().await {
            return files;
        }
        let (mut files, mut folders) = (Vec::new(), vec![(String::new(), self.clone())]);
        while let Some((prefix, folder)) = folders.pop() {
            self.context().check_interrupt()?;
            let entries = match folder.list().await {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries?,
            };
            for entry in entries {
                let name = format!("{prefix}{}", entry.name);
                if entry.is_folder && !entry.location.local_path().is_some_and(std::path::Path::is_symlink) {
                    folders.push((name + "/", entry.location));
                } else {
                    files.push(Entry { name, ..entry });
                }
            }
        }
        Ok(files)
    }
}

async fn describe(Entry { name, location, .. }: Entry) -> Result<(u64, u64)> {
    let object = location.open_unnoted().await?.ok_or_else(|| Error::unsupported("a link to a folder"))?;
    Ok((hash(name), version_of(&object)))
}

impl Contents {
    pub(super) async fn of(folder: &Location) -> Result<Self> {
        Ok(Self(try_join_all(folder.files_below().await?.into_iter().map(describe)).await?.into_iter().collect()))
    }

    pub(super) fn digest(&self) -> u64 {
        hash(&self.0)
    }

    /// Fails unless the file at `path` was in this version. `found` is `None` if it is absent.
    pub fn check(&self, path: &str, found: Option<&Object>) -> Result<()> {
        if self.0.get(&hash(path)).copied() == found.map(version_of) { Ok(()) } else { Err(replaced().at(path)) }
    }
}
