//! Zarr as a source.

use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Error, ErrorKind, Result, model};

/// The store at `location`, if there is one. `opened` is what came of opening it as a file.
pub(crate) async fn detect(location: &Location, opened: &Result<Option<Object>>) -> Result<Option<model::Node>> {
    let is_remote = location.local_path().is_none();
    // A server has no folders. For a prefix it says "not found", or "denied" if it does not list.
    let may_be_folder = match opened.as_ref().map_err(Error::kind) {
        Ok(file) => file.is_none(),
        Err(ErrorKind::NotFound) => is_remote,
        Err(ErrorKind::PermissionDenied) => location.file_name().ends_with(".zarr"),
        Err(_) => false,
    };
    if !may_be_folder {
        return Ok(None);
    }
    match hyperslab_zarr::open(location).await {
        Err(error) if is_remote && error.kind() == ErrorKind::PermissionDenied => Ok(None),
        root => root,
    }
}

/// A store's metadata file stands for the store.
pub(crate) fn store_of(location: Location) -> Location {
    let is_metadata = matches!(&*location.file_name(), "zarr.json" | ".zarray" | ".zgroup" | ".zmetadata");
    is_metadata.then(|| location.parent()).flatten().unwrap_or(location)
}
