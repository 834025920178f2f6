//! Finds damage to a store's metadata that reading would pass over.

use futures::future::{BoxFuture, FutureExt, try_join_all};
use hyperslab_core::storage::Location;
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};

use super::documents;
use super::group::is_name;
use crate::format::metadata::{ArrayMetadata, Consolidated, Document};
use crate::format::{Version, is_chunk_key, is_metadata, key};

/// Fails if a reader would miss a group or an array of the store, or get other values than its files hold.
pub async fn check_metadata(folder: &Location) -> Result<()> {
    let Some((root, copies)) = documents::read_root(folder, true).await? else { return Ok(()) };
    let store = Store { folder, version: root.version, copies };
    try_join_all(store.copies.iter().flatten().map(|(path, copy)| store.check_copy(path, copy))).await?;
    store.check_members(String::new()).await
}

struct Store<'a> {
    folder: &'a Location,
    version: Version,
    copies: Option<Consolidated>,
}

fn stale() -> Error {
    Error::corrupt("the store's consolidated metadata disagrees with its own; consolidate it again")
}

impl Store<'_> {
    async fn document(&self, path: &str) -> Result<Option<Document>> {
        documents::read(&self.folder.child(path)?, self.version).await.at(path)
    }

    async fn check_copy(&self, path: &str, copy: &Result<Document>) -> Result<()> {
        let copy = copy.as_ref().map_err(Error::clone).at(path)?;
        let agrees = match self.document(path).await? {
            Some(own) if own.is_array && copy.is_array => {
                let (own, copy) = (ArrayMetadata::parse(&own).at(path)?, ArrayMetadata::parse(copy).at(path)?);
                own.info.shape == copy.info.shape && own.is_stored_like(&copy)
            }
            own => own.is_some_and(|own| own.is_array == copy.is_array),
        };
        if agrees { Ok(()) } else { Err(stale().at(path)) }
    }

    /// Looks at every subfolder of a group. A web server lists none.
    fn check_members(&self, group: String) -> BoxFuture<'_, Result<()>> {
        async move {
            let folder = self.folder.child(&group)?;
            // Links can make a cycle.
            if !group.is_empty() && folder.local_path().is_some_and(std::path::Path::is_symlink) {
                return Ok(());
            }
            let entries = match folder.list().await {
                Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) => {
                    Vec::new()
                }
                entries => entries?,
            };
            let folders = entries.into_iter().filter(|entry| entry.is_folder && is_name(&entry.name));
            try_join_all(folders.map(|entry| self.check_member(key(&group, &entry.name), entry.name))).await.map(drop)
        }
        .boxed()
    }

    async fn check_member(&self, path: String, name: String) -> Result<()> {
        let document = match self.document(&path).await {
            // Opening that member says what is wrong with it, unless it is left out.
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) => return Ok(()),
            document => document?,
        };
        match document {
            Some(_) if self.copies.as_ref().is_some_and(|copies| !copies.contains_key(&path)) => Err(stale().at(path)),
            Some(document) if document.is_array => Ok(()),
            Some(_) => self.check_members(path).await,
            // Hidden folders are those of other programs, and of a run that is replacing the store.
            None if name.starts_with('.') => Ok(()),
            None => {
                let files = self.folder.child(&path)?.files_below().await?;
                let Some(file) = files.iter().find(|file| is_metadata(&file.name) || is_chunk_key(&file.name)) else {
                    return Ok(());
                };
                let cause = format!("its metadata is lost: it holds {:?}, but is no group and no array", file.name);
                Err(Error::corrupt(cause).at(path))
            }
        }
    }
}
