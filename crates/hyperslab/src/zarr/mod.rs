//! Zarr as a source.

use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{ErrorKind, Result, model};

/// The store at `location`, if there is one. `opened` is what came of opening it as a file.
pub(crate) async fn detect(location: &Location, opened: &Result<Option<Object>>) -> Result<Option<model::Node>> {
    let (is_remote, name) = (location.local_path().is_none(), location.file_name());
    let folder = match opened {
        Ok(None) => Some(location.clone()),
        Ok(Some(_)) if matches!(&*name, "zarr.json" | ".zarray" | ".zgroup" | ".zmetadata") => location.parent(),
        // A server has no folders. For a prefix it says "not found", or "denied" if it does not list.
        Err(error) if is_remote && error.kind() == ErrorKind::NotFound => Some(location.clone()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied && name.ends_with(".zarr") => Some(location.clone()),
        _ => None,
    };
    let Some(folder) = folder else { return Ok(None) };
    match hyperslab_zarr::open(&folder).await {
        Err(error) if is_remote && error.kind() == ErrorKind::PermissionDenied => Ok(None),
        root => root,
    }
}
