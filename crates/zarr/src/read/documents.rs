//! Reads metadata files.

use futures::future::{join, join_all, join3};
use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Error, ErrorKind, Result, ResultExt};
use serde_json::Value;

use crate::format::metadata::{Consolidated, Document, consolidated_v2};
use crate::format::{ROOT_FILES, V2_ARRAY, V2_ATTRIBUTES, V2_CONSOLIDATED, V2_GROUP, V3_NODE, Version, json};

/// The consolidated metadata of a hundred thousand arrays.
const LONGEST_DOCUMENT: u64 = 100_000_000;

/// The file, or `None` if there is none.
pub(super) fn unless_absent<T>(opened: Result<T>) -> Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

pub(super) async fn open(folder: &Location, name: &str) -> Result<Option<Object>> {
    unless_absent(folder.child(name)?.open_referred().await)
}

pub(super) async fn parse(object: &Object) -> Result<Value> {
    if object.len() > LONGEST_DOCUMENT {
        return Err(Error::unsupported("a metadata file of over 100 MB").at(object));
    }
    json::parse(&object.fetch(0..object.len()).await?).at(object)
}

async fn read_json(folder: &Location, name: &str) -> Result<Option<Value>> {
    let Some(object) = open(folder, name).await? else { return Ok(None) };
    parse(&object).await.map(Some)
}

/// Whether a folder has the metadata of a group or an array.
pub async fn is_store(folder: &Location) -> bool {
    let is_present = async |name| folder.child(name)?.open().await;
    join_all(ROOT_FILES.map(is_present)).await.iter().any(Result::is_ok)
}

/// The document of the node in `folder`, if there is one of this version.
pub(super) async fn read(folder: &Location, version: Version) -> Result<Option<Document>> {
    if version == Version::V3 {
        return read_json(folder, V3_NODE).await?.map(Document::from_v3).transpose();
    }
    let files = join3(read_json(folder, V2_ARRAY), read_json(folder, V2_GROUP), read_json(folder, V2_ATTRIBUTES));
    // Where listing is not allowed, S3 denies access to what is absent.
    let (is_array, fields, attributes) = match files.await {
        (Ok(Some(fields)), _, attributes) => (true, fields, attributes),
        (_, Ok(Some(fields)), attributes) => (false, fields, attributes),
        (array, group, _) => return array.and(group).map(|_| None),
    };
    Document::new(version, is_array, fields, attributes?.unwrap_or_default()).map(Some)
}

/// The document of a store's root, with the copies of all others if they are wanted and it has them.
pub(super) async fn read_root(
    folder: &Location,
    with_copies: bool,
) -> Result<Option<(Document, Option<Consolidated>)>> {
    let copies = async { if with_copies { read_json(folder, V2_CONSOLIDATED).await } else { Ok(None) } };
    match join(join(read(folder, Version::V3), read(folder, Version::V2)), copies).await {
        ((Ok(Some(mut root)), _), _) => {
            let copies = root.take_consolidated().filter(|_| with_copies);
            Ok(Some((root, copies)))
        }
        ((Err(error), _), _) if error.kind() != ErrorKind::PermissionDenied => Err(error),
        (_, Ok(Some(all))) => {
            let mut copies = consolidated_v2(&all).at(V2_CONSOLIDATED)?;
            let root = copies.remove("").ok_or_else(|| Error::corrupt("it has no root").at(V2_CONSOLIDATED))?;
            Ok(Some((root?, Some(copies))))
        }
        (_, Err(error)) if error.kind() != ErrorKind::PermissionDenied => Err(error),
        ((_, root), _) => Ok(root?.map(|root| (root, None))),
    }
}
