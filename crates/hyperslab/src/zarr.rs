//! Zarr as a source.

use std::pin::pin;

use futures::future::{Either, FutureExt, select};
use hyperslab_core::storage::{Location, Object};
use hyperslab_core::{Error, ErrorKind, Result, model};

use crate::Group;

impl Group {
    /// Whether it lies in a Zarr store, where members can come and go while it is open.
    pub fn is_zarr(&self) -> bool {
        hyperslab_zarr::is_zarr_group(&*self.node)
    }
}

/// What comes of opening `location` as a file, and the store there if it is a folder with one.
pub(crate) async fn detect(location: &Location) -> (Result<Option<Object>>, Result<Option<model::Node>>) {
    let is_remote = location.local_path().is_none();
    let (as_file, as_store) = (pin!(location.open_unless_folder()), pin!(hyperslab_zarr::open(location)));
    // Where the name promises a store, a server is asked both ways at once.
    let (opened, as_store) = if is_remote && format!("{location}/").contains(".zarr/") {
        match select(as_file, as_store).await {
            Either::Left((opened, as_store)) => (opened, as_store.left_future()),
            Either::Right((store, as_file)) => (as_file.await, std::future::ready(store).right_future()),
        }
    } else {
        (as_file.await, as_store.left_future())
    };
    // A server has no folders. For a prefix it says "not found", or "denied" if it does not list.
    let may_be_folder = match opened.as_ref().map_err(Error::kind) {
        Ok(file) => file.is_none(),
        Err(ErrorKind::NotFound) => is_remote,
        Err(ErrorKind::PermissionDenied) => location.file_name().ends_with(".zarr"),
        Err(_) => false,
    };
    match if may_be_folder { as_store.await } else { Ok(None) } {
        Err(error) if is_remote && error.kind() == ErrorKind::PermissionDenied => (opened, Ok(None)),
        store => (opened, store),
    }
}

/// A store's metadata file stands for the store.
pub(crate) fn store_of(location: Location) -> Location {
    let is_metadata = matches!(&*location.file_name(), "zarr.json" | ".zarray" | ".zgroup" | ".zmetadata");
    is_metadata.then(|| location.parent()).flatten().unwrap_or(location)
}
